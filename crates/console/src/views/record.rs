//! What the console makes of a journal record.

use serde::{Deserialize, Serialize};
use toolgate_core::call::Decision;
use toolgate_store::Record;
use toolgate_workbench::recorded::Entry;

/// Records to a block of the journal's index.
pub const BLOCK: i64 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Allowed,
    Held,
    /// It went ahead, and would not have if the mode, or a log-only policy, were enforced.
    WouldDeny,
    Denied,
}

impl Ruling {
    /// Absent unless the record is a decision.
    pub fn of(entry: &Entry) -> Option<Self> {
        Some(match entry.event.as_str() {
            "permitted" if objectors(entry).next().is_none() => Self::Allowed,
            "permitted" => Self::WouldDeny,
            "denied" | "held" if !entry.enforced => Self::WouldDeny,
            "denied" => Self::Denied,
            "held" => Self::Held,
            _ => return None,
        })
    }
}

/// The policies behind the ruling.
pub fn deciding(entry: &Entry) -> Vec<String> {
    match (entry.event.as_str(), Ruling::of(entry)) {
        ("permitted", Some(Ruling::WouldDeny)) => objectors(entry).cloned().collect(),
        _ => entry.policies.clone(),
    }
}

fn objectors(entry: &Entry) -> impl Iterator<Item = &String> {
    entry.log_only.iter().filter(|foreseen| foreseen.decision != Decision::Allow).map(|foreseen| &foreseen.policy)
}

pub fn is_decision(record: &Record) -> bool {
    matches!(record.event(), Some("permitted" | "denied" | "held"))
}
