//! Sending the journal to the collector. The journal is the only buffer, so an outage costs no memory and no event.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use opentelemetry_sdk::Resource;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::json::{Object, Raw};
use toolgate_store::{Entry, ExportDuty, Query, Record, StateChange, Store};

use super::collector::{CollectorClient, ExportFailure, RejectedRecords, temporary};
use super::otlp::{self, SignalSettings};
use super::{log_record, metrics};

const SPACE: &str = "telemetry";
const CURSOR: &str = "exported";
const DEFAULT_BATCH: usize = 512;
const DEFAULT_DELAY: Duration = Duration::from_millis(250);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

/// The last record that the collector has taken.
pub(super) async fn stored_cursor(store: &Store) -> Result<i64> {
    if let Some(duty) = store.export_duty() {
        return duty.exported().await;
    }
    let stored = store.state(SPACE, CURSOR).await?;
    Ok(stored.first().and_then(|(_, seq)| seq.decode().ok()).unwrap_or(0).min(store.last_seq()))
}

/// The handle of the worker that sends the journal to the collector.
#[derive(Default)]
pub(super) struct JournalExporter {
    pub cursor: Arc<AtomicI64>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl JournalExporter {
    /// It must be called inside the runtime that the worker is to use.
    pub(crate) fn start(signal: &SignalSettings, resource: &Resource, store: Store, exported: i64) -> Result<Self> {
        let most = positive("OTEL_BLRP_MAX_EXPORT_BATCH_SIZE").map_or(DEFAULT_BATCH, |most| most as usize);
        let journal_exporter = Self { cursor: Arc::new(exported.into()), ..Self::default() };
        let mut worker = ExportWorker {
            collector: CollectorClient::new(signal, resource)?,
            most,
            batch_size: most,
            first_split: Once::new(),
            skipped: Vec::new(),
            cursor: journal_exporter.cursor.clone(),
            duty: store.export_duty(),
            unreported: None,
            store,
            runtime: Handle::current(),
        };
        let (stopping, stopped) = (journal_exporter.stopping.clone(), journal_exporter.stopped.clone().drop_guard());
        std::thread::Builder::new().name("otlp-events".to_owned()).spawn(move || {
            worker.run(&stopping);
            drop(stopped);
        })?;
        Ok(journal_exporter)
    }

    /// Ends once all is sent, or a send fails.
    pub(crate) async fn finish(&self) {
        self.stopping.cancel();
        self.stopped.cancelled().await;
    }
}

fn positive(variable: &str) -> Option<u32> {
    otlp::variable(variable).and_then(|value| value.parse().ok()).filter(|value| *value > 0)
}

/// Records that the collector will never take: this many of those from `first` to `last`.
struct SkippedRecords {
    first: i64,
    last: i64,
    records: u64,
    cause: String,
}

/// The loop that reads the journal and sends it to the collector in batches.
struct ExportWorker {
    collector: CollectorClient,
    /// The most records in a request.
    most: usize,
    /// It halves after a failure, which finds a collector's limit on size as well as a record that it refuses.
    batch_size: usize,
    first_split: Once,
    /// Not yet journalled.
    skipped: Vec<SkippedRecords>,
    cursor: Arc<AtomicI64>,
    /// Set when replicas share the journal, and one of them sends it for all.
    duty: Option<ExportDuty>,
    /// The last record that was sent, while the other replicas cannot know that.
    unreported: Option<i64>,
    store: Store,
    runtime: Handle,
}

impl ExportWorker {
    fn run(&mut self, stopping: &CancellationToken) {
        let delay = positive("OTEL_BLRP_SCHEDULE_DELAY").map_or(DEFAULT_DELAY, |ms| Duration::from_millis(ms.into()));
        let mut backoff = None;
        loop {
            let is_last = stopping.is_cancelled();
            if is_last {
                let _ = self.runtime.block_on(self.store.catch_up());
            }
            let (pause, retry_after) = match self.catch_up() {
                Ok(()) => {
                    if backoff.take().is_some() {
                        tracing::info!("the collector has caught up with the journal");
                    }
                    (delay, None)
                }
                Err(failure) => {
                    let (cause, retry_after) = match failure {
                        ExportFailure::Temporary { cause, retry_after } => (cause, retry_after),
                        ExportFailure::Permanent { cause, .. } => (cause, None),
                    };
                    if backoff.is_none() {
                        tracing::warn!("the collector does not take events, so they wait in the journal: {cause}");
                    }
                    // Another replica may reach the collector, but it would not know that it was told to wait.
                    if let Some(duty) = self.duty.as_ref().filter(|_| retry_after.is_none()) {
                        let _ = self.runtime.block_on(duty.release());
                    }
                    let next = backoff.map_or(FIRST_BACKOFF, |last: Duration| MAX_BACKOFF.min(last * 2));
                    (*backoff.insert(next), retry_after)
                }
            };
            let pause = pause.max(retry_after.unwrap_or_default().min(MAX_RETRY_AFTER));
            let was_stopped =
                is_last || self.runtime.block_on(async { timeout(pause, stopping.cancelled()).await }).is_ok();
            if is_last || (was_stopped && retry_after.is_some()) {
                return;
            }
        }
    }

