//! Replays recorded prechecks. The rules being replayed also judge each precheck's read.

use std::collections::BTreeMap;

use toolgate_core::call::{CallId, Code, Decision, DecisionRecord};
use toolgate_core::policy::{Facts, Rulebook, Run, Shaped};
use toolgate_core::redact::MARK;

use super::exact::InexactCause;
use super::state::ReplayOutcome;
use crate::recorded;

/// The most writes that can await their decision at one point of the journal.
const MAX_UNDECIDED: usize = 65_536;

/// The decisions on precheck reads, by the id of their write.
/// Each says whether the read was allowed, and whether it is now, if that can be told.
#[derive(Default)]
pub(super) struct PrecheckDecisions(BTreeMap<CallId, (bool, Option<bool>)>);

impl PrecheckDecisions {
    pub(crate) fn note(&mut self, decision: &DecisionRecord, finding: &ReplayOutcome) {
        let Some(write) = decision.about.precheck_of else { return };
        let was_allowed = decision.decision() == Decision::Allow;
        let is_allowed = match finding {
            ReplayOutcome::Judged(verdict) => Some(verdict.decision == Decision::Allow),
            ReplayOutcome::Stands => Some(was_allowed),
            ReplayOutcome::Inexact(_) => None,
        };
        self.0.insert(write, (was_allowed, is_allowed));
        if self.0.len() > MAX_UNDECIDED {
            self.0.pop_first();
        }
    }

    /// Fails the precheck of a write whose read is now denied, or says that its values are not at hand.
    pub(crate) fn apply(
        &mut self,
        rulebook: &Rulebook,
        shaped: &mut Shaped,
        decision: &DecisionRecord,
    ) -> Option<InexactCause> {
        let read = self.0.remove(&decision.about.call);
        shaped.action.as_ref()?.precheck()?;
        let has_failed = decision.codes().any(|code| code == Code::PrecheckFailed);
        let is_exact = match read {
            // No read is made for a call that is refused in any case.
            _ if !has_failed && !shaped.faults.is_empty() => true,
            _ if !recorded::has_same_precheck(decision, shaped) => false,
            Some((_, Some(false))) => {
                shaped.precheck = None;
                true
            }
            // In log-only mode, a read that was denied was made all the same.
            Some((false, Some(true))) => {
                shaped.faults.retain(|fault| fault.code != Code::PrecheckFailed);
                !shaped.lacks_precheck() && !reads_redacted(rulebook, shaped, decision)
            }
            Some((_, None)) => false,
            _ => has_failed || (!shaped.lacks_precheck() && !reads_redacted(rulebook, shaped, decision)),
        };
        (!is_exact).then_some(InexactCause::Precheck)
    }
}

fn reads_redacted(rulebook: &Rulebook, shaped: &Shaped, decision: &DecisionRecord) -> bool {
    let values = shaped.precheck.iter().flat_map(|values| values.members());
    values.filter(|(_, value)| value.canonical().contains(MARK)).any(|(name, _)| {
        let facts = Facts { run: &Run::default(), now: decision.time, approved: false };
        let pairs = rulebook.evaluation(shaped, &facts).into_iter().flat_map(|evaluation| evaluation.pairs);
        pairs.flat_map(|pair| pair.rules).any(|rule| rule.reads.needs(&["precheck", name]))
    })
}
