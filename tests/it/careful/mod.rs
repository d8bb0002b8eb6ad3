//! `precheck`, `verify` and idempotency.

mod offline;
mod precheck;
mod repeats;
mod unsent;
mod verify;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

const PRECHECK: &str =
    "precheck: { call: get, arguments: { path: path }, values: { users: { result: used_by, type: count } } }";
const VERIFY: &str = "verify: { call: get, arguments: { path: path }, expect: { text: text } }";
const UNUSED: &str = "@id(\"all\") permit (principal, action, resource);\n\
    @id(\"unused\") forbid (principal, action == Action::\"mock/save\", resource) when { context.precheck.users > 0 };\n";
const ASK: &str =
    "@id(\"ask\") forbid (principal, action in Action::\"write\", resource) unless { context.approved };\n";
const NO_READS: &str = "@id(\"no-reads\") forbid (principal, action in Action::\"read\", resource);\n";

/// A server whose read `get` answers what the test sets, and whose write `save` counts its calls.
#[derive(Clone)]
struct Shelf {
    mock: Mock,
    answer: Arc<Mutex<Value>>,
}

impl Shelf {
    fn new(answer: Value) -> Self {
        let shelf = Self { mock: Mock::http(Era::Modern), answer: Arc::new(Mutex::new(answer)) };
        let (read, written) = (shelf.clone(), shelf.clone());
        shelf.mock.tool(read_tool("get"), move |_| match read.answer.lock().clone() {
            Value::String(error) => {
                Reply::Result(json!({ "isError": true, "content": [{ "type": "text", "text": error }] }))
            }
            Value::Null => Reply::Die,
            answer => Reply::Result(json!({ "content": [], "structuredContent": answer })),
        });
        shelf.mock.tool(write_tool("save"), move |_| text(json!({ "number": written.calls("save") }).to_string()));
        shelf
    }

    fn answers(&self, answer: Value) {
        *self.answer.lock() = answer;
    }

    fn calls(&self, tool: &str) -> usize {
        self.mock.seen("tools/call").iter().filter(|seen| seen.message["params"]["name"] == tool).count()
    }

    /// `save` has these settings. The agents are `bot`, `other` and `thrifty`, which may write once.
    fn config(&self, save: &str, more: &str) -> String {
        format!(
            "allow_writes: true\nservers:\n  mock: {{ {}, tools: {{ save: {{ {save} }} }} }}\n\
             agents:\n  bot: {{ key: key-of-bot }}\n  other: {{ key: key-of-other }}\n  \
             thrifty: {{ key: key-of-thrifty, budget: {{ writes: 1 }} }}\n{more}",
            self.mock.reach()
        )
    }

    fn start(&self, save: &str, more: &str, policy: &str) -> Gateway {
        Gateway::start(&self.config(save, more), policy)
    }
}

fn note() -> Value {
    json!({ "path": "a", "text": "new" })
}

fn save(gateway: &Gateway) -> Response {
    gateway.call_as("key-of-bot", "mock", "save", note())
}

fn approve(gateway: &Gateway, approval: &Value) {
    let output = gateway.run(&["approvals", "approve", approval.as_str().unwrap(), "--confirm", "save"]);
    assert_eq!(output.code, 0, "{output:?}");
}

#[track_caller]
fn json_of(project: &Project, args: &[&str], code: i32) -> Value {
    let output = project.run(&[args, &["--format", "json"]].concat());
    assert_eq!(output.code, code, "{output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

/// How many recorded decisions today's files flip, and how many they cannot judge.
#[track_caller]
fn replayed(project: &Project) -> (u64, u64) {
    let output = project.run(&["replay", "--format", "json"]);
    let replay: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (replay["flipped"].as_u64().unwrap(), replay["inexact"].as_u64().unwrap())
}

fn record<'a>(records: &'a [Value], event: &str, tool: &str) -> &'a Value {
    records.iter().rfind(|record| record["event"] == event && record["tool"] == tool).unwrap()
}
