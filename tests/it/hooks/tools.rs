//! The tools that manage a session, and those that are not known.

use super::*;

const OTHER: &str = r#"@id("teleport") permit (principal, action == Action::"harness:other", resource)
    when { context.input.name == "Teleport" };"#;

#[test]
fn each_session_tool_is_judged_as_what_it_does() {
    let gateway = workshop("", "").serve();
    let cases = [
        ("claude-code", "SendMessage", json!({"to": "helper", "message": "go on"}), "delegate", "harness"),
        ("claude-code", "Workflow", json!({"script": "export const meta = {}"}), "delegate", "harness"),
        ("claude-code", "StructuredOutput", json!({"answer": 1}), "internal", "harness"),
        ("claude-code", "SubagentHandback", json!({"message": "done"}), "internal", "harness"),
        ("claude-code", "CronCreate", json!({"cron": "0 9 * * *", "prompt": "look"}), "internal", "harness"),
        ("claude-code", "EnterWorktree", json!({"name": "a/b"}), "write", "work/.claude/worktrees/a+b"),
        ("claude-code", "EnterWorktree", json!({"path": "src"}), "list", "work/src"),
        ("claude-code", "ExitWorktree", json!({"action": "keep"}), "internal", "harness"),
        ("claude-code", "ExitWorktree", json!({"action": "remove"}), "delete", "work/.claude/worktrees"),
        ("claude-code", "LSP", json!({"operation": "hover", "filePath": "src/main.rs"}), "read", "work/src/main.rs"),
        ("claude-code", "Monitor", json!({"ws": {"url": "wss://feed.example/a"}}), "fetch", "feed.example"),
        ("codex", "collaborationspawn_agent", json!({"message": "look"}), "delegate", "harness"),
        ("codex", "collaborationsend_message", json!({"message": "more"}), "delegate", "harness"),
        ("codex", "multi_agent_v1wait_agent", json!({}), "internal", "harness"),
        ("codex", "clocksleep", json!({"duration_ms": 1}), "internal", "harness"),
    ];
    for (number, (harness, tool, input, common, resource)) in cases.into_iter().enumerate() {
        assert_eq!(gateway.before(harness, tool, input), "allow", "{tool}");
        let records = gateway.records_after(number + 1, "permitted");
        let call = last(&records, "permitted");
        assert!(
            call["tool"] == common && call["resources"][0].as_str().unwrap().ends_with(&format!("{resource}\"")),
            "{call}"
        );
    }
    assert!(gateway.before("claude-code", "LSP", json!({"filePath": "secret/key"})).contains("Keep out."));
    assert!(gateway.before("claude-code", "CronCreate", json!({"durable": true})).contains("`protect`"));
    for (tool, input) in
        [("Agent", json!({"isolation": "remote"})), ("send_message", json!({})), ("clockBash", json!({}))]
    {
        assert!(gateway.before("claude-code", tool, input).contains("harness:other"), "{tool}");
    }
}

#[test]
fn a_search_is_judged_for_the_files_that_its_harness_would_open() {
    let forbid = r#"@id("env") forbid (principal, action, resource is Path) when { resource.name == ".env" };"#;
    let gateway = workshop("", forbid).serve();
    std::fs::create_dir_all(gateway.beside("work/app/data")).unwrap();
    std::fs::write(gateway.beside("work/app/data/.env"), "text").unwrap();
    let grep = |glob: &str| ("claude-code", "Grep", json!({"pattern": "x", "path": "app", "glob": glob}));
    let gemini = |include: &str| {
        ("gemini", "grep_search", json!({"pattern": "x", "dir_path": "app", "include_pattern": include}))
    };
    let many = |include: &str| ("gemini", "read_many_files", json!({"include": [include]}));
    let open = [grep("*.{md,rs}"), grep("!.env"), gemini("*.md"), gemini("data/*.md"), many("app/**/*.md")];
    let closed = [
        grep("*.md,.env"),
        grep("!.env .e*"),
        grep("data/.env"),
        grep("app/data/*"),
        // Git's wildcards match slashes, and a folder's name stands for all that is in it.
        gemini("d*v"),
        gemini("data"),
        gemini("!*.md"),
        many("app/**/.ENV"),
    ];
    let outside = vec![gemini("../secret/*")];
    for (calls, wanted) in [(open.to_vec(), "allow"), (closed.to_vec(), "`env`"), (outside, "Keep out.")] {
        for (harness, tool, input) in calls {
            let verdict = gateway.before(harness, tool, input.clone());
            assert!(verdict.contains(wanted), "{tool} {input}: {verdict}");
        }
    }
}

