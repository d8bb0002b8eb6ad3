//! The time by which the ledger measures rates, pauses and expiry.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::state::ClockStep;
use toolgate_store::Entry;

use super::Ledger;

/// The size of a step is known to about twice this.
const OBSERVE_EVERY: Duration = Duration::from_millis(200);
/// A replica keeps to its own clock, which its records are dated by, while that is this close to the database's.
const MAX_SKEW: SignedDuration = SignedDuration::from_millis(500);
const STALE: SignedDuration = SignedDuration::from_secs(1);

/// A reading of the database's clock, taken at some moment between a query and its answer.
#[derive(Clone, Copy)]
pub(super) struct DatabaseTime {
    pub time: Timestamp,
    pub asked: Instant,
    pub answered: Instant,
}

impl DatabaseTime {
    fn correct(self, own: Timestamp) -> Timestamp {
        let since = |moment: Instant| self.time.checked_add(moment.elapsed()).unwrap_or(own);
        let (earliest, latest) = (since(self.answered), since(self.asked));
        let is_skewed = earliest.duration_since(own) > MAX_SKEW || own.duration_since(latest) > MAX_SKEW;
        if is_skewed { earliest } else { own }
    }
}

impl Ledger {
    /// Replicas go by the database's clock, since each would otherwise take the others' times for a step of its own.
    pub fn now(&self) -> Timestamp {
        self.time_at(Timestamp::now())
    }

    /// The ledger's time, given a reading of this machine's clock that was just taken.
    pub(super) fn time_at(&self, own: Timestamp) -> Timestamp {
        let database = self.replica.as_ref().and_then(|replica| *replica.database_time.lock());
        database.map_or(own, |database| database.correct(own))
    }

    /// The time to go on with after a decision. After a slow one, what others stored meanwhile would seem to be ahead.
    pub(super) fn unless_stale(&self, earlier: Timestamp) -> Timestamp {
        let now = self.now();
        if now.duration_since(earlier) > STALE { now } else { earlier }
    }

    /// Looks at the clock for as long as the ledger lives, so that a wait also passes while no call comes.
    pub(super) fn watch_clock(self: &Arc<Self>) {
        let recorded = self.observe_clock(None);
        tokio::spawn(keep_observing(Arc::downgrade(self), recorded));
    }

    /// Records the last step unless it is `recorded`, and gives it.
    fn observe_clock(&self, recorded: Option<ClockStep>) -> Option<ClockStep> {
        let mut shared = self.shared.lock();
        shared.clock.observe(self.now());
        let step = shared.clock.last_step();
        if let Some(ClockStep { from, to }) = step.filter(|_| step != recorded) {
            tracing::warn!("the clock was set back from {from:.0} to {to:.0}");
            let fields = Object::new().with("from", Raw::of(&from));
            let notices = vec![Notice { time: to, event: EventKind::ClockSetBack, fields }];
            self.store.settle(Entry { notices, ..Entry::default() });
        }
        step
    }
}

async fn keep_observing(ledger: Weak<Ledger>, mut recorded: Option<ClockStep>) {
    loop {
        tokio::time::sleep(OBSERVE_EVERY).await;
        let Some(ledger) = ledger.upgrade() else { return };
        recorded = ledger.observe_clock(recorded);
    }
}
