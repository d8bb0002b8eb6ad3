//! The entries that send a harness through the gateway.

use std::path::Path;

use serde_json::{Map, Value, json};
use toolgate_core::text::visible_json;

use super::{Harness, Import};

impl Import {
    /// Each server keeps its name and its tools' names, so the harness's own permissions go on fitting.
    pub fn replacement(&self, gateway: &str, program: &Path, config: &Path) -> anyhow::Result<String> {
        let servers = self.entries.iter().map(|entry| {
            let url = format!("{gateway}/mcp/{}", entry.name);
            let settings = match self.harness {
                Harness::ClaudeCode | Harness::Vscode => json!({ "type": "http", "url": url }),
                Harness::Cursor | Harness::Codex => json!({ "url": url }),
                Harness::Gemini => json!({ "httpUrl": url }),
                // Its config file takes only commands, and it starts them with a short PATH.
                Harness::ClaudeDesktop => json!({
                    "command": program.to_string_lossy(),
                    "args": ["stdio", entry.name, "--config", config.to_string_lossy()],
                }),
            };
            (entry.original.clone(), settings)
        });
        let servers = Value::from(servers.collect::<Map<_, _>>());
        let nested = self.nesting.iter().rev().fold(servers, |inner, key| json!({ *key: inner }));
        Ok(match self.harness {
            Harness::Codex => toml::to_string(&nested)?,
            _ => format!("{}\n", visible_json(&serde_json::to_string_pretty(&nested)?)),
        })
    }
}
