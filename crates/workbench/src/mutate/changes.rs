//! The mutations of one policy. Each lets more calls through, except for dropping a permit.

use std::ops::Range;
use std::sync::Arc;

use toolgate_core::call::Effect;
use toolgate_core::cedar::{
    ActionConstraint, BinaryOp, Expr, ExprKind, Literal, PrincipalOrResourceConstraint as Constraint,
};
use toolgate_core::policy::rules::Rule;
use toolgate_core::policy::{RequestEntity, Rulebook, SourceFile, entity_type};

use crate::condition::{self, AtomicTest};

/// Each change in words, with the rule that it leaves.
pub(crate) fn of(rule: &Rule, rulebook: &Rulebook, parties: Option<&[RequestEntity]>) -> Vec<(String, Option<Rule>)> {
    let tests = rule.policy.non_scope_constraints().map(condition::tests).unwrap_or_default();
    let in_tests = tests.iter().flat_map(|test| [fixed(rule, test), shifted(rule, test)]).flatten();
    let loosened = in_scope(rule, rulebook, parties).into_iter().chain(in_tests).filter_map(|(change, text)| {
        let mutant = Rule::parse_all(&[SourceFile { path: "".into(), name: String::new(), text }]).0.pop()?;
        Some((
            change,
            Some(Rule { id: rule.id.clone(), reason: rule.reason.clone(), masks: rule.masks.clone(), ..mutant }),
        ))
    });
    let unmasked = rule.masks.iter().map(|mask| {
        let masks = rule.masks.iter().filter(|other| other.as_str() != mask.as_str()).cloned().collect();
        (format!("the mask `{}` left out", mask.as_str()), Some(Rule { masks, ..rule.clone() }))
    });
    std::iter::once(("dropped".to_owned(), None)).chain(loosened).chain(unmasked).collect()
}

/// A change to a policy: its description, and the policy's text after it.
type PolicyEdit = (String, String);

/// Leaves out a widening that no call could reach, since no vector could notice it.
fn in_scope(rule: &Rule, rulebook: &Rulebook, parties: Option<&[RequestEntity]>) -> Vec<PolicyEdit> {
    let policy = &rule.policy;
    let scope = [
        policy.principal_constraint().to_string(),
        policy.action_constraint().to_string(),
        policy.resource_constraint().to_string(),
    ];
    let edit = |part: usize, new: &str, change: String| {
        let parts = scope.iter().enumerate().map(|(position, old)| if position == part { new } else { old });
        let conditions = policy.non_scope_constraints().map(|tests| format!("when {{ {tests} }}")).unwrap_or_default();
        (change, format!("{} ({}) {conditions};", policy.effect(), parts.collect::<Vec<_>>().join(", ")))
    };
    let [principal, action, resource] = &scope;
    let mut edits = Vec::new();
    if rule.is_forbid() {
        let listed: Vec<_> = policy.action_constraint().iter_euids().map(ToString::to_string).collect();
        for left_out in listed.iter().filter(|_| listed.len() > 1) {
            let rest: Vec<_> = listed.iter().filter(|other| *other != left_out).map(String::as_str).collect();
            edits.push(edit(1, &format!("action in [{}]", rest.join(", ")), format!("`{left_out}` left out")));
        }
        return edits;
    }
    let leaves_out_a_party = parties.is_none_or(|parties| parties.iter().any(|party| !rule.fits_principal(party)));
    if *rule.principal_scope() != Constraint::Any && leaves_out_a_party {
        edits.push(edit(0, "principal", format!("`{principal}` widened to anyone")));
    }
    let reachable = |tool: &&Arc<toolgate_core::catalog::Action>| {
        let may_run = |effect: &Effect| *effect == Effect::Read || rulebook.config().allow_writes;
        let mut entities =
            tool.effects().filter(may_run).filter_map(|effect| rulebook.directory().action(tool, effect));
        let fits = |name: &&str| rule.may_fit_resource_type(&entity_type(name), |_| false);
        entities.any(|entity| !rule.fits_action(entity)) && tool.resource_types().iter().any(fits)
    };
    // Conditions on one tool's arguments would not be valid for others.
    if *policy.action_constraint() != ActionConstraint::Any
        && !rule.reads.needs(&["input"])
        && rulebook.catalog().actions().any(|tool| tool.definition.is_some() && reachable(&tool))
    {
        edits.push(edit(1, "action", format!("`{action}` widened to any action")));
    }
    let named_type = rule.resource_scope().get_euid().map(|uid| uid.entity_type());
    if named_type.is_some_and(|named| *named != entity_type("Server") && !rule.covers_resource_type(named)) {
        edits.push(edit(2, "resource", format!("`{resource}` widened to any resource")));
    }
    edits
}

