//! Test vectors for a draft: calls that were made, and calls near them that must stay denied.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use toolgate_core::call::{Code, Decision, Party};
use toolgate_core::json::Json;
use toolgate_core::policy::Rulebook;

use super::grants::SuggestedPermit;
use super::scopes::ScopeExtent;
use super::usage::SampleCall;
use crate::vector::{self, Case, CaseParty, Step};

const MAX_PERMITS: usize = 200;
const MAX_STRANGERS: usize = 20;

/// A call that gets another decision alone than it did in its run, as in a warm-up, makes no vector.
pub(crate) fn cases(
    rulebook: &Rulebook,
    permits: &[SuggestedPermit],
    apart: &[SuggestedPermit],
    forbidden: &BTreeMap<Vec<String>, Rc<SampleCall>>,
) -> Vec<Case> {
    let config = rulebook.config();
    let holds = |case: &Case| vector::run(rulebook, case).is_none();
    let mut cases = Vec::new();
    for (permit, sample) in samples(permits) {
        let (agent, action) = (&sample.caller.agent.id, &sample.action);
        cases.push(case(rulebook, format!("{agent} calls {action} as it did"), sample, Decision::Allow, None));
        let stray = outside(permit, sample).map(|arguments| SampleCall { arguments, ..sample.clone() });
        let name = format!("{agent} cannot take {action} out of its folder");
        cases.extend(stray.map(|stray| case(rulebook, name, &stray, Decision::Deny, Some(Code::NoPermit))));
        let others = config.agents.keys().filter(|other| !permit.parties.iter().any(|party| party.id == **other));
        let mut by_others = others.take(MAX_STRANGERS).map(|other| {
            let step =
                Step { code: Some(Code::NoPermit), ..Step::new(action, sample.arguments.clone(), Decision::Deny) };
            Case::new(format!("{other} cannot call {action} as {agent} does"), other, vec![step])
        });
        cases.extend(by_others.find(holds));
    }
    for (_, sample) in samples(apart) {
        let name = format!("{} cannot call {} until that is reviewed", sample.caller.agent.id, sample.action);
        cases.push(case(rulebook, name, sample, Decision::Deny, None));
    }
    for sample in forbidden.values() {
        let name = format!("{} stays forbidden to call {}", sample.caller.agent.id, sample.action);
        cases.push(case(rulebook, name, sample, Decision::Deny, Some(Code::Forbidden)));
    }
    let mut names = HashSet::new();
    cases.retain(|case| holds(case) && names.insert(case.name.as_str().to_owned()));
    cases
}

/// A user's permit is tried by the calls of its agents.
fn samples(permits: &[SuggestedPermit]) -> impl Iterator<Item = (&SuggestedPermit, &SampleCall)> {
    let of_agents = permits.iter().filter(|permit| permit.parties.iter().all(|party| party.type_name == "Agent"));
    of_agents.take(MAX_PERMITS).flat_map(|permit| permit.samples.iter().map(move |sample| (permit, &**sample)))
}

pub(super) fn case(
    rulebook: &Rulebook,
    name: String,
    sample: &SampleCall,
    expect: Decision,
    code: Option<Code>,
) -> Case {
    let (config, caller) = (rulebook.config(), &sample.caller);
    let who = |party: &Party, listed: &[String]| {
        let groups: Vec<_> = party.groups.iter().filter(|group| !listed.contains(group)).cloned().collect();
        CaseParty { id: (&party.id).into(), groups: (!groups.is_empty()).then_some(groups) }
    };
    let agent = |party: &Party| who(party, &config.agent(&party.id).groups);
    let configured_user = &config.agent(&caller.agent.id).user;
    let user = caller.user.as_ref().filter(|user| user.no_groups_claim || configured_user.as_ref() != Some(&user.id));
    Case {
        name: name.into(),
        agent: Some(agent(&caller.agent)),
        user: user.map(|user| who(user, &config.user(&user.id).groups)),
        no_groups_claim: user.unwrap_or(&caller.agent).no_groups_claim,
        chain: caller.chain.iter().map(agent).collect(),
        steps: vec![Step { code, ..Step::new(&sample.action, sample.arguments.clone(), expect) }],
        ..Case::default().with_folders_of(caller, rulebook)
    }
}

/// The sample's arguments, with a path that climbs out of the permit's folder.
fn outside(permit: &SuggestedPermit, sample: &SampleCall) -> Option<Json> {
    let folders = || {
        permit.scopes.iter().filter(|scope| scope.type_name == "Path" && matches!(scope.reach, ScopeExtent::Within(..)))
    };
    let (name, folder) = sample.arguments.members().iter().find_map(|(name, value)| {
        Some((name, folders().find(|folder| value.as_str().is_some_and(|path| path.starts_with(folder.id())))?))
    })?;
    let mut arguments = sample.arguments.clone();
    *arguments.get_mut(name)? = Json::String(format!("{}/../elsewhere.txt", folder.id()));
    Some(arguments)
}
