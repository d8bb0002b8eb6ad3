//! The client of an MCP request: who it is, which servers it addresses, and which revision it uses.

use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;
use toolgate_core::call::CallTarget;
use toolgate_core::json::{Object, Raw};

use super::respond::AcceptedFormats;
use super::session::Session;
use crate::api::Api;
use crate::api::body::{RequestFault, bad};
use crate::api::guard::Requester;
use crate::api::json_request::given;
use crate::mcp::{Peer, Revision, error, meta, mirror};
use crate::telemetry::{InboundRequest, Span};

const MAX_CAPABILITIES_BYTES: usize = 8 << 10;

/// The servers behind an MCP endpoint: one, or all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum EndpointScope {
    One(String),
    All,
}

impl EndpointScope {
    pub(crate) fn covers(&self, server: &str) -> bool {
        match self {
            Self::One(name) => name == server,
            Self::All => true,
        }
    }
}

/// The MCP client's end of one HTTP request.
#[derive(Clone)]
pub(crate) struct McpClient {
    pub api: Arc<Api>,
    pub requester: Requester,
    pub scope: EndpointScope,
    pub accept: AcceptedFormats,
    pub peer: Peer,
    pub session: Option<Arc<Session>>,
}

/// A client's JSON-RPC request whose envelope has been checked.
pub(crate) struct McpRequest {
    pub client: McpClient,
    pub id: Raw,
    pub method: String,
    pub params: Object,
    pub meta: Object,
}

impl McpClient {
    pub(crate) fn new(api: Arc<Api>, requester: Requester, parts: Parts) -> Result<Self, RequestFault> {
        let scope = match parts.uri.path().strip_prefix("/mcp").unwrap_or_default().trim_matches('/') {
            "" => EndpointScope::All,
            name if api.gate.config().has_upstream(name) => EndpointScope::One(name.to_owned()),
            name => {
                let message = format!("no server is named `{}`", api.gate.config().redactor.excerpt(name));
                return Err(RequestFault::new(StatusCode::NOT_FOUND, message));
            }
        };
        let accept = AcceptedFormats::of(&parts.headers);
        let peer = Peer { headers: parts.headers, ..Peer::default() };
        Ok(Self { api, requester, scope, accept, peer, session: None })
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.peer.revision.is_some_and(Revision::is_modern)
    }

    pub(crate) fn names_session(&self) -> bool {
        self.peer.headers.contains_key(mirror::SESSION_ID)
    }

    /// Settles the era: modern `_meta` needs no session, `initialize` opens one, and all else names one.
    pub(crate) fn request(mut self, id: Raw, method: String, params: Object) -> Result<McpRequest, RequestFault> {
        let checked = meta_of(&params).and_then(|meta| {
            let is_modern = |version: &str| Revision::parse(version).is_none_or(Revision::is_modern);
            let in_session = self.names_session();
            if meta.text(meta::PROTOCOL_VERSION).is_some_and(|version| !in_session || is_modern(&version)) {
                self.read_envelope(&method, &params, &meta)?;
            } else if method != "initialize" {
                if !in_session && (method == "server/discover" || self.version_header().is_some_and(is_modern)) {
                    return Err(lacks(meta::PROTOCOL_VERSION));
                }
                self.join(self.find_session()?);
            }
            Ok(meta)
        });
        match checked {
            Ok(meta) => Ok(McpRequest { client: self, id, method, params, meta }),
            Err(fault) => Err(fault.with_id(id)),
        }
    }

    /// An element of a batch, from a client that has joined its session.
    pub(crate) fn batched(self, id: Raw, method: String, params: Object) -> Result<McpRequest, RequestFault> {
        let meta = meta_of(&params).map_err(|fault| fault.with_id(id.clone()))?;
        Ok(McpRequest { client: self, id, method, params, meta })
    }

    fn read_envelope(&mut self, method: &str, params: &Object, meta: &Object) -> Result<(), RequestFault> {
        let version = meta.text(meta::PROTOCOL_VERSION).unwrap_or_default();
        let capabilities = meta.get(meta::CLIENT_CAPABILITIES).ok_or_else(|| lacks(meta::CLIENT_CAPABILITIES))?;
        if self.version_header() != Some(&*version) {
            let message = "the MCP-Protocol-Version header is missing, or is not the version in `_meta`";
            return Err(RequestFault::coded(error::HEADER_MISMATCH, message));
        }
        let revision = Revision::parse(&version).filter(|revision| revision.is_modern());
        self.peer.revision = Some(revision.ok_or_else(|| unsupported(&version))?);
        mirror::check(&self.peer.headers, method, params)
            .map_err(|mismatch| RequestFault::coded(error::HEADER_MISMATCH, mismatch.to_string()))?;
        self.peer.capabilities = bridged(capabilities)?;
        if given(meta, meta::LOG_LEVEL).is_some() {
            let level = log_level(meta.string(meta::LOG_LEVEL));
            self.peer.log_level = Some(level.map_err(|message| RequestFault::coded(error::INVALID_PARAMS, message))?);
        }
        Ok(())
    }

