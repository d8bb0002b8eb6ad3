//! The file system that a sandbox sees. Every path is where it is outside, so it means what the policies took it to.
//!
//! A mount over one file would not protect it: the kernel drops that mount when the file is replaced from outside, as
//! editors and rotations do. So the folder around such a file is *fixed*: built anew from its other entries, read-only.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use toolgate_core::paths::{ResolvedPath, is_within};
use toolgate_core::walls::KERNEL_FOLDERS;

/// Each entry of a fixed folder is a mount, and bubblewrap reads the table of mounts again for each.
pub(super) const MAX_FIXED_ENTRIES: usize = 500;
const SCRATCH_BYTES: usize = 512 << 20;

/// Whether a sandbox may write to a path, or only read it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MountAccess {
    Read,
    Write,
}

/// What a sandbox sees at one path.
enum Mount {
    Bound(MountAccess),
    Link(PathBuf),
    /// A read-only folder with only what is mounted in it.
    Fixed,
    /// Writable memory that ends with the sandbox.
    Scratch,
    Folder,
    /// A read-only file with what can be read from this descriptor.
    Generated(RawFd),
}

/// A builder of the mounts that make up a sandbox's file system. First say what is shown, then what is guarded.
#[derive(Default)]
pub(crate) struct MountPlan {
    shown: BTreeMap<PathBuf, MountAccess>,
    /// What the operator named. To leave one of these out would surprise.
    named: Vec<(PathBuf, MountAccess)>,
    /// Links and empty folders, for where nothing is shown.
    extras: Vec<(PathBuf, Mount)>,
    generated: Vec<(PathBuf, RawFd)>,
    hidden: Vec<PathBuf>,
    fixed: BTreeSet<PathBuf>,
    /// Folders that must keep their names. A mount point cannot be renamed.
    pinned: BTreeSet<PathBuf>,
}

impl MountPlan {
    pub(crate) fn show(&mut self, route: ResolvedPath, access: MountAccess) -> anyhow::Result<()> {
        if let Some(folder) = KERNEL_FOLDERS.iter().find(|folder| route.end.starts_with(folder)) {
            bail!("nothing in `{folder}` can be named");
        }
        self.named.push((route.end.clone(), access));
        self.shown.insert(route.end.clone(), access);
        self.lead_along(route);
        Ok(())
    }

    /// Shows something that programs need, if it is there.
    pub(crate) fn offer(&mut self, route: ResolvedPath) {
        if route.exists() && !KERNEL_FOLDERS.iter().any(|folder| route.end.starts_with(folder)) {
            if self.access(&route.end).is_none() {
                self.shown.insert(route.end.clone(), MountAccess::Read);
            }
            self.lead_along(route);
        }
    }

    /// Makes a folder exist, without showing what is in it.
    pub(crate) fn offer_empty(&mut self, route: ResolvedPath) {
        if route.exists() {
            self.extras.push((route.end.clone(), Mount::Folder));
            self.lead_along(route);
        }
    }

    /// Adds a file that the machine does not have, or covers one. Call it when all else is shown.
    pub(crate) fn generate(&mut self, path: &Path, content: RawFd) {
        let route = ResolvedPath::of(path);
        if !route.exists() {
            // Nothing can be created in a folder of the machine.
            self.fix_around(&route.end, |_| true);
        }
        self.generated.push((path.to_owned(), content));
    }

    fn lead_along(&mut self, route: ResolvedPath) {
        self.extras.extend(route.links.into_iter().map(|(link, target)| (link, Mount::Link(target))));
        let left_again = route.folders.into_iter().filter(|folder| !route.end.starts_with(folder));
        self.extras.extend(left_again.map(|folder| (folder, Mount::Folder)));
    }

    pub(crate) fn access(&self, path: &Path) -> Option<MountAccess> {
        path.ancestors().find_map(|folder| self.shown.get(folder).copied())
    }

    /// Keeps the path leading where it leads now.
    pub(crate) fn pin(&mut self, route: &ResolvedPath) {
        self.pinned.extend(route.folders.iter().chain(route.exists().then_some(&route.end)).cloned());
        for (link, _) in &route.links {
            self.fix_around(link, |access| access == MountAccess::Write);
        }
    }

    pub(crate) fn keep_unwritten(&mut self, route: &ResolvedPath, what: &str) -> anyhow::Result<()> {
        let is_part =
            |(path, access): &&(PathBuf, MountAccess)| *access == MountAccess::Write && path.starts_with(&route.end);
        if let Some((path, _)) = self.named.iter().find(is_part) {
            bail!("`{}` is part of {what}, and cannot be writable", path.display());
        }
        self.pin(route);
        self.fix_around(&route.end, |access| access == MountAccess::Write);
        if route.exists() && self.access(&route.end) == Some(MountAccess::Write) {
            self.shown.insert(route.end.clone(), MountAccess::Read);
        }
        Ok(())
    }

