//! What a symbolic query touches.
//!
//! Two variable resources stand for all of them: one that a rule may refuse, and one that gives the call its effect.

use std::collections::BTreeSet;

use toolgate_core::call::Effect;
use toolgate_core::catalog::Action;
use toolgate_core::cedar::Expr;
use toolgate_core::policy::rules::SqlName;
use toolgate_core::sql::{SqlAccess, SqlObjectKind, loose_name};

use super::entities::CallEntity;
use super::resources::TouchedResource;
use super::value::{Symbolic, SymbolicUid};
use super::{BoundResource, Choice, ResourceSlot, SideModel, VariableKey};
use crate::solver::formula::{all, any, equals_text, has_pieces, not, starts_with, yes};
use crate::solver::side::Side;

/// The first whose flag is set counts, and otherwise the last.
const KINDS: [SqlObjectKind; 4] =
    [SqlObjectKind::Function, SqlObjectKind::Schema, SqlObjectKind::Column, SqlObjectKind::Table];
const ACCESSES: [SqlAccess; 5] =
    [SqlAccess::Define, SqlAccess::Delete, SqlAccess::Update, SqlAccess::Insert, SqlAccess::Select];
/// Whether a definition is a `DROP` or an `ALTER`.
const DESTROYS: &str = "destroys";

/// A use of a schema, table, column or function that the solver chose.
pub(crate) struct ChosenUse<'a> {
    pub kind: SqlObjectKind,
    pub id: &'a str,
    pub access: SqlAccess,
    pub destroys: bool,
}

fn slots_of(slot: &ResourceSlot) -> [ResourceSlot; 2] {
    [slot.clone(), ResourceSlot { selector: format!("{} (second)", slot.selector), view: slot.view }]
}

impl Choice {
    pub(crate) fn uses(&self, binding: &ResourceSlot) -> [ChosenUse<'_>; 2] {
        slots_of(binding).map(|slot| {
            let is_set = |name| self.flag(&VariableKey::Attribute(slot.clone(), name)) == Some(true);
            ChosenUse {
                kind: KINDS.into_iter().find(|kind| is_set(kind.type_name())).unwrap_or(SqlObjectKind::Table),
                id: self.text(&VariableKey::Id(slot.clone())).unwrap_or_default(),
                access: ACCESSES.into_iter().find(|access| is_set(access.as_str())).unwrap_or(SqlAccess::Select),
                destroys: is_set(DESTROYS),
            }
        })
    }
}

