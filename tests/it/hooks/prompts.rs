//! When a hold is left to Claude Code's own prompt, and what the journal then says.

use super::*;

const ASK: &str = r#"@id("ask") @reason("Look first.")
    forbid (principal, action in Action::"write", resource) unless { context.approved };"#;
const PROMPTS: &str = "approvals: { wait: 0s, harness_prompt: true }";

/// A gateway whose hooks get the variables of an interactive Claude Code.
fn attended(config: &str) -> Gateway {
    workshop(config, ASK).env("CLAUDE_CODE_ENTRYPOINT", "cli").env("CLAUDE_CODE_SESSION_ATTENDED", "1").serve()
}

fn write_event(gateway: &Gateway, mode: &str) -> Value {
    let mut event = gateway.event("claude-code", "Write", json!({"file_path": "new.md", "content": "text"}));
    event["permission_mode"] = json!(mode);
    event
}

fn permission(gateway: &Gateway, harness: &str, event: &Value) -> String {
    let output = gateway.hook_with(&[harness], event.to_string().as_bytes());
    let reply: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    reply["hookSpecificOutput"]["permissionDecision"].as_str().unwrap().to_owned()
}

#[test]
fn the_journal_names_the_prompt_and_no_approver() {
    let gateway = attended(PROMPTS);
    assert_eq!(permission(&gateway, "claude-code", &write_event(&gateway, "default")), "ask");

    let records = gateway.records_after(1, "permitted");
    assert_eq!(events(&records), ["requested", "permitted"]);
    let permitted = last(&records, "permitted");
    assert_eq!((&permitted["prompted"], &permitted["approval"]), (&json!(["ask"]), &Value::Null));
    assert!(gateway.run(&["log"]).stdout.contains("(if its user agrees at the harness's prompt, for ask)"));
    let explained = gateway.run(&["explain", "last"]).stdout;
    assert!(explained.contains("harness's own prompt") && explained.contains("judged again: allow"), "{explained}");
    let replayed = gateway.run(&["replay"]);
    assert_eq!(replayed.code, 0, "{replayed:?}");
}

#[test]
fn only_a_harness_that_would_ask_a_person_is_told_to() {
    let gateway = attended(PROMPTS);
    for (number, mode) in ["bypassPermissions", "auto", "dontAsk", "aNewMode", ""].into_iter().enumerate() {
        let mut event = write_event(&gateway, mode);
        event["session_id"] = json!(format!("session-{number}"));
        assert_eq!(permission(&gateway, "claude-code", &event), "deny", "{mode}");
    }
    let mut patch = gateway.event("codex", "Bash", json!({"command": "touch new.md"}));
    patch["permission_mode"] = json!("default");
    assert_eq!(permission(&gateway, "codex", &patch), "deny");

    let unattended = workshop(PROMPTS, ASK).env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli").serve();
    assert_eq!(permission(&unattended, "claude-code", &write_event(&unattended, "default")), "deny");
}

#[test]
fn it_takes_the_setting_and_no_rule_on_who_approves() {
    let approvers = ["groups: [leads]", "count: 2", "not_own_user: true", "passkey: true"];
    let operators = "operators: { ann: { token: the-token-of-the-operator-ann, role: approver, groups: [leads] }, \
                     bob: { token: the-token-of-the-operator-bob, role: approver } }";
    let of_tool = approvers.map(|rule| {
        let server = format!("{{ builtin: true, tools: {{ write: {{ approvers: {{ {rule} }} }} }} }}");
        format!("{PROMPTS}\n{operators}\nservers: {{ harness: {server} }}")
    });
    for config in of_tool.iter().map(String::as_str).chain(["approvals: { wait: 0s }"]) {
        let gateway = attended(config);
        assert_eq!(permission(&gateway, "claude-code", &write_event(&gateway, "default")), "deny", "{config}");
        assert_eq!(events(&gateway.records_after(1, "held")), ["requested", "held"]);
    }
}

#[test]
fn a_rejection_a_forbid_and_an_irreversible_call_are_not_put_to_it() {
    let gateway = attended(PROMPTS);
    let held = gateway.verdict("claude-code", &write_event(&gateway, "auto"));
    assert_eq!(gateway.run(&["approvals", "reject", &approval_in(&held)]).code, 0);
    assert!(gateway.verdict("claude-code", &write_event(&gateway, "default")).contains("has rejected"));

    let secret = gateway.beside("work/secret/key");
    for (tool, path, code) in
        [("read", &secret, "forbidden"), ("delete", &gateway.beside("work/notes.md"), "approval_required")]
    {
        let request = json!({
            "session": "s", "id": tool, "phase": "before", "tool": tool, "arguments": {"paths": [path]}, "can_prompt": true,
        });
        let context = &gateway.post("/v1/hook", Some(KEY), request.to_string()).json["context"];
        assert_eq!((&context["code"], &context["prompt"]), (&json!(code), &Value::Null), "{context}");
    }
}
