//! Closes the other names of closed files, in the folders that were searched anyway.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::access::Allowance;
use super::build::entries_of;
use super::listing::EntryKind;
use super::plan::WallPlan;
use super::scan::ScanJob;
use super::{FileAccess, Walls};

/// How many entries at the top of a hidden folder are looked at.
const MAX_ENTRIES_OF_FOLDER: usize = 256;

/// A closed file that has further names.
struct LinkedFile {
    device: u64,
    path: PathBuf,
    access: FileAccess,
}

impl WallPlan<'_> {
    /// Says whether it found any.
    pub(super) fn limit_hard_links(&mut self, walls: &Walls, folders: &[(ScanJob, Vec<u64>)]) -> anyhow::Result<bool> {
        let linked = self.linked_files(walls)?;
        if linked.is_empty() {
            return Ok(false);
        }
        let mut has_found = false;
        for (job, _) in folders.iter().filter(|(_, inodes)| inodes.iter().any(|inode| linked.contains_key(inode))) {
            for (path, _) in entries_of(&job.path).unwrap_or_default() {
                let Ok(metadata) = path.symlink_metadata() else { continue };
                let Some(file) = linked.get(&metadata.ino()).filter(|file| file.device == metadata.dev()) else {
                    continue;
                };
                if file.access < walls.access(&path) {
                    let cause = format!("a hard link to `{}`", file.path.display());
                    self.access.limit(path.clone(), Allowance::barred(file.access, cause), false);
                    self.entries.insert(path, EntryKind::File);
                    has_found = true;
                }
            }
        }
        Ok(has_found)
    }

    /// By inode.
    fn linked_files(&mut self, walls: &Walls) -> anyhow::Result<HashMap<u64, LinkedFile>> {
        let around = |path: &Path| walls.access(path.parent().unwrap_or(path));
        let narrower = walls.walls.iter().filter(|wall| wall.access < around(&wall.path));
        let mut closed: Vec<_> = narrower.map(|wall| (wall.path.clone(), wall.access)).collect();
        // A forbidden path needs no wall where nothing around it is shown.
        for path in self.outline.named.iter().map(PathBuf::from).filter(|path| self.entries.contains_key(path)) {
            let allowance = self.access.at(&path)?;
            if allowance.is_barred && walls.access(&path) == FileAccess::Hidden {
                closed.push((path, FileAccess::Hidden));
            }
        }
        let mut linked = HashMap::<u64, LinkedFile>::default();
        for (path, access) in closed {
            let inside = if access == FileAccess::Hidden { path.read_dir().ok() } else { None };
            let inside = inside.into_iter().flatten().take(MAX_ENTRIES_OF_FOLDER).flatten().map(|entry| entry.path());
            for path in inside.chain([path]) {
                let Ok(metadata) = path.symlink_metadata() else { continue };
                let is_stricter = linked.get(&metadata.ino()).is_none_or(|known| access < known.access);
                if metadata.is_file() && metadata.nlink() > 1 && is_stricter && walls.access(&path) == access {
                    linked.insert(metadata.ino(), LinkedFile { device: metadata.dev(), path, access });
                }
            }
        }
        Ok(linked)
    }
}
