//! Finds the protected paths that have appeared during a session.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Walls;
use super::listing::EntryKind;
use super::names::NameTests;
use super::protect::ProtectRules;
use super::scan::{ScanJob, Scanner};

/// The writable folders as they were when the walls were computed.
pub struct ProtectBaseline {
    pub(super) protect: ProtectRules,
    pub(super) folders: Vec<ScanJob>,
    /// The entries that were looked at then, with the target of each link.
    pub(super) known: BTreeMap<PathBuf, (EntryKind, Option<PathBuf>)>,
}

impl std::fmt::Debug for ProtectBaseline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ProtectBaseline({} folders)", self.folders.len())
    }
}

impl Walls {
    /// The protected paths that have appeared in writable folders since the walls were computed, and the folders that
    /// can no longer be searched for them. It reads only the folders that changed, and blocks.
    pub fn new_protected_paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        let Some(baseline) = self.baseline.as_deref() else { return Ok(Vec::new()) };
        let ProtectBaseline { protect, folders, known } = baseline;
        let known_folders = known.iter().filter(|(_, (kind, _))| *kind == EntryKind::Folder).map(|(path, _)| path);
        let closed = known_folders.filter(|path| self.access(path) != super::FileAccess::Write);
        let skipped = folders.iter().map(|job| &job.path).chain(closed).map(|path| path.as_os_str()).collect();
        let tests = NameTests::new(&BTreeSet::new());
        let found = Scanner { tests: &tests, protect, skipped }.scan(folders.clone())?;

        let mut new: BTreeSet<_> = found.unreadable.into_iter().collect();
        for (path, kind) in found.entries {
            let is_protected = if kind == EntryKind::Folder { protect.freezes(&path) } else { protect.covers(&path) };
            if is_protected && known.get(&path) != Some(&(kind, path.read_link().ok())) && !self.is_placeholder(&path) {
                new.insert(path);
            }
        }
        let is_topmost = |path: &&PathBuf| !path.ancestors().skip(1).any(|above| new.contains(above));
        Ok(new.iter().filter(is_topmost).cloned().collect())
    }

    /// A sandbox keeps an absent path from being created by putting something empty there.
    fn is_placeholder(&self, path: &Path) -> bool {
        self.absent_protected.iter().any(|absent| absent.path == path)
            && match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => path.read_dir().is_ok_and(|mut entries| entries.next().is_none()),
                Ok(metadata) => metadata.len() == 0,
                Err(_) => true,
            }
    }
}
