//! Verifying a chain against its signed checkpoints, and against the record of the removal of its start.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use toolgate_core::call::EventKind;

use super::{Trust, Verdict, fault};
use crate::{Link, PublicKey, Record, Statement};

/// Checks a chain's checkpoints and removals as its records are read in order.
pub(super) struct CheckpointVerifier<'a> {
    keys: &'a [PublicKey],
    start: Link,
    is_start_recorded: bool,
    /// The hashes from elsewhere that are still ahead. Two for one record prove that the chain was forked.
    awaited: BTreeMap<i64, BTreeSet<[u8; 32]>>,
    matched: usize,
    /// A checkpoint covers all before it, so only the last one's signature matters.
    last: Option<Statement>,
    rewound_at: Option<i64>,
}

impl<'a> CheckpointVerifier<'a> {
    pub(crate) fn new(trust: &'a Trust, start: Link) -> anyhow::Result<Self> {
        let mut awaited = BTreeMap::<_, BTreeSet<_>>::new();
        for link in trust.checkpoints.iter().filter(|link| link.seq >= start.seq) {
            awaited.entry(link.seq).or_default().insert(link.hash);
        }
        let is_start_recorded = start == Link::default();
        let mut checkpoints =
            Self { keys: &trust.keys, start, is_start_recorded, awaited, matched: 0, last: None, rewound_at: None };
        checkpoints.compare(&start)?;
        Ok(checkpoints)
    }

    /// `record` follows `previous` in the chain.
    pub(crate) fn check(&mut self, record: &Record, previous: &Link) -> anyhow::Result<()> {
        match record.kind() {
            Some(EventKind::Checkpoint) => {
                self.last = Statement::of(record, EventKind::Checkpoint).filter(|read| read.link == *previous);
                if self.last.is_none() {
                    return fault(record.link.seq, "is a checkpoint of other records than those before it");
                }
            }
            Some(EventKind::Pruned) => {
                let removal = Statement::of(record, EventKind::Pruned).filter(|statement| statement.link == self.start);
                self.is_start_recorded |=
                    removal.is_some_and(|removal| self.keys.is_empty() || removal.is_signed_by(self.keys));
            }
            Some(EventKind::Rewound) => self.rewound_at = Some(record.link.seq),
            _ => {}
        }
        self.compare(&record.link)
    }

    fn compare(&mut self, link: &Link) -> anyhow::Result<()> {
        let Some(hashes) = self.awaited.remove(&link.seq) else { return Ok(()) };
        if hashes.iter().any(|hash| *hash != link.hash) {
            return fault(link.seq, "or one before it was rewritten: a checkpoint that was given has another hash");
        }
        self.matched += 1;
        Ok(())
    }

    pub(crate) fn finish(self, trust: &Trust, verdict: &mut Verdict) -> anyhow::Result<()> {
        if !self.is_start_recorded {
            let signed = if self.keys.is_empty() { "" } else { " that a given key signed" };
            let problem = format!("and those before it are missing, with no record of removal{signed}");
            return fault(self.start.seq, problem);
        }
        if let Some((seq, _)) = self.awaited.last_key_value() {
            let problem = format!("is missing: a checkpoint that was given covers record {seq}");
            return fault(verdict.sound.seq + 1, problem);
        }
        if let Some(seq) = self.rewound_at {
            return fault(seq, "says that records before it were lost or changed, as by a restore; the rest is sound");
        }
        verdict.matched = self.matched;
        match self.last {
            _ if self.keys.is_empty() => {}
            Some(last) if last.is_signed_by(self.keys) => verdict.signed = Some(last),
            Some(last) => fault(last.link.seq + 1, "is the last checkpoint, and no key that was given signed it")?,
            None => fault(self.start.seq + 1, "and those after it are covered by no checkpoint")?,
        }
        ensure!(
            trust.checkpoints.is_empty() || self.matched > 0,
            "retention has removed all that the checkpoints cover; give one from after record {}",
            self.start.seq
        );
        Ok(())
    }
}
