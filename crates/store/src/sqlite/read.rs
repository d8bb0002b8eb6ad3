//! Queries. Each is one short statement, so none keeps the writer from emptying its log.
//!
//! A value of the wrong type or size is read as an empty one, which then fails verification.

use std::ops::Range;

use anyhow::Context;
use rusqlite::Row;
use rusqlite::types::ValueRef;
use toolgate_core::json::Raw;

use super::SqliteFile;
use crate::summary::Summary;
use crate::{Extent, Link};

impl SqliteFile {
    pub(crate) fn extent(&self) -> rusqlite::Result<Extent> {
        let query = "SELECT (SELECT seq FROM head), (SELECT hash FROM head),
            (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal),
            (SELECT value FROM state WHERE space = 'journal' AND key = 'start')";
        self.connection.prepare_cached(query)?.query_row([], |row| {
            let (first, last): (Option<i64>, Option<i64>) = (row.get(2)?, row.get(3)?);
            let start = serde_json::from_slice(text(row, 4)?).ok().and_then(|(seq, hash)| Link::parse(seq, hash));
            let start = start.filter(|start| (0..i64::MAX).contains(&start.seq)).unwrap_or_default();
            Ok(Extent { head: link(row)?, start, seqs: first.unwrap_or(1)..last.unwrap_or(0).saturating_add(1) })
        })
    }

    /// The head, even if its record is gone, so that the gap stays visible. No stored record is written over.
    pub(crate) fn link_to_continue(&self) -> rusqlite::Result<Link> {
        let mut last = self.extent()?.head;
        self.scan(last.seq.saturating_add(1)..i64::MAX, true, |link, _| {
            last = link;
            false
        })?;
        Ok(last)
    }

    /// Shows records to `visit` for as long as it returns true.
    pub(crate) fn scan(
        &self,
        seqs: Range<i64>,
        backwards: bool,
        mut visit: impl FnMut(Link, &[u8]) -> bool,
    ) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare_cached(if backwards {
            "SELECT seq, hash, record FROM journal WHERE seq >= ? AND seq < ? ORDER BY seq DESC"
        } else {
            "SELECT seq, hash, record FROM journal WHERE seq >= ? AND seq < ? ORDER BY seq"
        })?;
        let mut rows = statement.query([seqs.start, seqs.end])?;
        while let Some(row) = rows.next()?
            && visit(link(row)?, text(row, 2)?)
        {}
        Ok(())
    }

    /// Shows the summaries from block `from` on to `visit`, for as long as it returns true.
    pub(crate) fn scan_summaries(
        &self,
        from: i64,
        backwards: bool,
        mut visit: impl FnMut(i64, Summary) -> bool,
    ) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare_cached(if backwards {
            "SELECT block, earliest, latest, names FROM blocks WHERE block <= ? ORDER BY block DESC"
        } else {
            "SELECT block, earliest, latest, names FROM blocks WHERE block >= ? ORDER BY block"
        })?;
        let mut rows = statement.query([from])?;
        while let Some(row) = rows.next()? {
            let names = blob(row, 3)?.as_chunks().0.to_vec();
            if !visit(row.get(0)?, Summary { earliest: integer(row, 1)?, latest: integer(row, 2)?, names }) {
                break;
            }
        }
        Ok(())
    }

    /// The first summary from block `from` on.
    pub(crate) fn first_summary(&self, from: i64) -> rusqlite::Result<Option<(i64, Summary)>> {
        let mut found = None;
        self.scan_summaries(from, false, |block, summary| {
            found = Some((block, summary));
            false
        })?;
        Ok(found)
    }

    /// The records that opened calls which have not ended.
    pub(crate) fn open_calls(&self) -> rusqlite::Result<Vec<(i64, Vec<u8>)>> {
        let query = "SELECT seq, record FROM open_calls LEFT JOIN journal USING (seq) ORDER BY seq";
        self.connection.prepare(query)?.query_map([], |row| Ok((row.get(0)?, text(row, 1)?.to_vec())))?.collect()
    }

    pub(crate) fn first_open_call(&self) -> rusqlite::Result<Option<i64>> {
        self.connection.query_row("SELECT min(seq) FROM open_calls", [], |row| row.get(0))
    }

    /// Each space, key and value, but for where the chain starts.
    pub(crate) fn all_state(&self) -> anyhow::Result<Vec<(String, String, Raw)>> {
        let mut spaces = self.connection.prepare("SELECT DISTINCT space FROM state WHERE space <> 'journal'")?;
        let mut rows = Vec::new();
        for space in spaces.query_map([], |row| row.get::<_, String>(0))? {
            let space = space?;
            rows.extend(self.state(&space, "")?.into_iter().map(|(key, value)| (space.clone(), key, value)));
        }
        Ok(rows)
    }

    pub(crate) fn state(&self, space: &str, prefix: &str) -> anyhow::Result<Vec<(String, Raw)>> {
        let query = "SELECT key, value FROM state WHERE space = ?1 AND key >= ?2 AND key < ?2 || x'ff' ORDER BY key";
        let mut statement = self.connection.prepare_cached(query)?;
        let values = statement.query_and_then([space, prefix], |row| {
            let key: String = row.get(0)?;
            let value = Raw::parse(text(row, 1)?.to_vec().into(), usize::MAX);
            let value = value.with_context(|| format!("the value of `{key}` in `{space}` is damaged"))?;
            Ok((key, value))
        })?;
        values.collect()
    }
}

fn link(row: &Row) -> rusqlite::Result<Link> {
    Ok(Link { seq: integer(row, 0)?, hash: blob(row, 1)?.try_into().unwrap_or_default() })
}

fn integer(row: &Row, column: usize) -> rusqlite::Result<i64> {
    Ok(row.get_ref(column)?.as_i64().unwrap_or_default())
}

fn blob<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_blob().unwrap_or_default())
}

fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(if let ValueRef::Text(bytes) = row.get_ref(column)? { bytes } else { &[] })
}
