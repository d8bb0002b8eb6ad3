//! The rules that bear on each party and resource, and the conditions that made them apply or not.

use std::collections::BTreeMap;

use serde::Serialize;
use toolgate_core::call::ValueOrigin;
use toolgate_core::cedar::{Entity, Evaluator, Expr, ExprKind, SlotEnv, Value, Var};
use toolgate_core::policy::rules::{ABSOLUTE_PATH, CALLED_SERVER, POSSIBLE_GROUPS, Rule};
use toolgate_core::policy::{Facts, RequestPair, Shaped};
use toolgate_core::redact::Redactor;

use super::remedy::MissingPermit;
use crate::condition::{self, ConditionNode};
use crate::{PolicyLocation, Project};

const NEAREST: usize = 3;

/// The rules that permit or forbid a call for one party and one resource.
#[derive(Debug, Default, Serialize)]
pub struct PairExplanation {
    pub party: String,
    /// Set when the call is judged in parts, as a shell command is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    pub resource: String,
    /// The folder in the call, when the resource is a path that the call reaches through it.
    pub inside: Option<String>,
    /// `context.origin`, if a rule reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<ValueOrigin>,
    /// `context.access`, for what a query touches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<&'static str>,
    pub permitted_by: Vec<ExplainedRule>,
    pub forbidden_by: Vec<ExplainedRule>,
    /// Rules that could not be evaluated. Each denies the call.
    pub broken: Vec<ExplainedRule>,
    /// When no permit applies, those that come closest.
    pub nearest_permits: Vec<ExplainedRule>,
    #[serde(skip)]
    pub(super) missing_permit: Option<MissingPermit>,
}

/// A rule, with the reasons why it did or did not apply.
#[derive(Debug, Serialize)]
pub struct ExplainedRule {
    #[serde(flatten)]
    pub cited: PolicyLocation,
    pub reason: Option<String>,
    /// The tests that settled whether it applies.
    pub conditions: Vec<EvaluatedTest>,
    pub error: Option<String>,
}

/// One test of a rule's conditions, with its value for the call.
#[derive(Debug, Serialize)]
pub struct EvaluatedTest {
    pub text: String,
    pub value: bool,
    /// The values that it read, by expression.
    pub reads: BTreeMap<String, String>,
}

pub(super) fn of(project: &Project, shaped: &Shaped, facts: &Facts<'_>) -> Vec<PairExplanation> {
    shaped.judged().flat_map(|part| of_part(project, part, facts, !shaped.parts.is_empty())).collect()
}

fn of_part(project: &Project, shaped: &Shaped, facts: &Facts<'_>, names_action: bool) -> Vec<PairExplanation> {
    let rulebook = &project.rulebook;
    let action = shaped.action.as_ref().and_then(|action| rulebook.directory().action(action, shaped.effect));
    let Some((action, evaluation)) = action.zip(rulebook.evaluation(shaped, facts)) else { return Vec::new() };
    let grounds = evaluation.pairs.iter().filter_map(|pair| {
        let mut ground = PairExplanation {
            party: pair.party.uid().to_string(),
            action: shaped.action.as_ref().filter(|_| names_action).map(|action| action.id.clone()),
            resource: pair.resource.uid().to_string(),
            inside: pair.folder.map(ToString::to_string),
            origin: pair.facts.origin,
            access: pair.facts.access.map(|access| access.as_str()),
            ..PairExplanation::default()
        };
        let examine_all =
            |evaluator: &Evaluator<'_>| pair.rules.iter().map(|rule| examine(rule, evaluator, project)).collect();
        let context = evaluation.context(pair, facts.approved);
        let examined: Vec<_> = evaluation.evaluating(pair, &context, examine_all).unwrap_or_default();
        for (rule, (applies, examined)) in pair.rules.iter().zip(examined) {
            match (applies, rule.is_forbid()) {
                (None, _) => ground.broken.push(examined),
                (Some(true), true) => ground.forbidden_by.push(examined),
                (Some(true), false) => ground.permitted_by.push(examined),
                (Some(false), false) => ground.nearest_permits.push(examined),
                (Some(false), true) => {}
            }
        }
        // Such a path needs no permit of its own, so it is shown only where a rule stands in its way.
        let is_barred = !ground.forbidden_by.is_empty() || !ground.broken.is_empty();
        if pair.is_path_of_uri && !is_barred && ground.nearest_permits.is_empty() {
            return None;
        }
        ground.nearest_permits.sort_by_key(|permit| permit.conditions.len());
        if ground.permitted_by.is_empty() {
            ground.nearest_permits.extend(out_of_scope(project, pair, action));
            ground.nearest_permits.truncate(NEAREST);
            ground.missing_permit = MissingPermit::of(shaped, pair);
        } else {
            ground.nearest_permits.clear();
        }
        (pair.needs_permit || is_barred).then_some(ground)
    });
    grounds.collect()
}

