//! Searches folders, on several threads, for the entries that a rule on names or `protect` may match.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::ensure;
use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};

use super::listing::{EntryKind, FolderReader, FolderVersion};
use super::names::NameTests;
use super::protect::ProtectRules;
use super::rulings::ANY_NAME;

const MAX_THREADS: usize = 8;
const MAX_ENTRIES: usize = 10_000_000;
const MAX_FOLDERS_AND_MATCHES: usize = 1_000_000;
/// Below these, the entries of a folder could have paths that no policy can judge.
const MAX_FOLDER_BYTES: usize = 3800;
const MAX_FOLDER_DEPTH: usize = 126;

/// A folder to read, and what to look for in it and below it.
#[derive(Debug, Clone)]
pub(super) struct ScanJob {
    pub path: PathBuf,
    pub depth: usize,
    pub tests_names: bool,
    /// See [`ProtectRules::step`]. Absent where `protect` does not matter.
    pub protect_levels: Option<usize>,
    /// Whether the agent can change it.
    pub is_writable: bool,
    /// A folder that still has this version is not read again.
    pub version: Option<FolderVersion>,
}

/// What a search has found.
#[derive(Default)]
pub(super) struct ScanResult {
    pub entries: Vec<(PathBuf, EntryKind)>,
    pub unreadable: Vec<PathBuf>,
    /// Each folder that was read, with the inodes of its files.
    pub folders: Vec<(ScanJob, Vec<u64>)>,
}

/// One search.
pub(super) struct Scanner<'a> {
    pub tests: &'a NameTests,
    pub protect: &'a ProtectRules,
    /// The folders that are not entered from above.
    pub skipped: HashSet<&'a OsStr>,
}

/// The folders that wait for a thread.
#[derive(Default)]
struct ScanQueue {
    jobs: Vec<ScanJob>,
    running: usize,
    entries: usize,
    kept: usize,
    /// The folder in which the search grew too large.
    overflow: Option<PathBuf>,
}

impl Scanner<'_> {
    pub(super) fn scan(&self, jobs: Vec<ScanJob>) -> anyhow::Result<ScanResult> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if jobs.is_empty() { 1 } else { cores.min(MAX_THREADS) };
        let (queue, changed) = (Mutex::new(ScanQueue { jobs, ..ScanQueue::default() }), Condvar::new());
        let all = Mutex::new(ScanResult::default());
        let work = || {
            let mut found = self.work(&queue, &changed);
            let mut all = all.lock();
            all.entries.append(&mut found.entries);
            all.unreadable.append(&mut found.unreadable);
            all.folders.append(&mut found.folders);
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // Without further threads, this one does all the work.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let overflow = queue.into_inner().overflow;
        ensure!(
            overflow.is_none(),
            "there are too many files to search for protected and forbidden names, the last of them in {:?}: \
             permit fewer folders, or give the policies on names a `resource in` that leaves this one out",
            overflow.unwrap_or_default()
        );
        Ok(all.into_inner())
    }

    fn work(&self, queue: &Mutex<ScanQueue>, changed: &Condvar) -> ScanResult {
        let (mut reader, mut found, now) = (FolderReader::new(), ScanResult::default(), SystemTime::now());
        let mut below = Vec::new();
        let mut state = queue.lock();
        while state.overflow.is_none() {
            let Some(job) = state.jobs.pop() else {
                if state.running == 0 {
                    break;
                }
                changed.wait(&mut state);
                continue;
            };
            state.running += 1;
            drop(state);
            let matches_before = found.entries.len();
            let entries = self.visit(job, &mut reader, now, &mut below, &mut found);
            state = queue.lock();
            state.running -= 1;
            state.entries += entries;
            state.kept += below.len() + found.entries.len() - matches_before;
            if state.entries > MAX_ENTRIES || state.kept > MAX_FOLDERS_AND_MATCHES {
                state.overflow = Some(found.folders.last().map(|(job, _)| job.path.clone()).unwrap_or_default());
            }
            state.jobs.append(&mut below);
            if state.jobs.len() > 1 {
                changed.notify_all();
            }
        }
        changed.notify_all();
        found
    }

    /// Gives the number of the folder's entries.
    fn visit(
        &self,
        job: ScanJob,
        reader: &mut FolderReader,
        now: SystemTime,
        below: &mut Vec<ScanJob>,
        found: &mut ScanResult,
    ) -> usize {
        let current = || job.path.symlink_metadata().ok().map(|metadata| FolderVersion::of(&metadata));
        if job.version.is_some() && job.version == current() {
            return 0;
        }
        if job.depth > MAX_FOLDER_DEPTH || job.path.as_os_str().len() > MAX_FOLDER_BYTES {
            found.unreadable.push(job.path);
            return 0;
        }
        let folder = job.path.to_string_lossy();
        let patterns = if job.tests_names { self.tests.open_patterns(&folder) } else { Vec::new() };
        let mut text = String::new();
        let has_file_patterns = patterns.iter().any(|pattern| !pattern.ignores_last_name());
        let mut matches_path = |name: &[u8], kind| {
            if kind == EntryKind::File && !has_file_patterns {
                return false;
            }
            text.clear();
            text.extend([&*folder, "/", &*String::from_utf8_lossy(name)]);
            let matches = |text: &str| patterns.iter().any(|pattern| pattern.find(text).is_some());
            matches(&text) || (kind != EntryKind::File && matches(&format!("{text}/{ANY_NAME}")))
        };
        let (mut count, mut inodes) = (0, Vec::new());
        let read = reader.read(&job.path, |name, kind, inode| {
            count += 1;
            let protect_levels = job.protect_levels.and_then(|levels| self.protect.step(levels, name));
            let is_tested =
                job.tests_names && (self.tests.may_test(name) || (!patterns.is_empty() && matches_path(name, kind)));
            if is_tested || protect_levels.is_some() {
                found.entries.push((job.path.join(OsStr::from_bytes(name)), kind));
            }
            match kind {
                EntryKind::File => inodes.push(inode),
                EntryKind::Folder => below.extend(self.job_below(&job, name, protect_levels.unwrap_or(0))),
                EntryKind::Link => {}
            }
        });
        match read {
            Ok(version) => {
                let version = Some(version).filter(|version| version.is_settled(now));
                found.folders.push((ScanJob { version, ..job }, inodes));
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => found.unreadable.push(job.path),
        }
        count
    }

    fn job_below(&self, job: &ScanJob, name: &[u8], levels: usize) -> Option<ScanJob> {
        let is_git_data = self.protect.covers_git && name == b".git";
        let protect_levels = job.protect_levels.filter(|_| !is_git_data).map(|_| levels);
        let path = job.path.join(OsStr::from_bytes(name));
        let is_wanted = (job.tests_names || protect_levels.is_some()) && !self.skipped.contains(path.as_os_str());
        is_wanted.then_some(ScanJob { path, depth: job.depth + 1, protect_levels, version: None, ..*job })
    }
}
