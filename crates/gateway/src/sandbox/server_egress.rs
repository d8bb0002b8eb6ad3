//! The way out of a server's sandbox that has `hosts`: an egress proxy, served on the sandbox's own loopback.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::process::ChildStdin;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_core::config::Config;

use super::agent::receive_listeners;
use crate::egress::{EgressProxy, ProxyClientSettings};

/// The argument that makes this program hand out a sandbox's listeners, and then run the server's program.
pub(super) const LISTEN_COMMAND: &str = "__sandbox-listen";
const FIRST_PROXY_PORT: u16 = 8419;

/// The proxy that all programs of one server share.
pub(crate) struct ServerEgress {
    proxy: Arc<EgressProxy>,
    proxy_port: u16,
    pub client: ProxyClientSettings,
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
    pub(super) fn new(server: &str, hosts: &[String], config: &Config) -> anyhow::Result<Self> {
        let proxy = EgressProxy::for_server(server, hosts, config)?;
        let taken = proxy.loopback_ports();
        let proxy_port = (FIRST_PROXY_PORT..=u16::MAX).find(|port| !taken.contains(port)).context("no port is free")?;
        Ok(Self { client: proxy.client_settings(proxy_port)?, proxy, proxy_port })
    }

    /// Gives the program's input, and serves the sandbox until the guard is dropped.
    pub(crate) async fn serve(&self, EgressChannel(channel): EgressChannel) -> io::Result<(ChildStdin, DropGuard)> {
        let (reader, writer) = io::pipe()?;
        let ports = [vec![self.proxy_port], self.proxy.loopback_ports()].concat();
        let listeners = spawn_blocking(move || receive_listeners(channel, reader.into(), &ports)).await?;
        let stopping = CancellationToken::new();
        let guard = stopping.clone().drop_guard();
        // Without them the program has not been run, and the sandbox's exit says why.
        for listener in listeners.unwrap_or_default() {
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            let (proxy, listener) = (Arc::clone(&self.proxy), TcpListener::from_std(listener)?);
            if port == self.proxy_port {
                tokio::spawn(proxy.serve(listener, stopping.clone()));
            } else {
                tokio::spawn(proxy.serve_port(listener, port, stopping.clone()));
            }
        }
        Ok((ChildStdin::from_std(OwnedFd::from(writer).into())?, guard))
    }
}
