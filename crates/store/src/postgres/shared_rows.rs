//! The rows of state that replicas lock, change and cache.
//!
//! Rows come in groups, such as all those of one run. A lock key names a group, which has one lock and one version.
//! The SQL schema calls a group a `lane`.

use std::sync::Arc;

use futures_util::future::{try_join, try_join3};
use jiff::Timestamp;
use tokio_postgres::Row as SqlRow;
use toolgate_core::json::Raw;

use super::commit::{self, Commit, WRITE};
use super::pool::{Connection, Values, only};
use super::{CALL_TIME, Replica, read};
use crate::{Entry, Unavailable};

/// A replica that freezes loses its locks.
pub(super) const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '2s'; SET lock_timeout = '4s';";

const LOCK: &str = "SELECT count(pg_advisory_xact_lock(id)) FROM unnest($1::bigint[]) id";
/// A server that has restarted may have lost commits, so no version from before counts.
const CHANGES: &str = "
    SELECT changed.key, changed.value, changed.space, asked.n, lane.version, lane.is_whole
    FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY AS asked (lane, known, n)
    CROSS JOIN LATERAL (
        SELECT version, asked.known NOT BETWEEN floor AND version AS is_whole FROM (
            SELECT coalesce(max(greatest(version, started)), 0) AS version, coalesce(max(greatest(floor, started)), 0) AS floor
            FROM toolgate.lanes, toolgate.microseconds(pg_postmaster_start_time()) started WHERE lanes.lane = asked.lane
        ) stored
    ) lane
    LEFT JOIN LATERAL (
        SELECT space, key, value FROM toolgate.state
        WHERE state.lane = asked.lane AND (lane.is_whole OR asked.known < lane.version)
            AND state.version > CASE WHEN lane.is_whole THEN -1 ELSE asked.known END
            AND (value IS NOT NULL OR NOT lane.is_whole)
        OFFSET 0
    ) changed ON true";

/// The lock key of a row's key, or of all keys with a prefix. Rows with none are changed without a lock.
pub type LockKeyOf = fn(space: &str, key: &str) -> Option<String>;

/// The version of a group of rows that the caller has cached.
#[derive(Debug, Clone)]
pub struct CachedVersion {
    pub lock_key: String,
    pub version: Option<i64>,
}

/// One row of shared state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub space: String,
    pub key: String,
    /// None when the row was deleted.
    pub value: Option<Raw>,
}

/// What has changed in one group of rows since the cached version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowChanges {
    pub lock_key: String,
    /// Zero for a group that has no rows.
    pub version: i64,
    /// Whether these are all its rows, and not those that changed since the known version.
    pub is_whole: bool,
    pub rows: Vec<Row>,
}

/// The number of rows in a space, and the commonest starts of their values with the count of each.
type StartCounts = (usize, Vec<(Vec<u8>, usize)>);

/// Access to the shared rows. At most six calls of `read` and `begin` are served at once.
#[derive(Clone)]
pub struct SharedRows(Arc<Replica>);

impl SharedRows {
    pub(crate) fn new(replica: &Arc<Replica>, lock_key_of: LockKeyOf) -> Self {
        replica.lock_key_of.get_or_init(|| lock_key_of);
        Self::of(replica)
    }

    /// For rows that have no lock key of their own.
    pub(crate) fn of(replica: &Arc<Replica>) -> Self {
        Self(replica.clone())
    }

    /// The changes to each group as of one moment, in the order asked. It takes no lock.
    pub async fn read(&self, lock_keys: &[CachedVersion]) -> Result<Vec<RowChanges>, Unavailable> {
        let (ids, versions) = asked(lock_keys.iter());
        let rows = self.0.row_pool.query(CALL_TIME, CHANGES, &[&ids, &versions]).await;
        rows.and_then(|rows| changes(lock_keys.iter(), &rows)).map_err(|error| self.0.unavailable(&error))
    }

    /// Locks the groups in `lock`, which must be sorted, and then reads the changes to those of both lists.
    pub async fn begin(
        &self,
        lock: &[CachedVersion],
        read: &[CachedVersion],
    ) -> Result<(Transaction, Vec<RowChanges>), Unavailable> {
        let (ids, versions) = asked(lock.iter().chain(read));
        let own_lock: i64 = rand::random();
        let mut locks = vec![own_lock];
        locks.extend(ids.iter().take(lock.len()).map(|id| commit::lock_of(id)));
        let begun = self.0.row_pool.within(CALL_TIME, async {
            let connection = self.0.row_pool.take().await?;
            let client = connection.client()?;
            let (locking, reading) = try_join(client.prepare_cached(LOCK), client.prepare_cached(CHANGES)).await?;
            let (to_lock, to_read): (Values, Values) = (&[&locks], &[&ids, &versions]);
            // Each is sent when it is first polled, so these go in order and share a round trip.
            let begin = client.batch_execute("BEGIN");
            let (_, _, rows) =
                try_join3(begin, client.execute(&locking, to_lock), client.query(&reading, to_read)).await?;
            Ok((connection, changes(lock.iter().chain(read), &rows)?))
        });
        let (connection, changes) = begun.await.map_err(|error| self.0.unavailable(&error))?;
        let (replica, connection) = (self.0.clone(), Some(connection));
        Ok((Transaction { replica, connection, own_lock, is_unresolved: false }, changes))
    }

