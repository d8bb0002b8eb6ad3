//! What one transaction writes. Nothing here does I/O, so a commit that fails is simply tried again.

use std::collections::BTreeSet;

use foldhash::HashMap;
use toolgate_core::call::{CallId, EventKind};

use crate::chain::Chain;
use crate::changes::Changes;
use crate::line::{Mark, RecordEncoder};
use crate::{Entry, Link};

/// What the next SQLite transaction writes.
/// Writing it twice does no harm.
#[derive(Default)]
pub(super) struct Batch {
    pub chain: Chain,
    /// The records that opened calls which are still open.
    pub opened: BTreeSet<i64>,
    /// The records that opened calls which have now ended, if a commit may have stored them as open.
    pub closed: Vec<i64>,
    pub changes: Changes,
    pub removes_through: Option<Link>,
    /// Whether a commit of this batch failed, which does not prove that nothing was stored.
    pub was_tried: bool,
    encoder: RecordEncoder,
    /// The last checkpoint that this process wrote, or where it began.
    signed: i64,
    /// The record that opened each call in flight.
    open: HashMap<CallId, i64>,
}

impl Batch {
    pub(crate) fn after(chain: Chain) -> Self {
        Self { signed: chain.head.seq, chain, ..Self::default() }
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        self.encoder.events(&entry.events, |line, call, mark| {
            self.chain.add(line);
            let (Some(mark), seq) = (mark, self.chain.head.seq) else { return };
            let earlier = if mark == Mark::Opens {
                self.opened.insert(seq);
                self.open.insert(call, seq)
            } else {
                self.open.remove(&call)
            };
            self.closed.extend(earlier.filter(|seq| !self.opened.remove(seq) || self.was_tried));
        });
        entry.notices.into_iter().for_each(|notice| self.encoder.notice(notice, |line| self.chain.add(line)));
        entry.state.into_iter().for_each(|change| self.changes.add(change));
        self.removes_through = entry.removes_through.or(self.removes_through);
        if let Some(signer) = entry.checkpoint.filter(|_| self.signed != self.chain.head.seq) {
            self.encoder.notice(signer.notice(EventKind::Checkpoint, self.chain.head), |line| self.chain.add(line));
            self.signed = self.chain.head.seq;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.chain.has_news() && self.closed.is_empty() && self.changes.is_empty()
    }

    pub(crate) fn stored(&mut self) {
        self.chain.stored();
        self.opened.clear();
        self.closed.clear();
        (self.changes, self.removes_through, self.was_tried) = Default::default();
    }
}
