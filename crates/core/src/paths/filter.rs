//! Which of the files below a folder a call opens.

use std::path::PathBuf;

use globset::{GlobBuilder, GlobSet};
use ignore::Match;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use serde::{Deserialize, Serialize};

use super::ignore_files::IgnoreFiles;
use super::path::{self, PathAttribute};

/// A filter with more text than this counts as opening every file.
const MAX_PATTERN_BYTES: usize = 8 << 10;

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

/// A filter, compiled for one folder. When it is unsure, it counts a file as opened.
pub(crate) struct FilterMatcher {
    /// `None` when every file is opened.
    patterns: Option<FilterPatterns>,
    pub obeys_ignore_files: bool,
    pub follows_links: bool,
    pub max_depth: usize,
}

/// The compiled globs and file types of a filter.
struct FilterPatterns {
    base: String,
    globs: Override,
    types: Types,
    include: GlobSet,
    exclude: GlobSet,
    exclude_folders: GlobSet,
    skips_hidden: bool,
}

impl FilterMatcher {
    /// `spelled` are the call's paths as it wrote them.
    pub(crate) fn new(filter: &Filter, folder: &str, spelled: &[String]) -> Self {
        let patterns = FilterPatterns::new(filter, folder, spelled);
        Self {
            obeys_ignore_files: filter.ignore_files && patterns.is_some(),
            patterns,
            follows_links: filter.follow_links,
            max_depth: filter.max_depth.unwrap_or(usize::MAX),
        }
    }

    /// Whether a file is opened, or a folder entered. Ignore files are asked about its real path.
    pub(crate) fn opens(&self, path: &str, is_folder: bool, ignore_files: Option<(&IgnoreFiles, PathBuf)>) -> bool {
        let Some(patterns) = &self.patterns else { return true };
        let name = PathAttribute::Name.text_in(path);
        let is_included = is_folder || patterns.include.is_empty() || patterns.include.is_match(name);
        let excluded = if is_folder { &patterns.exclude_folders } else { &patterns.exclude };
        if !is_included || excluded.is_match(name) {
            return false;
        }
        // The order is ripgrep's own.
        let by_globs = patterns.globs.matched(path::below(path, &patterns.base).unwrap_or(name), is_folder);
        if !by_globs.is_none() {
            return by_globs.is_whitelist();
        }
        let by_files = ignore_files.map_or(Match::None, |(files, real)| files.matched(&real, is_folder));
        let by_type = patterns.types.matched(name, is_folder);
        if by_files.is_ignore() || by_type.is_ignore() {
            return false;
        }
        by_files.is_whitelist() || by_type.is_whitelist() || !(patterns.skips_hidden && name.starts_with('.'))
    }
}

impl FilterPatterns {
    fn new(filter: &Filter, folder: &str, spelled: &[String]) -> Option<Self> {
        let lists = [&filter.globs, &filter.types, &filter.include, &filter.exclude, &filter.exclude_folders];
        if lists.into_iter().flatten().map(|text| text.len() + 8).sum::<usize>() > MAX_PATTERN_BYTES {
            return None;
        }
        let base = filter.base.as_deref().map_or_else(|| folder.to_owned(), path::without_dots);
        // A glob with a slash is held against the path as the program was given it.
        let is_anchored = (base == folder || path::below(folder, &base).is_some())
            && spelled.iter().all(|path| is_plain(path, &base));
        let mut globs = OverrideBuilder::new(".");
        for glob in &filter.globs {
            globs.case_insensitive(filter.ignore_case && !glob.starts_with('!')).ok()?;
            for reading in readings(glob, is_anchored.then_some(&base)) {
                globs.add(&reading).ok()?;
            }
        }
        let mut types = TypesBuilder::new();
        if !filter.types.is_empty() {
            types.add_defaults();
        }
        for name in &filter.types {
            types.select(name);
        }
        // grep reads braces as plain text, and knows character classes that these globs do not.
        let is_portable = |pattern: &&String| !pattern.contains(['{', '/']) && !pattern.contains("[:");
        let narrows = filter.include.iter().all(|pattern| !pattern.contains('/') && !pattern.contains("[:"));
        Some(Self {
            base,
            globs: globs.build().ok()?,
            types: types.build().ok()?,
            include: names(filter.include.iter().filter(|_| narrows), filter.ignore_case)?,
            exclude: names(filter.exclude.iter().filter(is_portable), false)?,
            exclude_folders: names(filter.exclude_folders.iter().filter(is_portable), false)?,
            skips_hidden: filter.skip_hidden,
        })
    }
}

fn names<'a>(patterns: impl Iterator<Item = &'a String>, ignores_case: bool) -> Option<GlobSet> {
    let globs = patterns.map(|pattern| GlobBuilder::new(pattern).case_insensitive(ignores_case).build().ok());
    GlobSet::new(globs.collect::<Option<Vec<_>>>()?).ok()
}

/// Whether a path is spelled as its normal form is, from the base on.
fn is_plain(path: &str, base: &str) -> bool {
    let rest = path::below(path, base).unwrap_or(path);
    let rest = rest.strip_prefix("./").unwrap_or(rest);
    rest == "." || !(path::has_dot_segment(rest) || rest.contains("//"))
}

/// The globs that stand for one. `base` is absent when it cannot be told what a glob with a slash starts from.
fn readings(glob: &str, base: Option<&String>) -> Vec<String> {
    let has_folder = glob.trim_start_matches('!').trim_start_matches("**/").trim_end_matches('/').contains('/');
    match base {
        _ if !has_folder => vec![glob.to_owned()],
        None if glob.starts_with('!') => Vec::new(),
        Some(_) if glob.starts_with('!') => vec![glob.to_owned()],
        Some(base) if !path::has_dot_segment(glob) => {
            // Gemini CLI also takes an absolute path.
            [glob.to_owned()].into_iter().chain(path::below(glob, base).map(|rest| format!("/{rest}"))).collect()
        }
        _ if glob.contains('{') => vec!["*".to_owned()],
        _ => vec![PathAttribute::Name.text_in(glob.trim_end_matches('/')).to_owned()],
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
