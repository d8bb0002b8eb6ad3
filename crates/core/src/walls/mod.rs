//! What a confined agent can read and write, computed from the policy. The sandbox turns it into mounts.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::call::Caller;
use crate::config::OwnPath;
use crate::policy::Rulebook;

/// What a confined agent can do with a path. The least comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileAccess {
    Hidden,
    Read,
    Write,
}

/// A file or folder whose access is not that of the folder around it, or that must keep its name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wall {
    pub path: PathBuf,
    pub access: FileAccess,
    /// The policy or setting behind it.
    pub cause: String,
}

/// A path in a writable folder that does not exist, and that must not be created. Its parents may be missing too.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AbsentPath {
    pub path: PathBuf,
    pub is_folder: bool,
    pub cause: String,
}

/// What the walls depend on besides the rules and the caller.
#[derive(Debug, Clone, Default)]
pub struct WallOptions {
    /// Whether all is writable but toolgate's own files. A central gateway's own mode counts in its place.
    pub log_only: bool,
    /// The command's own installation, which is readable unless a forbid applies.
    pub needed: Vec<PathBuf>,
    /// toolgate's own files, besides those that the config names.
    pub own: Vec<OwnPath>,
}

/// The part of the host's file system that a confined agent gets.
#[derive(Debug, Clone, Default)]
pub struct Walls {
    /// Real paths that exist, parents first. The deepest decides, and all else is absent. None is a link, and none is
    /// `/`, `/tmp` or `/run` itself, or in `/proc`, `/sys` or `/dev`. A hidden folder may hold further walls.
    pub walls: Vec<Wall>,
    /// Links to make, each with its target, such as `/bin` to `usr/bin`. Each lies in a hidden or absent folder.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Links in writable folders that must not be removed or replaced, such as a `.mcp.json` that leads elsewhere.
    pub protected_links: Vec<PathBuf>,
    pub absent_protected: Vec<AbsentPath>,
    /// Git's folders that only `protect` keeps from being written. Each has a read-only wall, and the sandbox opens the
    /// data in it. Walls inside one come from policies, and hold whatever git needs.
    pub git_folders: Vec<PathBuf>,
    /// Where the walls are stricter than the policy, or cannot follow it.
    pub notes: Vec<String>,
}

impl Walls {
    /// Looks at the disk, and blocks.
    pub fn compute(_rulebook: &Rulebook, _caller: &Caller, _options: &WallOptions) -> anyhow::Result<Self> {
        anyhow::bail!("this build cannot compute a sandbox's walls")
    }

    /// The access to a real path, without git's exception.
    pub fn access(&self, path: &Path) -> FileAccess {
        self.walls.iter().rfind(|wall| path.starts_with(&wall.path)).map_or(FileAccess::Hidden, |wall| wall.access)
    }

    /// What can be read and written, with the cause of each line, and then the notes.
    pub fn describe(&self) -> String {
        self.walls.iter().map(|wall| format!("{:?} {:?} {}\n", wall.access, wall.path, wall.cause)).collect()
    }

    /// The protected paths that have appeared in writable folders since the walls were computed. It blocks.
    pub fn new_protected_paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        anyhow::bail!("this build cannot look for protected paths")
    }
}
