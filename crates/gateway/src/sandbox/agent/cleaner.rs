//! A process that removes a session's placeholders if `toolgate run` is killed.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{Child, Command};

use super::placeholders;
use super::protocol::InitChannel;
use super::startup::kill_and_wait;
use crate::sandbox::launch::on_spawning_thread;

/// The argument that makes this program the cleaner.
pub(super) const CLEAN_COMMAND: &str = "__sandbox-clean";

/// The cleaner of one session. Dropping it kills the process before that can act.
pub(super) struct SessionCleaner {
    _process: Child,
    _channel: InitChannel,
}

impl SessionCleaner {
    /// `first` is the descriptor of the sandbox's first process. `lock` keeps the next session waiting.
    pub(super) async fn start(session_folder: &Path, first: BorrowedFd<'_>, lock: BorrowedFd<'_>) -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        let channel = InitChannel(channel);
        channel.send(&session_folder.as_os_str(), &[first, lock])?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("toolgate").arg(CLEAN_COMMAND).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { _process: on_spawning_thread(move || command.spawn()).await?, _channel: channel })
    }
}

/// Waits until `toolgate run` and the sandbox are gone, and then cleans up.
pub(super) fn run() -> io::Result<()> {
    let channel = InitChannel(rustix::stdio::stdin().try_clone_to_owned()?.into());
    let (session_folder, descriptors) = channel.receive::<std::ffi::OsString>()?;
    let _ = (&channel.0).read_exact(&mut [0]);
    if descriptors.first().is_some_and(|first| kill_and_wait(first.as_fd())) {
        placeholders::remove_listed(&PathBuf::from(session_folder));
    }
    Ok(())
}
