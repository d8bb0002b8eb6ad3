//! Carrying a tunnel or a WebSocket, after its one call has been admitted.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::mask::SecretMask;
use super::progress::Progress;

const BUFFER_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const CONTROL: u8 = 0x08;

/// A connection, with or without TLS.
pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Duplex for T {}

/// Copies both ways until both sides have closed. With a `mask`, the server must send WebSocket frames.
pub(super) async fn relay(
    client: impl Duplex,
    server: impl Duplex,
    mask: Option<&SecretMask>,
    progress: &Progress,
) -> io::Result<()> {
    let (from_client, mut to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
    let up = async {
        // A client that has gone is no fault of the server, and must not keep the connection open.
        let is_half_closed = copy(from_client, &mut to_server, |_| progress.note_sent()).await.is_ok();
        if to_server.shutdown().await.is_ok() && is_half_closed {
            std::future::pending::<()>().await;
        }
    };
    let down = async {
        match mask {
            Some(mask) => copy_messages(BufReader::new(from_server), &mut to_client, mask, progress).await?,
            None => copy(from_server, &mut to_client, |bytes| progress.note_received(bytes)).await?,
        }
        let _ = to_client.shutdown().await;
        Ok(())
    };
    tokio::select! {
        ended = down => ended,
        () = up => Ok(()),
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    note: impl Fn(usize),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_BYTES);
    while or_end(from.read_buf(&mut buffer).await)?.is_some_and(|length| length > 0) {
        note(buffer.len());
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    Ok(())
}

/// Many peers close without TLS's farewell.
fn or_end<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(Some),
    }
}

/// Passes on each message as one frame, since a secret may span the frames that it came in.
async fn copy_messages(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mask: &SecretMask,
    progress: &Progress,
) -> io::Result<()> {
    // The opcode and the text of a message whose last frame has not come.
    let mut unfinished: Option<(u8, Vec<u8>)> = None;
    while let Some(first) = or_end(from.read_u8().await)? {
        let length = match from.read_u8().await? {
            126 => from.read_u16().await?.into(),
            127 => from.read_u64().await?,
            length if length < 126 && first & RESERVED == 0 => length.into(),
            _ => u64::MAX,
        };
        let earlier = if first & CONTROL == 0 { unfinished.take() } else { None };
        let (opcode, mut message) = earlier.unwrap_or((first & !FINAL, Vec::new()));
        if first & RESERVED != 0 || length > (MAX_MESSAGE_BYTES - message.len()) as u64 {
            return Err(io::Error::other("a WebSocket message is compressed, masked or longer than 16 MiB"));
        }
        let read = (&mut from).take(length).read_to_end(&mut message).await?;
        if read as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        progress.note_received(read);
        if first & (FINAL | CONTROL) == 0 {
            unfinished = Some((opcode, message));
            continue;
        }
        to.write_all(&frame(opcode, &mask.whole(message.into()))).await?;
        to.flush().await?;
    }
    Ok(())
}

fn frame(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![FINAL | opcode];
    match u16::try_from(payload.len()) {
        Ok(length @ ..126) => frame.push(length as u8),
        Ok(length) => frame.extend([126].into_iter().chain(length.to_be_bytes())),
        Err(_) => frame.extend([127].into_iter().chain((payload.len() as u64).to_be_bytes())),
    }
    frame.extend_from_slice(payload);
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn passed(frames: &[u8]) -> io::Result<Vec<u8>> {
        let (mask, mut passed) = (SecretMask::new(["real-value"].into_iter()).unwrap(), Vec::new());
        copy_messages(frames, &mut passed, &mask, &Progress::default()).await.map(|()| passed)
    }

    #[tokio::test]
    async fn a_secret_that_spans_frames_is_masked() {
        let frames = b"\x01\x06a real\x89\x01p\x80\x06-value";
        assert_eq!(passed(frames).await.unwrap(), b"\x89\x01p\x81\x0ca **********");
        let long = frame(2, &[7; 70_000]);
        assert_eq!(passed(&long).await.unwrap(), long);
    }

    #[tokio::test]
    async fn a_frame_that_cannot_be_searched_ends_the_connection() {
        for frames in [&b"\xc1\x01x"[..], b"\x81\x81abcdx", b"\x81\x7f\0\0\0\x01\0\0\0\0", b"\x81\x05abc"] {
            assert!(passed(frames).await.is_err(), "{frames:?}");
        }
    }
}