impl SideModel<'_> {
    fn use_flag(&self, slot: &ResourceSlot, name: &'static str) -> Expr {
        self.call.variables.flag(VariableKey::Attribute(slot.clone(), name))
    }

    /// Whether `wanted` is the one of these names that counts.
    fn is_chosen(&self, slot: &ResourceSlot, names: &[&'static str], wanted: &'static str) -> Expr {
        let earlier = names.iter().take_while(|name| **name != wanted).map(|name| not(self.use_flag(slot, name)));
        all(earlier.chain((names.last() != Some(&wanted)).then(|| self.use_flag(slot, wanted))))
    }

    fn has_kind(&self, slot: &ResourceSlot, kind: SqlObjectKind) -> Expr {
        self.is_chosen(slot, &KINDS.map(SqlObjectKind::type_name), kind.type_name())
    }

    fn has_access(&self, slot: &ResourceSlot, access: SqlAccess) -> Expr {
        self.is_chosen(slot, &ACCESSES.map(SqlAccess::as_str), access.as_str())
    }

    /// The resources of a SQL binding, and whether they are of a form that no query gives.
    pub(super) fn query_resources(&self, bound: &BoundResource<'_>, schema: &str) -> (Vec<TouchedResource>, Expr) {
        let names = self.call.judges().flat_map(|judge| judge.side.rulebook.sql_names());
        let holders: BTreeSet<_> = names.map(|name| (name.kind, name.id.as_str())).collect();
        let (mut touched, mut misfits) = (Vec::new(), Vec::new());
        for slot in slots_of(&bound.slot) {
            let id = self.call.variables.text(VariableKey::Id(slot.clone()));
            let accesses = ACCESSES.map(|it| (self.has_access(&slot, it), Symbolic::Term(Expr::val(it.as_str()))));
            let mut add = |kind: SqlObjectKind, id: &Expr, is_there: Expr| {
                let above: Vec<_> = std::iter::successors(kind.parent(), |kind| kind.parent()).collect();
                let parents = holders.iter().filter(|(holder, _)| above.contains(holder)).map(|(holder, name)| {
                    (starts_with(id, &format!("{name}.")), SymbolicUid::new(holder.type_name(), Expr::val(*name)))
                });
                let entity = CallEntity {
                    is_there: all([self.call.named(&bound.slot), is_there]),
                    parents: parents.collect(),
                    access: Some(Symbolic::Cases(accesses.to_vec())),
                    ..CallEntity::new(SymbolicUid::new(kind.type_name(), id.clone()))
                };
                touched.push(TouchedResource { entity, is_folder: false });
            };
            let [is_function, is_schema, is_column, is_table] = KINDS.map(|kind| self.has_kind(&slot, kind));
            KINDS.into_iter().for_each(|kind| add(kind, &id, self.has_kind(&slot, kind)));
            // A column's table is used in the same way.
            for (_, table) in holders.iter().filter(|(kind, _)| *kind == SqlObjectKind::Table) {
                add(
                    SqlObjectKind::Table,
                    &Expr::val(*table),
                    all([is_column.clone(), starts_with(&id, &format!("{table}."))]),
                );
            }
            let (has_dot, has_two_dots) = (has_pieces(&id, &["", ".", ""]), has_pieces(&id, &["", ".", ".", ""]));
            misfits.extend([
                all([any([is_function, is_schema.clone()]), not(self.has_access(&slot, SqlAccess::Select))]),
                all([is_schema, not(equals_text(&id, schema))]),
                all([is_table, any([not(has_dot), has_two_dots.clone()])]),
                all([is_column, any([not(has_two_dots), self.has_access(&slot, SqlAccess::Delete)])]),
            ]);
        }
        (touched, any(misfits))
    }

    /// Whether the call's queries have at least this effect.
    pub(super) fn queries_reach(&self, effect: Effect) -> Expr {
        let queries = self.bound().into_iter().filter(|bound| bound.binding.is_some_and(|(_, it)| it.sql.is_some()));
        any(queries.flat_map(|bound| slots_of(&bound.slot)).map(|slot| match effect {
            Effect::Read => yes(),
            Effect::Write => {
                any([self.has_kind(&slot, SqlObjectKind::Function), not(self.has_access(&slot, SqlAccess::Select))])
            }
            Effect::Irreversible => {
                let destroys = any([self.use_flag(&slot, DESTROYS), self.has_kind(&slot, SqlObjectKind::Column)]);
                any([
                    self.has_access(&slot, SqlAccess::Delete),
                    all([self.has_access(&slot, SqlAccess::Define), destroys]),
                ])
            }
        }))
    }
}

impl Side {
    /// The other side judges a query for something that it does not name, in a way that the model leaves out.
    pub(super) fn unmodelled_sql_name(&self, action: &Action, other: &Self) -> Option<String> {
        let ours: Vec<_> = self.rulebook.sql_names().filter(|_| action.has_sql_binding()).collect();
        let parts = |id: &str| id.splitn(3, '.').map(str::to_owned).collect::<Vec<_>>();
        let is_other_spelling = |first: &str, second: &str| {
            let pairs = || parts(first).into_iter().zip(parts(second));
            pairs().all(|(a, b)| loose_name(&a) == loose_name(&b)) && pairs().any(|(a, b)| a != b)
        };
        let is_catalogue = |id: &str| {
            parts(id).first().is_some_and(|it| it.starts_with("pg_") || it == "mysql" || it == "information_schema")
        };
        let mut theirs = other.rulebook.sql_names().filter(|name| name.is_against_caller && action.has_sql_binding());
        theirs.find_map(|name| {
            let is_same = |own: &&&SqlName| (own.kind, &own.id) == (name.kind, &name.id);
            let is_kept = ours.iter().filter(is_same).any(|own| own.is_against_caller);
            let cause = if name.kind == SqlObjectKind::Schema && name.is_equated {
                "is compared with `==`, which holds for each query on its tables"
            } else if ours.iter().any(|own| is_other_spelling(&own.id, &name.id))
                || (name.kind == SqlObjectKind::Function && name.id.contains('.'))
            {
                "may be reached under another spelling"
            } else if !is_kept && ours.iter().any(|own| !own.is_against_caller && is_catalogue(&own.id)) {
                "may be read through the database's statistics"
            } else {
                return None;
            };
            Some(format!("the {} `{}` {cause}", name.kind.type_name(), name.id))
        })
    }
}
