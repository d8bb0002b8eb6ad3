//! Finding files that another process still has open for writing, since they may be half written.
//!
//! `/proc` shows what this user's processes have open, whenever they opened it. inotify shows every user's writes, but
//! only those made while it watches. Other systems than Linux have neither.

use std::collections::HashSet;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The first of these files that a process in `/proc` has open for writing.
pub fn open_for_writing(files: &[PathBuf]) -> Option<&PathBuf> {
    let real: Vec<_> = files.iter().filter_map(|file| Some((file.canonicalize().ok()?, file))).collect();
    let wanted: HashSet<_> = real.iter().map(|(real, _)| real).filter(|real| real.is_file()).collect();
    if wanted.is_empty() {
        return None;
    }
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    // Our own descriptors are mostly connections, and may be very many.
    let own = std::process::id().to_string();
    let is_other_process = |folder: &PathBuf| {
        let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name != own && name.bytes().all(|byte| byte.is_ascii_digit())
    };
    let processes = entries("/proc".as_ref()).filter(is_other_process);
    processes.flat_map(|process| entries(&process.join("fd"))).find_map(|descriptor| {
        let target = descriptor.read_link().ok().filter(|target| wanted.contains(target))?;
        // The link's own mode says how the file was opened.
        descriptor.symlink_metadata().ok().filter(|link| link.permissions().mode() & 0o200 != 0)?;
        // In another mount namespace the same path is another file.
        descriptor.metadata().ok().filter(|open| target.metadata().is_ok_and(|ours| ours.ino() == open.ino()))?;
        real.iter().find(|(real, _)| *real == target).map(|(_, file)| *file)
    })
}

#[cfg(target_os = "linux")]
pub use linux::WriteWatcher;

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub struct WriteWatcher {}

#[cfg(not(target_os = "linux"))]
impl WriteWatcher {
    pub fn being_written(&mut self, _: &[PathBuf]) -> Option<PathBuf> {
        None
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{HashMap, HashSet};
    use std::ffi::{OsStr, OsString};
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    const EVENTS: WatchFlags = WatchFlags::CREATE
        .union(WatchFlags::MODIFY)
        .union(WatchFlags::OPEN)
        .union(WatchFlags::CLOSE)
        .union(WatchFlags::DELETE)
        .union(WatchFlags::MOVE)
        .union(WatchFlags::EXCL_UNLINK);

    /// A folder's watch, and a name in that folder.
    type FileKey = (i32, OsString);

    /// Follows the opening, changing and closing of files.
    pub struct WriteWatcher {
        inotify: Option<OwnedFd>,
        files: HashMap<FileKey, FileState>,
    }

    /// What has been seen of one file: how often it is open, and whether it has changed.
    /// A change alone proves no writer, since making a link or setting a time opens nothing.
    #[derive(Default)]
    struct FileState {
        opens: usize,
        has_changed: bool,
    }

    impl Default for WriteWatcher {
        fn default() -> Self {
            let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).inspect_err(|error| {
                tracing::warn!("inotify cannot be used, so a file that another user is writing may be loaded: {error}");
            });
            Self { inotify: inotify.ok(), files: HashMap::new() }
        }
    }

    impl WriteWatcher {
        /// The first of these files that was changed and not yet closed. From now on it watches their folders.
        pub fn being_written(&mut self, files: &[PathBuf]) -> Option<PathBuf> {
            let inotify = self.inotify.as_ref()?;
            let key_of = |file: &PathBuf| {
                let real = file.canonicalize().ok()?;
                Some((inotify::add_watch(inotify, real.parent()?, EVENTS).ok()?, real.file_name()?.to_owned()))
            };
            let keys: Vec<(FileKey, &PathBuf)> = files.iter().filter_map(|file| Some((key_of(file)?, file))).collect();
            self.read_events();
            let known: HashSet<_> = keys.iter().map(|(key, _)| key).collect();
            self.files.retain(|key, state| state.opens > 0 || known.contains(key));
            let is_written = |key| self.files.get(key).is_some_and(|state| state.has_changed && state.opens > 0);
            keys.iter().find(|(key, _)| is_written(key)).map(|(_, file)| PathBuf::clone(file))
        }

        fn read_events(&mut self) {
            let Some(inotify) = &self.inotify else { return };
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(inotify, &mut buffer);
            while let Ok(event) = reader.next() {
                let kind = event.events();
                if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                    // A close may be among the events that were lost.
                    self.files.clear();
                }
                let Some(name) = event.file_name() else { continue };
                let key = (event.wd(), OsStr::from_bytes(name.to_bytes()).to_owned());
                if kind.intersects(ReadFlags::CREATE | ReadFlags::MODIFY) {
                    self.files.entry(key).or_default().has_changed = true;
                } else if kind.contains(ReadFlags::OPEN) {
                    self.files.entry(key).or_default().opens += 1;
                } else if kind.contains(ReadFlags::CLOSE_NOWRITE) {
                    self.files.entry(key).and_modify(|state| state.opens = state.opens.saturating_sub(1));
                } else {
                    self.files.remove(&key);
                }
            }
        }
    }
}
