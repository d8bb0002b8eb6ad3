//! Relaying between the person's terminal and the sandbox's own. No descriptor of the real one goes inside.

use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Signal, kill_current_process_group};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios, isatty, tcgetattr, tcsetattr};
use toolgate_core::text;

use super::screen::ScreenState;
use crate::terminal_notice::full_screen_columns;

const TICK: Duration = Duration::from_millis(100);
/// How long a notice waits for the agent's output to end an escape sequence.
const MAX_NOTICE_DELAY: Duration = Duration::from_millis(300);
/// How long the terminal must be silent at the end, for its answers to the agent's queries to count as complete.
const QUIET: Duration = Duration::from_millis(60);
const MAX_SETTLING: Duration = Duration::from_secs(2);

/// The real terminal and the master of the sandbox's. Dropping it restores the real one.
pub(super) struct TerminalRelay {
    input: OwnedFd,
    output: OwnedFd,
    master: OwnedFd,
    /// The real terminal's settings, while it is in raw mode.
    saved: Mutex<Option<Termios>>,
    /// Whether the command has stopped, and waits for the person's shell to continue the job.
    is_command_stopped: AtomicBool,
}

impl TerminalRelay {
    pub(super) fn new(master: OwnedFd) -> io::Result<Self> {
        let output = [stdout(), stderr()].into_iter().find(|stream| isatty(stream)).unwrap_or(stdin());
        let input = if isatty(stdin()) { stdin() } else { output };
        let (input, output) = (reopen(input)?, reopen(output)?);
        let relay = Self { input, output, master, saved: Mutex::new(None), is_command_stopped: false.into() };
        rustix::io::ioctl_fionbio(&relay.master, true)?;
        if relay.is_in_foreground() {
            // In the background, these would be the settings of the shell's line editor.
            tcsetattr(&relay.master, OptionalActions::Now, &tcgetattr(&relay.input)?)?;
        }
        relay.resize();
        Ok(relay)
    }

