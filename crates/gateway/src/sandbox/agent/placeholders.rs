//! What is made on the host for the length of a session. It is listed first, so that a crash leaves nothing for long.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{Mode, OFlags};

use super::protocol::PlaceholderKind;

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
    /// Each entry is a kind, a path and a NUL.
    list: PathBuf,
    shared: Vec<File>,
}

impl Placeholders {
    /// Removes what an earlier session left.
    pub(super) fn open(session_folder: &Path) -> Self {
        let placeholders = Self { list: session_folder.join("placeholders"), shared: Vec::new() };
        placeholders.remove_all();
        placeholders
    }

    /// Keeps other sessions from removing their placeholders in this folder. Work trees share a git folder.
    pub(super) fn share(&mut self, folder: &Path) {
        self.shared.extend(open_folder(folder).filter(|folder| folder.try_lock_shared().is_ok()));
    }

    pub(super) fn create(&self, path: &Path, kind: PlaceholderKind) -> anyhow::Result<()> {
        self.adopt(path)?;
        kind.create(path).with_context(|| format!("cannot make the placeholder `{}`", path.display()))
    }

    pub(super) fn create_link(&self, path: &Path, target: &Path) -> anyhow::Result<()> {
        self.append(LINK, path)?;
        std::os::unix::fs::symlink(target, path).with_context(|| format!("cannot make the link `{}`", path.display()))
    }

    /// Lists something that another process makes.
    pub(super) fn adopt(&self, path: &Path) -> anyhow::Result<()> {
        self.append(OTHER, path)
    }

    fn append(&self, kind: u8, path: &Path) -> anyhow::Result<()> {
        let list = File::options().append(true).create(true).mode(0o600).open(&self.list);
        list.and_then(|mut list| list.write_all(&[&[kind], path.as_os_str().as_bytes(), &[0]].concat()))
            .with_context(|| format!("cannot write `{}`", self.list.display()))
    }

    fn remove_all(&self) {
        let Ok(list) = fs::read(&self.list) else { return };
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
        let _ = fs::remove_file(&self.list);
        for (kind, path) in kept.into_iter().rev() {
            let _ = self.append(kind, path);
        }
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        self.shared.clear();
        self.remove_all();
    }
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
