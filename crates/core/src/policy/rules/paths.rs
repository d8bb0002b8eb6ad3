//! What a policy says about paths, so that a call on a folder can be judged for what is in it.

use std::collections::{BTreeSet, HashSet};

use super::widen::is_resource;
use super::{Rule, entity_literals};
use crate::catalog::Catalog;
use crate::cedar::{BinaryOp, EntityUID, Expr, ExprKind, Literal, PartialValue, Value, ValueKind, Var};
use crate::paths::path::{self, PathAttribute};
use crate::paths::{PathTest, TextPattern};
use crate::policy::entities::{EntityStore, entity_type, is_path};

/// A rule that compares a path's attribute with more texts than this counts as reading its whole value.
const MAX_LISTED_TEXTS: usize = 2000;

/// The paths that one rule names, and its tests of paths' attributes.
#[derive(Debug, Default)]
pub struct RulePaths {
    /// The paths for which a call on a folder above them is judged too: those that the rule may hold back.
    pub named: BTreeSet<String>,
    /// How its conditions read `resource.path`, `resource.name` and `resource.extension`.
    pub tests: Vec<PathTest>,
}

/// The paths and texts in `entities.json` that a rule can reach through an attribute, as in
/// `resource in principal.off_limits`.
pub struct ListedValues<'a> {
    paths: Vec<&'a str>,
    texts: BTreeSet<&'a str>,
}

impl<'a> ListedValues<'a> {
    pub fn of(directory: &'a EntityStore) -> Self {
        let mut texts = BTreeSet::new();
        for (_, value) in directory.stored().flat_map(|entity| entity.attrs().chain(entity.tags())) {
            if let PartialValue::Value(value) = value {
                collect_texts(value, &mut texts);
            }
        }
        Self { paths: directory.referenced_paths().into_iter().map(|uid| uid.eid().as_ref()).collect(), texts }
    }
}

/// Whether a policy names a `Path`, tests for that type, or reads an attribute that paths have.
pub(super) fn are_mentioned_in(condition: &Expr) -> bool {
    condition.subexpressions().any(|part| match part.expr_kind() {
        ExprKind::Lit(Literal::EntityUID(uid)) => is_path(uid),
        ExprKind::Is { entity_type: tested, .. } => *tested == entity_type("Path"),
        ExprKind::GetAttr { expr, attr } => is_resource(expr) && PathAttribute::named(attr).is_some(),
        _ => false,
    })
}

impl RulePaths {
    pub fn of(rule: &Rule, listed: &ListedValues<'_>) -> Self {
        let conditions = rule.policy.non_scope_constraints();
        // The scope of a permit only grants. Its conditions may make an exception.
        let restricting = if rule.is_forbid() { Some(rule.policy.condition_ref()) } else { conditions };
        let Some(restricting) = restricting else { return Self::default() };
        let literals = entity_literals(restricting).map(|(uid, _)| uid).filter(|uid| is_path(uid));
        let mut named: BTreeSet<String> = literals.map(|uid| uid.eid().as_ref().to_owned()).collect();
        if rule.reads.hops > 0 && (rule.is_forbid() || restricting.subexpressions().any(compares_resource)) {
            named.extend(listed.paths.iter().map(|path| (*path).to_owned()));
        }
        // A forbid on a server, or on what a server is in, fits the paths of its calls too.
        let may_hold_a_server =
            |uid: &EntityUID| !Catalog::DERIVED_TYPES.contains(&uid.entity_type().to_string().as_str());
        let may_fit_a_path = || {
            rule.may_fit_resource_type(&entity_type("Path"), |_| false)
                || (rule.is_forbid() && rule.resource_scope().get_euid().is_some_and(|uid| may_hold_a_server(uid)))
        };
        let conditions = conditions.filter(|_| may_fit_a_path());
        let tests = conditions.map(|conditions| tests_in(conditions, listed)).unwrap_or_default();
        named.extend(tests.iter().filter_map(named_path));
        Self { named, tests }
    }
}

