//! What is made on the host for the length of a session. It is listed first, so that a crash leaves nothing for long.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::fs::{Mode, OFlags};

use super::protocol::PlaceholderKind;

/// The list's name in the session's folder. Each entry is a kind, a path and a NUL.
const LIST: &str = "placeholders";
/// How long a session waits for the one before it to clean up.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const OWN_COMMON_DIR: &[u8] = b"./\n";
const LINK: u8 = b'l';
const OTHER: u8 = b'-';

impl PlaceholderKind {
    /// It fails if anything is there, a link too.
    pub(super) fn create(self, path: &Path) -> io::Result<()> {
        match self {
            Self::Folder => fs::create_dir(path),
            Self::File => File::create_new(path).map(drop),
            Self::CommonDir => File::create_new(path)?.write_all(OWN_COMMON_DIR),
        }
    }
}

/// One session's placeholders. Dropping it removes those that are still empty.
pub(super) struct Placeholders {
    session_folder: PathBuf,
    /// On the session's folder, until its placeholders are gone.
    lock: File,
    shared: Vec<File>,
}

impl Placeholders {
    /// Removes what an earlier session left.
    pub(super) fn open(session_folder: &Path) -> anyhow::Result<Self> {
        let lock = File::open(session_folder).with_context(|| format!("cannot open `{}`", session_folder.display()))?;
        ensure!(wait_for_lock(|| lock.try_lock()), "another session is running in this workspace");
        remove_listed(session_folder);
        Ok(Self { session_folder: session_folder.to_owned(), lock, shared: Vec::new() })
    }

    pub(super) fn session_folder(&self) -> &Path {
        &self.session_folder
    }

    pub(super) fn lock(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }

    /// Keeps other sessions from removing their placeholders in this folder. Work trees share a git folder.
    /// Returns whether another session has its placeholders there.
    pub(super) fn share(&mut self, folder: &Path) -> bool {
        let Some(opened) = open_folder(folder) else { return false };
        let is_shared = matches!(opened.try_lock(), Err(TryLockError::WouldBlock));
        // A session that is ending holds it for a moment.
        wait_for_lock(|| opened.try_lock_shared());
        self.shared.push(opened);
        is_shared
    }

    pub(super) fn create(&self, path: &Path, kind: PlaceholderKind) -> anyhow::Result<()> {
        self.adopt(path)?;
        kind.create(path).with_context(|| format!("cannot make the placeholder `{}`", path.display()))
    }

    pub(super) fn create_link(&self, path: &Path, target: &Path) -> anyhow::Result<()> {
        append(&self.session_folder, LINK, path)?;
        std::os::unix::fs::symlink(target, path).with_context(|| format!("cannot make the link `{}`", path.display()))
    }

    /// Lists something that another process makes.
    pub(super) fn adopt(&self, path: &Path) -> anyhow::Result<()> {
        append(&self.session_folder, OTHER, path)
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        self.shared.clear();
        remove_listed(&self.session_folder);
    }
}

/// Removes the placeholders that are still empty. Those that another session relies on stay listed.
pub(super) fn remove_listed(session_folder: &Path) {
    let Ok(list) = fs::read(session_folder.join(LIST)) else { return };
    let mut kept = Vec::new();
    for (kind, path) in list.rsplit(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
        let path = Path::new(OsStr::from_bytes(path));
        // Through a link, the path would name something else.
        let Some(parent) = path.parent().filter(|parent| parent.canonicalize().is_ok_and(|real| real == *parent))
        else {
            continue;
        };
        let folder = open_folder(parent);
        if folder.as_ref().is_some_and(|folder| matches!(folder.try_lock(), Err(TryLockError::WouldBlock))) {
            kept.push((*kind, path));
        } else {
            let _ = remove_if_unused(path, *kind);
        }
    }
    let _ = fs::remove_file(session_folder.join(LIST));
    for (kind, path) in kept.into_iter().rev() {
        let _ = append(session_folder, kind, path);
    }
}

fn append(session_folder: &Path, kind: u8, path: &Path) -> anyhow::Result<()> {
    let file = session_folder.join(LIST);
    let list = File::options().append(true).create(true).mode(0o600).open(&file);
    list.and_then(|mut list| list.write_all(&[&[kind], path.as_os_str().as_bytes(), &[0]].concat()))
        .with_context(|| format!("cannot write `{}`", file.display()))
}

/// `false` if another process keeps the lock. A file system without locks counts as free.
fn wait_for_lock(try_lock: impl Fn() -> Result<(), TryLockError>) -> bool {
    let started = Instant::now();
    while matches!(try_lock(), Err(TryLockError::WouldBlock)) {
        if started.elapsed() > LOCK_TIMEOUT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

fn open_folder(path: &Path) -> Option<File> {
    rustix::fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from)
}

fn remove_if_unused(path: &Path, kind: u8) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    if found.is_dir() {
        return fs::remove_dir(path);
    }
    let is_unused = match found.len() {
        _ if !found.is_file() => kind == LINK && found.is_symlink(),
        0 => true,
        length => length == OWN_COMMON_DIR.len() as u64 && fs::read(path)? == OWN_COMMON_DIR,
    };
    if is_unused { fs::remove_file(path) } else { Ok(()) }
}
