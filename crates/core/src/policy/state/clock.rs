//! Following a clock that is set back.
//!
//! A stored time that lies in the future was taken before such a step. It is moved back by the size of the step when
//! it is next used, so a wait neither grows by the step nor ends because of it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// Times that are no further ahead than this are left alone, since the clocks of replicas differ a little.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// Watches the clock's readings, and remembers the last time that it was set back.
#[derive(Debug, Default)]
pub struct ClockTracker {
    latest: Option<Timestamp>,
    last_step: Option<ClockStep>,
}

/// What the clock read just before and just after it was set back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClockStep {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl ClockTracker {
    /// Takes a reading of the clock.
    pub fn observe(&mut self, now: Timestamp) {
        match self.latest {
            Some(from) if is_ahead(from, now) => {
                self.last_step = Some(ClockStep { from, to: now });
                self.latest = Some(now);
            }
            latest => self.latest = latest.max(Some(now)),
        }
    }

    pub fn last_step(&self) -> Option<ClockStep> {
        self.last_step
    }

    /// How far to move back a stored time, if it lies in the future.
    pub fn correction(&mut self, stored: Timestamp, now: Timestamp) -> Option<SignedDuration> {
        if !is_ahead(stored, now) {
            return None;
        }
        self.observe(now);
        let step = self.last_step.unwrap_or(ClockStep { from: stored, to: now });
        Some(step.from.max(stored).duration_since(step.to.min(now)))
    }
}

/// Whether a stored time must have been taken before the clock was set back.
pub fn is_ahead(stored: Timestamp, now: Timestamp) -> bool {
    stored.duration_since(now) > TOLERANCE
}

pub fn moved_back(time: Timestamp, correction: SignedDuration) -> Timestamp {
    time.checked_sub(correction).unwrap_or(Timestamp::MIN)
}

/// Zero when `since` is ahead. It counts whole milliseconds, as the journal does, so that a replay gets the same.
pub(super) fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    Duration::from_millis((now.as_millisecond() - since.as_millisecond()).try_into().unwrap_or(0))
}

/// The whole seconds until `span` has passed since `since`, or `None` when it has.
pub(super) fn wait_left(since: Timestamp, span: Duration, now: Timestamp) -> Option<Duration> {
    let wait = span.saturating_add(elapsed(now, since)).saturating_sub(elapsed(since, now));
    (!wait.is_zero()).then(|| Duration::from_secs(wait.as_secs() + u64::from(wait.subsec_nanos() > 0)))
}
