//! A policy's conditions, taken apart as their author wrote them.

use std::ops::Range;

use toolgate_core::cedar::{Expr, ExprKind, UnaryOp};

/// A test with no `&&`, `||` or `!` around it.
pub struct Test<'a> {
    pub expression: &'a Expr,
    /// The value that helps the policy to apply.
    pub wanted: bool,
    /// Whether the policy cannot apply without that value.
    pub needed: bool,
}

pub enum Shape<'a> {
    Not(&'a Expr),
    /// Two sides, and the value of one that settles the whole: false for `&&`, true for `||`.
    Joined([&'a Expr; 2], bool),
    Test,
}

/// Cedar rewrites `>`, `!=` and `is … in` with `!` and `&&`. The parts then share the place of the whole.
pub fn shape(expression: &Expr) -> Shape<'_> {
    let is_written = |part: &Expr| place(part) != place(expression) || matches!(part.expr_kind(), ExprKind::And { .. });
    match expression.expr_kind() {
        ExprKind::UnaryApp { op: UnaryOp::Not, arg } if is_written(arg) => Shape::Not(arg),
        ExprKind::And { left, right } if is_written(right) => Shape::Joined([left, right], false),
        ExprKind::Or { left, right } => Shape::Joined([left, right], true),
        _ => Shape::Test,
    }
}

pub fn tests(conditions: &Expr) -> Vec<Test<'_>> {
    let (mut pending, mut found) = (vec![Test { expression: conditions, wanted: true, needed: true }], Vec::new());
    while let Some(test) = pending.pop() {
        match shape(test.expression) {
            Shape::Not(expression) => pending.push(Test { expression, wanted: !test.wanted, ..test }),
            Shape::Joined(sides, settling) => {
                let needed = test.needed && settling != test.wanted;
                pending.extend(sides.into_iter().rev().map(|expression| Test { expression, needed, ..test }));
            }
            Shape::Test => found.push(test),
        }
    }
    found
}

/// Its bytes in its file.
pub fn place(expression: &Expr) -> Option<Range<usize>> {
    expression.source_loc().map(|place| place.start()..place.end())
}

/// As it was written, on one line.
pub fn text(expression: &Expr) -> String {
    let written = expression.source_loc().and_then(|place| place.snippet());
    written.map_or_else(|| expression.to_string(), |text| text.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}
