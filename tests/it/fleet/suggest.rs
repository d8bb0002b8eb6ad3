use super::*;

const FORBID: &str = "@id(\"private\") forbid (principal, action, resource in Path::\"/w/private\");";
const DRAFT: [&str; 2] = ["--config", "../drafted/toolgate.yaml"];

/// Drafts into `../drafted`, sees that the draft is sound, and serves it.
fn enforce_draft(mut gateway: Gateway) -> (Gateway, Value) {
    gateway.terminate();
    let summary = json_of(&gateway, &["suggest", "--out", "../drafted"], 0);
    for command in ["check", "test"] {
        let output = gateway.run(&[&[command], &DRAFT[..]].concat());
        assert_eq!(output.code, 0, "{output:?}\n{}", file(&gateway, "policies/suggested.cedar"));
    }
    gateway.serve_next_with(&DRAFT);
    (gateway, summary)
}

fn file(project: &Project, name: &str) -> String {
    std::fs::read_to_string(project.beside("drafted").join(name)).unwrap()
}

#[test]
fn the_draft_permits_the_job_and_sets_the_rest_apart() {
    let mock = tools();
    let agents =
        [("a", "groups: [desk], user: alice, names_runs: true"), ("b", "groups: [desk], user: alice"), ("c", "")];
    let gateway = start(&mock, "mode: log-only", BOUND, &agents, &format!("{PERMIT_ALL}\n{FORBID}"));
    let at = |path: &str| json!({ "path": path });
    for (number, agent) in (0..8).zip(["a", "b"].into_iter().cycle()) {
        call(&gateway, agent, "read", at(&format!("/w/notes/{number}.md")));
        call(
            &gateway,
            agent,
            "pay",
            json!({ "amount": 5.25 * f64::from(number), "kind": if number < 4 { "refund" } else { "credit" } }),
        );
        call(&gateway, "c", "read", at(&format!("/{number}.md")));
        call(&gateway, "c", "read", at("/"));
        call(&gateway, "c", "read", at(&format!("/w/private/{number}.md")));
    }
    call(&gateway, "c", "write", at("/w/once.md"));
    call(&gateway, "a in lured", "web", json!({}));
    (0..4).for_each(|_| drop(call(&gateway, "a in lured", "write", at("/w/planted.md"))));

    let (gateway, summary) = enforce_draft(gateway);
    for (who, tool, arguments, expected) in [
        ("b", "read", at("/w/notes/new/9.md"), "allow"),
        ("b", "read", at("/w/other.md"), "no_permit"),
        ("a", "pay", json!({ "amount": 50, "kind": "refund" }), "allow"),
        ("a", "pay", json!({ "amount": 50.01, "kind": "refund" }), "no_permit"),
        ("a", "pay", json!({ "kind": "refund" }), "no_permit"),
        ("a", "pay", json!({ "amount": -1, "kind": "refund" }), "no_permit"),
        ("a", "pay", json!({ "amount": 5, "kind": "payout" }), "no_permit"),
        ("a", "pay", json!({ "amount": 5, "kind": "refund", "force": true }), "no_permit"),
        ("a", "write", at("/w/planted.md"), "no_permit"),
        ("c", "read", at("/3.md"), "allow"),
        ("c", "read", at("/9.md"), "no_permit"),
        ("c", "read", at("/w/notes/1.md"), "no_permit"),
        ("c", "read", at("/w/private/1.md"), "forbidden"),
        ("c", "write", at("/w/once.md"), "no_permit"),
    ] {
        assert_eq!(call(&gateway, who, tool, arguments.clone()), expected, "{who} {tool} {arguments}");
    }
    let (cedar, review) = (file(&gateway, "policies/suggested.cedar"), file(&gateway, "REVIEW.md"));
    assert!(
        cedar.contains("Group::\"desk\"")
            && cedar.contains("User::\"alice\"")
            && cedar.contains("// 8 uses by 2 agents"),
        "{cedar}"
    );
    assert!(!cedar.contains("private") && !(cedar + &review).contains("Path::\"/\""));
    let (rare, tainted) = review.split_once("## Calls from tainted runs").unwrap();
    assert!(rare.contains("/w/once.md") && tainted.contains("/w/planted.md"), "{review}");
    assert!(summary["draft"]["needs"][1].as_str().unwrap().contains("allow_writes: true"));
}

#[test]
fn observed_text_stays_text_and_an_unbound_path_is_held_to_its_folder() {
    let folder = "/w/\"); permit (principal, action, resource); \n\\*\u{202e}";
    for server in [BOUND, ""] {
        let mock = tools();
        let gateway = start(&mock, "mode: log-only", server, &[("a", "")], "");
        let read = |gateway: &Gateway, path: String| call(gateway, "a", "read", json!({ "path": path }));
        (0..3).for_each(|number| drop(read(&gateway, format!("{folder}/{number}.md"))));
        let (gateway, summary) = enforce_draft(gateway);
        let paths = [
            format!("{folder}/9.md"),
            format!("{folder}/../9.md"),
            format!("{}/9.md", folder.replace('*', "x")),
            "/etc/passwd".into(),
        ];
        assert_eq!(paths.map(|path| read(&gateway, path)), ["allow", "no_permit", "no_permit", "no_permit"]);
        assert_eq!(
            summary["draft"]["needs"].to_string().contains("mock/read needs a binding for a folder rule"),
            server.is_empty()
        );
        assert!(!file(&gateway, "toolgate.yaml").contains("allow_writes"));
    }
}

