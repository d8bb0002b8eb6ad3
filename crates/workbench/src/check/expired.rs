//! Finds rules whose dates have all passed.

use jiff::Timestamp;
use jiff::civil::Date;
use toolgate_core::cedar::{BinaryOp, Expr, ExprKind, Literal};
use toolgate_core::policy::local_time::{local_member, matches_a_date_from, parse_date};
use toolgate_core::policy::rules::{compared_values, context_value_path, set_items};
use toolgate_core::policy::{EntityStore, Rulebook, Sources};

use super::{CheckFinding, Severity, fault_in};
use crate::condition;

pub(crate) fn findings(rulebook: &Rulebook, sources: &Sources, now: Timestamp) -> Vec<CheckFinding> {
    let today = rulebook.config().timezone.0.to_datetime(now).date();
    let future = RemainingTime { now, today, directory: rulebook.directory() };
    let rules = rulebook.rules().iter().chain(rulebook.log_only()).filter(|rule| rule.reads.needs_the_time());
    let expired = rules.filter(|rule| {
        let conditions = rule.policy.non_scope_constraints();
        conditions.and_then(|it| condition::settled_value(it, &|test| future.value_of(test))) == Some(false)
    });
    let findings = expired.map(|rule| {
        let verb = if rule.is_forbid() { "forbids" } else { "permits" };
        let message = format!("the dates of policy `{}` have all passed, so it {verb} nothing any more", rule.id);
        let fault = fault_in(rule, None, sources, message);
        let fault = fault.with_help(Some("give it later dates, or delete it".to_owned()));
        CheckFinding { severity: Severity::Warning, kind: "expired", fault }
    });
    findings.collect()
}

/// The present and all later times.
struct RemainingTime<'a> {
    now: Timestamp,
    today: Date,
    directory: &'a EntityStore,
}

impl RemainingTime<'_> {
    /// The value that a test of the time has from now on, if it can no longer change.
    fn value_of(&self, test: &Expr) -> Option<bool> {
        match test.expr_kind() {
            ExprKind::Like { expr, pattern } if is_local_date(expr) => {
                (!matches_a_date_from(pattern, self.today)).then_some(false)
            }
            ExprKind::BinaryApp { op: BinaryOp::Less | BinaryOp::LessEq, arg1, arg2 } => {
                let is_past = |clock, other| self.has_passed(clock, other);
                is_past(arg1, arg2).then_some(false).or(is_past(arg2, arg1).then_some(true))
            }
            ExprKind::BinaryApp { op: BinaryOp::Eq | BinaryOp::Contains | BinaryOp::ContainsAny, arg1, arg2 } => {
                let are_past = |clock: &Expr, others: &Expr| match (set_items(clock), set_items(others)) {
                    ([clock], others @ [_, ..]) => others.iter().all(|other| self.has_passed(clock, other)),
                    _ => false,
                };
                (are_past(arg1, arg2) || are_past(arg2, arg1)).then_some(false)
            }
            _ => None,
        }
    }

    /// Whether `clock` reads the time, and is already past every value that `other` can have.
    fn has_passed(&self, clock: &Expr, other: &Expr) -> bool {
        if is_local_date(clock) {
            let is_past = |value: &Literal| match value {
                Literal::String(text) => parse_date(text).is_some_and(|date| date < self.today),
                _ => false,
            };
            let values = compared_values(other, self.directory);
            return !values.is_empty() && values.iter().all(is_past);
        }
        let present = match condition::only_operand_of("toDate", clock) {
            Some(operand) if is_now(operand) => self.now.as_millisecond() / 86_400_000 * 86_400_000,
            _ if is_now(clock) => self.now.as_millisecond(),
            _ => return false,
        };
        condition::datetime_literal(other).is_some_and(|time| time.as_millisecond() < present)
    }
}

fn is_local_date(expression: &Expr) -> bool {
    local_member(expression).is_some_and(|member| member == "date")
}

fn is_now(expression: &Expr) -> bool {
    context_value_path(expression).is_some_and(|path| path == ["now"])
}
