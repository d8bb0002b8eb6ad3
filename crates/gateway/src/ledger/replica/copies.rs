//! Which version of each lane memory holds.

use std::collections::HashMap;

use toolgate_store::News;

use super::Lane;

/// Beyond this many, the runs and meters that were used longest ago are dropped, to be fetched again.
const MAX_COPIES: usize = 4096;

#[derive(Default)]
pub struct Copies {
    by_lane: HashMap<Lane, Held>,
    uses: u64,
    /// By agent, the reads of its warm-up that are known to be committed.
    reads: HashMap<String, u64>,
}

struct Held {
    version: i64,
    /// When false, memory may hold what was never committed, and only the whole lane mends that.
    is_sound: bool,
    used: u64,
}

/// What to do with news. Common lanes are read by several batches at once, so theirs arrive in any order.
#[derive(Debug, PartialEq, Eq)]
pub enum Freshness {
    Newer,
    Known,
    /// They do not fit what memory has come to hold since they were asked for.
    AskAgain,
}

impl Copies {
    /// The version to ask for news since.
    pub fn version(&mut self, lane: &Lane) -> Option<i64> {
        self.uses += 1;
        let held = self.by_lane.get_mut(lane)?;
        held.used = self.uses;
        held.is_sound.then_some(held.version)
    }

    pub fn judge(&mut self, lane: &Lane, since: Option<i64>, news: &News) -> Freshness {
        let Some(held) = self.by_lane.get_mut(lane) else {
            return if news.is_whole { Freshness::Newer } else { Freshness::AskAgain };
        };
        if news.is_whole && news.version < held.version && (!held.is_sound || since == Some(held.version)) {
            // The store may have gone back, as after a failover.
            (held.version, held.is_sound) = (i64::MIN, false);
            return Freshness::AskAgain;
        }
        match (held.is_sound, news.is_whole) {
            (true, _) if news.version <= held.version => Freshness::Known,
            (_, true) => Freshness::Newer,
            (true, false) if since <= Some(held.version) => Freshness::Newer,
            _ => Freshness::AskAgain,
        }
    }

    pub fn set(&mut self, lane: &Lane, version: i64) {
        self.by_lane.insert(lane.clone(), Held { version, is_sound: true, used: self.uses });
    }

    pub fn spoil(&mut self, lane: &Lane) {
        self.by_lane.get_mut(lane).into_iter().for_each(|held| held.is_sound = false);
    }

    pub fn stored_reads(&self, agent: &str) -> Option<u64> {
        self.reads.get(agent).copied()
    }

    pub fn set_stored_reads(&mut self, agent: &str, reads: u64) {
        self.reads.insert(agent.to_owned(), reads);
    }

    /// Gives the lanes that memory is to drop. Many go at once, so that the search is rare.
    pub fn evict(&mut self, is_busy: impl Fn(&Lane) -> bool) -> Vec<Lane> {
        if self.by_lane.len().saturating_sub(self.reads.len()) <= MAX_COPIES {
            return Vec::new();
        }
        let idle = self.by_lane.iter().filter(|(lane, _)| lane.is_evictable() && !is_busy(lane));
        let mut idle: Vec<_> = idle.map(|(lane, held)| (held.used, lane)).collect();
        idle.sort_unstable_by_key(|(used, _)| *used);
        let evicted: Vec<_> = idle.into_iter().take(MAX_COPIES / 8).map(|(_, lane)| lane.clone()).collect();
        for lane in &evicted {
            self.by_lane.remove(lane);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::Freshness::{AskAgain, Known, Newer};
    use super::*;

    fn judged(copies: &mut Copies, since: Option<i64>, version: i64, is_whole: bool) -> Freshness {
        copies.judge(&Lane::Stamps, since, &News { lane: Lane::Stamps.name(), version, is_whole, rows: Vec::new() })
    }

    #[test]
    fn late_news_never_undo_newer_ones() {
        let copies = &mut Copies::default();
        copies.set(&Lane::Stamps, 9);
        assert_eq!(judged(copies, Some(5), 7, false), Known);
        assert_eq!(judged(copies, None, 7, true), Known);
        assert_eq!(judged(copies, Some(5), 10, false), Newer);
    }

    #[test]
    fn only_the_whole_lane_mends_a_spoilt_copy() {
        let copies = &mut Copies::default();
        copies.set(&Lane::Stamps, 9);
        copies.spoil(&Lane::Stamps);
        assert_eq!(copies.version(&Lane::Stamps), None);
        assert_eq!(judged(copies, Some(9), 10, false), AskAgain);
        assert_eq!(judged(copies, None, 9, true), Newer);
    }

    #[test]
    fn a_store_that_went_back_is_followed() {
        let copies = &mut Copies::default();
        copies.set(&Lane::Stamps, 9);
        assert_eq!(judged(copies, Some(9), 4, true), AskAgain);
        assert_eq!(judged(copies, None, 4, true), Newer);
        copies.set(&Lane::Stamps, 4);
        assert_eq!(judged(copies, Some(9), 12, false), AskAgain);
    }

    #[test]
    fn what_is_in_use_or_common_is_never_evicted() {
        let (mut copies, run) = (Copies::default(), |number: usize| Lane::Run(number.to_string()));
        for lane in [Lane::Stamps].into_iter().chain((0..MAX_COPIES).map(run)) {
            copies.version(&lane);
            copies.set(&lane, 1);
        }
        assert_eq!(copies.evict(|lane| *lane == run(0)), (1..=MAX_COPIES / 8).map(run).collect::<Vec<_>>());
    }
}
