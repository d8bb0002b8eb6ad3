//! An MCP call that both the hook and the proxy see.

use super::*;

fn start(mock: &Mock) -> Gateway {
    let once = r#"@id("once") forbid (principal, action, resource) when { context.run.calls >= 1 };"#;
    workshop(&format!("servers:\n  harness: {{ builtin: true }}\n  my-notes: {{ {} }}", mock.reach()), once).serve()
}

fn after(gateway: &Gateway, mut event: Value) {
    (event["hook_event_name"], event["tool_response"]) =
        (json!("PostToolUse"), json!([{"type": "text", "text": "done"}]));
    assert_eq!(gateway.verdict("claude-code", &event), "allow");
}

#[test]
fn it_counts_once_in_the_hooks_run() {
    for name in ["mcp__toolgate__my-notes__get", "mcp__my_notes__get"] {
        let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("done"));
        let gateway = start(&mock);
        let event = gateway.event("claude-code", name, json!({"text": "a", "n": 1}));
        assert_eq!(gateway.verdict("claude-code", &event), "allow");
        assert!(mock.seen("tools/call").is_empty());
        let client = Client::new(&gateway.mcp_url("my-notes"), Era::Modern).key(KEY).connect();
        assert_eq!(text_of(&client.call("get", json!({"n": 1, "text": "a"}))), "done");
        after(&gateway, event.clone());

        let records = gateway.records_after(1, "executed");
        assert_eq!(events(&records), ["requested", "permitted", "executed"]);
        let executed = last(&records, "executed");
        assert!(
            executed["run"] == "session-1" && executed["outcome"] == "ok" && executed["reported"].is_null(),
            "{executed}"
        );
        assert!(gateway.verdict("claude-code", &event).contains("`once`"));
    }
}

#[test]
fn a_hooks_decision_covers_no_other_call_and_no_second_one() {
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("done"));
    let gateway = start(&mock);
    let call = |text| gateway.call_as(KEY, "my-notes", "get", json!({"text": text})).outcome();
    assert_eq!(call("spends the agent's own run"), "allow");
    assert_eq!(gateway.before("claude-code", "mcp__my-notes__get", json!({"text": "a"})), "allow");
    assert_eq!([call("b"), call("a"), call("a")], ["forbidden", "allow", "forbidden"]);
}

#[test]
fn an_approval_given_to_the_hook_covers_nothing_that_the_request_adds() {
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("done"));
    let servers = format!("servers:\n  harness: {{ builtin: true }}\n  notes: {{ {} }}", mock.reach());
    let gateway = workshop(&servers, "forbid (principal, action, resource) unless { context.approved };").serve();
    let client = Client::new(&gateway.mcp_url("notes"), Era::Modern).key(KEY).connect();
    for (meta, code) in [(json!({"progressToken": 1}), ""), (json!({"asAdmin": true}), "approval_required")] {
        let held = gateway.before("claude-code", "mcp__notes__get", json!({}));
        let id = super::approval_in(&held);
        assert_eq!(gateway.run(&["approvals", "approve", &id]).code, 0);
        assert_eq!(gateway.before("claude-code", "mcp__notes__get", json!({})), "allow");
        assert_eq!(code_of(&client.request("tools/call", json!({"name": "get", "_meta": meta}))), code);
    }
}

#[test]
fn a_stop_between_hook_and_proxy_wins() {
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("done"));
    let gateway = start(&mock);
    assert_eq!(gateway.before("claude-code", "mcp__my-notes__get", json!({})), "allow");
    assert_eq!(gateway.run(&["stop", "--run", "session-1"]).code, 0);
    assert_eq!(gateway.call_as(KEY, "my-notes", "get", json!({})).outcome(), "stopped");
    assert!(mock.seen("tools/call").is_empty());
}

#[test]
fn a_server_that_the_harness_reaches_directly_is_settled_by_the_hook() {
    let gateway = start(&Mock::http(Era::Modern).tool(read_tool("get"), |_| text("done")));
    assert!(gateway.before("claude-code", "mcp__harness__read", json!({"paths": ["/a"]})).contains("no server"));
    let event = gateway.event("claude-code", "mcp__my-notes__get", json!({}));
    assert_eq!(gateway.verdict("claude-code", &event), "allow");
    after(&gateway, event);
    assert_eq!(last(&gateway.records_after(1, "executed"), "executed")["reported"], true);
}
