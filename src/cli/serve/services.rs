//! What every gateway runs beside its calls: the store with its upkeep and export, and the admin listener.

use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_console::OneTimeLink;
use toolgate_core::config::{Config, Text};
use toolgate_gateway::api;
use toolgate_gateway::identity::tls::{Listener, ListenerKind};
use toolgate_gateway::pipeline::Gate;
use toolgate_gateway::telemetry::Telemetry;
use toolgate_store::{Signer, Store, StoreLocation, Upkeep};

/// Opens the store, keeps its journal signed and exported while `work` runs, and closes it.
pub async fn with_store<T>(config: &Config, work: impl AsyncFnOnce(&Store) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let state = config.state_dir()?;
    let store = Store::open(StoreLocation::of(config)?).await?;
    let done = async {
        let key = config.journal.signing_key.as_ref().map(Text::resolve).transpose().context("journal.signing_key")?;
        let signer = Signer::open(&state, key.map(|key| config.base.join(key)).as_deref())?;
        let upkeep = Upkeep::new(store.clone(), signer, config.journal.clone());
        let telemetry = Telemetry::start(config, store.clone()).await?;
        let done = tokio::select! {
            done = work(&store) => done,
            () = upkeep.run(|| telemetry.exported()) => Err(anyhow::anyhow!("the journal's upkeep has ended")),
        };
        upkeep.checkpoint();
        telemetry.shutdown().await;
        done
    };
    let done = done.await;
    store.close().await;
    let done = done?;
    store.ensure_written()?;
    Ok(done)
}

/// The admin listener, bound but not yet serving.
pub struct AdminListener {
    pub listener: Listener,
    token: String,
    /// Where people open the console.
    pub console: url::Url,
}

impl AdminListener {
    pub async fn bind(config: &Config) -> anyhow::Result<Self> {
        let socket = match &config.admin.listen {
            Some(address) => bind(address).await,
            None => match TcpListener::bind("127.0.0.1:8421").await {
                Ok(listener) => Ok(listener),
                Err(_) => bind(&Text::literal("127.0.0.1:0")).await,
            },
        };
        let listener = Listener::new(socket.context("admin.listen")?, ListenerKind::Admin, config)?;
        let token = toolgate_console::token(config, &config.state_dir()?)?;
        Ok(Self { console: console_url(config, &listener)?, listener, token })
    }

    /// Serves the console and attends to approvals in `tasks`, until `stopping` is cancelled.
    pub fn start(
        self,
        gate: &Arc<Gate>,
        link: Option<OneTimeLink>,
        tasks: &TaskTracker,
        stopping: &CancellationToken,
    ) -> anyhow::Result<()> {
        let router = toolgate_console::router(&self.token, gate, link)?;
        tasks.spawn(gate.attend_approvals(self.console, stopping.clone()));
        tasks.spawn(api::listen(self.listener, router, stopping.clone())?);
        Ok(())
    }
}

pub(super) async fn bind(address: &Text) -> anyhow::Result<TcpListener> {
    let address = address.resolve()?;
    TcpListener::bind(&address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Passkeys need a name, so this machine is `localhost`.
fn console_url(config: &Config, admin: &Listener) -> anyhow::Result<url::Url> {
    let (scheme, address) = (admin.scheme(), admin.local_addr()?);
    let ip = address.ip();
    let url = match &config.admin.url {
        Some(url) => url.resolve()?,
        None if ip.is_loopback() || ip.is_unspecified() => format!("{scheme}://localhost:{}", address.port()),
        None => super::url_of(scheme, address),
    };
    url.parse().context("`admin.url` must be a URL")
}
