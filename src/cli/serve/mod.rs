//! `toolgate serve`.

pub mod dry_run;
mod open_files;
pub mod reload;
pub mod services;
mod trial;

use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_core::call::Mode;
use toolgate_core::config::{Config, Period, Text};
use toolgate_core::policy::Sources;
use toolgate_gateway::api;
use toolgate_gateway::identity::tls::{Listener, ListenerKind};
use toolgate_gateway::pipeline::{Gate, GateSettings};
use toolgate_gateway::telemetry;
use toolgate_store::Store;

use self::services::{AdminListener, bind};
use super::addresses::Addresses;
use super::{Exit, Options};

/// How long load balancers have to notice that a replica is not ready.
const LINGER: Duration = Duration::from_secs(5);
/// How long calls in flight may go on after that. Kubernetes waits 30 seconds in all before it kills.
const GRACE: Duration = Duration::from_secs(20);

#[derive(Clone, clap::Args)]
pub struct ServeArgs {
    /// The address for agents, in place of the config's
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Record each decision and forward the call whatever it was, unless a server or agent sets its own mode
    #[arg(long)]
    log_only: bool,
    /// How long to go on serving after the signal to stop, while `/readyz` sends load balancers elsewhere
    /// [default: 5s with a shared `store`, else 0s]
    #[arg(long, value_name = "DURATION")]
    linger: Option<Period>,
    #[command(flatten)]
    trial: trial::TrialArgs,
}

impl ServeArgs {
    fn read(&self, options: &Options) -> anyhow::Result<(Config, Sources)> {
        let (mut config, sources) = if let Some(project) = self.trial.project()? {
            project
        } else {
            let file = options.config_file();
            let hint = "To start without a config, run `toolgate serve -- COMMAND…` or `toolgate serve --url URL`";
            anyhow::ensure!(file.exists(), "{} does not exist. {hint}", file.display());
            let config = options.load()?;
            let sources = Sources::read(&config)?;
            (config, sources)
        };
        options.apply(&mut config)?;
        config.listen = self.listen.clone().map_or(config.listen, Text::literal);
        config.mode = if self.log_only { Mode::LogOnly } else { config.mode };
        config.redact_with(&options.redactor);
        Ok((config, sources))
    }
}

pub async fn run(args: ServeArgs, options: &Options) -> anyhow::Result<Exit> {
    telemetry::init_logging(&options.redactor);
    let mut stop = StopSignals::new()?;
    let (linger, own_options) = (args.linger, options.clone());
    let mut watcher = reload::ConfigWatcher::new(options.config_file(), move || args.read(&own_options))?;
    let (config, sources) = watcher.first_reading().await?;
    let served = services::with_store(&config, async |store| {
        let linger = linger.map(|linger| linger.0).or(store.is_shared().then_some(LINGER)).unwrap_or_default();
        serve(config.clone(), sources, store, watcher, (&mut stop, linger)).await
    });
    served.await.map(|()| Exit::Fine)
}

async fn serve(
    config: Config,
    sources: Sources,
    store: &Store,
    watcher: reload::ConfigWatcher,
    (stop, linger): (&mut StopSignals, Duration),
) -> anyhow::Result<()> {
    let state = config.state_dir()?;
    let listener = Listener::new(bind(&config.listen).await.context("listen")?, ListenerKind::Agents, &config)?;
    let admin = AdminListener::bind(&config).await?;
    let address = listener.local_addr()?;
    let is_trial = config.file.is_none();
    let settings = GateSettings {
        exposed: !address.ip().is_loopback(),
        announces: is_trial || std::io::stderr().is_terminal(),
        server_egress: toolgate_gateway::egress::server_egress,
    };
    let gate = Gate::open(config, sources, store.clone(), settings).await?;
    // A log may be read by others, so only a terminal gets a link that signs in.
    let link = std::io::stderr().is_terminal().then(toolgate_console::OneTimeLink::generate);
    let invitation = link.as_ref().map(|link| link.url(&admin.console));
    let (admin_scheme, admin_address) = (admin.listener.scheme(), admin.listener.local_addr()?);
    let (stopping, listeners) = (CancellationToken::new(), TaskTracker::new());
    admin.start(&gate, link, &listeners, &stopping)?;
    let (listen, admin) = (url_of(listener.scheme(), address), url_of(admin_scheme, admin_address));
    Addresses { listen: Some(listen), admin, project: listener.project.clone() }.publish(&state)?;
    eprintln!("listening on {}://{address}", listener.scheme());
    eprintln!("admin on {admin_scheme}://{admin_address}");
    if let Some(url) = invitation {
        eprintln!("console on {url} (this link signs in once)");
    }

    listeners.spawn(api::serve(listener, gate.clone(), stopping.clone()));
    listeners.close();
    let announce = async {
        gate.await_servers().await?;
        super::allocator::return_soon();
        trial::describe(&gate, address, &state).await
    };
    let watch = async { tokio::try_join!(announce, watcher.follow(&gate, || ()), gate.keep_tidy()) };
    let ended = tokio::select! {
        failed = watch => failed.map(drop),
        () = stop.next() => Ok(()),
    };
    gate.leave();
    if ended.is_ok() && !linger.is_zero() {
        tracing::info!("no longer ready, and serving for another {}", Period(linger));
        let _ = tokio::time::timeout(linger, stop.next()).await;
    }
    stopping.cancel();
    tokio::select! {
        () = listeners.wait() => {}
        () = tokio::time::sleep(GRACE) => tracing::warn!("ending the calls that are still running"),
        () = stop.next() => {}
    }
    // Ending the servers fails the calls that are left, which are then recorded and answered.
    gate.shutdown().await;
    let _ = tokio::time::timeout(Duration::from_secs(1), listeners.wait()).await;
    ended
}

/// The URL under which this machine reaches a listener.
fn url_of(scheme: &str, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("{scheme}://{address}")
}

/// The signals that ask the gateway to shut down.
struct StopSignals([Signal; 2]);

impl StopSignals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
