//! A policy's conditions, taken apart as their author wrote them.

use std::ops::Range;

use toolgate_core::cedar::{Expr, ExprKind, UnaryOp};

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

/// The expression's byte range in its file.
pub(crate) fn place(expression: &Expr) -> Option<Range<usize>> {
    expression.source_loc().map(|place| place.start()..place.end())
}

/// The expression's source text, on one line.
pub(crate) fn text(expression: &Expr) -> String {
    let written = expression.source_loc().and_then(|place| place.snippet());
    written.map_or_else(|| expression.to_string(), |text| text.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}
