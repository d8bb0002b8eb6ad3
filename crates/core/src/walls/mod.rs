//! What a confined agent can read and write, computed from the policy. The sandbox turns it into mounts.
//!
//! Start reading in `plan.rs`. The disk is looked at here, and every decision comes from a [`WallJudge`].

mod access;
mod areas;
mod build;
mod describe;
mod git;
mod git_programs;
mod hard_links;
mod judge;
mod listing;
mod named;
mod names;
mod network;
mod outline;
mod plan;
mod protect;
mod question;
mod rulings;
mod scan;
mod strict;
mod system;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use git::repository_of;
pub use judge::RulebookJudge;
pub use network::describe_network;
pub use question::{ActionRuling, GuardedPath, PathRuling, RuleOutline, RulingOutcome};
pub use question::{MAX_QUESTION_PATHS, WallAnswer, WallJudge, WallQuestion};
use serde::{Deserialize, Serialize};
pub use system::{KERNEL_FOLDERS, NETWORK_PATHS, SYSTEM_PATHS};
pub use watch::ProtectBaseline;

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
    /// The settings that git's configs include, and the targets of hooks that are links. Some may be missing, also inside
    /// git's folders. Git fails on a folder at such a path.
    pub git_files: Vec<PathBuf>,
    /// Where the walls are stricter than the policy, or cannot follow it.
    pub notes: Vec<String>,
    /// What [`Walls::new_protected_paths`] compares with.
    pub baseline: Option<Arc<ProtectBaseline>>,
}

impl Walls {
    /// Looks at the disk, and blocks. The caller's workspace and home should be real paths.
    pub fn compute(rulebook: &Rulebook, caller: &Caller, options: &WallOptions) -> anyhow::Result<Self> {
        let mut judge = RulebookJudge::new(rulebook, Arc::new(caller.clone()));
        judge.shares_disk = true;
        Self::compute_with(&judge, caller, options)
    }

    /// The same with the rules of any judge, such as a central gateway.
    pub fn compute_with(judge: &dyn WallJudge, caller: &Caller, options: &WallOptions) -> anyhow::Result<Self> {
        plan::compute(judge, caller, options)
    }

    /// The access to a real path, without git's exception.
    pub fn access(&self, path: &Path) -> FileAccess {
        self.walls.iter().rfind(|wall| path.starts_with(&wall.path)).map_or(FileAccess::Hidden, |wall| wall.access)
    }
}
