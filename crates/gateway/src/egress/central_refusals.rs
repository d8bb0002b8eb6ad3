//! What a central gateway has refused a session. Its journal is elsewhere, so the closing lines come from here.

use std::sync::Arc;

use parking_lot::Mutex;
use toolgate_core::call::{CallId, Refusal};
use toolgate_core::text::prefix;

const MAX_KEPT: usize = 10;
const MAX_MESSAGE_BYTES: usize = 300;

/// Clones add to the same list.
#[derive(Clone, Default)]
pub struct CentralRefusals(Arc<Mutex<RefusalList>>);

#[derive(Default)]
struct RefusalList {
    count: u64,
    kept: Vec<(CallId, String)>,
}

impl CentralRefusals {
    pub(crate) fn add(&self, call: CallId, refusal: &Refusal) {
        let text = format!("{}: {}", refusal.code, prefix(&refusal.message, MAX_MESSAGE_BYTES));
        let RefusalList { count, kept } = &mut *self.0.lock();
        *count += 1;
        if kept.len() < MAX_KEPT && kept.iter().all(|(_, other)| *other != text) {
            kept.push((call, text));
        }
    }

    /// How many there were, and a line for each of the first few that differ.
    pub fn lines(&self) -> (u64, Vec<String>) {
        let RefusalList { count, kept } = &*self.0.lock();
        (*count, kept.iter().map(|(call, text)| format!("{call} {text}")).collect())
    }
}