    /// Sends what was on disk when it began. The cursor moves only past what the collector has taken or refused for good.
    fn catch_up(&mut self) -> Result<(), ExportFailure> {
        let end = self.store.last_seq().saturating_add(1);
        while self.is_on_duty() && self.cursor.load(Relaxed) + 1 < end {
            let start = self.cursor.load(Relaxed);
            let mut query = Query { limit: self.most, ..Query::new(start + 1..end) };
            let page = self.runtime.block_on(self.store.reader().page(&mut query)).map_err(temporary)?;
            let Some(page) = page else { break };
            let mut unsent = page.as_slice();
            let sent = self.send_all(&mut unsent);
            let reached = unsent.first().map_or(query.seqs.start, |record| record.link.seq) - 1;
            if reached > start {
                self.advance(reached);
            }
            if sent.is_err() {
                // This tells the other replicas how far it got.
                self.is_on_duty();
                return sent;
            }
        }
        Ok(())
    }

    /// Sends the records in order, and leaves in `unsent` those that must wait.
    fn send_all(&mut self, unsent: &mut &[Record]) -> Result<(), ExportFailure> {
        while !unsent.is_empty() {
            let (batch, rest) = unsent.split_at(self.batch_size.min(unsent.len()));
            match self.collector.send(batch.iter().map(log_record::convert).collect()) {
                Ok(rejected) => {
                    self.skip(batch, rejected);
                    self.batch_size = self.most.min(self.batch_size + self.batch_size.div_ceil(4));
                }
                // A refusal that a request with no records gets too, such as one of our credential, is no reason to drop any.
                Err(ExportFailure::Permanent { cause, blames_records })
                    if blames_records || self.takes_empty_request() =>
                {
                    self.batch_size = batch.len().div_ceil(2);
                    if batch.len() > 1 {
                        self.first_split
                            .call_once(|| tracing::warn!("the collector refused a batch, so it is split: {cause}"));
                        continue;
                    }
                    self.skip(batch, RejectedRecords { records: 1, cause });
                }
                Err(failure) => {
                    self.batch_size = self.batch_size.div_ceil(2);
                    return Err(failure);
                }
            }
            *unsent = rest;
        }
        Ok(())
    }

    fn takes_empty_request(&self) -> bool {
        // Some collectors find fault with the emptiness itself, which shows that they read requests.
        matches!(self.collector.send(Vec::new()), Ok(_) | Err(ExportFailure::Permanent { blames_records: true, .. }))
    }

    fn skip(&mut self, batch: &[Record], RejectedRecords { records, cause }: RejectedRecords) {
        let records = records.min(batch.len() as u64);
        let Some((first, last)) = batch.first().zip(batch.last()).filter(|_| records > 0) else { return };
        metrics::export_skipped(records);
        // Recording the refusal of our own notices would feed a collector that refuses everything for ever.
        if batch.iter().all(|record| record.kind() == Some(EventKind::ExportSkipped)) {
            return;
        }
        let (first, last) = (first.link.seq, last.link.seq);
        match self.skipped.last_mut().filter(|earlier| earlier.last + 1 == first) {
            Some(earlier) => {
                earlier.last = last;
                earlier.records += records;
            }
            None => self.skipped.push(SkippedRecords { first, last, records, cause }),
        }
    }

    /// Tells the other replicas how far this one has sent, and learns how far they have.
    fn is_on_duty(&mut self) -> bool {
        let Some(duty) = &self.duty else { return true };
        // An outage of the store is logged by its writer.
        let Ok((exported, is_ours)) = self.runtime.block_on(duty.claim(self.unreported)) else { return false };
        self.unreported = None;
        self.cursor.store(exported, Relaxed);
        is_ours
    }

    /// Stores the cursor, together with the notices of what it has passed over.
    fn advance(&mut self, seq: i64) {
        let notices = self.skipped.drain(..).map(SkippedRecords::report).collect();
        let mut entry = Entry { notices, ..Entry::default() };
        if self.duty.is_some() {
            self.unreported = Some(seq);
        } else {
            entry.state.push(StateChange::Put { space: SPACE, key: CURSOR.to_owned(), value: Raw::of(&seq) });
        }
        if !(entry.notices.is_empty() && entry.state.is_empty()) {
            self.store.settle(entry);
        }
        self.cursor.store(seq, Relaxed);
    }
}

impl SkippedRecords {
    fn report(self) -> Notice {
        let Self { first, last, records, cause } = self;
        tracing::warn!("the collector refused {records} of the records {first} to {last}, which are skipped: {cause}");
        let fields = Object::new()
            .with("first", Raw::of(&first))
            .with("last", Raw::of(&last))
            .with("records", Raw::of(&records))
            .with("cause", Raw::of(&cause));
        Notice { time: Timestamp::now(), event: EventKind::ExportSkipped, fields }
    }
}
