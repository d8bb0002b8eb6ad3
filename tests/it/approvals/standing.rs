//! Approvals for a run or a workspace.

use super::*;

const TOOLS: &str = "tools: { pay: { resources: { to: Account } }, wipe: { resources: { to: Account } } }";
const NETWORK: &str = r#"@id("ask") permit (principal, action in [Action::"net:read", Action::"net:write"], resource)
    when { context.approved };"#;

fn bank_with_accounts() -> Mock {
    let with_account = |mut tool: Value| {
        let properties = json!({ "to": { "type": "string" }, "sum": { "type": "integer" } });
        tool["inputSchema"] = json!({ "type": "object", "properties": properties, "required": ["to", "sum"] });
        tool
    };
    let tools = [write_tool("pay"), write_tool("note"), json!({ "name": "wipe" })];
    tools.into_iter().fold(Mock::http(Era::Modern), |mock, tool| mock.tool(with_account(tool), |_| text("done")))
}

fn call_in(gateway: &Gateway, run: &str, tool: &str, to: &str, sum: u8) -> Response {
    let request = http().post(format!("{}/v1/call", gateway.url)).bearer_auth("key-of-bot").header("toolgate-run", run);
    Response::of(request.json(&json!({ "server": "mock", "tool": tool, "arguments": { "to": to, "sum": sum } })))
}

/// The `context` of the answer to a network request from this workspace.
fn request_from(gateway: &Gateway, [run, workspace]: [&str; 2], action: &str, host: &str, properties: Value) -> Value {
    let question = json!({
        "subject": { "type": "agent", "id": "bot" }, "action": { "name": action },
        "resource": { "type": "host", "id": host, "properties": properties },
    });
    let request = http().post(format!("{}/access/v1/evaluation", gateway.url)).bearer_auth("key-of-bot");
    let request = request.header("toolgate-run", run).header("toolgate-workspace", workspace);
    let response = Response::of(request.json(&question));
    assert_eq!(response.status, 200, "{response:?}");
    response.json["context"].clone()
}

#[track_caller]
fn approve_for(gateway: &Gateway, id: &str, scope: &str) {
    let output = gateway.run(&["approvals", "approve", id, "--for", scope]);
    assert!(output.code == 0 && output.stdout.contains(&format!("like it in this {scope}")), "{output:?}");
}

#[track_caller]
fn cannot_approve_for(gateway: &Gateway, id: &str, scope: &str, cause: &str) {
    let output = gateway.run(&["approvals", "approve", id, "--for", scope]);
    assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    assert_eq!(shown(gateway, id)["state"], "pending");
}

#[test]
fn one_for_a_run_covers_the_same_tool_and_resources_until_the_run_ends() {
    let mock = bank_with_accounts();
    let mut gateway = Gateway::start(&config(&mock, TOOLS, ""), ASK);
    let id = id_of(&call_in(&gateway, "r1", "pay", "ann", 1));
    approve_for(&gateway, &id, "run");
    assert_eq!(call_in(&gateway, "r1", "pay", "ann", 1).status, 200);
    gateway.kill();
    gateway.restart();
    let later = call_in(&gateway, "r1", "pay", "ann", 2);
    assert_eq!((later.status, made(&mock)), (200, 2));
    id_of(&call_in(&gateway, "r1", "pay", "eve", 2));
    id_of(&call_in(&gateway, "r2", "pay", "ann", 2));

    let records = gateway.records_after(2, "permitted");
    let last = |event: &str| records.iter().rfind(|record| record["event"] == event).unwrap();
    assert_eq!(last("approved")["for"], "run");
    assert_eq!(last("permitted")["approval"], id);
    assert_eq!(last("permitted")["covered"], json!({ "for": "run", "policies": ["ask"] }));
    let explained = gateway.run(&["explain", later.json["call"].as_str().unwrap()]).stdout;
    assert!(
        explained.contains(&format!("{id}, given for the run")) && explained.contains("again: allow"),
        "{explained}"
    );
    assert_eq!(gateway.run(&["replay"]).code, 0);
    assert_eq!(gateway.run(&["audit", "verify"]).code, 0);

    assert_eq!(gateway.run(&["runs", "end", "r1"]).code, 0);
    id_of(&call_in(&gateway, "r1", "pay", "ann", 3));
    assert_eq!(api(&gateway, "admin", "standing-approvals", None).json["standing"], json!([]));
}

