//! Formulas are Cedar expressions without entities. Folding constants answers most questions without the solver.

use std::collections::HashSet;

use toolgate_core::cedar::{Expr, ExprKind, Literal, Pattern, PatternElem, UnaryOp};

pub(crate) fn yes() -> Expr {
    Expr::val(true)
}

pub(crate) fn no() -> Expr {
    Expr::val(false)
}

pub(crate) fn literal(term: &Expr) -> Option<&Literal> {
    match term.expr_kind() {
        ExprKind::Lit(literal) => Some(literal),
        _ => None,
    }
}

pub(crate) fn text(term: &Expr) -> Option<&str> {
    match literal(term)? {
        Literal::String(text) => Some(text),
        _ => None,
    }
}

pub(crate) fn long(term: &Expr) -> Option<i64> {
    match literal(term)? {
        Literal::Long(number) => Some(*number),
        _ => None,
    }
}

pub(crate) fn is(term: &Expr, value: bool) -> bool {
    literal(term) == Some(&Literal::Bool(value))
}

pub(crate) fn not(term: Expr) -> Expr {
    match term.expr_kind() {
        ExprKind::Lit(Literal::Bool(value)) => Expr::val(!value),
        ExprKind::UnaryApp { op: UnaryOp::Not, arg } => Expr::clone(arg),
        _ => Expr::not(term),
    }
}

pub(crate) fn all(terms: impl IntoIterator<Item = Expr>) -> Expr {
    join(terms, true, Expr::and)
}

pub(crate) fn any(terms: impl IntoIterator<Item = Expr>) -> Expr {
    join(terms, false, Expr::or)
}

/// A balanced tree, since Cedar's passes recurse and a project may have thousands of rules.
fn join(terms: impl IntoIterator<Item = Expr>, neutral: bool, both: fn(Expr, Expr) -> Expr) -> Expr {
    let (mut level, mut seen) = (Vec::new(), HashSet::new());
    for term in terms.into_iter().filter(|term| !is(term, neutral)) {
        if is(&term, !neutral) || seen.contains(&not(term.clone())) {
            return Expr::val(!neutral);
        }
        if seen.insert(term.clone()) {
            level.push(term);
        }
    }
    while level.len() > 1 {
        level = level.chunks(2).filter_map(|pair| pair.iter().cloned().reduce(both)).collect();
    }
    level.pop().unwrap_or_else(|| Expr::val(neutral))
}

/// The formula with other terms in the places that have a replacement. Sets and records are left as they are.
pub(crate) fn replace(term: &Expr, replacement: &dyn Fn(&Expr) -> Option<Expr>) -> Expr {
    let within = |operand: &Expr| replace(operand, replacement);
    replacement(term).unwrap_or_else(|| match term.expr_kind() {
        ExprKind::And { left, right } => Expr::and(within(left), within(right)),
        ExprKind::Or { left, right } => Expr::or(within(left), within(right)),
        ExprKind::UnaryApp { op, arg } => Expr::unary_app(*op, within(arg)),
        ExprKind::BinaryApp { op, arg1, arg2 } => Expr::binary_app(*op, within(arg1), within(arg2)),
        ExprKind::ExtensionFunctionApp { fn_name, args } => {
            Expr::call_extension_fn(fn_name.clone(), args.iter().map(within).collect())
        }
        _ => term.clone(),
    })
}

pub(crate) fn implies(condition: Expr, consequence: Expr) -> Expr {
    any([not(condition), consequence])
}

pub(crate) fn equal(first: &Expr, second: &Expr) -> Expr {
    match (literal(first), literal(second)) {
        _ if first == second => yes(),
        (Some(_), Some(_)) => no(),
        _ => Expr::is_eq(first.clone(), second.clone()),
    }
}

pub(crate) fn equals_text(term: &Expr, text: &str) -> Expr {
    equal(term, &Expr::val(text))
}

pub(crate) fn at_most(first: &Expr, second: &Expr) -> Expr {
    match long(first).zip(long(second)) {
        Some((first, second)) => Expr::val(first <= second),
        None => Expr::lesseq(first.clone(), second.clone()),
    }
}

pub(crate) fn between(term: &Expr, least: i64, most: i64) -> Expr {
    all([at_most(&Expr::val(least), term), at_most(term, &Expr::val(most))])
}

pub(crate) fn like(term: &Expr, pattern: Pattern) -> Expr {
    match text(term) {
        Some(text) => Expr::val(pattern.wildcard_match(text)),
        None => Expr::like(term.clone(), pattern),
    }
}

/// Whether the text is these pieces, with any text between them.
pub(crate) fn has_pieces(term: &Expr, pieces: &[&str]) -> Expr {
    let elements = pieces.iter().flat_map(|piece| [PatternElem::Wildcard].into_iter().chain(characters(piece)));
    like(term, elements.skip(1).collect())
}

pub(crate) fn characters(text: &str) -> impl Iterator<Item = PatternElem> {
    text.chars().map(PatternElem::Char)
}

pub(crate) fn starts_with(term: &Expr, start: &str) -> Expr {
    has_pieces(term, &[start, ""])
}

pub(crate) fn ends_with(term: &Expr, end: &str) -> Expr {
    has_pieces(term, &["", end])
}

pub(crate) fn holds(term: &Expr, part: &str) -> Expr {
    has_pieces(term, &["", part, ""])
}

/// A call of one of Cedar's extension functions.
pub(crate) fn extension(name: &str, arguments: Vec<Expr>) -> Expr {
    // Only Cedar's own names are passed. Were one not to parse, the solver would refuse the formula as ill-typed.
    name.parse().map_or_else(|_| Expr::set([]), |name| Expr::call_extension_fn(name, arguments))
}

pub(crate) fn decimal_at_least(term: &Expr, scaled: i64) -> Expr {
    extension("greaterThanOrEqual", vec![term.clone(), decimal(scaled)])
}

pub(crate) fn decimal_at_most(term: &Expr, scaled: i64) -> Expr {
    extension("lessThanOrEqual", vec![term.clone(), decimal(scaled)])
}

/// Whether the set holds no text but these.
pub(crate) fn is_subset<'a>(set: &Expr, texts: impl IntoIterator<Item = &'a str>) -> Expr {
    let texts: Vec<_> = texts.into_iter().map(Expr::val).collect();
    if texts.is_empty() { Expr::is_empty(set.clone()) } else { Expr::contains_all(Expr::set(texts), set.clone()) }
}

/// A decimal with four places, from its value times 10,000.
pub(crate) fn decimal(scaled: i64) -> Expr {
    let (sign, size) = (if scaled < 0 { "-" } else { "" }, scaled.unsigned_abs());
    extension("decimal", vec![Expr::val(format!("{sign}{}.{:04}", size / 10_000, size % 10_000))])
}
