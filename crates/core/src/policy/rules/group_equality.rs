//! `==` in place of `in` before a group. No party or action is a group, so such a test is never true.

use super::{Rule, set_items};
use crate::cedar::{BinaryOp, EntityUID, Expr, ExprKind, Literal, Var};
use crate::policy::entity_type;

/// A test such as `principal == Group::"staff"` or `[Action::"write"].contains(action)`.
pub struct GroupEquality<'a> {
    subject: &'a Expr,
    group: &'a EntityUID,
}

impl<'a> GroupEquality<'a> {
    pub fn of(test: &'a Expr) -> Option<Self> {
        let ExprKind::BinaryApp { op: BinaryOp::Eq | BinaryOp::Contains, arg1, arg2 } = test.expr_kind() else {
            return None;
        };
        [(arg1, arg2), (arg2, arg1)].into_iter().find_map(|(subject, other)| {
            set_items(other).iter().find_map(|named| match named.expr_kind() {
                ExprKind::Lit(Literal::EntityUID(group)) if is_group_for(subject, group) => {
                    Some(Self { subject, group })
                }
                _ => None,
            })
        })
    }

    /// Whether its subject is `principal` or `action`, and not a member of the context.
    pub(super) fn is_on_a_variable(&self) -> bool {
        matches!(self.subject.expr_kind(), ExprKind::Var(_))
    }

    pub fn message(&self, rule: &Rule) -> String {
        let Self { subject, group } = self;
        format!("`{group}` is a group and never a call's {subject}, so policy `{}` does not hold", rule.id)
    }

    pub fn help(&self) -> String {
        format!("write `{} in {}`", self.subject, self.group)
    }
}

fn is_group_for(subject: &Expr, uid: &EntityUID) -> bool {
    let is_party_group = *uid.entity_type() == entity_type("Group");
    match subject.expr_kind() {
        ExprKind::Var(Var::Principal) => is_party_group,
        ExprKind::Var(Var::Action) => {
            let id: &str = uid.eid().as_ref();
            let is_server_group = id.split_once('/').is_some_and(|(_, tool)| tool == "*");
            uid.is_action() && (is_server_group || ["read", "write", "irreversible", "external"].contains(&id))
        }
        ExprKind::GetAttr { expr, attr } => {
            let is_of_context = matches!(expr.expr_kind(), ExprKind::Var(Var::Context));
            is_party_group && is_of_context && matches!(attr.as_str(), "agent" | "user")
        }
        _ => false,
    }
}
