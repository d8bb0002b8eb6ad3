//! What a change does through `@mask`, which the decisions on calls that the gateway runs do not show.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use jiff::Timestamp;
use toolgate_core::call::Decision;
use toolgate_core::catalog::Action;
use toolgate_core::policy::Resource;

use super::cvc5::Solver;
use super::example::Counterexample;
use super::model::{LabelDrift, MaskQuestion, SymbolicCall};
use super::report::DiffFinding;
use super::search::{Search, SearchResult};
use super::side::{Side, SymbolicCaller};
use crate::vector::{Case, Step};

/// One action and one caller, on two sides.
pub(super) struct MaskComparison<'a> {
    pub new: &'a Side,
    pub old: &'a Side,
    pub action: &'a Action,
    pub who: &'a SymbolicCaller,
    pub drift: &'a LabelDrift,
    pub labellers: &'a BTreeMap<String, Step>,
}

impl MaskComparison<'_> {
    /// Each mask that some call has lost. If nothing else is new, a call that a caller may now run itself.
    pub(super) async fn findings(&self, solver: &mut Solver, allows_nothing_new: bool) -> Vec<DiffFinding> {
        let Self { old, action, who, .. } = *self;
        let before = old.counterpart(action).filter(|before| old.rulebook.can_mask_results_of(before));
        let rules = before.map(|before| old.rules_for(before)).unwrap_or_default();
        let masks: BTreeSet<_> = rules.iter().flat_map(|rule| &rule.masks).map(|mask| mask.as_str()).collect();
        let mut findings = Vec::new();
        for mask in &masks {
            findings.extend(match self.search(solver, MaskQuestion::Lost(mask)).await {
                SearchResult::Nothing => None,
                SearchResult::Example(example) => Some(DiffFinding::lost_mask(&action.id, who, *example, mask)),
                SearchResult::Unknown(cause) => {
                    Some(DiffFinding::unknown_call(&action.id, who, &format!("about the mask `{mask}`, {cause}")))
                }
            });
        }
        if allows_nothing_new && findings.is_empty() && !masks.is_empty() {
            let place = "where the caller runs the tool itself, and nothing is masked";
            findings.extend(match self.search(solver, MaskQuestion::DecideOnly).await {
                SearchResult::Nothing => None,
                SearchResult::Example(example) => {
                    Some(DiffFinding::call(&action.id, who, *example, Some(place.into())))
                }
                SearchResult::Unknown(cause) => {
                    Some(DiffFinding::unknown_call(&action.id, who, &format!("{place}, {cause}")))
                }
            });
        }
        findings
    }

    async fn search(&self, solver: &mut Solver, question: MaskQuestion<'_>) -> SearchResult {
        let mut call = SymbolicCall::new(self.new, self.action, self.who, Some(self.old), self.drift);
        call.mask_question = question;
        Search { call, labellers: self.labellers }.run(solver).await
    }
}

/// Checks that a case answers the call's question under the real `decide`. If not, gives the resources that it touched.
pub(super) fn confirm(call: &SymbolicCall<'_>, mut case: Case) -> Result<Counterexample, Vec<Resource>> {
    let (MaskQuestion::Lost(mask), Some(old)) = (call.mask_question, call.old()) else {
        if let Some(step) = case.steps.last_mut() {
            step.decide_only = call.mask_question == MaskQuestion::DecideOnly;
        }
        return Counterexample::confirm(call.new, call.old(), case);
    };
    let mut touched = Vec::new();
    for approved in [false, true] {
        if let Some(step) = case.steps.last_mut() {
            step.approved = approved;
        }
        let last_call = |side: &Side| {
            case.play(&side.rulebook, Timestamp::now(), |judged| match judged.position + 1 == case.steps.len() {
                true => {
                    ControlFlow::Break((judged.verdict.clone(), judged.masks.clone(), judged.shaped.resources.clone()))
                }
                false => ControlFlow::Continue(()),
            })
        };
        let (Some((after, masks, resources)), Some((_, old_masks, _))) = (last_call(call.new), last_call(old)) else {
            break;
        };
        touched = resources;
        let has_it = |names: &[String]| names.iter().any(|name| name == mask);
        if after.decision == Decision::Allow && has_it(old_masks.names()) && !has_it(masks.names()) {
            if let Some(step) = case.steps.last_mut() {
                step.masks = Some(masks.names().to_vec());
            }
            let (before, policies) = (Decision::Allow, after.policies);
            return Ok(Counterexample { before, code_before: None, after: after.decision, policies, vector: case });
        }
    }
    Err(touched)
}
