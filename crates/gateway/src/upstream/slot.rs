//! Keeping one connection open: it is made when needed, and made again with back-off when it ends.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::fault::Fault;
use super::handshake::{self, ConnectionOptions};
use super::setup::ServerSetup;
use super::watch::{self, WatchTable};
use crate::mcp::ServerChange;
use crate::telemetry::metrics;

/// A connection that lasts this long wipes out the failures before it.
const STEADY: Duration = Duration::from_secs(10);

/// A call waits for a restart that is due this soon, and fails at once otherwise.
const WORTH_WAITING: Duration = Duration::from_secs(2);

/// A new connection, or the reason why it could not be opened.
type OpenResult = Result<Arc<Connection>, Fault>;

/// The holder of one connection, which opens it when needed and again after it ends.
pub(crate) struct ConnectionSlot {
    pub setup: Arc<ServerSetup>,
    pub watches: WatchTable,
    pub ended: CancellationToken,
    options: Mutex<ConnectionOptions>,
    /// Whether lists come from here, so that it must stay connected to hear of changes.
    is_common: bool,
    current: ArcSwapOption<Connection>,
    state: Mutex<SlotState>,
}

/// A slot's current attempt to connect, and its recent failures.
#[derive(Default)]
struct SlotState {
    opening: Option<Shared<BoxFuture<'static, OpenResult>>>,
    failures: u32,
    /// The last failure, and when to try again.
    last_failure: Option<(Fault, Instant)>,
}

impl ConnectionSlot {
    pub(crate) fn new(setup: &Arc<ServerSetup>, options: ConnectionOptions, is_common: bool) -> Arc<Self> {
        Arc::new(Self {
            setup: Arc::clone(setup),
            watches: WatchTable::default(),
            ended: setup.stopping.child_token(),
            options: Mutex::new(options),
            is_common,
            current: ArcSwapOption::empty(),
            state: Mutex::default(),
        })
    }

    /// Applies to connections that are made from now on.
    pub(crate) fn try_legacy_first(&self, legacy_first: bool) {
        self.options.lock().legacy_first = legacy_first;
    }

    pub(crate) fn tries_legacy_first(&self) -> bool {
        self.options.lock().legacy_first
    }

    pub(crate) fn current(&self) -> Option<Arc<Connection>> {
        self.current.load_full().filter(|connection| !connection.closed.is_cancelled())
    }

    pub(crate) async fn connection(self: &Arc<Self>) -> OpenResult {
        match self.current() {
            Some(connection) => Ok(connection),
            None => self.opening()?.await,
        }
    }

    /// The one attempt that all who wait share. It is a task, so that it outlasts an impatient caller.
    fn opening(self: &Arc<Self>) -> Result<Shared<BoxFuture<'static, OpenResult>>, Fault> {
        let mut state = self.state.lock();
        if let Some(opening) = &state.opening {
            return Ok(opening.clone());
        }
        if let Some(connection) = self.current() {
            return Ok(std::future::ready(Ok(connection)).boxed().shared());
        }
        // A child is costly to start. An HTTP server is tried whenever it is wanted.
        let last_failure = state.last_failure.as_ref().filter(|_| !self.setup.is_http());
        if let Some((fault, until)) = last_failure.filter(|(_, until)| *until > Instant::now() + WORTH_WAITING) {
            let seconds = until.duration_since(Instant::now()).as_secs();
            return Err(Fault::Failed(format!("{fault}, and is started again in {seconds} s")));
        }
        let task = tokio::spawn(Arc::clone(self).open(last_failure.map_or_else(Instant::now, |(_, until)| *until)));
        let opening = task.map(|opened| opened.unwrap_or_else(|_| Err(Fault::failed("was stopped"))));
        Ok(state.opening.insert(opening.boxed().shared()).clone())
    }

    fn open(self: Arc<Self>, not_before: Instant) -> BoxFuture<'static, OpenResult> {
        Box::pin(async move {
            let limit = self.setup.start_timeout;
            let attempt = async {
                sleep_until(not_before).await;
                let options = self.options.lock().clone();
                let opened = timeout(limit, handshake::open(&self.setup, &options, &self.ended)).await;
                let connection = opened.unwrap_or(Err(Fault::Timeout(limit)))?;
                if self.is_common {
                    watch::follow_lists(&connection).await;
                }
                Ok(connection)
            };
            let opened = self.ended.run_until_cancelled(attempt).await.unwrap_or(Err(Fault::failed("was stopped")));

            let mut state = self.state.lock();
            state.opening = None;
            match &opened {
                Ok(connection) => {
                    self.current.store(Some(Arc::clone(connection)));
                    tokio::spawn(Arc::clone(&self).outlive(Arc::clone(connection)));
                }
                Err(fault) => state.fail(fault.clone()),
            }
            opened
        })
    }

    /// Notes how a connection ended, and replaces the common one.
    async fn outlive(self: Arc<Self>, connection: Arc<Connection>) {
        let since = Instant::now();
        if self.is_common {
            self.setup.announce(ServerChange::Connected);
        }
        connection.closed.cancelled().await;
        if !connection.is_modern() {
            metrics::session_ended(metrics::ExchangeSide::Client, since.elapsed());
        }
        if self.ended.is_cancelled() {
            return;
        }
        let name = &self.setup.name;
        match connection.cause() {
            Fault::SessionLost => tracing::info!("server `{name}` has forgotten its session"),
            Fault::Replaced => tracing::info!("server `{name}` is started again for a legacy client"),
            cause => tracing::warn!("server `{name}` {cause}"),
        }
        {
            let mut state = self.state.lock();
            if since.elapsed() > STEADY {
                state.failures = 0;
            }
            state.fail(connection.cause());
        }
        drop(connection);
        if self.is_common {
            self.reconnected().await;
        }
    }

    /// Tries until there is a connection, or the slot has ended.
    pub(crate) async fn reconnected(self: &Arc<Self>) -> Option<Arc<Connection>> {
        loop {
            let until = self.state.lock().last_failure.as_ref().map_or_else(Instant::now, |(_, until)| *until);
            self.ended.run_until_cancelled(sleep_until(until)).await?;
            if let Ok(connection) = self.connection().await {
                return Some(connection);
            }
        }
    }
}

impl SlotState {
    fn fail(&mut self, fault: Fault) {
        self.last_failure = Some((fault, Instant::now() + back_off(self.failures)));
        self.failures = self.failures.saturating_add(1);
    }
}

/// 0.1 s, doubled for each earlier failure in a row, up to 30 s.
pub(crate) fn back_off(failures: u32) -> Duration {
    Duration::from_millis(100 << failures.min(9)).min(Duration::from_secs(30))
}
