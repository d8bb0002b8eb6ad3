//! Trace context, and collectors that fail.

use super::collector::{Collector, Health, attribute};
use super::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const OTHER_PARENT: &str = "00-11111111111111111111111111111111-2222222222222222-01";

fn last_meta(mock: &Mock) -> Value {
    mock.seen("tools/call").pop().unwrap().message["params"]["_meta"].clone()
}

fn all_seqs(gateway: &Gateway, executed: usize) -> Vec<i64> {
    gateway.records_after(executed, "executed").iter().map(|record| record["seq"].as_i64().unwrap()).collect()
}

#[test]
fn trace_context_goes_upstream_with_export_off() {
    let mock = Mock::http(Era::Legacy);
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    for era in Era::BOTH {
        gateway.client(era, "mock").call("echo", json!({}));
        assert!(last_meta(&mock)["traceparent"].is_null());

        let client = gateway.client(era, "mock").header("traceparent", PARENT).header("tracestate", "a=1,b=2");
        let client = client.header("baggage", "team=soc");
        client.call("echo", json!({}));
        let meta = last_meta(&mock);
        assert_eq!([&meta["traceparent"], &meta["tracestate"], &meta["baggage"]], [PARENT, "a=1,b=2", "team=soc"]);

        client.request("tools/call", json!({ "name": "echo", "_meta": { "traceparent": OTHER_PARENT } }));
        let meta = last_meta(&mock);
        assert!(meta["traceparent"] == OTHER_PARENT && meta["tracestate"].is_null(), "{meta}");

        client.request("tools/call", json!({ "name": "echo", "_meta": { "traceparent": "00-é-nonsense" } }));
        assert_eq!(last_meta(&mock)["traceparent"], PARENT);
    }
}

#[test]
fn meta_names_the_parent_and_a_header_is_linked_at_any_log_level() {
    let (mock, collector) = (Mock::stdio(Era::Modern), Collector::start(Health::Up));
    let gateway = collector.project(&mock.config(), PERMIT_ALL).env("TOOLGATE_LOG", "off").serve();
    let client = gateway.client(Era::Modern, "mock").header("traceparent", OTHER_PARENT);
    client.request("tools/call", json!({ "name": "echo", "_meta": { "traceparent": PARENT, "tracestate": "a=1" } }));

    let child_of =
        |parent: &str| wait_for("a span", || collector.spans().into_iter().find(|span| span["parentSpanId"] == parent));
    let server = child_of(CALLER);
    let upstream = child_of(server["spanId"].as_str().unwrap());
    assert_eq!([&server["name"], &server["traceId"]], ["tools/call echo", TRACE]);
    assert_eq!(server["links"][0]["spanId"], "2222222222222222");
    assert_eq!(attribute(&upstream, "network.transport"), Some("pipe"));
    let meta = last_meta(&mock);
    assert_eq!(meta["traceparent"], format!("00-{TRACE}-{}-01", upstream["spanId"].as_str().unwrap()));
    assert_eq!(meta["tracestate"], "a=1");
    wait_until("three events on the span", || {
        collector.logs().iter().filter(|log| log["spanId"] == server["spanId"]).count() == 3
    });
}

#[test]
fn a_collector_that_was_down_gets_every_event_once_even_across_restarts() {
    let (mock, collector) = (Mock::http(Era::Modern), Collector::start(Health::Down));
    let mut gateway = collector.project(&mock.config(), PERMIT_ALL).serve();
    gateway.call("mock", "echo", json!({}));
    gateway.wait_for_log("they wait in the journal");
    assert!(!metrics(&gateway).contains("toolgate_export_backlog 0\n"));
    collector.set(Health::Up);
    let seqs = all_seqs(&gateway, 1);
    wait_until("the backlog to go", || {
        collector.seqs() == seqs && metrics(&gateway).contains("toolgate_export_backlog 0\n")
    });

    collector.set(Health::Down);
    gateway.call("mock", "echo", json!({}));
    gateway.terminate();
    collector.set(Health::Up);
    gateway.restart();
    wait_until("the rest", || collector.seqs() == all_seqs(&gateway, 2));
}

#[test]
fn a_silent_collector_holds_up_neither_calls_nor_shutdown() {
    let (mock, collector) = (Mock::http(Era::Modern), Collector::start(Health::Silent));
    for protocol in ["http/json", "grpc"] {
        let project = collector.project(&mock.config(), PERMIT_ALL).env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        // Whatever waited for an export would wait for an hour, and the queue of spans overflows.
        let project = project.env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000").env("OTEL_BSP_MAX_QUEUE_SIZE", "8");
        let mut gateway = project.serve();
        for _ in 0..50 {
            assert_eq!(gateway.call("mock", "echo", json!({})).status, 200);
        }
        assert!(gateway.terminate().success());
        assert!(!gateway.stderr().contains("panicked"));
        assert_eq!(gateway.records().iter().filter(|record| record["event"] == "executed").count(), 50);
    }
}

#[test]
fn batches_shrink_to_what_the_collector_takes() {
    let (mock, collector) = (Mock::http(Era::Modern), Collector::start(Health::Down));
    let project = collector.project(&mock.config(), PERMIT_ALL).env("OTEL_BLRP_MAX_EXPORT_BATCH_SIZE", "16");
    let mut gateway = project.env("OTEL_TRACES_EXPORTER", "none").serve();
    for _ in 0..5 {
        gateway.call("mock", "echo", json!({}));
    }
    gateway.terminate();
    collector.set(Health::Limited(10_000));
    gateway.restart();
    wait_until("every event", || collector.seqs() == all_seqs(&gateway, 5));
    assert!(gateway.stderr().contains("413") && !collector.heads().contains("/v1/traces"));
}

#[test]
fn each_signal_has_its_own_variables() {
    let (mock, collector) = (Mock::http(Era::Modern), Collector::start(Health::Up));
    let gateway = Project::new(&mock.config(), PERMIT_ALL)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/json")
        .env("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", &format!("{}/own/path", collector.url))
        .env("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "x-signal=logs")
        .env("OTEL_SERVICE_NAME", "edge-gate")
        .serve();
    gateway.call("mock", "echo", json!({}));
    wait_until("every event", || collector.seqs() == all_seqs(&gateway, 1));
    assert!(collector.heads().starts_with("POST /own/path ") && collector.heads().contains("x-signal: logs"));
    assert!(collector.everything().contains("edge-gate"));
}

#[test]
fn variables_that_cannot_be_used_stop_the_start() {
    let collector = Collector::start(Health::Up);
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "https"),
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "localhost:4318"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
    ] {
        let output = collector.project(&Mock::http(Era::Modern).config(), PERMIT_ALL).env(name, value).run(&["serve"]);
        assert!(output.code == 2 && output.stderr.contains(name), "{output:?}");
    }
}
