//! What the console makes of a journal record.

use serde::{Deserialize, Serialize};
use toolgate_core::call::{Decision, DecisionKind, DecisionRecord, EventKind};
use toolgate_store::Record;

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
    pub fn of(decision: &DecisionRecord) -> Self {
        match decision.detail.kind {
            DecisionKind::Permitted if objectors(decision).next().is_none() => Self::Allowed,
            DecisionKind::Held if decision.about.enforced => Self::Held,
            DecisionKind::Denied if decision.about.enforced => Self::Denied,
            _ => Self::WouldDeny,
        }
    }
}

/// The policies behind the ruling.
pub fn deciding(decision: &DecisionRecord) -> Vec<String> {
    match (decision.detail.kind, Ruling::of(decision)) {
        (DecisionKind::Permitted, Ruling::WouldDeny) => objectors(decision).cloned().collect(),
        _ => decision.detail.policies.clone(),
    }
}

fn objectors(decision: &DecisionRecord) -> impl Iterator<Item = &String> {
    let objecting = decision.detail.log_only.iter().filter(|foreseen| foreseen.decision != Decision::Allow);
    objecting.map(|foreseen| &foreseen.policy)
}

pub fn is_decision(record: &Record) -> bool {
    record.kind().is_some_and(EventKind::is_decision)
}
