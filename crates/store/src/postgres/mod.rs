//! The store in PostgreSQL, which replicas share.
//!
//! A `commit` changes state and puts its records in an `inbox`, not yet chained, so it waits for no other replica.
//! Commits come from the queue (`writer`) or from a transaction on `shared_rows`. In the background, each replica's
//! `chain_worker` moves the inbox into the chain, one `chain_transaction` at a time.

mod chain_transaction;
mod chain_worker;
mod commit;
mod export;
mod format;
mod import;
mod inbox;
mod notes;
mod parameters;
mod pool;
mod pooler;
mod read;
mod server;
mod shared_rows;
mod tls;
mod writer;

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
pub(super) use chain_transaction::append;
pub(super) use chain_worker::ChainTask;
pub use export::ExportDuty;
pub use import::Imported;
use parking_lot::Mutex;
use pool::Pool;
pub(super) use read::PostgresReader;
pub(super) use server::Server;
pub use shared_rows::{CachedVersion, LockKeyOf, Row, RowChanges, SharedRows, Transaction};
use tokio::sync::Notify;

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
    pub queue: Arc<Queue>,
    lock_key_of: OnceLock<LockKeyOf>,
    row_pool: Pool,
    /// For readers and notes.
    pub database: PostgresReader,
    /// The locks of transactions whose commit got no answer. The queue's next commit waits for them to end.
    unresolved_commits: Mutex<Vec<i64>>,
    /// Wakes the chain worker.
    has_new_records: Notify,
    /// Set while a checkpoint is due.
    signer: Mutex<Option<Arc<Signer>>>,
    tasks: tokio::sync::mpsc::Sender<chain_worker::TaskRequest>,
}

impl Replica {
    /// Takes the folder's lock, makes or upgrades the tables, and starts the threads that write.
    pub(crate) async fn join(state_dir: &Path, server: &Arc<Server>) -> anyhow::Result<Arc<Self>> {
        let state = state_dir.to_owned();
        let lock = tokio::task::spawn_blocking(move || folder::lock(&state)).await??;
        format::prepare(server).await.with_context(|| server.unusable())?;
        let (id, id_file) = (rand::random_range(1..1_i64 << 62), state_dir.join(ID_FILE));
        let earlier = fs::read_to_string(&id_file).ok().and_then(|id| id.parse().ok());
        let (tasks, requests) = tokio::sync::mpsc::channel(16);
        let replica = Arc::new(Self {
            id,
            server: server.clone(),
            queue: Arc::default(),
            lock_key_of: OnceLock::new(),
            row_pool: Pool::new(server, Some(id), 6, shared_rows::SETTINGS)?,
            database: PostgresReader::new(server, Some(id))?,
            unresolved_commits: Mutex::default(),
            has_new_records: Notify::new(),
            signer: Mutex::default(),
            tasks,
        });
        writer::start(replica.clone(), requests, lock)?;
        if let Err(error) = replica.ask(ChainTask::SettlePredecessor(earlier)).await {
            replica.queue.close();
            return Err(error.context(server.unusable()));
        }
        // Without the file, the next start leaves this process's calls to the usual wait.
        let _ = fs::write(&id_file, id.to_string());
        Ok(replica)
    }

    /// Has the chain worker perform a task, and waits for it.
    pub(crate) async fn ask(&self, task: ChainTask) -> anyhow::Result<()> {
        let (done, outcome) = tokio::sync::oneshot::channel();
        self.tasks.send((task, done)).await.ok().context("the store is closed")?;
        outcome.await.context("the store is closed")?
    }

    pub(crate) fn close(&self) {
        self.row_pool.close();
    }

    /// An outage is logged once, by the writer.
    pub(crate) fn unavailable(&self, error: &anyhow::Error) -> Unavailable {
        if self.queue.is_healthy() {
            tracing::warn!("a request to the store failed: {error:#}");
        }
        Unavailable
    }
}
