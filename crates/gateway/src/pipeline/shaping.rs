//! Shapes a call without blocking the runtime on the disk.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use toolgate_core::call::{Call, Code, Effect, Refusal};
use toolgate_core::paths::{Disk, Links};
use toolgate_core::policy::Shaped;

use super::Gate;
use super::snapshot::Snapshot;

/// Well below Tokio's 512 blocking threads, which the store and the console need too.
const MAX_THREADS: usize = 128;
const MAX_THREADS_PER_AGENT: usize = 4;

/// The blocking threads that shaping may use.
pub(super) struct DiskThreads {
    all: Arc<Semaphore>,
    /// Only agents with a call that runs or waits have an entry that is alive.
    by_agent: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Gate {
    /// Most calls are shaped at once, from the kernel's cache of names. The others wait for a thread.
    pub(super) async fn shape(&self, snapshot: &Arc<Snapshot>, call: &Call) -> Shaped {
        if let Some(stop) = self.ledger.until_stopped(&call.caller, Effect::Read).now_or_never() {
            return snapshot.shape_refused(call, stop);
        }
        let effect = {
            let disk = Disk::cached();
            let shaped = snapshot.shape_with(call, Links::OnDisk(&disk));
            if !disk.would_block() {
                return shaped;
            }
            shaped.effect
        };
        let shaped = Box::pin(async {
            tokio::select! {
                biased;
                stop = self.ledger.until_stopped(&call.caller, effect) => Err(stop),
                shaped = self.disk_threads.shape(snapshot, call) => shaped.ok_or_else(|| {
                    Refusal::new(Code::InvalidArguments, "The gateway failed while it looked up this call's paths.")
                }),
            }
        });
        shaped.await.unwrap_or_else(|refusal| snapshot.shape_refused(call, refusal))
    }

    /// For a call that has run already. Its labels must reach the real paths even if its agent is stopped by now.
    pub(super) async fn shape_settled(&self, snapshot: &Arc<Snapshot>, call: &Call) -> Shaped {
        self.disk_threads.shape(snapshot, call).await.unwrap_or_else(|| snapshot.shape_with(call, Links::AsText))
    }
}

impl DiskThreads {
    pub fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(MAX_THREADS)), by_agent: Mutex::default() }
    }

    async fn shape(&self, snapshot: &Arc<Snapshot>, call: &Call) -> Option<Shaped> {
        let own = self.of_agent(&call.caller.root().id).acquire_owned().await.ok()?;
        let shared = self.all.clone().acquire_owned().await.ok()?;
        let (snapshot, call) = (snapshot.clone(), call.clone());
        let work = move || {
            // The thread keeps the permits, so that a caller who hangs up does not get them back early.
            let _permits = (own, shared);
            snapshot.shape_with(&call, Links::OnDisk(&Disk::blocking()))
        };
        tokio::task::spawn_blocking(work).await.ok()
    }

    fn of_agent(&self, agent: &str) -> Arc<Semaphore> {
        let mut by_agent = self.by_agent.lock();
        if let Some(threads) = by_agent.get(agent).and_then(Weak::upgrade) {
            return threads;
        }
        by_agent.retain(|_, threads| threads.strong_count() > 0);
        let threads = Arc::new(Semaphore::new(MAX_THREADS_PER_AGENT));
        by_agent.insert(agent.to_owned(), Arc::downgrade(&threads));
        threads
    }
}

impl Snapshot {
    fn shape_with(&self, call: &Call, links: Links<'_>) -> Shaped {
        let offer = self.servers.get(&call.server).and_then(|served| served.offer.as_deref());
        self.rulebook.shape(call, offer, links)
    }

    /// Enough for the journal. Its paths have not been looked up, so it is refused even if a stop is lifted meanwhile.
    fn shape_refused(&self, call: &Call, refusal: Refusal) -> Shaped {
        let mut shaped = self.shape_with(call, Links::AsText);
        shaped.faults.insert(0, refusal);
        shaped.names_own_files = true;
        shaped
    }
}
