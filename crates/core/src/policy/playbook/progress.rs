//! The record of how far a playbook's call got, from which a retry goes on without repeating a write.
//!
//! It is one of its run's receipts. The admission of a write marks that write as in doubt, in the entry that is on
//! disk before the write is sent. So no crash can leave a record from which the write would be made again.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::call::{ActedStep, Call, CallId, Code, ProgressChange, Refusal};
use crate::json::{Json, Raw};
use crate::policy::Run;
use crate::policy::state::{Delta, Receipt};

/// Where a playbook's call stood after its last write.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlaybookProgress {
    /// The call that began it.
    pub first: CallId,
    /// The playbook's version.
    pub(super) version: String,
    /// The positions of the next step and of its next item, from 0.
    pub(super) step: usize,
    pub(super) item: usize,
    /// Absent if they hold a secret, which is never stored.
    pub(super) values: Option<Raw>,
    pub(super) acted: Vec<ActedStep>,
}

impl PlaybookProgress {
    /// Equal for a call and its retries: the same caller, run, playbook, arguments and idempotency key.
    pub fn key_of(call: &Call, idempotency_key: Option<&Json>) -> u128 {
        let (caller, key) = (&call.caller, idempotency_key.map(Json::canonical).unwrap_or_default());
        let digest = call.request_digest(&["playbook", &caller.principal(), &caller.run, &call.server, &key]);
        u128::from_be_bytes(digest.first_chunk().copied().unwrap_or_default())
    }

    pub fn of(receipt: &Receipt) -> Option<Self> {
        receipt.progress.as_ref()?.decode().ok()
    }

    /// Whether its last write was sent, and nothing is known of how that went.
    pub fn is_in_doubt(&self) -> bool {
        self.acted.last().is_some_and(|last| last.in_doubt)
    }

    pub fn in_progress() -> Refusal {
        let message = "The same call of this playbook is already under way, so this one goes no further.";
        Refusal::new(Code::InProgress, message).retry_after(Some(Duration::from_secs(1)))
    }
}

impl ProgressChange {
    /// Under the run's lock: why the record cannot be changed, if it cannot.
    pub fn refusal(&self, run: &mut Run, now: Timestamp, deltas: &mut Vec<Delta>) -> Option<Refusal> {
        run.receipts.expire(now, deltas);
        if run.receipts.get(self.key, now).map(|receipt| receipt.call) != self.follows {
            return Some(PlaybookProgress::in_progress());
        }
        let is_full = self.follows.is_none() && self.progress.is_some() && !run.receipts.make_room(deltas);
        let message =
            "This run has as many unfinished playbooks and idempotency keys as it may. Wait until some expire.";
        is_full.then(|| Refusal::new(Code::RateLimited, message))
    }

    pub fn apply(&self, run: &mut Run, now: Timestamp) -> Delta {
        let after = |wait: Duration| now.checked_add(wait).unwrap_or(Timestamp::MAX);
        let receipt = self.progress.clone().map(|progress| Receipt {
            call: self.version,
            digest: String::new(),
            due: after(self.due),
            expires: after(self.due.saturating_add(self.keep)),
            precheck: None,
            ending: None,
            progress: Some(progress),
        });
        run.receipts.set(self.key, receipt)
    }
}
