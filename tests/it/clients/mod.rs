//! The side that faces clients: MCP in every revision, plain HTTP, and the stdio bridge.

mod bad_input;
mod bridge;
mod example;
mod fidelity;
mod guard;
mod matrix;
mod merging;
mod overload;
mod plain_http;
mod rounds;
mod sessions;
mod streams;
mod subscriptions;

use crate::support::*;

const KEYS: &str = "agents:\n  one: { key: key-of-agent-one }\n  two: { key: key-of-agent-two }\n";
const KEY_ONE: &str = "key-of-agent-one";
const KEY_TWO: &str = "key-of-agent-two";

/// A gateway that allows every read of this server.
fn front(mock: &Mock) -> Gateway {
    Gateway::start(&mock.config(), PERMIT_ALL)
}

/// Adds the tool `ask`, which asks the user and returns the answer.
fn with_question(mock: Mock) -> Mock {
    mock.tool(read_tool("ask"), |call| {
        let form = json!({ "message": "Go on?", "requestedSchema": { "type": "object", "properties": {} } });
        call.ask("elicitation/create", form, |answer| text(answer.to_string()))
    })
}

/// A client that declares elicitation, sampling and roots, not yet connected.
fn able(gateway: &Gateway, era: Era) -> Client {
    Client::new(&gateway.mcp_url("mock"), era).capabilities(json!({ "elicitation": {}, "sampling": {}, "roots": {} }))
}

/// The params of a call that asks for progress.
fn with_progress(tool: &str) -> Value {
    json!({ "name": tool, "arguments": {}, "_meta": { "progressToken": 7 } })
}

/// Holds a handler until the test lets it go on.
#[derive(Clone, Default)]
struct Latch(std::sync::Arc<std::sync::atomic::AtomicBool>);

impl Latch {
    fn open(&self) {
        self.0.store(true, std::sync::atomic::Ordering::SeqCst);
    }

    fn wait(&self) {
        wait_until("the latch", || self.0.load(std::sync::atomic::Ordering::SeqCst));
    }
}

/// Adds the tool `slow`, which reports progress once and then waits for the latch.
fn with_slow_tool(mock: &Mock) -> Latch {
    let latch = Latch::default();
    let held = latch.clone();
    mock.tool(read_tool("slow"), move |call| {
        call.progress(1);
        held.wait();
        text("done")
    });
    latch
}

/// The outcome of each `executed` record, once there are this many.
fn outcomes(gateway: &Gateway, count: usize) -> Vec<String> {
    let records = gateway.records_after(count, "executed");
    records.iter().filter_map(|record| Some(record["outcome"].as_str()?.to_owned())).collect()
}
