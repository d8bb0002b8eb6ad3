//! A batch while it holds its locks. Each member makes its change in its own task, and all are committed together.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, timeout};
use toolgate_store::{Entry, Unavailable};

use super::LockKey;
use crate::ledger::OpenCall;

/// A call whose client has stopped reading is not polled. It loses its place after this long, and asks again later.
const MEMBER_TIMEOUT: Duration = Duration::from_millis(50);
/// Well below the time after which the database takes a replica for frozen.
const BATCH_TIMEOUT: Duration = Duration::from_millis(500);

/// The changes that share one database transaction.
pub(crate) struct Batch {
    pub keys: HashSet<LockKey>,
    state: Mutex<BatchState>,
    /// Told when nobody is left to wait for.
    emptied: Notify,
    outcome: watch::Sender<Option<Result<(), Unavailable>>>,
}

#[derive(Default)]
struct BatchState {
    pending_grants: usize,
    live_guards: usize,
    is_closed: bool,
    /// A member panicked half way, so memory holds changes that no entry has.
    has_panicked: bool,
    entries: Vec<Entry>,
    /// Calls that were cancelled before the commit. Their end is recorded after it, when the batch is dropped.
    abandoned: Vec<OpenCall>,
}

impl Batch {
    pub(crate) fn new(keys: HashSet<LockKey>) -> Arc<Self> {
        Arc::new(Self { keys, state: Mutex::default(), emptied: Notify::new(), outcome: watch::Sender::new(None) })
    }

    /// Sends each member its grant, waits for them, and returns their entries in order.
    pub(crate) async fn collect_entries(
        self: &Arc<Self>,
        senders: Vec<oneshot::Sender<BatchGrant>>,
    ) -> Result<Vec<Entry>, Unavailable> {
        let (began, mut awaited) = (Instant::now(), senders.len());
        self.state.lock().pending_grants = awaited;
        for sender in senders {
            let _ = sender.send(BatchGrant(self.clone()));
        }
        loop {
            let _ = timeout(MEMBER_TIMEOUT, self.emptied.notified()).await;
            let mut state = self.state.lock();
            let has_stalled = std::mem::replace(&mut awaited, state.pending_grants) == state.pending_grants;
            state.is_closed |= state.pending_grants == 0 || has_stalled || began.elapsed() > BATCH_TIMEOUT;
            if state.is_closed && state.live_guards == 0 {
                return if state.has_panicked { Err(Unavailable) } else { Ok(std::mem::take(&mut state.entries)) };
            }
        }
    }

    /// Tells the members how the commit went. Only the first call counts.
    pub(crate) fn set_outcome(&self, outcome: Result<(), Unavailable>) {
        self.outcome.send_modify(|known| *known = known.or(Some(outcome)));
    }

    fn update(&self, change: impl FnOnce(&mut BatchState)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.live_guards == 0 && (state.pending_grants == 0 || state.is_closed) {
            self.emptied.notify_one();
        }
    }
}

/// Tells a member that its batch has the locks.
pub(crate) struct BatchGrant(Arc<Batch>);

impl BatchGrant {
    /// `None` when the batch has stopped waiting for this member.
    pub(crate) fn accept(self) -> Option<BatchGuard> {
        let mut state = self.0.state.lock();
        state.live_guards += usize::from(!state.is_closed);
        (!state.is_closed).then(|| BatchGuard(self.0.clone()))
    }
}

impl Drop for BatchGrant {
    fn drop(&mut self) {
        self.0.update(|state| state.pending_grants -= 1);
    }
}

/// A member's hold on the batch. While it lives, memory matches the store. It must not be kept across a wait.
pub(crate) struct BatchGuard(Arc<Batch>);

impl BatchGuard {
    pub(crate) fn has(&self, key: &LockKey) -> bool {
        self.0.keys.contains(key)
    }

    pub(crate) fn write(self, entry: Entry) -> BatchCommit {
        self.0.state.lock().entries.push(entry);
        BatchCommit { batch: self.0.clone(), open: None }
    }
}

impl Drop for BatchGuard {
    fn drop(&mut self) {
        self.0.update(|state| {
            state.live_guards -= 1;
            state.has_panicked |= std::thread::panicking();
        });
    }
}

/// The commit that an entry is part of.
pub(crate) struct BatchCommit {
    batch: Arc<Batch>,
    open: Option<OpenCall>,
}

impl BatchCommit {
    pub(crate) async fn outcome(&self) -> Result<(), Unavailable> {
        let mut outcome = self.batch.outcome.subscribe();
        outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| *outcome).unwrap_or(Err(Unavailable))
    }

    /// Waits with the call that the entry opens, so that a cancelled one is not closed before it is opened.
    pub(crate) async fn opening(mut self, open: OpenCall) -> (Option<OpenCall>, Result<(), Unavailable>) {
        self.open = Some(open);
        let outcome = self.outcome().await;
        (self.open.take(), outcome)
    }
}

impl Drop for BatchCommit {
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            self.batch.state.lock().abandoned.push(open);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_member_that_is_not_polled_loses_its_place_and_the_rest_go_on() {
        let batch = Batch::new(HashSet::new());
        let ((quick, is_quick), (stalled, is_stalled)) = (oneshot::channel(), oneshot::channel());
        let step = async { drop(BatchGrant::accept(is_quick.await.unwrap()).unwrap().write(Entry::default())) };
        let (entries, ()) = tokio::join!(batch.collect_entries(vec![quick, stalled]), step);
        assert_eq!(entries.unwrap().len(), 1);
        assert!(is_stalled.await.unwrap().accept().is_none());
    }
}
