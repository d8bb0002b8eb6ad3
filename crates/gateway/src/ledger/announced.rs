//! A call that a hook announced, when it arrives at the proxy.

use toolgate_core::call::{CallId, CallSummary, Code, Decision};
use toolgate_core::policy::Verdict;

use super::{OpenCall, OutcomeSource};

/// The hook's call, which has been charged and recorded. It proves nothing: the call is decided again.
/// Dropping it records the hook's call as cancelled.
pub struct AnnouncedCall {
    pub(super) open: OpenCall,
    decision: Decision,
    code: Option<Code>,
}

impl AnnouncedCall {
    pub fn new(mut open: OpenCall, decision: Decision, code: Option<Code>) -> Self {
        open.set_outcome_source(OutcomeSource::Gateway);
        Self { open, decision, code }
    }

    pub fn call(&self) -> CallId {
        self.open.call()
    }

    pub fn run(&self) -> &str {
        &self.open.about().run
    }

    /// Whether the hook's records say all that those of the second decision would, so that they can stand for it.
    pub(super) fn has_recorded(&self, again: &CallSummary, verdict: &Verdict, enforced: bool) -> bool {
        let first = self.open.about();
        (self.decision, self.code, first.enforced) == (verdict.decision, verdict.code(), enforced)
            && first.rulebook == again.rulebook
            && again.precheck_settings.is_none()
            && again.precheck_of.or(again.verify_of).or(again.repeat_of).is_none()
            && again.resources.iter().all(|resource| first.resources.contains(resource))
    }
}
