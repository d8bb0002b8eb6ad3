//! Warm-up: the time in which a new agent or run can only read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::clock::wait_left;
use crate::call::{Code, Refusal};
use crate::config::{Period, WarmUp, WarmUpScope};

/// How far a new agent or run has come in its warm-up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WarmUpState {
    pub since: Timestamp,
    pub reads: u64,
}

impl WarmUpState {
    pub(super) fn new(since: Timestamp) -> Self {
        Self { since, reads: 0 }
    }

    /// Why it may not write yet.
    pub(super) fn refusal(&self, warm_up: &WarmUp, now: Timestamp) -> Option<Refusal> {
        let wait = warm_up.duration.and_then(|duration| wait_left(self.since, duration.0, now)).map(Period);
        let reads = warm_up.reads.map(|reads| reads.saturating_sub(self.reads)).filter(|reads| *reads > 0);
        let mut lacking = Vec::from_iter(wait.map(|wait| format!("in {wait}")));
        lacking.extend(reads.map(|reads| format!("after {reads} more reads")));
        let who = if warm_up.of == WarmUpScope::Run { "run" } else { "agent" };
        let message = format!("This {who} is new, and can only read so far. It can write {}.", lacking.join(" and "));
        (!lacking.is_empty()).then(|| Refusal::new(Code::WarmingUp, message).retry_after(wait.map(|wait| wait.0)))
    }
}
