//! Deciding a call that does several things, as a command line does. Each of them must be allowed.

use std::collections::BTreeSet;

use super::{Cause, Facts, Rulebook, Shaped, Verdict};
use crate::call::{Code, Decision};

impl Rulebook {
    pub(super) fn decide_parts(&self, shaped: &Shaped, facts: Facts<'_>, tried: &[usize]) -> Verdict {
        let mut denials: Vec<_> = shaped.faults.iter().cloned().map(Cause::from).collect();
        let (mut holds, mut permits) = (Vec::new(), BTreeSet::new());
        for part in &shaped.parts {
            let verdict = self.decide_with(part, facts, tried);
            let against = if verdict.decision == Decision::Hold { &mut holds } else { &mut denials };
            for mut cause in verdict.causes {
                let advice = self.advice(part, &cause);
                cause.refusal.message += advice;
                if !against.contains(&cause) {
                    against.push(cause);
                }
            }
            permits.extend(verdict.policies);
        }
        denials.sort_by_key(|cause| cause.refusal.code == Code::NoPermit);
        match (denials.is_empty(), holds.is_empty()) {
            (false, _) => Verdict::refused(Decision::Deny, denials),
            (true, false) => Verdict::refused(Decision::Hold, holds),
            (true, true) => Verdict::allowed(permits.into_iter().collect()),
        }
    }
}
