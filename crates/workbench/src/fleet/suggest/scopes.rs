//! Generalises the resources that were touched to a few scopes that contain them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use toolgate_core::paths::path;
use toolgate_core::policy::Resource;

use toolgate_core::sql::SqlObjectKind;

use super::usage::SampleCall;

const MAX_SCOPES: usize = 64;
/// Programs and hosts are never joined to fewer scopes, and an agent uses many.
const MAX_NAMED_SCOPES: usize = 256;
/// How many different entries of a folder must have been touched for the folder to be named: files, or any.
const FILES_FOR_FOLDER: usize = 2;
const ENTRIES_FOR_FOLDER: usize = 5;
const HOSTS_FOR_DOMAIN: usize = 3;
const IDS_FOR_TYPE: usize = 20;
/// The types of which a draft never permits every entity.
const NAMED_ONE_BY_ONE: [&str; 6] = ["Path", "Host", "Program", "Prompt", "Server", "Uri"];

/// A set of resources of one type that a permit can name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResourceScope {
    pub type_name: String,
    pub reach: ScopeExtent,
}

/// Which entities of a type a scope covers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ScopeExtent {
    Any,
    /// All that is in the entity of this type and id.
    Within(String, String),
    Exactly(String),
}

/// How often a scope was used, with a sample call.
#[derive(Clone)]
pub(crate) struct ScopeUsage {
    pub count: u64,
    pub sample: Option<Rc<SampleCall>>,
    /// For an entity of the user's own, its parent.
    parent: Option<(String, String)>,
}

impl ScopeUsage {
    pub(crate) const NONE: Self = Self { count: 0, sample: None, parent: None };

    pub(crate) fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.sample = self.sample.take().or_else(|| other.sample.clone());
    }
}

impl ResourceScope {
    fn new(type_name: &str, reach: ScopeExtent) -> Self {
        Self { type_name: type_name.to_owned(), reach }
    }

    pub(crate) fn any(type_name: &str) -> Self {
        Self::new(type_name, ScopeExtent::Any)
    }

    pub(crate) fn exactly(type_name: &str, id: &str) -> Self {
        Self::new(type_name, ScopeExtent::Exactly(id.to_owned()))
    }

    pub(crate) fn folder(path: &str) -> Self {
        Self::new("Path", ScopeExtent::Within("Path".to_owned(), path.to_owned()))
    }

    /// For what a query touches: a table with all its columns, a function, or the schema of a query without tables.
    pub(crate) fn of_query(resource: &Resource) -> Option<Self> {
        let table = match resource.as_sql()?.0 {
            SqlObjectKind::Table => resource.id(),
            SqlObjectKind::Column => resource.parents().next()?.1,
            SqlObjectKind::Schema | SqlObjectKind::Function => {
                return Some(Self::exactly(resource.type_name(), resource.id()));
            }
        };
        Some(Self::new("Table", ScopeExtent::Within("Table".to_owned(), table.to_owned())))
    }

    pub(crate) fn id(&self) -> &str {
        match &self.reach {
            ScopeExtent::Any => "",
            ScopeExtent::Within(_, id) | ScopeExtent::Exactly(id) => id,
        }
    }

    /// The folder that a draft may name in place of this one file.
    pub(crate) fn folder_of_file(&self) -> Option<&str> {
        let is_file =
            self.type_name == "Path" && matches!(&self.reach, ScopeExtent::Exactly(id) if looks_like_file(id));
        self.id().rsplit_once('/').map(|(folder, _)| folder).filter(|folder| is_file && !is_broad(folder))
    }

