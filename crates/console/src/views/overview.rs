//! Decisions by the minute, over the last day.
//!
//! They are counted only while someone looks, so calls pay nothing. Each record is read once, the newest first: a few
//! pages in the request that finds them, and the rest beside it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use axum::Json;
use axum::extract::{self, State};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OwnedMutexGuard;
use toolgate_core::call::{CallSummary, Code, DecisionRecord, JournalRecord};
use toolgate_store::{Query, Reader, Record};

use super::record::{ShownDecision, deciding, is_decision};
use super::{ApiResult, Console, Operator};

const DAY_MINUTES: i64 = 24 * 60;
const BARS: i64 = 60;
const PAGES_IN_REQUEST: usize = 4;
/// Between looks for newer records.
const PAGES_IN_ROUND: usize = 64;
/// When a gateway writes faster than this reads, counting ends here, and goes on with the next request.
const MAX_ROUNDS: usize = 256;
const MAX_STRETCHES: usize = 16;
/// For each minute. Refusals of further kinds are in the totals alone.
const MAX_KINDS: usize = 32;
const LISTED_KINDS: usize = 8;

/// Counts the last day's decisions by the minute, reading the journal on demand.
#[derive(Default)]
pub(super) struct OverviewCounter {
    minutes: Mutex<BTreeMap<i64, MinuteCounts>>,
    /// Held by whoever is counting.
    unread: Arc<tokio::sync::Mutex<UnreadRanges>>,
}

/// The ranges of the journal that have not been counted yet.
#[derive(Default)]
struct UnreadRanges {
    /// The oldest first.
    stretches: Vec<Range<i64>>,
    end: i64,
}

/// The decisions and refusals of one minute.
#[derive(Default)]
struct MinuteCounts {
    counts: DecisionCounts,
    refusals: HashMap<RefusalKey, u64>,
}

/// The number of decisions of each kind.
#[derive(Default, Clone, Copy, Serialize)]
struct DecisionCounts {
    allowed: u64,
    held: u64,
    would_deny: u64,
    denied: u64,
}

/// What the overview groups refusals by.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct RefusalKey {
    decision: ShownDecision,
    agent: String,
    server: String,
    tool: String,
    code: Option<Code>,
    policy: Option<String>,
}

impl DecisionCounts {
    fn add(&mut self, other: Self) {
        self.allowed += other.allowed;
        self.held += other.held;
        self.would_deny += other.would_deny;
        self.denied += other.denied;
    }
}

fn minute_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(60)
}

impl OverviewCounter {
    /// Whether everything is counted.
    async fn catch_up(self: &Arc<Self>, reader: &Reader) -> Result<bool> {
        let Ok(mut unread) = self.unread.clone().try_lock_owned() else { return Ok(false) };
        if self.count(&mut unread, reader, PAGES_IN_REQUEST, false).await? {
            return Ok(true);
        }
        tokio::spawn(self.clone().finish(unread, reader.clone()));
        Ok(false)
    }

    /// An error is left for the next request, which meets it too.
    async fn finish(self: Arc<Self>, mut unread: OwnedMutexGuard<UnreadRanges>, reader: Reader) {
        for _ in 0..MAX_ROUNDS {
            if !matches!(self.count(&mut unread, &reader, PAGES_IN_ROUND, true).await, Ok(false)) {
                return;
            }
        }
    }

    async fn count(&self, unread: &mut UnreadRanges, reader: &Reader, pages: usize, rests: bool) -> Result<bool> {
        let end = reader.extent().await?.seqs.end;
        if end > unread.end && unread.stretches.len() < MAX_STRETCHES {
            unread.stretches.push(std::mem::replace(&mut unread.end, end)..end);
        }
        for _ in 0..pages {
            let Some(stretch) = unread.stretches.last_mut() else { break };
            let (mut query, started) = (Query { backwards: true, ..Query::new(stretch.clone()) }, Instant::now());
            let page = reader.page(&mut query).await?;
            *stretch = query.seqs.clone();
            if page.as_ref().is_some_and(|records| !self.add(records)) {
                unread.stretches.clear();
            } else if page.is_none() || query.seqs.end <= query.seqs.start.max(1) {
                unread.stretches.pop();
            }
            if rests {
                tokio::time::sleep(started.elapsed()).await;
            }
        }
        Ok(unread.stretches.is_empty())
    }

