//! Whom a request is made for, and what they can be told or asked while it runs.

use std::sync::Arc;

use tokio::sync::mpsc;
use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};

use super::setup::ServerSetup;
use crate::mcp::{InterimMasks, InterimMessage, Peer, Revision, meta};

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The caller of a request, with what it can be told or asked while the request runs.
/// The default is the gateway itself, which is told nothing and can be asked nothing.
#[derive(Default)]
pub(crate) struct Audience {
    pub owner: Option<CallOwner>,
    pub revision: Option<Revision>,
    /// Less those that are switched off.
    pub capabilities: Object,
    pub log_level: Option<String>,
    pub progress_token: Option<Raw>,
    pub interim: Option<mpsc::Sender<InterimMessage>>,
    pub masks: InterimMasks,
}

/// The principal and session that a call belongs to. Calls with one owner may see each other's messages.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct CallOwner {
    pub principal: String,
    pub session: Option<Arc<str>>,
}

impl Audience {
    pub(crate) fn new(setup: &ServerSetup, caller: &Caller, meta: &Object, peer: Peer) -> Self {
        let mut capabilities = without_tasks(peer.capabilities);
        capabilities.retain(|name| !setup.switched_off.contains(&name));
        Self {
            owner: Some(CallOwner { principal: caller.principal(), session: peer.session }),
            revision: peer.revision,
            capabilities,
            log_level: peer.log_level,
            progress_token: meta.get(meta::PROGRESS_TOKEN).filter(|token| !token.is_null()).cloned(),
            interim: peer.interim,
            masks: peer.masks,
        }
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.revision.is_some_and(|revision| !revision.is_modern())
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.revision.is_some_and(Revision::is_modern)
    }

    pub(crate) fn can_be_asked(&self) -> bool {
        self.capabilities.iter().any(|(name, _)| matches!(name, "sampling" | "elicitation" | "roots"))
    }

    /// The place of its log level in `meta::LOG_LEVELS`.
    pub(crate) fn severity(&self) -> Option<usize> {
        meta::severity(self.log_level.as_deref()?)
    }

    pub(crate) fn wants_log(&self, params: &Object) -> bool {
        let level = params.string("level").and_then(|level| meta::severity(&level));
        self.severity().zip(level).is_some_and(|(least, level)| level >= least)
    }

    /// Whether the client declared what this request of the server's needs.
    pub(crate) fn can_answer(&self, method: &str, params: &Object) -> bool {
        let Some(name) = capability_for(method) else { return false };
        let Some(declared) = self.capabilities.object(name) else { return false };
        let has = |part| declared.get(part).is_some();
        self.interim.is_some()
            && match name {
                "elicitation" if params.string("mode").as_deref() == Some("url") => has("url"),
                "elicitation" => has("form") || !has("url"),
                "sampling" if params.get("tools").is_some_and(|tools| !tools.is_null()) => has("tools"),
                _ => true,
            }
    }
}

/// The client capability that a server's request needs.
pub(crate) fn capability_for(method: &str) -> Option<&'static str> {
    match method {
        "sampling/createMessage" => Some("sampling"),
        "elicitation/create" => Some("elicitation"),
        "roots/list" => Some("roots"),
        _ => None,
    }
}

/// Either side's capabilities, less both designs of tasks.
pub(crate) fn without_tasks(mut capabilities: Object) -> Object {
    capabilities.remove("tasks");
    if let Some(mut extensions) = capabilities.object("extensions")
        && extensions.remove(TASKS_EXTENSION).is_some()
    {
        capabilities.set("extensions", extensions);
    }
    capabilities
}
