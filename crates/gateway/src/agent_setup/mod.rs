//! What the command of `toolgate run` gets besides its walls: an environment, settings, and its own installation.

mod environment;
mod git;
mod harnesses;
mod installation;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use toolgate_core::redact::Redactor;
use toolgate_core::walls::{FileAccess, Wall, Walls};

use self::harnesses::OwnFolder;
use crate::egress::{ModelProvider, UserEnvironment};
use crate::sandbox::ExtraMount;

/// What a session's setup depends on. Its folders are given by their real paths.
pub struct AgentSetupRequest<'a> {
    pub command: &'a [OsString],
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// The workspace's own home, which the sandbox shows at `home`.
    pub own_home: &'a Path,
    /// The gateway's address inside the sandbox.
    pub gateway_url: &'a str,
    /// Whether the gateway offers MCP tools.
    pub has_tools: bool,
    /// The names given with `--env`.
    pub passed_variables: &'a [String],
    pub approval_wait: Duration,
    pub redactor: &'a Redactor,
}

/// The command, and what it needs inside the sandbox.
#[derive(Default)]
pub struct AgentSetup {
    pub command: Vec<OsString>,
    /// The whole environment, but for the proxy's variables.
    pub environment: Vec<(OsString, OsString)>,
    /// Generated files, read-only inside.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub mounts: Vec<ExtraMount>,
    /// The command's own installation, for `WallOptions::needed`.
    pub needed: Vec<PathBuf>,
    pub providers: Vec<ModelProvider>,
    /// Lines for `--dry-run`.
    pub notes: Vec<String>,
    /// The user's skills and the like, which lie inside a harness's folder.
    shared: Vec<PathBuf>,
    /// Copies of a sign-in, which do not outlast the session.
    session_files: Vec<(Arc<OwnFolder>, &'static str)>,
}

impl Drop for AgentSetup {
    fn drop(&mut self) {
        for error in self.session_files.iter().filter_map(|(folder, name)| folder.remove(name).err()) {
            tracing::warn!("{error:#}");
        }
    }
}

impl AgentSetup {
    /// Reads this process's environment and the user's settings. It blocks.
    pub fn prepare(request: &AgentSetupRequest) -> anyhow::Result<Self> {
        Self::prepare_with(request, std::env::vars_os().collect())
    }

    fn prepare_with(request: &AgentSetupRequest, variables: Vec<(OsString, OsString)>) -> anyhow::Result<Self> {
        let program = request.command.first().context("there is no command to run")?;
        let user = UserEnvironment::new(variables.iter().cloned(), request.workspace);
        let program = installation::find(program, &user)?;
        let mut setup = Self::default();
        (setup.command, setup.needed) = (request.command.to_vec(), installation::paths(&program, &user));
        environment::add(&mut setup, request, variables)?;
        git::add(&mut setup, request, &user);
        if let Some(harness) = harnesses::recognise(request.command, &program) {
            harnesses::add(harness, &mut setup, request, &user)?;
        }
        Ok(setup)
    }

    /// Adds the mounts of the user's skills and the like. The harness's own folder covers them, also where the walls
    /// open the whole home folder and so have none for them.
    pub fn show_shared(&mut self, walls: &Walls) {
        for path in &self.shared {
            let Ok(real) = path.canonicalize() else { continue };
            // Walls stand at real paths, so they would not hold in a copy elsewhere.
            let hides_part = |wall: &Wall| wall.access == FileAccess::Hidden && wall.path.starts_with(&real);
            if walls.access(&real) != FileAccess::Hidden && (real == *path || !walls.walls.iter().any(hides_part)) {
                self.mounts.push(ExtraMount { source: real, target: path.clone(), writable: false });
            }
        }
    }

    fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.retain(|(other, _)| other != name);
        self.environment.push((name.into(), value.into()));
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_os_str())
    }
}
