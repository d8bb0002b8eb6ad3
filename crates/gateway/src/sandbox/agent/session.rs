//! Starting the agent's sandbox, attending to it while the command runs, and ending it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::cleaner::SessionCleaner;
use super::host_watch::HostWatch;
use super::layout::SandboxLayout;
use super::protocol::{InitChannel, InitReport, InitRequest};
use super::publish;
use super::signals::CaughtSignals;
use super::startup::{self, SandboxProcess, StartedSandbox};
use super::terminal::{TerminalRelay, print_notice};
use crate::sandbox::{AgentSandbox, SandboxNotices};

const MAX_WAITING_NOTICES: usize = 64;
const MAX_REMARKS: usize = 50;
/// How long the command has after SIGTERM or SIGHUP.
const GRACE: Duration = Duration::from_secs(10);

/// A sandbox that is ready. Its command starts with [`wait`](Self::wait). Dropping it ends all that is inside.
pub struct RunningSandbox {
    /// It is dropped first: the placeholders must outlast the agent.
    process: SandboxProcess,
    layout: Arc<SandboxLayout>,
    control: InitChannel,
    listeners: BTreeMap<u16, TcpListener>,
    master: Option<OwnedFd>,
    watch: HostWatch,
    signals: CaughtSignals,
    published: JoinSet<()>,
    notices: SandboxNotices,
    waiting_notices: Receiver<Option<String>>,
    /// While it is open, the first process has the number of threads that the limit on processes counts on.
    _publishing: Arc<Mutex<InitChannel>>,
    _cleaner: SessionCleaner,
}

impl AgentSandbox {
    /// Makes the sandbox. If that fails, the command is never run.
    pub async fn start(self) -> anyhow::Result<RunningSandbox> {
        self.make().await.context("the sandbox could not be made, so the command was not run")
    }

    async fn make(mut self) -> anyhow::Result<RunningSandbox> {
        ensure!(!self.command.is_empty(), "there is no command");
        let signals = CaughtSignals::new()?;
        let mut to_publish = Vec::new();
        for port in BTreeSet::from_iter(self.publish.iter().copied()) {
            ensure!(!self.ports.contains(&port), "port {port} cannot be published: toolgate uses it inside");
            to_publish.push((publish::bind(port).await?, port));
        }
        work_without_upstream(&mut self.environment);
        let StartedSandbox { process, layout, cleaner, control, publishing, listeners, master } =
            startup::start(self).await?;

        let (notices, waiting_notices) = sync_channel(MAX_WAITING_NOTICES);
        let publishing = Arc::new(Mutex::new(publishing));
        let mut published = JoinSet::new();
        for (listener, port) in to_publish {
            published.spawn(publish::serve(listener, port, Arc::clone(&publishing)));
        }
        let listeners = listeners.into_iter().map(|(port, socket)| {
            let listener = std::net::TcpListener::from(socket);
            listener.set_nonblocking(true)?;
            Ok((port, TcpListener::from_std(listener)?))
        });
        Ok(RunningSandbox {
            listeners: listeners.collect::<io::Result<_>>()?,
            watch: HostWatch::new(Arc::clone(&layout))?,
            notices: SandboxNotices(notices),
            process,
            layout,
            control,
            master,
            signals,
            published,
            waiting_notices,
            _publishing: publishing,
            _cleaner: cleaner,
        })
    }
}

impl RunningSandbox {
    /// The listener on one of the ports inside.
    pub fn take_listener(&mut self, port: u16) -> Option<TcpListener> {
        self.listeners.remove(&port)
    }

    pub fn notices(&self) -> SandboxNotices {
        self.notices.clone()
    }

