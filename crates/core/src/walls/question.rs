//! The questions that computing walls puts to the rules, and their answers. They are plain data, so that the disk can be
//! on one machine and the rules on another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::FileAccess;
use crate::paths::PathTest;

/// The most paths in one question.
pub const MAX_QUESTION_PATHS: usize = 256;

/// Whoever answers for one caller's rules: a rulebook in this process, or a gateway elsewhere.
pub trait WallJudge {
    fn answer(&self, question: &WallQuestion) -> anyhow::Result<WallAnswer>;
}

/// The parts of a [`WallAnswer`] that are wanted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WallQuestion {
    pub outline: bool,
    pub network: bool,
    /// Absolute paths. Each is judged as it is written, and for itself alone.
    pub paths: Vec<String>,
}

/// What the rules say to one [`WallQuestion`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WallAnswer {
    /// The digest of the rules that answered.
    pub rules: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<RuleOutline>,
    /// What can be reached through the egress proxy, for a person: an action, some hosts, and what they get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network: Vec<[String; 3]>,
    /// One for each path of the question.
    pub paths: Vec<PathRuling>,
}

/// Where on a disk the rules can change their answer. All its paths are absolute.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RuleOutline {
    pub log_only: bool,
    /// The paths that rules name.
    pub named: BTreeSet<String>,
    /// Whether a rule can tell a named folder from the files in it, as with `resource == Path::"/a"`.
    pub compares_paths: bool,
    /// The named paths that a permit to write covers.
    pub writable: BTreeSet<String>,
    /// The rules' tests of names.
    pub tests: BTreeSet<PathTest>,
    /// The folders in which those tests can matter.
    pub tested: BTreeSet<String>,
    /// The folders in which a name can make a file readable.
    pub opening: BTreeSet<String>,
    pub protect: Vec<String>,
    /// The gateway's own files, if it shares its disk with the caller.
    pub own: Vec<GuardedPath>,
    pub notes: Vec<String>,
}

/// A path that gets at most some access, however it is reached and whether or not it exists.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GuardedPath {
    pub path: std::path::PathBuf,
    pub access: FileAccess,
    /// What it would be if it were created.
    pub is_folder: bool,
    pub cause: String,
}

/// The strict answers about one path, leaving aside `protect` and toolgate's own files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PathRuling {
    pub read: ActionRuling,
    pub write: ActionRuling,
    pub delete: ActionRuling,
}

/// The strict answer about one action on one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActionRuling {
    pub outcome: RulingOutcome,
    /// The reason, with the policies behind it.
    pub cause: String,
}

/// Whether an action is allowed at any time in any run. The strictest comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RulingOutcome {
    /// A forbid applies, or may apply.
    Forbidden,
    /// No permit is sure to apply.
    Unpermitted,
    /// Only the write switch is against it.
    WritesOff,
    Allowed,
}

impl PathRuling {
    pub(super) fn all(outcome: RulingOutcome, cause: &str) -> Self {
        let ruling = ActionRuling { outcome, cause: cause.to_owned() };
        Self { read: ruling.clone(), write: ruling.clone(), delete: ruling }
    }

    /// The stricter of writing and deleting, since a writable mount allows both.
    pub(super) fn change(&self) -> &ActionRuling {
        if self.delete.outcome < self.write.outcome { &self.delete } else { &self.write }
    }
}
