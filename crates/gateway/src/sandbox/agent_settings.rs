//! What `toolgate run` asks of the agent's sandbox.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::SyncSender;

use toolgate_core::walls::Walls;

/// Where toolgate's own binary is inside the sandbox.
pub const TOOLGATE_INSIDE: &str = "/run/toolgate/bin/toolgate";

/// The sandbox of one agent's session. `start` makes it. Its folders are given by their real paths.
pub struct AgentSandbox {
    pub walls: Walls,
    /// The command's working folder.
    pub workspace: PathBuf,
    /// The user's home folder. Inside, `own_home` is at this path.
    pub home: PathBuf,
    /// The workspace's own home, which is kept between sessions. It is made if it is missing.
    pub own_home: PathBuf,
    /// Where the sandbox keeps generated files, and the list of what to remove after a crash. It must be the same for
    /// every session of the workspace, and out of the agent's reach. It is made if it is missing.
    pub session_folder: PathBuf,
    /// Generated files, read-only, at any path. One that starts with `#!` is executable.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub mounts: Vec<ExtraMount>,
    /// The command's whole environment.
    pub environment: Vec<(OsString, OsString)>,
    pub command: Vec<OsString>,
    /// Ports on the sandbox's 127.0.0.1 whose listeners are handed out. One below 1024 cannot be bound, and is left out.
    pub ports: Vec<u16>,
    /// Ports on the host's 127.0.0.1 that lead to the same port inside.
    pub publish: Vec<u16>,
    pub limits: SandboxLimits,
}

/// A file or folder of the host that is shown whatever the walls say about `target`. Deeper walls still apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtraMount {
    /// It must exist.
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

/// Limits on all that runs in the sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SandboxLimits {
    /// In bytes.
    pub memory: Option<u64>,
    /// Threads count as processes.
    pub processes: Option<u64>,
}

/// A sender of lines for the person's terminal. `None` in its queue ends the reader.
#[derive(Clone)]
pub struct SandboxNotices(pub(super) SyncSender<Option<String>>);

impl SandboxNotices {
    /// Shows `toolgate: ` and the line, with its control characters made visible. It never waits: a line is dropped
    /// if the terminal is far behind, or the session is over.
    pub fn send(&self, line: impl Into<String>) {
        let _ = self.0.try_send(Some(line.into()));
    }
}
