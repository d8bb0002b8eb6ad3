//! The paths that are known without a search, and the links on the way to them.
//!
//! A link can close its target, and never opens it: a real path is open only if it is permitted under its own name.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::access::Allowance;
use super::listing::EntryKind;
use super::plan::WallPlan;
use super::protect::PROTECT_CAUSE;
use super::question::{GuardedPath, RulingOutcome};
use super::system::{PRIVATE_FOLDERS, is_in_kernel_folder, private_folder_above};
use super::{AbsentPath, FileAccess};
use crate::paths::links::on_disk;
use crate::paths::{Disk, ResolvedPath};

impl WallPlan<'_> {
    /// Adds the paths that the rules name.
    pub(super) fn add_named(&mut self) -> anyhow::Result<()> {
        let is_own = |path: &Path| {
            path.parent().is_none() || is_in_kernel_folder(path) || PRIVATE_FOLDERS.map(Path::new).contains(&path)
        };
        let named = self.outline.named.iter().map(PathBuf::from).filter(|path| !is_own(path));
        let named: Vec<_> = named.map(|path| (ResolvedPath::of(&path), path)).collect();
        for (route, path) in named.iter().filter(|(route, _)| route.links.is_empty() && route.exists()) {
            self.add_entry(&route.end);
            self.access.named_private.extend(private_folder_above(path).map(|_| path.clone()));
        }
        let asked: Vec<_> = self.entries.iter().map(|(path, kind)| (path.clone(), *kind)).collect();
        self.prefetch(&asked)?;
        // Git's folders can be opened without a permit, and may lack a path that a rule names.
        self.add_git()?;

        for (route, path) in named {
            if route.links.is_empty() && !route.exists() {
                self.guard_absent(path, &route)?;
                continue;
            }
            self.note_unmountable(&path, &route)?;
            if !route.links.is_empty() {
                self.guard_link(&path, true)?;
                if self.access.rulings.get(&path)?.read.outcome == RulingOutcome::Allowed {
                    self.routes.push(route);
                }
            }
        }
        Ok(())
    }

    /// Makes a path readable without a permit.
    pub(super) fn grant(&mut self, path: &Path, cause: &str) -> anyhow::Result<()> {
        let route = ResolvedPath::of(path);
        if !path.is_absolute() || !route.exists() || route.end.parent().is_none() {
            return Ok(());
        }
        let mut is_trusted = !PRIVATE_FOLDERS.map(Path::new).contains(&route.end.as_path());
        for (link, _) in &route.links {
            is_trusted &= !self.access.may_be_planted(link, self.outline.log_only)?;
        }
        if is_trusted {
            self.access.grants.entry(route.end.clone()).or_insert_with(|| Allowance::open(FileAccess::Read, cause));
            self.add_entry(&route.end);
        }
        let allowance = self.access.at(&route.end)?;
        if allowance.access == FileAccess::Hidden {
            let why =
                if is_trusted { &allowance.cause } else { "the way there passes a link that an agent can change" };
            self.notes.push(format!("`{}`, part of {cause}, stays hidden: {why}.", path.display()));
        }
        self.routes.push(route);
        Ok(())
    }

    /// Limits the place where a path leads, and keeps it leading there.
    pub(super) fn guard(&mut self, guarded: GuardedPath, spares_workspace: bool) {
        let GuardedPath { path, access, is_folder, cause } = guarded;
        let route = ResolvedPath::of(&path);
        self.kept_links.extend(route.links.iter().map(|(link, _)| link.clone()));
        match route.broken.as_ref().map(std::io::Error::kind) {
            None => {
                self.add_entry(&route.end);
                self.access.limit(route.end, Allowance::barred(access, cause), spares_workspace);
            }
            Some(ErrorKind::NotFound) => {
                let path = if route.links.is_empty() { Ok(path) } else { on_disk(&Disk::blocking(), &path) };
                let path = path.unwrap_or(route.end);
                self.absent.entry(path.clone()).or_insert(AbsentPath { path, is_folder, cause });
            }
            // A file in the way could be replaced by a folder, and a closed folder could be opened by its owner.
            Some(kind @ (ErrorKind::NotADirectory | ErrorKind::PermissionDenied)) => {
                let Some(obstacle) = route.end.parent() else { return };
                let access = if kind == ErrorKind::NotADirectory { FileAccess::Read } else { access };
                self.add_entry(obstacle);
                self.access.limit(obstacle.to_owned(), Allowance::barred(access, cause), spares_workspace);
            }
            Some(_) => {}
        }
    }

    /// A protected path that exists under its own name is left to the search, which knows the exceptions.
    pub(super) fn guard_protected(&mut self, guarded: GuardedPath) {
        let route = ResolvedPath::of(&guarded.path);
        if !route.links.is_empty() || !route.exists() {
            self.guard(guarded, true);
        }
    }

    /// Gives a link's target no more than the link's own name gets, where that name is singled out.
    pub(super) fn guard_link(&mut self, link: &Path, is_named: bool) -> anyhow::Result<()> {
        let is_folder = link.is_dir();
        let around = self.access.inside(link.parent().unwrap_or(link))?;
        let mut own = if is_folder { self.access.inside(link)? } else { self.access.at(link)? };
        let is_protected = if is_folder { self.protect.freezes(link) } else { self.protect.covers(link) };
        if is_protected
            && own.access == FileAccess::Write
            && self.protect.levels_in(link.parent().unwrap_or(link)).is_some()
        {
            own = Allowance::barred(FileAccess::Read, PROTECT_CAUSE);
        }
        if own.access < around.access || (is_named && own.is_barred) {
            let cause = format!("`{}` leads here: {}", link.display(), own.cause);
            self.guard(GuardedPath { path: link.to_owned(), access: own.access, is_folder, cause }, true);
        }
        Ok(())
    }

    /// Keeps a named path from being created in a writable folder, if it may not be written.
    fn guard_absent(&mut self, path: PathBuf, route: &ResolvedPath) -> anyhow::Result<()> {
        let nearest = route.end.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(&route.end);
        let around = self.access.inside(nearest)?.access;
        let is_missing = route.broken.as_ref().is_some_and(|error| error.kind() == ErrorKind::NotFound);
        // Most of the toolchains that a policy names are not installed, and they need no decision.
        if is_missing && around < FileAccess::Write {
            let is_for_writing = route.end == path && self.outline.writable.contains(&*path.to_string_lossy());
            if is_for_writing && self.access.rulings.get(&path)?.change().outcome == RulingOutcome::Allowed {
                self.notes.push(format!("`{}` may be written, but does not exist. Create it first.", path.display()));
            }
            return Ok(());
        }
        let (own, inside) = (self.access.at(&path)?, self.access.inside(&path)?);
        let is_folder = inside.access < FileAccess::Write;
        let strictest = if inside.access < own.access { inside } else { own };
        if strictest.access < around {
            self.guard(GuardedPath { path, access: strictest.access, is_folder, cause: strictest.cause }, false);
        }
        Ok(())
    }

    fn note_unmountable(&mut self, path: &Path, route: &ResolvedPath) -> anyhow::Result<()> {
        let ruling = self.access.rulings.get(path)?;
        let is_readable = ruling.read.outcome == RulingOutcome::Allowed;
        let is_writable = ruling.write.outcome == RulingOutcome::Allowed;
        let shown = path.display();
        let note = if !route.exists() {
            None
        } else if is_writable && !is_readable {
            Some(format!("`{shown}` may be written but not read. A mount cannot do that, so it is not writable."))
        } else if is_writable && ruling.delete.outcome != RulingOutcome::Allowed {
            Some(format!(
                "In `{shown}`, files may be written but not deleted. A mount cannot do that, so it is read-only."
            ))
        } else if is_readable && !route.links.is_empty() && self.access.at(&route.end)?.access == FileAccess::Hidden {
            Some(format!("`{shown}` leads to `{}`, which needs a permit of its own.", route.end.display()))
        } else {
            None
        };
        self.notes.extend(note);
        Ok(())
    }

    fn add_entry(&mut self, path: &Path) {
        let kind = EntryKind::of(path).filter(|_| path.parent().is_some());
        self.entries.extend(kind.map(|kind| (path.to_owned(), kind)));
    }
}
