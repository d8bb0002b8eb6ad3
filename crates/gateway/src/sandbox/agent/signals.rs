//! The signals that `toolgate run` catches while the sandbox exists.

use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

const CAUGHT: [Signal; 8] =
    [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::WINCH, Signal::CONT];

/// The signals, as one stream.
pub(super) struct CaughtSignals(Vec<(Signal, unix::Signal)>);

impl CaughtSignals {
    pub(super) fn new() -> std::io::Result<Self> {
        let mut streams = Vec::new();
        for signal in CAUGHT {
            // Under `nohup` it stays ignored, and the command inherits that.
            if signal != Signal::HUP || !is_ignored(signal) {
                streams.push((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
            }
        }
        Ok(Self(streams))
    }

    pub(super) async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let caught =
                self.0.iter_mut().find_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
            caught.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| (mask >> (signal.as_raw() - 1)) & 1 == 1)
}
