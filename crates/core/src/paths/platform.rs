//! The operating system that opens a call's paths.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::macos;
use crate::json::Json;

/// The operating system that opens a call's paths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    #[default]
    Linux,
    Macos,
}

impl Platform {
    /// The platform that this program runs on.
    pub const CURRENT: Self = if cfg!(target_os = "macos") { Self::Macos } else { Self::Linux };

    /// Equal for two normal paths that this platform takes for the same.
    pub(crate) fn key(self, path: &str) -> String {
        match self {
            Self::Linux => path.to_owned(),
            Self::Macos => macos::key(path),
        }
    }

    /// Adds the platform to the arguments of a built-in tool that has paths. The default is left out.
    pub fn report(self, tool: &str, mut arguments: Value) -> Value {
        let is_needed = self != Self::default() && ["read", "list", "write", "delete", "shell"].contains(&tool);
        if let Some(members) = arguments.as_object_mut().filter(|_| is_needed) {
            members.insert("platform".to_owned(), json!(self));
        }
        arguments
    }

    /// The platform that the hook has reported in the arguments of a built-in tool.
    pub fn of(arguments: &Json) -> Self {
        match arguments.get("platform").and_then(Json::as_str) {
            Some("macos") => Self::Macos,
            _ => Self::Linux,
        }
    }
}
