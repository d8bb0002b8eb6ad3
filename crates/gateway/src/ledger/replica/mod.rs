//! The ledger as one of several on a shared store, where memory is only a copy.
//!
//! A step names its lanes (`lane`) and waits in `line`. A `batch` locks them in the store and fetches what has changed
//! since the `copies` in memory were made. Each member then takes its `turn`, and all are committed together. So no
//! decision is ever made twice, and a failed commit only spoils the copies.

mod batch;
mod copies;
mod follow;
mod hook_users;
mod lane;
mod line;
mod turn;

use std::collections::{BTreeMap, HashMap};
use std::sync::Weak;
use std::time::Duration;

use copies::Copies;
use jiff::Timestamp;
pub use lane::Lane;
use line::{Access, Batch, Line, Wish};
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;
use toolgate_core::json::Raw;
use toolgate_store::{Entry, Known, Lanes, StateChange, Store, Unavailable};
pub use turn::{Commit, Turn};

use super::clock::DatabaseTime;
use super::{Ledger, Scope, Stop, rows};

/// How long a step waits for its turn.
const PATIENCE: Duration = Duration::from_secs(10);
const PAGE_ROWS: usize = 2000;

/// Locks are taken in the order of these fields, and before the ledger's own.
pub struct Replica {
    /// Tells this process from the others.
    pub id: u64,
    ledger: Weak<Ledger>,
    lanes: Lanes,
    line: Mutex<Line>,
    copies: Mutex<Copies>,
    /// What operators have stopped here, until the store is known to have it. No news can undo these.
    pub(super) unsaved: Mutex<BTreeMap<Scope, Stop>>,
    /// The agents whose hooks announce calls, and since when.
    pub(super) hooked: RwLock<HashMap<String, Timestamp>>,
    /// Nothing else is locked while this is.
    pub(super) database_time: Mutex<Option<DatabaseTime>>,
}

impl Replica {
    /// `None` unless the store is shared.
    pub fn of(store: &Store, ledger: &Weak<Ledger>) -> Option<Box<Self>> {
        Some(Box::new(Self {
            id: rand::random(),
            ledger: ledger.clone(),
            lanes: store.lanes(|space, key| rows::lane_of(space, key).map(|lane| lane.name()))?,
            line: Mutex::default(),
            copies: Mutex::default(),
            unsaved: Mutex::default(),
            hooked: RwLock::default(),
            database_time: Mutex::default(),
        }))
    }

    pub async fn write(&self, lanes: Vec<Lane>) -> Result<Turn, Unavailable> {
        self.turn(Access::Write, lanes).await
    }

    pub async fn read(&self, lanes: Vec<Lane>) -> Result<Turn, Unavailable> {
        self.turn(Access::Read, lanes).await
    }

    async fn turn(&self, access: Access, lanes: Vec<Lane>) -> Result<Turn, Unavailable> {
        loop {
            let (invite, invitation) = oneshot::channel();
            let batches = self.line.lock().join(Wish { access, lanes: lanes.clone(), invite });
            self.start(batches);
            let invitation = tokio::time::timeout(PATIENCE, invitation).await.ok().and_then(Result::ok);
            if let Some(turn) = invitation.ok_or(Unavailable)?.accept() {
                return Ok(turn);
            }
        }
    }

    fn start(&self, batches: Vec<Batch>) {
        let (Some(ledger), Ok(runtime)) = (self.ledger.upgrade(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        batches.into_iter().for_each(|batch| drop(runtime.spawn(batch::run(ledger.clone(), batch))));
    }

    /// Visits every stored row of a space, with no lock and in little memory.
    pub async fn scan(&self, space: &str, mut visit: impl FnMut(&str, &Raw)) -> Result<(), Unavailable> {
        let mut after = String::new();
        loop {
            let mut page = self.lanes.page(space, &after, PAGE_ROWS).await?;
            page.iter().for_each(|(key, value)| visit(key, value));
            let Some((last, _)) = page.pop() else { return Ok(()) };
            after = last;
        }
    }
}

impl Ledger {
    /// The value that all replicas hold to: that of the first to come. A lone gateway is always the first.
    pub async fn agree(&self, space: &'static str, key: &str, own: Raw) -> Result<Raw, Unavailable> {
        let state = vec![StateChange::Put { space, key: key.to_owned(), value: own.clone() }];
        let entry = Entry { state, durable: true, ..Entry::default() };
        let Some(replica) = &self.replica else {
            self.store.settle(entry);
            return Ok(own);
        };
        let lane = rows::lane_of(space, key).ok_or(Unavailable)?.name();
        let (transaction, news) = replica.lanes.begin(&[Known { lane, version: None }], &[]).await?;
        let stored = news.into_iter().flat_map(|news| news.rows).find_map(|row| row.value);
        transaction.commit(Vec::from_iter(stored.is_none().then_some(entry))).await?;
        Ok(stored.unwrap_or(own))
    }

    /// Set when the store is shared.
    pub fn replica_id(&self) -> Option<u64> {
        self.replica.as_ref().map(|replica| replica.id)
    }
}
