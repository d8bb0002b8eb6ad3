//! Portable paths, such as `./src` and `~/.ssh`, and the folders that they start from for one caller.

use std::sync::Arc;

use super::path;

/// A folder that a portable path can start from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BaseFolder {
    Workspace,
    Home,
}

/// A path that a rule gives from the caller's workspace or home.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PortablePath<'a> {
    pub base: BaseFolder,
    /// Empty for the folder itself. Otherwise it starts with a slash.
    pub rest: &'a str,
}

/// A caller's workspace and home, each under every spelling that links give it. One that is unknown has none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CallerFolders {
    workspace: Vec<Arc<str>>,
    home: Vec<Arc<str>>,
}

/// The one spelling of the workspace and of the home under which a resource is judged.
#[derive(Debug, Clone, Default)]
pub struct ResourceFolders {
    workspace: Option<Arc<str>>,
    home: Option<Arc<str>>,
}

impl BaseFolder {
    pub const ALL: [Self; 2] = [Self::Workspace, Self::Home];

    /// The id of its `Path`.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Workspace => ".",
            Self::Home => "~",
        }
    }
}

impl<'a> PortablePath<'a> {
    pub fn parse(id: &'a str) -> Option<Self> {
        let (base, rest) = BaseFolder::ALL.into_iter().find_map(|it| Some((it, id.strip_prefix(it.symbol())?)))?;
        (rest.is_empty() || rest.starts_with('/')).then_some(Self { base, rest })
    }

    /// Its id without `.`, doubled slashes or a slash at the end.
    pub(crate) fn normal_id(self) -> Result<String, String> {
        if self.rest.split('/').any(|name| name == "..") {
            return Err("a path that starts with `.` or `~` cannot hold `..`".to_owned());
        }
        let rest = path::absolute(&format!("/{}", self.rest), None)?;
        Ok([self.base.symbol(), rest.trim_end_matches('/')].concat())
    }

    fn in_folder(self, folder: &str) -> String {
        if self.rest.is_empty() { folder.to_owned() } else { [folder.trim_end_matches('/'), self.rest].concat() }
    }
}

impl CallerFolders {
    /// Takes the normal spellings of each folder, the real one first.
    ///
    /// A workspace that is `/` or the home folder counts as unknown, since a permit for it would open far more than
    /// a project.
    pub(crate) fn new(workspace: &[String], home: &[String]) -> Self {
        let (mut workspace, home) = (spellings(workspace, home), spellings(home, workspace));
        if workspace.iter().any(|folder| &**folder == "/" || home.contains(folder)) {
            workspace.clear();
        }
        Self { workspace, home }
    }

    /// The folder's spellings, the real one first.
    pub fn spellings(&self, base: BaseFolder) -> &[Arc<str>] {
        match base {
            BaseFolder::Workspace => &self.workspace,
            BaseFolder::Home => &self.home,
        }
    }

    /// The absolute paths that a rule's path stands for, the real one first. There are none if its folder is unknown.
    pub fn resolve(&self, id: &str) -> Vec<String> {
        match PortablePath::parse(id) {
            Some(portable) => self.spellings(portable.base).iter().map(|folder| portable.in_folder(folder)).collect(),
            None => vec![id.to_owned()],
        }
    }

    /// The spellings that hold this path, or else the real ones.
    pub(crate) fn for_resource(&self, path: Option<&str>) -> ResourceFolders {
        let choose = |spellings: &[Arc<str>]| {
            let holding = spellings.iter().find(|folder| path.is_some_and(|path| rest_in(path, folder).is_some()));
            holding.or(spellings.first()).cloned()
        };
        ResourceFolders { workspace: choose(&self.workspace), home: choose(&self.home) }
    }

    /// For each spelling that is at, above or below a folder: how the portable ids of the paths below that folder
    /// start, and the spelling.
    pub(crate) fn prefixes_below(&self, folder: &str) -> Vec<(String, &str)> {
        let mut prefixes = Vec::new();
        for base in BaseFolder::ALL {
            for spelling in self.spellings(base) {
                if let Some(rest) = rest_in(folder, spelling) {
                    prefixes.push((format!("{}{rest}/", base.symbol()), &**spelling));
                } else if path::below(spelling, folder).is_some() {
                    prefixes.push((base.symbol().to_owned(), &**spelling));
                }
            }
        }
        prefixes
    }
}

impl ResourceFolders {
    pub(crate) fn get(&self, base: BaseFolder) -> Option<&str> {
        match base {
            BaseFolder::Workspace => self.workspace.as_deref(),
            BaseFolder::Home => self.home.as_deref(),
        }
    }

    pub(crate) fn resolve(&self, portable: PortablePath<'_>) -> Option<String> {
        Some(portable.in_folder(self.get(portable.base)?))
    }

    /// The id that names an absolute path from this folder, if the path is in it.
    pub(crate) fn portable_id(&self, base: BaseFolder, path: &str) -> Option<String> {
        Some([base.symbol(), rest_in(path, self.get(base)?)?].concat())
    }
}

/// The absolute path that a portable id stands for in one spelling of its folder.
pub(crate) fn resolve_in(id: &str, folder: &str) -> Option<String> {
    Some(PortablePath::parse(id)?.in_folder(folder))
}

/// What follows the folder in a path that is at or below it.
fn rest_in<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if path == folder {
        return Some("");
    }
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.starts_with('/'))
}

/// A folder inside the other one can also be reached through each spelling of that. No result is inside another.
fn spellings(own: &[String], other: &[String]) -> Vec<Arc<str>> {
    let rests = own.iter().flat_map(|folder| other.iter().filter_map(|outer| path::below(folder, outer)));
    let through_other = rests.flat_map(|rest| other.iter().map(move |outer| path::join(outer, rest)));
    let mut found: Vec<Arc<str>> = Vec::new();
    for spelling in own.iter().cloned().chain(through_other) {
        if !found.iter().any(|known| rest_in(&spelling, known).or(rest_in(known, &spelling)).is_some()) {
            found.push(spelling.into());
        }
    }
    found
}
