//! `--publish`: a port on the host's loopback that leads to the same port inside.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::protocol::InitChannel;

const MAX_CONNECTIONS: usize = 256;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn bind(port: u16) -> anyhow::Result<TcpListener> {
    anyhow::ensure!(port >= 1024, "port {port} cannot be published: nothing inside can listen below 1024");
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| format!("port {port} cannot be published"))
}

/// Relays the connections to one port, until it is dropped.
pub(super) async fn serve(listener: TcpListener, port: u16, channel: Arc<Mutex<InitChannel>>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((outside, _)) => drop(connections.spawn(relay(outside, port, Arc::clone(&channel)))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(mut outside: TcpStream, port: u16, channel: Arc<Mutex<InitChannel>>) -> anyhow::Result<()> {
    let ask = move || {
        let channel = channel.lock();
        channel.send(&port, &[]).and_then(|()| channel.receive::<()>())
    };
    let ((), mut descriptors) = tokio::task::spawn_blocking(ask).await??;
    let inside = std::net::TcpStream::from(descriptors.pop().context("nothing listens inside")?);
    inside.set_nonblocking(true)?;
    let mut inside = TcpStream::from_std(inside)?;
    inside.set_nodelay(true)?;
    outside.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut outside, &mut inside).await?;
    Ok(())
}

/// The first process's part: answers each port with a connection to it, or with none.
pub(super) fn connect_on_request(channel: &InitChannel) -> std::io::Result<()> {
    loop {
        let (port, _) = channel.receive::<u16>()?;
        // A server on `localhost` may listen on either.
        let addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
        let stream =
            addresses.iter().find_map(|address| std::net::TcpStream::connect_timeout(address, CONNECT_TIMEOUT).ok());
        channel.send(&(), stream.as_ref().map(AsFd::as_fd).as_slice())?;
    }
}
