//! Finding secrets, and keeping them out of what is returned and stored.

mod beside;
mod detector;
mod judging;
mod leaks;
mod offline;
mod placed;
pub mod samples;

use crate::support::*;

const CANARY: &str = "Planted-Value-7c1d9e40";
const PLANTED: &str = "detection: { canaries: { payroll: \"${CANARY}\" } }";

/// `send` is external and `echo` is not; both return their arguments. `read` returns what is named in `path`.
fn server() -> Mock {
    let read = |call: &Exchange| match call.arguments()["path"].as_str() {
        Some("/token") => text(format!("found {} here", samples::github())),
        Some("/canary") => text(format!("found {CANARY} here")),
        _ => text("nothing"),
    };
    let echo = |call: &Exchange| text(call.arguments().to_string());
    Mock::http(Era::Modern).tool(read_tool("send"), echo).tool(read_tool("read"), read)
}

fn config(mock: &Mock, top: &str, server: &str, tools: &str) -> String {
    let tools = format!("tools: {{ send: {{ external: true }}, {tools} }}");
    format!("{top}\nservers:\n  mock: {{ {}, {tools}, {server} }}", mock.reach())
}

fn start(mock: &Mock, top: &str, server: &str, policy: &str) -> Gateway {
    Project::new(&config(mock, top, server, ""), policy).env("CANARY", CANARY).serve()
}

fn say(gateway: &Gateway, tool: &str, text: &str) -> Response {
    gateway.call("mock", tool, json!({ "text": text }))
}

fn read(gateway: &Gateway, path: &str) -> Response {
    gateway.call("mock", "read", json!({ "path": path }))
}

/// One member of each record of this event.
fn recorded(gateway: &Gateway, count: usize, event: &str, member: &str) -> Value {
    let records = gateway.records_after(count, event);
    records.iter().filter(|record| record["event"] == event).map(|record| record[member].clone()).collect()
}

fn forbid(tool: &str, condition: &str) -> String {
    format!("{PERMIT_ALL} forbid (principal, action == Action::\"mock/{tool}\", resource) when {{ {condition} }};")
}
