//! AuthZEN and outcomes, on tools that the config declares.

use super::*;

pub const CONFIG: &str = r#"
allow_writes: true
servers:
  shop:
    declare:
      find: { schema: { type: object, properties: { name: { type: string } } } }
      refund: { schema: { type: object, required: [order], properties: { order: { type: string } } } }
      open: { schema: { type: object, properties: { path: { type: string }, cwd: { type: string } } } }
    tools:
      find: { effect: read, remember: { orders: { result: $.order } } }
      open: { effect: read, resources: { path: { type: Path, relative_to: cwd } } }
agents:
  clerk: { key: key-of-clerk, user: alice, budget: { writes: 1 } }
  boss: { key: key-of-boss }
"#;
pub const POLICY: &str = r#"
@id("reads") permit (principal, action in Action::"read", resource);
@id("boss") permit (principal == Agent::"boss", action, resource);
@id("found") permit (principal, action == Action::"shop/refund", resource) when { context.run.seen.orders.contains(context.input.order) };
@id("keys") forbid (principal, action, resource is Path) when { resource.path like "*/secret/*" };"#;

pub fn question(subject: &str, tool: &str, arguments: Value) -> Value {
    json!({
        "subject": {"type": "identity", "id": subject},
        "action": {"name": "tools/call"},
        "resource": {"type": "tool", "id": tool, "properties": {"arguments": arguments}},
    })
}

impl Gateway {
    fn send(&self, agent: &str, path: &str, body: Value) -> Response {
        self.post(path, Some(&format!("key-of-{agent}")), body.to_string())
    }

    fn evaluate(&self, tool: &str, arguments: Value) -> Value {
        let response = self.send("clerk", "/access/v1/evaluation", question("alice", tool, arguments));
        assert_eq!(response.status, 200, "{response:?}");
        response.json
    }
}

#[test]
fn a_reported_result_is_remembered_and_budgets_are_spent() {
    let gateway = Gateway::start(CONFIG, POLICY);
    let refund = || gateway.evaluate("shop/refund", json!({"order": "A7"}));
    assert_eq!(refund()["context"]["code"], "no_permit");
    let call = gateway.evaluate("find", json!({}))["context"]["call"].clone();
    let report = json!({"call": call, "outcome": "ok", "result": {"order": "A7"}, "duration_ms": 12.5});
    let statuses = ["boss", "clerk", "clerk"].map(|agent| gateway.send(agent, "/v1/outcome", report.clone()).status);
    assert_eq!(statuses, [404, 200, 404]);
    assert_eq!(refund()["decision"], true);
    assert_eq!(refund()["context"]["code"], "budget_exhausted");

    let records = gateway.records_after(1, "executed");
    let executed = last(&records, "executed");
    assert!(executed["call"] == call && executed["reported"] == true && executed["duration_ms"] == 12.5, "{executed}");
}

#[test]
fn a_subject_borrows_nobodys_rights() {
    let gateway = Gateway::start(CONFIG, POLICY);
    let decision = |agent, question| gateway.send(agent, "/access/v1/evaluation", question).json["decision"].clone();
    let mut refund = question("boss", "shop/refund", json!({"order": "A7"}));
    assert_eq!([decision("boss", refund.clone()), decision("clerk", refund.clone())], [true, false]);
    refund["subject"] = json!({"type": "agent", "id": "clerk", "properties": {"groups": ["boss"]}});
    refund["context"] = json!({"approved": true, "run": {"seen": {"orders": ["A7"]}}});
    assert_eq!(decision("clerk", refund), false);
    let mut find = question("alice", "shop/find", json!({}));
    find["context"] = json!({"agent": "boss"});
    assert_eq!([decision("clerk", find.clone()), decision("boss", find)], [false, false]);
}

#[test]
fn a_batch_keeps_its_order_defaults_and_semantics() {
    let gateway = Gateway::start(CONFIG, POLICY);
    let tool = |id| json!({"resource": {"type": "tool", "id": id}});
    let decisions = |semantic: &str, items: Value| {
        let mut batch = question("clerk", "shop/find", json!({}));
        (batch["evaluations"], batch["options"]) = (items, json!({"evaluations_semantic": semantic}));
        let answer = gateway.send("clerk", "/access/v1/evaluations", batch);
        let items = answer.json["evaluations"]
            .as_array()
            .map(|items| items.iter().map(|item| item["decision"].clone()).collect());
        items.unwrap_or_else(|| json!([answer.status, answer.json["decision"]]))
    };
    let items = json!([{}, tool("shop/refund"), {"action": 1}, tool("shop__find")]);
    assert_eq!(decisions("execute_all", items.clone()), json!([true, false, false, true]));
    assert_eq!(decisions("deny_on_first_deny", items.clone()), json!([true, false]));
    assert_eq!(decisions("permit_on_first_permit", items.clone()), json!([true]));
    assert_eq!(decisions("execute_all", json!([])), json!([200, true]));
    assert_eq!(decisions("any", items), json!([400, null]));
    assert_eq!(decisions("execute_all", json!(vec![json!({}); 101])), json!([413, null]));
}

