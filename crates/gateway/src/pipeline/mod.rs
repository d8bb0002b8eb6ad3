//! The one path that every call takes, and the rules and servers that it runs on. Start reading in `path.rs`.

mod accounts;
mod admit;
mod alerts;
mod answer;
mod careful;
mod decide_only;
mod execute;
mod extra_inputs;
mod grants;
mod history;
mod hold;
mod hook_workspaces;
mod late_reports;
mod link;
mod lists;
mod path;
mod pinning;
mod playbook;
mod refused_reload;
mod settle;
mod shape;
mod snapshot;
mod streamed;
mod unreported;
mod view;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use answer::Answer;
use arc_swap::ArcSwap;
pub(crate) use careful::WriteRemarks;
pub(crate) use decide_only::OutcomeReport;
use futures_util::future::join_all;
use history::RulesHistory;
pub use hold::HoldNotice;
use http::HeaderMap;
pub use pinning::{list_tools, list_tools_once};
pub(crate) use refused_reload::RefusedReload;
use shape::DiskThreads;
pub use snapshot::settings_faults;
use snapshot::{RulebookInputs, Snapshot};
pub(crate) use streamed::{EarlyRefusal, StreamedCall, UploadScanner};
use tokio::sync::{Mutex, broadcast};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_core::call::{Caller, Refusal};
use toolgate_core::config::Config;
use toolgate_core::policy::{Rulebook, Sources};
use toolgate_core::redact::Redactor;
use toolgate_store::Store;
pub(crate) use unreported::Reference;
use unreported::UnreportedCalls;

pub(crate) use crate::identity::Rejection;
use crate::identity::{Credentials, SealKeys};
use crate::ledger::Ledger;
use crate::mcp::{ListKind, ServerChange};
use crate::telemetry::metrics;

/// How long the servers have to list their tools before the gateway is ready without them.
const FIRST_ANSWER: Duration = Duration::from_secs(15);

/// The running gateway: the rules, the servers and the ledger that every call passes.
pub struct Gate {
    /// What calls run on. Each call keeps the one that it started with, so a reload drops none.
    snapshot: ArcSwap<Snapshot>,
    /// Held by whoever makes the next snapshot.
    inputs: Mutex<RulebookInputs>,
    ledger: Arc<Ledger>,
    unreported: UnreportedCalls,
    hook_workspaces: hook_workspaces::HookWorkspaces,
    late_reports: late_reports::LateReports,
    key_locks: Arc<careful::KeyLocks>,
    disk_threads: DiskThreads,
    store: Store,
    /// That of the first config, which every later one shares.
    redactor: Redactor,
    history: RulesHistory,
    alerts: Arc<alerts::Alerts>,
    refused_reload: parking_lot::Mutex<Option<RefusedReload>>,
    seals: SealKeys,
    changes: broadcast::Sender<(Arc<str>, ServerChange)>,
    /// One for each server, which ends it when it is no longer needed.
    link_workers: TaskTracker,
    settings: GateSettings,
    started: AtomicBool,
    is_leaving: AtomicBool,
    /// Ends the waits of held calls.
    closing: CancellationToken,
}

/// The gate's settings that stay the same across reloads.
#[derive(Debug, Clone, Copy)]
pub struct GateSettings {
    /// Whether other machines can connect, which they may only do with credentials.
    pub exposed: bool,
    /// Whether each decision is logged.
    pub announces: bool,
    pub server_egress: crate::sandbox::ServerEgressFactory,
}

