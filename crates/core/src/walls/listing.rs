//! Reads one folder with as few system calls as the kernel allows.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};

const BUFFER_BYTES: usize = 64 << 10;

/// What a folder's entry is, without following links.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryKind {
    File,
    Folder,
    Link,
}

impl EntryKind {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let kind = path.symlink_metadata().ok()?.file_type();
        Some(match (kind.is_dir(), kind.is_symlink()) {
            (true, _) => Self::Folder,
            (_, true) => Self::Link,
            _ => Self::File,
        })
    }
}

/// Differs once an entry of the folder has been added, removed or renamed. Unlike `mtime`, no program can set it back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FolderVersion {
    device: u64,
    inode: u64,
    changed: (i64, i64),
}

impl FolderVersion {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) }
    }

    /// Whether a later change must get another time. The kernel's clock ticks, and some file systems count in seconds.
    pub(super) fn is_settled(&self, now: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let changed = Duration::from_secs(seconds.unsigned_abs()) + Duration::from_nanos(nanoseconds.unsigned_abs());
        now.duration_since(UNIX_EPOCH).is_ok_and(|now| changed + tick < now)
    }
}

/// A buffer for the kernel's listings.
pub(super) struct FolderReader {
    buffer: Vec<u8>,
}

impl FolderReader {
    pub(super) fn new() -> Self {
        Self { buffer: Vec::with_capacity(BUFFER_BYTES) }
    }

    /// Gives each entry's name, kind and inode to `visit`. A link to a folder is not followed.
    pub(super) fn read(&mut self, path: &Path, visit: impl FnMut(&[u8], EntryKind, u64)) -> io::Result<FolderVersion> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let version = FolderVersion::of(&folder.metadata()?);
        read_entries(&folder, &mut self.buffer, visit)?;
        Ok(version)
    }
}

#[cfg(target_os = "linux")]
fn read_entries(folder: &File, buffer: &mut Vec<u8>, mut visit: impl FnMut(&[u8], EntryKind, u64)) -> io::Result<()> {
    use rustix::fs::{AtFlags, FileType, RawDir};

    let mut entries = RawDir::new(folder, buffer.spare_capacity_mut());
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if matches!(name, b"." | b"..") {
            continue;
        }
        let kind = match entry.file_type() {
            FileType::Unknown => match rustix::fs::statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                Ok(status) => FileType::from_raw_mode(status.st_mode),
                Err(rustix::io::Errno::NOENT) => continue,
                Err(error) => return Err(error.into()),
            },
            kind => kind,
        };
        let kind = match kind {
            FileType::Directory => EntryKind::Folder,
            FileType::Symlink => EntryKind::Link,
            _ => EntryKind::File,
        };
        visit(name, kind, entry.ino());
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn read_entries(_: &File, _: &mut Vec<u8>, _: impl FnMut(&[u8], EntryKind, u64)) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "a sandbox needs Linux"))
}
