//! A harness's folder in the workspace's own home. An earlier agent may have left links or pipes in it.

use std::fs::{DirBuilder, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{AtFlags, Mode, OFlags};

const MAX_FILE_BYTES: u64 = 16 << 20;
const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// An open folder, whose files are reached without following a link.
pub(in crate::agent_setup) struct OwnFolder {
    folder: OwnedFd,
    path: PathBuf,
}

impl OwnFolder {
    pub(super) fn open(parent: &Path, name: &str) -> anyhow::Result<Self> {
        let path = parent.join(name);
        let open = || -> std::io::Result<_> {
            if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                std::fs::remove_file(&path)?;
            }
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            Ok(rustix::fs::open(&path, OFlags::DIRECTORY | NO_LINKS, Mode::empty())?)
        };
        Ok(Self { folder: open().with_context(|| format!("cannot open `{}`", path.display()))?, path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn read(&self, name: &str) -> Option<String> {
        let file = File::from(rustix::fs::openat(&self.folder, name, NO_LINKS, Mode::empty()).ok()?);
        let mut text = String::new();
        file.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
        Some(text)
    }

    pub(super) fn write(&self, name: &str, content: &[u8]) -> anyhow::Result<()> {
        self.remove(name)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINKS;
        let file = rustix::fs::openat(&self.folder, name, flags, Mode::RUSR | Mode::WUSR);
        let written = file.map_err(Into::into).and_then(|file| File::from(file).write_all(content));
        written.with_context(|| format!("cannot write `{}`", self.path.join(name).display()))
    }

    pub(in crate::agent_setup) fn remove(&self, name: &str) -> anyhow::Result<()> {
        match rustix::fs::unlinkat(&self.folder, name, AtFlags::empty()) {
            Err(rustix::io::Errno::NOENT) => Ok(()),
            removed => removed.with_context(|| format!("cannot remove `{}`", self.path.join(name).display())),
        }
    }
}