    /// False when the records are all more than a day old.
    fn add(&self, records: &[Record]) -> bool {
        let now = minute_of(Timestamp::now());
        let mut decisions = Vec::new();
        for record in records.iter().filter(|record| is_decision(record)) {
            if let Ok(JournalRecord::Decided(decided)) = record.parse() {
                decisions.push(decided);
            }
        }
        let is_old = |entry: &DecisionRecord| minute_of(entry.time) <= now - DAY_MINUTES;
        let goes_on = decisions.is_empty() || !decisions.iter().all(is_old);
        let mut minutes = self.minutes.lock();
        *minutes = minutes.split_off(&(now - DAY_MINUTES));
        for entry in decisions.into_iter().filter(|entry| !is_old(entry)) {
            let decision = ShownDecision::of(&entry);
            // A clock that was ahead must not fill the map.
            let MinuteCounts { counts, refusals } = minutes.entry(minute_of(entry.time).min(now)).or_default();
            *match decision {
                ShownDecision::Allowed => &mut counts.allowed,
                ShownDecision::Held => &mut counts.held,
                ShownDecision::WouldDeny => &mut counts.would_deny,
                ShownDecision::Denied => &mut counts.denied,
            } += 1;
            if matches!(decision, ShownDecision::WouldDeny | ShownDecision::Denied) {
                let policy = deciding(&entry).into_iter().next();
                let CallSummary { agent, server, tool, .. } = entry.about;
                let kind = RefusalKey { decision, agent, server, tool, code: entry.detail.code, policy };
                if refusals.len() < MAX_KINDS || refusals.contains_key(&kind) {
                    *refusals.entry(kind).or_default() += 1;
                }
            }
        }
        goes_on
    }
}

/// The query parameters of the overview: how many hours it covers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OverviewQuery {
    hours: Option<i64>,
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    operator: Operator,
    extract::Query(span): extract::Query<OverviewQuery>,
) -> ApiResult {
    // There are as many bars as an hour has minutes, so each is as many minutes wide as the span has hours.
    let width = span.hours.unwrap_or(1).clamp(1, 24);
    console.note_read(&operator, "overview".to_owned()).await;
    let complete = console.tally.catch_up(console.store().reader()).await.map_err(|error| console.broken(error))?;
    let first = (minute_of(Timestamp::now()).div_euclid(width) + 1 - BARS) * width;
    let (mut bars, mut total) = (vec![DecisionCounts::default(); BARS as usize], DecisionCounts::default());
    let minutes = console.tally.minutes.lock();
    let mut kinds = HashMap::<&RefusalKey, u64>::new();
    for (minute, MinuteCounts { counts, refusals }) in minutes.range(first..) {
        let Some(bar) = bars.get_mut(((minute - first) / width) as usize) else { continue };
        bar.add(*counts);
        total.add(*counts);
        refusals.iter().for_each(|(kind, count)| *kinds.entry(kind).or_default() += count);
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|&(key, count)| (Reverse(count), &key.agent, &key.server, &key.tool, &key.code, &key.policy));
    let most = |decision| {
        let listed = kinds.iter().filter(|(kind, _)| kind.decision == decision).take(LISTED_KINDS);
        listed.map(|(kind, count)| json!({ "kind": kind, "count": count })).collect::<Vec<_>>()
    };
    Ok(Json(json!({
        "start": Timestamp::from_second(first * 60).ok(), "bar_minutes": width, "bars": bars, "total": total,
        "would_deny": most(ShownDecision::WouldDeny), "denied": most(ShownDecision::Denied), "complete": complete,
    })))
}
