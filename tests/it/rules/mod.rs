//! The policy model, modes, pins and reloading.

mod addresses;
mod input_schemas;
mod keys;
mod modes;
mod pins;
mod reload;
mod resources;
mod starting;

use serde_json::{Value, json};

use crate::support::*;

const READS_ONLY: &str = "@id(\"reads\") permit (principal, action in Action::\"read\", resource);";

/// The code of a call over plain HTTP, or its decision when it has none.
fn outcome(gateway: &Gateway, tool: &str, arguments: Value) -> String {
    gateway.call("mock", tool, arguments).outcome()
}

impl Response {
    pub fn outcome(&self) -> String {
        self.json["code"].as_str().or(self.json["decision"].as_str()).unwrap_or(&self.text).to_owned()
    }
}

/// A tool with one argument, `path`.
pub fn on_path(mut tool: Value) -> Value {
    tool["inputSchema"] = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    tool
}
