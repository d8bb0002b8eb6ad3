//! The paths that no policy can open: toolgate's own files, and the settings of harnesses and git.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::bind::BoundArguments;
use super::protect::ProtectPatterns;
use super::select::{self, ValuePath, ValueStep};
use super::{ServerLocation, Shaped};
use crate::call::{Call, CallTarget, Effect};
use crate::config::{Config, OwnPath, Secrecy, is_built_in};
use crate::json::Json;
use crate::paths::links::on_disk;
use crate::paths::path::MAX_ID_BYTES;
use crate::paths::{Disk, Links, Platform, macos, path};
use crate::redact::Redactor;
use crate::text::prefix;

/// How many texts and `..` steps of one call are looked up on disk.
const MAX_LOOKUPS: usize = 50_000;
const REBIND_HINT: &str =
    " If this tool does not reach into folders, the operator can bind its argument with `recursive: false`.";

/// The paths that no policy can open: toolgate's own files, and those that `protect` matches.
pub(crate) struct OwnFiles {
    /// toolgate's files and folders.
    own: HashMap<String, PathGuard>,
    /// The folders that hold them.
    holders: HashMap<String, PathGuard>,
    /// The length of the longest path in `own`.
    longest: usize,
    /// Keys and credentials. The config is not among them, since most searches of its project would open it.
    key_files: Vec<String>,
    protect: ProtectPatterns,
    redactor: Redactor,
}

/// The protection of one of toolgate's own paths.
#[derive(Clone, Copy)]
struct PathGuard {
    what: &'static str,
    against_reads: bool,
}

/// The reason to refuse a call that would touch a protected path.
pub(crate) struct ProtectionBreach {
    pub message: String,
    pub names_own_files: bool,
}

impl ProtectionBreach {
    /// The first breach stays, unless a later one names toolgate's own files and it does not.
    pub(super) fn keep_worst(worst: &mut Option<Self>, next: Option<Self>) {
        let weight = |breach: &Option<Self>| breach.as_ref().map(|breach| breach.names_own_files);
        if weight(&next) > weight(worst) {
            *worst = next;
        }
    }
}

/// How a call touches a path.
#[derive(Clone, Copy)]
pub(super) struct PathAccess {
    pub writes: bool,
    pub recursive: bool,
    pub platform: Platform,
    /// Whether the path is on the gateway's machine.
    pub is_local: bool,
    pub is_built_in: bool,
}

impl OwnFiles {
    pub(crate) fn new(config: &Config, sources: &[PathBuf]) -> Result<Self, String> {
        let patterns = config.protect.iter().map(|pattern| pattern.as_str());
        let protect = ProtectPatterns::new(patterns).map_err(|error| format!("protect: {error}"))?;
        let mut files = Self {
            own: HashMap::new(),
            holders: HashMap::new(),
            longest: 0,
            key_files: Vec::new(),
            protect,
            redactor: config.redactor.clone(),
        };
        for rules in sources.iter().filter(|_| config.file.is_some()) {
            files.guard(rules, "policies and schemas", false, false);
        }
        for OwnPath { path, what, secrecy } in config.own_paths() {
            files.guard(&path, what, secrecy != Secrecy::Public, secrecy == Secrecy::SecretFolder);
            if secrecy == Secrecy::SecretFile && config.file.as_ref() != Some(&path) {
                let real = on_disk(&Disk::blocking(), &path).ok();
                files.key_files.extend(real.and_then(|real| real.into_os_string().into_string().ok()));
            }
        }
        for process in ["self", "thread-self", &std::process::id().to_string()] {
            files.own.insert(format!("/proc/{process}"), PathGuard { what: "process", against_reads: true });
        }
        files.longest = files.own.keys().map(String::len).max().unwrap_or(0);
        Ok(files)
    }

    /// Later guards are stricter, and replace earlier ones.
    fn guard(&mut self, file: &Path, what: &'static str, against_reads: bool, holders_too: bool) {
        let forms = [Some(file.to_owned()), on_disk(&Disk::blocking(), file).ok()];
        for form in forms.iter().filter_map(|form| path::absolute(form.as_ref()?.to_str()?, None).ok()) {
            let of_holder = PathGuard { what, against_reads: holders_too };
            self.holders.extend(path::ancestors(&form).map(|folder| (folder.to_owned(), of_holder)));
            self.own.insert(form, PathGuard { what, against_reads });
        }
    }

    /// Each of toolgate's files and folders that may be read, with what a refusal calls it.
    pub(crate) fn public_paths(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.own.iter().filter(|(_, guard)| !guard.against_reads).map(|(path, guard)| (path.as_str(), guard.what))
    }

