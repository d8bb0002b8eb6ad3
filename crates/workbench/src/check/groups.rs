//! Finds tests for a group that no caller can pass.

use std::collections::HashSet;

use toolgate_core::cedar::EntityUID;
use toolgate_core::policy::rules::{GroupEquality, Rule, entity_literals};
use toolgate_core::policy::{Rulebook, Sources, entity_type, uid};

use super::{CheckFinding, Severity, fault_in};

/// `==` before a group. Where that would switch a forbid off, the policy does not even load.
pub(crate) fn equality(rule: &Rule, sources: &Sources) -> Option<CheckFinding> {
    let (test, mistake) =
        rule.policy.condition_ref().subexpressions().find_map(|test| Some((test, GroupEquality::of(test)?)))?;
    let fault = fault_in(rule, test.source_loc(), sources, mistake.message(rule)).with_help(Some(mistake.help()));
    Some(CheckFinding { severity: Severity::Error, kind: "equals_a_group", fault })
}

/// Groups that have no member in the files, and that lack the prefix which every token's groups get.
pub(crate) fn without_prefix(rulebook: &Rulebook, sources: &Sources) -> Vec<CheckFinding> {
    let config = rulebook.config();
    let Some(issuer) = config.issuers.first() else { return Vec::new() };
    let of_agents = config.agents.values().flat_map(|agent| &agent.groups).chain(config.grantable.keys());
    let listed = of_agents.chain(config.users.values().flat_map(|user| &user.groups)).map(|group| uid("Group", group));
    let parents = rulebook.directory().stored().flat_map(|entity| entity.ancestors().cloned());
    let with_members: HashSet<_> = listed.chain(parents).collect();
    let is_empty = |group: &EntityUID| {
        let name: &str = group.eid().as_ref();
        *group.entity_type() == entity_type("Group")
            && !with_members.contains(group)
            && !config.issuers.iter().any(|issuer| name.starts_with(&issuer.prefix))
    };
    let mut findings = Vec::new();
    for rule in rulebook.rules().iter().chain(rulebook.log_only()) {
        for (group, place) in entity_literals(rule.policy.condition_ref()).filter(|(group, _)| is_empty(group)) {
            let message = format!(
                "nobody is in `{group}`, since a token's groups start with its issuer's `prefix`, so policy `{}` \
                 tests for it in vain",
                rule.id
            );
            let name: &str = group.eid().as_ref();
            let help = format!("did you mean `{}`?", uid("Group", &format!("{}{name}", issuer.prefix)));
            let fault = fault_in(rule, place, sources, message).with_help(Some(help));
            findings.push(CheckFinding { severity: Severity::Warning, kind: "empty_group", fault });
        }
    }
    findings
}
