//! The permit with which `explain` ends.

use super::*;

const OFFER: &str = "add this to a policy file:\n";

#[test]
fn it_loads_and_allows_the_refused_call_and_not_its_neighbour() {
    let project = workshop("", "");
    project.write("policies/main.cedar", "");
    let mut gateway = project.serve();
    let hostile = "a\"); permit (principal, action, resource); // \u{202e}.md";
    let cases = [
        ("Read", json!({ "file_path": hostile }), json!({ "file_path": "notes.md" })),
        ("WebFetch", json!({ "url": "https://a.example/x" }), json!({ "url": "https://b.example/x" })),
        ("Bash", json!({ "command": "git branch" }), json!({ "command": "git tag" })),
        ("Teleport", json!({}), json!({})),
    ];
    let mut permits = String::new();
    for (number, (tool, input, _)) in (1..).zip(&cases) {
        let call = approval_in(&gateway.before("claude-code", tool, input.clone()));
        gateway.records_after(number, "denied");
        let explained = gateway.run(&["explain", &call]).stdout;
        permits += explained.split_once(OFFER).expect(&explained).1;
    }
    assert!(permits.contains(r#"resource in Path::"./a\"); permit"#), "{permits}");
    gateway.write("policies/main.cedar", &permits);
    gateway.restart();
    for (tool, input, neighbour) in cases {
        assert_eq!(gateway.before("claude-code", tool, input), "allow", "{permits}");
        let tool = tool.replace("Teleport", "Levitate");
        assert!(gateway.before("claude-code", &tool, neighbour).contains("No policy permits"), "{tool}: {permits}");
    }
}

#[test]
fn none_is_offered_where_none_would_help() {
    let gateway = workshop("", "").serve();
    let explained = |command: &str| {
        gateway.run(&[
            "explain",
            "harness/shell",
            &json!({ "command": command, "cwd": gateway.beside("work") }).to_string(),
        ])
    };
    let forbidden = explained("cat secret/key").stdout;
    assert!(forbidden.lines().last().unwrap().contains("change `secret`") && !forbidden.contains(OFFER), "{forbidden}");
    let protected = explained("cp secret/key .git/config").stdout;
    assert!(protected.contains("`secret`") && !protected.contains("To allow"), "{protected}");
    gateway.write("policies/main.cedar", "");
    let for_operators = explained("toolgate resume").stdout;
    assert!(for_operators.contains("deny (forbidden)") && !for_operators.contains("To allow"), "{for_operators}");
}
