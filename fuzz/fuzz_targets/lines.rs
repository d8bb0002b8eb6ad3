//! However a pipe delivers its bytes, the lines are those of `split`, and a long one costs only itself.
#![no_main]

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, ReadBuf};
use toolgate_fuzz::cut;
use toolgate_gateway::mcp::{BoundedLine, LineReader};

/// Makes its reader wait before each piece.
struct Pipe<'a> {
    pieces: VecDeque<&'a [u8]>,
    has_waited: bool,
}

impl AsyncRead for Pipe<'_> {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<std::io::Result<()>> {
        self.has_waited = !self.has_waited;
        if self.has_waited {
            return Poll::Pending;
        }
        out.put_slice(self.pieces.pop_front().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(([limit, sizes @ ..], stream)) = input.split_first_chunk::<4>() else { return };
    let limit = usize::from(*limit);
    let expected = stream.split(|byte| *byte == b'\n').filter_map(|line| match line.trim_ascii_end() {
        _ if line.len() > limit => Some(BoundedLine::TooLong(Bytes::copy_from_slice(&line[..limit]))),
        [] => None,
        line => Some(BoundedLine::Whole(Bytes::copy_from_slice(line))),
    });

    let mut lines = LineReader::new(Pipe { pieces: cut(stream, sizes).into(), has_waited: false }, limit);
    // Each wait cancels the read, which must lose nothing.
    let mut next = || std::iter::repeat_with(|| lines.next().now_or_never()).flatten().next()?.expect("no read fails");
    assert_eq!(std::iter::from_fn(&mut next).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
});
