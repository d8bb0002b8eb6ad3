//! The sandbox's first process. It hands out the listeners, starts the command, and keeps the mounts in place.
//!
//! Its standard input is the channel to `toolgate run`. It handles no signal, so the kernel lets nothing inside signal
//! it, and it is not dumpable, so nothing inside can trace it or open its descriptors.

mod command;
mod guards;
mod memory;
mod tracked;

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use rustix::fs::StatVfsMountFlags;
use rustix::mount::{MountFlags, mount_remount};
use rustix::process::{DumpableBehavior, Pid, Signal, getpid, kill_process, kill_process_group};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use self::command::{CommandStreams, LIMIT_COMMAND};
use self::guards::GuardWatch;
use super::cleaner::{self, CLEAN_COMMAND};
use super::protocol::{INIT_COMMAND, InitChannel, InitReport, InitRequest, InitSetup};
use super::publish;
use super::terminal::wait_readable;
use crate::sandbox::server_egress::LISTEN_COMMAND;

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
const FAILURE: u8 = 2;

/// Does the work of a process that the sandbox starts for itself. `None` if the arguments ask for anything else.
pub fn run_internal_command() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    match arguments.next()?.to_str()? {
        // Anywhere else, it would end all of the user's processes.
        INIT_COMMAND if getpid().is_init() => Some(run_first_process().into()),
        LISTEN_COMMAND => Some(super::handover::listen_and_exec(&arguments.collect::<Vec<OsString>>()).into()),
        LIMIT_COMMAND => Some(command::exec_with_limits(&arguments.collect::<Vec<OsString>>()).into()),
        CLEAN_COMMAND => Some(cleaner::run().map_or(FAILURE, |()| 0).into()),
        _ => None,
    }
}

/// The sending side of the channel to `toolgate run`.
struct InitReporter(Mutex<InitChannel>);

impl InitReporter {
    /// If `toolgate run` is gone, the thread that reads its requests ends the sandbox.
    fn send(&self, report: &InitReport, descriptors: &[BorrowedFd<'_>]) {
        let _ = self.0.lock().send(report, descriptors);
    }
}

fn run_first_process() -> u8 {
    close_fds::set_fds_cloexec(3, &[]);
    let open = || rustix::stdio::stdin().try_clone_to_owned().map(|socket| InitChannel(socket.into()));
    let (Ok(requests), Ok(reports)) = (open(), open()) else { return FAILURE };
    let reporter = Arc::new(InitReporter(Mutex::new(reports)));
    supervise(requests, &reporter).unwrap_or_else(|error| {
        reporter.send(&InitReport::Failed(format!("{error:#}")), &[]);
        FAILURE
    })
}

fn supervise(requests: InitChannel, reporter: &Arc<InitReporter>) -> anyhow::Result<u8> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let (mut setup, descriptors) = requests.receive::<InitSetup>()?;
    let mut descriptors = descriptors.into_iter();
    let publishing = InitChannel(descriptors.next().context("no channel came for published ports")?.into());

    // bubblewrap's mounts belong to an outer namespace. In a copy they cannot be undone, but more can be added.
    // AppArmor may forbid it, and then any mount that is needed fails.
    #[expect(deprecated, reason = "only unsharing the table of descriptors is unsound")]
    let is_capable = thread::unshare(UnshareFlags::NEWNS).is_ok();
    if is_capable && rustix::process::geteuid().is_root() {
        freeze_devices().context("cannot make the devices read-only")?;
    }
    let guards = GuardWatch::new(std::mem::take(&mut setup.guards), is_capable, Arc::clone(reporter))?;

