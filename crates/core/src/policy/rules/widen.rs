//! Tests that match more when they count against the caller: in a forbid, and in a permit's `unless`.
//!
//! There a resource also stands for its call's server, and a party whose groups are unknown is in every group that its
//! token could have named. `SERVER/*` also holds that server's resources and prompts. A test that would help the caller
//! is left as it was written, so no policy permits more.

use std::sync::Arc;

use super::entity_literals;
use super::playbook_member::with_playbook_presence;
use super::portable::with_resolved_paths;
use super::scope::{is_forbid_on_servers, is_server, readings_beside};
use crate::cedar::{BinaryOp, BuildExpr as _, Effect, Expr, ExprBuilder, ExprKind, Policy, UnaryOp, Var};

/// The member of the context that holds the call's server. No schema declares it, so no policy can read it.
pub const CALLED_SERVER: &str = "called server";
/// The attribute of a party whose groups are unknown. It names an entity that is in all of its possible groups.
pub const POSSIBLE_GROUPS: &str = "possible groups";

/// The conditions as they are judged. Each part keeps the place of the part that was written.
pub(super) fn conditions(policy: &Policy) -> Option<Arc<Expr>> {
    let mut widened = bound(policy.non_scope_constraints()?, policy.effect() == Effect::Forbid);
    if is_forbid_on_servers(policy) {
        widened = with_server_attributes(&widened, &policy.resource_constraint().as_expr());
    }
    Some(Arc::new(with_playbook_presence(with_resolved_paths(widened))))
}

/// Each test of a policy, in its scope or its conditions, whose truth counts against the caller.
pub fn tests_against_caller(policy: &Policy) -> Vec<&Expr> {
    tests_towards(policy.condition_ref(), policy.effect() == Effect::Forbid)
}

/// Each test whose truth helps a condition to have this value.
fn tests_towards(condition: &Expr, value: bool) -> Vec<&Expr> {
    let (mut pending, mut found) = (vec![(condition, value)], Vec::new());
    while let Some((part, is_against)) = pending.pop() {
        match part.expr_kind() {
            ExprKind::And { left, right } | ExprKind::Or { left, right } => {
                pending.extend([(&**left, is_against), (&**right, is_against)]);
            }
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => pending.push((arg, !is_against)),
            ExprKind::If { test_expr, then_expr, else_expr } => {
                found.push(&**test_expr);
                pending.extend([(&**then_expr, is_against), (&**else_expr, is_against)]);
            }
            _ if is_against => found.push(part),
            _ => {}
        }
    }
    found
}

/// With `upper`, a condition that is true if either reading makes it true. Otherwise, one that needs both to.
pub(super) fn bound(condition: &Expr, upper: bool) -> Expr {
    let either = |first: Expr, second: Expr| match upper {
        true => at(condition, Expr::ite(first, Expr::val(true), second)),
        false => at(condition, Expr::ite(first, second, Expr::val(false))),
    };
    if let Some(also) = wider_test(condition) {
        return if upper { either(condition.clone(), also) } else { condition.clone() };
    }
    match condition.expr_kind() {
        ExprKind::And { left, right } if upper && requires_a_server(left) && picks_the_resource(right) => {
            either(map_operands(condition, &|side| bound(side, true)), bound(&on_server(condition), true))
        }
        ExprKind::And { .. } | ExprKind::Or { .. } => map_operands(condition, &|side| bound(side, upper)),
        ExprKind::UnaryApp { op: UnaryOp::Not, .. } => map_operands(condition, &|inner| bound(inner, !upper)),
        ExprKind::If { test_expr, then_expr, else_expr } => {
            let (then, mut otherwise) = (bound(then_expr, upper), bound(else_expr, upper));
            if has_wider_test(test_expr) {
                otherwise = Expr::ite(bound(test_expr, true), either(then.clone(), otherwise.clone()), otherwise);
            }
            at(condition, Expr::ite(bound(test_expr, false), then, otherwise))
        }
        // As in `amount > (if principal in Group::"juniors" then 50 else 500)`.
        _ if has_wider_test(condition) => either(condition.clone(), widen_all(condition)),
        _ => condition.clone(),
    }
}

fn requires_a_server(condition: &Expr) -> bool {
    match condition.expr_kind() {
        ExprKind::Is { expr, entity_type } => is_resource(expr) && is_server(entity_type),
        ExprKind::And { left, right } => requires_a_server(left) || requires_a_server(right),
        _ => false,
    }
}

/// Whether a condition says which resource it means, by an attribute or by naming it.
pub(super) fn picks_the_resource(condition: &Expr) -> bool {
    let reads_attribute = |part: &Expr| matches!(part.expr_kind(), ExprKind::GetAttr { expr, .. } if is_resource(expr));
    let names_it = |test: &Expr| matches!(test.expr_kind(), ExprKind::BinaryApp { arg1, arg2, .. } if holds_resource(arg1) || holds_resource(arg2));
    condition.subexpressions().any(reads_attribute) || tests_towards(condition, true).into_iter().any(names_it)
}