    /// The session that the headers name. Someone else's is answered like one that has ended.
    pub(crate) fn find_session(&self) -> Result<Arc<Session>, RequestFault> {
        if let Some(version) = self.version_header().filter(|version| Revision::parse(version).is_none()) {
            let version = self.api.gate.redactor().excerpt(version);
            return Err(bad(format!("the MCP-Protocol-Version `{version}` is not supported")));
        }
        let id = self.peer.headers.get(mirror::SESSION_ID);
        let id = id.ok_or_else(|| bad("the Mcp-Session-Id header is missing; send `initialize` first"))?;
        let ended = || RequestFault::new(StatusCode::NOT_FOUND, "the session has ended; send `initialize` again");
        let session = self.api.mcp.sessions.find(id.to_str().unwrap_or_default(), &self.requester.caller, &self.scope);
        session.ok_or_else(ended)
    }

    pub(crate) fn join(&mut self, session: Arc<Session>) {
        self.peer.revision = Some(session.revision);
        self.peer.session = Some(session.id.clone());
        // Without a stream, nothing can be asked of the client or logged to it.
        if self.accept.events {
            self.peer.capabilities = session.capabilities.clone();
            self.peer.log_level = Some(session.log_level());
        }
        self.session = Some(session);
    }

    fn version_header(&self) -> Option<&str> {
        self.peer.headers.get(mirror::PROTOCOL_VERSION).map(|version| version.to_str().unwrap_or_default())
    }
}

impl McpRequest {
    pub(crate) fn opens_session(&self) -> bool {
        self.client.peer.revision.is_none()
    }

    pub(crate) fn span(&self, target: Option<&CallTarget>) -> Span {
        let peer = &self.client.peer;
        let request = InboundRequest {
            method: &self.method,
            target,
            request_id: Some(&self.id),
            revision: Some(peer.revision.unwrap_or_else(|| super::hello::negotiated(&self.params)).as_str()),
            session: peer.session.as_deref(),
            meta: Some(&self.meta),
            headers: Some(&peer.headers),
            client: self.client.requester.address,
        };
        Span::inbound(self.client.api.gate.redactor(), request)
    }
}

fn meta_of(params: &Object) -> Result<Object, RequestFault> {
    let Some(meta) = given(params, meta::KEY) else { return Ok(Object::new()) };
    meta.to_object().map_err(|cause| RequestFault::coded(error::INVALID_PARAMS, format!("in `_meta`: {cause}")))
}

/// The client's capabilities, less tasks, whose results would pass unjudged.
pub(crate) fn bridged(capabilities: &Raw) -> Result<Object, RequestFault> {
    let small = Some(capabilities).filter(|capabilities| capabilities.bytes().len() <= MAX_CAPABILITIES_BYTES);
    let Some(mut capabilities) = small.and_then(|capabilities| capabilities.to_object().ok()) else {
        let message = format!("the client's capabilities must be an object of at most {MAX_CAPABILITIES_BYTES} bytes");
        return Err(RequestFault::coded(error::INVALID_PARAMS, message));
    };
    capabilities.remove("tasks");
    match capabilities.object("extensions") {
        Some(mut extensions) => {
            extensions.remove("io.modelcontextprotocol/tasks");
            capabilities.set("extensions", extensions);
        }
        None => drop(capabilities.remove("extensions")),
    }
    Ok(capabilities)
}

pub(crate) fn log_level(level: Option<String>) -> Result<String, String> {
    let level = level.filter(|level| meta::severity(level).is_some());
    level.ok_or_else(|| format!("the log level must be one of {}", meta::LOG_LEVELS.join(", ")))
}

fn lacks(key: &str) -> RequestFault {
    RequestFault::coded(error::INVALID_PARAMS, format!("`params._meta` lacks `{key}`"))
}

fn unsupported(requested: &str) -> RequestFault {
    // A legacy revision is spoken here only after `initialize`, so it is not offered to one who has just tried it.
    let is_legacy = Revision::parse(requested).is_some();
    let supported: Vec<_> = Revision::ALL.into_iter().filter(|revision| revision.is_modern() || !is_legacy).collect();
    let data = Object::new().with("supported", Raw::of(&supported)).with("requested", Raw::of(requested));
    RequestFault::coded(error::UNSUPPORTED_VERSION, "the protocol version is not supported").with_data(data)
}
