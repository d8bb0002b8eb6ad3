//! Which of the files below a folder a call opens.

use serde::{Deserialize, Serialize};

/// The `filter` argument of the built-in tools. The default opens every file, and follows no link.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// As ripgrep's `--glob`: `!` excludes, the last match wins, and a match overrides all other settings.
    #[serde(skip_serializing_if = "is_default")]
    pub globs: Vec<String>,
    /// The absolute folder that `globs` with a slash start from, if that is not the call's `cwd`.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<String>,
    /// Whether `globs` and `include` also open names in another case.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_case: bool,
    /// As ripgrep's `--type`.
    #[serde(skip_serializing_if = "is_default")]
    pub types: Vec<String>,
    /// As grep's `--include`: patterns of file names.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<String>,
    /// As grep's `--exclude`. It wins over `include`.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// As grep's `--exclude-dir`.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude_folders: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub skip_hidden: bool,
    /// Whether `.gitignore`, `.ignore` and `.rgignore` are obeyed.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_files: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub follow_links: bool,
    /// 1 stands for the folder's own files.
    #[serde(skip_serializing_if = "is_default")]
    pub max_depth: Option<usize>,
}

impl Filter {
    /// For a call that names a folder and opens none of its files.
    pub fn nothing() -> Self {
        Self { max_depth: Some(0), ..Self::default() }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