#[test]
fn it_overwrites_nothing_and_needs_calls() {
    let mock = tools();
    let gateway = start(&mock, "mode: log-only", BOUND, &[("a", "")], "");
    let refusal = |out| {
        let output = gateway.run(&["suggest", "--out", out]);
        assert_eq!(output.code, 2, "{output:?}");
        output.stderr
    };
    assert!(refusal("../drafted").contains("no calls") && !gateway.beside("drafted").exists());
    assert!(refusal(".").contains("overwrites nothing"));
    assert!(refusal("policies/new").contains("before anyone has reviewed"));
    assert!(refusal("toolgate.yaml").contains("cannot write a draft"));
}

#[test]
fn a_shell_command_is_drafted_by_its_programs_and_files() {
    let gateway = Gateway::start("mode: log-only\nservers: { harness: { builtin: true } }", "");
    let shell = |gateway: &Gateway, command: &str| {
        let arguments = json!({ "command": command, "cwd": "/w" });
        let request = json!({
            "subject": { "type": "identity", "id": "local" },
            "action": { "name": "tools/call" },
            "resource": { "type": "tool", "id": "harness/shell", "properties": { "arguments": arguments } },
        });
        let answer = gateway.post("/access/v1/evaluation", None, request.to_string());
        answer.json["decision"].as_bool().unwrap_or_else(|| panic!("{}", answer.text))
    };
    (0..6).for_each(|number| assert!(shell(&gateway, &format!("cat /w/logs/{number}.log | wc -l"))));
    let (mut gateway, summary) = enforce_draft(gateway);
    assert!(!summary["draft"]["needs"].to_string().contains("needs a binding"), "{summary}");
    let commands = ["cat /w/logs/new.log", "cat /w/keys/id.pem", "rm /w/logs/1.log"];
    assert_eq!(
        commands.map(|command| shell(&gateway, command)),
        [true, false, false],
        "{}",
        file(&gateway, "policies/suggested.cedar")
    );
    gateway.terminate();
    let replay = json_of(&gateway, &[&["replay"], &DRAFT[..]].concat(), 1);
    assert_eq!([&replay["flipped"], &replay["unchanged"]], [6, 3]);
}

#[test]
fn a_permit_that_asks_a_person_is_not_drafted_away() {
    let mock = tools();
    let asks = "@id(\"asks\") permit (principal, action == Action::\"mock/pay\", resource) when { context.approved };";
    let gateway = start(&mock, "mode: log-only\napprovals: { wait: 0s }", BOUND, &[("a", "")], asks);
    for _ in 0..4 {
        assert_eq!(call(&gateway, "a", "pay", json!({})), "writes_off");
        call(&gateway, "a", "write", json!({ "path": "/w/log.md" }));
    }
    let (gateway, _) = enforce_draft(gateway);
    assert_eq!(call(&gateway, "a", "pay", json!({})), "approval_required");
}

#[test]
fn enforcing_is_advised_only_where_something_is_log_only() {
    for (settings, is_advised) in [("", false), ("mode: log-only", true)] {
        let gateway = start(&tools(), "", BOUND, &[("a", settings)], PERMIT_ALL);
        call(&gateway, "a", "read", json!({ "path": "/w/log.md" }));
        gateway.records_after(1, "executed");
        let output = gateway.run(&["suggest", "--out", "../draft"]);
        assert_eq!(output.stdout.contains("mode: enforce"), is_advised, "{output:?}");
    }
}

#[test]
fn no_permit_is_drafted_for_text_that_a_server_runs() {
    let mock = tools();
    for (name, argument) in [("run", "command"), ("ask", "query"), ("find", "query")] {
        let mut tool = read_tool(name);
        tool["inputSchema"] = json!({ "type": "object", "properties": { argument: { "type": "string" } } });
        mock.tool(tool, |_| text("done"));
    }
    let gateway = start(&mock, "mode: log-only", BOUND, &[("a", "")], PERMIT_ALL);
    let calls = [
        ("run", json!({ "command": "uptime" }), "no_permit"),
        ("ask", json!({ "query": "SET role = admin" }), "no_permit"),
        ("ask", json!({ "query": "SELECT a FROM t" }), "no_permit"),
        ("find", json!({ "query": "select a good font" }), "allow"),
    ];
    calls.iter().for_each(|(tool, arguments, _)| drop(call(&gateway, "a", tool, arguments.clone())));
    let (gateway, summary) = enforce_draft(gateway);
    for (tool, arguments, expected) in calls {
        assert_eq!(call(&gateway, "a", tool, arguments.clone()), expected, "{tool} {arguments}");
    }
    let needs = summary["draft"]["needs"].to_string();
    assert!(needs.contains("mock/run runs the text") && needs.contains("sql: postgres"), "{needs}");
}
