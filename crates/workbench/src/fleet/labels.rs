//! Which runs held `sensitive` and `untrusted`, by their records.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use toolgate_core::call::{EventKind, JournalRecord};

const MAX_RUNS: usize = 1_500_000;

/// Whether a run has the labels `sensitive` and `untrusted`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct RiskLabels {
    pub sensitive: bool,
    pub untrusted: bool,
}

/// The risk labels of each run.
/// Runs are stored by a keyed hash of their id, so that a long id costs no more than a short one.
#[derive(Default)]
pub(super) struct RunLabels {
    runs: HashMap<u64, RiskLabels>,
    keys: RandomState,
    /// How many labels found no room.
    pub lost: u64,
}

impl RunLabels {
    pub(crate) fn of(&self, run: &str) -> RiskLabels {
        self.runs.get(&self.keys.hash_one(run)).copied().unwrap_or_default()
    }

    pub(crate) fn follow(&mut self, record: &JournalRecord) {
        match record {
            JournalRecord::Requested(_) => {}
            JournalRecord::Decided(decision) => self.add(&decision.about.run, &decision.detail.labels),
            JournalRecord::Executed(executed) => self.add(&executed.about.run, &executed.detail.labels),
            JournalRecord::Notice { notice, .. } => {
                let run: String = notice.member("run");
                if matches!(notice.event, EventKind::RunEnded | EventKind::RunExpired) {
                    self.runs.remove(&self.keys.hash_one(run.as_str()));
                }
                self.add(&run, &notice.member::<Vec<String>>("labels"));
            }
        }
    }

    pub(crate) fn add(&mut self, run: &str, labels: &[String]) {
        let [sensitive, untrusted] = ["sensitive", "untrusted"].map(|name| labels.iter().any(|label| label == name));
        if !sensitive && !untrusted {
            return;
        }
        let key = self.keys.hash_one(run);
        if self.runs.len() >= MAX_RUNS && !self.runs.contains_key(&key) {
            self.lost += 1;
            return;
        }
        let held = self.runs.entry(key).or_default();
        held.sensitive |= sensitive;
        held.untrusted |= untrusted;
    }
}