fn examine(rule: &Rule, evaluator: &Evaluator<'_>, project: &Project) -> (Option<bool>, ExplainedRule) {
    let (applies, redactor) = (rule.holds(evaluator), project.rulebook.redactor());
    // Where a folder is unknown, that settles it, and no test does.
    let is_true =
        |test: &Expr| evaluator.interpret(test, &SlotEnv::new()).is_ok_and(|value| value == Value::from(true));
    let conditions = rule.conditions.as_ref().filter(|_| !rule.lacks_folder.as_deref().is_some_and(is_true));
    let conditions = conditions.and_then(|conditions| settle(conditions, evaluator, redactor));
    let examined = ExplainedRule {
        cited: PolicyLocation::of(rule, &project.sources),
        reason: rule.reason.clone(),
        conditions: conditions.map(|(_, tests)| tests).unwrap_or_default(),
        error: applies.as_ref().err().map(|error| redactor.excerpt(&error.to_string())),
    };
    (applies.ok(), examined)
}

/// An expression's value, and the tests that it has that value because of.
fn settle(expression: &Expr, evaluator: &Evaluator<'_>, redactor: &Redactor) -> Option<(bool, Vec<EvaluatedTest>)> {
    let value_of = |part: &Expr| evaluator.interpret(part, &SlotEnv::new()).ok();
    match condition::shape(expression) {
        ConditionNode::Not(inner) => settle(inner, evaluator, redactor).map(|(value, tests)| (!value, tests)),
        ConditionNode::Joined(sides, settling) => {
            let mut sides: Vec<_> = sides.into_iter().filter_map(|side| settle(side, evaluator, redactor)).collect();
            let value = if sides.iter().any(|(value, _)| *value == settling) { settling } else { !settling };
            sides.retain(|(side, _)| *side == value);
            (!sides.is_empty()).then(|| (value, sides.into_iter().flat_map(|(_, tests)| tests).collect()))
        }
        ConditionNode::Test => {
            let value = value_of(expression)? == Value::from(true);
            let reads = operands(expression).into_iter().filter(|operand| !std::ptr::eq(*operand, expression));
            let reads =
                reads.filter_map(|read| Some((operand_text(read), redactor.excerpt(&value_of(read)?.to_string()))));
            Some((value, vec![EvaluatedTest { text: condition::text(expression), value, reads: reads.collect() }]))
        }
    }
}

/// The whole attribute paths in a test, and `principal` or `resource` where they stand alone.
fn operands(test: &Expr) -> Vec<&Expr> {
    let objects = test.subexpressions().filter_map(|part| match part.expr_kind() {
        ExprKind::GetAttr { expr, .. } | ExprKind::HasAttr { expr, .. } | ExprKind::ExtHasAttr { expr, .. } => {
            Some(expr)
        }
        _ => None,
    });
    let objects: Vec<&Expr> = objects.map(|object| &**object).collect();
    let is_read = |part: &&Expr| match part.expr_kind() {
        ExprKind::GetAttr { attr, .. } => ![CALLED_SERVER, POSSIBLE_GROUPS].contains(&attr.as_str()),
        kind => matches!(kind, ExprKind::Var(Var::Principal | Var::Resource)),
    };
    let is_whole = |part: &&Expr| !objects.iter().any(|object| std::ptr::eq(*object, *part));
    test.subexpressions().filter(is_read).filter(is_whole).collect()
}

/// Each step of `a.b.contains(c)` has the place of the whole, so the text cannot be taken from the file.
fn operand_text(operand: &Expr) -> String {
    match operand.expr_kind() {
        ExprKind::GetAttr { expr, attr } if attr == ABSOLUTE_PATH => operand_text(expr),
        ExprKind::GetAttr { expr, attr } => format!("{}.{attr}", operand_text(expr)),
        _ => operand.to_string(),
    }
}

/// The permits whose scope misses in the fewest parts, and among those the one for the closest resource.
fn out_of_scope(project: &Project, pair: &RequestPair<'_>, action: &Entity) -> Vec<ExplainedRule> {
    let fits =
        |rule: &Rule| [rule.fits_principal(&pair.party), rule.fits_action(action), rule.fits_resource(&pair.resource)];
    let misses = |rule: &Rule| fits(rule).into_iter().filter(|fits| !fits).count();
    let shared_start = |rule: &Rule| {
        let named = rule.resource_scope().get_euid().map_or("", |uid| uid.eid().as_ref());
        let touched = pair.resource.uid().eid().as_ref();
        named.bytes().zip(touched.bytes()).take_while(|(ours, theirs)| ours == theirs).count()
    };
    let mut permits: Vec<_> =
        project.rulebook.rules().iter().filter(|rule| !rule.is_forbid() && (1..3).contains(&misses(rule))).collect();
    permits.sort_by_cached_key(|rule| (misses(rule), !rule.fits_action(action), std::cmp::Reverse(shared_start(rule))));
    let examined = permits.into_iter().take(NEAREST).map(|rule| {
        let parts = [
            (rule.policy.principal_constraint().to_string(), "principal", pair.party.uid()),
            (rule.policy.action_constraint().to_string(), "action", action.uid()),
            (rule.policy.resource_constraint().to_string(), "resource", pair.resource.uid()),
        ];
        let missed = parts.into_iter().zip(fits(rule)).filter(|(_, fits)| !fits);
        let conditions = missed.map(|((text, name, uid), value)| EvaluatedTest {
            text,
            value,
            reads: [(name.to_owned(), uid.to_string())].into(),
        });
        let cited = PolicyLocation::of(rule, &project.sources);
        ExplainedRule { cited, reason: rule.reason.clone(), conditions: conditions.collect(), error: None }
    });
    examined.collect()
}
