//! The agent's sandbox on systems other than Linux, where none can be made.

use std::process::ExitCode;

use tokio::net::TcpListener;

use super::{AgentSandbox, SandboxNotices};

/// A sandbox that has been made. On this system there is none.
pub enum RunningSandbox {}

impl AgentSandbox {
    pub async fn start(self) -> anyhow::Result<RunningSandbox> {
        anyhow::bail!(
            "the sandbox needs Linux, so the command was not run; use a Linux virtual machine, or `toolgate hook` to \
             judge an agent's calls without a sandbox"
        )
    }
}

impl RunningSandbox {
    pub fn take_listener(&mut self, _port: u16) -> Option<TcpListener> {
        match *self {}
    }

    pub fn notices(&self) -> SandboxNotices {
        match *self {}
    }

    pub async fn wait(self) -> anyhow::Result<u8> {
        match self {}
    }
}

/// No sandbox starts this program on this system.
pub fn run_internal_command() -> Option<ExitCode> {
    None
}

pub(super) fn receive_listeners(
    _channel: std::os::unix::net::UnixStream,
    _input: std::os::fd::OwnedFd,
    _ports: &[u16],
) -> std::io::Result<Vec<std::net::TcpListener>> {
    Err(std::io::ErrorKind::Unsupported.into())
}
