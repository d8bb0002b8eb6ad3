//! `net:read`, `net:write` and `net:tunnel`, the actions of the egress proxy.

use std::sync::{Arc, LazyLock};

use serde_json::json;

use super::{Action, ToolDefinition};
use crate::call::{Effect, NET_SERVER, NetKind};
use crate::config::Server;
use crate::json::Raw;

/// They belong to no configured server, and no setting changes them.
pub(super) static NET_ACTIONS: LazyLock<Vec<Arc<Action>>> =
    LazyLock::new(|| NetKind::ALL.into_iter().filter_map(Action::net).map(Arc::new).collect());

impl Action {
    fn net(kind: NetKind) -> Option<Self> {
        let (effect, method, scheme, description) = match kind {
            NetKind::Read => {
                (Effect::Read, "GET", "https", "An HTTP request through the egress proxy that only reads.")
            }
            NetKind::Write => (Effect::Write, "POST", "https", "Any other HTTP request through the egress proxy."),
            NetKind::Tunnel => (Effect::Write, "CONNECT", "tcp", "A connection that the egress proxy cannot see into."),
        };
        let server = Server {
            external: Some(true),
            labels: vec!["untrusted".to_owned()],
            resources: serde_json::from_value(json!({ "host": "Host" })).ok()?,
            ..Server::default()
        };
        let definition = Raw::of(&json!({
            "name": kind.action_id(),
            "description": description,
            "inputSchema": {
                "type": "object",
                "required": ["host"],
                "additionalProperties": false,
                "properties": {
                    "host": { "type": "string", "format": "hostname" },
                    "scheme": { "type": "string", "enum": ["https", "http", "tcp"], "default": scheme },
                    "port": { "type": "integer", "minimum": 1, "maximum": 65535, "default": 443 },
                    "method": { "type": "string", "default": method },
                    "path": { "type": "string", "default": "/" },
                    "query": { "type": "string", "default": "" },
                    "refs": { "type": "array", "items": { "type": "string" }, "default": [] },
                    "registry": { "type": "boolean", "default": false },
                    "provider": { "type": "boolean", "default": false },
                    "body_bytes": { "type": "integer", "minimum": 0, "default": 0 },
                    "body_digest": { "type": "string" },
                },
            },
        }));
        let mut action = Self::tool(NET_SERVER, &server, &ToolDefinition::parse(&definition).ok()?);
        kind.action_id().clone_into(&mut action.id);
        action.effect = effect;
        Some(action)
    }

    pub fn is_net(&self) -> bool {
        self.server == NET_SERVER
    }
}
