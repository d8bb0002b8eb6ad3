//! The types that pass between the side that faces callers and the side that faces servers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use toolgate_core::json::{Object, Raw};
use toolgate_core::mask::Masks;
use toolgate_core::redact::Redactor;

/// A version of the MCP specification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Revision {
    #[serde(rename = "2025-03-26")]
    March2025,
    #[serde(rename = "2025-06-18")]
    June2025,
    #[serde(rename = "2025-11-25")]
    November2025,
    #[serde(rename = "2026-07-28")]
    July2026,
}

impl Revision {
    /// Newest first.
    pub(crate) const ALL: [Self; 4] = [Self::July2026, Self::November2025, Self::June2025, Self::March2025];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text)
    }

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    /// Whether it is stateless: no handshake, no sessions, and no requests from the server.
    pub fn is_modern(self) -> bool {
        self >= Self::July2026
    }
}

/// The `result` or the `error` object of a response, as the other side wrote it.
pub type Reply = Result<Raw, Raw>;

/// The caller's end of one request. The default is a caller that can take nothing but the final answer.
#[derive(Debug, Clone, Default)]
pub struct Peer {
    /// Absent when the call did not arrive over MCP.
    pub revision: Option<Revision>,
    /// The client's capabilities, less those that the gateway does not bridge.
    pub capabilities: Object,
    /// The least severe log level that it asked for. Without one, it gets no log messages.
    pub log_level: Option<String>,
    /// The legacy session that the request belongs to.
    pub session: Option<Arc<str>>,
    /// The request's headers. Only those that a server's `forward_headers` names go upstream.
    pub headers: http::HeaderMap,
    /// Where messages go that come before the answer. It is bounded, so a slow reader is felt.
    pub interim: Option<mpsc::Sender<InterimMessage>>,
    pub masks: InterimMasks,
}

/// The masks for the messages that come before an answer.
#[derive(Debug, Clone, Default)]
pub struct InterimMasks {
    pub of_call: Masks,
    /// All that the caller may get on this server, for a message that can be about another of its calls.
    pub of_server: Masks,
}

/// The params of a server's message after masking. One that cannot be masked is not passed on.
pub(crate) fn masked_params(params: Object, masks: &Masks, redactor: &Redactor) -> Option<Object> {
    if masks.is_empty() {
        return Some(params);
    }
    // A secret that a mask has cut would not be recognised later.
    masks.apply(&redactor.json(&params.into())).ok()?.to_object().ok()
}

impl Peer {
    /// Whether it has declared URL elicitation.
    pub(crate) fn opens_links(&self) -> bool {
        self.capabilities.object("elicitation").is_some_and(|modes| modes.get("url").is_some())
    }
}

/// A message from a server that belongs to one request in flight.
#[derive(Debug)]
pub enum InterimMessage {
    /// Progress under the caller's own token, a log message, or the end of a URL elicitation.
    Notification { method: String, params: Object },
    /// Sampling, elicitation or roots. Dropping `reply` answers the server with an error.
    /// The server has withdrawn the request when `reply` is closed.
    Request { method: String, params: Object, reply: oneshot::Sender<Reply> },
}

/// A server's revision, capabilities and description, from its handshake.
#[derive(Debug, Clone)]
pub struct Hello {
    pub revision: Revision,
    pub capabilities: Object,
    pub server_info: Option<Raw>,
    pub instructions: Option<String>,
}

/// One of the four lists that a server can offer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    ResourceTemplates,
}

impl ListKind {
    pub(crate) const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::ResourceTemplates];

    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::ResourceTemplates => "resources/templates/list",
        }
    }

    /// The member of the result that holds the items.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
        }
    }

    /// The member of an item that names it.
    pub(crate) fn item_key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::ResourceTemplates => "uriTemplate",
        }
    }
}

/// The items of every page of a list.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub items: Vec<Raw>,
    /// The first page's other members, such as `_meta` and `ttlMs`, less its cursor.
    pub rest: Object,
}

/// A notification from a server that belongs to no request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ServerChange {
    /// `ListKind::Resources` stands for the templates too.
    List(ListKind),
    /// The params of `notifications/resources/updated`.
    ResourceUpdated(Object),
    /// A log message or the end of a URL elicitation, which came between calls and is for this legacy session alone.
    ForSession { session: Arc<str>, method: String, params: Object },
    /// A connection was made, so anything may have changed.
    Connected,
}
