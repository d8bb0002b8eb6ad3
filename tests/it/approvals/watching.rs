//! How a person learns what was refused and what waits: ids in refusals, `log`, `explain last` and `status`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

const NO_WIPING: &str = r#"@id("no-wiping") forbid (principal, action == Action::"mock/wipe", resource);"#;

#[test]
fn a_refusal_names_its_call_which_log_and_explain_find() {
    let gateway = Gateway::start(&config(&bank(), "", ""), &format!("{ASK}{NO_WIPING}"));
    let denied = gateway.call_as("key-of-bot", "mock", "wipe", json!({ "all": "\u{202e}yes" })).json;
    let call = denied["call"].as_str().unwrap();
    assert!(denied["message"].as_str().unwrap().ends_with(&format!("(call {call})")), "{denied}");
    assert_eq!(gateway.call_as("key-of-bot", "mock", "echo", json!({ "text": "hi" })).status, 200);
    gateway.records_after(1, "executed");

    let log = gateway.run(&["log"]).stdout;
    let lines: Vec<_> = log.lines().collect();
    let wiping = format!(r#"{call} deny  bot mock/wipe {{"all":"\u202eyes"}} (forbidden: "#);
    assert!(lines.len() == 2 && lines[0].contains(&wiping) && lines[1].contains("(by all) for ann: ok in "), "{log}");
    for (options, line) in [(&["--refused"][..], 0), (&["--tool", "*/echo"], 1), (&["--limit", "1"], 1)] {
        assert_eq!(gateway.run(&[&["log"], options].concat()).stdout.trim(), lines[line], "{options:?}");
    }
    assert_eq!(gateway.run(&["log", "--agent", "other"]).stdout, "");
    let explained = gateway.run(&["explain", "last"]).stdout;
    assert!(explained.starts_with(&format!("call {call}")), "{explained}");
    let advice = explained.lines().last().unwrap();
    assert!(advice.contains(", change `") && advice.contains("`no-wiping` (policies/main.cedar:3)"), "{explained}");
}

#[test]
fn a_hold_shows_at_once_in_status_and_in_a_followed_log() {
    let mut gateway = start(&bank(), "approvals: { wait: 100s }");
    gateway.call_as("key-of-bot", "mock", "echo", json!({ "text": "hi" }));
    let mut following = gateway.command(&["log", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("allow bot mock/echo"));
    std::thread::scope(|scope| {
        scope.spawn(|| pay(&gateway, json!({ "sum": 7 })));
        assert!(lines.next().unwrap().contains(r#"hold  bot mock/pay {"sum":7} (approval_required: "#));
        let status = gateway.run(&["status"]).stdout;
        let expected =
            [&gateway.url, "toolgate.yaml (2 policies)", "enforce", "writes     on", r#"mock/pay {"sum":7}"#];
        assert!(expected.iter().all(|text| status.contains(text)), "{status}");
        assert_eq!(gateway.run(&["approvals", "approve"]).code, 0);
        assert!(lines.next().unwrap().ends_with(r#"allow bot mock/pay {"sum":7} (with approval, by all) for ann"#));
    });
    following.kill().unwrap();
    following.wait().unwrap();
    assert_eq!(gateway.run(&["log"]).stdout.lines().count(), 2);

    gateway.run(&["stop", "--writes", "--reason", "audit"]);
    gateway.terminate();
    let status: Value = serde_json::from_str(&gateway.run(&["status", "--format", "json"]).stdout).unwrap();
    assert_eq!((&status["running"], &status["stops"][0]["reason"]), (&json!(false), &json!("audit")), "{status}");
}

#[test]
fn status_of_a_project_that_never_ran_makes_no_state() {
    let project = Project::new("", PERMIT_ALL);
    let status = project.run(&["status"]);
    assert!(
        status.code == 0 && status.stdout.contains("not running") && status.stdout.contains("(1 policy)"),
        "{status:?}"
    );
    assert!(!project.beside("state").exists());
}
