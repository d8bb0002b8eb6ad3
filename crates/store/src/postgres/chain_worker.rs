//! The background work that each replica does for all.
//!
//! It chains the inbox, settles the calls of replicas that are gone, and deletes rows that are no longer needed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::json::{Object, Raw};

use super::Replica;
use super::chain_transaction::{CHAIN_TIMEOUT, ChainTransaction};
use super::pool::{Pool, only};
use crate::{Link, Signer};

/// How long new records wait, so that several are chained together.
const BATCH_DELAY: Duration = Duration::from_millis(30);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const CHECK_REPLICAS_EVERY: Duration = Duration::from_secs(1);
/// A replica that has had no connection for this long is taken for dead.
const GONE_AFTER: Duration = Duration::from_secs(5);
/// After an outage, the others get this much more time to come back.
const RETURN_TIME: Duration = Duration::from_secs(8);
const TIDY_EVERY: Duration = Duration::from_secs(10);

/// None of these waits for a lock that a call holds.
const TIDYING: [&str; 5] = [
    "WITH free AS (
        SELECT lane FROM toolgate.lanes WHERE lane = ANY (ARRAY(
            SELECT lane FROM toolgate.state
            WHERE value IS NULL AND version BETWEEN 1 AND toolgate.microseconds(now() - interval '1 minute') LIMIT 4000
        )) FOR UPDATE SKIP LOCKED
    ), purged AS (
        DELETE FROM toolgate.state WHERE lane = ANY (ARRAY(SELECT lane FROM free))
            AND value IS NULL AND version <= toolgate.microseconds(now() - interval '1 minute')
        RETURNING lane, version
    ), judged AS (
        SELECT lane, max(version) AS floor, count(*) = (
            SELECT count(*) FROM toolgate.state WHERE state.lane = purged.lane
        ) AS is_empty FROM purged GROUP BY lane
    ), emptied AS (
        DELETE FROM toolgate.lanes USING judged WHERE lanes.lane = judged.lane AND is_empty AND version = judged.floor
        RETURNING lanes.lane
    )
    UPDATE toolgate.lanes SET floor = greatest(lanes.floor, judged.floor) FROM judged
    WHERE lanes.lane = judged.lane AND lanes.lane <> ALL (ARRAY(SELECT lane FROM emptied))",
    "DELETE FROM toolgate.state WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM toolgate.state WHERE value IS NULL AND version >= 0 AND lane IS NULL FOR UPDATE SKIP LOCKED))",
    "DELETE FROM toolgate.notes WHERE id = ANY (ARRAY(
        SELECT id FROM toolgate.notes WHERE until < now() LIMIT 100000 FOR UPDATE SKIP LOCKED))",
    "DELETE FROM toolgate.open_calls WHERE given_up < now() - interval '1 day'",
    "DELETE FROM toolgate.replicas WHERE seen < now() - interval '30 days'",
];

/// Work that the chain worker does on request.
pub(crate) enum ChainTask {
    CatchUp,
    /// Settles the calls of the process that had this state folder before, which has certainly ended.
    SettlePredecessor(Option<i64>),
    RemoveThrough(Link, Notice),
}

/// A task for the chain worker, and where to send its result.
pub(super) type TaskRequest = (ChainTask, oneshot::Sender<anyhow::Result<()>>);

/// A replica's background task, which moves records from the inbox into the chain.
pub(super) struct ChainWorker {
    replica: Arc<Replica>,
    pool: Pool,
    /// The end of the chain after this replica's last transaction.
    known: Link,
    /// Set until a transaction has signed the checkpoint that is due.
    signer: Option<Arc<Signer>>,
    /// The replicas with open calls and no connection, and when each is taken for dead.
    absent: HashMap<i64, Instant>,
    failed_at: Option<Instant>,
    is_failing: bool,
    checked_replicas: Instant,
    tidied: Instant,
}

impl ChainWorker {
    pub(crate) fn new(replica: Arc<Replica>, pool: Pool) -> Self {
        let (known, absent, now) = (Link::default(), HashMap::new(), Instant::now());
        Self {
            replica,
            pool,
            known,
            signer: None,
            absent,
            failed_at: None,
            is_failing: false,
            checked_replicas: now,
            tidied: now,
        }
    }

    pub(crate) async fn run(mut self, mut requests: mpsc::Receiver<TaskRequest>, ending: CancellationToken) {
        let (replica, pool) = (self.replica.clone(), self.pool.clone());
        let mut has_backlog = false;
        loop {
            let due = async {
                if !has_backlog {
                    let _ = tokio::time::timeout(LOOK_EVERY, replica.has_new_records.notified()).await;
                    sleep(BATCH_DELAY).await;
                }
            };
            tokio::select! {
                biased;
                () = ending.cancelled() => break,
                Some((task, done)) = requests.recv() => drop(done.send(pool.within(CHAIN_TIMEOUT, self.perform(task)).await)),
                () = due => {
                    let Some(round) = ending.run_until_cancelled(pool.within(CHAIN_TIMEOUT, self.round())).await else { break };
                    has_backlog = self.note(round);
                }
            }
        }
        if replica.queue.is_healthy() {
            let last = pool.within(CHAIN_TIMEOUT / 2, self.perform(ChainTask::CatchUp)).await;
            self.note(last.map(|()| false));
        }
    }

