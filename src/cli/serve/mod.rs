//! `toolgate serve`.

pub mod dry_run;
mod open_files;
mod reload;
mod trial;

use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_core::call::Mode;
use toolgate_core::config::{Config, Period, Text};
use toolgate_core::policy::Sources;
use toolgate_gateway::api;
use toolgate_gateway::identity::tls::{Listener, ListenerKind};
use toolgate_gateway::pipeline::{Gate, GateSettings};
use toolgate_gateway::telemetry::{self, Telemetry};
use toolgate_store::{Signer, Store, StoreLocation, Upkeep};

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
    let mut watcher = reload::ConfigWatcher::new(args.clone(), options.clone())?;
    let (config, sources) = watcher.first_reading().await?;
    let state = config.state_dir()?;
    let store = Store::open(StoreLocation::of(&config)?).await?;
    let served = async {
        let key = config.journal.signing_key.as_ref().map(Text::resolve).transpose().context("journal.signing_key")?;
        let signer = Signer::open(&state, key.map(|key| config.base.join(key)).as_deref())?;
        let upkeep = Upkeep::new(store.clone(), signer, config.journal.clone());
        let telemetry = Telemetry::start(&config, store.clone()).await?;
        let linger = args.linger.map(|linger| linger.0).or(store.is_shared().then_some(LINGER)).unwrap_or_default();
        let served = tokio::select! {
            served = serve(config, sources, &store, watcher, (&mut stop, linger)) => served,
            () = upkeep.run(|| telemetry.exported()) => Ok(()),
        };
        upkeep.checkpoint();
        telemetry.shutdown().await;
        served
    };
    let served = served.await;
    store.close().await;
    served.and(store.ensure_written()).map(|()| Exit::Fine)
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
    let admin_listener =
        Listener::new(bind_admin(&config).await.context("admin.listen")?, ListenerKind::Admin, &config)?;
    let admin_token = toolgate_console::token(&config, &state)?;
    let address = listener.local_addr()?;
    let is_trial = config.file.is_none();
    let settings =
        GateSettings { exposed: !address.ip().is_loopback(), announces: is_trial || std::io::stderr().is_terminal() };
    let gate = Gate::open(config, sources, store.clone(), settings).await?;
    let console = console_url(&gate.config(), &admin_listener)?;
    // A log may be read by others, so only a terminal gets a link that signs in.
    let link = std::io::stderr().is_terminal().then(toolgate_console::OneTimeLink::generate);
    let invitation = link.as_ref().map(|link| link.url(&console));
    let admin_router = toolgate_console::router(&admin_token, &gate, link)?;
    publish_addresses(&state, &listener, &admin_listener)?;
    if let Some(url) = invitation {
        eprintln!("console on {url} (this link signs in once)");
    }

    let stopping = CancellationToken::new();
    let listeners = TaskTracker::new();
    listeners.spawn(gate.attend_approvals(console, stopping.clone()));
    listeners.spawn(api::serve(listener, gate.clone(), stopping.clone()));
    listeners.spawn(api::listen(admin_listener, admin_router, stopping.clone())?);
    listeners.close();
    let announce = async {
        gate.await_servers().await?;
        super::allocator::return_soon();
        trial::describe(&gate, address, &state).await
    };
    let watch = async { tokio::try_join!(announce, watcher.follow(&gate), gate.keep_tidy()) };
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

async fn bind(address: &Text) -> anyhow::Result<TcpListener> {
    let address = address.resolve()?;
    TcpListener::bind(&address).await.with_context(|| format!("cannot listen on {address}"))
}

async fn bind_admin(config: &Config) -> anyhow::Result<TcpListener> {
    match &config.admin.listen {
        Some(address) => bind(address).await,
        None => match TcpListener::bind("127.0.0.1:8421").await {
            Ok(listener) => Ok(listener),
            Err(_) => bind(&Text::literal("127.0.0.1:0")).await,
        },
    }
}

fn publish_addresses(state: &Path, listen: &Listener, admin: &Listener) -> anyhow::Result<()> {
    let url = |listener: &Listener| listener.local_addr().map(|address| url_of(listener.scheme(), address));
    Addresses { listen: url(listen)?, admin: url(admin)?, project: listen.project.clone() }.publish(state)?;
    eprintln!("listening on {}://{}", listen.scheme(), listen.local_addr()?);
    eprintln!("admin on {}://{}", admin.scheme(), admin.local_addr()?);
    Ok(())
}

/// Where people open the console. Passkeys need a name, so this machine is `localhost`.
fn console_url(config: &Config, admin: &Listener) -> anyhow::Result<url::Url> {
    let (scheme, address) = (admin.scheme(), admin.local_addr()?);
    let ip = address.ip();
    let url = match &config.admin.url {
        Some(url) => url.resolve()?,
        None if ip.is_loopback() || ip.is_unspecified() => format!("{scheme}://localhost:{}", address.port()),
        None => url_of(scheme, address),
    };
    url.parse().context("`admin.url` must be a URL")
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
