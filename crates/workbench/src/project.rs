//! A project: its compiled rules, and the files that they came from.

use std::sync::Arc;

use serde::Serialize;
use toolgate_core::config::Config;
use toolgate_core::policy::rules::Rule;
use toolgate_core::policy::{Rulebook, Sources};

/// A rulebook, with the files that it was compiled from.
pub struct Project {
    pub rulebook: Rulebook,
    pub sources: Sources,
}

/// A policy's id, with the file and line where it is written.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PolicyLocation {
    pub policy: String,
    pub file: String,
    pub line: usize,
}

impl Project {
    /// Refuses a server without pins, since no call to it could be judged.
    pub fn load(config: Config) -> anyhow::Result<Self> {
        let sources = Sources::read(&config)?;
        Self::of(config, sources)
    }

    pub fn of(config: Config, sources: Sources) -> anyhow::Result<Self> {
        for (name, _) in config.upstreams().filter(|(_, server)| !server.is_sealed()) {
            anyhow::ensure!(sources.pins.servers.contains_key(name.as_str()), unpinned(name.as_str()));
        }
        Ok(Self { rulebook: Rulebook::compile(Arc::new(config), &sources)?, sources })
    }
}

impl PolicyLocation {
    pub(crate) fn of(rule: &Rule, sources: &Sources) -> Self {
        let file = sources.policies.get(rule.file).map(|file| file.path.display().to_string());
        Self { policy: rule.id.clone(), file: file.unwrap_or_default(), line: rule.line }
    }
}

impl std::fmt::Display for PolicyLocation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` ({}:{})", self.policy, self.file, self.line)
    }
}

pub(crate) fn unpinned(server: &str) -> String {
    format!("the server `{server}` has no pins, so its tools are not known: run `toolgate sync`")
}
