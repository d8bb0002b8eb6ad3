//! Moving a SQLite store into an empty database, in one transaction.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::Replica;
use super::chain_transaction::{self, CHAIN_TIMEOUT, ChainTransaction};
use super::commit::{Commit, WRITE};
use super::pool::Pool;
use crate::chain::Chain;
use crate::line::{self, Line};
use crate::summary::{Mention, Summary};
use crate::{Entry, Query, Reader, Record, StateChange, Trust, sqlite, verify};

/// What the old file is called afterwards, so that nobody takes it for the one in use.
const KEPT_AS: &str = "journal.migrated.db";
const ROWS_AT_ONCE: usize = 1000;

/// How much was moved from SQLite to PostgreSQL.
#[derive(Serialize)]
pub struct Imported {
    pub records: i64,
    pub state_rows: usize,
}

impl Replica {
    /// The lock on `folder` is this replica's.
    pub(crate) async fn import(&self, folder: &Path, mut progress: impl FnMut(i64, i64)) -> anyhow::Result<Imported> {
        if let Some(fault) = verify(folder, &Trust::default(), |_, _| Ok(())).await?.fault {
            bail!("the journal in {} is not intact: {fault}", folder.display());
        }
        let pool = Pool::new(&self.server, Some(self.id), 1, chain_transaction::SETTINGS)?;
        let file = sqlite::SqliteFile::open_to_append(folder)?;
        let (state, open_calls) = (file.all_state()?, file.open_calls()?);
        let reader = Reader::open(folder).await?;
        let extent = reader.extent().await?;

        let begun = pool.within(CHAIN_TIMEOUT, ChainTransaction::begin(&pool, true)).await?;
        let mut transaction = begun.context("the journal has no head")?;
        let used = "SELECT FROM toolgate.inbox UNION ALL SELECT FROM toolgate.state LIMIT 1";
        let is_used = transaction.chain.head.seq > 0
            || !pool.within(CHAIN_TIMEOUT, transaction.connection.query(used, &[])).await?.is_empty();
        ensure!(!is_used, "the database already holds a journal, and two cannot be merged; use an empty one");

        (transaction.chain, transaction.start) = (Chain::resume(extent.start, Summary::default()), extent.start);
        let mut query = Query::new(extent.seqs);
        while let Some(records) = reader.page(&mut query).await? {
            for Record { link, json } in records {
                let members = json.splitn(2, |byte| *byte == b',').nth(1).unwrap_or_default();
                transaction.chain.add(Line { json: &[b"{", members].concat(), mention: Mention::of(&json) });
                ensure!(transaction.chain.head == link, "record {} was not written by a gateway", link.seq);
            }
            pool.within(CHAIN_TIMEOUT, transaction.store()).await?;
            progress(transaction.chain.head.seq, extent.head.seq);
        }
        transaction.settle(open_calls.iter().filter_map(|(seq, opened)| line::unknown_outcome(*seq, opened)).collect());

        let imported = Imported { records: extent.head.seq - extent.start.seq, state_rows: state.len() };
        // A change names its space by a constant, and this process is about to end.
        let spaces: BTreeSet<_> = state.iter().map(|(space, ..)| space).collect();
        let spaces: BTreeSet<&'static str> = spaces.into_iter().map(|space| &*space.clone().leak()).collect();
        for rows in state.chunks(ROWS_AT_ONCE) {
            let puts = rows.iter().filter_map(|(space, key, value)| {
                Some(StateChange::Put { space: spaces.get(space.as_str())?, key: key.clone(), value: value.clone() })
            });
            let mut commit = Commit::of(vec![Entry { state: puts.collect(), durable: true, ..Entry::default() }], self);
            // Nobody else uses these rows yet, and the server has room for few locks.
            commit.locks.clear();
            pool.within(CHAIN_TIMEOUT, transaction.connection.query(WRITE, &commit.values())).await?;
        }
        let cursor = "UPDATE toolgate.export SET seq = convert_from(value, 'UTF8')::bigint
            FROM toolgate.state WHERE space = 'telemetry' AND key = 'exported'";
        pool.within(CHAIN_TIMEOUT, transaction.connection.query(cursor, &[])).await?;
        pool.within(CHAIN_TIMEOUT, transaction.end()).await?;

        reader.close().await;
        file.close();
        let renamed = fs::rename(folder.join(sqlite::FILE), folder.join(KEPT_AS));
        renamed.context("all was carried over, but the old journal cannot be renamed")?;
        Ok(imported)
    }
}