    /// Runs the command, and returns its exit status. By then nothing is left running, and the terminal is restored.
    pub async fn wait(mut self) -> anyhow::Result<u8> {
        self.listeners.clear();
        let terminal = self.master.take().map(TerminalRelay::new).transpose().context("cannot use the terminal")?;
        let terminal = terminal.map(Arc::new);
        let requests = Arc::new(Mutex::new(self.control.try_clone()?));
        let (stop, stop_writer) = io::pipe()?;
        let stop = Arc::new(stop);

        let watching = spawn_blocking({
            let (watch, stop, requests) = (self.watch, Arc::clone(&stop), Arc::clone(&requests));
            move || watch.run(&stop, &requests)
        });
        let reporting = spawn_blocking({
            let (control, layout, notices) = (self.control, Arc::clone(&self.layout), self.notices.clone());
            let (terminal, requests) = (terminal.clone(), Arc::clone(&requests));
            let on_stop = move || match &terminal {
                Some(terminal) => terminal.note_command_stopped(),
                None => drop(requests.lock().send(&InitRequest::Continue, &[])),
            };
            move || read_reports(&control, &layout, &notices, on_stop)
        });
        if let Some(terminal) = &terminal {
            terminal.take_keyboard();
        }
        let showing = spawn_blocking({
            let (terminal, notices) = (terminal.clone(), self.waiting_notices);
            let requests = Arc::clone(&requests);
            let resume = move || drop(requests.lock().send(&InitRequest::Continue, &[]));
            move || match terminal {
                Some(terminal) => std::thread::scope(|scope| {
                    let typing = scope.spawn(|| terminal.relay_input(&stop));
                    let screen = terminal.relay_output(&notices, &stop, resume);
                    let _ = typing.join();
                    terminal.discard_input(&screen);
                }),
                None => notices.iter().map_while(|line| line).for_each(|line| print_notice(&line)),
            }
        });

        // A first process that is gone has reported why.
        let request = |request| drop(requests.lock().send(&request, &[]));
        request(InitRequest::Run);
        let mut deadline = None;
        let ended = loop {
            tokio::select! {
                ended = self.process.child.wait() => break ended,
                signal = self.signals.next() => match (signal, &terminal) {
                    (Signal::WINCH | Signal::CONT, Some(terminal)) => {
                        terminal.take_keyboard();
                        terminal.resize();
                    }
                    (Signal::WINCH | Signal::CONT, None) => {}
                    _ => {
                        request(InitRequest::Signal(signal.as_raw()));
                        if matches!(signal, Signal::TERM | Signal::HUP) {
                            deadline.get_or_insert(Instant::now() + GRACE);
                        }
                    }
                },
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    deadline = None;
                    request(InitRequest::Signal(Signal::KILL.as_raw()));
                }
            }
        };
        self.published.abort_all();
        drop(self.process);
        drop(stop_writer);
        let (mut remarks, failure) = reporting.await?;
        let last = self.notices.0;
        if terminal.is_none() {
            let _ = spawn_blocking(move || last.send(None)).await;
        }
        showing.await?;
        drop(terminal);
        remarks.extend(watching.await?);
        for remark in &remarks {
            print_notice(remark);
        }
        if let Some(failure) = failure {
            bail!("the session was ended: {failure}");
        }
        let ended = ended?;
        let status = ended.code().or(ended.signal().map(|signal| 128 + signal));
        Ok(status.and_then(|status| u8::try_from(status).ok()).unwrap_or(u8::MAX))
    }
}

/// Reads until the sandbox is gone. Returns the lines for the end, and why the first process gave up, if it did.
fn read_reports(
    control: &InitChannel,
    layout: &SandboxLayout,
    notices: &SandboxNotices,
    on_stop: impl Fn(),
) -> (Vec<String>, Option<String>) {
    let mut remarks = Vec::new();
    let mut failure = None;
    let mut adopted = BTreeSet::new();
    while let Ok((report, _)) = control.receive() {
        let remark = match report {
            InitReport::Closing(line) => line,
            InitReport::Replaced(path) => {
                let line = format!(
                    "`{}` was replaced from outside. It was open to the agent for a moment, and then closed again.",
                    Path::new(&path).display()
                );
                if !remarks.contains(&line) {
                    notices.send(&line);
                }
                line
            }
            InitReport::Placeholder(path) => {
                let path = PathBuf::from(path);
                if layout.kept_present.contains_key(&path) && adopted.insert(path.clone()) {
                    let _ = layout.placeholders.adopt(&path);
                }
                continue;
            }
            InitReport::Stopped => {
                on_stop();
                continue;
            }
            InitReport::Notice(line) => {
                notices.send(line);
                continue;
            }
            InitReport::Failed(cause) => {
                failure = Some(cause);
                continue;
            }
            InitReport::Listener(_) | InitReport::Ready => continue,
        };
        if remarks.len() < MAX_REMARKS && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }
    (remarks, failure)
}

/// Lets `git push` and `git switch` work although git cannot record an upstream. That is set from outside.
fn work_without_upstream(environment: &mut Vec<(OsString, OsString)>) {
    const VARIABLE: &str = "GIT_CONFIG_PARAMETERS";
    let mut settings = OsString::from("'push.autosetupremote=true' 'branch.autosetupmerge=false'");
    if let Some((_, given)) = environment.iter().rfind(|(name, _)| name == VARIABLE) {
        settings.push(" ");
        settings.push(given);
    }
    environment.push((VARIABLE.into(), settings));
}
