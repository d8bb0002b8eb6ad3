//! What each kind of call leaves in the journal.

use std::os::unix::fs::PermissionsExt;

use toolgate_core::digest;

use super::*;

#[test]
fn enforcing_records_three_events_or_two() {
    let mock = Mock::http(Era::Modern);
    let gateway = Gateway::start(&format!("allow_writes: true\n{}", mock.config()), ONLY_ECHO);
    let refused = &gateway.call("mock", "save", json!({ "text": "no" })).json["call"];
    let allowed = &gateway.call("mock", "echo", json!({ "text": "yes" })).json["call"];
    let records = gateway.records_after(1, "executed");

    assert_eq!(story(&records, allowed), ["requested", "permitted", "executed"]);
    assert_eq!(record(&records, allowed, "requested")["arguments"], json!({ "text": "yes" }));
    assert_eq!(record(&records, allowed, "permitted")["policies"], json!(["echo"]));
    let executed = record(&records, allowed, "executed");
    assert_eq!([&executed["agent"], &executed["server"], &executed["tool"]], ["local", "mock", "echo"]);
    assert!(executed["outcome"] == "ok" && executed["duration_ms"].is_number() && executed["result_bytes"].is_u64());

    assert_eq!(story(&records, refused), ["requested", "denied"]);
    let denied = record(&records, refused, "denied");
    assert!(denied["code"] == "no_permit" && denied["enforced"] == true, "{denied}");
    assert_eq!(mock.seen("tools/call").len(), 1);
}

#[test]
fn log_only_runs_what_it_denies() {
    let mock = Mock::http(Era::Legacy);
    let gateway = Gateway::start(&format!("mode: log-only\n{}", mock.config()), ONLY_ECHO);
    let call = &gateway.call("mock", "save", json!({})).json["call"];
    let records = gateway.records_after(1, "executed");
    assert_eq!(story(&records, call), ["requested", "denied", "executed"]);
    assert_eq!(record(&records, call, "denied")["enforced"], false);
    assert_eq!(mock.seen("tools/call").len(), 1);
}

#[test]
fn each_way_to_end_has_its_outcome() {
    let mock = Mock::http(Era::Modern)
        .tool(read_tool("tool_error"), |_| Reply::Result(json!({ "content": [], "isError": true })))
        .tool(read_tool("failed"), |_| Reply::Die)
        .tool(read_tool("timeout"), |call| {
            call.until_cancelled();
            Reply::Nothing
        });
    let gateway = Gateway::start(&format!("servers:\n  mock: {{ {}, timeout: 3s }}", mock.reach()), PERMIT_ALL);
    let calls = ["tool_error", "failed", "timeout"].map(|tool| (tool, gateway.call("mock", tool, json!({})).json));
    let records = gateway.records_after(3, "executed");
    for (outcome, answer) in calls {
        assert_eq!(record(&records, &answer["call"], "executed")["outcome"], outcome);
    }
}

#[test]
fn the_export_is_safe_to_print_and_proves_its_own_chain() {
    let mock = Mock::http(Era::Modern);
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    let hostile = "\u{1b}[2J\u{9b}31m\u{7f}\u{202e}\u{2028}\u{e0041}";
    let body = json!({ "server": "mock", "tool": "echo", "arguments": { "text": hostile, "n": [1] } });
    let call = &gateway.post("/v1/call", None, format!("{body:#}").replace('\n', "\r\n\t")).json["call"];
    assert_eq!(record(&gateway.records_after(1, "executed"), call, "requested")["arguments"], body["arguments"]);

    let mut previous = [0; 32];
    for line in gateway.run(&["audit", "export", "--all"]).stdout.split_terminator('\n') {
        assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line:?}");
        let (members, hash) = line.rsplit_once(",\"hash\":").unwrap();
        previous = digest::bytes([&previous, members.as_bytes(), b"}"].concat());
        assert_eq!(hash, format!("\"{}\"}}", hex::encode(previous)));
    }
    let verdict: Value = serde_json::from_str(&gateway.run(&["audit", "verify", "--format", "json"]).stdout).unwrap();
    assert_eq!(verdict["head"], hex::encode(previous));
}

#[test]
fn the_export_filters() {
    let mock = Mock::http(Era::Modern);
    let config = format!("{}agents:\n  a: {{ key: key-of-a }}\n  b: {{ key: key-of-b }}", mock.config());
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let calls = ["key-of-a", "key-of-b", "key-of-b"].map(|key| gateway.call_as(key, "mock", "echo", json!({})).json);
    gateway.records_after(3, "executed");
    let count = |filter: &[&str]| gateway.run(&[&["audit", "export"], filter].concat()).stdout.lines().count();
    assert_eq!(count(&["--agent", "b", "--since", "1h"]), 6);
    assert_eq!(count(&["--run", "@a"]), 3);
    assert_eq!(count(&["--call", calls[2]["call"].as_str().unwrap()]), 3);
    assert_eq!(count(&["--until", "2020-01-01T00:00:00Z"]), 0);
}

#[test]
fn the_state_is_private_to_its_user() {
    let mock = Mock::http(Era::Modern);
    let gateway = Project::new(&mock.config(), PERMIT_ALL).on_sqlite().serve();
    for name in ["", "journal.db", "journal.db-wal", "journal.db-shm", "lock", "admin.token"] {
        let mode = gateway.beside("state").join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}