#[test]
fn a_malformed_request_names_its_fault_and_keeps_its_id() {
    let gateway = Gateway::start(CONFIG, POLICY);
    for (key, value, cause) in [
        ("subject", Value::Null, "`subject` is missing"),
        ("action", json!({}), "`action.name`"),
        ("context", json!({"arguments": {}}), "twice"),
    ] {
        let mut asked = question("clerk", "shop/find", json!({}));
        asked[key] = value;
        let response = gateway.send("clerk", "/access/v1/evaluation", asked);
        assert!(response.status == 400 && response.text.contains(cause), "{response:?}");
    }
    let keyless =
        Response::of(http().post(format!("{}/access/v1/evaluation", gateway.url)).header("X-Request-ID", "r-1"));
    assert_eq!((keyless.status, keyless.headers["x-request-id"].as_bytes()), (401, &b"r-1"[..]));
    let call = gateway.evaluate("find", json!({}))["context"]["call"].clone();
    let statuses = ["fine", "ok"]
        .map(|outcome| gateway.send("clerk", "/v1/outcome", json!({"call": call, "outcome": outcome})).status);
    assert_eq!(statuses, [400, 200]);
    assert_eq!(gateway.get("/.well-known/authzen-configuration", None).json["policy_decision_point"], gateway.url);
}

#[test]
fn an_outcome_that_never_comes_is_unknown() {
    let gateway = Gateway::start(&format!("{CONFIG}runs: {{ outcome_wait: 1s }}"), POLICY);
    let call = gateway.evaluate("find", json!({}))["context"]["call"].clone();
    let records = gateway.records_after(1, "executed");
    assert!(last(&records, "executed")["outcome"] == "unknown" && last(&records, "executed")["reported"].is_null());
    assert_eq!(gateway.send("clerk", "/v1/outcome", json!({"call": call, "outcome": "ok"})).status, 404);
}

#[test]
fn open_calls_are_bounded_for_each_caller_and_end_with_the_gateway() {
    let mut gateway = Gateway::start(CONFIG, POLICY);
    let kept = gateway.evaluate("find", json!({}))["context"]["call"].clone();
    let mut batch = question("boss", "shop/find", json!({}));
    (batch["evaluations"], batch["resource"]["properties"]) = (json!(vec![json!({}); 91]), Value::Null);
    (0..11).for_each(|_| drop(gateway.send("boss", "/access/v1/evaluations", batch.clone())));
    assert_eq!(last(&gateway.records_after(1, "executed"), "executed")["agent"], "boss");
    assert_eq!(gateway.send("clerk", "/v1/outcome", json!({"call": kept, "outcome": "ok"})).status, 200);
    gateway.terminate();
    // In a shared store the others stay open, since another replica may get their reports.
    let unknown = if gateway.database().is_some() { 1 } else { 1001 };
    assert_eq!(gateway.records().iter().filter(|record| record["outcome"] == "unknown").count(), unknown);
}

#[test]
fn paths_are_judged_as_the_harness_will_open_them() {
    let gateway = Gateway::start(CONFIG, POLICY);
    let work = gateway.beside("work");
    std::fs::create_dir_all(work.join("secret/deep")).unwrap();
    std::os::unix::fs::symlink("secret/deep", work.join("link")).unwrap();
    let code = |path| gateway.evaluate("open", json!({"path": path, "cwd": work}))["context"]["code"].clone();
    assert_eq!(
        ["a", "secret/key", "link/../key", "~/key"].map(code),
        [Value::Null, "forbidden".into(), "forbidden".into(), "invalid_arguments".into()]
    );
}

#[test]
fn deciding_runs_nothing_and_a_declared_tool_cannot_be_run() {
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("done"));
    let gateway =
        Gateway::start(&CONFIG.replace("servers:", &format!("servers:\n  mock: {{ {} }}", mock.reach())), POLICY);
    assert_eq!(gateway.evaluate("mock/get", json!({}))["decision"], true);
    assert!(mock.seen("tools/call").is_empty());
    assert_eq!(gateway.call_as("key-of-boss", "shop", "find", json!({})).outcome(), "unknown_tool");
    let listed = gateway.get("/v1/tools", Some("key-of-boss")).json;
    assert!(!listed.to_string().contains("shop") && listed["unavailable"] == json!([]), "{listed}");
}

#[test]
fn a_declaration_that_cannot_hold_is_refused() {
    let cases = [
        ("{ declare: { a: { schema: { type: object } } }, command: x }", "no server to reach"),
        ("{ declare: { a: { schema: { type: string } } } }", "`type: object`"),
        ("{ declare: { a: { schema: { type: object, required: 1 } } } }", "is not valid"),
        ("{ builtin: true, declare: { read: { schema: { type: object } } } }", "built-in tool"),
    ];
    for (server, cause) in cases {
        let output = Project::new(&format!("servers:\n  own: {server}"), PERMIT_ALL).run(&["serve"]);
        assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    }
}
