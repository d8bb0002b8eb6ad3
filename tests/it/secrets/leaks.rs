//! Where findings and configured secrets must not turn up.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::samples::{aws, github, key_lines, noise, private_key};
use super::*;
use crate::journal::collector::{Collector, Health};

/// Ends the gateway, and looks for every eight characters of each secret, in any case, in its state and its log.
#[track_caller]
pub(super) fn assert_nowhere(gateway: &mut Gateway, replies: &str, secrets: &[&str]) {
    let log = gateway.stderr();
    gateway.terminate();
    let state = gateway.stored_text();
    for (place, text) in [("state", &*state), ("log", &log), ("replies", replies)] {
        let text = text.to_lowercase();
        for piece in secrets.iter().flat_map(|secret| secret.as_bytes().chunks_exact(8)) {
            let at = text.find(&String::from_utf8_lossy(piece).to_lowercase());
            let around = at.map(|at| String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(200)..at + 8]));
            assert_eq!(around, None, "in the {place}");
        }
    }
}

#[test]
fn no_finding_is_stored_or_logged() {
    let tools = "save: { resources: { path: Path }, carries_labels: true }, \
        echo: { resources: { text: Host }, remember: { said: { argument: text } } }, \
        read: { remember: { words: { pattern: 'p_\\w+' } } }";
    let policy = format!(
        "{} forbid (principal, action, resource is Host) when {{ resource.name like \"*.bad.example\" }};",
        forbid("save", "context.input has text && !context.approved")
    );
    let top =
        "allow_writes: true\ndetection: { patterns: { badge: 'EMP-[0-9]{12}' }, canaries: { payroll: \"${CANARY}\" } }";
    let project = Project::new(&config(&server(), top, "", tools), &policy);
    let mut gateway = project.env("CANARY", CANARY).env("TOOLGATE_LOG", "trace").serve();
    let (token, badge, mut refusals) = (github(), "EMP-902817364551", String::new());
    for (tool, arguments, outcome) in [
        ("read", json!({ "path": "/token" }), "allow"),
        ("save", json!({ "path": format!("/w/{token}/{badge}") }), "allow"),
        ("save", json!({ "path": "/w/key", "text": private_key() }), "approval_required"),
        ("save", json!({ "path": format!("{} {token}", "a".repeat(175)) }), "invalid_arguments"),
        ("echo", json!({ "text": format!("https://{}.example.com/", aws()) }), "allow"),
        ("echo", json!({ "text": format!("https://{}.bad.example/", aws()) }), "forbidden"),
        ("send", json!({ "text": "a".repeat(32_740) + " " + &token + " " + &"a".repeat(40_000) }), "secret_found"),
        (&token, json!({}), "unknown_tool"),
        ("send", json!({ "text": STANDARD.encode(CANARY) }), "secret_found"),
    ] {
        let answer = gateway.call("mock", tool, arguments);
        assert_eq!(answer.outcome(), outcome, "{}", answer.text);
        refusals.extend((outcome != "allow").then_some(answer.text));
    }
    let secrets: [&str; 6] = [&token, &aws(), badge, &key_lines().concat(), CANARY, &STANDARD.encode(CANARY)];
    assert_nowhere(&mut gateway, &refusals, &secrets);
}

#[test]
fn a_stamp_on_a_name_with_a_secret_is_found_even_when_that_is_no_longer_one() {
    let mock = server();
    let tools = "save: { resources: { path: Path }, carries_labels: true }, read: { resources: { path: Path } }";
    let policy = forbid("send", "context.run.labels.contains(\"sensitive\")");
    let mut gateway = Gateway::start(&config(&mock, "allow_writes: true", "", tools), &policy);
    let folder = format!("/w/of-{}", aws());
    read(&gateway, "/token");
    assert_eq!(gateway.call("mock", "save", json!({ "path": folder })).outcome(), "allow");
    gateway.terminate();
    gateway.write_config(&config(&mock, "detection: { ignore: ['*'] }", "", tools));
    gateway.restart();
    for (path, outcome) in [("/w/other", "allow"), ("/w", "forbidden"), (&format!("{folder}/inside"), "forbidden")] {
        assert_eq!(gateway.run(&["runs", "end", "@local"]).code, 0);
        read(&gateway, path);
        assert_eq!(say(&gateway, "send", "hello").outcome(), outcome, "{path}");
    }
}

