//! The thread that commits the queue, and so knows whether the database answers.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::chain_worker::{ChainWorker, TaskRequest};
use super::commit::{Commit, WRITE};
use super::pool::Pool;
use super::{Replica, chain_transaction};
use crate::queue::{Group, LAST_TRIES, RETRY_AFTER, Running};

/// With nothing to write, an empty commit is sent this often. A read would not notice a standby or a full disk.
const PULSE: Duration = Duration::from_millis(500);
/// Calls are refused once a commit has taken this long. It is more than a frozen replica can keep a lock.
const SLOW: Duration = Duration::from_millis(2500);
/// After this long the commit is sent again, on a new connection.
const LOST: Duration = Duration::from_secs(6);

pub(super) fn start(replica: Arc<Replica>, requests: mpsc::Receiver<TaskRequest>, lock: File) -> anyhow::Result<()> {
    let single = |settings| Pool::new(&replica.server, Some(replica.id), 1, settings);
    let (chain_worker, pool) = (ChainWorker::new(replica.clone(), single(chain_transaction::SETTINGS)?), single("")?);
    let runtime = || Builder::new_current_thread().enable_all().build();
    let ending = CancellationToken::new();
    let (ended, end) = (ending.clone(), ending.drop_guard());
    let keep = move || runtime().map(|runtime| runtime.block_on(chain_worker.run(requests, ended)));
    let chaining = std::thread::Builder::new().name("journal-chain".to_owned()).spawn(keep)?;
    let running = Running(replica.queue.clone());
    std::thread::Builder::new().name("journal".to_owned()).spawn(move || {
        let mut writer = match runtime() {
            Ok(runtime) => PostgresWriter { replica, pool, runtime, commits: 0, ending_since: None },
            Err(error) => return tracing::error!("the journal cannot be written: {error}"),
        };
        writer.run();
        drop(end);
        let _ = chaining.join();
        drop((writer, lock, running));
    })?;
    Ok(())
}

/// The state of the thread that commits the queue to PostgreSQL.
struct PostgresWriter {
    replica: Arc<Replica>,
    pool: Pool,
    runtime: Runtime,
    commits: i64,
    ending_since: Option<Instant>,
}

impl PostgresWriter {
    fn run(&mut self) {
        let queue = self.replica.queue.clone();
        loop {
            let Group { mut entries, mut waiters, bytes, is_last, .. } = queue.take(Some(Instant::now() + PULSE));
            let signer = entries.iter_mut().find_map(|entry| entry.checkpoint.take());
            let mut commit = Commit::of(entries, &self.replica);
            // An `executed` must not overtake the record that opened its call.
            commit.locks.splice(..0, std::mem::take(&mut *self.replica.unresolved_commits.lock()));
            let has_news = !commit.is_empty();
            // One who waits only for what came before needs no answer from the database.
            if has_news || (bytes == 0 && !is_last) {
                self.commits += 1;
                (commit.number, commit.is_durable) = (Some(self.commits), true);
                if !self.deliver(&commit, &mut waiters) {
                    return;
                }
            }
            if has_news || signer.is_some() {
                let mut due = self.replica.signer.lock();
                *due = signer.or(due.take());
                self.replica.has_new_records.notify_one();
            }
            if !queue.is_healthy() {
                tracing::info!("the journal can be written again");
            }
            queue.committed(bytes, waiters);
            if is_last {
                return;
            }
        }
    }

    /// Sends the same commit until it is known to be stored. Its number keeps it from being stored twice.
    /// False when the gateway is ending and has waited enough.
    fn deliver(&mut self, commit: &Commit, waiters: &mut Vec<oneshot::Sender<()>>) -> bool {
        let (queue, values) = (&self.replica.queue, commit.values());
        let mut refuse = |cause: &dyn std::fmt::Display| {
            if queue.is_healthy() {
                tracing::error!("the journal cannot be written, so calls are refused until it can: {cause:#}");
            }
            queue.refuse();
            waiters.clear();
        };
        let mut slow_at = Instant::now() + SLOW;
        let mut is_first = true;
        loop {
            let sent = self.runtime.block_on(async {
                let mut sending = std::pin::pin!(self.pool.query(LOST, WRITE, &values));
                loop {
                    match tokio::time::timeout_at(slow_at.into(), &mut sending).await {
                        Ok(sent) => return sent,
                        Err(_) => refuse(&"PostgreSQL does not answer"),
                    }
                    slow_at = Instant::now() + RETRY_AFTER;
                }
            });
            let Err(error) = sent else { return true };
            // A connection that was closed while it was idle says nothing about the server.
            if std::mem::take(&mut is_first) && queue.is_healthy() {
                continue;
            }
            refuse(&error);
            if queue.is_closed() && self.ending_since.get_or_insert_with(Instant::now).elapsed() > LAST_TRIES {
                let rest = Commit::of(queue.take(None).entries, &self.replica);
                queue.give_up(commit.inbox_rows.records + rest.inbox_rows.records);
                return false;
            }
            std::thread::sleep(RETRY_AFTER);
        }
    }
}