impl Gate {
    /// Compiles the rules and starts the servers, without waiting for them.
    pub async fn open(
        config: Config,
        sources: Sources,
        store: Store,
        settings: GateSettings,
    ) -> anyhow::Result<Arc<Self>> {
        let inputs = RulebookInputs::load(config, sources, &store).await?;
        let snapshot = Snapshot::build(inputs.compile().await?, None, settings)?;
        let alerts = alerts::Alerts::watching(&store);
        alerts.replace(&snapshot.alerts);
        let ledger = Ledger::open(store.clone(), &inputs.config).await?;
        let history = RulesHistory::open(&store).await?;
        history.record("start", &snapshot.rulebook, &inputs.sources);
        let gate = Arc::new(Self {
            history,
            alerts,
            redactor: inputs.config.redactor.clone(),
            refused_reload: parking_lot::Mutex::default(),
            seals: SealKeys::new(store.clone()),
            snapshot: ArcSwap::from_pointee(snapshot),
            inputs: Mutex::new(inputs),
            ledger,
            unreported: UnreportedCalls::new(&store),
            store,
            hook_workspaces: Default::default(),
            late_reports: Default::default(),
            key_locks: Arc::default(),
            disk_threads: DiskThreads::new(),
            changes: broadcast::channel(1024).0,
            link_workers: TaskTracker::new(),
            settings,
            started: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
            closing: CancellationToken::new(),
        });
        gate.share_store(&gate.snapshot.load_full()).await;
        gate.keep_new_links();
        Ok(gate)
    }

    /// Waits a bounded time for every server's tools. It fails when the policies do not fit tools that were first seen.
    pub async fn await_servers(&self) -> anyhow::Result<()> {
        let snapshot = self.snapshot.load_full();
        join_all(snapshot.servers.values().map(|served| timeout(FIRST_ANSWER, served.link.first_answer()))).await;
        if let Some(faults) = self.inputs.lock().await.policy_mismatches.values().next() {
            return Err(faults.clone().into());
        }
        self.started.store(true, Ordering::Release);
        Ok(())
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.started.load(Ordering::Acquire) && self.store.is_healthy() && !self.is_leaving()
    }

    /// From now on it is not ready, though it still serves.
    pub fn leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    pub fn config(&self) -> Arc<Config> {
        self.snapshot.load().rulebook.config().clone()
    }

    pub fn rulebook(&self) -> Arc<Rulebook> {
        self.snapshot.load().rulebook.clone()
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub fn credentials(&self) -> Arc<Credentials> {
        self.snapshot.load().credentials.clone()
    }

    pub(crate) fn seals(&self) -> &SealKeys {
        &self.seals
    }

    pub(crate) async fn identify(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Rejection> {
        self.credentials().caller(headers, &self.seals).await.inspect_err(|_| metrics::unauthenticated())
    }

    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.ledger
    }

    /// Records a new sub-agent, and gives the epoch that its credential ends with.
    pub async fn delegate(&self, child: &Caller, expires: jiff::Timestamp) -> Result<u64, Refusal> {
        self.ledger.delegate(&self.rulebook(), child, expires).await
    }

    /// Forgets what has been quiet for long, for as long as it is polled.
    pub async fn keep_tidy(&self) -> anyhow::Result<()> {
        loop {
            let config = self.config();
            let pause = config.runs.keep.0.clamp(Duration::from_secs(1), Duration::from_secs(600));
            // While the store is away, they stay until the next time.
            let _ = self.ledger.sweep(&config).await;
            sleep(pause).await;
        }
    }

    /// The changes that callers are told of, by server. A list may also change through a reload.
    pub fn changes(&self) -> broadcast::Receiver<(Arc<str>, ServerChange)> {
        self.changes.subscribe()
    }

    pub(crate) fn end_session(&self, session: &str) {
        self.snapshot.load().servers.values().for_each(|served| served.link.upstream.end_session(session));
    }

    pub(crate) fn roots_changed(&self, session: &str) {
        self.snapshot.load().servers.values().for_each(|served| served.link.upstream.roots_changed(session));
    }

    /// Ends every server.
    pub async fn shutdown(&self) {
        let _no_reload = self.inputs.lock().await;
        self.unreported.shut_down();
        self.snapshot.load().servers.values().for_each(|served| served.link.retire());
        self.link_workers.close();
        self.link_workers.wait().await;
        self.alerts.shut_down().await;
    }

    /// Clients list again, and their subscriptions are judged again.
    fn tell_of_new_lists(&self, server: &Arc<str>) {
        for list in [ListKind::Tools, ListKind::Prompts, ListKind::Resources] {
            self.tell(server, ServerChange::List(list));
        }
    }

    fn tell(&self, server: &Arc<str>, change: ServerChange) {
        // It fails only when nobody listens.
        let _ = self.changes.send((server.clone(), change));
    }
}
