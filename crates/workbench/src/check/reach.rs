//! Finds rules that no call can reach, and names in rules that match no party, group or server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use toolgate_core::catalog::Action;
use toolgate_core::cedar::{
    EntityUID, PolicyCheck, PrincipalOrResourceConstraint as Constraint, RequestEnv, Typechecker, ValidationMode,
};
use toolgate_core::policy::rules::{Rule, entity_literals, tests_against_caller};
use toolgate_core::policy::{RequestEntity, Rulebook, Sources, entity_type, uid};
use toolgate_core::text::nearest;

use super::{CheckFinding, Severity, fault_in};
use crate::{condition, parties};

pub(crate) fn findings(rulebook: &Rulebook, sources: &Sources) -> Vec<CheckFinding> {
    let reach = Reachability::of(rulebook);
    let mut findings = Vec::new();
    for rule in rulebook.rules().iter().chain(rulebook.log_only()) {
        if let Some(finding) = super::groups::equality(rule, sources) {
            findings.push(finding);
            continue;
        }
        let unknown_names = reach.unknown_names(rule, sources);
        let is_explained = unknown_names.iter().any(|finding| finding.severity == Severity::Error);
        findings.extend(unknown_names);
        if let Some((severity, cause)) = reach.never(rule).filter(|_| !is_explained) {
            let fault = fault_in(rule, None, sources, format!("policy `{}` can never apply: {cause}", rule.id));
            findings.push(CheckFinding { severity, kind: "never_applies", fault });
        }
    }
    findings
}

/// Finds the rules that no call can reach, from the parties, servers and actions that exist.
struct Reachability<'a> {
    rulebook: &'a Rulebook,
    parties: Option<Vec<RequestEntity>>,
    /// The servers, the parties, and the groups that those are in.
    existing: HashSet<EntityUID>,
    requests: HashMap<Option<&'a EntityUID>, Vec<RequestEnv<'a>>>,
    /// The forbids without conditions.
    bans: Vec<&'a Rule>,
}

impl<'a> Reachability<'a> {
    fn of(rulebook: &'a Rulebook) -> Self {
        let parties = parties::all(rulebook);
        let people = parties.iter().flatten().flat_map(|party| party.ancestors().chain([party.uid()])).cloned();
        let existing = people.chain(rulebook.catalog().servers().map(|(name, _)| uid("Server", name))).collect();
        let mut requests = HashMap::<_, Vec<_>>::new();
        for request in rulebook.schema().as_ref().unlinked_request_envs(ValidationMode::Strict) {
            requests.entry(request.action_entity_uid()).or_default().push(request);
        }
        let bans = rulebook.rules().iter().filter(|rule| rule.is_forbid() && !rule.has_conditions()).collect();
        Self { rulebook, parties, existing, requests, bans }
    }

    /// An empty group may be meant, as an exception that nobody has yet. In a scope or near another's name, it is not.
    fn unknown_names(&self, rule: &Rule, sources: &Sources) -> Vec<CheckFinding> {
        let is_closed =
            |kind: &str| kind == "Server" || (self.parties.is_some() && matches!(kind, "Group" | "Agent" | "User"));
        let mut seen = HashSet::new();
        let unknown = entity_literals(rule.policy.condition_ref()).filter(|(name, _)| !self.existing.contains(*name));
        let findings = unknown.filter_map(|(name, place)| {
            let kind = Some(name.entity_type().to_string()).filter(|kind| is_closed(kind) && seen.insert(name))?;
            let alike = self.existing.iter().filter(|other| other.entity_type() == name.entity_type());
            let near = nearest(name.eid().as_ref(), alike.map(|other| other.eid().as_ref()));
            let in_scope =
                [rule.principal_scope(), rule.resource_scope()].iter().any(|scope| named(scope) == Some(name));
            let (finding, cause) = match kind.as_str() {
                "Group" => ("empty_group", format!("nobody is in `{name}`")),
                _ => ("unknown_name", format!("the config has no `{name}`")),
            };
            let outcome = if in_scope { "can never apply" } else { "tests for it in vain" };
            let fault = fault_in(rule, place, sources, format!("{cause}, so policy `{}` {outcome}", rule.id));
            let fault = fault.with_help(near.map(|near| format!("did you mean `{}`?", uid(&kind, near))));
            let severity = if in_scope || near.is_some() { Severity::Error } else { Severity::Warning };
            Some(CheckFinding { severity, kind: finding, fault })
        });
        findings.collect()
    }

    fn bars_server_of(&self, rule: &Rule, action: &Action) -> bool {
        let Some(server) = self.rulebook.directory().server(&action.server) else { return false };
        let mut named = tests_against_caller(&rule.policy).into_iter().flat_map(entity_literals);
        named.any(|(uid, _)| server.uid() == uid || server.is_descendant_of(uid))
            || (*rule.resource_scope() != Constraint::Any && rule.covers_server(server.uid().entity_type(), server))
    }

