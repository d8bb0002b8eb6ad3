//! The journal, and the telemetry that is made from it.

mod admin;
mod checkpoints;
pub mod collector;
mod digests;
mod events;
mod export;
mod faults;
mod history;
mod refused_export;
mod retention;
mod rollout;
mod secrets;
mod tampering;
mod telemetry;

use toolgate_core::call::{EventKind, Notice};
use toolgate_core::json::{Object, Raw};
use toolgate_store::{Entry, Store};

use crate::support::*;

/// Allows the mock's `echo`, and nothing else.
const ONLY_ECHO: &str = r#"@id("echo") permit (principal, action == Action::"mock/echo", resource);"#;

/// The names of one call's events, in order.
fn story<'a>(records: &'a [Value], call: &Value) -> Vec<&'a str> {
    records.iter().filter(|record| record["call"] == *call).map(|record| record["event"].as_str().unwrap()).collect()
}

#[track_caller]
fn record<'a>(records: &'a [Value], call: &Value, event: &str) -> &'a Value {
    let found = records.iter().find(|record| record["call"] == *call && record["event"] == event);
    found.unwrap_or_else(|| panic!("no `{event}` for {call} in {records:#?}"))
}

/// What `audit export` prints with these options.
#[track_caller]
fn exported(project: &Project, options: &[&str]) -> Vec<Value> {
    let output = project.run(&[&["audit", "export"], options].concat());
    assert_eq!(output.code, 0, "{output:?}");
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The records of one event, once there are `count` of them.
#[track_caller]
fn notices(project: &Project, count: usize, event: &str) -> Vec<Value> {
    wait_for(event, || Some(exported(project, &["--event", event])).filter(|found| found.len() >= count))
}

#[track_caller]
fn assert_verify(project: &Project, options: &[&str], code: i32, text: &str) {
    let output = project.run(&[&["audit", "verify"], options].concat());
    assert!(output.code == code && (output.stdout.contains(text) || output.stderr.contains(text)), "{output:?}");
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Adds records of this age, as anyone can who can write the state folder.
fn append_aged(project: &Project, records: u32, hours: i64) {
    block_on(async {
        let store = Store::open(&project.beside("state")).await.unwrap();
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
        let fields = Object::new().with("agent", Raw::of("alice"));
        let notice = |_| Notice { time, event: EventKind::Other, fields: fields.clone() };
        store.settle(Entry { notices: (0..records).map(notice).collect(), ..Entry::default() });
        store.close().await;
    });
}

/// Removes the records after `seq`, and leaves a chain that is sound in itself.
fn cut_after(project: &Project, seq: i64) {
    let cut = format!(
        "DELETE FROM journal WHERE seq > {seq}; DELETE FROM open_calls;
         UPDATE head SET (seq, hash) = (SELECT seq, hash FROM journal WHERE seq = {seq})"
    );
    database(project).execute_batch(&cut).unwrap();
}

fn database(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.beside("state/journal.db")).unwrap()
}

#[track_caller]
fn assert_intact(project: &Project) {
    let output = project.run(&["audit", "verify"]);
    assert_eq!(output.code, 0, "{output:?}");
}

fn metrics(gateway: &Gateway) -> String {
    let token = std::fs::read_to_string(gateway.beside("state/admin.token")).unwrap();
    Response::of(http().get(format!("{}/metrics", gateway.admin_url)).bearer_auth(token)).text
}
