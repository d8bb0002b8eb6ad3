//! A transaction of the ledger, on either kind of store. The code that changes the ledger is the same for both.

use toolgate_core::call::Refusal;
use toolgate_store::{Entry, QueuePermit, QueuedEntry, Store, Unavailable};

use super::replica::{BatchCommit, BatchGuard, LockKey, LockMode, Replica};
use super::{Ledger, OpenCall, journal_unavailable};

/// A reservation that lets the ledger commit one change. It must not be kept across a wait.
pub(super) enum LedgerTransaction<'a> {
    Reserved(QueuePermit),
    /// A lone gateway queues the entry whatever the journal's health.
    Unreserved(&'a Store),
    Shared(BatchGuard),
}

/// A change that is made in memory, and is on its way to the store.
pub(super) enum PendingCommit<'a> {
    Reserved(QueuedEntry),
    Unreserved(&'a Store),
    Shared(Box<BatchCommit>),
}

impl Ledger {
    /// Begins a change that is refused while it cannot be recorded. `lock_keys` names what it may change.
    pub(super) async fn begin_reserved(
        &self,
        lock_keys: impl FnOnce(&Replica) -> Vec<LockKey>,
    ) -> Result<LedgerTransaction<'_>, Unavailable> {
        let permit = self.store.reserve().await?;
        match &self.replica {
            None => Ok(LedgerTransaction::Reserved(permit)),
            Some(replica) => {
                Box::pin(replica.lock(LockMode::Write, lock_keys(replica))).await.map(LedgerTransaction::Shared)
            }
        }
    }

    /// Begins a change that a lone gateway makes in memory even on a full disk. A replica needs its store.
    pub(super) async fn begin(
        &self,
        lock_keys: impl FnOnce() -> Vec<LockKey>,
    ) -> Result<LedgerTransaction<'_>, Unavailable> {
        match &self.replica {
            None => Ok(LedgerTransaction::Unreserved(&self.store)),
            Some(replica) => Box::pin(replica.lock(LockMode::Write, lock_keys())).await.map(LedgerTransaction::Shared),
        }
    }

    /// Reads memory once it has all that any replica had committed under these lock keys and the common ones.
    pub(super) async fn read_fresh<T>(
        &self,
        lock_keys: impl FnOnce() -> Vec<LockKey>,
        read: impl FnOnce() -> T,
    ) -> Result<T, Unavailable> {
        let _guard = match &self.replica {
            None => None,
            Some(_) if !self.store.is_healthy() => return Err(Unavailable),
            Some(replica) => Some(Box::pin(replica.lock(LockMode::Read, lock_keys())).await?),
        };
        Ok(read())
    }
}

impl<'a> LedgerTransaction<'a> {
    pub(crate) fn covers(&self, lock_key: &LockKey) -> bool {
        if let Self::Shared(guard) = self { guard.has(lock_key) } else { true }
    }

    pub(crate) fn write(self, entry: Entry) -> PendingCommit<'a> {
        match self {
            Self::Reserved(permit) => PendingCommit::Reserved(permit.write(entry)),
            Self::Unreserved(store) => {
                store.settle(entry);
                PendingCommit::Unreserved(store)
            }
            Self::Shared(guard) => PendingCommit::Shared(Box::new(guard.write(entry))),
        }
    }
}

impl PendingCommit<'_> {
    /// Whether the change is undone if its commit fails, so that nothing may rely on it before then.
    pub(crate) fn is_tentative(&self) -> bool {
        matches!(self, Self::Shared(_))
    }

    /// Waits until the change can no longer be undone.
    pub(crate) async fn in_force(self) -> Result<(), Unavailable> {
        if self.is_tentative() { self.on_disk().await } else { Ok(()) }
    }

    pub(crate) async fn on_disk(self) -> Result<(), Unavailable> {
        match self {
            Self::Reserved(written) => written.on_disk().await,
            Self::Unreserved(store) => Box::pin(store.flush()).await,
            Self::Shared(commit) => Box::pin(commit.outcome()).await,
        }
    }

    /// Waits for the record that opens a call, and fails the call if that is not written.
    pub(crate) async fn opening(self, open: OpenCall) -> Result<OpenCall, Refusal> {
        let (open, outcome) = match self {
            Self::Shared(commit) => Box::pin(commit.opening(open)).await,
            written => (Some(open), written.on_disk().await),
        };
        let refusal = || journal_unavailable(Unavailable);
        let open = open.ok_or_else(refusal)?;
        if outcome.is_err() {
            open.fail(&refusal());
            return Err(refusal());
        }
        Ok(open)
    }
}
