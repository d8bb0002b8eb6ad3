//! Reports that arrive while the shared store is away.
//!
//! The harness has given the result to its model already, and a hook does not report twice. So the replica keeps the
//! report and tries again, until the run has learnt from it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;
use toolgate_core::call::{Caller, Code, Refusal};
use toolgate_core::policy::state::PoolUsage;
use toolgate_store::Unavailable;

use super::Gate;
use super::decide_only::{PendingReport, SettleResult};
use crate::ledger::journal_unavailable;

/// The size of the results that are kept for one agent and user. Each report counts for at least `LEAST_WEIGHT`.
const MAX_WEIGHT: usize = 64 << 20;
const LEAST_WEIGHT: usize = 16 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// How long a call waits for the late reports of its agent and user, once the store is back.
const CALL_PATIENCE: Duration = Duration::from_secs(2);

/// The memory that each agent and user takes with reports that wait for the store.
#[derive(Default)]
pub(super) struct LateReports(Mutex<PoolUsage>);

impl Gate {
    /// Gives the outcome of the first try. That is made in a task, so a caller who leaves meanwhile loses nothing.
    pub(super) async fn settle_or_retry(self: &Arc<Self>, mut report: PendingReport) -> SettleResult {
        // A lone gateway's run learns in memory, even if the disk then fails.
        if !self.store.is_shared() {
            return self.settle_report(&mut report).await;
        }
        let (gate, (first_try, outcome)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let settled = gate.settle_report(&mut report).await;
            let (owner, weight) = (report.caller.own_run(), report.result.bytes().len().max(LEAST_WEIGHT));
            let is_kept = has_failed(&settled) && gate.late_reports.reserve(&owner, weight);
            let _ = first_try.send(settled);
            if is_kept {
                gate.retry(report).await;
                gate.late_reports.0.lock().remove(&owner, weight);
            }
        });
        outcome.await.unwrap_or_else(|_| Some(Err(journal_unavailable(Unavailable))))
    }

    async fn retry(&self, mut report: PendingReport) {
        while !self.closing.is_cancelled() {
            sleep(RETRY_AFTER).await;
            if self.store.is_healthy() && !has_failed(&self.settle_report(&mut report).await) {
                return;
            }
        }
    }

    /// Keeps a call from being decided in a run that has yet to learn from a report.
    pub(super) async fn await_late_reports(&self, caller: &Caller) -> Result<(), Refusal> {
        if !self.store.is_shared() || self.late_reports.0.lock().total() == 0 {
            return Ok(());
        }
        let (owner, started) = (caller.own_run(), Instant::now());
        while self.late_reports.0.lock().held_by(&owner).1 > 0 {
            if !self.store.is_healthy() || started.elapsed() > CALL_PATIENCE {
                return Err(journal_unavailable(Unavailable));
            }
            sleep(RETRY_AFTER).await;
        }
        Ok(())
    }
}

impl LateReports {
    fn reserve(&self, owner: &str, weight: usize) -> bool {
        let mut weights = self.0.lock();
        let has_room = weights.has_room(owner, MAX_WEIGHT);
        if has_room {
            weights.add(owner, weight);
        }
        has_room
    }
}

fn has_failed(settled: &SettleResult) -> bool {
    matches!(settled, Some(Err(refusal)) if refusal.code == Code::JournalUnavailable)
}
