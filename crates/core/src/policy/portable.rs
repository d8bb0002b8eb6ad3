//! What `Path::"."` and `Path::"~"` stand for in a call.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use smol_str::SmolStr;

use super::entities::is_path;
use super::rules::{ABSOLUTE_PATH, IS_KNOWN, Rule, entity_literals, portable_path};
use super::{RequestEntity, Rulebook, Shaped, uid};
use crate::call::Caller;
use crate::cedar::{Entity, EntityUID, Literal, PartialValue, Value, ValueKind};
use crate::paths::{BaseFolder, CallerFolders, Links, ResourceFolders, path};

impl Caller {
    /// Its workspace and home. `links` is asked where one leads, unless the caller's real path is fixed already.
    pub fn folders(&self, links: Links<'_>) -> CallerFolders {
        self.folders_noting_links(links, &mut Vec::new())
    }

    fn folders_noting_links(&self, links: Links<'_>, recorded: &mut Vec<(String, String)>) -> CallerFolders {
        let normal = |folder: &Option<String>| path::absolute(folder.as_deref()?, None).ok();
        let mut spellings = |stated, real| -> Vec<String> {
            let Some(stated) = normal(stated) else { return Vec::new() };
            let real = normal(real).or_else(|| {
                let real = links.resolve(&stated).ok()??;
                recorded.push((stated.clone(), real.clone()));
                Some(real)
            });
            real.into_iter().chain([stated]).collect()
        };
        let workspace = spellings(&self.workspace, &self.real_workspace);
        CallerFolders::new(&workspace, &spellings(&self.home, &self.real_home))
    }
}

impl Rulebook {
    /// Whether any policy depends on this folder of the caller's.
    pub fn depends_on(&self, base: BaseFolder) -> bool {
        self.index.base_folders.contains(&base) || self.log_only.index.base_folders.contains(&base)
    }

    /// Whether any policy depends on the caller's workspace or home.
    pub fn has_portable_paths(&self) -> bool {
        BaseFolder::ALL.into_iter().any(|base| self.depends_on(base))
    }

    /// Every path that an enforced policy or `entities.json` names, as an absolute path for a caller with these folders.
    pub fn named_paths(&self, folders: &CallerFolders) -> BTreeSet<String> {
        let literals = self.rules().iter().flat_map(|rule| entity_literals(rule.policy.condition_ref()));
        let literals = literals.map(|(uid, _)| uid).filter(|uid| is_path(uid)).chain(self.directory.referenced_paths());
        let in_tests = self.index.paths.iter().flat_map(|paths| &paths.named).map(String::as_str);
        literals.map(|uid| uid.eid().as_ref()).chain(in_tests).flat_map(|id| folders.resolve(id)).collect()
    }

    /// Gives a call and its parts the caller's folders, if a policy depends on them.
    pub(super) fn add_folders(&self, whole: &mut Shaped, links: Links<'_>) {
        if !self.has_portable_paths() {
            return;
        }
        let has_paths = whole.judged().flat_map(|part| &part.resources).any(|resource| resource.as_path().is_some());
        let links = if has_paths { links } else { Links::AsText };
        whole.folders = whole.caller.folders_noting_links(links, &mut whole.links);
        for part in &mut whole.parts {
            part.folders.clone_from(&whole.folders);
        }
    }

    /// The folders under which one of a call's resources is judged. Absent when no policy depends on them.
    pub(super) fn folders_for(&self, shaped: &Shaped, resource: &Entity) -> Option<ResourceFolders> {
        let path = || is_path(resource.uid()).then(|| resource.uid().eid().as_ref());
        self.has_portable_paths().then(|| shaped.folders.for_resource(path()))
    }
}

/// What to tell a caller that these rules refuse a path because one of its folders is unknown.
pub(super) fn unknown_folder_advice<'a>(resource: &RequestEntity, rules: impl Iterator<Item = &'a Rule>) -> String {
    let Some(folders) = resource.folders.as_ref().filter(|_| is_path(resource.uid())) else { return String::new() };
    let unknown: Vec<_> = BaseFolder::ALL.into_iter().filter(|base| folders.get(*base).is_none()).collect();
    if unknown.is_empty() {
        return String::new();
    }
    let needed: BTreeSet<_> = rules.flat_map(|rule| &rule.base_folders).filter(|base| unknown.contains(base)).collect();
    let advice = needed.into_iter().map(|base| match base {
        BaseFolder::Workspace => {
            " The policies name paths in the workspace, and this caller has none: `/` and the home folder do not count. \
             Start the agent in a project's folder, or have its client send `Toolgate-Workspace`."
        }
        BaseFolder::Home => {
            " The policies name paths in the home folder, and this caller's is not known. \
             Set HOME for its hook, or have its client send `Toolgate-Home`."
        }
    });
    advice.collect()
}

/// The `Path` that a portable one stands for. Where its folder is unknown, that is a path which no call has.
pub(super) fn absolute_uid(named: &EntityUID, folders: &ResourceFolders) -> Option<EntityUID> {
    Some(uid("Path", &folders.resolve(portable_path(named)?).unwrap_or_default()))
}

/// The entity of a portable path, from which conditions read what it stands for.
pub(super) fn portable_entity(named: &EntityUID, folders: &ResourceFolders) -> Option<Arc<Entity>> {
    let is_known = folders.get(portable_path(named)?.base).is_some();
    let attributes = [(ABSOLUTE_PATH, Value::from(absolute_uid(named, folders)?)), (IS_KNOWN, is_known.into())];
    let attributes = attributes.map(|(name, value)| (SmolStr::new_static(name), PartialValue::from(value)));
    Some(Arc::new(Entity::new_with_attr_partial_value(named.clone(), attributes, HashSet::new(), HashSet::new(), [])))
}

/// The entity with absolute paths for the portable ones in its attributes and tags.
pub(super) fn with_absolute_paths(entity: &Entity, folders: &ResourceFolders) -> Arc<Entity> {
    let resolved = |(name, value): (&SmolStr, &PartialValue)| match value {
        PartialValue::Value(value) => (name.clone(), PartialValue::from(resolved_value(value, folders))),
        PartialValue::Residual(_) => (name.clone(), value.clone()),
    };
    Arc::new(Entity::new_with_attr_partial_value(
        entity.uid().clone(),
        entity.attrs().map(resolved),
        HashSet::new(),
        entity.ancestors().cloned().collect(),
        entity.tags().map(resolved),
    ))
}

fn resolved_value(value: &Value, folders: &ResourceFolders) -> Value {
    match &value.value {
        ValueKind::Lit(Literal::EntityUID(named)) => {
            absolute_uid(named, folders).map_or_else(|| value.clone(), Value::from)
        }
        ValueKind::Set(items) => Value::set(items.iter().map(|item| resolved_value(item, folders)), None),
        ValueKind::Record(members) => {
            Value::record(members.iter().map(|(name, member)| (name.clone(), resolved_value(member, folders))), None)
        }
        _ => value.clone(),
    }
}