    pub(crate) fn hide(&mut self, route: &ResolvedPath, what: &str) -> anyhow::Result<()> {
        if let Some((path, _)) = self.named.iter().find(|(path, _)| path.starts_with(&route.end)) {
            bail!("`{}` is part of {what}, and cannot be shown", path.display());
        }
        self.pin(route);
        if !route.end.is_dir() {
            // A rotation puts the next version beside the file, or beside a link to it.
            for entry in route.links.iter().map(|(link, _)| link).chain([&route.end]) {
                self.fix_around(entry, |_| true);
            }
        }
        self.hidden.push(route.end.clone());
        Ok(())
    }

    fn fix_around(&mut self, entry: &Path, is_needed: impl Fn(MountAccess) -> bool) {
        let folder = entry.parent().filter(|folder| self.access(folder).is_some_and(&is_needed));
        self.fixed.extend(folder.map(Path::to_owned));
    }

    /// bubblewrap's options.
    pub(crate) fn options(self) -> anyhow::Result<Vec<OsString>> {
        let mounts = self.mounts()?;
        let mut options = Vec::new();
        let mut add = |words: &[&str], paths: &[&Path]| {
            options.extend(words.iter().map(OsString::from).chain(paths.iter().map(OsString::from)));
        };
        add(&["--proc", "/proc", "--dev", "/dev"], &[]);
        // The order of paths puts a folder before what is in it.
        for (path, mount) in &mounts {
            match mount {
                // An entry of a fixed folder may be gone by now.
                Mount::Bound(MountAccess::Read) => add(&["--ro-bind-try"], &[path, path]),
                Mount::Bound(MountAccess::Write) => add(&["--bind-try"], &[path, path]),
                Mount::Link(target) => add(&["--symlink"], &[target, path]),
                Mount::Fixed => add(&["--tmpfs"], &[path]),
                Mount::Scratch => add(&["--size", &SCRATCH_BYTES.to_string(), "--tmpfs"], &[path]),
                Mount::Folder => add(&["--dir"], &[path]),
                Mount::Generated(content) => add(&["--ro-bind-data", &content.to_string()], &[path]),
            }
        }
        let fixed = mounts.iter().filter(|(_, mount)| matches!(mount, Mount::Fixed)).map(|(path, _)| path.as_path());
        // Root needs no capability to change the kernel's settings through a writable `/proc/sys`.
        for path in fixed.chain(["/proc", "/dev", "/"].map(Path::new)) {
            add(&["--remount-ro"], &[path]);
        }
        Ok(options)
    }

    fn mounts(mut self) -> anyhow::Result<BTreeMap<PathBuf, Mount>> {
        let root = Path::new("/");
        let mut mounts: BTreeMap<_, _> =
            self.shown.iter().map(|(path, access)| (path.clone(), Mount::Bound(*access))).collect();
        for path in &self.pinned {
            if self.access(path) == Some(MountAccess::Write) {
                mounts.insert(path.clone(), Mount::Bound(MountAccess::Write));
            }
        }
        if self.shown.contains_key(root) {
            self.fixed.insert(root.to_owned());
        }
        for folder in self.fixed.iter().filter(|folder| !is_within(folder, &self.hidden)) {
            mounts.extend(self.entries_of(folder)?);
            mounts.insert(folder.clone(), Mount::Fixed);
        }
        for path in ["/tmp", "/dev/shm"] {
            mounts.entry(path.into()).or_insert(Mount::Scratch);
        }
        for (path, mount) in std::mem::take(&mut self.extras) {
            if self.access(&path).is_none() {
                mounts.entry(path).or_insert(mount);
            }
        }
        mounts.extend(self.generated.iter().map(|(path, content)| (path.clone(), Mount::Generated(*content))));
        mounts.retain(|path, _| {
            path != root && !is_within(path, &self.hidden) && !KERNEL_FOLDERS.iter().any(|own| path == Path::new(own))
        });
        let is_in_sight = |path: &Path| {
            path.parent().is_some_and(|above| self.access(above).is_some() && !is_within(above, &self.hidden))
        };
        let covered = self.hidden.iter().filter(|path| is_in_sight(path) && path.is_dir());
        mounts.extend(covered.map(|path| (path.clone(), Mount::Fixed)));
        Ok(mounts)
    }

    fn entries_of(&self, folder: &Path) -> anyhow::Result<Vec<(PathBuf, Mount)>> {
        let entries = folder.read_dir().and_then(|all| all.take(MAX_FIXED_ENTRIES + 1).collect::<Result<Vec<_>, _>>());
        let entries = entries.with_context(|| format!("`{}` cannot be listed", folder.display()))?;
        ensure!(
            entries.len() <= MAX_FIXED_ENTRIES,
            "`{}` holds a guarded file among more than {MAX_FIXED_ENTRIES} others, so move that to a folder of its own",
            folder.display()
        );
        let mount = |path: PathBuf| {
            let mount = path.read_link().ok().map(Mount::Link).or(self.access(&path).map(Mount::Bound))?;
            Some((path, mount))
        };
        Ok(entries.iter().map(std::fs::DirEntry::path).filter_map(mount).collect())
    }
}
