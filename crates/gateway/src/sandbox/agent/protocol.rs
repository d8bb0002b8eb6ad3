//! What `toolgate run` and the sandbox's first process say to each other. Paths are `OsString`s, which need not be UTF-8.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The argument that makes this program a sandbox's first process.
pub(super) const INIT_COMMAND: &str = "__sandbox-init";
/// Where the generated files are inside, with the two below.
pub(super) const FILES_INSIDE: &str = "/run/toolgate/files";
pub(super) const EMPTY_FILE: &str = "empty";
pub(super) const EMPTY_FOLDER: &str = "empty-folder";

const MAX_MESSAGE_BYTES: u32 = 64 << 20;
const MAX_DESCRIPTORS: usize = 4;

/// The first message. With it come the channel for `--publish`, and each standard stream that is not a terminal.
#[derive(Serialize, Deserialize)]
pub(super) struct InitSetup {
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// For standard input, output and error.
    pub is_terminal: [bool; 3],
    pub ports: Vec<u16>,
    pub guards: Vec<MountGuard>,
    pub work_trees: Vec<HiddenInWorkTree>,
    /// The limits that no cgroup holds.
    pub memory: Option<u64>,
    pub processes: Option<u64>,
}

/// A mount that lies on a file or folder of the host, and is lost when that is replaced from outside.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MountGuard {
    pub path: OsString,
    pub cover: MountCover,
    /// If not, bubblewrap has left it to the first process.
    pub is_mounted: bool,
    /// What to put there when it is removed from outside, so that the agent cannot create it.
    pub placeholder: Option<PlaceholderKind>,
}

/// What is mounted on a guarded path.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum MountCover {
    ReadOnly,
    Empty,
    /// A generated file, by its path inside.
    File(OsString),
}

/// What is made on the host for a mount to lie on.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum PlaceholderKind {
    Folder,
    File,
    /// A `commondir` that names its own folder. Git fails on an empty one.
    CommonDir,
}

/// The hidden and the read-only paths in one git work tree, relative to it.
#[derive(Serialize, Deserialize)]
pub(super) struct HiddenInWorkTree {
    pub work_tree: OsString,
    pub git_folder: OsString,
    pub hidden: Vec<OsString>,
}

/// A later message to the first process.
#[derive(Serialize, Deserialize)]
pub(super) enum InitRequest {
    Run,
    Signal(i32),
    /// The answer to [`InitReport::Stopped`].
    Continue,
    /// A socket of the host that has appeared in sight.
    Hide(OsString),
}

/// A message from the first process.
#[derive(Serialize, Deserialize)]
pub(super) enum InitReport {
    /// With the socket.
    Listener(u16),
    /// With the pseudo-terminal's master, if there is one.
    Ready,
    Placeholder(OsString),
    /// A guarded path that was replaced from outside, and is covered again.
    Replaced(OsString),
    /// The command has stopped, as after Ctrl-Z, and all else inside has been stopped with it.
    Stopped,
    /// A line for now.
    Notice(String),
    /// A line for when the session is over.
    Closing(String),
    Failed(String),
}

/// A socket that carries JSON messages, each after its length and with any descriptors.
pub(super) struct InitChannel(pub UnixStream);

impl InitChannel {
    /// One thread may send at a time.
    pub(super) fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_ne_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let sent = retry_on_intr(|| sendmsg(&self.0, &[IoSlice::new(&length)], &mut control, SendFlags::NOSIGNAL))?;
        (&self.0).write_all(&[length.get(sent..).unwrap_or_default(), body.as_slice()].concat())
    }

    /// It blocks. The other side's end is an error.
    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        let received = retry_on_intr(|| recvmsg(&self.0, &mut [IoSliceMut::new(&mut length)], &mut control, flags))?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        (&self.0).read_exact(length.get_mut(received.bytes..).unwrap_or_default())?;
        let length = u32::from_ne_bytes(length);
        if length > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("the message is too long"));
        }
        let mut body = vec![0; length as usize];
        (&self.0).read_exact(&mut body)?;
        Ok((serde_json::from_slice(&body)?, descriptors))
    }

    pub(super) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }
}

impl AsFd for InitChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
