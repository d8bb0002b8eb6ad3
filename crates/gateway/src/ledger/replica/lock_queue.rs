//! The requests that wait for locks, and how they are grouped. No two batches of one replica share a lock key.

use std::collections::{HashSet, VecDeque};

use tokio::sync::oneshot;

use super::LockKey;
use super::batch::BatchGrant;

const MAX_WAITING: usize = 16_384;
const MAX_BATCH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockMode {
    /// In a transaction that holds the locks.
    Write,
    /// It waits for no other replica, so a stop arrives whoever holds a lock.
    Read,
}

/// A change or a read that waits for its batch.
pub(crate) struct LockRequest {
    pub access: LockMode,
    pub keys: Vec<LockKey>,
    /// Dropping it tells the one who waits that the store is unavailable.
    pub sender: oneshot::Sender<BatchGrant>,
}

/// The requests that are to run as one batch.
pub(crate) struct BatchPlan {
    pub access: LockMode,
    pub keys: HashSet<LockKey>,
    pub senders: Vec<oneshot::Sender<BatchGrant>>,
}

#[derive(Default)]
pub(crate) struct LockQueue {
    waiting: VecDeque<LockRequest>,
    busy: HashSet<LockKey>,
    writing: usize,
    reading: usize,
}

impl LockQueue {
    /// Queues a request, and returns the batches that can start now. A request for which there is no room is dropped.
    pub(crate) fn join(&mut self, request: LockRequest) -> Vec<BatchPlan> {
        let could_start = self.has_room(request.access) && !request.keys.iter().any(|key| self.is_busy(key));
        if self.waiting.len() < MAX_WAITING || could_start {
            self.waiting.push_back(request);
        }
        if could_start { self.start() } else { Vec::new() }
    }

    /// Ends a batch, and gives those that can start now.
    pub(crate) fn leave(&mut self, access: LockMode, keys: &HashSet<LockKey>) -> Vec<BatchPlan> {
        self.busy.retain(|key| !keys.contains(key));
        *self.running(access) -= 1;
        self.start()
    }

    pub(crate) fn is_busy(&self, key: &LockKey) -> bool {
        self.busy.contains(key)
    }

    fn running(&mut self, access: LockMode) -> &mut usize {
        if access == LockMode::Write { &mut self.writing } else { &mut self.reading }
    }

    /// Each batch takes a connection.
    fn has_room(&self, access: LockMode) -> bool {
        if access == LockMode::Write { self.writing < 4 } else { self.reading < 2 }
    }

    fn start(&mut self) -> Vec<BatchPlan> {
        std::iter::from_fn(|| self.next(LockMode::Read).or_else(|| self.next(LockMode::Write))).collect()
    }

    fn next(&mut self, access: LockMode) -> Option<BatchPlan> {
        if !self.has_room(access) {
            return None;
        }
        let mut batch = BatchPlan { access, keys: HashSet::new(), senders: Vec::new() };
        // Kept for those who came first, or a request for two keys might never find both free.
        let mut promised = HashSet::new();
        for request in std::mem::take(&mut self.waiting).into_iter().filter(|request| !request.sender.is_closed()) {
            let is_free = !request.keys.iter().any(|key| self.is_busy(key) || promised.contains(key));
            if is_free && request.access == access && batch.senders.len() < MAX_BATCH {
                batch.keys.extend(request.keys);
                batch.senders.push(request.sender);
            } else {
                promised.extend(request.keys.iter().filter(|key| !self.is_busy(key)).cloned());
                self.waiting.push_back(request);
            }
        }
        if batch.senders.is_empty() {
            return None;
        }
        self.busy.extend(batch.keys.iter().cloned());
        *self.running(access) += 1;
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Bench {
        queue: LockQueue,
        waiters: Vec<oneshot::Receiver<BatchGrant>>,
    }

    impl Bench {
        fn join(&mut self, access: LockMode, runs: &[&str]) -> Vec<BatchPlan> {
            let (sender, waiter) = oneshot::channel();
            self.waiters.push(waiter);
            self.queue.join(LockRequest {
                access,
                keys: runs.iter().map(|run| LockKey::Run((*run).to_owned())).collect(),
                sender,
            })
        }

        fn leave(&mut self, batch: &BatchPlan) -> Vec<BatchPlan> {
            self.queue.leave(batch.access, &batch.keys)
        }
    }

    #[test]
    fn calls_of_a_busy_run_go_together_and_hold_up_nobody_else() {
        let mut bench = Bench::default();
        let first = bench.join(LockMode::Write, &["a"]).remove(0);
        assert!((0..31).all(|_| bench.join(LockMode::Write, &["a"]).is_empty()));
        assert_eq!(bench.join(LockMode::Write, &["b"]).len(), 1);
        assert_eq!(bench.join(LockMode::Read, &[]).len(), 1);
        assert_eq!(bench.leave(&first).iter().map(|batch| batch.senders.len()).collect::<Vec<_>>(), [31]);
    }

    #[test]
    fn a_request_for_two_keys_is_not_overtaken() {
        let mut bench = Bench::default();
        let first = bench.join(LockMode::Write, &["a"]).remove(0);
        assert!(bench.join(LockMode::Write, &["a", "b"]).is_empty());
        assert!(bench.join(LockMode::Write, &["b"]).is_empty());
        assert_eq!(bench.leave(&first).remove(0).senders.len(), 2);
    }
}
