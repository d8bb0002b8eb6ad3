//! A decision with its causes.

use std::collections::BTreeSet;

use crate::call::{Code, Decision, Refusal, ShadowDecision};

/// A call that fails in more ways than this is no clearer for a longer list.
const MAX_CAUSES: usize = 16;

/// The decision on a call, with the policies and causes behind it.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub decision: Decision,
    /// The permits that allowed the call, or the rules that caused its denial or hold.
    pub policies: Vec<String>,
    /// Why it is not allowed, the most important cause first.
    pub causes: Vec<Cause>,
    /// What log-only policies would have decided instead.
    pub log_only: Vec<ShadowDecision>,
}

/// One reason against a call, with the policies that gave it.
#[derive(Debug, Clone, PartialEq)]
pub struct Cause {
    pub refusal: Refusal,
    pub policies: Vec<String>,
}

impl Verdict {
    pub fn refusal(&self) -> Option<&Refusal> {
        self.causes.first().map(|cause| &cause.refusal)
    }

    pub fn code(&self) -> Option<Code> {
        self.refusal().map(|refusal| refusal.code)
    }

    /// A denial that needs no look at the policies.
    pub fn denying(refusal: Refusal) -> Self {
        Self::refused(Decision::Deny, vec![refusal.into()])
    }

    /// Adds causes that no approval can lift, so that an allow or a hold becomes a denial.
    pub fn refuse(&mut self, refusals: Vec<Refusal>) {
        if !refusals.is_empty() {
            let mut causes =
                if self.decision == Decision::Deny { std::mem::take(&mut self.causes) } else { Vec::new() };
            causes.extend(refusals.into_iter().map(Cause::from));
            *self = Self::refused(Decision::Deny, causes);
        }
    }

    pub(super) fn allowed(permits: Vec<String>) -> Self {
        Self { decision: Decision::Allow, policies: permits, causes: Vec::new(), log_only: Vec::new() }
    }

    pub(super) fn refused(decision: Decision, mut causes: Vec<Cause>) -> Self {
        causes.truncate(MAX_CAUSES);
        let policies: BTreeSet<_> = causes.iter().flat_map(|cause| &cause.policies).cloned().collect();
        Self { decision, policies: policies.into_iter().collect(), causes, log_only: Vec::new() }
    }
}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, policies: Vec::new() }
    }
}
