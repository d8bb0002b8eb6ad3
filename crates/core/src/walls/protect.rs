//! The `protect` patterns, in the forms that a search of a disk needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::names::{NameIndex, NameShape};
use super::rulings::ANY_NAME;
use crate::config::DEFAULT_PROTECT;
use crate::policy::shape::ProtectPatterns;

pub(super) const PROTECT_CAUSE: &str = "`protect`";
const MAX_CHOICES: usize = 256;
/// Packages ship folders such as `.vscode`, and an installer must be able to delete them. What is in these folders is
/// code that the project runs anyway.
const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];

/// The patterns, with quick tests for the names that they ask for.
pub(super) struct ProtectRules {
    patterns: ProtectPatterns,
    /// Those that are not among the defaults. They hold in the workspace's installed packages too.
    added_patterns: ProtectPatterns,
    workspace: PathBuf,
    pub is_empty: bool,
    /// Whether git's folders are protected whole.
    pub covers_git: bool,
    /// For each pattern a name that every match has or is below, with how many levels below.
    triggers: NameIndex,
    /// The names of folders in which a pattern goes on.
    holders: NameIndex,
    /// The patterns without wildcards, and whether each is a folder. A relative one matches in any folder.
    literals: BTreeMap<PathBuf, bool>,
}

impl ProtectRules {
    pub(super) fn new(texts: &[String], workspace: &Path) -> anyhow::Result<Self> {
        let patterns = ProtectPatterns::new(texts.iter().map(String::as_str)).context("`protect`")?;
        let added = texts.iter().map(String::as_str).filter(|text| !DEFAULT_PROTECT.contains(text));
        let added_patterns = ProtectPatterns::new(added).context("`protect`")?;
        let (mut triggers, mut holders, mut literals) = (Vec::new(), Vec::new(), BTreeMap::new());
        for text in texts {
            let Some(choices) = choices(text).filter(|_| !text.contains(['[', '\\']) && text.is_ascii()) else {
                triggers.push((NameShape::default(), 0));
                holders.push((NameShape::default(), 0));
                continue;
            };
            for choice in choices {
                let stem = choice.trim_end_matches("/**");
                let names: Vec<_> = stem.split('/').filter(|name| !name.is_empty()).collect();
                let tail = names.rsplit(|name| *name == "**").next().unwrap_or_default();
                let trigger = tail.iter().rposition(|name| !name.contains(['*', '?'])).unwrap_or(0);
                let depth = tail.len().saturating_sub(trigger + 1);
                triggers.push((tail.get(trigger).map(|name| shape(name)).unwrap_or_default(), depth));
                holders.extend(names.iter().rev().skip(1).filter(|name| **name != "**").map(|name| (shape(name), 0)));
                let literal = stem.trim_start_matches("**/");
                if !literal.is_empty() && !literal.contains(['*', '?']) && !crate::paths::path::has_dot_segment(literal)
                {
                    *literals.entry(PathBuf::from(literal)).or_default() |= stem != choice;
                }
            }
        }
        let covers_git = patterns.covers(&format!("/{ANY_NAME}/.git/{ANY_NAME}"));
        let (triggers, holders) = (NameIndex::new(triggers), NameIndex::new(holders));
        let workspace = workspace.to_owned();
        Ok(Self {
            patterns,
            added_patterns,
            workspace,
            is_empty: texts.is_empty(),
            covers_git,
            triggers,
            holders,
            literals,
        })
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        let above =
            path.ancestors().skip(1).take_while(|above| above.starts_with(&self.workspace) && *above != self.workspace);
        match above.filter(|above| PACKAGE_FOLDERS.iter().any(|name| above.ends_with(name))).last() {
            Some(packages) => {
                self.added_patterns.covers(&path.to_string_lossy()) || self.patterns.covers(&packages.to_string_lossy())
            }
            None => !self.is_empty && self.patterns.covers(&path.to_string_lossy()),
        }
    }

    pub(super) fn covers_inside(&self, folder: &Path) -> bool {
        self.covers(&folder.join(ANY_NAME))
    }

    /// Whether the folder is protected, and so are some or all names in it. `.claude` is, and one called `head` is not.
    pub(super) fn freezes(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
        self.covers(folder) && (self.holders.find(name).is_some() || self.covers_inside(folder))
    }

    /// `levels` is how many levels of entries, from this one down, may match whatever their names. Gives the same for
    /// the entries in this one, if it may match itself or hold matches.
    pub(super) fn step(&self, levels: usize, name: &[u8]) -> Option<usize> {
        self.triggers.find(name).max(levels.checked_sub(1))
    }

    /// The `levels` for the entries of a folder. Absent in git's data, where the patterns do not hold.
    pub(super) fn levels_in(&self, folder: &Path) -> Option<usize> {
        let mut levels = 0;
        for name in folder {
            if self.covers_git && name == ".git" {
                return None;
            }
            levels = self.step(levels, name.as_encoded_bytes()).unwrap_or(0);
        }
        Some(levels)
    }

    /// The protected paths that can be named without a search, from these folders, and whether each is a folder.
    pub(super) fn literal_paths(&self, roots: &[&Path]) -> BTreeMap<PathBuf, bool> {
        let mut paths = BTreeMap::new();
        for (literal, is_folder) in &self.literals {
            for path in roots.iter().map(|root| root.join(literal)) {
                let is_folder = *is_folder || self.freezes(&path);
                paths.insert(path, is_folder);
            }
        }
        paths
    }
}

fn shape(name: &str) -> NameShape {
    NameShape::new(&name.split(['*', '?']).collect::<Vec<_>>())
}

/// The patterns that a pattern's braces stand for, unless they are too many.
fn choices(pattern: &str) -> Option<Vec<String>> {
    let (mut pending, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(next) = pending.pop() {
        match next.split_once('}') {
            Some((start, after)) => {
                let (before, inside) = start.rsplit_once('{')?;
                pending.extend(inside.split(',').map(|choice| [before, choice, after].concat()));
            }
            None => done.push(next),
        }
        if pending.len() + done.len() > MAX_CHOICES {
            return None;
        }
    }
    Some(done)
}