    fn note(&mut self, round: anyhow::Result<bool>) -> bool {
        if round.is_err() {
            self.absent.clear();
            self.failed_at = Some(Instant::now());
        }
        // An outage is logged by the writer, which may notice it a moment later.
        match &round {
            Err(error) if self.replica.queue.is_healthy() && !std::mem::replace(&mut self.is_failing, true) => {
                tracing::warn!("records wait in the store's inbox, since they cannot be chained: {error:#}");
            }
            Err(_) => {}
            Ok(_) => self.is_failing = false,
        }
        round.unwrap_or(false)
    }

    /// Says whether more is waiting.
    async fn round(&mut self) -> anyhow::Result<bool> {
        let look = "SELECT seq, (SELECT min(id) FROM toolgate.inbox) IS NOT NULL FROM toolgate.head";
        let row = only(self.pool.query(CHAIN_TIMEOUT, look, &[]).await?)?;
        self.replica.queue.reached(row.try_get(0)?);
        let dead = self.find_dead_replicas().await?;
        if self.tidied.elapsed() >= TIDY_EVERY {
            self.tidied = Instant::now();
            for statement in TIDYING {
                self.pool.query(CHAIN_TIMEOUT, statement, &[]).await?;
            }
        }
        let must_act = dead.is_some() || self.signer.is_some() || self.replica.signer.lock().is_some();
        if !must_act && !row.try_get::<_, bool>(1)? {
            return Ok(false);
        }
        let Some(mut transaction) = self.begin(must_act).await? else { return Ok(false) };
        let has_more = transaction.chain_oldest().await?.is_some();
        // The ends of those calls may be in what is left.
        if let Some(dead) = dead.filter(|_| !has_more) {
            transaction.give_up(&dead).await?;
        }
        self.end(transaction).await?;
        Ok(has_more)
    }

    async fn perform(&mut self, task: ChainTask) -> anyhow::Result<()> {
        let mut transaction = self.begin(true).await?.context("the journal has no head")?;
        match task {
            ChainTask::CatchUp => transaction.chain_all().await?,
            // A backlog is left to the rounds, so that it cannot keep a replica from starting.
            ChainTask::SettlePredecessor(earlier) => {
                if transaction.chain_oldest().await?.is_none() {
                    transaction.give_up(earlier.as_slice()).await?;
                }
            }
            ChainTask::RemoveThrough(link, notice) => transaction.remove_through(link, notice).await?,
        }
        self.end(transaction).await
    }

    /// No checkpoint follows a change to the part of the chain that this replica has seen, without a record of that.
    async fn begin(&mut self, waits: bool) -> anyhow::Result<Option<ChainTransaction>> {
        self.signer = self.replica.signer.lock().take().or(self.signer.take());
        let Some(mut transaction) = ChainTransaction::begin(&self.pool, waits).await? else { return Ok(None) };
        if !transaction.holds(self.known).await? {
            let Link { seq, hash } = self.known;
            tracing::error!("the journal no longer holds record {seq} as it was written: it was restored or changed");
            let fields = Object::new().with("through", Raw::of(&seq)).with("through_hash", Raw::of(&hex::encode(hash)));
            transaction.notice(Notice { time: Timestamp::now(), event: EventKind::Rewound, fields });
        }
        Ok(Some(transaction))
    }

    async fn end(&mut self, mut transaction: ChainTransaction) -> anyhow::Result<()> {
        self.signer.iter().for_each(|signer| transaction.sign(signer));
        self.known = transaction.end().await?;
        self.signer = None;
        self.replica.queue.reached(self.known.seq);
        Ok(())
    }

    /// The replicas that are taken for dead, if any call is to be settled.
    async fn find_dead_replicas(&mut self) -> anyhow::Result<Option<Vec<i64>>> {
        if self.checked_replicas.elapsed() < CHECK_REPLICAS_EVERY {
            return Ok(None);
        }
        let missing = "WITH open AS (SELECT * FROM toolgate.open_calls WHERE given_up IS NULL),
                owners AS MATERIALIZED (SELECT DISTINCT replica FROM open WHERE until IS NULL)
            SELECT ARRAY(SELECT replica FROM owners WHERE NOT toolgate.is_connected(replica)),
                EXISTS (SELECT FROM open WHERE until < $1)";
        let row = only(self.pool.query(CHAIN_TIMEOUT, missing, &[&Timestamp::now().as_millisecond()]).await?)?;
        let (missing, now): (Vec<i64>, _) = (row.try_get(0)?, Instant::now());
        // Only an absence that was watched without a break counts.
        let was_watched = std::mem::replace(&mut self.checked_replicas, now).elapsed() < GONE_AFTER;
        self.absent.retain(|id, _| was_watched && missing.contains(id));
        let from = self.failed_at.map_or(now, |failed_at| now.max(failed_at + RETURN_TIME));
        let is_dead = |id: &i64| *self.absent.entry(*id).or_insert(from + GONE_AFTER) <= now;
        let dead: Vec<_> = missing.into_iter().filter(is_dead).collect();
        Ok((!dead.is_empty() || row.try_get::<_, bool>(1)?).then_some(dead))
    }
}
