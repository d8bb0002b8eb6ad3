//! The writes of one run that may act only once, and how each ended.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Delta, moved_back};
use crate::call::{CallId, Outcome, ResultStatus, Verification};
use crate::json::Raw;
use crate::redact::Redactor;

/// For one run. Past it the oldest answers go, and never a key: that would let its write act again.
const MAX_WEIGHT: usize = 16 << 20;
const LEAST_WEIGHT: usize = 256;

/// The record of an idempotent write, from which its repeats are answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub call: CallId,
    pub digest: String,
    /// When the call has timed out at the latest.
    pub due: Timestamp,
    pub expires: Timestamp,
    pub precheck: Option<Raw>,
    /// Absent while the call runs, and after a crash.
    pub ending: Option<WriteEnding>,
    /// Set in place of the rest for a playbook's call that is not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Raw>,
}

/// How an idempotent write ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WriteEnding {
    pub outcome: Outcome,
    /// The result or the JSON-RPC error, if there was one and it is kept.
    pub answer: Option<Result<Raw, Raw>>,
    pub verification: Option<Verification>,
}

impl WriteEnding {
    pub fn unanswered(outcome: Outcome) -> Self {
        Self { outcome, answer: None, verification: None }
    }

    /// An answer is kept as arguments are in the journal: without secrets, and only up to a size.
    pub fn answered(reply: &Result<Raw, Raw>, redactor: &Redactor) -> Self {
        let (Ok(whole) | Err(whole)) = reply;
        let stored = redactor.arguments(Some(whole));
        let kept = stored.sha256.is_none().then_some(stored.arguments);
        let is_ok = reply.is_ok() && !ResultStatus::of(whole).is_error;
        let answer = kept.map(|kept| if reply.is_ok() { Ok(kept) } else { Err(kept) });
        Self { outcome: if is_ok { Outcome::Ok } else { Outcome::ToolError }, answer, verification: None }
    }
}

impl Receipt {
    /// Whether its call was answered, even if the answer is no longer kept.
    pub fn is_answered(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| matches!(ending.outcome, Outcome::Ok | Outcome::ToolError))
    }

    fn answer(&self) -> Option<&Raw> {
        let (Ok(answer) | Err(answer)) = self.ending.as_ref()?.answer.as_ref()?;
        Some(answer)
    }

    fn weight(&self) -> usize {
        LEAST_WEIGHT
            + self
                .precheck
                .iter()
                .chain(&self.progress)
                .chain(self.answer())
                .map(|text| text.bytes().len())
                .sum::<usize>()
    }
}

/// The receipts of one run, by idempotency key.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Receipts {
    by_key: BTreeMap<u128, Receipt>,
    by_expiry: BTreeSet<(Timestamp, u128)>,
    /// Those with an answer, the oldest first.
    answered: BTreeSet<(CallId, u128)>,
    weight: usize,
}

impl Receipts {
    pub fn get(&self, key: u128, now: Timestamp) -> Option<&Receipt> {
        self.by_key.get(&key).filter(|receipt| receipt.expires > now)
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.by_expiry.first().map(|(expires, _)| *expires)
    }

    /// About how much memory they take.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn move_back(&mut self, correction: SignedDuration) -> Vec<Delta> {
        let all = self.by_key.clone();
        let moved = |(key, receipt): (u128, Receipt)| {
            let (due, expires) = (moved_back(receipt.due, correction), moved_back(receipt.expires, correction));
            self.set(key, Some(Receipt { due, expires, ..receipt }))
        };
        all.into_iter().map(moved).collect()
    }

    pub fn set(&mut self, key: u128, receipt: Option<Receipt>) -> Delta {
        if let Some(old) = self.by_key.remove(&key) {
            self.by_expiry.remove(&(old.expires, key));
            self.answered.remove(&(old.call, key));
            self.weight = self.weight.saturating_sub(old.weight());
        }
        if let Some(new) = &receipt {
            self.by_expiry.insert((new.expires, key));
            self.answered.extend(new.answer().map(|_| (new.call, key)));
            self.weight += new.weight();
            self.by_key.insert(key, new.clone());
        }
        Delta::Receipt { key, receipt: receipt.map(Box::new) }
    }

    /// Notes how a call ended, if it holds the key. One that did not act has no ending, and gives the key back.
    pub fn end(
        &mut self,
        key: u128,
        call: CallId,
        ending: Option<WriteEnding>,
        now: Timestamp,
        keep: Duration,
    ) -> Vec<Delta> {
        let Some(held) = self.by_key.get(&key).filter(|held| held.call == call).cloned() else { return Vec::new() };
        let expires = now.checked_add(keep).unwrap_or(Timestamp::MAX);
        let mut deltas = vec![self.set(key, ending.map(|ending| Receipt { ending: Some(ending), expires, ..held }))];
        self.make_room(&mut deltas);
        deltas
    }

    pub fn expire(&mut self, now: Timestamp, deltas: &mut Vec<Delta>) {
        while let Some((_, key)) = self.by_expiry.first().copied().filter(|(expires, _)| *expires <= now) {
            deltas.push(self.set(key, None));
        }
    }

    /// Says whether there is room for another receipt.
    pub(crate) fn make_room(&mut self, deltas: &mut Vec<Delta>) -> bool {
        while self.weight >= MAX_WEIGHT {
            let oldest = self.answered.pop_first().and_then(|(_, key)| Some((key, self.by_key.get(&key)?.clone())));
            let Some((key, mut receipt)) = oldest else { return false };
            receipt.ending.iter_mut().for_each(|ending| ending.answer = None);
            deltas.push(self.set(key, Some(receipt)));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_run_loses_its_oldest_answers_and_no_key() {
        let (mut receipts, now, keep) = (Receipts::default(), Timestamp::now(), Duration::from_secs(60));
        let answer = Some(Ok(Raw::of(&"a".repeat(60_000))));
        let mut keys = 0;
        while receipts.make_room(&mut Vec::new()) {
            let call = CallId::generate();
            let receipt = Receipt {
                call,
                digest: String::new(),
                due: now,
                expires: now,
                precheck: None,
                ending: None,
                progress: None,
            };
            receipts.set(keys, Some(receipt));
            let ending =
                WriteEnding { answer: answer.clone().filter(|_| keys < 400), ..WriteEnding::unanswered(Outcome::Ok) };
            receipts.end(keys, call, Some(ending), now, keep);
            keys += 1;
            if keys == 400 {
                assert_eq!([0, 399].map(|key| receipts.get(key, now).unwrap().answer().is_some()), [false, true]);
            }
        }
        assert_eq!((keys, receipts.by_key.len()), (65_536, 65_536));
        receipts.expire(now + keep, &mut Vec::new());
        assert_eq!(receipts, Receipts::default());
    }
}
