//! Portable paths in the model. The caller's workspace and home may be any folders, or unknown.
//!
//! The solver cannot join texts. So beside its id, a path has a variable for each of the two folders that says where
//! it is from there: `/` for the folder itself, a path such as `/src/a` for what is inside, `..` for a folder above,
//! and empty text for any other path.

use toolgate_core::cedar::{Expr, PatternElem};
use toolgate_core::paths::{BaseFolder, PortablePath, path};

use super::entities::{CallEntity, is_in_folder};
use super::facts::{ComparedLiterals, facts_of_extension, facts_of_name, is_normal_path};
use super::value::{SymbolicUid, some};
use super::variables::{ResourceSlot, VariableKey, View};
use super::{BoundResource, Modelled, SideModel, SymbolicCall};
use crate::solver::formula::{self, all, any, equals_text, implies, no, not, starts_with, yes};

/// The position of a path that is above the folder.
pub(crate) const ABOVE: &str = "..";

const INCOMPARABLE: &str = "it compares a path from `.` or `~` with one that is not the resource";

/// Two paths of a call, of which the second is below the first when the condition holds.
pub(super) struct NestedPaths {
    condition: Expr,
    outer: SymbolicUid,
    inner: SymbolicUid,
}

impl SymbolicUid {
    pub(super) fn portable(&self) -> Option<PortablePath<'_>> {
        PortablePath::parse(formula::text(&self.id)?).filter(|_| self.type_name == "Path")
    }

    fn position(&self, base: BaseFolder) -> Modelled<&Expr> {
        let found = self.positions.iter().find(|(other, _)| *other == base);
        found.map(|(_, position)| position).ok_or_else(|| INCOMPARABLE.to_owned())
    }

    /// Whether two references name the same entity, where either may be a portable path.
    pub(super) fn is_same(&self, other: &Self) -> Modelled<Expr> {
        match (self.portable(), other.portable()) {
            _ if self.type_name != other.type_name => Ok(no()),
            (Some(portable), _) => Ok(equals_text(other.position(portable.base)?, position_of(portable))),
            (_, Some(_)) => other.is_same(self),
            _ => Ok(self.is(other)),
        }
    }

    /// Whether this path is another or is below it, where either is portable.
    pub(super) fn is_in_portable(&self, holder: &Self) -> Modelled<Expr> {
        let portable = holder.portable().ok_or(INCOMPARABLE)?;
        let position = self.position(portable.base)?;
        Ok(any([equals_text(position, position_of(portable)), starts_with(position, &format!("{}/", portable.rest))]))
    }
}

fn position_of(portable: PortablePath<'_>) -> &str {
    if portable.rest.is_empty() { "/" } else { portable.rest }
}

impl SymbolicCall<'_> {
    /// A path's position from each folder that a rule depends on.
    pub(super) fn positions(&self, slot: &ResourceSlot) -> Vec<(BaseFolder, Expr)> {
        let position = |base: &BaseFolder| (*base, self.variables.text(VariableKey::Position(slot.clone(), *base)));
        self.base_folders.iter().map(position).collect()
    }

    pub(super) fn facts_of_position(&self, slot: &ResourceSlot, position: &Expr, mentions: &ComparedLiterals) -> Expr {
        let is_inside = is_normal_path(position);
        let is_below = all([is_inside.clone(), not(equals_text(position, "/"))]);
        let used = |key| self.variables.used(&key);
        let attribute = |name| used(VariableKey::Attribute(slot.clone(), name));
        let of_name = attribute("name").map(|name| facts_of_name(position, &name, mentions));
        let of_extension = attribute("extension").map(|extension| facts_of_extension(position, &extension, mentions));
        let of_root = used(VariableKey::Id(slot.clone()))
            .map(|id| implies(equals_text(&id, "/"), any([equals_text(position, ABOVE), equals_text(position, "/")])));
        all([
            any([is_inside, equals_text(position, ABOVE), equals_text(position, "")]),
            implies(is_below, all(of_name.into_iter().chain(of_extension))),
            of_root.unwrap_or_else(yes),
        ])
    }

    /// What is below a path is in every folder that holds that path.
    pub(super) fn facts_of_nesting(&self, mentions: &ComparedLiterals) -> Expr {
        let mut facts = Vec::new();
        for NestedPaths { condition, outer, inner } in self.nested.borrow().iter() {
            let positions = outer.positions.iter().zip(&inner.positions).map(|((_, outer), (_, inner))| (outer, inner));
            for (outer, inner) in positions.clone() {
                // What holds a path that is in or above a folder is itself in or above that folder.
                facts.push(implies(all([condition.clone(), equals_text(outer, "")]), equals_text(inner, "")));
            }
            for (outer, inner) in positions.chain([(&outer.id, &inner.id)]) {
                for pattern in mentions.patterns(inner) {
                    let [start @ .., PatternElem::Char('/'), PatternElem::Wildcard] = pattern.get_elems() else {
                        continue;
                    };
                    let is_held = any([
                        formula::like(outer, pattern.clone()),
                        formula::like(outer, start.iter().copied().collect()),
                    ]);
                    facts.push(implies(all([condition.clone(), is_held]), formula::like(inner, pattern.clone())));
                }
            }
        }
        all(facts)
    }
}

