//! What a caller is told about a call that is refused or held.

use super::{Evaluation, RequestPair};
use crate::call::{Code, Refusal};
use crate::policy::context::ContextGap;
use crate::policy::masks::unmaskable_advice;
use crate::policy::portable::unknown_folder_advice;
use crate::policy::queries::use_explained;
use crate::policy::rules::{Rule, entity_literals, tests_against_caller};
use crate::policy::{Cause, entity_type};
use crate::text::excerpt;

const UNKNOWN_GROUPS: &str = " The token has no claim that lists its groups, so it may be in any. Get a token that \
                              lists them, or have an operator set `missing_groups` for its issuer.";

impl RequestPair<'_> {
    fn advice(&self) -> String {
        self.inner.map_or_else(|| use_explained(self.named, self.folder.is_some()), |inner| inner.advice.to_string())
    }
}

impl Evaluation<'_> {
    /// Where the values of these pairs came from, if one of the rules goes by that.
    fn origins_explained(&self, rules: &[&Rule], pairs: &[&RequestPair<'_>]) -> String {
        let origins = self.origins.as_ref().filter(|_| rules.iter().any(|rule| rule.reads.needs(&["origin"])));
        let refused: Vec<_> = pairs.iter().filter_map(|pair| Some((pair.named, pair.facts.origin?))).collect();
        origins.map(|origins| origins.explained(&refused)).unwrap_or_default()
    }

    /// The hold, if a person's approval would turn the denial into an allow.
    pub(super) fn hold(&self, against: &[Cause]) -> Option<Cause> {
        let rules = self.pairs.iter().flat_map(|pair| &pair.rules);
        let asking: Vec<_> = rules.filter(|rule| rule.reads.needs(&["approved"])).collect();
        let permits = (!asking.is_empty()).then(|| self.judge(true).ok())??;
        let lacks_permit = against.iter().any(|cause| cause.refusal.code == Code::NoPermit);
        let caused = |rule: &Rule| {
            against.iter().any(|cause| cause.policies.contains(&rule.id))
                || (lacks_permit && permits.contains(&rule.id))
        };
        let mut causing: Vec<&Rule> = asking.into_iter().copied().filter(|rule| caused(rule)).collect();
        causing.sort_by_key(|rule| &rule.id);
        causing.dedup_by_key(|rule| &rule.id);
        let refused = if self.origins.is_some() { self.refused_pairs() } else { Vec::new() };
        let reasons = self.reasons(&causing) + &self.origins_explained(&causing, &refused);
        let message = format!("This call needs a person's approval, by {}.{reasons}", named(&causing));
        Some(Cause { refusal: Refusal::new(Code::ApprovalRequired, message), policies: ids(&causing) })
    }

    pub(super) fn forbidden(&self, pair: &RequestPair<'_>, forbids: &[&Rule]) -> Cause {
        let (party, subject, advice) = (pair.party.uid(), self.subject(pair), pair.advice());
        let reasons = self.reasons(forbids)
            + &self.origins_explained(forbids, &[pair])
            + &unknown_folder_advice(&pair.resource, forbids.iter().copied());
        let message = format!("{party} is forbidden to call {subject}, by {}.{reasons}{advice}", named(forbids));
        Cause { refusal: Refusal::new(Code::Forbidden, message), policies: ids(forbids) }
    }

    /// A permit's `@reason` is given when its scope fits and its conditions do not hold.
    pub(super) fn unpermitted(&self, pair: &RequestPair<'_>) -> Cause {
        let near: Vec<_> = pair.rules.iter().copied().filter(|rule| !rule.is_forbid()).take(3).collect();
        let (party, subject, advice) = (pair.party.uid(), self.subject(pair), pair.advice());
        let permits = self.rulebook.rules().iter().filter(|rule| !rule.base_folders.is_empty() && !rule.is_forbid());
        let permits = permits.filter(|rule| rule.fits_principal(&pair.party) && rule.fits_action(self.action));
        let reasons = self.reasons(&near)
            + &self.origins_explained(&near, &[pair])
            + &unknown_folder_advice(&pair.resource, permits)
            + &unmaskable_advice(&pair.unmaskable);
        let message = format!("No policy permits {party} to call {subject}.{reasons}{advice}");
        Refusal::new(Code::NoPermit, message).into()
    }

    fn reasons(&self, rules: &[&Rule]) -> String {
        let reasons = rules.iter().filter_map(|rule| rule.reason.as_ref()).map(|reason| format!(" {reason}"));
        let has_unknown_groups = self.parties.iter().any(|party| party.stand_in.is_some());
        let labels = rules.iter().any(|rule| rule.reads.needs(&["run", "labels"])).then(|| self.labels.clone());
        let may_be_barred = has_unknown_groups && rules.iter().any(|rule| bars_a_group(rule));
        reasons.chain(labels).chain(may_be_barred.then(|| UNKNOWN_GROUPS.to_owned())).collect()
    }

    fn subject(&self, pair: &RequestPair<'_>) -> String {
        let inside = pair.folder.map(|folder| format!(", which is inside {folder}")).unwrap_or_default();
        format!("{} on {}{inside}", excerpt(self.action.uid().eid().as_ref()), pair.resource.uid())
    }
}

fn bars_a_group(rule: &Rule) -> bool {
    let mut named = tests_against_caller(&rule.policy).into_iter().flat_map(entity_literals);
    named.any(|(uid, _)| *uid.entity_type() == entity_type("Group"))
}

pub(super) fn broken(rule: &Rule) -> Cause {
    // Cedar's message can quote attributes that the agent must not see.
    let message = format!("Policy `{}` could not be evaluated for this call, so the call is denied.", rule.id);
    Cause { refusal: Refusal::new(Code::PolicyError, message), policies: vec![rule.id.clone()] }
}

pub(super) fn inexact(rule: &Rule, gap: &ContextGap) -> Cause {
    let path = gap.path.join(".");
    let (code, name) = match path.strip_prefix("input.") {
        Some(argument) => (Code::InvalidArguments, format!("the argument `{}`", excerpt(argument))),
        None if path.starts_with("run.") => (Code::BudgetExhausted, format!("`context.{path}`")),
        None => (Code::PolicyError, format!("`context.{path}`")),
    };
    let message = format!("Policy `{}` cannot judge this call exactly: {name} {}.", rule.id, gap.cause);
    Cause { refusal: Refusal::new(code, message), policies: vec![rule.id.clone()] }
}

fn ids(rules: &[&Rule]) -> Vec<String> {
    rules.iter().map(|rule| rule.id.clone()).collect()
}

fn named(rules: &[&Rule]) -> String {
    format!("{} `{}`", if rules.len() == 1 { "policy" } else { "policies" }, ids(rules).join("`, `"))
}
