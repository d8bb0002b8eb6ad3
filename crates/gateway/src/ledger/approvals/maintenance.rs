//! What happens to approvals without a person: they are announced, expire and are forgotten.

use jiff::{SignedDuration, Timestamp};
use toolgate_core::approval::{Approval, ApprovalState};
use toolgate_core::call::CallId;
use toolgate_core::policy::state::{ClockTracker, is_ahead, moved_back};
use toolgate_store::{Entry, StateChange, Unavailable};

use super::{APPROVAL, ApprovalTable, lapse, row, stands_rejected};
use crate::ledger::Ledger;
use crate::ledger::replica::LockKey;

/// Closed approvals are kept so that a late answer is told what became of its call.
const KEEP_CLOSED: SignedDuration = SignedDuration::from_hours(24);
const MAX_CLOSED: usize = 1000;
const MAX_CLOSED_WEIGHT: usize = 64 << 20;
/// How long an announcement is left to the replica that began it. It is longer than a webhook may take.
const ANNOUNCING: SignedDuration = SignedDuration::from_secs(15);

impl Ledger {
    /// Whether this gateway is the one to announce the approval, which is then on disk.
    pub(crate) async fn claim_announcement(&self, id: CallId) -> bool {
        let Some(own) = self.replica_id() else { return self.store.flush().await.is_ok() };
        let now = self.now();
        let is_free = |approval: &Approval| {
            !approval.announced && approval.announcer.is_none_or(|(replica, until)| replica == own || until <= now)
        };
        let until = now.checked_add(ANNOUNCING).unwrap_or(now);
        let may_be_free = self.approvals.table.lock().all.get(&id).is_some_and(is_free);
        may_be_free && self.amend(id, is_free, |approval| approval.announcer = Some((own, until))).await
    }

    /// If this is lost, it is announced once more.
    pub(crate) async fn mark_announced(&self, id: CallId) {
        self.amend(id, |_| true, |approval| approval.announced = true).await;
    }

    /// Changes the approval if it `fits`, and says whether that is in force.
    async fn amend(&self, id: CallId, fits: impl Fn(&Approval) -> bool, change: impl FnOnce(&mut Approval)) -> bool {
        let Ok(transaction) = self.begin(|| vec![LockKey::Approvals]).await else { return false };
        let written = {
            let mut table = self.approvals.table.lock();
            let Some(approval) = table.all.get_mut(&id).filter(|approval| fits(approval)) else { return false };
            change(approval);
            transaction.write(Entry { state: vec![row(approval)], ..Entry::default() })
        };
        written.in_force().await.is_ok()
    }

    /// Records the approvals that have expired, and forgets the oldest closed ones.
    pub(crate) async fn tidy_approvals(&self) -> Result<(), Unavailable> {
        let now = self.now();
        let has_expired = |approval: &Approval| approval.ended.is_none() && now >= approval.expiry();
        let is_behind = |approval: &Approval| countdown_start(approval).is_some_and(|start| is_ahead(start, now));
        let is_tidy = |table: &ApprovalTable| {
            !table.all.values().any(|approval| has_expired(approval) || is_behind(approval))
                && table.surplus(now).is_empty()
        };
        if is_tidy(&self.approvals.table.lock()) {
            return Ok(());
        }
        let transaction = self.begin(|| vec![LockKey::Approvals]).await?;
        let written = {
            let (mut table, mut entry) = (self.approvals.table.lock(), Entry::default());
            for approval in table.all.values_mut() {
                if follow_clock(approval, &mut self.shared.lock().clock, self.now()) {
                    entry.state.push(row(approval));
                }
            }
            for approval in table.all.values_mut().filter(|approval| has_expired(approval)) {
                lapse(approval, ApprovalState::Expired, now, &mut entry, &self.redactor);
            }
            for id in table.surplus(now) {
                table.all.remove(&id);
                entry.state.push(StateChange::Delete { space: APPROVAL, key: id.to_string() });
            }
            transaction.write(entry)
        };
        self.approvals.changed.send_replace(());
        written.in_force().await
    }
}

/// When the time began to run that an open approval has left, or that a rejection stands for.
fn countdown_start(approval: &Approval) -> Option<Timestamp> {
    match &approval.ended {
        None => approval.expiry().checked_sub(approval.expires.duration_since(approval.created)).ok(),
        Some(ending) => ending.stands_until.map(|_| ending.time),
    }
}

/// Moves the end of that time back with the clock, and says whether it did.
fn follow_clock(approval: &mut Approval, clock: &mut ClockTracker, now: Timestamp) -> bool {
    let Some(correction) = countdown_start(approval).and_then(|start| clock.correction(start, now)) else {
        return false;
    };
    match &mut approval.ended {
        None => approval.corrected_expiry = Some(moved_back(approval.expiry(), correction)),
        Some(ending) => {
            ending.time = moved_back(ending.time, correction);
            ending.stands_until = ending.stands_until.map(|until| moved_back(until, correction));
        }
    }
    true
}

impl ApprovalTable {
    fn surplus(&self, now: Timestamp) -> Vec<CallId> {
        let mut closed: Vec<_> = self.all.values().filter(|approval| approval.ended.is_some()).collect();
        // A rejection that still stands is the last to go.
        closed.sort_by_key(|approval| std::cmp::Reverse((stands_rejected(approval, now), approval.id)));
        let mut weight = 0;
        let surplus = closed.into_iter().enumerate().filter(|(rank, approval)| {
            weight += approval.weight();
            let is_old = now.duration_since(approval.expires) > KEEP_CLOSED && !stands_rejected(approval, now);
            *rank >= MAX_CLOSED || weight > MAX_CLOSED_WEIGHT || is_old
        });
        surplus.map(|(_, approval)| approval.id).collect()
    }
}
