//! Keeping mounts in place. The kernel drops a mount when the file under it is replaced from outside, as editors and
//! `git config` do.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use rustix::fs::{AtFlags, CWD, FileType, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount_remount, move_mount, open_tree};

use super::InitReporter;
use crate::sandbox::agent::host_watch::new_inotify;
use crate::sandbox::agent::protocol::{EMPTY_FILE, EMPTY_FOLDER, FILES_INSIDE, InitReport, MountCover, MountGuard};

/// A program that removes a file and writes it anew must not find a placeholder in between.
const PLACEHOLDER_DELAY: Duration = Duration::from_millis(50);
/// A change that inotify does not report, as on a network's file system, is found within this time.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The guarded paths, and a watch on every folder that leads to one.
pub(super) struct GuardWatch {
    guards: Vec<MountGuard>,
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    /// The guarded paths and the folders above them.
    relevant: HashSet<PathBuf>,
    missing_since: HashMap<OsString, Instant>,
    checked: Instant,
    /// Whether this process can use its capabilities.
    can_search: bool,
    reporter: Arc<InitReporter>,
}

impl GuardWatch {
    /// Makes the mounts that bubblewrap has left.
    pub(super) fn new(guards: Vec<MountGuard>, can_search: bool, reporter: Arc<InitReporter>) -> anyhow::Result<Self> {
        let paths = guards.iter().flat_map(|guard| Path::new(&guard.path).ancestors());
        let mut watch = Self {
            relevant: paths.map(Path::to_owned).collect(),
            guards,
            inotify: new_inotify()?,
            folders: HashMap::new(),
            missing_since: HashMap::new(),
            checked: Instant::now(),
            can_search,
            reporter,
        };
        watch.check_all()?;
        Ok(watch)
    }

    pub(super) fn hide(&mut self, path: OsString) -> anyhow::Result<()> {
        self.relevant.extend(Path::new(&path).ancestors().map(Path::to_owned));
        self.guards.push(MountGuard { path, cover: MountCover::Empty, is_mounted: false, placeholder: None });
        self.check_all()
    }

    /// How long to wait for events before calling [`keep_in_place`](Self::keep_in_place) anyway.
    pub(super) fn pause(&self) -> Duration {
        if self.missing_since.is_empty() { CHECK_INTERVAL } else { PLACEHOLDER_DELAY }
    }

    /// An error means that a guarded path is open, and the session must end.
    pub(super) fn keep_in_place(&mut self) -> anyhow::Result<()> {
        let mut is_due = self.checked.elapsed() >= self.pause();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            is_due |= match (self.folders.get(&event.wd()), event.file_name()) {
                (Some(folder), Some(name)) => self.relevant.contains(&folder.join(OsStr::from_bytes(name.to_bytes()))),
                _ => event.events().contains(ReadFlags::QUEUE_OVERFLOW),
            };
            if events.is_buffer_empty() {
                break;
            }
        }
        if is_due { self.check_all() } else { Ok(()) }
    }

    fn check_all(&mut self) -> anyhow::Result<()> {
        self.checked = Instant::now();
        // The mounts come first, since the agent may be trying. What changes before a new watch is set, the second
        // round finds.
        self.cover_all()?;
        if self.watch_folders()? { self.cover_all() } else { Ok(()) }
    }

    /// Whether any watch is new.
    fn watch_folders(&mut self) -> anyhow::Result<bool> {
        let flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ONLYDIR;
        let folders: HashSet<_> = self.relevant.iter().filter_map(|path| path.parent()).collect();
        let mut watched = HashMap::new();
        for folder in folders {
            match inotify::add_watch(&self.inotify, folder, flags) {
                Ok(watch) => drop(watched.insert(watch, folder.to_owned())),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => {}
                Err(error) => {
                    bail!("cannot watch `{}` ({error}); raise `fs.inotify.max_user_watches`", folder.display())
                }
            }
        }
        let is_any_new = watched.keys().any(|watch| !self.folders.contains_key(watch));
        self.folders = watched;
        Ok(is_any_new)
    }

    fn cover_all(&mut self) -> anyhow::Result<()> {
        let can_search = self.can_search;
        let was_missing = std::mem::take(&mut self.missing_since);
        for guard in &mut self.guards {
            let path = Path::new(&guard.path);
            let mut is_replaced = guard.is_mounted;
            let is_folder = match rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE) {
                Ok(found) => {
                    let root = StatxAttributes::MOUNT_ROOT;
                    ensure!(found.stx_attributes_mask.contains(root), "the sandbox needs Linux 5.8 or later");
                    if guard.is_mounted && found.stx_attributes.contains(root) {
                        continue;
                    }
                    FileType::from_raw_mode(found.stx_mode.into()) == FileType::Directory
                }
                Err(Errno::NOENT) => {
                    let Some(kind) = guard.placeholder else { continue };
                    let since = was_missing.get(&guard.path).copied().unwrap_or_else(Instant::now);
                    if since.elapsed() < PLACEHOLDER_DELAY || kind.create(path).is_err() {
                        self.missing_since.insert(guard.path.clone(), since);
                        continue;
                    }
                    self.reporter.send(&InitReport::Placeholder(guard.path.clone()), &[]);
                    is_replaced = false;
                    path.is_dir()
                }
                // This thread can search any folder of the user's, so the agent cannot get there either.
                Err(Errno::ACCESS) if can_search => continue,
                Err(Errno::NOTDIR) => continue,
                Err(error) => bail!("cannot look at `{}`: {error}", path.display()),
            };
            match cover(path, &guard.cover, is_folder) {
                Ok(()) => guard.is_mounted = true,
                // It has been replaced once more, which is another event.
                Err(Errno::NOENT) => continue,
                Err(error) if is_replaced => {
                    bail!("`{}` was replaced from outside, and could not be closed again ({error})", path.display())
                }
                Err(error) => {
                    return Err(error).with_context(|| {
                        format!("cannot close `{}`; AppArmor must let programs in the sandbox mount", path.display())
                    });
                }
            }
            if is_replaced {
                self.reporter.send(&InitReport::Replaced(guard.path.clone()), &[]);
            }
        }
        Ok(())
    }
}

impl AsFd for GuardWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

/// Mounts on the path itself, even if it is a link.
fn cover(path: &Path, cover: &MountCover, is_folder: bool) -> rustix::io::Result<()> {
    let source = match cover {
        MountCover::ReadOnly => path.to_owned(),
        _ if is_folder => Path::new(FILES_INSIDE).join(EMPTY_FOLDER),
        MountCover::Empty => Path::new(FILES_INSIDE).join(EMPTY_FILE),
        MountCover::File(source) => source.into(),
    };
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = open_tree(CWD, source, flags)?;
    move_mount(&tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    let before = rustix::fs::fstatvfs(&tree)?.f_flag;
    if before.contains(StatVfsMountFlags::RDONLY) {
        return Ok(());
    }
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    flags.set(MountFlags::NOEXEC, before.contains(StatVfsMountFlags::NOEXEC));
    match mount_remount(format!("/proc/self/fd/{}", tree.as_raw_fd()), flags, "") {
        // The file was replaced meanwhile, and took the new mount along.
        Err(Errno::INVAL) if rustix::fs::fstat(&tree)?.st_nlink == 0 => Err(Errno::NOENT),
        outcome => outcome,
    }
}
