//! The receipts of writes that act only once, before and after the admission that claims one.

use std::time::Duration;

use jiff::Timestamp;
use toolgate_core::call::{CallId, Code, ProgressChange, Refusal};
use toolgate_core::policy::state::{Delta, Receipt, WriteEnding};
use toolgate_core::policy::{Run, Shaped};
use toolgate_store::{Entry, Unavailable};

use super::replica::LockKey;
use super::{Ledger, journal_unavailable, rows};

/// The memory for the receipts of one agent and user, over all their runs. Beyond it new answers are not kept.
const MAX_WEIGHT_WITH_ANSWERS: usize = 128 << 20;
/// Beyond this, new keys are refused. No key is ever dropped, since its write could then act again.
const MAX_WEIGHT: usize = 384 << 20;

impl Ledger {
    /// What is found here may be out of date by the admission, which checks it.
    pub(crate) async fn receipt(&self, run: &str, key: u128) -> Option<Receipt> {
        let find = |run: &mut Run| {
            let now = self.now();
            // The admission moves the receipts back with the clock.
            let last_call = run.last_call.filter(|_| run.is_ahead_of(now));
            let correction = last_call.and_then(|last| self.shared.lock().clock.correction(last, now));
            run.receipts.get(key, now.checked_add(correction.unwrap_or_default()).unwrap_or(now)).cloned()
        };
        self.read_fresh(|| vec![LockKey::Run(run.to_owned())], || self.runs.edit(run, find)).await.ok()?
    }

    /// Refuses a write with a new key, once its caller's keys take their share of memory.
    pub(super) fn key_refusal(&self, shaped: &Shaped) -> Option<Refusal> {
        let is_first_write = shaped.step.iter().flat_map(|step| &step.mark).any(|mark| mark.follows.is_none());
        let is_new = is_first_write || shaped.once.as_ref().is_some_and(|once| once.first.is_none());
        let message = "This agent holds as many idempotency keys as it may. Wait until the oldest have expired.";
        let is_full = is_new && !self.runs.has_room_for_receipts(&shaped.caller.own_run(), MAX_WEIGHT);
        is_full.then(|| Refusal::new(Code::RateLimited, message))
    }

    /// Stores how a call ended, or with no ending gives its key back.
    pub(crate) async fn end_receipt(
        &self,
        id: &str,
        key: u128,
        call: CallId,
        mut ending: Option<WriteEnding>,
        keep: Duration,
    ) {
        let end = |run: &mut Run| {
            if let Some(ending) = &mut ending
                && !self.runs.has_room_for_receipts(&run.owner, MAX_WEIGHT_WITH_ANSWERS)
            {
                ending.answer = None;
            }
            let now = self.now();
            let mut deltas = run.follow_clock(&self.shared, now);
            deltas.extend(run.receipts.end(key, call, ending, now, keep));
            deltas
        };
        // If this is lost, a repeat is told that the outcome is unknown.
        let _ = self.change_receipts(id, true, end).await;
    }

    /// Stores how far a playbook's call got, unless another call has changed that meanwhile.
    pub(crate) async fn change_progress(
        &self,
        id: &str,
        change: &ProgressChange,
        durable: bool,
    ) -> Result<(), Refusal> {
        let mut refusal = None;
        let store = |run: &mut Run| {
            let now = self.now();
            let mut deltas = run.follow_clock(&self.shared, now);
            refusal = change.refusal(run, now, &mut deltas);
            if refusal.is_none() && run.is_open() {
                deltas.push(change.apply(run, now));
            }
            deltas
        };
        self.change_receipts(id, durable, store).await.map_err(journal_unavailable)?;
        refusal.map_or(Ok(()), Err)
    }

    pub(super) async fn sweep_receipts(&self, now: Timestamp) -> Result<(), Unavailable> {
        let mut due = Vec::new();
        self.runs.for_each(|id, run| due.extend(run.next_expiry.filter(|next| *next <= now).map(|_| id.to_owned())));
        for id in due {
            let expire = |run: &mut Run| {
                let mut deltas = Vec::new();
                run.receipts.expire(now, &mut deltas);
                deltas
            };
            self.change_receipts(&id, false, expire).await?;
        }
        Ok(())
    }

    async fn change_receipts(
        &self,
        id: &str,
        durable: bool,
        change: impl FnOnce(&mut Run) -> Vec<Delta>,
    ) -> Result<(), Unavailable> {
        let transaction = self.begin(|| vec![LockKey::Run(id.to_owned())]).await?;
        let written = self.runs.edit(id, |run| {
            let deltas = change(run);
            (!deltas.is_empty()).then(|| transaction.write(Entry { durable, ..rows::step_entry(id, run, deltas) }))
        });
        match written {
            Some(written) if durable => written.on_disk().await,
            Some(written) => written.in_force().await,
            None => Ok(()),
        }
    }
}
