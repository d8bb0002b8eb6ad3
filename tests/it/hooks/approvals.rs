//! An approval for a built-in tool shows and binds all that changes what the call does.

use super::*;

const ASK: &str = r#"@id("ask") forbid (principal, action, resource) unless { context.approved };"#;

fn with(input: &Value, more: Value) -> Value {
    let mut input = input.clone();
    input.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    input
}

#[test]
fn only_the_call_that_was_shown_spends_it_whatever_its_description() {
    let gateway = workshop("approvals: { wait: 0s, max_per_run: 100 }", ASK).serve();
    let search = json!({"pattern": "holiday", "path": "src", "glob": "*.md"});
    let fetch = json!({"url": "https://example.com", "prompt": "the title"});
    let command = json!({"command": "ls src"});
    let agent = json!({"prompt": "count the files", "description": "Count"});
    // Each call, a text that its approver must see, and a change that makes it another call.
    let cases = [
        ("claude-code", "Grep", search.clone(), "holiday", json!({"pattern": "."})),
        ("claude-code", "Grep", search.clone(), "*.md", json!({"glob": "*"})),
        ("claude-code", "Grep", search.clone(), "holiday", json!({"output_mode": "content", "-C": 999})),
        ("cursor", "Grep", search, "holiday", json!({"type": "rust"})),
        ("claude-code", "Glob", json!({"pattern": "src/*.rs"}), "*.rs", json!({"pattern": "src/**"})),
        ("claude-code", "Read", json!({"file_path": "notes.md", "limit": 17}), "17", json!({"limit": null})),
        ("claude-code", "WebFetch", fetch.clone(), "the title", json!({"prompt": "all of it"})),
        ("claude-code", "WebFetch", fetch, "the title", json!({"offset": 5})),
        (
            "claude-code",
            "WebSearch",
            json!({"query": "q", "allowed_domains": ["a.example"]}),
            "a.example",
            json!({"allowed_domains": []}),
        ),
        ("claude-code", "Bash", command.clone(), "ls src", json!({"run_in_background": true})),
        ("claude-code", "Bash", command.clone(), "ls src", json!({"dangerouslyDisableSandbox": true})),
        ("claude-code", "Agent", agent.clone(), "count the files", json!({"prompt": "delete them"})),
        ("claude-code", "Agent", agent, "count the files", json!({"model": "opus"})),
        ("codex", "collaborationspawn_agent", json!({"message": "look"}), "look", json!({"fork_turns": "all"})),
        ("gemini", "run_shell_command", command, "ls src", json!({"is_background": true})),
        ("gemini", "grep_search", json!({"pattern": "a+b", "dir_path": "src"}), "a+b", json!({"names_only": false})),
        ("gemini", "read_many_files", json!({"include": ["src/*.rs"]}), "*.rs", json!({"include": ["src/*"]})),
        ("gemini", "read_file", json!({"file_path": "notes.md", "end_line": 23}), "23", json!({"end_line": 99})),
    ];
    for (number, (harness, tool, input, seen, change)) in cases.into_iter().enumerate() {
        let verdict = |input: Value| {
            let mut event = gateway.event(harness, tool, input);
            event[if harness == "cursor" { "conversation_id" } else { "session_id" }] = json!(format!("case-{number}"));
            gateway.verdict(harness, &event)
        };
        let held = verdict(input.clone());
        let id = super::approval_in(&held);
        let shown = gateway.run(&["approvals", "show", &id]).stdout;
        assert!(shown.lines().any(|line| line.starts_with("arguments") && line.contains(seen)), "{tool}: {shown}");
        assert_eq!(gateway.run(&["approvals", "approve", &id]).code, 0);

        assert!(verdict(with(&input, change.clone())).contains("approval"), "{tool} {change}");
        assert_eq!(verdict(with(&input, json!({"description": "In other words"}))), "allow", "{tool}");
    }
}

#[test]
fn a_secret_in_a_local_search_is_found_and_kept_out_of_the_journal() {
    let gateway = workshop("", "").serve();
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    assert_eq!(gateway.before("claude-code", "Grep", json!({"pattern": token, "path": "src"})), "allow");
    let records = gateway.records_after(1, "permitted");
    assert!(last(&records, "requested")["findings"].is_array(), "{records:?}");
    assert!(!json!(records).to_string().contains(&token));
}
