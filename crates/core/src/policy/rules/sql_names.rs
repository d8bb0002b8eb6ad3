//! The schemas, tables, columns and functions that policies and `entities.json` name.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::Schema;
use foldhash::HashMap;

use super::{Rule, at, entity_literals, tests_against_caller};
use crate::catalog::quoted;
use crate::cedar::{BinaryOp, EntityUID, Expr, ExprKind};
use crate::config::{Binding, FileError};
use crate::policy::{EntityStore, Sources, entity_type};
use crate::sql::{SqlObjectKind, loose_name, normal_sql_id};

/// One mention of an entity of a SQL binding's types.
pub struct SqlName {
    pub kind: SqlObjectKind,
    pub id: String,
    /// The position of the rule that names it. Absent for `entities.json`.
    pub(crate) rule: Option<usize>,
    /// Whether it may hold a call back.
    pub is_against_caller: bool,
    /// Whether it is held against the caller with `==`, which nothing inside it meets.
    pub is_equated: bool,
}

/// The mentions, by an id's loose form. A function is found by its name without the schema.
#[derive(Default)]
pub(crate) struct SqlNames {
    by_key: HashMap<String, Vec<SqlName>>,
    /// The keys of each table's columns, by the table's key.
    columns: HashMap<String, BTreeSet<String>>,
}

fn kind_of(uid: &EntityUID) -> Option<SqlObjectKind> {
    SqlObjectKind::ALL.into_iter().find(|kind| *uid.entity_type() == entity_type(kind.type_name()))
}

fn key_of(kind: SqlObjectKind, id: &str) -> std::borrow::Cow<'_, str> {
    loose_name(if kind == SqlObjectKind::Function { id.rsplit('.').next().unwrap_or(id) } else { id })
}

impl SqlNames {
    pub(super) fn new(rules: &[Rule], directory: &EntityStore) -> Self {
        let mut names = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            let tests = tests_against_caller(&rule.policy);
            let is_membership = |test: &Expr| matches!(test.expr_kind(), ExprKind::BinaryApp { op: BinaryOp::In, .. });
            for (uid, _) in entity_literals(rule.policy.condition_ref()).filter(|(uid, _)| kind_of(uid).is_some()) {
                let mut naming =
                    tests.iter().filter(|test| entity_literals(test).any(|(named, _)| named == uid)).peekable();
                names.add(uid, Some(position), naming.peek().is_some(), naming.any(|test| !is_membership(test)));
            }
        }
        directory.mentioned().collect::<BTreeSet<_>>().into_iter().for_each(|uid| names.add(uid, None, true, false));
        names
    }

    fn add(&mut self, uid: &EntityUID, rule: Option<usize>, is_against_caller: bool, is_equated: bool) {
        let (Some(kind), id) = (kind_of(uid), uid.eid().as_ref()) else { return };
        let key = key_of(kind, id).into_owned();
        if let Some((SqlObjectKind::Table, table)) = kind.parents_of(id).next() {
            self.columns.entry(loose_name(table).into_owned()).or_default().insert(key.clone());
        }
        let name = SqlName { kind, id: id.to_owned(), rule, is_against_caller, is_equated };
        self.by_key.entry(key).or_default().push(name);
    }

    /// The mentions that a database may take for this id.
    pub(crate) fn like(&self, kind: SqlObjectKind, id: &str) -> impl Iterator<Item = &SqlName> + use<'_> {
        let names = if self.by_key.is_empty() { None } else { self.by_key.get(&*key_of(kind, id)) };
        names.into_iter().flatten().filter(move |name| name.kind == kind)
    }

    pub(crate) fn columns_of(&self, table: &str) -> impl Iterator<Item = &SqlName> + use<'_> {
        let keys = self.columns.get(&*loose_name(table)).into_iter().flatten();
        keys.filter_map(|key| self.by_key.get(key)).flatten().filter(|name| name.kind == SqlObjectKind::Column)
    }

    /// In the order of their keys.
    pub(crate) fn all(&self) -> impl Iterator<Item = &SqlName> {
        self.by_key.iter().collect::<BTreeMap<_, _>>().into_values().flatten()
    }
}

/// Names and values that no query is judged with. A test for one would switch a rule off.
pub(crate) fn impossible_sql_names(
    bindings: &[&Binding],
    rules: &[Rule],
    sources: &Sources,
    directory: &EntityStore,
    schema: &Schema,
) -> Vec<FileError> {
    let dialects: BTreeSet<_> = bindings.iter().filter_map(|binding| binding.sql).collect();
    // The ids that a binding of the user's own gives can have any form.
    let own = bindings.iter().filter(|binding| binding.sql.is_none()).flat_map(|binding| binding.entity_types());
    let own: BTreeSet<_> = own.flat_map(|(name, parent)| [Some(name), parent]).flatten().collect();
    let mistake = |uid: &EntityUID| {
        let (kind, id) = (kind_of(uid).filter(|kind| !own.contains(kind.type_name()))?, uid.eid().as_ref());
        let normal: Vec<_> = dialects.iter().map(|dialect| normal_sql_id(*dialect, kind, id)).collect();
        let help = match normal.first().filter(|_| normal.iter().all(|normal| normal.as_deref() != Ok(id)))? {
            Ok(normal) => format!("write it as {}::{}", kind.type_name(), quoted(normal)),
            Err(cause) => cause.clone(),
        };
        Some((format!("no query is ever judged as `{uid}`"), Some(help)))
    };
    let mut faults = Vec::new();
    for (rule, file) in rules.iter().filter_map(|rule| Some((rule, sources.policies.get(rule.file)?))) {
        for (uid, place) in entity_literals(rule.policy.condition_ref()) {
            faults.extend(
                mistake(uid).map(|(message, help)| at(file, place.or(rule.policy.loc()), message).with_help(help)),
            );
        }
    }
    if let Some(file) = sources.entities.first() {
        let listed = directory.mentioned().collect::<BTreeSet<_>>().into_iter().filter_map(mistake);
        faults.extend(listed.map(|(message, help)| FileError::new(&file.path, message).with_help(help)));
    }
    // With other parents, the validator would pass over the rules that name a table or a schema.
    for kind in SqlObjectKind::ALL.into_iter().filter(|_| !dialects.is_empty()) {
        let Some((parent, file)) = kind.parent().zip(sources.schemas.first()) else { continue };
        let (name, parent) = (kind.type_name(), parent.type_name());
        let holder = schema.as_ref().get_entity_type(&entity_type(parent));
        if !holder.is_some_and(|holder| holder.has_descendant_entity_type(&entity_type(name))) {
            let message =
                format!("a SQL binding puts each {name} in a {parent}, and the declared type cannot be in one");
            faults.push(
                FileError::new(&file.path, message).with_help(Some(format!("declare `entity {name} in [{parent}]`"))),
            );
        }
    }
    faults
}
