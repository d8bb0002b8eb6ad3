//! A change to a run that is no call, such as a new sub-agent or a prompt.

use toolgate_core::call::{Caller, Effect, Mode, Notice, Refusal};
use toolgate_core::policy::state::{AdmitContext, Delta};
use toolgate_core::policy::{Rulebook, Run};
use toolgate_store::Entry;

use super::replica::LockKey;
use super::{Ledger, journal_unavailable, rows};

impl Ledger {
    /// Opens the caller's run if need be, changes it unless `refusal` objects, and waits until that is on disk.
    pub(super) async fn change_run<T>(
        &self,
        rulebook: &Rulebook,
        caller: &Caller,
        notice: Notice,
        refusal: impl FnOnce(&Run) -> Option<Refusal>,
        change: impl FnOnce(&mut Run, &mut Vec<Delta>) -> T,
    ) -> Result<T, Refusal> {
        let config = rulebook.config();
        let transaction =
            self.begin_reserved(|_| LockKey::to_open(rulebook, caller)).await.map_err(journal_unavailable)?;
        let enforced =
            caller.agents().any(|agent| config.agent(&agent.id).mode.unwrap_or(config.mode) == Mode::Enforce);
        let (outcome, written) = self.runs.with(caller, config, |run| {
            let run = run.and_then(|run| self.stops.refusal(caller, Effect::Read).map_or(Ok(run), Err))?;
            let moment = AdmitContext { now: self.now(), call: None, enforced };
            let mut deltas = run.follow_clock(&self.shared, moment.now);
            deltas.extend(rulebook.reset_if_idle(caller, run, moment.now));
            let mut shared = self.shared.lock();
            let refusal = refusal(run)
                .or_else(|| rulebook.open_run(caller, run, &mut shared, moment, &mut deltas).filter(|_| enforced));
            if let Some(refusal) = refusal {
                if !deltas.is_empty() {
                    transaction.write(rows::step_entry(&caller.run, run, deltas));
                }
                return Err(refusal);
            }
            run.last_call = Some(moment.now);
            let outcome = change(run, &mut deltas);
            let entry = Entry { notices: vec![notice], durable: true, ..rows::step_entry(&caller.run, run, deltas) };
            Ok((outcome, transaction.write(entry)))
        })?;
        written.on_disk().await.map(|()| outcome).map_err(journal_unavailable)
    }
}
