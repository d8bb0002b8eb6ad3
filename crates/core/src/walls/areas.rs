//! The folders in which a rule's tests of names can matter, so that no other folder need be searched.

use crate::cedar::{BinaryOp, Entity, Expr, ExprKind, Literal, UnaryOp, Var};
use crate::paths::path::{self, PathAttribute};
use crate::paths::{CallerFolders, TextPattern};
use crate::policy::entity_type;

/// Some folders, each with all that is below it.
#[derive(Clone, Default)]
pub(super) struct Area(pub Vec<String>);

impl Area {
    pub(super) fn everywhere() -> Self {
        Self(vec!["/".to_owned()])
    }

    pub(super) fn add(&mut self, other: Self) {
        self.0.extend(other.0);
        self.0.sort();
        self.0.dedup();
    }

    pub(super) fn within(&self, other: &Self) -> Self {
        let inside = |area: &Self, holder: &Self| {
            let is_held = |inner: &&String| holder.0.iter().any(|it| it == *inner || path::below(inner, it).is_some());
            Self(area.0.iter().filter(is_held).cloned().collect())
        };
        let mut both = inside(self, other);
        both.add(inside(other, self));
        both
    }
}

/// Where the tests of names in some conditions can matter.
#[derive(Default)]
pub(super) struct TestedAreas {
    pub all: Area,
    /// Where a matching name can count for the caller.
    pub helping: Area,
}

/// Reads conditions for one caller and one action. Every area that it gives may be too large, and never too small.
pub(super) struct AreaReader<'a> {
    pub folders: &'a CallerFolders,
    pub action: &'a Entity,
    pub is_confined: bool,
}

impl AreaReader<'_> {
    /// Where the condition can have this value for a path.
    pub(super) fn extent(&self, condition: &Expr, value: bool) -> Area {
        if self.known_value(condition).is_some_and(|known| known != value) {
            return Area::default();
        }
        match condition.expr_kind() {
            ExprKind::And { left, right } | ExprKind::Or { left, right } => {
                let (mut left, right) = (self.extent(left, value), self.extent(right, value));
                if matches!(condition.expr_kind(), ExprKind::And { .. }) == value {
                    return left.within(&right);
                }
                left.add(right);
                left
            }
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => self.extent(arg, !value),
            _ if value => self.extent_of_test(condition).unwrap_or_else(Area::everywhere),
            _ => Area::everywhere(),
        }
    }

    /// `helps` says whether the condition's truth counts for the caller.
    pub(super) fn collect(&self, condition: &Expr, within: &Area, helps: bool, found: &mut TestedAreas) {
        if !tests_names(condition) {
            return;
        }
        match condition.expr_kind() {
            ExprKind::And { left, right } | ExprKind::Or { left, right } => {
                // Elsewhere, one side settles the value whatever the name is.
                let is_and = matches!(condition.expr_kind(), ExprKind::And { .. });
                let within = within.within(&self.extent(condition, is_and));
                self.collect(left, &within, helps, found);
                self.collect(right, &within, helps, found);
            }
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => self.collect(arg, within, !helps, found),
            _ if path_pattern(condition).is_some_and(|pattern| named_by(&pattern).is_some()) => {}
            kind => {
                let area = within.within(&self.extent(condition, true));
                if helps || matches!(kind, ExprKind::If { .. }) {
                    found.helping.add(area.clone());
                }
                found.all.add(area);
            }
        }
    }

    /// The value of a member of the context that is the same for every access to a mount.
    fn known_value(&self, test: &Expr) -> Option<bool> {
        let ExprKind::GetAttr { expr, attr } = test.expr_kind() else { return None };
        match expr.expr_kind() {
            ExprKind::Var(Var::Context) if attr == "confined" => Some(self.is_confined),
            ExprKind::GetAttr { expr, attr: outer } if is_variable(expr, Var::Context) => {
                (outer == "input" && attr == "dynamic").then_some(false)
            }
            _ => None,
        }
    }

    fn extent_of_test(&self, test: &Expr) -> Option<Area> {
        if let Some(pattern) = path_pattern(test) {
            let above = || Some(pattern.pieces().first()?.rsplit_once('/')?.0);
            let folder = named_by(&pattern).or_else(above).filter(|folder| path::is_normal(folder))?;
            return Some(Area(vec![folder.to_owned()]));
        }
        match test.expr_kind() {
            ExprKind::Is { expr, entity_type: tested } if is_variable(expr, Var::Resource) => {
                (*tested == entity_type("Host")).then(Area::default)
            }
            ExprKind::BinaryApp { op: BinaryOp::In | BinaryOp::Eq, arg1, arg2 } => {
                let members = match arg2.expr_kind() {
                    ExprKind::Set(members) => members.as_slice(),
                    _ => std::slice::from_ref(&**arg2),
                };
                let mut area = Area::default();
                for member in members {
                    let ExprKind::Lit(Literal::EntityUID(uid)) = member.expr_kind() else { return None };
                    let is_type = |name| is_variable(arg1, Var::Resource) && *uid.entity_type() == entity_type(name);
                    let is_action = self.action.uid() == &**uid || self.action.is_descendant_of(uid);
                    if is_type("Path") {
                        area.0.extend(Some(self.folders.resolve(uid.eid().as_ref())).filter(|it| !it.is_empty())?);
                    } else if !is_type("Host") && (is_action || !is_variable(arg1, Var::Action)) {
                        return None;
                    }
                }
                Some(area)
            }
            _ => None,
        }
    }
}

