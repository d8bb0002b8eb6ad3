//! Finds the files inside a folder that a call on that folder is also judged for.
//! They matter when rules test file names, or when the call follows links.

use std::io::{self, ErrorKind};

use foldhash::HashSet;

use super::Resource;
use super::bind::MAX_RESOURCES;
use super::path_classes::{PathClass, PathClassifier};
use crate::paths::disk::MAX_STEPS;
use crate::paths::filter::FilterMatcher;
use crate::paths::path::{self, PathAttribute};
use crate::paths::walk::{WalkVisitor, walk};
use crate::paths::{CallerFolders, Filter, Links, Platform};
use crate::policy::rules::{Rule, RulePaths};
use crate::redact::Redactor;

/// The start of the cause for which a folder could not be judged. A replay knows such a refusal by it.
pub const UNCHECKED_FOLDER: &str = "the files below";

/// Rules, each with what it says about paths.
type PathRules<'a> = [(&'a Rule, &'a RulePaths)];

/// A path that a call reaches through a folder that it names.
#[derive(Debug, Clone, PartialEq)]
pub struct InnerPath {
    pub folder: Resource,
    pub path: Resource,
    /// What to tell an agent that is refused for it.
    pub advice: String,
    /// Whether only log-only rules tell it from the other paths.
    pub is_for_log_only: bool,
}

/// One folder of a call, and how the call goes through it.
pub(super) struct FolderUse<'a> {
    pub tool: &'a str,
    pub folder: &'a str,
    /// The folder whose files it holds, or will hold after a copy.
    pub source: &'a str,
    /// The folder as the call wrote it.
    pub spelled: &'a [String],
    pub caller_folders: &'a CallerFolders,
    /// Present for a search or another call that says which files it opens.
    pub filter: Option<&'a Filter>,
    /// Whether the call may touch any path at all.
    pub is_dynamic: bool,
    pub redactor: &'a Redactor,
    pub platform: Platform,
    /// Whether the folder is on another machine.
    pub is_remote: bool,
}

/// The files and link targets that were found in a folder.
#[derive(Default)]
pub(super) struct FolderContents {
    /// One path of each class.
    pub files: Vec<String>,
    /// Where the links lead that leave the folder.
    pub link_targets: Vec<String>,
    /// What the journal keeps, so that the call can be judged again without the disk.
    pub records: Vec<(String, String)>,
    /// Whether the journal's record was made for other rules, so that files may be missing from it.
    pub is_incomplete: bool,
}

/// Keeps one path of each class from a walk through a folder.
struct ContentsCollector {
    classes: PathClassifier,
    seen: HashSet<PathClass>,
    contents: FolderContents,
}

