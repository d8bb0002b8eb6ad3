//! A transaction that adds to the chain, and holds the lock on `head` meanwhile. No call waits for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use toolgate_core::call::{Event, EventKind, Notice};
use toolgate_core::json::{Object, Raw};

use super::format::{self, FORMAT};
use super::inbox::{self, InboxRecord};
use super::pool::{Connection, Pool, Values, only};
use super::{Server, read};
use crate::chain::Chain;
use crate::line::{self, Line, Mark, RecordEncoder};
use crate::summary::{self, Summary};
use crate::{Link, Signer};

/// A replica that freezes loses the lock.
pub(super) const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s';";
pub(super) const CHAIN_TIMEOUT: Duration = Duration::from_secs(12);

/// How much of the inbox is in memory at once.
const INBOX_BYTES: i64 = 1 << 20;
/// A row of the journal ends with the record that takes it past this size, or with its block.
const ROW_BYTES: usize = 96 << 10;
const CALLS_AT_ONCE: i64 = 256;

/// A transaction that adds records to the chain while it holds the lock on `head`.
pub(super) struct ChainTransaction {
    pub connection: Connection,
    pub chain: Chain,
    pub start: Link,
    /// The last checkpoint.
    signed: i64,
    /// Whether the last stored record is the one that `head` names.
    is_sound: bool,
    found_at: i64,
    encoder: RecordEncoder,
}

impl ChainTransaction {
    /// Locks the head. `None` when another replica has the lock and `waits` is false.
    pub(crate) async fn begin(pool: &Pool, waits: bool) -> anyhow::Result<Option<Self>> {
        let connection = pool.take().await?;
        connection.run(&format!("BEGIN; SELECT toolgate.expect_format({FORMAT})")).await?;
        let lock =
            "SELECT seq, hash, start_seq, start_hash, signed, earliest, latest, names FROM toolgate.head FOR UPDATE";
        let rows = connection.query(&[lock, if waits { "" } else { " SKIP LOCKED" }].concat(), &[]).await?;
        if rows.is_empty() && !waits {
            connection.run("ROLLBACK").await?;
            connection.give_back();
            return Ok(None);
        }
        let row = only(rows)?;
        let (head, start) = (read::link(&row, 0)?, read::link(&row, 2)?);
        let last = read::last_link(&connection, i64::MAX).await?.unwrap_or(start);
        // The head, even if its record is gone, so that the gap stays visible. No stored record is written over.
        let chain = Chain::resume(if last.seq > head.seq { last } else { head }, read::summary(&row, 5)?);
        let (signed, is_sound, found_at) = (row.try_get(4)?, last == head, chain.head.seq);
        Ok(Some(Self { connection, chain, start, signed, is_sound, found_at, encoder: RecordEncoder::default() }))
    }

    /// Whether the chain still passes through `link`, as far as retention lets that be told.
    pub(crate) async fn holds(&self, link: Link) -> anyhow::Result<bool> {
        let is_plain = link == self.chain.head || link.seq <= self.start.seq;
        Ok(is_plain || read::last_link(&self.connection, link.seq).await? == Some(link))
    }

