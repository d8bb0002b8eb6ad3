//! Texts that a member of the context never is, such as the origin `"usr"`. A test for one would switch a forbid off.

use super::{Rule, at, compared_values, set_items};
use crate::call::ValueOrigin;
use crate::catalog::quoted;
use crate::cedar::{Expr, ExprKind, Literal, Var};
use crate::config::FileError;
use crate::policy::{EntityStore, SourceFile};
use crate::sql::{NO_ACCESS, SqlAccess};

pub(crate) fn impossible_member_values(
    rules: &[Rule],
    files: &[SourceFile],
    directory: &EntityStore,
) -> Vec<FileError> {
    let accesses = SqlAccess::ALL.map(SqlAccess::as_str).into_iter().chain([NO_ACCESS]).collect();
    let members: [(_, Vec<_>); 2] =
        [("origin", ValueOrigin::ALL.map(ValueOrigin::as_str).into()), ("access", accesses)];
    let mut faults = Vec::new();
    for (member, possible) in members {
        let help = format!("it is one of {}", possible.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", "));
        for rule in rules.iter().filter(|rule| rule.reads.needs(&[member])) {
            let Some(file) = files.get(rule.file) else { continue };
            let tests = rule.policy.non_scope_constraints().into_iter().flat_map(Expr::subexpressions);
            for place in tests.flat_map(|test| compared_with(member, test)) {
                let is_wrong =
                    |value: &Literal| matches!(value, Literal::String(text) if !possible.contains(&text.as_str()));
                for value in compared_values(place, directory).into_iter().filter(is_wrong) {
                    let message = format!("in policy `{}`, `context.{member}` is never {value}", rule.id);
                    faults.push(
                        at(file, place.source_loc().or(rule.policy.loc()), message).with_help(Some(help.clone())),
                    );
                }
            }
        }
    }
    faults
}

/// The other side of an operator that has this member of the context on one, item by item if it is a set.
pub fn compared_with<'a>(member: &str, test: &'a Expr) -> &'a [Expr] {
    let is_member = |part: &Expr| {
        matches!(part.expr_kind(), ExprKind::GetAttr { expr, attr }
            if attr == member && matches!(expr.expr_kind(), ExprKind::Var(Var::Context)))
    };
    match test.expr_kind() {
        ExprKind::BinaryApp { arg1, arg2, .. } if set_items(arg1).iter().any(is_member) => set_items(arg2),
        ExprKind::BinaryApp { arg1, arg2, .. } if set_items(arg2).iter().any(is_member) => set_items(arg1),
        _ => &[],
    }
}