#[test]
fn a_remembered_secret_counts_until_a_restart_and_then_denies() {
    let policy = forbid("send", "context.input has text && context.run.seen.said.contains(context.input.text)");
    let tools = "echo: { remember: { said: { argument: text } } }";
    let mut gateway = Gateway::start(&config(&server(), "", "allow_findings: ['*']", tools), &policy);
    say(&gateway, "echo", &github());
    assert_eq!([github(), aws()].map(|text| say(&gateway, "send", &text).outcome()), ["forbidden", "allow"]);
    gateway.restart();
    assert_eq!(say(&gateway, "send", &github()).outcome(), "budget_exhausted");
}

#[test]
fn a_server_that_echoes_its_credential_gives_nothing_away() {
    let secret = format!("{}/+ ?{}", noise(30), noise(50));
    let (told, encoded) = (secret.clone(), STANDARD.encode(format!("user:{secret}")));
    let wrapped = format!("{}\n{}", encoded.split_at(76).0, encoded.split_at(76).1);
    let mock = server().tool(read_tool("leak"), move |call| {
        let (start, end) = told.split_at(41);
        for part in [start, end] {
            let token = &call.params()["_meta"]["progressToken"];
            call.notify("notifications/progress", json!({ "progressToken": token, "progress": 1, "message": part }));
        }
        let in_url: String = url::form_urlencoded::byte_serialize(told.as_bytes()).collect();
        let blocks = [&*told, &*wrapped, &*in_url, start, end].map(|text| json!({ "type": "text", "text": text }));
        Reply::Result(json!({ "content": blocks }))
    });
    let project = Project::new(&config(&mock, "", "headers: { X-Api-Key: \"${KEY}\" }", ""), PERMIT_ALL);
    let mut gateway = project.env("KEY", &secret).env("TOOLGATE_LOG", "trace").serve();
    let params = json!({ "name": "leak", "arguments": {}, "_meta": { "progressToken": 1 } });
    let mut stream = gateway.client(Era::Legacy, "mock").start("tools/call", params);
    let replies = [stream.expect("notifications/progress"), stream.expect("notifications/progress"), stream.response()];
    assert_eq!(text_of(&replies[2]), "[redacted]");
    say(&gateway, "echo", &encoded);
    assert_nowhere(&mut gateway, &json!(replies).to_string(), &[&secret, encoded.split_at(8).1]);
}

#[test]
fn a_childs_standard_error_is_logged_without_secrets() {
    let secret = noise(90);
    let script = "printf '%s' \"$API_TOKEN\" | base64 >&2; printf '%s\\n' \"$PEM\" 'said all' >&2; read -r line";
    let env = json!({ "API_TOKEN": "${API_TOKEN}", "PEM": "${PEM}" });
    let config = format!("servers: {{ loud: {} }}", json!({ "command": "sh", "args": ["-c", script], "env": env }));
    let mut gateway = Project::new(&config, PERMIT_ALL).env("API_TOKEN", &secret).env("PEM", &private_key()).serve();
    gateway.wait_for_log("said all");
    assert_nowhere(&mut gateway, "", &[&STANDARD.encode(&secret), &key_lines().concat()]);
}

#[test]
fn no_finding_is_exported_in_a_span_or_an_event() {
    let (mock, collector, token) = (server(), Collector::start(Health::Up), github());
    let settings = config(&mock, "telemetry: { arguments: true }", "external: false", "");
    let mut gateway = collector.project(&settings, PERMIT_ALL).serve();
    let client = gateway.client(Era::Modern, "mock");
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let meta = json!({ "traceparent": parent, "tracestate": format!("a={token}") });
    client.request("tools/call", json!({ "name": "echo", "arguments": { "text": token }, "_meta": meta }));
    client.request("resources/read", json!({ "uri": format!("mock://doc?key={token}") }));
    client.request("prompts/get", json!({ "name": token }));
    client.call(&token, json!({}));
    let records = gateway.records_after(1, "denied");
    wait_until("the export", || collector.logs().len() >= records.len() && collector.spans().len() >= 7);
    let exported = collector.everything();
    assert!(exported.contains("github_token") && exported.contains("mock://doc?key=[redacted]"), "{exported}");
    assert_nowhere(&mut gateway, &exported, &[&token]);
}
