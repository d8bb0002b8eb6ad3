//! Collectors that refuse records.

use std::time::Duration;

use super::collector::{Collector, Health, attribute};
use super::*;

/// Only the record of a denial has this name.
const DENIED: &str = "toolgate.tool.denied";

/// A gateway with three calls in its journal, of which the second was denied, and the numbers of their records.
fn with_backlog(collector: &Collector, mock: &Mock) -> (Gateway, Vec<i64>, i64) {
    let gateway = collector.project(&mock.config(), ONLY_ECHO).serve();
    for tool in ["echo", "save", "echo"] {
        gateway.call("mock", tool, json!({}));
    }
    let records = gateway.records_after(2, "executed");
    let seq = |record: &Value| record["seq"].as_i64().unwrap();
    let denial = seq(records.iter().find(|record| record["event"] == "denied").unwrap());
    (gateway, records.iter().map(seq).collect(), denial)
}

#[test]
fn a_record_that_is_refused_for_good_is_skipped_alone_and_journalled() {
    for status in ["400 Bad Request", "403 Forbidden", "413 Too Large", "500 Error"] {
        let (collector, mock) = (Collector::start(Health::Down), Mock::http(Era::Modern));
        let (gateway, mut seqs, denial) = with_backlog(&collector, &mock);
        collector.set(Health::Refusing(status, DENIED));
        seqs.retain(|seq| *seq != denial);
        wait_until("the other records", || collector.seqs() == seqs);
        let [skipped] = notices(&gateway, 1, "export_skipped").try_into().unwrap();
        assert_eq!([&skipped["first"], &skipped["last"], &skipped["records"]], [denial, denial, 1]);
        assert!(skipped["cause"].as_str().unwrap().contains("too old"), "{skipped}");
        assert!(metrics(&gateway).contains("toolgate_export_skipped_total 1\n"));
    }
}

#[test]
fn retention_goes_on_past_a_skipped_record() {
    let (collector, mock) = (Collector::start(Health::Down), Mock::http(Era::Modern));
    let mut gateway = collector.project(&mock.config(), ONLY_ECHO).on_sqlite().serve();
    gateway.call("mock", "save", json!({}));
    gateway.terminate();
    append_aged(&gateway, 1100, 0);
    collector.set(Health::Refusing("400 Bad Request", DENIED));
    gateway.write_config(&format!("journal: {{ keep: 1s }}\n{}", mock.config()));
    gateway.restart();
    assert_eq!(notices(&gateway, 1, "pruned")[0]["through"], 1024);
    assert!(metrics(&gateway).contains("toolgate_export_skipped_total 1\n"));
}

#[test]
fn a_partial_success_is_journalled_and_not_sent_again() {
    let (collector, mock) = (Collector::start(Health::Dropping(DENIED)), Mock::http(Era::Modern));
    let (gateway, seqs, denial) = with_backlog(&collector, &mock);
    let [skipped] = notices(&gateway, 1, "export_skipped").try_into().unwrap();
    assert!((skipped["first"].as_i64()..=skipped["last"].as_i64()).contains(&Some(denial)), "{skipped}");
    assert_eq!((&skipped["records"], &skipped["cause"]), (&json!(1), &json!("too long")));
    wait_until("the notice is exported", || {
        collector.logs().iter().any(|log| attribute(log, "toolgate.cause") == Some("too long"))
    });
    wait_until("each record, once", || collector.seqs() == seqs);
}

#[test]
fn a_refusal_of_every_request_loses_nothing() {
    for status in ["401 Unauthorized", "404 Not Found", "500 Error"] {
        let (collector, mock) = (Collector::start(Health::Refusing(status, "")), Mock::http(Era::Modern));
        let (gateway, seqs, _) = with_backlog(&collector, &mock);
        gateway.wait_for_log("they wait in the journal");
        collector.set(Health::Up);
        wait_until("every record", || collector.seqs() == seqs);
        assert_eq!(exported(&gateway, &["--event", "export_skipped"]), [Value::Null; 0]);
    }
}

#[test]
fn a_collector_that_refuses_every_record_is_not_fed_notices_of_that_for_ever() {
    let (collector, mock) = (Collector::start(Health::Refusing("400 -", "logRecords")), Mock::http(Era::Modern));
    let (gateway, ..) = with_backlog(&collector, &mock);
    notices(&gateway, 1, "export_skipped");
    wait_until("the backlog is empty", || metrics(&gateway).contains("toolgate_export_backlog 0\n"));
}

#[test]
fn nothing_is_sent_before_the_time_in_retry_after() {
    let collector = Collector::start(Health::Refusing("429 -\r\nretry-after: 2", ""));
    let _gateway = collector.project(&Mock::http(Era::Modern).config(), ONLY_ECHO).serve();
    let times = wait_for("a second request", || Some(collector.log_requests()).filter(|times| times.len() > 1));
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}
