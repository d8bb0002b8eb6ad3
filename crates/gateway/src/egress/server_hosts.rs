//! The proxy of a sandboxed server. A server is shared by its callers, so its list of hosts decides, and no policy.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolgate_core::call::{Code, Refusal};
use toolgate_core::config::{Config, Network};

use super::origin::{HostEntry, Origin, is_loopback};
use super::{EgressJudge, EgressProxy, EgressSettings, Registries};
use crate::sandbox::ServerEgress;

const FIRST_PROXY_PORT: u16 = 8419;
const MAX_LOGGED_HOSTS: usize = 256;

/// The hosts that one server may reach.
pub struct ServerHosts {
    server: String,
    entries: Vec<HostEntry>,
    /// The refused hosts that the log has named.
    logged: Mutex<BTreeSet<String>>,
}

/// The proxy of a server whose sandbox has `hosts`.
pub fn server_egress(server: &str, hosts: &[String], config: &Config) -> anyhow::Result<ServerEgress> {
    let proxy = EgressProxy::for_server(server, hosts, config)?;
    let mut ports = proxy.loopback_ports();
    let proxy_port = (FIRST_PROXY_PORT..=u16::MAX).find(|port| !ports.contains(port)).context("no port is free")?;
    ports.push(proxy_port);
    let client = proxy.client_settings(proxy_port);
    let start = move |listener: TcpListener, port: u16, stopping: CancellationToken| {
        if port == proxy_port {
            tokio::spawn(Arc::clone(&proxy).serve(listener, stopping));
        } else {
            tokio::spawn(Arc::clone(&proxy).serve_port(listener, port, stopping));
        }
    };
    Ok(ServerEgress { ports, files: client.files, variables: client.variables, start: Box::new(start) })
}

impl EgressProxy {
    /// It gets none of `network.credentials`, which are the agent's.
    fn for_server(server: &str, hosts: &[String], config: &Config) -> anyhow::Result<Arc<Self>> {
        // Listing an address allows it. A name may come to resolve to any, so it needs `network.private` as well.
        let is_address = |entry: &HostEntry| is_loopback(&entry.host) || !matches!(entry.host, url::Host::Domain(_));
        let addresses = hosts.iter().filter(|text| HostEntry::parse(text).is_some_and(|entry| is_address(&entry)));
        let names = config.network.private.iter();
        let names = names.filter(|text| HostEntry::parse(text).is_some_and(|entry| !is_loopback(&entry.host)));
        let private = addresses.chain(names).cloned().collect();
        let listed =
            ServerHosts { server: server.to_owned(), entries: HostEntry::parse_all(hosts)?, logged: Mutex::default() };
        Self::new(EgressSettings {
            judge: EgressJudge::Listed(listed),
            caller: Arc::new(config.caller(server)),
            network: &Network { private, credentials: Default::default(), ..config.network.clone() },
            base: &config.base,
            redactor: config.redactor.clone(),
            providers: Vec::new(),
            registries: Registries::default(),
            own_listeners: Vec::new(),
            log_only: false,
        })
    }
}

impl ServerHosts {
    pub(super) fn check(&self, origin: &Origin) -> Result<(), Refusal> {
        if self.entries.iter().any(|entry| entry.covers_by_any_name(origin)) {
            return Ok(());
        }
        let (host, mut logged) = (origin.authority(), self.logged.lock());
        if logged.len() < MAX_LOGGED_HOSTS && logged.insert(host.clone()) {
            tracing::warn!("server `{}` may not reach `{host}`, which is not in its `sandbox.hosts`", self.server);
        }
        Err(Refusal::new(Code::Forbidden, format!("The server's `sandbox.hosts` does not list `{host}`.")))
    }
}
