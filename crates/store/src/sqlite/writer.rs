//! The one thread that writes.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;

use super::SqliteFile;
use super::batch::Batch;
use crate::chain::Chain;
use crate::queue::{LAST_TRIES, Queue, RETRY_AFTER, Running};
use crate::summary::{self, Summary};
use crate::{Entry, folder, line};

/// The state of the thread that commits the queue to SQLite. It holds the state folder's lock.
pub(crate) struct SqliteWriter {
    database: SqliteFile,
    batch: Batch,
    _lock: File,
}

impl SqliteWriter {
    pub(crate) fn open(folder: &Path) -> anyhow::Result<Self> {
        let lock = folder::lock(folder)?;
        let database = SqliteFile::open_to_write(folder)?;
        Self::recover(database, lock).with_context(|| format!("cannot resume the journal in {}", folder.display()))
    }

    /// Reads the last block and the open calls, and nothing else.
    fn recover(database: SqliteFile, lock: File) -> anyhow::Result<Self> {
        let head = database.link_to_continue()?;
        let mut block = Summary::default();
        let unsealed = summary::first_of(summary::block_of(head.seq.saturating_add(1)))..i64::MAX;
        database.scan(unsealed, false, |_, json| {
            block.add_record(json);
            true
        })?;
        let mut batch = Batch::after(Chain::resume(head, block));
        let mut events = Vec::new();
        for (seq, json) in database.open_calls()? {
            batch.closed.push(seq);
            events.extend(line::unknown_outcome(seq, &json));
        }
        if !events.is_empty() {
            tracing::warn!("calls in flight when the gateway last ended, now settled as unknown: {}", events.len());
        }
        batch.add(Entry { events, ..Entry::default() });
        let mut writer = Self { database, batch, _lock: lock };
        writer.commit()?;
        Ok(writer)
    }

    pub(crate) fn start(mut self) -> std::io::Result<Arc<Queue>> {
        let queue = Arc::new(Queue::default());
        queue.reached(self.batch.chain.head.seq);
        let running = Running(queue.clone());
        std::thread::Builder::new().name("journal".to_owned()).spawn(move || {
            self.run(&running.0);
            self.database.close();
            drop(self._lock);
            drop(running);
        })?;
        Ok(queue)
    }

    fn run(&mut self, queue: &Queue) {
        let (mut bytes, mut ending_since) = (0, None);
        loop {
            let group = queue.take(self.batch.was_tried.then(Instant::now));
            bytes += group.bytes;
            group.entries.into_iter().for_each(|entry| self.batch.add(entry));
            let was_healthy = queue.is_healthy();
            if let Err(error) = self.commit() {
                queue.refuse();
                drop(group.waiters);
                if was_healthy {
                    tracing::error!("the journal cannot be written, so calls are refused until it can: {error:#}");
                }
                if group.is_last && ending_since.get_or_insert_with(Instant::now).elapsed() > LAST_TRIES {
                    return queue.give_up(self.batch.chain.records().len());
                }
                std::thread::sleep(RETRY_AFTER);
                continue;
            }
            queue.reached(self.batch.chain.head.seq);
            queue.committed(std::mem::take(&mut bytes), group.waiters);
            if !was_healthy {
                tracing::info!("the journal can be written again");
            }
            if group.is_last {
                return;
            }
        }
    }

    /// A batch that fails is kept, and goes with the next.
    fn commit(&mut self) -> anyhow::Result<()> {
        let batch = &mut self.batch;
        if !batch.is_empty() {
            batch.was_tried = true;
            self.database.commit(batch)?;
            batch.stored();
        }
        Ok(())
    }
}
