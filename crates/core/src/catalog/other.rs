//! `harness:other`, the action of every built-in tool that toolgate does not know.

use serde_json::json;

use super::{Action, ToolDefinition};
use crate::config::Server;
use crate::json::Raw;

/// Its name among the tools of a server with `builtin`. The action's id is the server's name followed by this.
pub const OTHER_TOOL: &str = ":other";

/// Whether only a permit that names this action permits it. Forbids on its groups apply as usual.
/// Such ids have the form `SCOPE:NAME`, where those of tools, resources and prompts all hold a slash.
pub fn needs_named_permit(action_id: &str) -> bool {
    !action_id.contains('/') && action_id.contains(':')
}

impl Action {
    /// It is irreversible and external whatever the server's settings say, since nobody knows what it does.
    pub(super) fn other(server_name: &str, server: &Server) -> Option<Self> {
        let definition = Raw::of(&json!({
            "name": OTHER_TOOL,
            "description": "A built-in tool that toolgate does not know. Only a permit that names this action permits it.",
            "inputSchema": {
                "type": "object",
                "required": ["name"],
                "properties": { "name": { "type": "string" }, "input": { "type": "string" } },
            },
        }));
        let mut action = Self::tool(server_name, &Server::default(), &ToolDefinition::parse(&definition).ok()?);
        action.id = format!("{server_name}{OTHER_TOOL}");
        action.labels.clone_from(&server.labels);
        Some(action)
    }
}
