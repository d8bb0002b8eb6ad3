//! Ids that differ only in case. Many servers take `ACME/Secret` for `acme/secret`, so it is judged as both.

use std::collections::{BTreeMap, BTreeSet};

use super::widen::tests_against_caller;
use super::{Rule, entity_literals};
use crate::catalog::Action;
use crate::policy::{EntityStore, Resource};
use crate::text::fold_case;

/// The ids that a rule holds against the caller, or that `entities.json` has, by type and then by their folded form.
#[derive(Default)]
pub struct Spellings(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

impl Spellings {
    pub(super) fn new(rules: &[Rule], directory: &EntityStore) -> Self {
        let tests = rules.iter().flat_map(|rule| tests_against_caller(&rule.policy));
        let mut spellings = Self::default();
        for uid in tests.flat_map(entity_literals).map(|(uid, _)| uid).chain(directory.mentioned()) {
            let (type_name, id) = (uid.entity_type().to_string(), uid.eid().as_ref());
            if !matches!(type_name.as_str(), "Path" | "Host" | "Program" | "Server") {
                spellings.0.entry(type_name).or_default().entry(fold_case(id)).or_default().insert(id.to_owned());
            }
        }
        spellings
    }

    pub fn of_type(&self, type_name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(type_name).into_iter().flat_map(BTreeMap::values).flatten().map(String::as_str)
    }

    /// The known ids that differ from this one only in case.
    pub fn others<'a>(&'a self, type_name: &str, id: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let alike = self.0.get(type_name).and_then(|ids| ids.get(&fold_case(id)));
        alike.into_iter().flatten().map(String::as_str).filter(move |other| *other != id)
    }

    /// The resource under each other known spelling of its id and of its parent's.
    pub fn respelled(&self, action: &Action, resource: &Resource) -> Vec<Resource> {
        let (type_name, id) = (resource.type_name(), resource.id());
        if resource.as_sql().is_some() || !action.ignores_case_of(type_name) {
            return Vec::new();
        }
        let parent = resource.parents().next();
        let other_parents = parent.into_iter().flat_map(|(kind, id)| self.others(kind, id).map(move |id| (kind, id)));
        let parents: Vec<_> = [parent].into_iter().chain(other_parents.map(Some)).collect();
        let ids = [id].into_iter().chain(self.others(type_name, id));
        let all = ids.flat_map(|id| parents.iter().map(move |parent| (id, *parent)));
        let owned = |(kind, id): (&str, &str)| (kind.to_owned(), id.to_owned());
        all.skip(1).map(|(id, parent)| Resource::own(type_name, id.to_owned(), parent.map(owned))).collect()
    }
}
