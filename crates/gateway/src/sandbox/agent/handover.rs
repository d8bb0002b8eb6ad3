//! Listeners on the loopback of a server's sandbox, which the gateway serves from outside.
//!
//! The sandbox first runs this program again, with a channel to the gateway as its input. That binds the ports, hands
//! the sockets out, and becomes the server's program, whose real input has come through the channel.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::protocol::InitChannel;
use super::terminal::print_notice;

const TIMEOUT: Duration = Duration::from_secs(60);

/// The gateway's side. It blocks, and gives a listener for each port.
pub(crate) fn receive_listeners(channel: UnixStream, input: OwnedFd, ports: &[u16]) -> io::Result<Vec<TcpListener>> {
    channel.set_read_timeout(Some(TIMEOUT))?;
    let channel = InitChannel(channel);
    channel.send(&ports, &[input.as_fd()])?;
    drop(input);
    let receive = |_| {
        let ((), mut sockets) = channel.receive()?;
        Ok(sockets.pop().ok_or(io::ErrorKind::InvalidData)?.into())
    };
    ports.iter().map(receive).collect()
}

/// The side in the sandbox. It returns only if that fails.
pub(super) fn listen_and_exec(command: &[OsString]) -> u8 {
    let exec = || -> io::Result<Infallible> {
        let channel = InitChannel(rustix::stdio::stdin().try_clone_to_owned()?.into());
        let (ports, mut input) = channel.receive::<Vec<u16>>()?;
        for port in ports {
            channel.send(&(), &[TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.as_fd()])?;
        }
        let ((program, arguments), input) =
            command.split_first().zip(input.pop()).ok_or(io::ErrorKind::InvalidInput)?;
        Err(Command::new(program).args(arguments).stdin(input).exec())
    };
    let Err(error) = exec();
    print_notice(&format!("the program cannot be run: {error}; it and its interpreter must be within `read`"));
    127
}