#[test]
fn a_further_policy_or_a_stricter_config_asks_again() {
    let mock = bank_with_accounts();
    let mut gateway = Gateway::start(&config(&mock, TOOLS, ""), ASK);
    approve_for(&gateway, &id_of(&call_in(&gateway, "r1", "pay", "ann", 1)), "run");
    let covered = call_in(&gateway, "r1", "pay", "ann", 2);
    assert_eq!(covered.status, 200);

    let further = r#"@id("further") forbid (principal, action, resource) unless { context.approved };"#;
    gateway.write("policies/further.cedar", further);
    gateway.restart();
    id_of(&call_in(&gateway, "r1", "pay", "ann", 3));
    let explained = gateway.run(&["explain", covered.json["call"].as_str().unwrap()]).stdout;
    assert!(explained.contains("judged again: hold"), "{explained}");

    gateway.write("policies/further.cedar", "");
    gateway.write_config(&config(&mock, &format!("{TOOLS}, approvers: {{ groups: [finance] }}"), ""));
    gateway.restart();
    id_of(&call_in(&gateway, "r1", "pay", "ann", 4));
    assert!(gateway.run(&["approvals", "standing"]).stdout.contains("does not count"));
    assert_eq!(made(&mock), 1);
}

#[test]
fn each_exception_is_refused_with_its_cause_and_the_call_keeps_waiting() {
    let mock = bank_with_accounts();
    let large = r#"@id("large") forbid (principal, action == Action::"mock/pay", resource == Account::"bob")
        when { context.input.sum > 5 } unless { context.approved };"#;
    let mut gateway = Gateway::start(&config(&mock, TOOLS, ""), &format!("{ASK}{large}"));
    for (tool, to, scope, cause) in [
        ("wipe", "ann", "run", "it is irreversible"),
        ("note", "ann", "run", "has no bound resource"),
        ("pay", "bob", "run", "policy `large` reads the argument `sum`"),
        ("pay", "ann", "workspace", "only `net:read`"),
    ] {
        cannot_approve_for(&gateway, &id_of(&call_in(&gateway, "r1", tool, to, 9)), scope, cause);
    }
    // A call that the first policy alone holds does not open the way for one that the second holds too.
    approve_for(&gateway, &id_of(&call_in(&gateway, "r2", "pay", "bob", 1)), "run");
    id_of(&call_in(&gateway, "r2", "pay", "bob", 9));

    let operators = "operators: { ann: { token: token-of-ann, role: approver, passkeys: [] } }";
    gateway.write_config(&config(&mock, &format!("{TOOLS}, approvers: {{ count: 2 }}"), operators));
    gateway.restart();
    let id = id_of(&call_in(&gateway, "r3", "pay", "ann", 1));
    let body = json!({ "digest": shown(&gateway, &id)["digest"], "for": "run" });
    refused(&api(&gateway, "ann", &format!("approvals/{id}/approve"), Some(body)), 422, "`count`");
    assert_eq!(made(&mock), 0);
}

