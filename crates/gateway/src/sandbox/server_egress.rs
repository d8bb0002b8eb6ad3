//! The way out of a server's sandbox that has `hosts`: an egress proxy, served on the sandbox's own loopback.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::net::TcpListener;
use tokio::process::ChildStdin;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_core::config::Config;

use super::agent::receive_listeners;

/// The argument that makes this program hand out a sandbox's listeners, and then run the server's program.
pub(super) const LISTEN_COMMAND: &str = "__sandbox-listen";

/// Makes the proxy for a server's name and hosts. It is passed in, since the proxy depends on the gate.
pub type ServerEgressFactory = fn(&str, &[String], &Config) -> anyhow::Result<ServerEgress>;

/// The proxy that all programs of one server share.
pub struct ServerEgress {
    /// The ports of the sandbox's loopback that it serves.
    pub(crate) ports: Vec<u16>,
    /// Read-only files and variables that make programs use it.
    pub(crate) files: Vec<(PathBuf, Vec<u8>)>,
    pub(crate) variables: Vec<(String, String)>,
    /// Serves the listener of one of those ports in the background, until it is cancelled.
    pub(crate) start: Box<dyn Fn(TcpListener, u16, CancellationToken) + Send + Sync>,
}

/// The gateway's end of the channel to one sandbox that is about to start.
pub(crate) struct EgressChannel(UnixStream);

impl EgressChannel {
    /// The other end is the sandbox's standard input.
    pub(crate) fn new() -> io::Result<(Self, Stdio)> {
        let (outside, inside) = UnixStream::pair()?;
        Ok((Self(outside), OwnedFd::from(inside).into()))
    }
}

impl ServerEgress {
    /// Gives the program's input, and serves the sandbox until the guard is dropped.
    pub(crate) async fn serve(&self, EgressChannel(channel): EgressChannel) -> io::Result<(ChildStdin, DropGuard)> {
        let (reader, writer) = io::pipe()?;
        let ports = self.ports.clone();
        let listeners = spawn_blocking(move || receive_listeners(channel, reader.into(), &ports)).await?;
        let stopping = CancellationToken::new();
        let guard = stopping.clone().drop_guard();
        // Without them the program has not been run, and the sandbox's exit says why.
        for listener in listeners.unwrap_or_default() {
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            (self.start)(TcpListener::from_std(listener)?, port, stopping.clone());
        }
        Ok((ChildStdin::from_std(OwnedFd::from(writer).into())?, guard))
    }
}
