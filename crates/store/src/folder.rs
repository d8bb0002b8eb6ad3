//! The state folder and its lock.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

/// A process that was just told to end may hold the lock a moment longer.
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// How long a gateway waits for readers that are recording their reads.
const TURN_WAIT: Duration = Duration::from_secs(30);

/// The error for a state folder whose lock another process holds.
#[derive(Debug, thiserror::Error)]
#[error("another toolgate is using the state folder {}; stop it, or give this one its own with --state", .0.display())]
pub struct InUse(pub PathBuf);

/// Makes the folder if need be, and locks it for as long as the file stays open.
pub(super) fn lock(folder: &Path) -> anyhow::Result<File> {
    let unusable = || format!("cannot use the state folder {}", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(unusable)?;
    // A folder that holds other things keeps its mode, and so does a mounted one that is not ours to change.
    if fs::read_dir(folder).with_context(unusable)?.next().is_none() {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    }
    let file =
        File::options().append(true).create(true).mode(0o600).open(folder.join("lock")).with_context(unusable)?;
    let _turn = turn(folder, TURN_WAIT);
    if acquire(&file, LOCK_WAIT).with_context(unusable)? { Ok(file) } else { Err(InUse(folder.to_owned()).into()) }
}

/// The lock, for a command that adds one record. It makes no file, and does not wait for a gateway.
pub(super) fn lock_briefly(folder: &Path) -> anyhow::Result<(File, Option<File>)> {
    let file = match File::open(folder.join("lock")) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("it is a copy, which no gateway has used"),
        opened => opened?,
    };
    let turn = turn(folder, TURN_WAIT / 6);
    if acquire(&file, Duration::ZERO)? { Ok((file, turn)) } else { Err(InUse(folder.to_owned()).into()) }
}

/// Whether a gateway holds the lock now. Unlike taking it, this does not wait.
pub fn is_in_use(folder: &Path) -> bool {
    lock_briefly(folder).is_err_and(|error| error.is::<InUse>())
}

/// A lock on the folder itself, held while trying for the real one and during a brief hold of that.
/// So nobody takes a reader for a gateway. Where folders cannot be locked, the real lock still keeps writers apart.
fn turn(folder: &Path, patience: Duration) -> Option<File> {
    File::open(folder).ok().filter(|folder| acquire(folder, patience).unwrap_or(false))
}

fn acquire(file: &File, patience: Duration) -> std::io::Result<bool> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if started.elapsed() < patience => std::thread::sleep(LOCK_WAIT / 100),
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
