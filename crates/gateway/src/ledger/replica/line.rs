//! Who waits for which lanes, and how they are put into batches. No two batches of one replica share a lane.

use std::collections::{HashSet, VecDeque};

use tokio::sync::oneshot;

use super::Lane;
use super::turn::Invitation;

const MAX_WAITING: usize = 16_384;
const MAX_BATCH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// In a transaction, under the lanes' locks.
    Write,
    /// It waits for no other replica, so a stop arrives whoever holds a lock.
    Read,
}

pub struct Wish {
    pub access: Access,
    pub lanes: Vec<Lane>,
    /// Dropping it tells the one who waits that the store is unavailable.
    pub invite: oneshot::Sender<Invitation>,
}

pub struct Batch {
    pub access: Access,
    pub lanes: HashSet<Lane>,
    pub invites: Vec<oneshot::Sender<Invitation>>,
}

#[derive(Default)]
pub struct Line {
    waiting: VecDeque<Wish>,
    busy: HashSet<Lane>,
    writing: usize,
    reading: usize,
}

impl Line {
    /// Gives the batches that can start now. A wish for which there is no room is dropped.
    pub fn join(&mut self, wish: Wish) -> Vec<Batch> {
        let could_start = self.has_room(wish.access) && !wish.lanes.iter().any(|lane| self.is_busy(lane));
        if self.waiting.len() < MAX_WAITING || could_start {
            self.waiting.push_back(wish);
        }
        if could_start { self.start() } else { Vec::new() }
    }

    /// Ends a batch, and gives those that can start now.
    pub fn leave(&mut self, access: Access, lanes: &HashSet<Lane>) -> Vec<Batch> {
        self.busy.retain(|lane| !lanes.contains(lane));
        *self.running(access) -= 1;
        self.start()
    }

    pub fn is_busy(&self, lane: &Lane) -> bool {
        self.busy.contains(lane)
    }

    fn running(&mut self, access: Access) -> &mut usize {
        if access == Access::Write { &mut self.writing } else { &mut self.reading }
    }

    /// Each batch takes a connection.
    fn has_room(&self, access: Access) -> bool {
        if access == Access::Write { self.writing < 4 } else { self.reading < 2 }
    }

    fn start(&mut self) -> Vec<Batch> {
        std::iter::from_fn(|| self.next(Access::Read).or_else(|| self.next(Access::Write))).collect()
    }

    fn next(&mut self, access: Access) -> Option<Batch> {
        if !self.has_room(access) {
            return None;
        }
        let mut batch = Batch { access, lanes: HashSet::new(), invites: Vec::new() };
        // Kept for those who came first, or a wish for two lanes might never find both free.
        let mut promised = HashSet::new();
        for wish in std::mem::take(&mut self.waiting).into_iter().filter(|wish| !wish.invite.is_closed()) {
            let is_free = !wish.lanes.iter().any(|lane| self.is_busy(lane) || promised.contains(lane));
            if is_free && wish.access == access && batch.invites.len() < MAX_BATCH {
                batch.lanes.extend(wish.lanes);
                batch.invites.push(wish.invite);
            } else {
                promised.extend(wish.lanes.iter().filter(|lane| !self.is_busy(lane)).cloned());
                self.waiting.push_back(wish);
            }
        }
        if batch.invites.is_empty() {
            return None;
        }
        self.busy.extend(batch.lanes.iter().cloned());
        *self.running(access) += 1;
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Bench {
        line: Line,
        waiters: Vec<oneshot::Receiver<Invitation>>,
    }

    impl Bench {
        fn join(&mut self, access: Access, runs: &[&str]) -> Vec<Batch> {
            let (invite, waiter) = oneshot::channel();
            self.waiters.push(waiter);
            self.line.join(Wish {
                access,
                lanes: runs.iter().map(|run| Lane::Run((*run).to_owned())).collect(),
                invite,
            })
        }

        fn leave(&mut self, batch: &Batch) -> Vec<Batch> {
            self.line.leave(batch.access, &batch.lanes)
        }
    }

    #[test]
    fn calls_of_a_busy_run_go_together_and_hold_up_nobody_else() {
        let mut bench = Bench::default();
        let first = bench.join(Access::Write, &["a"]).remove(0);
        assert!((0..31).all(|_| bench.join(Access::Write, &["a"]).is_empty()));
        assert_eq!(bench.join(Access::Write, &["b"]).len(), 1);
        assert_eq!(bench.join(Access::Read, &[]).len(), 1);
        assert_eq!(bench.leave(&first).iter().map(|batch| batch.invites.len()).collect::<Vec<_>>(), [31]);
    }

    #[test]
    fn a_wish_for_two_lanes_is_not_overtaken() {
        let mut bench = Bench::default();
        let first = bench.join(Access::Write, &["a"]).remove(0);
        assert!(bench.join(Access::Write, &["a", "b"]).is_empty());
        assert!(bench.join(Access::Write, &["b"]).is_empty());
        assert_eq!(bench.leave(&first).remove(0).invites.len(), 2);
    }
}