fn has_wider_test(expression: &Expr) -> bool {
    expression.subexpressions().any(|part| wider_test(part).is_some())
}

fn widen_all(expression: &Expr) -> Expr {
    match wider_test(expression) {
        Some(also) => Expr::or(expression.clone(), also),
        None => map_operands(expression, &widen_all),
    }
}

/// For a test of what an entity is or is in, the further way in which it can be true.
fn wider_test(test: &Expr) -> Option<Expr> {
    use BinaryOp::{Contains, ContainsAll, ContainsAny, Eq, In};
    match test.expr_kind() {
        ExprKind::BinaryApp { op: In, arg1, arg2 } => match arg1.expr_kind() {
            ExprKind::Var(Var::Resource) => Some(Expr::is_in(server(), Expr::clone(arg2))),
            ExprKind::Var(Var::Action) => {
                let readings: Vec<_> = entity_literals(arg2).flat_map(|(group, _)| readings_beside(group)).collect();
                let is_wider = !readings.is_empty();
                is_wider.then(|| Expr::is_in(Expr::clone(arg1), Expr::set(readings.into_iter().map(Expr::val))))
            }
            _ => {
                let possible = Expr::get_attr(Expr::clone(arg1), POSSIBLE_GROUPS.into());
                let is_unknown = Expr::has_attr(Expr::clone(arg1), POSSIBLE_GROUPS.into());
                Some(Expr::and(is_unknown, Expr::is_in(possible, Expr::clone(arg2))))
            }
        },
        ExprKind::BinaryApp { op: Eq | Contains | ContainsAny | ContainsAll, arg1, arg2 } => {
            (holds_resource(arg1) || holds_resource(arg2)).then(|| on_server(test))
        }
        _ => None,
    }
}

/// Whether it is `resource`, or a set that is written with it.
fn holds_resource(operand: &Expr) -> bool {
    is_resource(operand) || matches!(operand.expr_kind(), ExprKind::Set(items) if items.iter().any(is_resource))
}

/// The expression with the call's server in place of `resource`.
fn on_server(expression: &Expr) -> Expr {
    if is_resource(expression) { server() } else { map_operands(expression, &on_server) }
}

/// Where a forbid's scope fits only through the server, `resource.frozen` reads the server's attribute.
fn with_server_attributes(expression: &Expr, scope: &Expr) -> Expr {
    match expression.expr_kind() {
        ExprKind::GetAttr { expr, attr } | ExprKind::HasAttr { expr, attr } if is_resource(expr) => {
            let is_server_s = Expr::and(Expr::not(scope.clone()), Expr::has_attr(server(), attr.clone()));
            at(expression, Expr::ite(is_server_s, on_server(expression), expression.clone()))
        }
        _ => map_operands(expression, &|operand| with_server_attributes(operand, scope)),
    }
}

pub(super) fn is_resource(expression: &Expr) -> bool {
    matches!(expression.expr_kind(), ExprKind::Var(Var::Resource))
}

fn server() -> Expr {
    Expr::get_attr(Expr::var(Var::Context), CALLED_SERVER.into())
}

pub(super) fn at(written: &Expr, replacement: Expr) -> Expr {
    replacement.with_maybe_source_loc(written.source_loc().cloned())
}

pub(super) fn map_operands(expression: &Expr, map: &dyn Fn(&Expr) -> Expr) -> Expr {
    let (mut kind, replace) =
        (expression.expr_kind().clone(), |operand: &mut Arc<Expr>| *operand = map(operand).into());
    match &mut kind {
        ExprKind::If { test_expr, then_expr, else_expr } => {
            replace(test_expr);
            replace(then_expr);
            replace(else_expr);
        }
        ExprKind::And { left, right }
        | ExprKind::Or { left, right }
        | ExprKind::BinaryApp { arg1: left, arg2: right, .. } => {
            replace(left);
            replace(right);
        }
        ExprKind::UnaryApp { arg: expr, .. }
        | ExprKind::GetAttr { expr, .. }
        | ExprKind::HasAttr { expr, .. }
        | ExprKind::ExtHasAttr { expr, .. }
        | ExprKind::Like { expr, .. }
        | ExprKind::Is { expr, .. } => replace(expr),
        ExprKind::ExtensionFunctionApp { args: items, .. } | ExprKind::Set(items) => {
            *items = Arc::new(items.iter().map(map).collect());
        }
        ExprKind::Record(members) => {
            *members = Arc::new(members.iter().map(|(name, value)| (name.clone(), map(value))).collect());
        }
        _ => {}
    }
    ExprBuilder::<()>::new().with_same_source_loc(expression).with_expr_kind(kind)
}
