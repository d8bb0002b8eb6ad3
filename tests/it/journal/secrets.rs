//! Where secrets and arguments must not turn up.

use super::collector::{Collector, Health, attribute};
use super::*;

#[test]
fn no_secret_is_stored_logged_or_exported_at_any_level() {
    let mut strict = read_tool("strict");
    strict["inputSchema"]["properties"] = json!({ "password": { "type": "string", "maxLength": 3 } });
    let mock = Mock::http(Era::Legacy).tool(strict, |_| text("")).tool(read_tool("die"), |_| Reply::Die);
    let collector = Collector::start(Health::Up);
    let config = format!(
        r#"
admin: {{ listen: 127.0.0.1:0, token: SECRET-admin }}
telemetry: {{ arguments: true }}
agents: {{ a: {{ key: SECRET-agent }} }}
servers:
  mock:
    url: "{}?api_key=SECRET-query"
    headers: {{ Authorization: "Bearer ${{UPSTREAM_TOKEN}}" }}
    tools: {{ echo: {{ resources: {{ text: Note }} }} }}"#,
        mock.url()
    );
    let project = collector.project(&config, PERMIT_ALL).env("UPSTREAM_TOKEN", "SECRET-header");
    let project = project.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20SECRET-otlp");
    let mut gateway = project.env("TOOLGATE_LOG", "trace").serve();

    let configured = "SECRET-admin SECRET-agent SECRET-query SECRET-header SECRET-otlp";
    let call = |tool, arguments| gateway.call_as("SECRET-agent", "mock", tool, arguments);
    let echoed = call("echo", json!({ "text": configured }));
    assert!(echoed.status == 200 && !echoed.text.contains("SECRET"), "{}", echoed.text);
    call("echo", json!({ "text": "kept", "db": { "password": "SECRET-value" } }));
    assert!(mock.seen("tools/call")[1].text.contains("SECRET-value"));
    assert_eq!(call("strict", json!({ "password": "SECRET-invalid" })).json["code"], "invalid_arguments");
    call(configured, json!({ configured: 1 }));
    assert!(!call("die", json!({})).text.contains("SECRET"));
    gateway.call_as("SECRET-wrong", "mock", "echo", json!({}));
    let client = Client::new(&gateway.mcp_url("mock"), Era::Modern).key("SECRET-agent").connect();
    client.request("resources/read", json!({ "uri": "mock://doc?key=SECRET-header" }));
    client.request("SECRET-header", json!({}));

    let records = gateway.records_after(4, "executed");
    wait_until("the events", || collector.logs().len() >= records.len() && collector.spans().len() >= 10);
    gateway.terminate();
    assert!(collector.heads().contains("authorization: Bearer SECRET-otlp"));
    let places = [("state", gateway.stored_text()), ("collector", collector.everything()), ("log", gateway.stderr())];
    for (place, text) in places {
        let leak =
            text.find("SECRET").map(|at| String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(200)..at + 12]));
        assert_eq!(leak, None, "in the {place}");
    }
    let stored = records.iter().find(|record| record["arguments"]["text"] == "kept").unwrap();
    assert!(stored["arguments"]["db"]["password"] == "[redacted]" && stored["redacted"] == true, "{stored}");
}

#[test]
fn the_collector_gets_arguments_only_on_request() {
    let (mock, collector) = (Mock::http(Era::Modern), Collector::start(Health::Up));
    let gateway = collector.project(&mock.config(), PERMIT_ALL).serve();
    gateway.call("mock", "echo", json!({ "text": ["PRIVATE"], "PRIVATE": 1 }));
    gateway.call("mock", "echo", json!({ "text": "PRIVATE" }));
    let records = gateway.records_after(1, "executed");
    wait_until("the events", || collector.seqs().len() == records.len());
    assert!(!collector.everything().contains("PRIVATE"));

    gateway.write_config(&format!("telemetry: {{ arguments: true }}\n{}", mock.config()));
    wait_until("arguments", || {
        gateway.call("mock", "echo", json!({ "text": "shared" }));
        collector.logs().iter().any(|log| attribute(log, "toolgate.arguments") == Some(r#"{"text":"shared"}"#))
    });
}

#[test]
fn the_collector_gets_a_recorded_result_only_with_the_arguments() {
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("RETURNED"));
    for sends in [false, true] {
        let config =
            format!("journal: {{ record_result: true }}\ntelemetry: {{ arguments: {sends} }}\n{}", mock.config());
        let collector = Collector::start(Health::Up);
        let gateway = collector.project(&config, PERMIT_ALL).serve();
        gateway.call("mock", "get", json!({}));
        let records = gateway.records_after(1, "executed");
        assert!(json!(records).to_string().contains("RETURNED"));
        wait_until("the events", || collector.seqs().len() == records.len());
        assert_eq!(collector.everything().contains("RETURNED"), sends);
    }
}

#[test]
fn long_arguments_are_kept_as_a_prefix_and_a_digest() {
    let mock = Mock::http(Era::Modern);
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    let arguments = json!({ "text": "é".repeat(100_000) });
    let call = &gateway.call("mock", "echo", arguments.clone()).json["call"];
    let records = gateway.records_after(1, "executed");
    let requested = record(&records, call, "requested");
    let start = requested["arguments"].as_str().unwrap();
    assert!(arguments.to_string().starts_with(start) && (1000..65_536).contains(&start.len()));
    assert_eq!(requested["arguments_sha256"], toolgate_core::digest::hex(arguments.to_string()));
}