#[test]
fn the_waiting_calls_that_it_covers_go_on_too() {
    let mock = bank_with_accounts();
    let gateway = Gateway::start(&config(&mock, TOOLS, "approvals: { wait: 100s }"), ASK);
    let pending = || api(&gateway, "admin", "approvals", None).json["approvals"].as_array().unwrap().clone();
    std::thread::scope(|scope| {
        let send = |to, sum| {
            scope.spawn({
                let gateway = &gateway;
                move || call_in(gateway, "r1", "pay", to, sum).status
            })
        };
        let to_ann = [1, 2, 3, 3].map(|sum| send("ann", sum));
        let to_eve = send("eve", 1);
        gateway.records_after(5, "held");
        let of = |to: &str| {
            let found = pending().into_iter().find(|it| it["arguments"].as_str().unwrap().contains(to));
            found.unwrap()["id"].as_str().unwrap().to_owned()
        };
        approve_for(&gateway, &of("ann"), "run");
        assert_eq!(to_ann.map(|call| call.join().unwrap()), [200; 4]);
        assert_eq!(pending().len(), 1);
        assert_eq!(gateway.run(&["approvals", "reject", &of("eve")]).code, 0);
        assert_eq!(to_eve.join().unwrap(), 403);
    });
    assert_eq!(made(&mock), 4);
}

#[test]
fn one_for_a_push_covers_only_that_repository_and_those_refs() {
    let gateway = Gateway::start(&format!("{PARTIES}{ADMIN}"), NETWORK);
    let write = |path: &str, refs: &[&str], digest: &str| {
        let request = json!({ "method": "POST", "path": path, "refs": refs, "body_digest": digest });
        request_from(&gateway, ["r1", "/work/a"], "net:write", "git.example.com", request)
    };
    let (own, main) = ("/me/app.git/git-receive-pack", ["refs/heads/main"]);
    let held = write(own, &main, "1");
    cannot_approve_for(&gateway, held["approval"].as_str().unwrap(), "workspace", "only `net:read`");
    approve_for(&gateway, held["approval"].as_str().unwrap(), "run");
    assert_eq!(write(own, &main, "2")["decision"], "allow");
    assert_eq!(write(own, &["refs/heads/main", "refs/tags/v1"], "2")["decision"], "hold");
    assert_eq!(write("/eve/app.git/git-receive-pack", &main, "2")["decision"], "hold");
    // Nor does another write to that host stand for a push.
    approve_for(&gateway, write("/api/issues", &[], "3")["approval"].as_str().unwrap(), "run");
    assert_eq!(write(own, &["refs/heads/release"], "4")["decision"], "hold");
    assert!(gateway.run(&["approvals", "standing"]).stdout.contains(&format!("{own} refs/heads/main")));
}

#[test]
fn a_workspace_remembers_reads_of_a_host_until_they_are_forgotten() {
    let mut gateway = Gateway::start(&format!("{PARTIES}{ADMIN}"), NETWORK);
    let held = request_from(&gateway, ["r1", "/work/a"], "net:read", "docs.example.com", json!({ "path": "/one" }));
    approve_for(&gateway, held["approval"].as_str().unwrap(), "workspace");
    assert_eq!(gateway.run(&["runs", "end", "r1"]).code, 0);
    gateway.restart();
    let decision = |workspace, action, host, port: u16| {
        request_from(&gateway, ["r2", workspace], action, host, json!({ "path": "/two", "port": port }))["decision"]
            .take()
    };
    assert_eq!(decision("/work/a", "net:read", "docs.example.com", 443), "allow");
    assert_eq!(decision("/work/b", "net:read", "docs.example.com", 443), "hold");
    assert_eq!(decision("/work/a", "net:write", "docs.example.com", 443), "hold");
    assert_eq!(decision("/work/a", "net:read", "a.docs.example.com", 443), "hold");
    assert_eq!(decision("/work/a", "net:read", "docs.example.com", 8443), "hold");

    assert!(gateway.run(&["approvals", "standing"]).stdout.contains("workspace /work/a"));
    assert_eq!(gateway.run(&["approvals", "forget", "docs.example.com"]).code, 0);
    assert_eq!(decision("/work/a", "net:read", "docs.example.com", 443), "hold");
    assert!(gateway.records().iter().any(|record| record["cause"] == "forgotten"));
    assert!(gateway.run(&["approvals", "forget", "docs.example.com"]).stderr.contains("no approval stands"));
}