    /// Chains the oldest rows of the inbox. It gives the id of the last, or None if that was the last of all.
    pub(crate) async fn chain_oldest(&mut self) -> anyhow::Result<Option<i64>> {
        let oldest = "WITH sized AS (
                SELECT id, sum(octet_length(lines)) OVER (ORDER BY id) - octet_length(lines) < $1::bigint AS fits
                FROM (SELECT id, lines FROM toolgate.inbox ORDER BY id LIMIT 1024) oldest
            ), taken AS (DELETE FROM toolgate.inbox WHERE id = ANY (ARRAY(SELECT id FROM sized WHERE fits)) RETURNING *)
            SELECT id, replica, lines, (SELECT count(*) < 1024 AND bool_and(fits) FROM sized) FROM taken";
        let mut rows = self.connection.query(oldest, &[&INBOX_BYTES]).await?;
        rows.sort_by_key(|row| row.try_get::<_, i64>(0).unwrap_or_default());
        let (mut inbox_rows, mut more_after) = (Vec::new(), None);
        for row in &rows {
            let id: i64 = row.try_get(0)?;
            match inbox::unpack(row.try_get(2)?) {
                Some(items) => inbox_rows.push((row.try_get(1)?, items)),
                None => self.notice(damaged_row(id, row.try_get(2)?)),
            }
            more_after = (!row.try_get::<_, bool>(3)?).then_some(id);
        }
        self.link(&inbox_rows).await?;
        self.store().await?;
        Ok(more_after)
    }

    /// Chains at least all that was committed before the transaction began.
    pub(crate) async fn chain_all(&mut self) -> anyhow::Result<()> {
        let last: Option<i64> = self.connection.one("SELECT max(id) FROM toolgate.inbox", &[]).await?.try_get(0)?;
        while last.is_some() && self.chain_oldest().await?.is_some_and(|through| Some(through) < last) {}
        Ok(())
    }

    /// Most calls open and end within one transaction, and never reach `open_calls`.
    async fn link(&mut self, inbox_rows: &[(i64, Vec<InboxRecord<'_>>)]) -> anyhow::Result<()> {
        let mut was_given_up = self.forget_ended(inbox_rows).await?;
        let mut open = HashMap::new();
        for (replica, items) in inbox_rows {
            for InboxRecord { line, mark, open_until } in items {
                match *mark {
                    Some((Mark::Ends, call)) if open.remove(call).is_none() => match was_given_up.remove(call) {
                        Some(false) => self.chain.add(*line),
                        Some(true) => self.chain.add(Line { json: &as_late(line.json), ..*line }),
                        // The commit that would have opened it failed, or another replica has ended it.
                        None => {}
                    },
                    mark => {
                        self.chain.add(*line);
                        let seq = self.chain.head.seq;
                        match mark {
                            Some((Mark::Opens, call)) => open.insert(call, (seq, *replica, *open_until)),
                            Some((Mark::Refuses, call)) => open.remove(call),
                            _ => None,
                        };
                    }
                }
            }
        }
        if !open.is_empty() {
            let (calls, seqs, replicas, untils): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
                open.into_iter().map(|(call, (seq, replica, until))| (call, seq, replica, until)).collect();
            let insert = "INSERT INTO toolgate.open_calls
                SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bigint[]) ON CONFLICT (call)
                DO UPDATE SET seq = excluded.seq, replica = excluded.replica, until = excluded.until, given_up = NULL";
            self.connection.query(insert, &[&calls, &seqs, &replicas, &untils]).await?;
        }
        Ok(())
    }

    /// Deletes the stored calls that these records end, and says of each whether it had been settled as `unknown`.
    async fn forget_ended(&self, inbox_rows: &[(i64, Vec<InboxRecord<'_>>)]) -> anyhow::Result<HashMap<Vec<u8>, bool>> {
        let (mut opened, mut ended) = (HashSet::new(), Vec::new());
        for (mark, call) in inbox_rows.iter().flat_map(|(_, items)| items).filter_map(|item| item.mark) {
            if mark == Mark::Opens {
                opened.insert(call);
            } else if !opened.contains(call) {
                ended.push(call);
            }
        }
        if ended.is_empty() {
            return Ok(HashMap::new());
        }
        let delete = "DELETE FROM toolgate.open_calls WHERE call = ANY ($1) RETURNING call, given_up IS NOT NULL";
        let rows = self.connection.query(delete, &[&ended]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    /// Settles as `unknown` the calls whose time is up, and those of these replicas unless they are connected.
    pub(crate) async fn give_up(&mut self, replicas: &[i64]) -> anyhow::Result<()> {
        let abandoned = "UPDATE toolgate.open_calls SET given_up = now() WHERE call = ANY (ARRAY(
                SELECT call FROM toolgate.open_calls WHERE given_up IS NULL AND coalesce(until < $2,
                    replica = ANY (ARRAY(SELECT id FROM unnest($1::bigint[]) id WHERE NOT toolgate.is_connected(id))))
                ORDER BY seq LIMIT $3
            )) RETURNING seq";
        let now = Timestamp::now().as_millisecond();
        let rows = self.connection.query(abandoned, &[&replicas, &now, &CALLS_AT_ONCE]).await?;
        let mut seqs = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?;
        seqs.sort_unstable();
        let mut events = Vec::new();
        for seq in seqs {
            let mut opened = Vec::new();
            let rows = read::rows(&self.connection, seq..seq.saturating_add(1), false, 1).await?;
            rows.visit(|_, json| {
                opened = json.to_vec();
                false
            })?;
            events.extend(line::unknown_outcome(seq, &opened));
        }
        self.settle(events);
        Ok(())
    }

    pub(crate) fn settle(&mut self, events: Vec<Event>) {
        if !events.is_empty() {
            tracing::warn!("calls that no replica will end, now settled as unknown: {}", events.len());
        }
        self.encoder.events(&events, |line, _, _| self.chain.add(line));
    }

    pub(crate) fn notice(&mut self, notice: Notice) {
        self.encoder.notice(notice, |line| self.chain.add(line));
    }

    pub(crate) fn sign(&mut self, signer: &Signer) {
        if self.signed != self.chain.head.seq {
            self.notice(signer.notice(EventKind::Checkpoint, self.chain.head));
            self.signed = self.chain.head.seq;
        }
    }

    /// `link` ends a block, and so a row. Another replica may have got there first.
    pub(crate) async fn remove_through(&mut self, link: Link, notice: Notice) -> anyhow::Result<()> {
        if link.seq > self.start.seq {
            let delete = "WITH summaries AS (DELETE FROM toolgate.blocks WHERE block <= $2)
                DELETE FROM toolgate.journal WHERE first <= $1";
            self.connection.query(delete, &[&link.seq, &summary::block_of(link.seq)]).await?;
            self.start = link;
            self.notice(notice);
        }
        Ok(())
    }

    /// Gives the new head.
    pub(crate) async fn end(mut self) -> anyhow::Result<Link> {
        self.store().await?;
        let (Chain { head, block, .. }, start) = (&self.chain, &self.start);
        if head.seq != self.found_at {
            let update = "UPDATE toolgate.head SET (seq, hash, start_seq, start_hash, signed, earliest, latest, names)
                = ($1, $2, $3, $4, $5, $6, $7, $8)";
            let (hash, start_hash, names) = (head.hash.as_slice(), start.hash.as_slice(), block.names.as_flattened());
            let (earliest, latest) = (&block.earliest, &block.latest);
            let values: Values = &[&head.seq, &hash, &start.seq, &start_hash, &self.signed, earliest, latest, &names];
            self.connection.query(update, values).await?;
        }
        self.connection.run("COMMIT").await?;
        self.connection.give_back();
        Ok(self.chain.head)
    }

    pub(crate) async fn store(&mut self) -> anyhow::Result<()> {
        if !self.chain.has_news() {
            return Ok(());
        }
        let (mut firsts, mut texts, mut hashes) = (Vec::new(), Vec::<Vec<u8>>::new(), Vec::<Vec<u8>>::new());
        for (link, json) in self.chain.records() {
            if texts.last().is_none_or(|text| text.len() >= ROW_BYTES) || summary::ends_block(link.seq - 1) {
                firsts.push(link.seq);
                texts.push(Vec::new());
                hashes.push(Vec::new());
            }
            if let (Some(text), Some(hashes)) = (texts.last_mut(), hashes.last_mut()) {
                text.extend_from_slice(json);
                text.push(b'\n');
                hashes.extend_from_slice(&link.hash);
            }
        }
        let insert = "INSERT INTO toolgate.journal SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bytea[])";
        self.connection.query(insert, &[&firsts, &texts, &hashes]).await?;
        for (block, Summary { earliest, latest, names }) in &self.chain.summaries {
            let insert = "INSERT INTO toolgate.blocks VALUES ($1, $2, $3, $4) ON CONFLICT (block)
                DO UPDATE SET earliest = $2, latest = $3, names = $4";
            self.connection.query(insert, &[block, earliest, latest, &names.as_flattened()]).await?;
        }
        self.chain.stored();
        Ok(())
    }
}

/// A call has one `executed`. What its replica saw after it was taken for dead is kept under another name.
fn as_late(json: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(json).replacen(r#""event":"executed""#, r#""event":"settled_late""#, 1).into_bytes()
}

/// One bad row must neither stop the chain nor vanish.
fn damaged_row(id: i64, lines: &[u8]) -> Notice {
    tracing::error!("row {id} of the inbox is damaged, so it is recorded as it is");
    let fields = Object::new().with("bytes", Raw::of(&hex::encode(lines)));
    Notice { time: Timestamp::now(), event: EventKind::Unreadable, fields }
}

/// For a command: chains what the replicas have left in the inbox, and then the notice.
pub(crate) async fn append(server: &Arc<Server>, notice: Option<Notice>) -> anyhow::Result<()> {
    let pool = Pool::new(server, None, 1, SETTINGS)?;
    format::check(&pool).await?;
    pool.within(CHAIN_TIMEOUT, async {
        let mut transaction = ChainTransaction::begin(&pool, true).await?.context("the journal has no head")?;
        // Writing on would replace the head, which may be evidence.
        ensure!(transaction.is_sound, "the journal's end is not as it was written; run `toolgate audit verify`");
        transaction.chain_all().await?;
        notice.into_iter().for_each(|notice| transaction.notice(notice));
        transaction.end().await.map(drop)
    })
    .await
}