    pub(super) fn resize(&self) {
        let _ = termios::tcgetwinsize(&self.output).and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    /// Puts the real terminal in raw mode, unless the keyboard belongs to another program.
    pub(super) fn take_keyboard(&self) {
        if !(isatty(stdin()) || isatty(stdout())) {
            return;
        }
        let mut saved = self.saved.lock();
        let (true, Ok(current)) = (self.is_in_foreground(), tcgetattr(&self.input)) else { return };
        let original = saved.get_or_insert(current).clone();
        let mut raw = original.clone();
        raw.make_raw();
        if !isatty(stdout()) {
            // The rest of the pipeline writes to the terminal too.
            raw.output_modes = original.output_modes;
        }
        let _ = tcsetattr(&self.input, OptionalActions::Now, &raw);
    }

    /// A terminal that is not this process's controlling one has no foreground.
    fn is_in_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.input).ok().is_none_or(|group| group == rustix::process::getpgrp())
    }

    /// Passes on what is typed, until `stop` is closed.
    pub(super) fn relay_input(&self, stop: &PipeReader) {
        let mut buffer = [0; 4096];
        loop {
            if self.saved.lock().is_none() || !self.is_in_foreground() {
                if wait_readable([stop.as_fd()], TICK) == [true] {
                    return;
                }
                self.take_keyboard();
                continue;
            }
            match wait_readable([self.input.as_fd(), stop.as_fd()], TICK) {
                [_, true] => return,
                [false, _] => {}
                [true, _] if !self.is_in_foreground() => {}
                [true, _] => match rustix::io::read(&self.input, &mut buffer) {
                    Err(Errno::AGAIN | Errno::INTR) => {}
                    Ok(0) | Err(_) => return,
                    Ok(length) => write_all(&self.master, buffer.get(..length).unwrap_or_default(), Some(stop)),
                },
            }
        }
    }

    /// Shows the agent's output and the notices, until the sandbox is gone and all of its output is shown. `resume`
    /// continues a command that has stopped.
    pub(super) fn relay_output(
        &self,
        notices: &Receiver<Option<String>>,
        stop: &PipeReader,
        resume: impl Fn(),
    ) -> ScreenState {
        let mut screen = ScreenState::default();
        let mut buffer = vec![0; 64 << 10];
        let mut last_at_rest = Instant::now();
        let mut is_over = false;
        while !is_over {
            let [_, is_stopped] = wait_readable([self.master.as_fd(), stop.as_fd()], TICK);
            match rustix::io::read(&self.master, buffer.as_mut_slice()) {
                Err(Errno::AGAIN) if !is_stopped && self.is_command_stopped.swap(false, Ordering::Relaxed) => {
                    self.suspend(&mut screen);
                    resume();
                }
                Err(Errno::AGAIN | Errno::INTR) => is_over = is_stopped,
                Ok(0) | Err(_) => is_over = true,
                Ok(length) => {
                    let output = buffer.get(..length).unwrap_or_default();
                    screen.follow(output);
                    write_all(&self.output, output, None);
                }
            }
            if is_over {
                write_all(&self.output, screen.reset().as_bytes(), None);
            }
            if screen.is_at_rest() || last_at_rest.elapsed() > MAX_NOTICE_DELAY {
                last_at_rest = Instant::now();
                for line in notices.try_iter().flatten() {
                    let columns = if is_over { None } else { full_screen_columns(&self.master) };
                    write_all(&self.output, screen.notice(&line, columns).as_bytes(), None);
                }
            }
        }
        screen
    }

    /// Has the job suspended once the command's last output is shown.
    pub(super) fn note_command_stopped(&self) {
        self.is_command_stopped.store(true, Ordering::Relaxed);
    }

    /// Gives the terminal back to the shell, until the job is continued.
    fn suspend(&self, screen: &mut ScreenState) {
        let mut saved = self.saved.lock();
        let Some(original) = saved.take_if(|_| self.is_in_foreground()) else { return };
        write_all(&self.output, screen.reset().as_bytes(), None);
        self.discard_input(&std::mem::take(screen));
        let _ = tcsetattr(&self.input, OptionalActions::Now, &original);
        // The kernel ignores it where no shell could continue the job.
        let _ = kill_current_process_group(Signal::TSTP);
        // Another thread takes the signal, and this one may run on for a moment.
        std::thread::sleep(TICK);
        drop(saved);
        self.take_keyboard();
        self.resize();
    }

    /// Throws away the terminal's answers to the agent's queries, which the shell would take for typing.
    pub(super) fn discard_input(&self, screen: &ScreenState) {
        if !self.is_in_foreground() {
            return;
        }
        let started = Instant::now();
        let mut is_quiet = !screen.has_seen_escape;
        while !is_quiet && started.elapsed() < MAX_SETTLING {
            is_quiet = wait_readable([self.input.as_fd()], QUIET) == [false];
            is_quiet |= termios::tcflush(&self.input, QueueSelector::IFlush).is_err();
        }
        let _ = termios::tcflush(&self.input, QueueSelector::IFlush);
    }
}

impl Drop for TerminalRelay {
    fn drop(&mut self) {
        if let Some(saved) = self.saved.get_mut().take().filter(|_| self.is_in_foreground()) {
            let _ = tcsetattr(&self.input, OptionalActions::Now, &saved);
        }
    }
}

/// Writes a line for the person where there is no terminal, or no longer one that is relayed.
pub(super) fn print_notice(line: &str) {
    let _ = io::stderr().write_all(format!("toolgate: {}\n", text::visible(line)).as_bytes());
}

/// Which of the descriptors can be read or are closed, within the time.
pub(super) fn wait_readable<const N: usize>(descriptors: [BorrowedFd<'_>; N], timeout: Duration) -> [bool; N] {
    let mut polled = descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
    let _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
    polled.map(|polled| !polled.revents().is_empty())
}

/// A description of our own can be non-blocking without the shell's being so. After `su` it may not be ours to open.
fn reopen(terminal: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(format!("/proc/self/fd/{}", terminal.as_raw_fd()), flags, Mode::empty())
        .or_else(|_| terminal.try_clone_to_owned())
}

/// It gives up when the terminal is gone, or `stop` is closed.
fn write_all(terminal: &OwnedFd, mut bytes: &[u8], stop: Option<&PipeReader>) {
    while !bytes.is_empty() {
        match rustix::io::write(terminal, bytes) {
            Ok(length) => bytes = bytes.get(length..).unwrap_or_default(),
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(terminal, PollFlags::OUT)], Timespec::try_from(TICK).ok().as_ref());
                if stop.is_some_and(|stop| wait_readable([stop.as_fd()], Duration::ZERO) == [true]) {
                    return;
                }
            }
            Err(_) => return,
        }
    }
}
