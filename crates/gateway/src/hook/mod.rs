//! The adapter between a harness's tool hooks and the gateway.

mod cursor;
mod event;
mod files;
mod gateway;
mod gemini;
mod input;
mod outcome;
mod search;
mod session_folders;
mod session_tools;
mod settings;
mod tools;

pub use event::{HookEvent, HookPhase};
pub use gateway::GatewayClient;
use serde_json::json;
pub use settings::{HOOK_MARGIN, shell_word};

/// How deeply the JSON of an event may nest.
const MAX_DEPTH: usize = 256;

/// An agent program whose hooks toolgate can serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Harness {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
}

impl Harness {
    /// What to print before a tool runs. Any explicit consent but Cursor's would skip the harness's own questions.
    pub fn reply(self, denial: Option<&str>) -> Option<serde_json::Value> {
        let Some(reason) = denial else { return (self == Self::Cursor).then(|| json!({ "permission": "allow" })) };
        Some(match self {
            Self::Cursor => json!({ "permission": "deny", "user_message": reason, "agent_message": reason }),
            Self::Gemini => json!({ "decision": "deny", "reason": reason }),
            Self::ClaudeCode | Self::Codex => json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
            } }),
        })
    }
}