    /// By their real paths.
    pub(super) fn key_files(&self) -> &[String] {
        &self.key_files
    }

    /// What it would breach to touch one normal path.
    pub(super) fn check(&self, path: &str, access: PathAccess) -> Option<ProtectionBreach> {
        let mut worst = if access.is_local { self.check_own(path, access) } else { None };
        if access.is_local && access.platform == Platform::Macos {
            for own in self.own.keys() {
                let holder = path::ancestors(own).next().filter(|_| macos::holds(path, own));
                let respelled = macos::respell(path, own).or(holder.map(str::to_owned));
                ProtectionBreach::keep_worst(&mut worst, respelled.and_then(|path| self.check_own(&path, access)));
            }
        }
        if worst.is_some() || !access.writes || !self.protect.matches(path, access) {
            return worst;
        }
        let message = format!(
            "`{}` matches a `protect` pattern, such as a harness's settings or git's hooks, and cannot be written.",
            self.redactor.excerpt(path)
        );
        Some(ProtectionBreach { message, names_own_files: false })
    }

    fn check_own(&self, path: &str, access: PathAccess) -> Option<ProtectionBreach> {
        let stands = |guard: &&PathGuard| access.writes || guard.against_reads;
        let verb = if access.writes { "written" } else { "read" };
        // Cut anywhere, even inside a character, it is still longer than every own path.
        let start = prefix(path, self.longest + 4);
        let mut at_or_above = [start].into_iter().chain(path::ancestors(start));
        if let Some(PathGuard { what, .. }) = at_or_above.find_map(|path| self.own.get(path).filter(stands)) {
            let message =
                format!("`{}` is part of toolgate's own {what}, and cannot be {verb}.", self.redactor.excerpt(path));
            return Some(ProtectionBreach { message, names_own_files: true });
        }
        let PathGuard { what, .. } = self.holders.get(path).filter(|guard| access.recursive && stands(guard))?;
        // The binding of a built-in tool serves every program, so it must stay as it is.
        let for_operator = if access.is_built_in { "" } else { REBIND_HINT };
        let message = format!(
            "`{}` holds toolgate's own {what}, so it cannot be {verb} as a whole. Name something inside it.{for_operator}",
            self.redactor.excerpt(path)
        );
        Some(ProtectionBreach { message, names_own_files: false })
    }

    /// The worst that a call to a local server would do to a protected path.
    pub(super) fn breach(
        &self,
        call: &Call,
        shaped: &Shaped,
        bound: &BoundArguments,
        location: &ServerLocation,
        links: Links<'_>,
    ) -> Option<ProtectionBreach> {
        let mut search = BreachSearch {
            files: self,
            writes: shaped.effect != Effect::Read,
            location,
            links,
            checked: HashSet::new(),
            lookups: 0,
            worst: None,
        };
        for resource in &bound.resources {
            resource.as_path().into_iter().for_each(|path| search.check(path, resource.as_folder().is_some()));
        }
        // Every path of a built-in tool is bound, here or in its parts.
        let is_built_in_tool = shaped.action.as_ref().is_some_and(|action| is_built_in(&action.name));
        if location.is_built_in && is_built_in_tool && shaped.faults.is_empty() {
            return search.worst;
        }
        // In log-only mode the caller's own spelling is forwarded, and the server may resolve it otherwise.
        for spelling in bound.paths.iter().filter_map(|(_, spelling)| spelling.as_ref()) {
            search.check_spelling(spelling, false);
        }
        if let CallTarget::Resource(uri) = call.target() {
            search.check_unbound(uri, KeyHint::None);
        }
        // The folder that relative paths start from is not itself touched.
        let bindings = shaped.action.iter().filter(|_| location.is_declared).flat_map(|action| &action.bindings);
        let bases = bindings.filter_map(|(_, binding)| Some(vec![ValueStep::Key(binding.relative_to.clone()?)]));
        let bases: Vec<ValuePath> = bases.collect();
        let places = bound.paths.iter().map(|(place, _)| place).chain(&bases);
        let bound = places.filter_map(|place| select::at(&shaped.arguments, place));
        search.walk(&shaped.arguments, KeyHint::None, &bound.map(std::ptr::from_ref).collect());
        search.worst
    }
}

/// Searches one call's arguments for protected paths.
struct BreachSearch<'a> {
    files: &'a OwnFiles,
    writes: bool,
    location: &'a ServerLocation,
    links: Links<'a>,
    checked: HashSet<(String, bool)>,
    lookups: usize,
    worst: Option<ProtectionBreach>,
}

