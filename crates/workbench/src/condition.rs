//! A policy's conditions, taken apart as their author wrote them.

use std::ops::Range;

use jiff::Timestamp;
use toolgate_core::cedar::{Expr, ExprKind, Literal, UnaryOp};

/// One test in a policy's conditions, without the `&&`, `||` or `!` around it.
pub(crate) struct AtomicTest<'a> {
    pub expression: &'a Expr,
    /// The value that helps the policy to apply.
    pub wanted: bool,
    /// Whether the policy cannot apply without that value.
    pub needed: bool,
}

/// The top level of a condition: a negation, an `&&` or `||`, or an atomic test.
pub(crate) enum ConditionNode<'a> {
    Not(&'a Expr),
    /// Two sides, and the value of one that settles the whole: false for `&&`, true for `||`.
    Joined([&'a Expr; 2], bool),
    Test,
}

/// Cedar rewrites `>`, `!=` and `is … in` with `!` and `&&`. The parts then share the place of the whole.
pub(crate) fn shape(expression: &Expr) -> ConditionNode<'_> {
    let is_written = |part: &Expr| place(part) != place(expression) || matches!(part.expr_kind(), ExprKind::And { .. });
    match expression.expr_kind() {
        ExprKind::UnaryApp { op: UnaryOp::Not, arg } if is_written(arg) => ConditionNode::Not(arg),
        ExprKind::And { left, right } if is_written(right) => ConditionNode::Joined([left, right], false),
        ExprKind::Or { left, right } => ConditionNode::Joined([left, right], true),
        _ => ConditionNode::Test,
    }
}

pub(crate) fn tests(conditions: &Expr) -> Vec<AtomicTest<'_>> {
    let (mut pending, mut found) =
        (vec![AtomicTest { expression: conditions, wanted: true, needed: true }], Vec::new());
    while let Some(test) = pending.pop() {
        match shape(test.expression) {
            ConditionNode::Not(expression) => pending.push(AtomicTest { expression, wanted: !test.wanted, ..test }),
            ConditionNode::Joined(sides, settling) => {
                let needed = test.needed && settling != test.wanted;
                pending.extend(sides.into_iter().rev().map(|expression| AtomicTest { expression, needed, ..test }));
            }
            ConditionNode::Test => found.push(test),
        }
    }
    found
}

/// The value of a condition, if that follows from those of its tests for which `known` has one.
pub(crate) fn settled_value(condition: &Expr, known: &dyn Fn(&Expr) -> Option<bool>) -> Option<bool> {
    let of = |part: &Expr| settled_value(part, known);
    match condition.expr_kind() {
        ExprKind::Lit(Literal::Bool(value)) => Some(*value),
        ExprKind::UnaryApp { op: UnaryOp::Not, arg } => of(arg).map(|value| !value),
        ExprKind::And { left, right } => joined([of(left), of(right)], false),
        ExprKind::Or { left, right } => joined([of(left), of(right)], true),
        ExprKind::If { test_expr, then_expr, else_expr } => match of(test_expr) {
            Some(holds) => of(if holds { then_expr } else { else_expr }),
            None => of(then_expr).filter(|then| Some(*then) == of(else_expr)),
        },
        _ => known(condition),
    }
}

/// `||` when `settling` is true, and `&&` when it is false, of values that may be unknown.
pub(crate) fn joined(values: impl IntoIterator<Item = Option<bool>>, settling: bool) -> Option<bool> {
    let values: Vec<_> = values.into_iter().collect();
    if values.contains(&Some(settling)) { Some(settling) } else { (!values.contains(&None)).then_some(!settling) }
}

/// The `x` in `function(x)` or `x.function()`.
pub(crate) fn only_operand_of<'a>(function: &str, expression: &'a Expr) -> Option<&'a Expr> {
    let ExprKind::ExtensionFunctionApp { fn_name, args } = expression.expr_kind() else { return None };
    args.first().filter(|_| args.len() == 1 && fn_name.to_string() == function)
}

/// The time in `datetime("…")`. A date alone stands for its start in UTC.
pub(crate) fn datetime_literal(expression: &Expr) -> Option<Timestamp> {
    let ExprKind::Lit(Literal::String(text)) = only_operand_of("datetime", expression)?.expr_kind() else {
        return None;
    };
    text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok()
}

/// The expression's byte range in its file.
pub(crate) fn place(expression: &Expr) -> Option<Range<usize>> {
    expression.source_loc().map(|place| place.start()..place.end())
}

/// The expression's source text, on one line.
pub(crate) fn text(expression: &Expr) -> String {
    let written = expression.source_loc().and_then(|place| place.snippet());
    written.map_or_else(|| expression.to_string(), |text| text.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}
