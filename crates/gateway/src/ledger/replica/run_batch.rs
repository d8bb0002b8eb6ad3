//! Runs a batch from start to end: lock the rows, fetch what has changed, let the members work, commit.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::oneshot;
use toolgate_core::call::{Event, EventDetail, Executed};
use toolgate_store::{CachedVersion, Entry, RowChanges, Unavailable};

use super::batch::{Batch, BatchGrant};
use super::lock_queue::{BatchPlan, LockMode};
use super::versions::Freshness;
use super::{LockKey, Replica};
use crate::ledger::Ledger;

const MAX_READS: usize = 4;

/// The lock keys whose changes were asked for, by name, each with the version that memory had.
type AskedVersions<'a> = HashMap<String, (&'a LockKey, Option<i64>)>;

/// A batch that has started. Dropping it frees its lock keys.
struct RunningBatch<'a> {
    ledger: &'a Ledger,
    replica: &'a Replica,
    access: LockMode,
    batch: Arc<Batch>,
    /// Whether memory may hold changes that the store lacks.
    is_ahead: bool,
}

pub(crate) async fn run(ledger: Arc<Ledger>, BatchPlan { access, keys, senders }: BatchPlan) {
    let Some(replica) = &ledger.replica else { return };
    let mut running = RunningBatch { ledger: &ledger, replica, access, batch: Batch::new(keys), is_ahead: false };
    let outcome = match access {
        LockMode::Read => running.read(senders).await,
        LockMode::Write => running.write(senders).await,
    };
    if outcome.is_ok() {
        running.batch.set_outcome(outcome);
    }
}

impl RunningBatch<'_> {
    async fn read(&self, senders: Vec<oneshot::Sender<BatchGrant>>) -> Result<(), Unavailable> {
        self.catch_up(self.ask(self.batch.keys.iter().chain(&LockKey::COMMON))).await?;
        self.batch.collect_entries(senders).await.map(drop)
    }

    async fn write(&mut self, senders: Vec<oneshot::Sender<BatchGrant>>) -> Result<(), Unavailable> {
        // Requests that were queued before the store failed should not each wait to find that out.
        if !self.ledger.store.is_healthy() {
            return Err(Unavailable);
        }
        let (batch, common) = (self.batch.clone(), LockKey::COMMON);
        let asked = self.ask(batch.keys.iter().chain(&common));
        let (locked, read) = (known(&asked, |key| !key.is_common()), known(&asked, LockKey::is_common));
        let (transaction, changes) = self.replica.rows.begin(&locked, &read).await?;
        self.catch_up(self.absorb(asked.clone(), changes)?).await?;

        self.is_ahead = true;
        let entries = batch.collect_entries(senders).await?;
        let ends = ends_in(&entries);
        let committed = transaction.commit(entries).await.inspect_err(|_| self.ledger.store.settle(ends))?;
        let mut versions = self.replica.versions.lock();
        for (name, version) in committed {
            // Others may have written under a common key in between, so its rows are fetched again.
            if let Some((key, _)) = asked.get(&name).filter(|(key, _)| !key.is_common()) {
                versions.set(key, version);
            }
        }
        self.is_ahead = false;
        Ok(())
    }

    fn ask<'a>(&self, keys: impl Iterator<Item = &'a LockKey>) -> AskedVersions<'a> {
        let mut versions = self.replica.versions.lock();
        keys.map(|key| (key.name(), (key, versions.version(key)))).collect()
    }

    async fn catch_up(&self, mut asked: AskedVersions<'_>) -> Result<(), Unavailable> {
        for _ in 0..MAX_READS {
            if !asked.is_empty() {
                let changes = self.replica.rows.read(&known(&asked, |_| true)).await?;
                asked = self.absorb(asked, changes)?;
            }
        }
        if asked.is_empty() { Ok(()) } else { Err(Unavailable) }
    }

    /// Applies the changes to memory, and returns what has to be asked for again.
    fn absorb<'a>(&self, mut asked: AskedVersions<'a>, all: Vec<RowChanges>) -> Result<AskedVersions<'a>, Unavailable> {
        let mut versions = self.replica.versions.lock();
        for changes in all {
            let Some((key, since)) = asked.remove(&changes.lock_key) else { continue };
            match versions.compare(key, since, &changes) {
                Freshness::Current => {}
                Freshness::AskAgain => drop(asked.insert(changes.lock_key, (key, versions.version(key)))),
                Freshness::Newer => {
                    if let Err(error) = self.ledger.absorb(key, changes.is_whole, &changes.rows) {
                        tracing::error!("{error:#}");
                        versions.invalidate(key);
                        return Err(Unavailable);
                    }
                    versions.set(key, changes.version);
                }
            }
            if let LockKey::WarmUp(agent) = key
                && versions.version(key).is_some()
                && let Some(novice) = self.ledger.shared.lock().warm_ups.get(agent)
            {
                versions.stored_reads.insert(agent.clone(), novice.reads);
            }
        }
        Ok(asked)
    }
}

impl Drop for RunningBatch<'_> {
    fn drop(&mut self) {
        let mut queue = self.replica.queue.lock();
        let mut versions = self.replica.versions.lock();
        if self.is_ahead {
            // A run can stop itself in any step.
            self.batch.keys.iter().chain([&LockKey::Control]).for_each(|key| versions.invalidate(key));
        }
        for key in versions.evict(|key| queue.is_busy(key)) {
            // With no rows there is none that cannot be read.
            let _ = self.ledger.absorb(&key, true, &[]);
        }
        let next = queue.leave(self.access, &self.batch.keys);
        drop((versions, queue));
        self.batch.set_outcome(Err(Unavailable));
        self.replica.start(next);
    }
}

/// The cached versions of the keys that fit, in the order in which all replicas take locks.
fn known(asked: &AskedVersions<'_>, fits: impl Fn(&LockKey) -> bool) -> Vec<CachedVersion> {
    let fitting = asked.iter().filter(|(_, (key, _))| fits(key));
    let mut known: Vec<_> =
        fitting.map(|(name, (_, version))| CachedVersion { lock_key: name.clone(), version: *version }).collect();
    known.sort_unstable_by(|one, other| one.lock_key.cmp(&other.lock_key));
    known
}

/// The calls that these entries end. They have run whether or not the commit succeeds, but their runs learn nothing.
fn ends_in(entries: &[Entry]) -> Entry {
    let mut events = Vec::new();
    for event in entries.iter().flat_map(|entry| &entry.events) {
        if let EventDetail::Executed(executed) = &event.detail {
            let detail = EventDetail::Executed(Executed { labels: Vec::new(), ..executed.clone() });
            events.push(Event { time: event.time, about: event.about.clone(), detail });
        }
    }
    Entry { events, ..Entry::default() }
}
