//! `context.findings`, and the refusal of a secret that would go outside.

use std::collections::BTreeSet;

use toolgate_core::catalog::Action;
use toolgate_core::cedar::Expr;
use toolgate_core::config::is_canary;

use super::variables::VariableKey;
use super::{SideModel, SymbolicCall};
use crate::solver::formula::{any, is_subset, no};
use crate::solver::side::Side;

impl Side {
    /// A call with a canary is always refused, so the model leaves those out.
    fn sought(&self) -> impl Iterator<Item = &str> {
        self.rulebook.detector().kinds().filter(|kind| !is_canary(kind))
    }

    /// The kinds for which a call of this action is refused.
    pub(in crate::solver) fn refused_findings(&self, action: &Action) -> BTreeSet<&str> {
        let goes_out = self.rulebook.may_send_outside(action);
        self.sought().filter(|kind| goes_out && !self.config().allows_finding(&action.server, kind)).collect()
    }
}

impl SymbolicCall<'_> {
    /// Only what the new side looks for can be written in a vector. `diff` reports a change to `detection` by itself.
    pub(super) fn facts_of_findings(&self, findings: &Expr) -> Expr {
        is_subset(findings, self.new.sought().collect::<BTreeSet<_>>())
    }
}

impl SideModel<'_> {
    pub(super) fn refuses_a_finding(&self) -> Expr {
        let (call, own) = (self.call, self.side.refused_findings(self.action));
        // Otherwise a call without findings stands for every call.
        let matters = call.rules.iter().any(|rule| rule.reads.needs(&["findings"]))
            || call.judges().any(|judge| judge.side.refused_findings(judge.action) != own);
        if !matters {
            return no();
        }
        let findings = call.variables.texts(VariableKey::Findings);
        any(own.into_iter().map(|kind| Expr::contains(findings.clone(), Expr::val(kind))))
    }
}