impl Rule {
    /// The path in its scope.
    pub(crate) fn scope_path(&self) -> Option<&str> {
        self.resource_scope().get_euid().filter(|uid| is_path(uid)).map(|uid| uid.eid().as_ref())
    }
}

/// `resource.path == "/app/keys"` and `resource.path like "/app/keys*"` name a path as much as `Path::"/app/keys"` does.
fn named_path(test: &PathTest) -> Option<String> {
    let named = match test.pattern.as_ref().filter(|_| test.attribute == PathAttribute::Path)?.pieces() {
        [whole] => whole.clone(),
        [start, end] if end.is_empty() && start.ends_with('/') => format!("{start}*"),
        [start, end] if end.is_empty() => start.clone(),
        _ => return None,
    };
    path::is_normal(&named).then_some(named)
}

fn tests_in(conditions: &Expr, listed: &ListedValues<'_>) -> Vec<PathTest> {
    let mut tests = Vec::new();
    let mut understood = HashSet::new();
    for part in conditions.subexpressions() {
        let (read, patterns) = match part.expr_kind() {
            ExprKind::Like { expr, pattern } if attribute_of(expr).is_some() => {
                (expr, Some(vec![TextPattern::like(pattern)]))
            }
            ExprKind::BinaryApp { op: BinaryOp::Eq, arg1: read, arg2: other }
            | ExprKind::BinaryApp { op: BinaryOp::Eq | BinaryOp::Contains, arg1: other, arg2: read }
                if attribute_of(read).is_some() =>
            {
                (read, possible_texts(other, listed))
            }
            _ => continue,
        };
        if let (Some(attribute), Some(patterns)) = (attribute_of(read), patterns) {
            understood.insert(std::ptr::from_ref::<Expr>(read));
            tests.extend(patterns.into_iter().map(|pattern| PathTest { attribute, pattern: Some(pattern) }));
        }
    }
    let others = conditions.subexpressions().filter(|part| !understood.contains(&std::ptr::from_ref(*part)));
    tests.extend(others.filter_map(attribute_of).map(|attribute| PathTest { attribute, pattern: None }));
    tests
}

/// The attribute of a `Path` that this expression may read from the resource.
fn attribute_of(expression: &Expr) -> Option<PathAttribute> {
    let ExprKind::GetAttr { expr, attr } = expression.expr_kind() else { return None };
    PathAttribute::named(attr).filter(|_| expr.subexpressions().any(is_resource))
}

/// Every text that an expression can give or hold, unless that depends on the call.
fn possible_texts(expression: &Expr, listed: &ListedValues<'_>) -> Option<Vec<TextPattern>> {
    let mut texts = BTreeSet::new();
    for part in expression.subexpressions() {
        match part.expr_kind() {
            ExprKind::Var(Var::Context | Var::Resource) => return None,
            // An agent's owner comes from the config, and a `Path` has attributes that no file lists.
            ExprKind::GetAttr { attr, .. } if attr == "owner" || PathAttribute::named(attr).is_some() => return None,
            ExprKind::GetAttr { .. } | ExprKind::BinaryApp { op: BinaryOp::GetTag, .. } => {
                if listed.texts.len() > MAX_LISTED_TEXTS {
                    return None;
                }
                texts.extend(listed.texts.iter().copied());
            }
            ExprKind::Lit(Literal::String(text)) => texts.extend([text.as_str()]),
            _ => {}
        }
    }
    Some(texts.into_iter().map(TextPattern::exact).collect())
}

fn compares_resource(expression: &Expr) -> bool {
    match expression.expr_kind() {
        ExprKind::BinaryApp { arg1, arg2, .. } => is_resource(arg1) || is_resource(arg2),
        ExprKind::Set(members) => members.iter().any(is_resource),
        _ => false,
    }
}

fn collect_texts<'a>(value: &'a Value, texts: &mut BTreeSet<&'a str>) {
    match &value.value {
        ValueKind::Lit(Literal::String(text)) => texts.extend([text.as_str()]),
        ValueKind::Set(members) => members.iter().for_each(|member| collect_texts(member, texts)),
        ValueKind::Record(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}