/// The path of a pattern that matches only it, or only all that is below it.
pub(super) fn named_by(pattern: &TextPattern) -> Option<&str> {
    let named = match pattern.pieces() {
        [whole] => whole.as_str(),
        [start, end] if end.is_empty() => start.strip_suffix('/')?,
        _ => return None,
    };
    path::is_normal(named).then_some(named)
}

/// The pattern of `resource.path like "…"` or `resource.path == "…"`.
fn path_pattern(test: &Expr) -> Option<TextPattern> {
    let (read, pattern) = match test.expr_kind() {
        ExprKind::Like { expr, pattern } => (expr, TextPattern::like(pattern)),
        ExprKind::BinaryApp { op: BinaryOp::Eq, arg1, arg2 } => match arg2.expr_kind() {
            ExprKind::Lit(Literal::String(text)) => (arg1, TextPattern::exact(text)),
            _ => return None,
        },
        _ => return None,
    };
    let ExprKind::GetAttr { expr, attr } = read.expr_kind() else { return None };
    (is_variable(expr, Var::Resource) && attr == "path").then_some(pattern)
}

/// Whether `resource` is used for more than asking what it is in, its type and its attributes.
pub(super) fn compares_resource(condition: &Expr) -> bool {
    let plain_uses = condition.subexpressions().filter(|part| match part.expr_kind() {
        ExprKind::BinaryApp { op: BinaryOp::In, arg1: expr, .. }
        | ExprKind::Is { expr, .. }
        | ExprKind::GetAttr { expr, .. }
        | ExprKind::HasAttr { expr, .. } => is_variable(expr, Var::Resource),
        _ => false,
    });
    plain_uses.count() < condition.subexpressions().filter(|part| is_variable(part, Var::Resource)).count()
}

fn tests_names(condition: &Expr) -> bool {
    condition.subexpressions().any(|part| match part.expr_kind() {
        ExprKind::GetAttr { expr, attr } => {
            PathAttribute::named(attr).is_some() && expr.subexpressions().any(|it| is_variable(it, Var::Resource))
        }
        _ => false,
    })
}

fn is_variable(expression: &Expr, wanted: Var) -> bool {
    matches!(expression.expr_kind(), ExprKind::Var(variable) if *variable == wanted)
}
