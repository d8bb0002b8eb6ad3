//! Requests that a server has answered with a 401. Git sends such a one again with a credential, and that is the same
//! call, so it needs no second approval.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolgate_core::call::CallId;

const MAX_ENTRIES: usize = 16;
const LIFETIME: Duration = Duration::from_secs(120);

/// Each request by the digest of its method, its URL and its whole body. The newest is first.
#[derive(Default)]
pub(super) struct ChallengedRequests(Mutex<VecDeque<([u8; 32], Instant, CallId)>>);

impl ChallengedRequests {
    pub(super) fn put(&self, digest: [u8; 32], call: CallId) {
        let mut entries = self.0.lock();
        entries.push_front((digest, Instant::now(), call));
        entries.truncate(MAX_ENTRIES);
    }

    /// Each request may be repeated once.
    pub(super) fn take(&self, digest: &[u8; 32]) -> Option<CallId> {
        let mut entries = self.0.lock();
        let position = entries.iter().position(|(other, ..)| other == digest)?;
        entries.remove(position).filter(|(_, since, _)| since.elapsed() < LIFETIME).map(|(.., call)| call)
    }
}
