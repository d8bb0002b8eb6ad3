//! Finds the rules that can apply to a request, in a time that does not grow with the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use foldhash::HashMap;

use super::{ListedValues, Rule, RulePaths, Spellings};
use crate::cedar::{ActionConstraint, Entity, EntityUID};
use crate::policy::RequestEntity;
use crate::policy::entities::EntityStore;

/// The number of an entity that some scope names, or `ANY`.
type EntityKey = usize;
const ANY: EntityKey = 0;

/// Positions in the rulebook's rules.
type RulePositions = Vec<usize>;

/// An index of the rules by the action, principal and resource in their scopes.
#[derive(Default)]
pub(crate) struct RuleIndex {
    keys: HashMap<EntityUID, EntityKey>,
    by_action_and_principal: HashMap<(EntityKey, EntityKey), HashMap<EntityKey, RulePositions>>,
    /// The rules that may hold back each path.
    by_named_path: BTreeMap<String, RulePositions>,
    /// For each rule, what it says about paths.
    pub paths: Vec<RulePaths>,
    /// Whether any rule reads an attribute of a path.
    pub tests_paths: bool,
    /// Whether any rule reads `context.run.repeats`.
    pub counts_repeats: bool,
    pub reads_claims: bool,
    pub spellings: Spellings,
    /// The `barred_words` of all rules.
    pub barred_words: BTreeSet<String>,
}

/// The rules for one action and one principal, by the resource that they name.
pub(crate) struct RuleBucket<'a> {
    index: &'a RuleIndex,
    by_resource: Vec<&'a HashMap<EntityKey, RulePositions>>,
}

impl RuleIndex {
    pub(crate) fn new(rules: &[Rule], directory: &EntityStore) -> Self {
        let mut index = Self { spellings: Spellings::new(rules, directory), ..Self::default() };
        let listed = ListedValues::of(directory);
        for (position, rule) in rules.iter().enumerate() {
            let principal = index.key(rule.principal_scope().get_euid().map(|uid| &**uid));
            let resource = index.key(rule.resource_scope().get_euid().map(|uid| &**uid));
            let actions: Vec<_> = match rule.policy.action_constraint() {
                ActionConstraint::Any => vec![ANY],
                named => named.iter_euids().chain(&rule.readings).map(|uid| index.key(Some(uid))).collect(),
            };
            for action in actions {
                let by_resource = index.by_action_and_principal.entry((action, principal)).or_default();
                by_resource.entry(resource).or_default().push(position);
            }
            let paths = RulePaths::of(rule, &listed);
            for path in &paths.named {
                index.by_named_path.entry(path.clone()).or_default().push(position);
            }
            index.tests_paths |= !paths.tests.is_empty();
            index.paths.push(paths);
            index.barred_words.extend(rule.barred_words());
            index.reads_claims |= rule.reads.needs(&["claims"]);
            index.counts_repeats |= rule.reads.needs(&["run", "repeats"]);
        }
        index
    }

    fn key(&mut self, uid: Option<&EntityUID>) -> EntityKey {
        let next = self.keys.len() + 1;
        uid.map_or(ANY, |uid| *self.keys.entry(uid.clone()).or_insert(next))
    }

    /// The keys under which a rule that fits one of these entities can stand.
    fn keys_of<'a>(&'a self, entities: impl Iterator<Item = &'a Entity>) -> impl Iterator<Item = EntityKey> {
        let uids = entities.flat_map(|entity| std::iter::once(entity.uid()).chain(entity.ancestors()));
        uids.filter_map(|uid| self.keys.get(uid).copied()).chain([ANY])
    }

    pub(crate) fn bucket(&self, action: &Entity, principal: &RequestEntity) -> RuleBucket<'_> {
        let principals: Vec<_> = self.keys_of(principal.entities().map(|entity| &**entity)).collect();
        let actions = self.keys_of(std::iter::once(action));
        let pairs = actions.flat_map(|action| principals.iter().map(move |principal| (action, *principal)));
        let by_resource = pairs.filter_map(|pair| self.by_action_and_principal.get(&pair)).collect();
        RuleBucket { index: self, by_resource }
    }

    /// The paths below a folder that some rule may hold back, each with those rules.
    pub(crate) fn named_below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a [usize])> + use<'a> {
        let inside =
            if self.by_named_path.is_empty() { String::new() } else { format!("{}/", folder.trim_end_matches('/')) };
        let from_folder = self.by_named_path.range::<str, _>((Bound::Excluded(inside.as_str()), Bound::Unbounded));
        let below = from_folder.take_while(move |(path, _)| path.starts_with(&inside));
        below.map(|(path, rules)| (path.as_str(), rules.as_slice()))
    }
}

impl RuleBucket<'_> {
    /// A superset of the rules whose scope fits, in the order of the files.
    pub(crate) fn candidates(&self, resource: &RequestEntity) -> RulePositions {
        let keys = self.index.keys_of(resource.entities().map(|entity| &**entity));
        in_order(keys.flat_map(|key| self.by_resource.iter().filter_map(move |rules| rules.get(&key))))
    }

    /// The same for any resource.
    pub(crate) fn all(&self) -> RulePositions {
        in_order(self.by_resource.iter().flat_map(|rules| rules.values()))
    }
}

fn in_order<'a>(lists: impl Iterator<Item = &'a RulePositions>) -> RulePositions {
    let mut positions: RulePositions = lists.flatten().copied().collect();
    positions.sort_unstable();
    positions.dedup();
    positions
}
