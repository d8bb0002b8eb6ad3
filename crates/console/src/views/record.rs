//! Classifies journal records for the console.

use serde::{Deserialize, Serialize};
use toolgate_core::call::{Decision, DecisionKind, DecisionRecord, EventKind};
use toolgate_store::Record;

/// Records to a block of the journal's index.
pub(crate) const BLOCK: i64 = 1024;

/// A decision as the console shows it, which tells an enforced denial from a log-only one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShownDecision {
    Allowed,
    Held,
    /// It went ahead, and would not have if the mode, or a log-only policy, were enforced.
    WouldDeny,
    Denied,
}

impl ShownDecision {
    pub(crate) fn of(decision: &DecisionRecord) -> Self {
        match decision.detail.kind {
            DecisionKind::Permitted if objectors(decision).next().is_none() => Self::Allowed,
            DecisionKind::Held if decision.about.enforced => Self::Held,
            DecisionKind::Denied if decision.about.enforced => Self::Denied,
            _ => Self::WouldDeny,
        }
    }
}

/// The policies behind the decision.
pub(crate) fn deciding(decision: &DecisionRecord) -> Vec<String> {
    match (decision.detail.kind, ShownDecision::of(decision)) {
        (DecisionKind::Permitted, ShownDecision::WouldDeny) => objectors(decision).cloned().collect(),
        _ => decision.detail.policies.clone(),
    }
}

fn objectors(decision: &DecisionRecord) -> impl Iterator<Item = &String> {
    let objecting = decision.detail.log_only.iter().filter(|foreseen| foreseen.decision != Decision::Allow);
    objecting.map(|foreseen| &foreseen.policy)
}

pub(crate) fn is_decision(record: &Record) -> bool {
    record.kind().is_some_and(EventKind::is_decision)
}
