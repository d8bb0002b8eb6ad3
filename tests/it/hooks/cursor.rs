//! Cursor's events, from its own settings and from Claude Code's.

use super::*;

const TWICE: &str = r#"@id("twice") forbid (principal, action, resource) when { context.run.calls >= 2 };"#;

/// The verdict of the hook that is installed for `harness`, on an event that Cursor writes.
fn verdict(gateway: &Gateway, harness: &str, name: &str, mut event: Value) -> String {
    (event["hook_event_name"], event["conversation_id"], event["cwd"]) = (json!(name), json!("chat"), json!(""));
    (event["cursor_version"], event["workspace_roots"]) = (json!("3.15.6"), json!([gateway.beside("work")]));
    let output = gateway.hook_with(&[harness], event.to_string().as_bytes());
    assert_eq!(output.code, 0, "{output:?}");
    let reply: Value = serde_json::from_str(&output.stdout).unwrap();
    reply["agent_message"].as_str().or(reply["permission"].as_str()).unwrap_or_default().to_owned()
}

fn tool_use(id: &str, tool: &str, input: Value) -> Value {
    json!({"tool_use_id": id, "tool_name": tool, "tool_input": input})
}

#[test]
fn its_dialect_is_recognised_in_claude_codes_settings() {
    let gateway = workshop("", "").serve();
    let shell = |command| {
        verdict(&gateway, "claude-code", "preToolUse", tool_use(command, "Shell", json!({"command": command})))
    };
    assert_eq!(shell("cat notes.md"), "allow");
    assert!(shell("cat secret/key").contains("Keep out."));
}

#[test]
fn its_events_for_one_kind_of_tool_are_judged_too() {
    let gateway = workshop("", "").serve();
    for (name, event) in [
        ("beforeShellExecution", json!({"command": "cat secret/key"})),
        ("beforeReadFile", json!({"file_path": "secret/key"})),
        ("preToolUse", tool_use("1", "ReadFile", json!({"path": "secret/key"}))),
    ] {
        assert!(verdict(&gateway, "cursor", name, event).contains("Keep out."), "{name}");
    }
}

#[test]
fn a_call_that_several_hooks_see_counts_once() {
    let gateway = workshop("", TWICE).serve();
    let settings: Value = serde_json::from_str(&gateway.run(&["hook", "cursor", "--print-config"]).stdout).unwrap();
    assert_eq!(settings["hooks"]["beforeReadFile"], settings["hooks"]["preToolUse"]);

    let read = tool_use("1", "Read", json!({"file_path": "notes.md", "limit": 5}));
    let read_file = json!({"file_path": gateway.beside("work/notes.md"), "content": "text"});
    assert_eq!(verdict(&gateway, "cursor", "preToolUse", read.clone()), "allow");
    assert_eq!(verdict(&gateway, "claude-code", "preToolUse", read), "allow");
    assert_eq!(verdict(&gateway, "cursor", "beforeReadFile", read_file.clone()), "allow");
    // Each further one is another read.
    assert_eq!(verdict(&gateway, "cursor", "beforeReadFile", read_file.clone()), "allow");
    assert!(verdict(&gateway, "cursor", "beforeReadFile", read_file).contains("`twice`"));
    assert_eq!(events(&gateway.records_after(1, "denied")).iter().filter(|event| **event == "requested").count(), 3);
}
