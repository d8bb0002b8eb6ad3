//! Opening a connection: finding the server's transport and era.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolgate_core::config::{Isolation, Protocol};
use toolgate_core::json::{Object, Raw};

use super::audience::without_tasks;
use super::connection::{Connection, ConnectionBuilder, Transport, client_info};
use super::fault::{Fault, message_of};
use super::http::{AccountClient, OldSseTransport, StreamableTransport};
use super::setup::{ServerEndpoint, ServerSetup};
use crate::mcp::{Hello, Message, Revision, meta};

/// Some legacy servers ignore a method that they do not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings in which one connection differs from the server's others.
#[derive(Clone, Default)]
pub(crate) struct ConnectionOptions {
    /// The user whose sign-in it uses.
    pub account: Option<String>,
    pub is_private: bool,
    /// Whether to speak legacy to a server that speaks both eras.
    pub legacy_first: bool,
    /// The capabilities of its one client. Otherwise it claims all that some client might have.
    pub capabilities: Option<Object>,
}

/// Gives a connection that is ready for calls. It lasts no longer than `scope`.
pub(crate) async fn open(
    setup: &Arc<ServerSetup>,
    options: &ConnectionOptions,
    scope: &CancellationToken,
) -> Result<Arc<Connection>, Fault> {
    let attempt = async |way, legacy_first| {
        let closed = scope.child_token();
        let unless_agreed = closed.clone().drop_guard();
        let builder = ConnectionBuilder { setup, is_private: options.is_private, closed };
        let connection = match &setup.endpoint {
            ServerEndpoint::Command(program) => program.start(builder).await?,
            ServerEndpoint::Sealed(_) => return Err(Fault::failed("does not speak MCP")),
            ServerEndpoint::Http(remote) => {
                let link = AccountClient::new(Arc::clone(remote), options.account.clone());
                match way {
                    TransportChoice::Usual => builder.build(Transport::Streamable(StreamableTransport::new(link))),
                    TransportChoice::OldSse => OldSseTransport::open(link, builder).await?,
                }
            }
        };
        negotiate(&connection, options, legacy_first).await?;
        unless_agreed.disarm();
        Ok(connection)
    };
    let may_be_legacy = setup.protocol != Protocol::Modern;
    match attempt(TransportChoice::Usual, options.legacy_first).await {
        // Some legacy servers exit when their first message is not `initialize`.
        Err(Fault::Closed(_)) if setup.protocol == Protocol::Auto && !options.legacy_first => {
            attempt(TransportChoice::Usual, true).await
        }
        Err(Fault::Status(status)) if may_be_legacy && matches!(status.as_u16(), 400 | 404 | 405) => {
            attempt(TransportChoice::OldSse, true).await.map_err(|fault| match fault {
                Fault::Status(_) => Fault::Status(status),
                fault => fault,
            })
        }
        opened => opened,
    }
}

/// The transport that an attempt to connect uses.
enum TransportChoice {
    Usual,
    OldSse,
}

async fn negotiate(connection: &Arc<Connection>, options: &ConnectionOptions, legacy_first: bool) -> Result<(), Fault> {
    let is_no = |fault: &Fault| matches!(fault, Fault::Declined(_) | Fault::Status(_));
    let legacy_then_modern = async || match initialize(connection, options).await {
        Err(fault) if is_no(&fault) => {
            timeout(PROBE_TIMEOUT, discover(connection)).await.ok().and_then(Result::ok).ok_or(fault)
        }
        outcome => outcome,
    };
    let hello = match connection.setup.protocol {
        Protocol::Legacy => initialize(connection, options).await?,
        Protocol::Modern => discover(connection).await?,
        Protocol::Auto if legacy_first => legacy_then_modern().await?,
        Protocol::Auto => {
            let mut probe = std::pin::pin!(discover(connection));
            match timeout(PROBE_TIMEOUT, &mut probe).await {
                Ok(Err(fault)) if is_no(&fault) => initialize(connection, options).await?,
                Ok(outcome) => outcome?,
                // A slow starter may yet answer the probe, and then speak nothing else.
                Err(_) => tokio::select! {
                    biased;
                    Ok(hello) = probe => hello,
                    hello = legacy_then_modern() => hello?,
                },
            }
        }
    };
    connection.agree(hello);
    if !connection.is_modern() {
        if let Transport::Streamable(http) = &connection.transport {
            http.end_with(connection);
        }
        connection.send(&Message::notification("notifications/initialized", Object::new())).await?;
        StreamableTransport::listen(connection).await;
    }
    Ok(())
}

async fn discover(connection: &Arc<Connection>) -> Result<Hello, Fault> {
    let result = agreed(connection, "server/discover", Object::new()).await?;
    let versions = result.get("supportedVersions").and_then(|versions| versions.decode::<Vec<String>>().ok());
    if !versions.unwrap_or_default().iter().any(|version| version == Revision::July2026.as_str()) {
        return Err(Fault::Declined(format!("does not speak MCP {}", Revision::July2026.as_str())));
    }
    let server_info = result.object(meta::KEY).and_then(|mut meta| meta.remove(meta::SERVER_INFO));
    Ok(hello(Revision::July2026, &result, server_info))
}

async fn initialize(connection: &Arc<Connection>, options: &ConnectionOptions) -> Result<Hello, Fault> {
    let params = Object::new()
        .with("protocolVersion", Raw::of(&Revision::November2025))
        .with("capabilities", capabilities(&connection.setup, options))
        .with("clientInfo", client_info());
    let result = agreed(connection, "initialize", params).await?;
    let version = result.string("protocolVersion").unwrap_or_default();
    // The revision of the HTTP+SSE transport has no message that the next one lacks.
    let revision = if version == "2024-11-05" { Some(Revision::March2025) } else { Revision::parse(&version) };
    let revision = revision.filter(|revision| !revision.is_modern()).ok_or_else(|| {
        let version = connection.setup.redactor.excerpt(&version);
        Fault::Declined(format!("offered MCP revision `{version}`, which toolgate cannot initialize"))
    })?;
    if let Transport::Streamable(http) = &connection.transport {
        http.set_version(&version);
    }
    Ok(hello(revision, &result, result.get("serverInfo").cloned()))
}

async fn agreed(connection: &Arc<Connection>, method: &str, params: Object) -> Result<Object, Fault> {
    let refused = |error| format!("refused `{method}` ({})", message_of(&error, &connection.setup.redactor));
    let result = connection.ask(method, params).await?.map_err(|error| Fault::Declined(refused(error)))?;
    result.to_object().map_err(|_| Fault::Declined(format!("gave no object for `{method}`")))
}

fn hello(revision: Revision, result: &Object, server_info: Option<Raw>) -> Hello {
    let capabilities = without_tasks(result.object("capabilities").unwrap_or_default());
    Hello { revision, capabilities, server_info, instructions: result.string("instructions") }
}

fn capabilities(setup: &ServerSetup, options: &ConnectionOptions) -> Object {
    let all = json!({"sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}, "roots": {}});
    let mut capabilities = options.capabilities.clone().or_else(|| Raw::of(&all).to_object().ok()).unwrap_or_default();
    // Lists come from a connection that is no caller's, and must show the tools that callers' own will have.
    if capabilities.remove("roots").is_some() && setup.isolation != Isolation::Shared {
        capabilities.set("roots", Raw::of(&json!({"listChanged": true})));
    }
    capabilities.retain(|name| !setup.switched_off.contains(&name));
    capabilities
}
