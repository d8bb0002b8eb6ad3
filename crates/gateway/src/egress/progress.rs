//! What the two directions of one exchange tell the task that watches over it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use toolgate_core::call::{Code, Refusal};

/// A model may think for many minutes before its first byte.
const IDLE_PERIOD: Duration = Duration::from_secs(15 * 60);

/// The state of one request or tunnel in flight.
#[derive(Default)]
pub(super) struct Progress {
    has_moved: AtomicBool,
    received: AtomicU64,
    /// Why the proxy itself broke off the request's body.
    refusal: Mutex<Option<Refusal>>,
}

impl Progress {
    pub(super) fn note_sent(&self) {
        self.has_moved.store(true, Relaxed);
    }

    pub(super) fn note_received(&self, bytes: usize) {
        self.has_moved.store(true, Relaxed);
        self.received.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub(super) fn refuse(&self, refusal: Refusal) {
        *self.refusal.lock() = Some(refusal);
    }

    pub(super) fn take_refusal(&self) -> Option<Refusal> {
        self.refusal.lock().take()
    }

    /// Returns after a whole period in which no byte has moved.
    pub(super) async fn until_idle(&self) -> Refusal {
        loop {
            tokio::time::sleep(IDLE_PERIOD).await;
            if !self.has_moved.swap(false, Relaxed) {
                return Refusal::new(Code::UpstreamTimeout, "Nothing was sent or received for 15 minutes.");
            }
        }
    }
}
