//! Starting a server's programs, in its sandbox if it has one, and ending all that they started.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::DropGuard;
use toolgate_core::config::{Config, Server, Text};
use toolgate_core::redact::Redactor;

use super::fault::Fault;
use crate::sandbox::{AUTHORITIES, EgressChannel, Sandbox, SandboxStatus, ServerEgressFactory, on_spawning_thread};

/// What a child inherits, besides proxies and certificate authorities.
const SYSTEM_VARIABLES: [&str; 11] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE"];
const PROXIES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// How long a child has to exit after its input is closed, and again after SIGTERM.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// The environment, folder and sandbox in which all of one server's programs start.
pub(crate) struct Launcher {
    base: PathBuf,
    environment: Vec<(String, OsString)>,
    folder: PathBuf,
    sandbox: Option<Arc<Sandbox>>,
}

/// A child's standard input, output and error.
pub(crate) struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Launcher {
    pub(crate) fn new(
        name: &str,
        server: &Server,
        config: &Config,
        egress: ServerEgressFactory,
    ) -> anyhow::Result<Self> {
        let base = if config.base.as_os_str().is_empty() { std::env::current_dir()? } else { config.base.clone() };
        let mut names = [SYSTEM_VARIABLES.as_slice(), &AUTHORITIES].concat();
        // A proxy's address may hold a password.
        if server.sandbox.as_ref().is_none_or(|sandbox| sandbox.network) {
            names.extend(PROXIES);
        }
        names.retain(|name| *name != "TMPDIR" || server.sandbox.is_none());
        let inherited = names.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)));
        let mut environment: Vec<_> = inherited.collect();
        let sandbox =
            server.sandbox.as_ref().map(|settings| Sandbox::new(name, settings, config, egress).map(Arc::new));
        let sandbox = sandbox.transpose().context("sandbox")?;
        if let Some(egress) = sandbox.as_ref().and_then(|sandbox| sandbox.egress.as_ref()) {
            environment.extend(egress.variables.iter().map(|(name, value)| (name.clone(), value.into())));
        }
        for (name, value) in &server.env {
            environment.push((name.clone(), value.resolve()?.into()));
        }
        let folder = base.join(server.cwd.as_ref().map(Text::resolve).transpose()?.unwrap_or_default());
        Ok(Self { base, environment, folder, sandbox })
    }

    /// The program that a `command` names: an absolute path, or a name to look for on `PATH`.
    pub(crate) fn program(&self, command: &Text) -> anyhow::Result<PathBuf> {
        Ok(match command.resolve()? {
            command if command == "toolgate" => std::env::current_exe()?,
            command if command.contains('/') => self.base.join(command),
            command => command.into(),
        })
    }

    /// `variables` come on top of the server's.
    pub(crate) async fn spawn(
        &self,
        program: &Path,
        args: Vec<String>,
        variables: Vec<(String, OsString)>,
    ) -> Result<(Process, Pipes), Fault> {
        let environment = [self.environment.clone(), variables].concat();
        let egress = self.sandbox.as_ref().and_then(|sandbox| sandbox.egress.as_ref());
        let no_proxy = |error| unavailable(&format!("its proxy: {error}"));
        let (channel, input) = egress.map(|_| EgressChannel::new()).transpose().map_err(no_proxy)?.unzip();
        let start = move |mut command: Command| {
            let piped = Stdio::piped;
            command
                .args(args)
                .stdin(input.unwrap_or_else(piped))
                .stdout(piped())
                .stderr(piped())
                .process_group(0)
                .spawn()
        };
        let mut process = if let Some(sandbox) = &self.sandbox {
            let (sandbox, program, folder) = (Arc::clone(sandbox), program.to_owned(), self.folder.clone());
            let launch = tokio::task::spawn_blocking(move || sandbox.prepare(&program, &folder, &environment)).await;
            let launch = launch.unwrap_or_else(|error| Err(error.into()));
            let launch = launch.map_err(|cause| unavailable(&format!("{cause:#}")))?;
            let spawned = on_spawning_thread(move || {
                launch.spawn(start).map(|(child, status)| Process::new(child, Some(status)))
            });
            spawned.await.map_err(|error| unavailable(&format!("`bwrap`: {error}")))?
        } else {
            let mut command = Command::new(program);
            command.env_clear().envs(environment).current_dir(&self.folder);
            let spawned = on_spawning_thread(move || start(command).map(|child| Process::new(child, None)));
            spawned.await.map_err(|error| {
                let culprit = if self.folder.is_dir() { program } else { &self.folder };
                Fault::NotSent(format!("could not be started (`{}`: {error})", culprit.display()))
            })?
        };
        if let Some((egress, channel)) = egress.zip(channel) {
            let (stdin, serving) = egress.serve(channel).await.map_err(no_proxy)?;
            (process.child.stdin, process.serving) = (Some(stdin), Some(serving));
        }
        let child = &mut process.child;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((process, Pipes { stdin, stdout, stderr })),
            _ => Err(Fault::failed("was started without pipes")),
        }
    }
}

fn unavailable(cause: &str) -> Fault {
    Fault::NotSent(format!("could not be started in its sandbox ({cause})"))
}

/// The fault of a sandbox that did not come up, given what bubblewrap printed.
pub(crate) fn sandbox_fault(printed: &str, redactor: &Redactor) -> Fault {
    let advice = match printed {
        _ if printed.contains("execvp") => "; the program and its interpreter must be within `read`",
        _ if printed.contains("Unknown option") => "; bubblewrap 0.8 or later is needed",
        _ => "",
    };
    unavailable(&format!("{}{advice}", redactor.excerpt(printed.trim())))
}

/// A child and its process group. Dropping it kills whatever is left.
pub(crate) struct Process {
    child: Child,
    group: Option<Pid>,
    sandbox: Option<SandboxStatus>,
    /// Keeps the sandbox's proxy serving it.
    serving: Option<DropGuard>,
}

impl Process {
    fn new(child: Child, sandbox: Option<SandboxStatus>) -> Self {
        Self { group: child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), child, sandbox, serving: None }
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Whether it was bubblewrap that ended so, before the program ran.
    pub(crate) fn never_ran(&self, status: ExitStatus) -> bool {
        status.code().is_some() && self.sandbox.as_ref().is_some_and(|sandbox| !sandbox.has_run())
    }

    /// Gives it time to exit, then to obey SIGTERM.
    pub(crate) async fn end(mut self) {
        let Some(group) = self.group else { return };
        let has_exited = timeout(GRACE, self.child.wait()).await.is_ok();
        // bubblewrap passes no signal on: it dies of it, and takes the sandbox along.
        let inside = self.sandbox.as_ref().filter(|_| !has_exited).and_then(SandboxStatus::group);
        let _ = kill_process_group(inside.unwrap_or(group), Signal::TERM);
        let all_gone = async {
            let _ = self.child.wait().await;
            while test_kill_process_group(group).is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        if timeout(GRACE, all_gone).await.is_ok() {
            // Its number may now be given to another.
            self.group = None;
        }
        self.kill();
        let _ = timeout(GRACE, self.child.wait()).await;
    }

    pub(crate) fn kill(&mut self) {
        let Some(group) = self.group.take() else { return };
        // Just after its start, a sandbox has left bubblewrap's group and is not yet tied to its life.
        let is_running = self.child.id().is_some();
        let _ = kill_process_group(group, Signal::KILL);
        if let Some(inside) = self.sandbox.as_ref().filter(|_| is_running).and_then(SandboxStatus::group) {
            let _ = kill_process_group(inside, Signal::KILL);
        }
        let _ = self.child.start_kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
