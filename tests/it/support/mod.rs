//! What the tests stand on: the built gateway, clients of both eras, and scripted servers.
#![allow(dead_code, unused_imports, reason = "a toolkit, of which each group of tests uses a part")]

mod client;
mod database;
mod gateway;
mod mock;
mod receiver;

use std::time::{Duration, Instant};

pub use client::{Client, Response, Stream, http};
pub use database::Database;
pub use gateway::{Gateway, Output, PERMIT_ALL, Project};
pub use mock::{Exchange, Mock, Reply, Seen, Transport, read_tool, text, write_tool};
pub use receiver::Receiver;
pub use serde_json::{Value, json};

/// How long a test waits for what must happen. It is generous, since the machine may be loaded.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];

    pub fn revision(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The first text of a tool's result, given the whole JSON-RPC response.
#[track_caller]
pub fn text_of(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}

/// The gateway's code in a JSON-RPC response, or `""` when the server itself answered.
pub fn code_of(response: &Value) -> &str {
    let in_result = response["result"]["_meta"]["toolgate/decision"]["code"].as_str();
    in_result.or(response["error"]["data"]["toolgate/decision"]["code"].as_str()).unwrap_or_default()
}
