//! The proxy of a sandboxed server. A server is shared by its callers, so its list of hosts decides, and no policy.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use toolgate_core::call::{Code, Refusal};
use toolgate_core::config::{Config, Network};

use super::origin::{HostEntry, Origin, is_loopback};
use super::{EgressJudge, EgressProxy, EgressSettings, Registries};

const MAX_LOGGED_HOSTS: usize = 256;

/// The hosts that one server may reach.
pub struct ServerHosts {
    server: String,
    entries: Vec<HostEntry>,
    /// The refused hosts that the log has named.
    logged: Mutex<BTreeSet<String>>,
}

impl EgressProxy {
    /// It gets none of `network.credentials`, which are the agent's.
    pub(crate) fn for_server(server: &str, hosts: &[String], config: &Config) -> anyhow::Result<Arc<Self>> {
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
