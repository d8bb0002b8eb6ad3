//! One server's settings, resolved, and what all its connections share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_core::config::{Config, Isolation, Period, Protocol, Server};
use toolgate_core::redact::Redactor;

use super::child::StdioProgram;
use super::http::HttpServer;
use super::sealed::SealedServer;
use crate::mcp::ServerChange;
use crate::sandbox::ServerEgressFactory;

/// One server's resolved settings, and the state that all its connections share.
pub(crate) struct ServerSetup {
    pub name: String,
    pub redactor: Redactor,
    pub endpoint: ServerEndpoint,
    pub protocol: Protocol,
    pub isolation: Isolation,
    pub timeout: Duration,
    pub start_timeout: Duration,
    pub idle: Duration,
    pub max_instances: usize,
    /// The largest message from the server.
    pub limit: usize,
    /// The client capabilities that the config withholds.
    pub switched_off: Vec<&'static str>,
    /// One permit for each child of a caller's own, held until its last process is gone.
    pub room: Arc<Semaphore>,
    pub changes: broadcast::Sender<ServerChange>,
    pub stopping: CancellationToken,
    /// The tasks that end children and sessions. Shutdown waits for them.
    pub shutdown_tasks: TaskTracker,
}

/// The way in which a server is reached.
pub(crate) enum ServerEndpoint {
    Command(StdioProgram),
    Http(Arc<HttpServer>),
    /// The gateway runs the tools itself, so there is no connection.
    Sealed(Box<SealedServer>),
}

impl ServerSetup {
    pub(crate) fn new(
        name: &str,
        server: &Server,
        config: &Config,
        egress: ServerEgressFactory,
    ) -> anyhow::Result<Self> {
        let (endpoint, default_instances) = match &server.command {
            _ if server.is_sealed() => {
                (ServerEndpoint::Sealed(Box::new(SealedServer::new(name, server, config, egress)?)), 1)
            }
            Some(command) => (ServerEndpoint::Command(StdioProgram::new(name, command, server, config, egress)?), 32),
            None => {
                // Each user's own account has a connection of its own.
                let instances = if server.auth.is_some() { 16_384 } else { 1024 };
                (ServerEndpoint::Http(Arc::new(HttpServer::new(name, server, config)?)), instances)
            }
        };
        let seconds = |period: Option<Period>, default| period.unwrap_or(Period::seconds(default)).0;
        let max_instances = server.max_instances.map_or(default_instances, |count| count.get().into());
        let switches = [("sampling", server.sampling), ("elicitation", server.elicitation), ("roots", server.roots)];
        Ok(Self {
            name: name.to_owned(),
            redactor: config.redactor.clone(),
            endpoint,
            protocol: server.protocol,
            isolation: server.isolation,
            timeout: seconds(server.timeout, 10 * 60),
            start_timeout: seconds(server.start_timeout, 60),
            idle: seconds(server.idle, 15 * 60),
            max_instances,
            limit: config.limits.result.0,
            switched_off: switches.iter().filter(|(_, on)| *on == Some(false)).map(|(name, _)| *name).collect(),
            room: Arc::new(Semaphore::new(max_instances)),
            changes: broadcast::channel(256).0,
            stopping: CancellationToken::new(),
            shutdown_tasks: TaskTracker::new(),
        })
    }

    pub(crate) fn is_http(&self) -> bool {
        matches!(self.endpoint, ServerEndpoint::Http(_))
    }

    pub(crate) fn announce(&self, change: ServerChange) {
        // That no one is listening is no fault.
        let _ = self.changes.send(change);
    }
}
