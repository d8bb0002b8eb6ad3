//! A request through the egress proxy, as a call of `net:read`, `net:write` or `net:tunnel`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, Caller};
use crate::json::{Object, Raw};

/// The `server` in the records of network requests. A configured server's name cannot hold a capital letter.
pub const NET_SERVER: &str = "Network";

/// Which of the three network actions a request is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetKind {
    Read,
    #[default]
    Write,
    Tunnel,
}

impl NetKind {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Tunnel];

    /// The action's id, which is also the `tool` in its records.
    pub fn action_id(self) -> &'static str {
        match self {
            Self::Read => "net:read",
            Self::Write => "net:write",
            Self::Tunnel => "net:tunnel",
        }
    }

    pub fn of_action(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.action_id() == id)
    }
}

/// One request or tunnel that a confined program asks the egress proxy for.
///
/// A proxy asks a gateway elsewhere at `POST /access/v1/evaluation`, and reports at `/v1/outcome` as for any call.
/// [`NetRequest::evaluation`] makes the body, in which `properties` are this struct's fields:
///
/// ```json
/// {"subject": {"type": "agent", "id": "coder"}, "action": {"name": "net:read"},
///  "resource": {"type": "host", "id": "example.com", "properties": {"port": 443, "method": "GET", "path": "/"}}}
/// ```
///
/// `subject` must be the caller, or `{"type": "self", "id": "self"}`. A test vector has `call: net:read` and
/// `arguments: {host: example.com}`. Its other arguments have defaults: `scheme`, `port`, `method`, `path`, `query`,
/// `refs`, `registry`, `provider` and `body_bytes`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetRequest {
    pub kind: NetKind,
    /// A name or an address, without a port.
    pub host: String,
    pub port: u16,
    /// Whether it is sent without TLS, which makes its `scheme` `http`.
    pub plain_http: bool,
    pub method: String,
    /// As it is sent, with its escapes.
    pub path: String,
    /// Without the `?`.
    pub query: String,
    /// The refs that a git push changes.
    pub refs: Vec<String>,
    /// Whether it goes to one of the user's package registries.
    pub registry: bool,
    /// Whether it goes to the harness's own model provider.
    pub provider: bool,
    /// Whether a server redirected to exactly this URL. A signature in it is then that server's own, and no finding.
    pub from_redirect: bool,
    /// Header values and body text. They are scanned for secrets, and never recorded.
    pub content: Vec<String>,
    pub body_bytes: u64,
    /// An approval holds only for a request with the same digest, so every body needs one.
    pub body_digest: Option<String>,
}

/// The parts of a network request that are neither recorded nor shown to policies.
#[derive(Clone)]
pub(crate) struct NetContent {
    pub texts: Vec<String>,
    pub from_redirect: bool,
}

impl std::fmt::Debug for NetContent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("NetContent(..)")
    }
}

impl NetRequest {
    /// The AuthZEN evaluation that asks about this request for whoever sends it.
    pub fn evaluation(&self) -> serde_json::Value {
        json!({
            "subject": { "type": "self", "id": "self" },
            "action": { "name": self.kind.action_id() },
            "resource": { "type": "host", "id": self.host, "properties": self },
        })
    }

    /// An empty field is left out, so that the action's default holds and records stay short.
    fn arguments(&self) -> Raw {
        let members = [
            ("method", Raw::of(&self.method), !self.method.is_empty()),
            ("scheme", Raw::of("http"), self.plain_http),
            ("host", Raw::of(&self.host), true),
            ("port", Raw::of(&self.port), self.port != 0),
            ("path", Raw::of(&self.path), !self.path.is_empty()),
            ("query", Raw::of(&self.query), !self.query.is_empty()),
            ("refs", Raw::of(&self.refs), !self.refs.is_empty()),
            ("registry", Raw::of(&true), self.registry),
            ("provider", Raw::of(&true), self.provider),
            ("body_bytes", Raw::of(&self.body_bytes), self.body_bytes != 0),
            ("body_digest", Raw::of(&self.body_digest), self.body_digest.is_some()),
        ];
        let mut arguments = Object::new();
        for (name, value, is_given) in members {
            if is_given {
                arguments.set(name, value);
            }
        }
        arguments.into()
    }
}

impl Call {
    pub fn net(caller: Arc<Caller>, request: &NetRequest) -> Self {
        let tool = request.kind.action_id().to_owned();
        let mut call = Self::tool(caller, NET_SERVER.to_owned(), tool, Some(request.arguments()));
        call.net = Some(Arc::new(NetContent { texts: request.content.clone(), from_redirect: request.from_redirect }));
        call
    }

    /// Whether [`Call::net`] made it. A tool call that only names the same server and tool is not one.
    pub fn is_net(&self) -> bool {
        self.net.is_some()
    }
}

/// The name under which policies and people know a record's `server` and `tool`.
pub fn action_name(server: &str, tool: &str) -> String {
    if server == NET_SERVER { tool.to_owned() } else { format!("{server}/{tool}") }
}