    let command = Arc::new(OnceLock::new());
    let (run, may_run) = mpsc::sync_channel(1);
    std::thread::Builder::new().spawn({
        let (command, reporter) = (Arc::clone(&command), Arc::clone(reporter));
        move || {
            let Err(error) = attend(&requests, guards, &command, &run);
            // The kernel ends all else in the sandbox with this process.
            reporter.send(&InitReport::Failed(format!("{error:#}")), &[]);
            std::process::exit(FAILURE.into())
        }
    })?;
    drop_capabilities().context("cannot give up capabilities")?;
    std::thread::Builder::new().spawn(move || publish::connect_on_request(&publishing))?;
    if let Some(limit) = setup.memory {
        let reporter = Arc::clone(reporter);
        std::thread::Builder::new().spawn(move || memory::enforce(limit, &reporter))?;
    }

    for &port in setup.ports.iter().filter(|port| **port >= FIRST_UNPRIVILEGED_PORT) {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| format!("cannot bind port {port}"))?;
        reporter.send(&InitReport::Listener(port), &[listener.as_fd()]);
    }
    let (streams, master) = CommandStreams::new(setup.is_terminal, descriptors).context("cannot make a terminal")?;
    reporter.send(&InitReport::Ready, master.as_ref().map(OwnedFd::as_fd).as_slice());
    drop(master);
    may_run.recv()?;

    tracked::mark(&setup);
    let status = match streams.start(&setup) {
        Ok(pid) => command::reap_until_end(*command.get_or_init(|| pid), reporter),
        Err(error) => {
            let (message, status) = command::not_started(&setup.command, &error);
            reporter.send(&InitReport::Closing(message), &[]);
            status
        }
    };
    command::end_all_others();
    for line in tracked::unmark(&setup) {
        reporter.send(&InitReport::Closing(line), &[]);
    }
    Ok(status)
}

/// Answers requests and keeps the mounts in place. Only this thread has capabilities.
fn attend(
    requests: &InitChannel,
    mut guards: GuardWatch,
    command: &OnceLock<Pid>,
    run: &mpsc::SyncSender<()>,
) -> anyhow::Result<std::convert::Infallible> {
    let mut pending_signal = None;
    loop {
        let pause = if pending_signal.is_some() { Duration::from_millis(10) } else { guards.pause() };
        let [has_request, _] = wait_readable([requests.as_fd(), guards.as_fd()], pause);
        guards.keep_in_place()?;
        if has_request {
            match requests.receive().context("toolgate is gone")?.0 {
                InitRequest::Run => run.send(())?,
                InitRequest::Continue => command::signal_all_others(Signal::CONT),
                InitRequest::Hide(path) => guards.hide(path)?,
                InitRequest::Signal(number) => match Signal::from_named_raw(number) {
                    Some(signal) => pending_signal = Some(signal),
                    None => bail!("there is no signal {number}"),
                },
            }
        }
        if let Some(&command) = command.get()
            && let Some(signal) = pending_signal.take()
        {
            // A terminal sends these three to the whole job.
            let is_for_job = matches!(signal, Signal::INT | Signal::QUIT | Signal::HUP);
            if !is_for_job || kill_process_group(command, signal).is_err() {
                let _ = kill_process(command, signal);
            }
        }
    }
}

/// Root owns the host's device nodes, and could change their modes. A read-only mount still lets a device be written.
fn freeze_devices() -> rustix::io::Result<()> {
    for name in ["null", "zero", "full", "random", "urandom", "tty"] {
        let device = format!("/dev/{name}");
        let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID;
        flags.set(MountFlags::NOEXEC, rustix::fs::statvfs(&device)?.f_flag.contains(StatVfsMountFlags::NOEXEC));
        mount_remount(&device, flags, "")?;
    }
    Ok(())
}

/// For this thread and all that it starts. bubblewrap has set `no_new_privs`, so no program gains any back.
fn drop_capabilities() -> rustix::io::Result<()> {
    for capability in [CapabilitySet::SYS_ADMIN, CapabilitySet::DAC_READ_SEARCH, CapabilitySet::SETPCAP] {
        // AppArmor may forbid the use of a capability, and so this too.
        let _ = thread::remove_capability_from_bounding_set(capability);
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
}
