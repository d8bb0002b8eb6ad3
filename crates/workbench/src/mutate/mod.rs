//! Drops or loosens each policy in turn, and finds the changes that no vector notices.

mod changes;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;
use toolgate_core::cedar::{Entity, EntityUID};
use toolgate_core::policy::rules::{Rule, annotation};
use toolgate_core::policy::{Facts, RequestEntity, Rulebook, Run};

use super::suite::Suite;
use super::{PolicyLocation, Project};

/// The result of `toolgate test --mutate`.
#[derive(Debug, Default, Serialize)]
pub struct MutationReport {
    pub tried: usize,
    pub unnoticed: Vec<SurvivingMutant>,
}

/// A change to a policy that made no test vector fail.
#[derive(Debug, Serialize)]
pub struct SurvivingMutant {
    #[serde(flatten)]
    pub cited: PolicyLocation,
    pub change: String,
}

/// The suite must pass as it is. `progress` is told how many policies are done.
pub fn mutate(project: &mut Project, suite: &Suite, mut progress: impl FnMut(usize)) -> MutationReport {
    let Project { rulebook, sources } = project;
    let (asked, parties) = (RequestIndex::by(suite, rulebook), super::parties::all(rulebook));
    let mut mutation = MutationReport::default();
    for (position, rule) in rulebook.rules().to_vec().into_iter().enumerate() {
        progress(position);
        if annotation(&rule.policy, "unmutated").is_some() {
            continue;
        }
        for (change, mutant) in changes::of(&rule, rulebook, parties.as_deref()) {
            let mut cases = asked.cases_within(&rule);
            cases.extend(mutant.iter().flat_map(|mutant| asked.cases_within(mutant)));
            cases.sort_unstable();
            cases.dedup();
            let put = mutant.iter().len();
            rulebook.edit_rules(|rules| drop(rules.splice(position..=position, mutant)));
            let unnoticed = cases.into_iter().all(|case| suite.passes(case, rulebook));
            rulebook.edit_rules(|rules| drop(rules.splice(position..position + put, [rule.clone()])));
            mutation.tried += 1;
            if unnoticed {
                mutation.unnoticed.push(SurvivingMutant { cited: PolicyLocation::of(&rule, sources), change });
            }
        }
    }
    mutation
}

/// The Cedar requests that the suite makes, by action and party.
/// Only a case within a rule's scope can notice a change to that rule.
struct RequestIndex(HashMap<(EntityUID, toolgate_core::call::Effect), (Arc<Entity>, Vec<CaseRequest>)>);

/// The party and resource of one Cedar request, and the case that makes it.
struct CaseRequest {
    case: usize,
    party: RequestEntity,
    resource: RequestEntity,
}

impl RequestIndex {
    fn by(suite: &Suite, rulebook: &Rulebook) -> Self {
        let mut asked = HashMap::<_, (_, Vec<_>)>::new();
        // A call's pairs do not depend on its run.
        let facts = Facts { run: &Run::default(), now: suite.present, approved: false };
        for (case, (_, written)) in suite.cases.iter().enumerate() {
            written.play(rulebook, suite.present, |judged| {
                for part in judged.shaped.judged() {
                    let effect = part.effect;
                    let action = part.action.as_ref().and_then(|action| rulebook.directory().action(action, effect));
                    if let Some((action, evaluation)) = action.zip(rulebook.evaluation(part, &facts)) {
                        let (_, questions) =
                            asked.entry((action.uid().clone(), effect)).or_insert((action.clone(), Vec::new()));
                        for pair in evaluation.pairs {
                            questions.push(CaseRequest { case, party: pair.party, resource: pair.resource });
                        }
                    }
                }
                ControlFlow::<()>::Continue(())
            });
        }
        Self(asked)
    }

    fn cases_within(&self, rule: &Rule) -> Vec<usize> {
        let questions = self.0.values().filter(|(action, _)| rule.fits_action(action)).flat_map(|(_, asked)| asked);
        let within = questions.filter(|asked| rule.fits_principal(&asked.party) && rule.fits_resource(&asked.resource));
        within.map(|asked| asked.case).collect()
    }
}
