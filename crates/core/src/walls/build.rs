//! Turns the entries that stand out into walls, parents first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::bail;

use super::access::Allowance;
use super::listing::{EntryKind, FolderReader};
use super::plan::WallPlan;
use super::protect::PROTECT_CAUSE;
use super::{FileAccess, Wall, Walls};

/// Each wall is a mount, and bubblewrap reads the table of mounts again for each.
pub(super) const MAX_WALLS: usize = 2000;

/// A folder above the entry that is being looked at.
#[derive(Clone, Copy)]
struct Enclosure {
    /// The access to its entries that have no wall of their own. For git's data it is `Write`.
    access: FileAccess,
    is_git_data: bool,
}

impl WallPlan<'_> {
    pub(super) fn build(&mut self) -> anyhow::Result<Walls> {
        let mut walls = Walls { notes: self.notes.clone(), ..Walls::default() };
        let mut pending = self.entries.clone();
        let mut above: Vec<(PathBuf, Enclosure)> = Vec::new();
        while let Some((path, kind)) = pending.pop_first() {
            while above.pop_if(|(folder, _)| !path.starts_with(folder)).is_some() {}
            let around = above.last().map(|(_, enclosure)| *enclosure);
            let around = around.unwrap_or(Enclosure { access: FileAccess::Hidden, is_git_data: false });
            let mut own = self.access.at(&path)?;
            if own.access == FileAccess::Write && !around.is_git_data && self.protect.covers(&path) {
                own = Allowance::barred(FileAccess::Read, PROTECT_CAUSE);
            }
            match kind {
                EntryKind::Link if around.access == FileAccess::Hidden && own.access > FileAccess::Hidden => {
                    walls.links.extend(path.read_link().ok().map(|target| (path, target)));
                }
                EntryKind::Link if around.access == FileAccess::Write && own.access < FileAccess::Write => {
                    walls.protected_links.push(path);
                }
                EntryKind::Link => {}
                EntryKind::File => {
                    let access = around.allows(own.access);
                    walls.walls.extend((access != around.access).then_some(Wall { path, access, cause: own.cause }));
                }
                EntryKind::Folder => {
                    let enclosure = self.add_folder(&path, own, around, &mut walls, &mut pending)?;
                    above.push((path, enclosure));
                }
            }
            check_count(&walls)?;
        }
        self.add_links(&mut walls);
        self.add_absent(&mut walls);
        check_count(&walls)?;
        if walls.access(&self.access.workspace) == FileAccess::Hidden {
            let cause = self.access.inside(&self.access.workspace.clone())?.cause;
            walls.notes.push(format!("The workspace itself is hidden: {cause}."));
        }
        Ok(walls)
    }

    fn add_folder(
        &mut self,
        path: &Path,
        own: Allowance,
        around: Enclosure,
        walls: &mut Walls,
        pending: &mut BTreeMap<PathBuf, EntryKind>,
    ) -> anyhow::Result<Enclosure> {
        let mut inside = self.access.inside(path)?;
        let is_hidden = own.access == FileAccess::Hidden && own.is_barred;
        if inside.access == FileAccess::Write && !is_hidden && self.is_git_folder(path, around) {
            let cause = format!("{PROTECT_CAUSE}, but git's data is writable: {}", inside.cause);
            walls.walls.push(Wall { path: path.to_owned(), access: FileAccess::Read, cause });
            walls.git_folders.push(path.to_owned());
            return Ok(Enclosure { access: FileAccess::Write, is_git_data: true });
        }
        let may_be_protected = inside.access == FileAccess::Write && !around.is_git_data;
        if may_be_protected && self.protect.covers_inside(path) {
            inside = Allowance::barred(FileAccess::Read, PROTECT_CAUSE);
        }
        let (access, cause) = if is_hidden {
            (FileAccess::Hidden, own.cause)
        } else if may_be_protected && self.protect.freezes(path) {
            (FileAccess::Read, PROTECT_CAUSE.to_owned())
        } else {
            (around.allows(inside.access), inside.cause)
        };
        if access < inside.access {
            // The folder is closed for its own name's sake, and what it holds now is not.
            pending.extend(entries_of(path).unwrap_or_default());
        }
        // A mount point cannot be removed or renamed.
        let keeps_name = own.access < access || (access > FileAccess::Hidden && path == self.access.workspace);
        if access != around.access || (keeps_name && !around.is_git_data) {
            walls.walls.push(Wall { path: path.to_owned(), access, cause });
        }
        Ok(Enclosure { access, is_git_data: around.is_git_data })
    }

    fn is_git_folder(&self, path: &Path, around: Enclosure) -> bool {
        let is_in_protected = || around.is_git_data || path.parent().is_some_and(|it| self.protect.covers_inside(it));
        self.protect.covers_git
            && (self.outside_git.iter().any(|folder| folder == path)
                || (path.ends_with(".git") && self.protect.covers(path) && !is_in_protected()))
    }

    fn add_links(&self, walls: &mut Walls) {
        let access_around = |link: &Path| walls.access(link.parent().unwrap_or(link));
        let open = self.routes.iter().filter(|route| route.exists() && walls.access(&route.end) > FileAccess::Hidden);
        let needed = open.flat_map(|route| &route.links).filter(|(link, _)| access_around(link) == FileAccess::Hidden);
        let needed = needed.filter(|(link, _)| !super::system::is_in_kernel_folder(link));
        let links: BTreeSet<_> = needed.chain(&walls.links).cloned().collect();
        let kept = self.kept_links.iter().filter(|link| access_around(link) == FileAccess::Write);
        let kept: BTreeSet<_> = kept.chain(&walls.protected_links).cloned().collect();
        walls.links = links.into_iter().collect();
        walls.protected_links = kept.into_iter().collect();
    }

    fn add_absent(&self, walls: &mut Walls) {
        for absent in self.absent.values() {
            let is_covered = walls.absent_protected.last().is_some_and(|last| absent.path.starts_with(&last.path));
            if !is_covered && walls.access(&absent.path) == FileAccess::Write {
                walls.absent_protected.push(absent.clone());
            }
        }
    }
}

impl Enclosure {
    /// No wall makes a part of git's folder writable, since it could be one that makes git run a program.
    fn allows(self, access: FileAccess) -> FileAccess {
        if self.is_git_data && self.access < FileAccess::Write { access.min(FileAccess::Read) } else { access }
    }
}

pub(super) fn entries_of(folder: &Path) -> std::io::Result<Vec<(PathBuf, EntryKind)>> {
    use std::os::unix::ffi::OsStrExt;

    let mut entries = Vec::new();
    FolderReader::new()
        .read(folder, |name, kind, _| entries.push((folder.join(std::ffi::OsStr::from_bytes(name)), kind)))?;
    Ok(entries)
}

fn check_count(walls: &Walls) -> anyhow::Result<()> {
    let others = walls.links.len() + walls.protected_links.len() + walls.absent_protected.len();
    if walls.walls.len() + others <= MAX_WALLS {
        return Ok(());
    }
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for wall in &walls.walls {
        by_cause.entry(wall.cause.as_str()).or_default().push(&wall.path);
    }
    let (cause, paths) = by_cause.into_iter().max_by_key(|(_, paths)| paths.len()).unwrap_or_default();
    bail!(
        "the sandbox would need more than {MAX_WALLS} mounts. {} of them, such as {:?}, have the cause \"{cause}\". \
         Have the rule name folders in place of files, or move those files",
        paths.len(),
        paths.first().copied().cloned().unwrap_or_default()
    )
}