    /// `parent` is that of `other`, if it has one of the user's own types.
    fn holds(&self, other: &Self, parent: Option<&(String, String)>) -> bool {
        let id = other.id();
        self.type_name == other.type_name
            && match (&self.reach, self.type_name.as_str()) {
                (ScopeExtent::Any, _) => true,
                (ScopeExtent::Within(_, folder), "Path") => {
                    id.strip_prefix(folder.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                }
                (ScopeExtent::Within(_, domain), "Host") => {
                    id.strip_suffix(domain.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
                }
                (ScopeExtent::Within(type_name, id), _) => {
                    self == other || parent.is_some_and(|it| it.0 == *type_name && it.1 == *id)
                }
                (ScopeExtent::Exactly(_), _) => self == other,
            }
    }
}

/// The scopes that cover the resources that were touched. None of them contains another.
#[derive(Clone, Default)]
pub(crate) struct ScopeSet(pub BTreeMap<ResourceScope, ScopeUsage>);

impl ScopeSet {
    /// Gives the bytes by which it grew, or `None` when it is full.
    pub(crate) fn add(&mut self, resource: &Resource, sample: Option<&Rc<SampleCall>>) -> Option<usize> {
        let type_name = resource.type_name();
        let scope = ResourceScope::exactly(type_name, resource.id());
        let parent = resource.parents().next().filter(|_| !NAMED_ONE_BY_ONE.contains(&type_name));
        let parent = parent.map(|(kind, id)| (kind.to_owned(), id.to_owned()));
        let used = ScopeUsage { count: 1, sample: sample.cloned(), parent };
        if let Some((_, known)) = self.0.iter_mut().find(|(known, _)| known.holds(&scope, used.parent.as_ref())) {
            known.add(&used);
            return Some(0);
        }
        self.0.insert(scope.clone(), used);
        match type_name {
            "Path" => self.widen_path(resource.id()),
            "Host" => self.widen_host(resource),
            _ => self.widen_own(resource),
        }
        if self.0.len() > if matches!(type_name, "Program" | "Host") { MAX_NAMED_SCOPES } else { MAX_SCOPES } {
            self.0.remove(&scope);
            return None;
        }
        Some(256 + resource.id().len() + sample.map_or(0, |sample| sample.bytes))
    }

    /// The same as `add`, for a scope that is known to be the right one.
    pub(crate) fn add_scope(&mut self, scope: ResourceScope, sample: Option<&Rc<SampleCall>>) -> Option<usize> {
        let used = ScopeUsage { count: 1, sample: sample.cloned(), parent: None };
        let is_new = !self.covers(&scope, &used);
        if is_new && self.0.len() >= MAX_SCOPES {
            return None;
        }
        if is_new {
            self.widen(scope.clone());
        }
        let (_, known) = self.0.iter_mut().find(|(known, _)| known.holds(&scope, None))?;
        known.add(&used);
        Some(if is_new { 256 + scope.id().len() + sample.map_or(0, |sample| sample.bytes) } else { 0 })
    }

    /// A coding agent's scratch files have new names every day, so a few of them bring in the whole of `/tmp`.
    pub(crate) fn widen_scratch_files(&mut self) {
        let scratch = ResourceScope::folder("/tmp");
        if self.0.keys().filter(|scope| scratch.holds(scope, None)).count() >= ENTRIES_FOR_FOLDER {
            self.widen(scratch);
        }
    }

    pub(crate) fn covers(&self, scope: &ResourceScope, used: &ScopeUsage) -> bool {
        self.0.keys().any(|known| known.holds(scope, used.parent.as_ref()))
    }

    /// Puts `wider` in the place of all that it holds.
    pub(crate) fn widen(&mut self, wider: ResourceScope) {
        if self.0.keys().any(|known| *known != wider && known.holds(&wider, None)) {
            return;
        }
        let mut all = ScopeUsage::NONE;
        self.0
            .extract_if(.., |scope, used| wider.holds(scope, used.parent.as_ref()))
            .for_each(|(_, used)| all.add(&used));
        self.0.insert(wider, all);
    }

    fn widen_path(&mut self, added: &str) {
        let mut folders: Vec<_> = path::ancestors(added).filter(|folder| !is_broad(folder)).collect();
        folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        for folder in folders {
            let paths = self.0.keys().filter(|scope| scope.type_name == "Path");
            let inside = paths.filter_map(|scope| Some((scope, scope.id().strip_prefix(folder)?.strip_prefix('/')?)));
            let entries = inside.clone().filter_map(|(_, rest)| rest.split('/').next()).collect::<BTreeSet<_>>().len();
            let files = inside.filter(|(scope, _)| scope.folder_of_file() == Some(folder)).count();
            if files >= FILES_FOR_FOLDER || entries >= ENTRIES_FOR_FOLDER {
                self.widen(ResourceScope::folder(folder));
            }
            // The folders above have gained no entry.
            if entries > 1 {
                return;
            }
        }
    }

    /// A domain is named only if it was called itself, since one like `co.uk` has unrelated hosts below it.
    fn widen_host(&mut self, added: &Resource) {
        let domains = added.parents().map(|(_, domain)| domain).chain([added.id()]);
        for domain in domains.filter(|domain| domain.contains('.')) {
            let wider = ResourceScope::new("Host", ScopeExtent::Within("Host".to_owned(), domain.to_owned()));
            let was_called = self.0.contains_key(&ResourceScope::exactly("Host", domain));
            if was_called && self.0.keys().filter(|known| wider.holds(known, None)).count() > HOSTS_FOR_DOMAIN {
                self.widen(wider);
            }
        }
    }

    fn widen_own(&mut self, added: &Resource) {
        let type_name = added.type_name();
        if NAMED_ONE_BY_ONE.contains(&type_name) {
            return;
        }
        let (reach, enough) = match added.parents().next() {
            Some((kind, id)) => (ScopeExtent::Within(kind.to_owned(), id.to_owned()), 2),
            None => (ScopeExtent::Any, IDS_FOR_TYPE),
        };
        let wider = ResourceScope::new(type_name, reach);
        if self.0.iter().filter(|(scope, used)| wider.holds(scope, used.parent.as_ref())).count() >= enough {
            self.widen(wider);
        }
    }
}

/// Offline, only its name can tell. A folder that is taken for a file would bring in its parent, so `v1.2` is none.
fn looks_like_file(path: &str) -> bool {
    let extension = std::path::Path::new(path).extension().and_then(|extension| extension.to_str());
    extension.is_some_and(|it| {
        it.len() <= 8 && it.starts_with(char::is_alphabetic) && !matches!(it, "d" | "git" | "com" | "org")
    })
}

/// The root, the system's own folders, homes, and a home's hidden entries, where keys lie beside settings.
pub(crate) fn is_broad(path: &str) -> bool {
    const SYSTEM: &str =
        "bin boot dev etc home lib media mnt opt private proc root run srv sys tmp usr var Users Volumes";
    match path.split('/').filter(|name| !name.is_empty()).take(4).collect::<Vec<_>>().as_slice() {
        [] | ["home" | "Users", _] | ["var", "lib" | "run" | "tmp"] | ["private", "etc" | "tmp" | "var"] => true,
        ["home" | "Users", _, entry] | ["root", entry] => entry.starts_with('.'),
        [top] => SYSTEM.split(' ').any(|name| name == *top),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(paths: &[&str]) -> Vec<String> {
        let mut scopes = ScopeSet::default();
        for path in paths {
            scopes.add(&Resource::path((*path).to_owned(), true), None);
        }
        assert_eq!(scopes.0.values().map(|used| used.count).sum::<u64>(), paths.len() as u64);
        let mark = |scope: &ResourceScope| if matches!(scope.reach, ScopeExtent::Within(..)) { "in " } else { "" };
        scopes.0.keys().map(|scope| format!("{}{}", mark(scope), scope.id())).collect()
    }

    #[test]
    fn a_folder_is_named_for_its_files_or_for_many_entries() {
        assert_eq!(named(&["/a/b/1.md", "/a/b/2.md", "/a/b", "/a/bc/3.md"]), ["in /a/b", "/a/bc/3.md"]);
        assert_eq!(named(&["/a/rules", "/a/alerts"]), ["/a/alerts", "/a/rules"]);
        assert_eq!(named(&["/l/1/a.log", "/l/2/a.log", "/l/3/a.log", "/l/4/a.log", "/l/5/a.log"]), ["in /l"]);
    }

    #[test]
    fn no_draft_widens_to_the_root_a_system_folder_or_a_home() {
        for folder in ["", "/etc", "/home", "/home/me", "/home/me/.ssh", "/root/.aws"] {
            let paths: Vec<_> = (0..9).map(|number| format!("{folder}/{number}.txt")).collect();
            assert_eq!(named(&paths.iter().map(String::as_str).collect::<Vec<_>>()), paths);
        }
    }
}
