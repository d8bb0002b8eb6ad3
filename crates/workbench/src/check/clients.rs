//! Finds rules on people that forget the OAuth client through which those people call.
//!
//! A person's token gives two parties: the user, who has the token's groups, and the client, which is an agent and has
//! none of them. Each needs a permit, and must match no forbid.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolgate_core::call::Party;
use toolgate_core::cedar::{BinaryOp, Entity, EntityUID, Expr, ExprKind, Literal, Var};
use toolgate_core::policy::rules::{Rule, entity_literals, set_items};
use toolgate_core::policy::{Rulebook, Sources, entity_type};

use super::{CheckFinding, Severity, fault_in};
use crate::condition;

/// Stands for every agent or user that no file names.
const UNLISTED: &str = "\0";

const PERMIT_HELP: &str = "permit the client too: `permit (principal == Agent::\"CLIENT-ID\", action, resource) when \
    { context has user };`. If the group is one of machines, write `principal is Agent in Group::\"…\"`";
const FORBID_HELP: &str = "write `principal is User` in its scope, so that it is about the person alone";

pub(crate) fn findings(rulebook: &Rulebook, sources: &Sources) -> Vec<CheckFinding> {
    let config = rulebook.config();
    // Where the subject is the agent, a token names no person.
    let issuers = config.issuers.iter().filter(|issuer| issuer.claims.agent.as_deref() != Some("sub"));
    let prefixes: Vec<_> = issuers.map(|issuer| issuer.prefix.as_str()).collect();
    if prefixes.is_empty() {
        return Vec::new();
    }
    let parties = TokenParties::of(rulebook, prefixes);
    let (forbids, permits): (Vec<_>, Vec<_>) = rulebook.rules().iter().partition(|rule| rule.is_forbid());
    let (for_clients, others): (Vec<_>, Vec<_>) =
        permits.into_iter().partition(|rule| parties.clients.iter().any(|client| answer(rule, client) != Some(false)));
    let actions = rulebook
        .actions_in_use()
        .flat_map(|action| action.effects().filter_map(move |effect| rulebook.directory().action(action, effect)));
    let (open, closed): (Vec<_>, Vec<_>) =
        actions.partition(|action| for_clients.iter().any(|rule| rule.fits_action(action)));

    let mut findings = Vec::new();
    let mut report = |rule: &Rule, message: String, help: &str| {
        let fault = fault_in(rule, None, sources, message).with_help(Some(help.to_owned()));
        findings.push(CheckFinding { severity: Severity::Warning, kind: "client_not_permitted", fault });
    };
    for rule in others {
        let covers_any = |actions: &[&Arc<Entity>]| actions.iter().any(|action| rule.fits_action(action));
        if covers_any(&closed) && !covers_any(&open) && parties.is_for_people(rule, false) {
            let message = format!(
                "policy `{}` permits people, but no policy permits the agent that they call through, so their calls \
                 are denied. That agent is the token's OAuth client, which is in none of the person's groups",
                rule.id
            );
            report(rule, message, PERMIT_HELP);
        }
    }
    for rule in forbids {
        if parties.clients.iter().all(|client| answer(rule, client) == Some(true)) && parties.is_for_people(rule, true)
        {
            let message = format!(
                "policy `{}` exempts people, but not the agent that they call through, so their calls are denied. \
                 That agent is the token's OAuth client, which is in none of the person's groups",
                rule.id
            );
            report(rule, message, FORBID_HELP);
        }
    }
    findings
}

/// The parties that people's tokens can give.
struct TokenParties<'a> {
    rulebook: &'a Rulebook,
    prefixes: Vec<&'a str>,
    /// Each agent without a key that some file names, and one for all others.
    clients: Vec<Arc<Entity>>,
    keyed: Vec<Arc<Entity>>,
}

impl<'a> TokenParties<'a> {
    fn of(rulebook: &'a Rulebook, prefixes: Vec<&'a str>) -> Self {
        let (config, directory) = (rulebook.config(), rulebook.directory());
        let named = rulebook.rules().iter().flat_map(named_in).chain(directory.stored().map(|entity| entity.uid()));
        let mut names: BTreeSet<_> = ids_of("Agent", named).collect();
        names.extend(config.agents.keys().map(String::as_str).chain([UNLISTED]));
        let (keyed, clients): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| config.agent(name).has_key());
        let entities = |names: Vec<&str>| {
            names.into_iter().map(|name| directory.party("Agent", &config.caller(name).agent, None)).collect()
        };
        Self { rulebook, prefixes, clients: entities(clients), keyed: entities(keyed) }
    }

    /// Whether the rule can give another answer than `refusing` to a person, and cannot to an agent with a key.
    /// Otherwise it may well be written for those agents.
    fn is_for_people(&self, rule: &Rule, refusing: bool) -> bool {
        let (config, directory) = (self.rulebook.config(), self.rulebook.directory());
        let passes = |party: &Entity| answer(rule, party) != Some(refusing);
        let listed = ids_of("Group", directory.stored().map(|entity| entity.uid()));
        let groups = ids_of("Group", named_in(rule)).chain(listed);
        let groups = groups.filter(|group| self.prefixes.iter().any(|prefix| group.starts_with(prefix)));
        let members = groups.map(|group| Party::new(UNLISTED, vec![group.to_owned()]));
        let names = ids_of("User", named_in(rule)).chain(config.users.keys().map(String::as_str)).chain([UNLISTED]);
        let mut people = members.chain(names.map(|name| config.user(name)));
        !self.keyed.iter().any(|agent| passes(agent))
            && people.any(|user| passes(&directory.party("User", &user, None)))
    }
}

fn named_in(rule: &Rule) -> impl Iterator<Item = &EntityUID> {
    entity_literals(rule.policy.condition_ref()).map(|(uid, _)| uid)
}

fn ids_of<'a>(type_name: &str, uids: impl Iterator<Item = &'a EntityUID>) -> impl Iterator<Item = &'a str> {
    let wanted = entity_type(type_name);
    uids.filter(move |uid| *uid.entity_type() == wanted).map(|uid| uid.eid().as_ref())
}

/// Whether the rule applies to this principal, if that follows from who it is.
fn answer(rule: &Rule, party: &Entity) -> Option<bool> {
    let value = |test: &Expr| condition::settled_value(test, &|test| principal_test(test, party));
    let in_scope = value(&rule.policy.principal_constraint().as_expr());
    match rule.policy.non_scope_constraints() {
        Some(conditions) if in_scope == Some(true) => value(conditions),
        _ => in_scope,
    }
}

fn principal_test(test: &Expr, party: &Entity) -> Option<bool> {
    let is_principal = |operand: &Expr| matches!(operand.expr_kind(), ExprKind::Var(Var::Principal));
    match test.expr_kind() {
        ExprKind::Is { expr, entity_type } if is_principal(expr) => Some(party.uid().entity_type() == entity_type),
        ExprKind::BinaryApp { op: op @ (BinaryOp::In | BinaryOp::Eq), arg1, arg2 } if is_principal(arg1) => {
            let fits = |holder: &Expr| match holder.expr_kind() {
                ExprKind::Lit(Literal::EntityUID(uid)) => {
                    Some(party.uid() == &**uid || (*op == BinaryOp::In && party.is_descendant_of(uid)))
                }
                _ => None,
            };
            set_items(arg2).iter().try_fold(false, |found, holder| Some(fits(holder)? || found))
        }
        _ => None,
    }
}
