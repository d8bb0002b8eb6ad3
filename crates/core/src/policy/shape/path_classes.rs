//! Sorts paths into classes that some rules cannot tell apart, so that one path can be judged for each class.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::digest;
use crate::paths::path::{self, PathAttribute};
use crate::paths::{CallerFolders, PathTest, Platform, TextPattern, macos};
use crate::policy::rules::{Rule, RulePaths};

/// Sorts paths into classes that a set of rules cannot tell apart.
pub(crate) struct PathClassifier {
    platform: Platform,
    /// Every path that a rule names, with a number of its own.
    named: HashMap<String, usize>,
    tests: BTreeMap<PathAttribute, AttributeTests>,
    /// The folder of the last path, and the nearest named path at or above it.
    last_folder: (String, Option<usize>),
    /// Differs when the rules could sort paths differently.
    pub digest: String,
}

/// All the tests that the rules make of one attribute of a path.
#[derive(Default)]
struct AttributeTests {
    exact: HashSet<String>,
    patterns: Vec<TextPattern>,
    reads_value: bool,
}

/// All that the rules can tell about a path. Paths of one class get the same decision.
#[derive(PartialEq, Eq, Hash, Default)]
pub(crate) struct PathClass {
    nearest_named: Option<usize>,
    values: Vec<(PathAttribute, String)>,
    matched_patterns: Vec<(PathAttribute, usize)>,
}

impl PathClassifier {
    pub(crate) fn new(rules: &[(&Rule, &RulePaths)], folders: &CallerFolders, platform: Platform) -> Self {
        let named =
            rules.iter().flat_map(|(rule, paths)| paths.named.iter().map(String::as_str).chain(rule.scope_path()));
        let named = named.flat_map(|id| folders.resolve(id));
        Self::of_tests(rules.iter().flat_map(|(_, paths)| &paths.tests).collect(), named, platform)
    }

    pub(crate) fn of_tests(
        all_tests: BTreeSet<&PathTest>,
        named: impl Iterator<Item = String>,
        platform: Platform,
    ) -> Self {
        let is_macos = platform == Platform::Macos;
        let mut tests = BTreeMap::<_, AttributeTests>::new();
        let mut described = Vec::new();
        for PathTest { attribute, pattern } in all_tests {
            let of_attribute = tests.entry(*attribute).or_default();
            let pieces = pattern.as_ref().map_or(&[][..], TextPattern::pieces);
            described.push(format!("{} {} {}", attribute.name(), pieces.len(), pieces.join("\0")));
            match pattern.as_ref().map(|pattern| if is_macos { pattern.map(macos::fold) } else { pattern.clone() }) {
                Some(pattern) if pattern.pieces().len() == 1 => of_attribute.exact.extend(pattern.pieces().to_vec()),
                Some(pattern) => of_attribute.patterns.push(pattern),
                None => of_attribute.reads_value = true,
            }
        }
        let named: BTreeSet<_> = named.map(|path| platform.key(&path)).collect();
        let digest = digest::of_parts(described.iter().chain(&named));
        Self {
            platform,
            named: named.into_iter().zip(0..).collect(),
            tests,
            last_folder: (String::new(), None),
            digest: hex::encode(digest.first_chunk::<8>().copied().unwrap_or_default()),
        }
    }

    pub(crate) fn of(&mut self, path: &str) -> PathClass {
        let mut class = PathClass::default();
        if self.platform == Platform::Macos {
            class.nearest_named = self.nearest_named(&macos::key(path));
            for alias in macos::aliases(&macos::fold(path)) {
                self.test(&alias, &mut class);
            }
            class.values.sort();
            class.values.dedup();
            class.matched_patterns.sort();
            class.matched_patterns.dedup();
        } else {
            class.nearest_named = self.nearest_named(path);
            self.test(path, &mut class);
        }
        class
    }

    fn test(&self, path: &str, class: &mut PathClass) {
        for (attribute, tests) in &self.tests {
            let value = attribute.of(path);
            let matched = tests.patterns.iter().enumerate().filter(|(_, pattern)| pattern.find(&value).is_some());
            class.matched_patterns.extend(matched.map(|(position, _)| (*attribute, position)));
            if tests.reads_value || tests.exact.contains(&*value) {
                class.values.push((*attribute, value.into_owned()));
            }
        }
    }

    fn nearest_named(&mut self, path: &str) -> Option<usize> {
        let folder = path::ancestors(path).next().unwrap_or_default();
        if self.last_folder.0 != folder {
            let nearest = path::ancestors(path).find_map(|folder| self.named.get(folder).copied());
            self.last_folder = (folder.to_owned(), nearest);
        }
        self.named.get(path).copied().or(self.last_folder.1)
    }
}