impl FolderUse<'_> {
    /// `rules` are those whose principal and action fit.
    pub(crate) fn contents(&self, rules: &PathRules<'_>, links: Links<'_>) -> Result<FolderContents, String> {
        let overlaps = |rule: &Rule| {
            let scopes = self.scopes_of(rule);
            scopes.is_empty() || scopes.iter().any(|scope| self.overlaps(scope))
        };
        let rules: Vec<_> = rules.iter().copied().filter(|(rule, _)| overlaps(rule)).collect();
        let default = Filter::default();
        let filter = self.filter.unwrap_or(&default);
        let has_tests = rules.iter().any(|(_, paths)| !paths.tests.is_empty());
        if !has_tests && !filter.follow_links {
            return Ok(FolderContents::default());
        }
        let mut classes = PathClassifier::new(&rules, self.caller_folders, self.platform);
        // The folder itself is judged already.
        let seen = [classes.of(self.folder)].into_iter().collect();
        let mut collector = ContentsCollector { classes, seen, contents: FolderContents::default() };
        let collected = match links {
            _ if self.is_dynamic => self.examples(&rules).iter().try_for_each(|path| collector.opens(path)),
            Links::AsText => self.guess(&rules, filter, &mut collector),
            Links::Recorded(records) => self.recall(records, &mut collector),
            Links::OnDisk(disk) => disk.spend(1).and_then(|()| {
                let matcher = FilterMatcher::new(filter, self.folder, self.spelled);
                walk(disk, self.folder, self.source, &matcher, &mut collector)?;
                self.record(&mut collector);
                Ok(())
            }),
        };
        collected.map_err(|error| self.explain(&error))?;
        Ok(collector.contents)
    }

    /// The path in a rule's scope, under each of its spellings. Without one, the rule may fit any path.
    fn scopes_of(&self, rule: &Rule) -> Vec<String> {
        rule.scope_path().map(|scope| self.caller_folders.resolve(scope)).unwrap_or_default()
    }

    fn overlaps(&self, scope: &str) -> bool {
        let (scope, folder) = (self.platform.key(scope), self.platform.key(self.folder));
        scope == folder || path::below(&scope, &folder).is_some() || path::below(&folder, &scope).is_some()
    }

    /// A path for each test, as if the folder held one.
    fn examples(&self, rules: &PathRules<'_>) -> Vec<String> {
        let examples = rules.iter().flat_map(|(rule, paths)| {
            let scope = self.scopes_of(rule).into_iter().find(|scope| path::below(scope, self.folder).is_some());
            paths.tests.iter().filter_map(move |test| test.example_in(scope.as_deref().unwrap_or(self.folder)))
        });
        examples.collect()
    }

    /// Without a disk, a search that asks for certain names is taken to find them. On another machine, so is one that
    /// goes through every file. Searches that obey ignore files are left alone, since those may hide any name.
    fn guess(&self, rules: &PathRules<'_>, filter: &Filter, collector: &mut ContentsCollector) -> io::Result<()> {
        let asked = filter.globs.iter().filter(|glob| !glob.starts_with('!')).chain(&filter.include);
        let names: Vec<_> = asked.map(|glob| PathAttribute::Name.text_in(glob)).collect();
        let is_full_search =
            self.tool == "read" && self.filter.is_some_and(|it| !it.ignore_files && it.max_depth.is_none());
        if names.is_empty() && filter.types.is_empty() && !(self.is_remote && is_full_search) {
            return Ok(());
        }
        let matcher = FilterMatcher::new(filter, self.folder, self.spelled);
        let spelled_out = names.iter().filter(|name| !name.contains(['{', '}', '[', '?']) && !name.ends_with('*'));
        let spelled_out = spelled_out.map(|name| path::join(self.folder, name)).filter(|path| path::is_normal(path));
        let examples = self.examples(rules).into_iter().filter(|path| matcher.opens(path, false, None));
        spelled_out.chain(examples).try_for_each(|path| collector.opens(&path))
    }

    /// No path starts as this key does, so it cannot be taken for a link.
    fn key(&self) -> String {
        format!("{}:{}", self.tool, self.folder)
    }

    fn record(&self, ContentsCollector { classes, contents, .. }: &mut ContentsCollector) {
        let targets = contents.link_targets.iter().map(|target| format!("link:{target}"));
        let values = [format!("rules:{}", classes.digest)].into_iter().chain(contents.files.clone()).chain(targets);
        contents.records = values.map(|value| (self.key(), value)).collect();
    }

    fn recall(&self, records: &[(String, String)], collector: &mut ContentsCollector) -> io::Result<()> {
        let key = self.key();
        let mut digests = Vec::new();
        for (_, value) in records.iter().filter(|(other, _)| *other == key) {
            match (value.strip_prefix("rules:"), value.strip_prefix("link:")) {
                (Some(digest), _) => digests.push(digest),
                (_, Some(target)) => collector.leaves_for(target)?,
                _ => collector.opens(value)?,
            }
        }
        let was_folder = !digests.is_empty() || self.filter.is_some();
        collector.contents.is_incomplete = was_folder && !digests.contains(&collector.classes.digest.as_str());
        Ok(())
    }

    fn explain(&self, error: &io::Error) -> String {
        let cause = match error.kind() {
            ErrorKind::QuotaExceeded => format!("one call may look at {MAX_STEPS} of them"),
            ErrorKind::ArgumentListTooLong => format!("over {MAX_RESOURCES} of them would each need a decision"),
            ErrorKind::FileTooLarge => "an ignore file is too large".to_owned(),
            kind => kind.to_string(),
        };
        format!(
            "{UNCHECKED_FOLDER} `{}` cannot all be checked against the policies ({cause}): \
             name a smaller folder, or exclude the folders that you do not need",
            self.redactor.excerpt(self.folder)
        )
    }

    /// How to make the call without a file that is refused.
    pub(crate) fn advice(&self, file: &str, is_built_in_read: bool) -> String {
        let name = self.redactor.excerpt(PathAttribute::Name.text_in(file));
        if self.is_dynamic {
            String::new()
        } else if is_built_in_read {
            format!(
                " Leave it out, as with `grep --exclude={name}` (`--exclude-dir` for a folder) or the glob `!{name}`. \
                 Plain `rg` skips hidden and ignored files. Or search only the kinds of file or the folders that you need."
            )
        } else {
            " Name only the files and folders inside that you need.".to_owned()
        }
    }
}

impl ContentsCollector {
    fn check_size(&self) -> io::Result<()> {
        let count = self.contents.files.len() + self.contents.link_targets.len();
        if count > MAX_RESOURCES { Err(ErrorKind::ArgumentListTooLong.into()) } else { Ok(()) }
    }
}

impl WalkVisitor for ContentsCollector {
    fn wants(&mut self, path: &str) -> bool {
        !self.seen.contains(&self.classes.of(path))
    }

    fn opens(&mut self, path: &str) -> io::Result<()> {
        if self.seen.insert(self.classes.of(path)) {
            self.contents.files.push(path.to_owned());
        }
        self.check_size()
    }

    fn leaves_for(&mut self, target: &str) -> io::Result<()> {
        if !self.contents.link_targets.iter().any(|known| known == target) {
            self.contents.link_targets.push(target.to_owned());
        }
        self.check_size()
    }
}
