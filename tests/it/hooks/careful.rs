//! A careful write that both the hook and the proxy see.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

#[test]
fn the_proxy_checks_afresh_acts_once_and_spends_nothing_twice() {
    let users = Arc::new(AtomicUsize::new(0));
    let read = users.clone();
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), move |_| text(read.load(SeqCst).to_string()));
    let save = "precheck: { call: get, values: { users: { result: $, type: integer } } }, idempotency: { window: 1h }";
    let config = format!(
        "servers:\n  harness: {{ builtin: true }}\n  notes: {{ {}, tools: {{ save: {{ {save} }} }} }}",
        mock.reach()
    );
    let unused = r#"forbid (principal, action == Action::"notes/save", resource) when { context.precheck.users > 0 };"#;
    let gateway = workshop(&config, unused).serve();
    let announce = || assert_eq!(gateway.before("claude-code", "mcp__notes__save", json!({})), "allow");
    let call = || gateway.call_as(KEY, "notes", "save", json!({}));

    announce();
    users.store(1, SeqCst);
    assert_eq!(call().outcome(), "forbidden");
    users.store(0, SeqCst);
    announce();
    let first = call();
    announce();
    assert_eq!((first.status, &call().json["repeat_of"]), (200, &first.json["call"]));
    let runs = gateway.run(&["runs", "--format", "json"]).stdout;
    assert!(runs.replace(' ', "").contains(r#""writes":3"#), "one for each that the hook let through: {runs}");
}
