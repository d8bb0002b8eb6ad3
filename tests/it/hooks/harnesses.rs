//! One policy, and each harness's own tools.

use super::*;

#[test]
fn one_folder_rule_stops_every_way_to_a_file() {
    let gateway = workshop("", "").serve();
    let patch = |file: &str| {
        format!("*** Begin Patch\n*** Add File: new\n+x\n*** Update File: {file}\n*** Move to: out\n*** End Patch")
    };
    for (file, folder, is_open) in
        [("src/main.rs", "src", true), ("secret/key", "secret", false), ("src/link/../key", ".", false)]
    {
        let calls = [
            ("claude-code", "Read", json!({"file_path": file})),
            ("claude-code", "Grep", json!({"pattern": "x", "path": folder})),
            ("claude-code", "Edit", json!({"file_path": file, "old_string": "a", "new_string": "b"})),
            ("claude-code", "Bash", json!({"command": format!("true && env cat {file} | wc -l")})),
            ("claude-code", "Bash", json!({"command": format!("cp {file} copy")})),
            ("codex", "view_image", json!({"path": file})),
            ("codex", "apply_patch", json!({"command": patch(file)})),
            ("gemini", "read_file", json!({"file_path": file})),
            ("gemini", "read_many_files", json!({"include": [format!("{folder}/**/*")]})),
            ("gemini", "run_shell_command", json!({"command": "grep -r x", "dir_path": folder})),
            ("cursor", "Read", json!({"file_path": file})),
            ("cursor", "Shell", json!({"command": format!("sh -c 'head < {file}'")})),
        ];
        for (harness, tool, input) in calls {
            let verdict = gateway.before(harness, tool, input.clone());
            assert!(
                if is_open { verdict == "allow" } else { verdict.contains("Keep out.") },
                "{tool} {input}: {verdict}"
            );
        }
    }
}

#[test]
fn a_path_is_judged_as_its_harness_would_mend_it() {
    let gateway = workshop("", "").serve();
    for file in ["%73ecret/key", "@secret/key", "@/secret/key", "~/../work/secret/key"] {
        assert!(gateway.before("gemini", "read_file", json!({"file_path": file})).contains("Keep out."), "{file}");
    }
    let found_by_search = json!({"file_path": "key", "old_string": "a", "new_string": "b"});
    assert!(gateway.before("gemini", "replace", found_by_search).contains("give the absolute one"));
    assert!(
        gateway.before("claude-code", "Glob", json!({"pattern": "../secret/*", "path": "src"})).contains("Keep out.")
    );
    assert_eq!(gateway.before("claude-code", "Glob", json!({"pattern": "**/*.rs"})), "allow");
}

#[test]
fn policies_see_programs_patterns_hosts_and_what_is_dynamic() {
    let more = r#"
        @id("force") forbid (principal, action == Action::"harness/shell", resource == Program::"git")
        when { context.input.subcommand == "push" && context.input.args.contains("--force") };
        @id("dynamic") forbid (principal, action == Action::"harness/shell", resource == Program::"echo") when { context.input.dynamic };
        @id("host") forbid (principal, action, resource in Host::"evil.example");
        @id("no-deletes") forbid (principal, action in Action::"irreversible", resource) unless { context.approved };"#;
    let gateway = workshop("", more).serve();
    let cases = [
        ("git push origin", "allow"),
        ("ls; sudo git push --force", "`force`"),
        ("echo $(date)", "`dynamic`"),
        ("cat *.md", "allow"),
        ("cat s*/k?y", "Keep out."),
        ("grep -r x src/l*", "Keep out."),
        ("cat $FILE", "cannot be told"),
        ("curl https://api.evil.example/x", "`host`"),
        ("rm notes.md", "approval"),
        ("cat ../project/toolgate.yaml", "toolgate's own config"),
        ("echo x > .claude/settings.json", "`protect`"),
    ];
    for (command, wanted) in cases {
        let verdict = gateway.before("codex", "Bash", json!({"command": command}));
        assert!(verdict.contains(wanted), "{command}: {verdict}");
    }
    let prompt = json!({"prompt": "compare https://example.com and https://evil.example/a"});
    assert!(gateway.before("gemini", "web_fetch", prompt).contains("`host`"));
}

#[test]
fn a_call_gives_three_events_in_the_sessions_run_and_labels_it() {
    let more = r#"@id("tainted") forbid (principal, action in Action::"write", resource) when { context.run.labels.contains("untrusted") };"#;
    let gateway = workshop("", more).serve();
    let mut event = gateway.event("gemini", "run_shell_command", json!({"command": "cat notes.md; curl example.com"}));
    assert_eq!(gateway.verdict("gemini", &event), "allow");
    (event["hook_event_name"], event["tool_response"]) = (json!("AfterTool"), json!({"llmContent": "text"}));
    assert_eq!(gateway.verdict("gemini", &event), "allow");

    let records = gateway.records_after(1, "executed");
    assert_eq!(events(&records), ["requested", "permitted", "executed"]);
    let executed = last(&records, "executed");
    assert_eq!(
        [&executed["run"], &executed["outcome"], &executed["reported"]],
        [&json!("session-1"), &json!("ok"), &json!(true)]
    );
    let notes = format!("Path::\"{}\"", gateway.beside("work/notes.md").display());
    assert_eq!(executed["resources"], json!(["Program::\"cat\"", "Program::\"curl\"", notes, "Host::\"example.com\""]));
    assert!(gateway.before("gemini", "write_file", json!({"file_path": "a", "content": "b"})).contains("`tainted`"));
    assert_eq!(gateway.before("codex", "Bash", json!({"command": "cat notes.md"})), "allow");
}

#[test]
fn built_in_tools_need_no_pins_offline() {
    let project = workshop("", "");
    let step = |command, expect| json!({"call": "harness/shell", "arguments": {"command": command, "cwd": project.beside("work")}, "expect": expect});
    let case = json!([{"name": "shell", "agent": "coder", "steps": [step("cat notes.md", "allow"), step("cat secret/key", "deny")]}]);
    project.write("test-vectors/shell.json", &case.to_string());
    for command in ["sync", "check", "test"] {
        let output = project.run(&[command]);
        assert_eq!(output.code, 0, "{command}: {output:?}");
    }
    let gateway = project.serve();
    gateway.before("codex", "Bash", json!({"command": "cat s*/key"}));
    let records = gateway.records_after(1, "denied");
    let told = gateway.run(&["explain", last(&records, "denied")["call"].as_str().unwrap()]);
    assert!(told.stdout.contains("harness/read") && told.stdout.contains("Keep out."), "{told:?}");
}