#[test]
fn an_unknown_tool_needs_a_permit_that_names_its_action() {
    let broad =
        r#"permit (principal, action in [Action::"harness/*", Action::"irreversible", Action::"external"], resource);"#;
    let gateway = workshop("", &format!("{broad} {OTHER}")).serve();
    assert_eq!(gateway.before("claude-code", "Teleport", json!({"to": "moon"})), "allow");
    for tool in ["Levitate", "read", ":other"] {
        let verdict = gateway.before("claude-code", tool, json!({"name": "Teleport"}));
        assert!(verdict.contains("No policy permits") && verdict.contains("harness:other"), "{verdict}");
    }
    let own_file = json!({"path": gateway.path("toolgate.yaml")});
    assert!(gateway.before("claude-code", "Teleport", own_file).contains("toolgate's own config"));
}

#[test]
fn forbids_on_its_groups_apply_to_an_unknown_tool() {
    for (group, applies) in [("irreversible", true), ("write", true), ("external", true), ("harness/*", false)] {
        let forbid = format!(r#"@id("group") forbid (principal, action in Action::"{group}", resource);"#);
        let verdict = workshop("", &format!("{OTHER} {forbid}")).serve().before("codex", "Teleport", json!({}));
        assert!(if applies { verdict.contains("`group`") } else { verdict == "allow" }, "{group}: {verdict}");
    }
}

#[test]
fn a_policy_that_fits_only_the_known_tools_still_loads() {
    let forbid = r#"@id("narrow") forbid (principal, action in Action::"irreversible", resource)
        when { context.input.dynamic && resource.name == "a" };"#;
    let gateway = workshop("", &format!("{OTHER} {forbid}")).serve();
    assert!(gateway.before("codex", "Teleport", json!({})).contains("`narrow` could not be evaluated"));
}

#[test]
fn an_unknown_tool_is_recorded_under_its_own_name_in_log_only_mode() {
    let gateway = workshop("mode: log-only", "").serve();
    assert_eq!(gateway.before("claude-code", "Teleport", json!({"to": "moon"})), "allow");
    let records = gateway.records_after(1, "denied");
    let denied = last(&records, "denied");
    assert_eq!(
        [&denied["tool"], &denied["code"], &denied["enforced"]],
        [&json!("Teleport"), &json!("no_permit"), &json!(false)]
    );
    let told = gateway.run(&["explain", denied["call"].as_str().unwrap()]).stdout;
    assert!(told.contains("Only a permit that names `harness:other`"), "{told}");

    assert_eq!(gateway.run(&["suggest", "--out", "../draft", "--min-writes", "1"]).code, 0);
    let draft = std::fs::read_to_string(gateway.beside("draft/policies/suggested.cedar")).unwrap();
    assert!(draft.contains(r#"context.input.name == "Teleport""#), "{draft}");
}

#[test]
fn a_declared_tool_keeps_its_own_policies() {
    let servers = "servers: { harness: { builtin: true, declare: { SendMessage: { schema: { type: object } } } } }";
    let forbid = r#"@id("quiet") forbid (principal, action == Action::"harness/SendMessage", resource);"#;
    assert!(workshop(servers, forbid).serve().before("claude-code", "SendMessage", json!({})).contains("`quiet`"));
}

#[test]
fn a_tool_that_reads_an_mcp_resource_is_judged_as_that_read() {
    let mock = Mock::http(Era::Modern);
    let servers = format!("servers:\n  harness: {{ builtin: true }}\n  notes: {{ {} }}", mock.reach());
    let forbid = r#"@id("pay") forbid (principal, action, resource == Uri::"notes://pay");"#;
    let gateway = workshop(&servers, forbid).serve();
    for (uri, wanted) in [("notes://plan", "allow"), ("notes://pay", "`pay`")] {
        for (harness, tool, input) in [
            ("claude-code", "ReadMcpResourceTool", json!({"server": "notes", "uri": uri})),
            ("codex", "read_mcp_resource", json!({"server": "toolgate", "uri": uri})),
            ("gemini", "read_mcp_resource", json!({"uri": uri})),
            ("gemini", "read_mcp_resource", json!({"uri": format!("toolgate:{uri}")})),
        ] {
            let verdict = gateway.before(harness, tool, input);
            assert!(verdict.contains(wanted), "{harness}: {verdict}");
        }
    }
}
