//! Values that `context.local` never has, such as the weekday `"Monday"`. A test for one would switch a forbid off.

use jiff::civil::Date;

use super::{Rule, at};
use crate::catalog::quoted;
use crate::cedar::{BinaryOp, Expr, ExprKind, Literal, PartialValue, Pattern, Value, ValueKind, Var};
use crate::config::FileError;
use crate::policy::local_time::{FIRST_YEAR, WEEKDAYS, local_member, matches_a_date_from, parse_date};
use crate::policy::{EntityStore, SourceFile};
use crate::text::{excerpt, nearest};

pub(crate) fn impossible_local_values(rules: &[Rule], files: &[SourceFile], directory: &EntityStore) -> Vec<FileError> {
    let mut faults = Vec::new();
    for rule in rules.iter().filter(|rule| rule.reads.needs(&["local"])) {
        let Some(file) = files.get(rule.file) else { continue };
        for test in rule.policy.non_scope_constraints().into_iter().flat_map(Expr::subexpressions) {
            for LocalMistake { place, member, cause, near } in mistakes_in(test, directory) {
                let message = format!("in policy `{}`, `context.local.{member}` {cause}", rule.id);
                let help = near.map_or_else(|| form_of(&member), |near| format!("did you mean `{}`?", quoted(near)));
                faults.push(at(file, place.source_loc().or(rule.policy.loc()), message).with_help(Some(help)));
            }
        }
    }
    faults
}

/// A value that a member of `context.local` is compared with in vain.
struct LocalMistake<'a> {
    place: &'a Expr,
    member: String,
    cause: String,
    near: Option<&'static str>,
}

fn mistakes_in<'a>(test: &'a Expr, directory: &EntityStore) -> Vec<LocalMistake<'a>> {
    let mut mistakes = Vec::new();
    match test.expr_kind() {
        ExprKind::Like { expr, pattern } => {
            if let Some(member) = local_member(expr).filter(|member| !can_match(member, pattern)) {
                let cause = format!("never matches \"{}\"", excerpt(&pattern.to_string()));
                mistakes.push(LocalMistake { place: test, member, cause, near: None });
            }
        }
        ExprKind::BinaryApp { op, arg1, arg2 } if !matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) => {
            let is_bound = matches!(op, BinaryOp::Less | BinaryOp::LessEq);
            for (side, other) in [(arg1, arg2), (arg2, arg1)] {
                let Some(member) = set_items(side).iter().find_map(local_member) else { continue };
                for place in set_items(other) {
                    let wrong = compared_values(place, directory).into_iter();
                    mistakes.extend(wrong.filter(|value| !can_be(&member, value, is_bound)).map(|value| {
                        LocalMistake {
                            place,
                            member: member.clone(),
                            cause: format!("is never {}", excerpt(&value.to_string())),
                            near: nearest_weekday(&value).filter(|_| member == "weekday"),
                        }
                    }));
                }
            }
        }
        _ => {}
    }
    mistakes
}

/// The items of a set that is written out. Any other expression is its own one item.
pub fn set_items(expression: &Expr) -> &[Expr] {
    match expression.expr_kind() {
        ExprKind::Set(items) => items.as_slice(),
        _ => std::slice::from_ref(expression),
    }
}

/// A literal, or all that `entities.json` has in an attribute such as `Calendar::"berlin".holidays`.
pub fn compared_values(expression: &Expr, directory: &EntityStore) -> Vec<Literal> {
    let (holder, name) = match expression.expr_kind() {
        ExprKind::Lit(literal) => return vec![literal.clone()],
        ExprKind::GetAttr { expr, attr } => (expr.expr_kind(), attr),
        _ => return Vec::new(),
    };
    let holders = directory.stored().filter(|entity| match holder {
        ExprKind::Lit(Literal::EntityUID(uid)) => entity.uid() == &**uid,
        other => matches!(other, ExprKind::Var(Var::Principal | Var::Resource)),
    });
    let literal = |value: &Value| match value.value_kind() {
        ValueKind::Lit(literal) => Some(literal.clone()),
        _ => None,
    };
    let mut values = Vec::new();
    for entity in holders {
        let Some(PartialValue::Value(value)) = entity.get(name) else { continue };
        match value.value_kind() {
            ValueKind::Set(items) => values.extend(items.iter().filter_map(literal)),
            _ => values.extend(literal(value)),
        }
    }
    values
}

/// A bound may be one past the last value, as in `hour < 24`.
fn can_be(member: &str, value: &Literal, is_bound: bool) -> bool {
    match (member, value) {
        ("weekday", Literal::String(text)) => WEEKDAYS.contains(&text.as_str()),
        ("date", Literal::String(text)) => parse_date(text).is_some(),
        ("hour", Literal::Long(hour)) => (0..24 + i64::from(is_bound)).contains(hour),
        ("minute", Literal::Long(minute)) => (0..60 + i64::from(is_bound)).contains(minute),
        // Cedar's validator reports a wrong type.
        _ => true,
    }
}

fn can_match(member: &str, pattern: &Pattern) -> bool {
    match member {
        "weekday" => WEEKDAYS.iter().any(|weekday| pattern.wildcard_match(weekday)),
        "date" => Date::new(FIRST_YEAR, 1, 1).is_ok_and(|first| matches_a_date_from(pattern, first)),
        _ => true,
    }
}

fn nearest_weekday(value: &Literal) -> Option<&'static str> {
    let Literal::String(text) = value else { return None };
    let text = text.to_lowercase();
    WEEKDAYS.into_iter().find(|weekday| text.starts_with(weekday)).or_else(|| nearest(&text, WEEKDAYS))
}

fn form_of(member: &str) -> String {
    match member {
        "weekday" => format!("the weekdays are {}", WEEKDAYS.map(quoted).join(", ")),
        "date" => "a date is a day of the calendar, written as \"2027-01-04\"".to_owned(),
        "hour" => "the hour is from 0 to 23".to_owned(),
        _ => "the minute is from 0 to 59".to_owned(),
    }
}
