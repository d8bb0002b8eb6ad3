//! The step that is taken while a run is locked: decide a call, and count it.

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::advance::Accounting;
use super::{AdmitContext, CallChanges, Delta, Run, SharedState};
use crate::policy::{Rulebook, Shaped, Verdict};

/// The part of an admission that differs between the gateway and the simulator.
pub trait Decider {
    /// Why a verdict may have to be put off.
    type Deferral;

    /// The verdict of the policies and of any approval, before budgets and rates have their say.
    fn decide(&mut self, run: &Run) -> Result<Verdict, Self::Deferral>;

    /// The time at which to count a call whose decision began at `started`.
    fn counting_time(&self, started: Timestamp) -> Timestamp {
        started
    }
}

/// What [`Rulebook::admit`] did with a call.
pub enum DecideOutcome<'a, D> {
    /// The call was decided and counted. Keep `shared` until the step is queued for the store, so that stored rows
    /// have the order in which things happened.
    Decided { verdict: Verdict, step: CallChanges, shared: MutexGuard<'a, SharedState> },
    /// Nothing was counted. `deltas` are the changes that the passing of time made to the run.
    Deferred { cause: D, deltas: Vec<Delta> },
}

impl Rulebook {
    /// Brings the run up to this moment, has the call decided, and counts it. This does no I/O and reads no clock.
    ///
    /// `shared` is not locked during the decision, so calls of different runs are decided side by side.
    pub fn admit<'a, D: Decider>(
        &self,
        shaped: &Shaped,
        run: &mut Run,
        shared: &'a Mutex<SharedState>,
        moment: AdmitContext,
        decider: &mut D,
    ) -> DecideOutcome<'a, D::Deferral> {
        let mut deltas = run.follow_clock(shared, moment.now);
        deltas.extend(self.reset_if_idle(&shaped.caller, run, moment.now));
        let mut verdict = match decider.decide(run) {
            Ok(verdict) => verdict,
            Err(cause) => return DecideOutcome::Deferred { cause, deltas },
        };
        let mut shared = shared.lock();
        let enforced = moment.enforced || shaped.names_own_files;
        let moment = AdmitContext { now: decider.counting_time(moment.now), enforced, ..moment };
        shared.clock.observe(moment.now);
        let mut step = Accounting::new(shaped, run, &mut shared, moment).advance(self, &mut verdict);
        step.elapsed = deltas;
        DecideOutcome::Decided { verdict, step, shared }
    }
}
