//! `context.playbook`, which is empty for a call that is no step. So a rule can compare it without `has`.

use super::widen::map_operands;
use super::{Rule, at, compared_values, context_value_path, set_items};
use crate::catalog::{Catalog, quoted};
use crate::cedar::{BinaryOp, Expr, ExprKind, Literal, Var};
use crate::config::FileError;
use crate::policy::{EntityStore, SourceFile};
use crate::text::{excerpt, nearest};

const MEMBER: &str = "playbook";

/// The conditions, with `context has playbook` true only inside one. As written it would always be true.
pub(super) fn with_playbook_presence(conditions: Expr) -> Expr {
    if conditions.subexpressions().any(is_presence_test) { replaced(&conditions) } else { conditions }
}

fn is_presence_test(test: &Expr) -> bool {
    matches!(test.expr_kind(), ExprKind::HasAttr { expr, attr }
        if attr == MEMBER && matches!(expr.expr_kind(), ExprKind::Var(Var::Context)))
}

fn replaced(expression: &Expr) -> Expr {
    if !is_presence_test(expression) {
        return map_operands(expression, &replaced);
    }
    let is_outside = Expr::is_eq(Expr::get_attr(Expr::var(Var::Context), MEMBER.into()), Expr::val(""));
    Expr::not(is_outside).with_maybe_source_loc(expression.source_loc().cloned())
}

/// Comparisons with a name that no playbook has. One would switch a forbid off.
pub(crate) fn unknown_playbooks(
    rules: &[Rule],
    files: &[SourceFile],
    catalog: &Catalog,
    directory: &EntityStore,
) -> Vec<FileError> {
    let known = || catalog.actions().filter(|action| action.is_playbook).map(|action| action.id.as_str());
    let is_member = |part: &Expr| context_value_path(part).is_some_and(|path| path == [MEMBER]);
    let mut faults = Vec::new();
    for rule in rules.iter().filter(|rule| rule.reads.needs(&[MEMBER])) {
        let Some(file) = files.get(rule.file) else { continue };
        for test in rule.policy.non_scope_constraints().into_iter().flat_map(Expr::subexpressions) {
            let ExprKind::BinaryApp { op: BinaryOp::Eq | BinaryOp::Contains, arg1, arg2 } = test.expr_kind() else {
                continue;
            };
            let others = [(arg1, arg2), (arg2, arg1)].into_iter().filter(|(side, _)| is_member(side));
            for place in others.flat_map(|(_, other)| set_items(other)) {
                for value in compared_values(place, directory) {
                    let Literal::String(name) = value else { continue };
                    if name.is_empty() || known().any(|id| id == name) {
                        continue;
                    }
                    let message = format!("in policy `{}`, there is no playbook `{}`", rule.id, excerpt(&name));
                    let help = match nearest(&name, known()) {
                        Some(near) => format!("did you mean `{}`?", quoted(near)),
                        None => "`context.playbook` is SERVER/NAME, or \"\" outside a playbook".to_owned(),
                    };
                    faults.push(at(file, place.source_loc().or(rule.policy.loc()), message).with_help(Some(help)));
                }
            }
        }
    }
    faults
}
