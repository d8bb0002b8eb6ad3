//! Starting bubblewrap, and waiting until the first process is ready.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustix::fs::FileType;
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::isatty;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;

use super::cleaner::SessionCleaner;
use super::layout::{SandboxLayout, make_private_folder};
use super::limits::AppliedLimits;
use super::mount_table::AgentMount;
use super::protocol::{INIT_COMMAND, InitChannel, InitReport, InitSetup};
use super::terminal::wait_readable;
use super::{bwrap_options, diagnosis};
use crate::sandbox::filter::{self, SyscallAllowance};
use crate::sandbox::launch::{SandboxLaunch, find_bwrap, on_spawning_thread};
use crate::sandbox::view::MountAccess;
use crate::sandbox::{AgentSandbox, TOOLGATE_INSIDE};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const END_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PRINTED_BYTES: u64 = 4096;

/// A sandbox whose first process waits for the word to run the command.
pub(super) struct StartedSandbox {
    pub process: SandboxProcess,
    pub layout: Arc<SandboxLayout>,
    pub cleaner: SessionCleaner,
    pub control: InitChannel,
    pub publishing: InitChannel,
    pub listeners: Vec<(u16, OwnedFd)>,
    pub master: Option<OwnedFd>,
}

/// bubblewrap and the first process. Dropping it kills them, and waits until nothing runs inside.
pub(super) struct SandboxProcess {
    pub child: Child,
    first: Option<OwnedFd>,
}

impl Drop for SandboxProcess {
    fn drop(&mut self) {
        if let Some(first) = &self.first {
            kill_and_wait(first.as_fd());
        }
        let _ = self.child.start_kill();
    }
}

/// Whether the first process has ended. It counts as ended only when all others in its namespace have.
pub(super) fn kill_and_wait(first: BorrowedFd<'_>) -> bool {
    let _ = pidfd_send_signal(first, Signal::KILL);
    wait_readable([first], END_TIMEOUT) == [true]
}

/// What the first process has handed out.
#[derive(Default)]
struct InitHandover {
    listeners: Vec<(u16, OwnedFd)>,
    master: Option<OwnedFd>,
}

pub(super) async fn start(sandbox: AgentSandbox) -> anyhow::Result<StartedSandbox> {
    let (layout, limits, launch, setup) = spawn_blocking(move || prepare(sandbox)).await??;
    let (control, inside) = UnixStream::pair()?;
    // In a group of its own, bubblewrap does not die of the terminal's Ctrl-C.
    let spawn = move |mut command: Command| {
        command.arg(INIT_COMMAND).stdin(OwnedFd::from(inside)).stdout(Stdio::null()).stderr(Stdio::piped());
        command.process_group(0).spawn()
    };
    let (child, status) = on_spawning_thread(move || launch.spawn(spawn)).await.context("`bwrap` cannot be started")?;
    let mut process = SandboxProcess { child, first: None };

    let (publishing, inside) = UnixStream::pair()?;
    let control = InitChannel(control);
    let greeting = control.try_clone()?;
    let Some(InitHandover { listeners, master }) = spawn_blocking(move || greet(&greeting, &setup, &inside)).await??
    else {
        let mut printed = Vec::new();
        if let Some(errors) = process.child.stderr.take() {
            let mut errors = errors.take(MAX_PRINTED_BYTES);
            let _ = tokio::time::timeout(Duration::from_secs(1), errors.read_to_end(&mut printed)).await;
        }
        return Err(diagnosis::explain(&String::from_utf8_lossy(&printed)));
    };
    let first = status.group().context("bubblewrap did not name the first process")?;
    let descriptor = process.first.insert(pidfd_open(first, PidfdFlags::empty()).context("the first process is gone")?);
    limits.admit(first)?;
    let cleaner =
        SessionCleaner::start(layout.placeholders.session_folder(), descriptor.as_fd(), layout.placeholders.lock());
    let cleaner = cleaner.await.context("cannot start the process that cleans up after a crash")?;
    let (layout, publishing) = (Arc::new(layout), InitChannel(publishing));
    Ok(StartedSandbox { process, layout, cleaner, control, publishing, listeners, master })
}

fn prepare(mut sandbox: AgentSandbox) -> anyhow::Result<(SandboxLayout, AppliedLimits, SandboxLaunch, InitSetup)> {
    let filter = filter::compiled(SyscallAllowance { unix_sockets: true, tracing: true })?;
    sandbox.own_home = make_private_folder(&sandbox.own_home)?;
    sandbox.session_folder = make_private_folder(&sandbox.session_folder)?;
    let bwrap = find_bwrap(&[sandbox.workspace.clone(), sandbox.own_home.clone()])?;
    let mut layout = SandboxLayout::new(&sandbox)?;
    if layout.table.host_access(&sandbox.session_folder) == Some(MountAccess::Write) {
        layout.table.0.insert(sandbox.session_folder.clone(), AgentMount::Hidden);
    }
    let limits = AppliedLimits::new(sandbox.limits, &layout.placeholders)?;
    let (options, guards) = bwrap_options::of(&layout, &sandbox.workspace, sandbox.limits.memory);
    let launch = SandboxLaunch::new(bwrap, &options, filter, TOOLGATE_INSIDE.into())?;

    sandbox.ports.sort_unstable();
    sandbox.ports.dedup();
    let setup = InitSetup {
        command: sandbox.command,
        environment: sandbox.environment,
        is_terminal: [stdin(), stdout(), stderr()].map(isatty),
        ports: sandbox.ports,
        guards,
        work_trees: std::mem::take(&mut layout.work_trees),
        memory: limits.remaining.memory,
        processes: limits.remaining.processes,
    };
    Ok((layout, limits, launch, setup))
}

/// `None` if the first process never came up.
fn greet(control: &InitChannel, setup: &InitSetup, publishing: &UnixStream) -> anyhow::Result<Option<InitHandover>> {
    let mut descriptors = vec![publishing.as_fd()];
    let piped = pipe_from_file(stdin())?;
    let input = piped.as_ref().map_or(stdin(), AsFd::as_fd);
    for (stream, is_terminal) in [input, stdout(), stderr()].into_iter().zip(setup.is_terminal) {
        // Paths relative to it would lead anywhere on the host.
        let is_folder = FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode) == FileType::Directory;
        ensure!(!is_folder, "a standard stream is a folder");
        descriptors.extend((!is_terminal).then_some(stream));
    }
    control.0.set_read_timeout(Some(START_TIMEOUT))?;
    control.0.set_write_timeout(Some(START_TIMEOUT))?;
    if control.send(setup, &descriptors).is_err() {
        return Ok(None);
    }
    let mut handover = InitHandover::default();
    loop {
        match control.receive() {
            Ok((InitReport::Listener(port), mut socket)) => {
                handover.listeners.extend(socket.pop().map(|socket| (port, socket)))
            }
            Ok((InitReport::Ready, mut master)) => {
                handover.master = master.pop();
                control.0.set_read_timeout(None)?;
                return Ok(Some(handover));
            }
            Ok((InitReport::Failed(cause), _)) => bail!(cause),
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                bail!("bubblewrap did not start within a minute")
            }
            Err(_) => return Ok(None),
        }
    }
}

/// A pipe with the stream's content, if it is a file. Through `/proc/self/fd`, the file itself could be opened for writing.
fn pipe_from_file(stream: BorrowedFd<'_>) -> io::Result<Option<PipeReader>> {
    let mut file = File::from(stream.try_clone_to_owned()?);
    if !file.metadata()?.is_file() {
        return Ok(None);
    }
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || io::copy(&mut file, &mut writer))?;
    Ok(Some(reader))
}
