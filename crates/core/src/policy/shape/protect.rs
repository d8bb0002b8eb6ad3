//! The `protect` patterns: paths that no call may write.

use globset::{GlobBuilder, GlobSet};

use super::own_files::PathAccess;
use crate::paths::{Platform, macos, path};

/// The compiled patterns of the `protect` setting.
pub(crate) struct ProtectPatterns {
    /// Each as it is written, and folded for macOS. Those that start with `~` are here twice: as they stand, and in
    /// the gateway's own home folder.
    patterns: GlobSet,
    has_home_patterns: bool,
}

impl ProtectPatterns {
    pub(crate) fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self, globset::Error> {
        let mut texts = Vec::new();
        for pattern in patterns {
            let is_anchored = pattern.starts_with(['/', '~']) || pattern.starts_with("**");
            texts.push(if is_anchored { pattern.to_owned() } else { format!("**/{pattern}") });
            texts.extend(pattern.starts_with('~').then(|| path::as_a_program_reads(pattern, "")).flatten());
        }
        let mut globs = Vec::new();
        for text in &texts {
            let glob = |text: &str| GlobBuilder::new(text).literal_separator(true).case_insensitive(true).build();
            globs.push(glob(text)?);
            // A glob ignores the case of ASCII letters only. Folding can spoil a range, which then stays as written.
            globs.extend((!text.is_ascii()).then(|| glob(&macos::fold(text)).ok()).flatten());
        }
        Ok(Self { patterns: GlobSet::new(globs)?, has_home_patterns: texts.iter().any(|text| text.starts_with('~')) })
    }

    pub(super) fn matches(&self, path: &str, access: PathAccess) -> bool {
        let matches_here = |path: &str| {
            self.covers(path) || (self.has_home_patterns && !access.is_local && self.covers_in_any_home(path))
        };
        matches_here(path)
            || (access.platform == Platform::Macos
                && macos::aliases(&macos::fold(path)).iter().any(|alias| matches_here(alias)))
    }

    /// A folder is protected when all that is in it is, or another could be moved into its place.
    pub(crate) fn covers(&self, path: &str) -> bool {
        self.patterns.is_match(path) || self.patterns.is_match(format!("{path}/\0"))
    }

    /// On another machine the home folder is not known. Unless the path is in a usual one, it may be any folder.
    fn covers_in_any_home(&self, path: &str) -> bool {
        let is_usual = |folder: &&str| {
            let parent = path::ancestors(folder).next().unwrap_or_default();
            *folder == "/root" || parent == "/home" || parent.eq_ignore_ascii_case("/Users")
        };
        let covers = |home: &str| path::below(path, home).is_some_and(|rest| self.covers(&format!("~/{rest}")));
        match path::ancestors(path).find(is_usual) {
            Some(home) => covers(home),
            None => path::ancestors(path).any(covers),
        }
    }
}
