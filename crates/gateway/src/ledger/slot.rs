//! Leave to take one step, from either kind of store. The steps themselves are the same for both.

use toolgate_core::call::Refusal;
use toolgate_store::{self, Entry, Store, Unavailable};

use super::replica::{Commit, Lane, Replica, Turn};
use super::{Ledger, OpenCall, journal_unavailable};

/// It must not be kept across a wait.
pub(super) enum Slot<'a> {
    Reserved(toolgate_store::Slot),
    /// Whatever the journal's health.
    Anyway(&'a Store),
    Shared(Turn),
}

pub(super) enum Written<'a> {
    Reserved(toolgate_store::Written),
    Anyway(&'a Store),
    Shared(Box<Commit>),
}

impl Ledger {
    /// For a step that is refused while it cannot be recorded. `lanes` names what it may change.
    pub(super) async fn reserve(&self, lanes: impl FnOnce(&Replica) -> Vec<Lane>) -> Result<Slot<'_>, Unavailable> {
        let slot = self.store.reserve().await?;
        match &self.replica {
            None => Ok(Slot::Reserved(slot)),
            Some(replica) => Box::pin(replica.write(lanes(replica))).await.map(Slot::Shared),
        }
    }

    /// For a step that a lone gateway takes in memory even on a full disk. A replica cannot.
    pub(super) async fn step(&self, lanes: impl FnOnce() -> Vec<Lane>) -> Result<Slot<'_>, Unavailable> {
        match &self.replica {
            None => Ok(Slot::Anyway(&self.store)),
            Some(replica) => Box::pin(replica.write(lanes())).await.map(Slot::Shared),
        }
    }

    /// Reads memory once it has all that any replica had committed to these lanes, and to the common ones.
    pub(super) async fn look<T>(
        &self,
        lanes: impl FnOnce() -> Vec<Lane>,
        read: impl FnOnce() -> T,
    ) -> Result<T, Unavailable> {
        let _turn = match &self.replica {
            None => None,
            Some(_) if !self.store.is_healthy() => return Err(Unavailable),
            Some(replica) => Some(Box::pin(replica.read(lanes())).await?),
        };
        Ok(read())
    }
}

impl<'a> Slot<'a> {
    pub fn covers(&self, lane: &Lane) -> bool {
        if let Self::Shared(turn) = self { turn.has(lane) } else { true }
    }

    pub fn write(self, entry: Entry) -> Written<'a> {
        match self {
            Self::Reserved(slot) => Written::Reserved(slot.write(entry)),
            Self::Anyway(store) => {
                store.settle(entry);
                Written::Anyway(store)
            }
            Self::Shared(turn) => Written::Shared(Box::new(turn.write(entry))),
        }
    }
}

impl Written<'_> {
    /// Whether the step is undone if its commit fails, so that nothing may be done on its word before.
    pub fn is_tentative(&self) -> bool {
        matches!(self, Self::Shared(_))
    }

    /// Waits until the step holds.
    pub async fn in_force(self) -> Result<(), Unavailable> {
        if self.is_tentative() { self.on_disk().await } else { Ok(()) }
    }

    pub async fn on_disk(self) -> Result<(), Unavailable> {
        match self {
            Self::Reserved(written) => written.on_disk().await,
            Self::Anyway(store) => Box::pin(store.flush()).await,
            Self::Shared(commit) => Box::pin(commit.outcome()).await,
        }
    }

    /// Waits for the record that opens a call, and fails the call if that is not written.
    pub async fn opening(self, open: OpenCall) -> Result<OpenCall, Refusal> {
        let (open, outcome) = match self {
            Self::Shared(commit) => Box::pin(commit.opening(open)).await,
            written => (Some(open), written.on_disk().await),
        };
        match (open, outcome) {
            (Some(open), Ok(())) => Ok(open),
            (open, _) => {
                let refusal = journal_unavailable(Unavailable);
                open.into_iter().for_each(|open| open.fail(&refusal));
                Err(refusal)
            }
        }
    }
}
