//! Entries as the arguments of `toolgate.write`.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use tokio_postgres::types::ToSql;

use super::Replica;
use super::format::FORMAT;
use super::parcel::Parcels;
use crate::Entry;
use crate::changes::Changes;
use crate::line::Scribe;

pub(super) const WRITE: &str =
    "SELECT toolgate.write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";

/// A B-tree takes no entry above a third of a page.
const INDEXED_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Commit {
    replica: i64,
    /// Set for a commit that may be sent again.
    pub number: Option<i64>,
    pub is_durable: bool,
    /// Taken in this order.
    pub locks: Vec<i64>,
    pub lanes: BTreeSet<String>,
    lane_ids: Vec<Vec<u8>>,
    pub parcels: Parcels,
    prefix_spaces: Vec<&'static str>,
    prefix_places: Vec<Vec<u8>>,
    prefixes: Vec<Vec<u8>>,
    spaces: Vec<&'static str>,
    places: Vec<Vec<u8>>,
    keys: Vec<Vec<u8>>,
    contents: Vec<Option<Vec<u8>>>,
    key_lanes: Vec<Option<Vec<u8>>>,
}

impl Commit {
    pub fn of(entries: Vec<Entry>, replica: &Replica) -> Self {
        let mut commit = Self { replica: replica.id, ..Self::default() };
        let (mut scribe, mut changes) = (Scribe::default(), Changes::default());
        for Entry { events, notices, state, durable, open_until, .. } in entries {
            let parcels = &mut commit.parcels;
            if !events.is_empty() || !notices.is_empty() {
                parcels.start_entry();
            }
            scribe.events(&events, |line, call, mark| parcels.add(line, mark.map(|mark| (mark, call)), open_until));
            notices.into_iter().for_each(|notice| scribe.notice(notice, |line| parcels.add(line, None, None)));
            state.into_iter().for_each(|change| changes.add(change));
            commit.is_durable |= durable;
        }
        let lane_of = |space: &str, key: &str| replica.lane_of.get().and_then(|lane_of| lane_of(space, key));
        for (space, prefix) in changes.deleted_prefixes {
            commit.lanes.extend(lane_of(space, &prefix));
            commit.prefix_spaces.push(space);
            commit.prefix_places.push(indexed(&prefix).to_vec());
            commit.prefixes.push(prefix.into_bytes());
        }
        for ((space, key), value) in changes.values {
            let lane = lane_of(space, &key);
            commit.key_lanes.push(lane.as_deref().map(lane_id));
            commit.lanes.extend(lane);
            commit.spaces.push(space);
            commit.places.push(place(&key));
            commit.keys.push(key.into_bytes());
            commit.contents.push(value.map(|value| value.bytes().to_vec()));
        }
        commit.lane_ids = commit.lanes.iter().map(|lane| lane_id(lane)).collect();
        commit.locks = commit.lane_ids.iter().map(|id| lock_of(id)).collect();
        commit
    }

    pub fn is_empty(&self) -> bool {
        self.parcels.rows.is_empty() && self.keys.is_empty() && self.prefixes.is_empty() && self.locks.is_empty()
    }

    pub fn values(&self) -> [&(dyn ToSql + Sync); 15] {
        [
            &FORMAT,
            &self.replica,
            &self.number,
            &self.is_durable,
            &self.locks,
            &self.lane_ids,
            &self.parcels.rows,
            &self.prefix_spaces,
            &self.prefix_places,
            &self.prefixes,
            &self.spaces,
            &self.places,
            &self.keys,
            &self.contents,
            &self.key_lanes,
        ]
    }
}

pub(super) fn lane_id(lane: &str) -> Vec<u8> {
    Sha256::digest(lane).to_vec()
}

/// Lanes that share a lock only wait for each other.
pub(super) fn lock_of(lane_id: &[u8]) -> i64 {
    i64::from_be_bytes(lane_id.first_chunk().copied().unwrap_or_default())
}

/// The part of a key by which it can be searched for.
pub(super) fn indexed(key: &str) -> &[u8] {
    key.as_bytes().get(..INDEXED_BYTES).unwrap_or(key.as_bytes())
}

pub(super) fn place(key: &str) -> Vec<u8> {
    let mut place = indexed(key).to_vec();
    if place.len() < key.len() {
        place.extend_from_slice(hex::encode(Sha256::digest(key)).as_bytes());
    }
    place
}
