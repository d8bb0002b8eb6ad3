//! Starting the command inside, and reaping it and all that it leaves.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, kill_process_group, setrlimit, wait};
use rustix::pty::{self, OpenptFlags};

use super::InitReporter;
use crate::sandbox::TOOLGATE_INSIDE;
use crate::sandbox::agent::protocol::{InitReport, InitSetup};
use crate::sandbox::agent::terminal::print_notice;

/// The argument that makes this program set resource limits and become the command. The first process cannot set them
/// on itself, since it has reserved more memory than they may allow.
pub(super) const LIMIT_COMMAND: &str = "__sandbox-limit";
/// How long what the command leaves has after SIGTERM. git removes its lock files in that time.
const GRACE: Duration = Duration::from_millis(300);

/// The command's standard streams.
pub(super) struct CommandStreams {
    streams: [OwnedFd; 3],
    terminal: Option<OwnedFd>,
}

impl CommandStreams {
    /// Also returns the master of the pseudo-terminal, if any stream is one. This process leads its session.
    pub(super) fn new(
        is_terminal: [bool; 3],
        mut passed: impl Iterator<Item = OwnedFd>,
    ) -> io::Result<(Self, Option<OwnedFd>)> {
        let (mut master, mut terminal) = (None, None);
        if is_terminal.contains(&true) {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let master = master.insert(pty::openpt(flags)?);
            pty::unlockpt(&master)?;
            rustix::process::ioctl_tiocsctty(terminal.insert(pty::ioctl_tiocgptpeer(&master, flags)?))?;
        }
        let [input, output, errors] = is_terminal.map(|is_terminal| match &terminal {
            Some(terminal) if is_terminal => terminal.try_clone(),
            _ => passed.next().ok_or_else(|| io::Error::other("a standard stream is missing")),
        });
        Ok((Self { streams: [input?, output?, errors?], terminal }, master))
    }

    /// Starts the command as the terminal's foreground job.
    pub(super) fn start(self, setup: &InitSetup) -> io::Result<Pid> {
        let mut words = Vec::new();
        if setup.memory.is_some() || setup.processes.is_some() {
            let limits = [setup.memory, setup.processes].map(|limit| limit.unwrap_or(0).to_string().into());
            words.extend([OsString::from(TOOLGATE_INSIDE), LIMIT_COMMAND.into()].into_iter().chain(limits));
        }
        words.extend_from_slice(&setup.command);
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
        let [input, output, errors] = self.streams;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(setup.environment.iter().cloned());
        let pid = Pid::from_child(&command.stdin(input).stdout(output).stderr(errors).process_group(0).spawn()?);
        if let Some(terminal) = self.terminal {
            // If it has touched the terminal already, it is stopped, and `reap_until_end` continues it.
            let _ = rustix::termios::tcsetpgrp(&terminal, pid);
            // Held until this process ends, so that the output does not end when the command closes its own.
            std::mem::forget(terminal);
        }
        Ok(pid)
    }
}

/// Takes the limits on memory and processes, with 0 for none, and then the command. It returns only if that fails.
pub(super) fn exec_with_limits(words: &[OsString]) -> u8 {
    let command = words.get(2..).unwrap_or_default();
    let exec = || -> io::Result<io::Error> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(arguments);
        // A limit on the address space would stop runtimes that only reserve much, as JavaScript's do.
        for (resource, limit) in [Resource::Data, Resource::Nproc].into_iter().zip(words) {
            let limit = limit.to_string_lossy().parse::<u64>().map_err(io::Error::other)?;
            if limit > 0 {
                let limit = Some(rustix::process::getrlimit(resource).maximum.map_or(limit, |most| most.min(limit)));
                setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
            }
        }
        Ok(command.exec())
    };
    let (Ok(error) | Err(error)) = exec();
    let (message, status) = not_started(command, &error);
    print_notice(&message);
    status
}

/// The message and the status that a shell would give.
pub(super) fn not_started(command: &[OsString], error: &io::Error) -> (String, u8) {
    let program = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    if error.kind() == io::ErrorKind::NotFound {
        let advice = "If it is installed, the policy must let the agent read it and its interpreter";
        return (format!("`{program}` was not found in the sandbox. {advice}."), 127);
    }
    (format!("`{program}` cannot be run: {error}"), 126)
}

/// Returns the command's exit status, or 128 and the signal that ended it.
pub(super) fn reap_until_end(command: Pid, reporter: &InitReporter) -> u8 {
    loop {
        match wait(WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) if pid == command && status.stopped() => {
                // The program that stops may be about to stop its children, or to restore the terminal.
                std::thread::sleep(Duration::from_millis(10));
                let signal = status.stopping_signal().and_then(Signal::from_named_raw);
                if matches!(signal, Some(Signal::TTIN | Signal::TTOU)) {
                    let _ = kill_process_group(command, Signal::CONT);
                    let _ = kill_process(command, Signal::CONT);
                } else {
                    signal_all_others(Signal::STOP);
                    reporter.send(&InitReport::Stopped, &[]);
                }
            }
            Ok(Some((pid, status))) if pid == command => {
                let status = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return status.and_then(|status| u8::try_from(status).ok()).unwrap_or(u8::MAX);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return u8::MAX,
        }
    }
}

/// Ends every other process in the sandbox.
pub(super) fn end_all_others() {
    let started = Instant::now();
    signal_all_others(Signal::TERM);
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if started.elapsed() > GRACE {
            signal_all_others(Signal::KILL);
        }
        if reaped.is_none() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

pub(super) fn signal_all_others(signal: Signal) {
    // The kernel reads "the group of process 1" as "all but process 1".
    let _ = kill_process_group(Pid::INIT, signal);
}
