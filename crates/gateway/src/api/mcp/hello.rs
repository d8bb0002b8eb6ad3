//! What the gateway says of itself, in answer to `initialize` and `server/discover`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::StatusCode;
use serde_json::json;
use tokio::time::timeout;
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::client::{self, EndpointScope, McpRequest};
use super::session::Session;
use super::{dialect, merge};
use crate::api::Api;
use crate::api::body::RequestFault;
use crate::mcp::{Hello, ListKind, Revision, error, meta};

/// A server's first start may have to fetch it.
const ONE_SERVER_WAIT: Duration = Duration::from_secs(25);
/// Extensions that add no method, and so work through the gateway.
const EXTENSIONS: [&str; 1] = ["io.modelcontextprotocol/ui"];

/// The capabilities, name and instructions that the gateway reports for an endpoint.
struct ServerDescription {
    capabilities: Object,
    server_info: Raw,
    instructions: Option<String>,
}

/// The revision that the client asked for, or else the newest that has a handshake.
pub(crate) fn negotiated(params: &Object) -> Revision {
    let asked = params.string("protocolVersion").and_then(|asked| Revision::parse(&asked));
    asked.filter(|asked| !asked.is_modern()).unwrap_or(Revision::November2025)
}

pub(crate) async fn initialize(request: &McpRequest) -> Result<(Arc<Session>, Raw), RequestFault> {
    let (client, revision) = (&request.client, negotiated(&request.params));
    if request.params.string("protocolVersion").is_none() {
        return Err(RequestFault::coded(error::INVALID_PARAMS, "`protocolVersion` must be a string"));
    }
    // The session must not keep the whole request's buffer alive.
    let capabilities = request.params.get("capabilities").map_or(Raw::EMPTY_OBJECT, Raw::detached);
    // Servers are shown them, and no call holds them to be scanned.
    let capabilities = client::bridged(&client.api.gate.redactor().record(&capabilities))?;
    let greeting = describe(&client.api, &client.scope).await;

    let offered = |list: &ListKind| greeting.capabilities.get(list.key()).is_some();
    let session = Session::new(client, revision, capabilities, ListKind::ALL.into_iter().filter(offered).collect());
    let session = client.api.mcp.sessions.open(&client.api.gate, session).ok_or_else(|| {
        RequestFault::new(StatusCode::SERVICE_UNAVAILABLE, "too many sessions are in use (`limits.sessions`)")
    })?;
    let result =
        Object::new().with("protocolVersion", Raw::of(&revision)).with("serverInfo", greeting.server_info.clone());
    Ok((session, greeting.complete(result, client.api.gate.redactor())))
}

pub(crate) async fn discover(api: &Api, scope: &EndpointScope) -> Raw {
    let greeting = describe(api, scope).await;
    let mut result = Object::new()
        .with("supportedVersions", Raw::of(&Revision::ALL))
        .with(meta::KEY, Object::new().with(meta::SERVER_INFO, greeting.server_info.clone()));
    dialect::mark_cacheable(&mut result);
    greeting.complete(result, api.gate.redactor())
}

impl ServerDescription {
    fn complete(self, mut result: Object, redactor: &Redactor) -> Raw {
        result.set("capabilities", self.capabilities);
        if let Some(instructions) = self.instructions {
            result.set("instructions", Raw::of(&instructions));
        }
        redactor.json(&result.into())
    }
}

async fn describe(api: &Api, scope: &EndpointScope) -> ServerDescription {
    let own_info = || Raw::of(&json!({ "name": "toolgate", "version": env!("CARGO_PKG_VERSION") }));
    let EndpointScope::One(server) = scope else {
        let hellos = of_all(api).await;
        let part =
            |(server, hello): &(String, Arc<Hello>)| Some(format!("# {server}\n\n{}", hello.instructions.as_ref()?));
        let instructions = hellos.iter().filter_map(part).reduce(|all, part| format!("{all}\n\n{part}"));
        let mut capabilities = everything();
        offer_extensions(&mut capabilities, hellos.iter().map(|(_, hello)| &**hello));
        return ServerDescription { capabilities, server_info: own_info(), instructions };
    };
    match timeout(ONE_SERVER_WAIT, api.gate.hello(server)).await {
        Ok(Ok(hello)) => ServerDescription {
            capabilities: offered(&hello),
            server_info: hello.server_info.clone().unwrap_or_else(own_info),
            instructions: hello.instructions.clone(),
        },
        // The client stays connected, and is told of the lists when the server is back.
        _ => ServerDescription { capabilities: everything(), server_info: own_info(), instructions: None },
    }
}

/// The servers that answer in time.
pub(crate) async fn of_all(api: &Api) -> Vec<(String, Arc<Hello>)> {
    let config = api.gate.config();
    let asked = config.upstreams().map(|(server, _)| async move {
        let hello = timeout(merge::PATIENCE / 2, api.gate.hello(server.as_str())).await;
        Some((server.to_string(), hello.ok()?.ok()?))
    });
    join_all(asked).await.into_iter().flatten().collect()
}

/// All that the gateway bridges. Any list can change, since a reload changes what a caller may see.
fn everything() -> Object {
    let changing = Object::new().with("listChanged", Raw::of(&true));
    Object::new()
        .with("tools", changing.clone())
        .with("prompts", changing.clone())
        .with("resources", changing.with("subscribe", Raw::of(&true)))
        .with("logging", Raw::EMPTY_OBJECT)
        .with("completions", Raw::EMPTY_OBJECT)
}

/// What both the server and the gateway can do.
fn offered(hello: &Hello) -> Object {
    let mut capabilities = everything();
    capabilities.retain(|key| hello.capabilities.get(key).is_some_and(|value| !value.is_null()));
    if hello.capabilities.object("resources").is_some_and(|resources| !resources.is_true("subscribe")) {
        capabilities.set("resources", Object::new().with("listChanged", Raw::of(&true)));
    }
    offer_extensions(&mut capabilities, [hello]);
    capabilities
}

fn offer_extensions<'a>(capabilities: &mut Object, hellos: impl IntoIterator<Item = &'a Hello>) {
    let mut found = Object::new();
    for extensions in hellos.into_iter().filter_map(|hello| hello.capabilities.object("extensions")) {
        let working = extensions.iter().filter(|(name, _)| EXTENSIONS.contains(name));
        working.for_each(|(name, settings)| found.set(name, settings.clone()));
    }
    if !found.is_empty() {
        capabilities.set("extensions", found);
    }
}
