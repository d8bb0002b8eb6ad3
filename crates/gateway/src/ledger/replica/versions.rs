//! Which version of each group of rows memory holds.

use std::collections::HashMap;

use toolgate_store::RowChanges;

use super::LockKey;

/// Beyond this many, the runs and meters that were used longest ago are dropped, to be fetched again.
const MAX_CACHED: usize = 4096;

#[derive(Default)]
pub(crate) struct CachedVersions {
    by_key: HashMap<LockKey, CacheEntry>,
    uses: u64,
    /// By agent, the reads of its warm-up that are known to be committed.
    pub stored_reads: HashMap<String, u64>,
}

struct CacheEntry {
    version: i64,
    /// When false, memory may hold what was never committed, and the whole group must be fetched.
    is_valid: bool,
    used: u64,
}

/// How fetched changes compare with the cache. Several batches read the common keys at once, so those arrive in any order.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    Newer,
    Current,
    /// They do not fit what memory has come to hold since they were asked for.
    AskAgain,
}

impl CachedVersions {
    /// The cached version, if it is valid.
    pub(crate) fn version(&mut self, key: &LockKey) -> Option<i64> {
        self.uses += 1;
        let entry = self.by_key.get_mut(key)?;
        entry.used = self.uses;
        entry.is_valid.then_some(entry.version)
    }

    pub(crate) fn compare(&mut self, key: &LockKey, since: Option<i64>, changes: &RowChanges) -> Freshness {
        let Some(entry) = self.by_key.get_mut(key) else {
            return if changes.is_whole { Freshness::Newer } else { Freshness::AskAgain };
        };
        if changes.is_whole && changes.version < entry.version && (!entry.is_valid || since == Some(entry.version)) {
            // The store may have gone back, as after a failover.
            (entry.version, entry.is_valid) = (i64::MIN, false);
            return Freshness::AskAgain;
        }
        match (entry.is_valid, changes.is_whole) {
            (true, _) if changes.version <= entry.version => Freshness::Current,
            (_, true) => Freshness::Newer,
            (true, false) if since <= Some(entry.version) => Freshness::Newer,
            _ => Freshness::AskAgain,
        }
    }

    pub(crate) fn set(&mut self, key: &LockKey, version: i64) {
        self.by_key.insert(key.clone(), CacheEntry { version, is_valid: true, used: self.uses });
    }

    pub(crate) fn invalidate(&mut self, key: &LockKey) {
        if let Some(entry) = self.by_key.get_mut(key) {
            entry.is_valid = false;
        }
    }

    /// Returns the keys whose rows memory is to drop. Many go at once, so that the search is rare.
    pub(crate) fn evict(&mut self, is_busy: impl Fn(&LockKey) -> bool) -> Vec<LockKey> {
        if self.by_key.len().saturating_sub(self.stored_reads.len()) <= MAX_CACHED {
            return Vec::new();
        }
        let idle = self.by_key.iter().filter(|(key, _)| key.is_evictable() && !is_busy(key));
        let mut idle: Vec<_> = idle.map(|(key, entry)| (entry.used, key)).collect();
        idle.sort_unstable_by_key(|(used, _)| *used);
        let evicted: Vec<_> = idle.into_iter().take(MAX_CACHED / 8).map(|(_, key)| key.clone()).collect();
        for key in &evicted {
            self.by_key.remove(key);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::Freshness::{AskAgain, Current, Newer};
    use super::*;

    fn judged(versions: &mut CachedVersions, since: Option<i64>, version: i64, is_whole: bool) -> Freshness {
        versions.compare(
            &LockKey::Stamps,
            since,
            &RowChanges { lock_key: LockKey::Stamps.name(), version, is_whole, rows: Vec::new() },
        )
    }

    #[test]
    fn late_changes_never_undo_newer_ones() {
        let versions = &mut CachedVersions::default();
        versions.set(&LockKey::Stamps, 9);
        assert_eq!(judged(versions, Some(5), 7, false), Current);
        assert_eq!(judged(versions, None, 7, true), Current);
        assert_eq!(judged(versions, Some(5), 10, false), Newer);
    }

    #[test]
    fn only_the_whole_group_repairs_an_invalid_cache() {
        let versions = &mut CachedVersions::default();
        versions.set(&LockKey::Stamps, 9);
        versions.invalidate(&LockKey::Stamps);
        assert_eq!(versions.version(&LockKey::Stamps), None);
        assert_eq!(judged(versions, Some(9), 10, false), AskAgain);
        assert_eq!(judged(versions, None, 9, true), Newer);
    }

    #[test]
    fn a_store_that_went_back_is_followed() {
        let versions = &mut CachedVersions::default();
        versions.set(&LockKey::Stamps, 9);
        assert_eq!(judged(versions, Some(9), 4, true), AskAgain);
        assert_eq!(judged(versions, None, 4, true), Newer);
        versions.set(&LockKey::Stamps, 4);
        assert_eq!(judged(versions, Some(9), 12, false), AskAgain);
    }

    #[test]
    fn what_is_in_use_or_common_is_never_evicted() {
        let (mut versions, run) = (CachedVersions::default(), |number: usize| LockKey::Run(number.to_string()));
        for key in [LockKey::Stamps].into_iter().chain((0..MAX_CACHED).map(run)) {
            versions.version(&key);
            versions.set(&key, 1);
        }
        assert_eq!(versions.evict(|key| *key == run(0)), (1..=MAX_CACHED / 8).map(run).collect::<Vec<_>>());
    }
}
