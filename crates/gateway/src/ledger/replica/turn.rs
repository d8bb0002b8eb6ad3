//! One batch's time with its lanes. Each member takes its step in its own task, and all are committed together.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, timeout};
use toolgate_store::{Entry, Unavailable};

use super::Lane;
use crate::ledger::OpenCall;

/// A call whose client has stopped reading is not polled. It loses its place after this long, and asks again later.
const STRAGGLER: Duration = Duration::from_millis(50);
/// Well below the time after which the database takes a replica for frozen.
const LONGEST: Duration = Duration::from_millis(500);

pub struct Sitting {
    pub lanes: HashSet<Lane>,
    attendance: Mutex<Attendance>,
    /// Told when nobody is left to wait for.
    emptied: Notify,
    outcome: watch::Sender<Option<Result<(), Unavailable>>>,
}

#[derive(Default)]
struct Attendance {
    invited: usize,
    present: usize,
    is_closed: bool,
    /// A step ended half way, so memory holds changes that no entry has.
    is_torn: bool,
    entries: Vec<Entry>,
    /// Calls that were cancelled before the commit. Their end is recorded after it, when the sitting is dropped.
    abandoned: Vec<OpenCall>,
}

impl Sitting {
    pub fn new(lanes: HashSet<Lane>) -> Arc<Self> {
        Arc::new(Self {
            lanes,
            attendance: Mutex::default(),
            emptied: Notify::new(),
            outcome: watch::Sender::new(None),
        })
    }

    /// Lets each member take its step, and gives their entries in order.
    pub async fn hold(self: &Arc<Self>, invites: Vec<oneshot::Sender<Invitation>>) -> Result<Vec<Entry>, Unavailable> {
        let (began, mut awaited) = (Instant::now(), invites.len());
        self.attendance.lock().invited = awaited;
        invites.into_iter().for_each(|invite| drop(invite.send(Invitation(self.clone()))));
        loop {
            let _ = timeout(STRAGGLER, self.emptied.notified()).await;
            let mut attendance = self.attendance.lock();
            let has_stalled = std::mem::replace(&mut awaited, attendance.invited) == attendance.invited;
            attendance.is_closed |= attendance.invited == 0 || has_stalled || began.elapsed() > LONGEST;
            if attendance.is_closed && attendance.present == 0 {
                return if attendance.is_torn { Err(Unavailable) } else { Ok(std::mem::take(&mut attendance.entries)) };
            }
        }
    }

    /// The first word counts.
    pub fn conclude(&self, outcome: Result<(), Unavailable>) {
        self.outcome.send_modify(|known| *known = known.or(Some(outcome)));
    }

    fn note(&self, change: impl FnOnce(&mut Attendance)) {
        let mut attendance = self.attendance.lock();
        change(&mut attendance);
        if attendance.present == 0 && (attendance.invited == 0 || attendance.is_closed) {
            self.emptied.notify_one();
        }
    }
}

pub struct Invitation(Arc<Sitting>);

impl Invitation {
    /// `None` when it comes too late.
    pub fn accept(self) -> Option<Turn> {
        let mut attendance = self.0.attendance.lock();
        attendance.present += usize::from(!attendance.is_closed);
        (!attendance.is_closed).then(|| Turn(self.0.clone()))
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        self.0.note(|attendance| attendance.invited -= 1);
    }
}

/// While it lives, memory has the lanes as the store does. It must not be kept across a wait.
pub struct Turn(Arc<Sitting>);

impl Turn {
    pub fn has(&self, lane: &Lane) -> bool {
        self.0.lanes.contains(lane)
    }

    pub fn write(self, entry: Entry) -> Commit {
        self.0.attendance.lock().entries.push(entry);
        Commit { sitting: self.0.clone(), open: None }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.note(|attendance| {
            attendance.present -= 1;
            attendance.is_torn |= std::thread::panicking();
        });
    }
}

/// The commit that an entry is part of.
pub struct Commit {
    sitting: Arc<Sitting>,
    open: Option<OpenCall>,
}

impl Commit {
    pub async fn outcome(&self) -> Result<(), Unavailable> {
        let mut outcome = self.sitting.outcome.subscribe();
        outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| *outcome).unwrap_or(Err(Unavailable))
    }

    /// Waits with the call that the entry opens, so that a cancelled one is not closed before it is opened.
    pub async fn opening(mut self, open: OpenCall) -> (Option<OpenCall>, Result<(), Unavailable>) {
        self.open = Some(open);
        let outcome = self.outcome().await;
        (self.open.take(), outcome)
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            self.sitting.attendance.lock().abandoned.push(open);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_member_that_is_not_polled_loses_its_place_and_the_rest_go_on() {
        let sitting = Sitting::new(HashSet::new());
        let ((quick, is_quick), (stalled, is_stalled)) = (oneshot::channel(), oneshot::channel());
        let step = async { drop(Invitation::accept(is_quick.await.unwrap()).unwrap().write(Entry::default())) };
        let (entries, ()) = tokio::join!(sitting.hold(vec![quick, stalled]), step);
        assert_eq!(entries.unwrap().len(), 1);
        assert!(is_stalled.await.unwrap().accept().is_none());
    }
}