    /// The rows that follow the key `after`, in order of key.
    pub async fn page(&self, space: &str, after: &str, limit: usize) -> Result<Vec<(String, Raw)>, Unavailable> {
        let query = "SELECT key, value FROM toolgate.state WHERE space = $1 AND place > $2 AND value IS NOT NULL
            ORDER BY place LIMIT $3";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let rows = self.0.database.pool.query(CALL_TIME, query, &[&space, &commit::place(after), &limit]).await;
        let values = rows.and_then(|rows| rows.iter().map(|row| read::live_value(space, row)).collect());
        values.map_err(|error| self.0.unavailable(&error))
    }

    /// How many rows a space has, and how many values have each of the `limit` commonest starts.
    /// A value's start is all that precedes the text `end`.
    pub async fn count_by_start(&self, space: &str, end: &str, limit: usize) -> Result<StartCounts, Unavailable> {
        let query = "SELECT substring(value FOR greatest(position($2::bytea IN value) - 1, 0)), count(*),
                (sum(count(*)) OVER ())::bigint
            FROM toolgate.state WHERE space = $1 AND value IS NOT NULL GROUP BY 1 ORDER BY 2 DESC LIMIT $3";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let rows = self.0.database.pool.query(CALL_TIME, query, &[&space, &end.as_bytes(), &limit]).await;
        let counts = rows.and_then(|rows| {
            let (mut total, mut counts) = (0, Vec::new());
            for row in rows {
                counts.push((row.try_get(0)?, row.try_get::<_, i64>(1)? as usize));
                total = row.try_get::<_, i64>(2)? as usize;
            }
            Ok((total, counts))
        });
        counts.map_err(|error| self.0.unavailable(&error))
    }

    /// What the database's clock reads.
    pub async fn time(&self) -> Result<Timestamp, Unavailable> {
        let rows = self.0.database.pool.query(CALL_TIME, "SELECT toolgate.microseconds(clock_timestamp())", &[]).await;
        let time = rows.and_then(|rows| Ok(Timestamp::from_microsecond(only(rows)?.try_get(0)?)?));
        time.map_err(|error| self.0.unavailable(&error))
    }
}

/// A transaction on shared rows. It holds its locks until it is committed or dropped, and for two seconds at most.
pub struct Transaction {
    replica: Arc<Replica>,
    connection: Option<Connection>,
    /// A lock of its own, by which others can wait for its end.
    own_lock: i64,
    is_unresolved: bool,
}

impl Transaction {
    /// Returns the new version of each group that was written. After an error, all or nothing was stored.
    /// Groups that are not yet locked are locked now, so their keys must sort after those that are.
    pub async fn commit(mut self, entries: Vec<Entry>) -> Result<Vec<(String, i64)>, Unavailable> {
        entries.iter().for_each(|entry| self.replica.queue.show(entry));
        let (commit, replica) = (Commit::of(entries, &self.replica), self.replica.clone());
        if commit.is_empty() {
            return Ok(Vec::new());
        }
        let connection = self.connection.take().ok_or(Unavailable)?;
        self.is_unresolved = true;
        let committed = replica.row_pool.within(CALL_TIME, async {
            let client = connection.client()?;
            let (writing, values) = (client.prepare_cached(WRITE).await?, commit.values());
            let (rows, ()) = try_join(client.query(&writing, &values), client.batch_execute("COMMIT")).await?;
            Ok(only(rows)?.try_get::<_, i64>(0)?)
        });
        let version = committed.await.map_err(|error| replica.unavailable(&error))?;
        self.is_unresolved = false;
        connection.give_back();
        replica.has_new_records.notify_one();
        Ok(commit.lock_keys.into_iter().map(|lock_key| (lock_key, version)).collect())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.is_unresolved {
            self.replica.unresolved_commits.lock().push(self.own_lock);
        }
        if let (Some(connection), Ok(runtime)) = (self.connection.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                if let Ok(Ok(())) = tokio::time::timeout(CALL_TIME, connection.run("ROLLBACK")).await {
                    connection.give_back();
                }
            });
        }
    }
}

fn asked<'a>(lock_keys: impl Iterator<Item = &'a CachedVersion>) -> (Vec<Vec<u8>>, Vec<i64>) {
    lock_keys.map(|known| (commit::lock_key_id(&known.lock_key), known.version.unwrap_or(-1))).unzip()
}

fn changes<'a>(asked: impl Iterator<Item = &'a CachedVersion>, rows: &[SqlRow]) -> anyhow::Result<Vec<RowChanges>> {
    let blank = |lock_key| RowChanges { lock_key, version: 0, is_whole: true, rows: Vec::new() };
    let mut all: Vec<_> = asked.map(|known| blank(known.lock_key.clone())).collect();
    for row in rows {
        let Some(changes) = all.get_mut(row.try_get::<_, i64>(3)? as usize - 1) else { continue };
        (changes.version, changes.is_whole) = (row.try_get(4)?, row.try_get(5)?);
        if let Some(space) = row.try_get::<_, Option<String>>(2)? {
            let (key, value) = read::value(&space, row)?;
            changes.rows.push(Row { space, key, value });
        }
    }
    Ok(all)
}
