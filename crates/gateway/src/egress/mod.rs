//! The egress proxy, which is the only way out of a sandbox.
//!
//! `inbound` takes connections and ends TLS. `request` turns each request into a call, which `judge` has decided.
//! `exchange` sends what was cleared, and `answer` streams the answer back.

mod addresses;
mod answer;
mod authentication;
mod authority;
mod central;
mod central_refusals;
mod challenges;
mod classify;
mod client_settings;
mod connect;
mod credentials;
mod destination;
mod exchange;
mod git;
mod graphql;
mod headers;
mod inbound;
mod judge;
mod mask;
mod origin;
mod pool;
mod progress;
mod provider;
mod refusal;
mod registries;
mod relay;
mod request;
mod server_hosts;
mod settings;
mod sign_in;
mod tunnel;
mod upload;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use addresses::AddressFilter;
use anyhow::Context;
use authority::SessionAuthority;
pub(crate) use central::decision_in;
pub use central_refusals::CentralRefusals;
use challenges::ChallengedRequests;
pub use client_settings::ProxyClientSettings;
use connect::HostConnector;
use credentials::SessionCredentials;
pub use credentials::placeholder;
use judge::NetJudge;
use origin::{HostEntry, Origin, is_loopback};
use pool::IdleConnections;
pub use provider::{ModelProvider, SignInStore};
pub use registries::Registries;
pub(crate) use registries::UserEnvironment;
pub use server_hosts::server_egress;
pub use settings::{EgressJudge, EgressSettings};
use tokio::sync::Semaphore;
use toolgate_core::config::Text;
use toolgate_core::redact::Redactor;
use url::Host;

/// With one more for each to its host, and the idle ones, that fits in the usual 1,024 descriptors.
const MAX_CONNECTIONS: usize = 384;

/// The proxy of one session.
pub struct EgressProxy {
    judge: NetJudge,
    authority: SessionAuthority,
    credentials: SessionCredentials,
    providers: Vec<(Origin, ModelProvider)>,
    registries: Registries,
    /// `network.tunnel`.
    tunnelled: Vec<HostEntry>,
    /// The services on the host's loopback that the sandbox may use, by port.
    loopback_services: BTreeMap<u16, Host>,
    connector: HostConnector,
    idle: IdleConnections,
    challenged: ChallengedRequests,
    connections: Arc<Semaphore>,
    redactor: Redactor,
}

impl EgressProxy {
    /// Starts the random generator in the background. Its first use takes 20 ms, and making the authority would wait.
    pub fn prepare() {
        tokio::task::spawn_blocking(|| aws_lc_rs::rand::fill(&mut [0; 1]));
    }

    /// Makes the session's authority and reads its credentials. It touches no network.
    pub fn new(settings: EgressSettings<'_>) -> anyhow::Result<Arc<Self>> {
        let EgressSettings { judge, caller, network, base, redactor, providers, registries, own_listeners, log_only } =
            settings;
        let with_origin = |provider: ModelProvider| {
            anyhow::Ok((Origin::of_url(&provider.url).context("the model provider's URL names no host")?, provider))
        };
        let providers = providers.into_iter().map(with_origin).collect::<Result<Vec<_>, _>>()?;
        let credentials = SessionCredentials::new(network, &providers, &registries, &redactor)?;
        let private = HostEntry::parse_all(&network.private)?;

        let of_registries = registries.loopback_ports().into_iter().map(|port| (port, Host::Ipv4(Ipv4Addr::LOCALHOST)));
        let of_providers = providers.iter().map(|(origin, _)| (origin.port, origin.host.clone()));
        let listed = private.iter().filter_map(|entry| Some((entry.port?, entry.host.clone())));
        let services = of_registries.chain(of_providers).chain(listed);
        let loopback_services = services.filter(|(_, host)| is_loopback(host)).collect();

        let ca = network.ca.as_ref().map(Text::resolve).transpose().context("network.ca")?.map(|file| base.join(file));
        Ok(Arc::new(Self {
            judge: NetJudge::new(judge, caller)?,
            authority: SessionAuthority::generate().context("cannot make the session's certificate authority")?,
            credentials,
            providers,
            registries,
            tunnelled: HostEntry::parse_all(&network.tunnel)?,
            loopback_services,
            connector: HostConnector::new(AddressFilter { private, own_listeners, log_only }, ca)?,
            idle: IdleConnections::default(),
            challenged: ChallengedRequests::default(),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            redactor,
        }))
    }

    /// The ports of the host's loopback that get the same port inside, for [`Self::serve_port`].
    pub fn loopback_ports(&self) -> Vec<u16> {
        self.loopback_services.keys().copied().collect()
    }
}
