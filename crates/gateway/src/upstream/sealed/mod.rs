//! Servers whose tools the config describes, and which the gateway runs itself.

mod command;
mod credential;
mod http;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use toolgate_core::call::{Code, Refusal};
use toolgate_core::catalog::{Action, ToolDefinition};
use toolgate_core::config::{Config, Server};
use toolgate_core::json::{Json, Object, Raw};
use toolgate_core::redact::Redactor;

pub(crate) use self::http::is_public;
use super::fault::Fault;
use super::setup::ServerSetup;
use crate::ledger::Cleared;
use crate::mcp::{Hello, ListKind, Listing, Reply, Revision, error};
use crate::sandbox::ServerEgressFactory;

/// Further calls wait, within their time limit.
const MAX_IN_FLIGHT: usize = 256;

/// A server whose tools the config describes, and which the gateway runs itself.
pub(crate) struct SealedServer {
    pub hello: Arc<Hello>,
    definitions: Vec<Raw>,
    tools: HashMap<String, Action>,
    runner: ToolRunner,
    room: Semaphore,
}

/// What runs a sealed server's tools: HTTP requests, or commands.
enum ToolRunner {
    Http(http::HttpTools),
    Command(command::CommandTools),
}

impl SealedServer {
    pub(crate) fn new(
        name: &str,
        server: &Server,
        config: &Config,
        egress: ServerEgressFactory,
    ) -> anyhow::Result<Self> {
        let runner = match &server.http {
            Some(api) => ToolRunner::Http(http::HttpTools::new(name, api, config)?),
            None => ToolRunner::Command(command::CommandTools::new(name, server, config, egress)?),
        };
        let definitions = [server.own_tools(), server.imported_tools()].concat();
        let parsed = definitions.iter().filter_map(|definition| ToolDefinition::parse(definition).ok());
        let tools = parsed.map(|tool| (tool.name().to_owned(), Action::tool(name, server, &tool))).collect();
        let hello = Hello {
            revision: Revision::November2025,
            capabilities: Object::new().with("tools", Raw::of(&json!({ "listChanged": true }))),
            server_info: Some(Raw::of(&json!({ "name": name, "version": env!("CARGO_PKG_VERSION") }))),
            instructions: None,
        };
        Ok(Self { hello: Arc::new(hello), definitions, tools, runner, room: Semaphore::new(MAX_IN_FLIGHT) })
    }

    pub(crate) fn list(&self, list: ListKind) -> Listing {
        let items = if list == ListKind::Tools { self.definitions.clone() } else { Vec::new() };
        Listing { items, ..Listing::default() }
    }

    pub(crate) fn address(&self) -> Option<(&str, u16)> {
        match &self.runner {
            ToolRunner::Http(api) => api.address(),
            ToolRunner::Command(_) => None,
        }
    }

    /// The error for anything but a tool.
    pub(crate) fn only_tools() -> Raw {
        error::new(error::METHOD_NOT_FOUND, "This server has only tools.")
    }

    /// Dropping the future cancels the call.
    pub(crate) async fn execute(&self, cleared: Cleared, meta: &Object, setup: &ServerSetup) -> Result<Reply, Refusal> {
        if cleared.method() != "tools/call" {
            return Ok(Err(Self::only_tools()));
        }
        let name = cleared.params().string("name").unwrap_or_default();
        let Some(tool) = self.tools.get(&name) else {
            let message = format!("Unknown tool `{}`.", setup.redactor.excerpt(&name));
            return Ok(Err(error::new(error::INVALID_PARAMS, &message)));
        };
        // In log-only mode a call arrives here whatever its arguments are, and no server would check them.
        let invalid = |cause| Refusal {
            never_sent: true,
            ..Refusal::new(Code::InvalidArguments, format!("The arguments cannot be accepted: {cause}."))
        };
        let arguments = checked(tool, cleared.params().get("arguments"), &setup.redactor).map_err(invalid)?;
        let began_sending = AtomicBool::new(false);
        let run = async {
            let _permit = self.room.acquire().await;
            Ok(match &self.runner {
                ToolRunner::Http(api) => {
                    let request = api.routes.request(&name, &arguments).map_err(invalid)?;
                    api.call(request, meta.string("traceparent"), &began_sending).await
                }
                ToolRunner::Command(commands) => {
                    commands.prepare(&name, &arguments).map_err(invalid)?.finish(cleared.effect(), &began_sending).await
                }
            })
        };
        let result = match setup.stopping.run_until_cancelled(timeout(setup.timeout, run)).await {
            Some(Ok(result)) => result?,
            Some(Err(_)) => Err(Fault::Timeout(setup.timeout)),
            None => Err(Fault::failed("was stopped")),
        };
        result.map(Ok).map_err(|fault| fault.refusal_of_call(setup, began_sending.load(Ordering::Relaxed)))
    }
}

fn checked(tool: &Action, arguments: Option<&Raw>, redactor: &Redactor) -> Result<Json, String> {
    let given = arguments.filter(|arguments| !arguments.is_null());
    let arguments = Json::parse(given.unwrap_or(&Raw::EMPTY_OBJECT)).map_err(|error| error.to_string())?;
    tool.check_arguments(&arguments, redactor).map(|()| arguments)
}