/// What an argument's key says about the text under it.
#[derive(Clone, Copy, PartialEq)]
enum KeyHint {
    None,
    Path,
    Revision,
}

impl KeyHint {
    fn of(key: &str) -> Self {
        const PATH_WORDS: [&str; 9] = ["path", "file", "dir", "folder", "source", "destination", "repo", "cwd", "root"];
        const REVISION_ENDINGS: [&str; 5] = ["branch", "branch_name", "branchname", "revision", "ref"];
        let key = key.to_ascii_lowercase();
        if REVISION_ENDINGS.iter().any(|ending| key.ends_with(ending)) {
            Self::Revision
        } else if PATH_WORDS.iter().any(|word| key.contains(word)) {
            Self::Path
        } else {
            Self::None
        }
    }
}

impl BreachSearch<'_> {
    fn walk(&mut self, json: &Json, hint: KeyHint, bound: &HashSet<*const Json>) {
        if let Some(text) = json.as_str().filter(|_| !bound.contains(&std::ptr::from_ref(json))) {
            self.check_unbound(text, hint);
        }
        json.items().iter().for_each(|item| self.walk(item, hint, bound));
        for (key, value) in json.members() {
            // Some tools take a map from paths to contents.
            self.check_unbound(key, KeyHint::None);
            self.walk(value, KeyHint::of(key), bound);
        }
    }

    /// Text with no binding counts as a path when it starts like one, or is a file's name, or its key says so.
    fn check_unbound(&mut self, text: &str, hint: KeyHint) {
        if let Some(path) = path::of_file_uri(text) {
            return self.check_spelling(&path, true);
        }
        // `origin/HEAD` is a branch here, and no file that makes its folder a repository.
        let is_revision = hint == KeyHint::Revision && !text.starts_with(['/', '~', '.']) && text.ends_with("/HEAD");
        if text.is_empty() || is_revision {
            return;
        }
        // What a `..` cancels does not make the text prose.
        let kept = text.contains("/..").then(|| path::without_dots(text));
        let kept = kept.as_deref().unwrap_or(text);
        let is_rooted = text.starts_with(['/', '~']) && text.len() > 1 && !kept.contains('\n');
        let is_file_name = text.contains(['/', '.']) && !kept.contains(char::is_whitespace) && !kept.contains("://");
        if hint == KeyHint::Path || is_rooted || is_file_name {
            self.check_spelling(text, hint == KeyHint::Path || is_rooted);
        }
    }

    /// Checks every place that a server could take this text to mean. It may be of any length, since `./` and `..` shrink.
    fn check_spelling(&mut self, text: &str, recursive: bool) {
        if self.is_settled() || self.links.is_exhausted() || !self.checked.insert((text.to_owned(), recursive)) {
            return;
        }
        self.lookups += 1 + text.matches("/..").count();
        if self.lookups > MAX_LOOKUPS {
            let message = format!(
                "The arguments hold more than {MAX_LOOKUPS} texts and `..` steps that may be paths, \
                 which is too many to check against toolgate's own files."
            );
            self.worst = Some(ProtectionBreach { message, names_own_files: true });
            return;
        }
        let is_absolute = text.starts_with('/') || text.starts_with("~/");
        let bases = self.location.likely_bases.iter().take(if is_absolute { 1 } else { usize::MAX });
        for opened in bases.filter_map(|base| path::as_a_program_reads(text, base)) {
            let normal = path::without_dots(&opened);
            let spellings = [&normal].into_iter().chain((opened != normal).then_some(&opened));
            let resolved: Vec<_> =
                spellings.filter_map(|spelling| self.links.resolve(spelling).ok().flatten()).collect();
            // No system opens a longer one, so that is a file's content.
            let paths = [&normal].into_iter().chain(&resolved).filter(|path| path.len() <= MAX_ID_BYTES);
            paths.for_each(|path| self.check(path, recursive));
        }
    }

    fn is_settled(&self) -> bool {
        self.worst.as_ref().is_some_and(|breach| breach.names_own_files)
    }

    fn check(&mut self, path: &str, recursive: bool) {
        if self.is_settled() {
            return;
        }
        let (writes, is_built_in) = (self.writes, self.location.is_built_in);
        let access = PathAccess { writes, recursive, platform: Platform::CURRENT, is_local: true, is_built_in };
        ProtectionBreach::keep_worst(&mut self.worst, self.files.check(path, access));
    }
}
