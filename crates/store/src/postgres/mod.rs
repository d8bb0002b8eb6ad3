//! The store in PostgreSQL, which replicas share.
//!
//! A commit (`commit`) changes state and puts its records, not yet chained, in an inbox (`parcel`), so it waits for no
//! other replica. Commits come from the queue (`writer`) or from a transaction on lanes (`lanes`). In the background
//! (`keeper`) each replica takes turns (`turn`) at moving the inbox into the chain.

mod commit;
mod export;
mod format;
mod import;
mod keeper;
mod lanes;
mod notes;
mod parameters;
mod parcel;
mod pool;
mod pooler;
mod read;
mod server;
mod tls;
mod turn;
mod writer;

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
pub use export::ExportDuty;
pub use import::Imported;
pub(super) use keeper::Chore;
use keeper::Keeper;
pub use lanes::{Known, LaneOf, Lanes, News, Row, Transaction};
use parking_lot::Mutex;
use pool::Pool;
pub(super) use read::Database;
pub(super) use server::Server;
use tokio::sync::Notify;
pub(super) use turn::append;

use super::queue::Queue;
use super::{Signer, Unavailable, folder};

/// In the state folder: the id of the last process that used it.
const ID_FILE: &str = "replica";
/// For a statement that a call waits on.
const CALL_TIME: Duration = Duration::from_secs(4);

/// This process among the others.
pub(super) struct Replica {
    id: i64,
    server: Arc<Server>,
    queue: Arc<Queue>,
    lane_of: OnceLock<LaneOf>,
    lanes: Pool,
    /// For readers and notes.
    pub database: Database,
    /// The locks of transactions whose commit got no answer. The queue's next commit waits for them to end.
    doubts: Mutex<Vec<i64>>,
    /// Tells the keeper of new records.
    posted: Notify,
    /// Set while a checkpoint is due.
    signer: Mutex<Option<Arc<Signer>>>,
    chores: tokio::sync::mpsc::Sender<keeper::Request>,
}

impl Replica {
    /// Takes the folder's lock, makes or upgrades the tables, and starts the threads that write.
    pub async fn join(state_dir: &Path, server: &Arc<Server>) -> anyhow::Result<(Arc<Self>, Arc<Queue>)> {
        let state = state_dir.to_owned();
        let lock = tokio::task::spawn_blocking(move || folder::lock(&state)).await??;
        format::prepare(server).await.with_context(|| server.unusable())?;
        let (id, id_file) = (rand::random_range(1..1_i64 << 62), state_dir.join(ID_FILE));
        let earlier = fs::read_to_string(&id_file).ok().and_then(|id| id.parse().ok());
        let (chores, requests) = tokio::sync::mpsc::channel(16);
        let replica = Arc::new(Self {
            id,
            server: server.clone(),
            queue: Arc::default(),
            lane_of: OnceLock::new(),
            lanes: Pool::new(server, Some(id), 6, lanes::SETTINGS)?,
            database: Database::new(server, Some(id))?,
            doubts: Mutex::default(),
            posted: Notify::new(),
            signer: Mutex::default(),
            chores,
        });
        let keeper = Keeper::new(replica.clone(), Pool::new(server, Some(id), 1, turn::SETTINGS)?);
        writer::start(replica.clone(), Pool::new(server, Some(id), 1, "")?, keeper, requests, lock)?;
        if let Err(error) = replica.ask(Chore::Succeed(earlier)).await {
            replica.queue.close();
            return Err(error.context(server.unusable()));
        }
        // Without the file, the next start leaves this process's calls to the usual wait.
        let _ = fs::write(&id_file, id.to_string());
        let queue = replica.queue.clone();
        Ok((replica, queue))
    }

    /// Has the keeper chain all that is committed, and then do the chore.
    pub async fn ask(&self, chore: Chore) -> anyhow::Result<()> {
        let (done, outcome) = tokio::sync::oneshot::channel();
        self.chores.send((chore, done)).await.ok().context("the store is closed")?;
        outcome.await.context("the store is closed")?
    }

    pub fn close(&self) {
        self.lanes.close();
    }

    /// An outage is logged once, by the writer.
    pub fn unavailable(&self, error: &anyhow::Error) -> Unavailable {
        if self.queue.is_healthy() {
            tracing::warn!("a request to the store failed: {error:#}");
        }
        Unavailable
    }
}