    fn never(&self, rule: &Rule) -> Option<(Severity, String)> {
        if self.rulebook.catalog().unpinned().next().is_some() {
            return None;
        }
        let entities = |action: &'a Arc<Action>| {
            let entities = action.effects().filter_map(|effect| self.rulebook.directory().action(action, effect));
            entities.map(move |entity| (action, entity))
        };
        let actions: Vec<_> =
            self.rulebook.actions_in_use().flat_map(entities).filter(|(_, it)| rule.fits_action(it)).collect();
        // A forbid on a group that is empty today guards against the tools of tomorrow.
        if actions.is_empty() {
            return (!rule.is_forbid()).then(|| (Severity::Warning, "no pinned tool is among its actions".to_owned()));
        }
        let schema = self.rulebook.schema().as_ref();
        let fits = |name: &&str| {
            let name = entity_type(name);
            let can_be_in =
                |holder: &_| schema.get_entity_type(holder).is_some_and(|it| it.has_descendant_entity_type(&name));
            rule.may_fit_resource_type(&name, can_be_in)
        };
        // Cedar's types do not know that a test against the caller takes a resource for its server too.
        let bars_a_server = actions.iter().any(|(action, _)| self.bars_server_of(rule, action));
        if !bars_a_server && !actions.iter().any(|(action, _)| action.resource_types().iter().any(fits)) {
            let scope = rule.policy.resource_constraint();
            let cause = format!("none of its tools has an argument bound in `resources` that could fit `{scope}`");
            return Some((Severity::Error, cause));
        }
        let checker = Typechecker::new(schema, ValidationMode::Strict);
        let check = |request| checker.typecheck_by_single_request_env(rule.policy.template(), request);
        let mut requests = actions.iter().filter_map(|(_, action)| self.requests.get(&Some(action.uid()))).flatten();
        // Nor do they know that `context has playbook` can be false.
        let is_typed_as_judged = !bars_a_server && !rule.reads.needs(&["playbook"]);
        if is_typed_as_judged && requests.all(|request| matches!(check(request), PolicyCheck::Irrelevant(..))) {
            return Some((Severity::Error, "it is false for every call in its scope".to_owned()));
        }
        if let Some(cause) = rule.policy.non_scope_constraints().and_then(contradiction) {
            return Some((Severity::Error, cause));
        }
        let covers = |ban: &Constraint, own: &Constraint| *ban == Constraint::Any || ban == own;
        let ban = self.bans.iter().filter(|_| !rule.is_forbid()).find(|ban| {
            covers(ban.principal_scope(), rule.principal_scope())
                && covers(ban.resource_scope(), rule.resource_scope())
                && actions.iter().all(|(_, action)| ban.fits_action(action))
        });
        ban.map(|ban| (Severity::Warning, format!("`{}` forbids all that it permits", ban.id)))
    }
}

fn named(scope: &Constraint) -> Option<&EntityUID> {
    scope.get_euid().map(|uid| &**uid)
}

/// Two needed tests that cannot both hold: one and its negation, two values, or bounds with nothing between them.
fn contradiction(conditions: &toolgate_core::cedar::Expr) -> Option<String> {
    use toolgate_core::cedar::{BinaryOp, ExprKind, Literal, UnaryOp};
    let (mut truths, mut values, mut bounds) = (HashMap::new(), HashMap::new(), HashMap::new());
    for test in condition::tests(conditions).into_iter().filter(|test| test.needed) {
        let (plain, wanted) = match test.expression.expr_kind() {
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => (&**arg, !test.wanted),
            _ => (test.expression, test.wanted),
        };
        let mut clashes = *truths.entry(plain.to_string()).or_insert(wanted) != wanted;
        if let ExprKind::BinaryApp { op, arg1, arg2 } = plain.expr_kind()
            && let ExprKind::Lit(value) = arg2.expr_kind()
        {
            clashes |= *op == BinaryOp::Eq && wanted && *values.entry(arg1.to_string()).or_insert(value) != value;
            if let Literal::Long(limit) = value {
                let limit = i128::from(*limit);
                let (low, high) = bounds.entry(arg1.to_string()).or_insert((i128::MIN, i128::MAX));
                match (op, wanted) {
                    (BinaryOp::Less, true) => *high = (limit - 1).min(*high),
                    (BinaryOp::LessEq, true) => *high = limit.min(*high),
                    (BinaryOp::Less, false) => *low = limit.max(*low),
                    (BinaryOp::LessEq, false) => *low = (limit + 1).max(*low),
                    (BinaryOp::Eq, true) => (*low, *high) = (limit.max(*low), limit.min(*high)),
                    _ => {}
                }
                clashes |= low > high;
            }
        }
        if clashes {
            return Some(format!("`{}` contradicts an earlier condition", condition::text(test.expression)));
        }
    }
    None
}