/// The test replaced by the constant that lets more through.
fn fixed(rule: &Rule, test: &AtomicTest<'_>) -> Option<PolicyEdit> {
    // Without its `has`, a policy errs and so still denies. Without a test that it needs, a forbid is as good as dropped.
    let kind = test.expression.expr_kind();
    let is_idle = matches!(kind, ExprKind::HasAttr { .. } | ExprKind::ExtHasAttr { .. } | ExprKind::Lit(_));
    if is_idle || (rule.is_forbid() && test.needed) {
        return None;
    }
    let value = test.wanted != rule.is_forbid();
    let change = format!("`{}` made always {value}", condition::text(test.expression));
    Some((change, replaced(rule, condition::place(test.expression)?, &value.to_string())?))
}

/// A numeric limit moved by one.
fn shifted(rule: &Rule, test: &AtomicTest<'_>) -> Option<PolicyEdit> {
    let (comparison, negated) = match test.expression.expr_kind() {
        ExprKind::UnaryApp { arg, .. } => (&**arg, true),
        _ => (test.expression, false),
    };
    let (low, high): (&Expr, &Expr) = match comparison.expr_kind() {
        ExprKind::BinaryApp { op: BinaryOp::Less | BinaryOp::LessEq, arg1, arg2 } => (arg1, arg2),
        ExprKind::ExtensionFunctionApp { fn_name, args } => match (fn_name.to_string(), args.as_slice()) {
            (name, [low, high]) if name.starts_with("lessThan") => (low, high),
            (name, [high, low]) if name.starts_with("greaterThan") => (low, high),
            _ => return None,
        },
        _ => return None,
    };
    let step = if (test.wanted != rule.is_forbid()) != negated { 1 } else { -1 };
    let (limit, new) =
        [(high, step), (low, -step)].into_iter().find_map(|(side, step)| Some((side, moved(side, step)?)))?;
    let change = format!("the limit in `{}` moved to {new}", condition::text(test.expression));
    Some((change, replaced(rule, condition::place(limit)?, &new)?))
}

fn moved(limit: &Expr, step: i64) -> Option<String> {
    match limit.expr_kind() {
        ExprKind::Lit(Literal::Long(value)) => Some(value.checked_add(step)?.to_string()),
        ExprKind::ExtensionFunctionApp { fn_name, args } if fn_name.to_string() == "decimal" => {
            let ExprKind::Lit(Literal::String(text)) = args.first()?.expr_kind() else { return None };
            let (whole, fraction) = text.split_once('.')?;
            let scaled = format!("{whole}{fraction:0<4}").parse::<i64>().ok()?.checked_add(step * 10_000)?;
            let (sign, size, places) = (if scaled < 0 { "-" } else { "" }, scaled.unsigned_abs(), fraction.len());
            Some(format!("decimal(\"{sign}{}.{:.places$}\")", size / 10_000, format!("{:04}", size % 10_000)))
        }
        _ => None,
    }
}

fn replaced(rule: &Rule, bytes: Range<usize>, new: &str) -> Option<String> {
    let (text, start) = (rule.text(), rule.policy.loc()?.start());
    Some(format!("{}{new}{}", text.get(..bytes.start.checked_sub(start)?)?, text.get(bytes.end.checked_sub(start)?..)?))
}
