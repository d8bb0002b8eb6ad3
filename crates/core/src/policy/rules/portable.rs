//! Rules with portable paths, such as `Path::"./src"` and `Path::"~/.ssh"`.
//!
//! A rule is compiled once for all callers. In its conditions each such path is replaced by a hidden attribute of
//! that path, which each request fills in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::widen::{at, map_operands};
use super::{Rule, entity_literals};
use crate::cedar::{BinaryOp, EntityUID, Expr, ExprKind, Literal, PartialValue, Var};
use crate::paths::{BaseFolder, PortablePath};
use crate::policy::entities::{EntityStore, entity_type, is_path, uid};

/// The attribute of a portable path that holds the `Path` which it stands for. No schema declares it.
pub const ABSOLUTE_PATH: &str = "absolute path";
/// The attribute of a portable path that says whether its folder is known.
pub const IS_KNOWN: &str = "is known";

pub(crate) fn portable_path(named: &EntityUID) -> Option<PortablePath<'_>> {
    PortablePath::parse(named.eid().as_ref()).filter(|_| is_path(named))
}

/// The conditions with each portable path replaced by what it stands for.
pub(super) fn with_resolved_paths(conditions: Expr) -> Expr {
    fn resolved(expression: &Expr) -> Expr {
        match expression.expr_kind() {
            ExprKind::Lit(Literal::EntityUID(named)) if portable_path(named).is_some() => {
                at(expression, Expr::get_attr(expression.clone(), ABSOLUTE_PATH.into()))
            }
            _ => map_operands(expression, &resolved),
        }
    }
    let has_any = entity_literals(&conditions).any(|(named, _)| portable_path(named).is_some());
    if has_any { resolved(&conditions) } else { conditions }
}

/// The test that the caller has this folder.
pub(super) fn is_known(base: BaseFolder) -> Expr {
    Expr::get_attr(Expr::val(uid("Path", base.symbol())), IS_KNOWN.into())
}

pub(super) fn resource_is_path() -> Expr {
    Expr::is_entity_type(Expr::var(Var::Resource), entity_type("Path"))
}

/// Notes on each rule which of the caller's folders it depends on. A second call changes nothing.
pub(crate) fn note_base_folders(rules: &mut [Rule], directory: &EntityStore) {
    let listed = ListedFolders::of(directory);
    for rule in rules {
        let in_literals = rule.literals.iter().filter_map(portable_path).map(|portable| portable.base);
        let in_conditions: BTreeSet<_> = in_literals.chain(listed.read_by(rule)).collect();
        for base in &in_conditions {
            let folder = uid("Path", base.symbol());
            if !rule.literals.contains(&folder) {
                rule.literals.push(folder);
            }
        }
        let unknown = in_conditions.iter().map(|base| Expr::not(is_known(*base))).reduce(Expr::or);
        rule.lacks_folder = unknown.map(|unknown| Arc::new(Expr::and(resource_is_path(), unknown)));
        let in_scope = rule.portable_scope().map(|portable| portable.base);
        rule.base_folders = in_conditions.into_iter().chain(in_scope).collect();
    }
}

/// The folders that the portable paths in `entities.json` start from.
#[derive(Default)]
struct ListedFolders<'a> {
    by_attribute: BTreeMap<&'a str, BTreeSet<BaseFolder>>,
    in_tags: BTreeSet<BaseFolder>,
}

impl<'a> ListedFolders<'a> {
    fn of(directory: &'a EntityStore) -> Self {
        let mut listed = Self::default();
        for entity in directory.stored().filter(|entity| directory.has_portable_paths(entity.uid())) {
            for (name, value) in entity.attrs() {
                listed.by_attribute.entry(name.as_str()).or_default().extend(bases_in(value));
            }
            listed.in_tags.extend(entity.tags().flat_map(|(_, value)| bases_in(value)));
        }
        listed
    }

    fn read_by(&self, rule: &Rule) -> Vec<BaseFolder> {
        let conditions = rule.policy.non_scope_constraints().filter(|_| rule.reads.hops > 0);
        let read = conditions.into_iter().flat_map(Expr::subexpressions).filter_map(|part| match part.expr_kind() {
            ExprKind::GetAttr { attr, .. } => self.by_attribute.get(attr.as_str()),
            ExprKind::BinaryApp { op: BinaryOp::GetTag, .. } => Some(&self.in_tags),
            _ => None,
        });
        read.flatten().copied().collect()
    }
}

fn bases_in(value: &PartialValue) -> Vec<BaseFolder> {
    let PartialValue::Value(value) = value else { return Vec::new() };
    value.all_literal_uids().iter().filter_map(portable_path).map(|portable| portable.base).collect()
}