impl SideModel<'_> {
    /// An invariant is about the caller's real folders, whether or not the gateway knows them.
    pub(super) fn known_folders(&self) -> Vec<(BaseFolder, Expr)> {
        let is_known = |base: BaseFolder| match self.side.is_invariant {
            true => yes(),
            false => not(self.call.variables.flag(VariableKey::UnknownFolder(base))),
        };
        self.call.base_folders.iter().map(|base| (*base, is_known(*base))).collect()
    }

    /// A path that a rule names, which is there when it is below a folder of the call.
    /// Links can give a portable path several ids, so each folder gets an entity of its own for it.
    pub(super) fn named_below(&self, named: &str, folders: &[&CallEntity]) -> Modelled<Vec<CallEntity>> {
        let slot = |selector: String| ResourceSlot { selector, view: View::Below };
        let Some(portable) = PortablePath::parse(named) else {
            let mut entity = CallEntity::path(named);
            entity.reference.positions = self.call.positions(&slot(named.to_owned()));
            entity.is_there = some(folders, |folder| {
                Ok(self.nest(folder, &entity, is_in_folder(&Expr::val(named), &folder.reference.id)?))
            })?;
            return Ok(vec![entity]);
        };
        // `entities.json` may have paths from a folder that no rule depends on.
        let Some((_, is_known)) = self.known_folders().into_iter().find(|(base, _)| *base == portable.base) else {
            return Ok(Vec::new());
        };
        let mut entities = Vec::new();
        for folder in folders {
            let slot = slot(format!("{named} in {}", folder.reference.id));
            let mut entity =
                self.entity(&BoundResource { slot: slot.clone(), type_name: "Path", binding: None }, &slot, yes());
            for (_, position) in entity.reference.positions.iter_mut().filter(|(base, _)| *base == portable.base) {
                *position = Expr::val(position_of(portable));
            }
            if !portable.rest.is_empty() {
                entity.attributes.retain(|(name, _)| *name == "path");
                let fixed = CallEntity::path(portable.rest).attributes;
                entity.attributes.extend(fixed.into_iter().filter(|(name, _)| *name != "path"));
            }
            let position = folder.reference.position(portable.base)?;
            let holders = path::ancestors(position_of(portable)).chain([ABOVE]);
            let is_below = any(holders.map(|holder| equals_text(position, holder)));
            entity.is_there = all([is_known.clone(), self.nest(folder, &entity, is_below)]);
            entities.push(entity);
        }
        Ok(entities)
    }

    /// Whether the folder is in the call and has the path below it. That is noted for `facts_of_nesting`.
    fn nest(&self, folder: &CallEntity, inner: &CallEntity, is_below: Expr) -> Expr {
        let condition = all([folder.is_there.clone(), is_below]);
        if !self.call.base_folders.is_empty() {
            let (outer, inner) = (folder.reference.clone(), inner.reference.clone());
            self.call.nested.borrow_mut().push(NestedPaths { condition: condition.clone(), outer, inner });
        }
        condition
    }
}
