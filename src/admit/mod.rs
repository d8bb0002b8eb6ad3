//! The one step that turns a shaped call into one that may run: it decides, advances the run and writes the record.

mod approvals;
mod cleared;
mod control;
mod open_call;
mod receipts;
mod record;
mod replica;
mod restore;
mod rows;
mod runs;
mod slot;
mod stops;
mod summary;
mod sweep;

use std::sync::Arc;

use anyhow::Context;
use approvals::{Approvals, Hold};
pub use approvals::{Consent, Declined};
pub use cleared::Cleared;
pub use control::{Act, StampSummary};
use jiff::Timestamp;
pub use open_call::{OpenCall, Witness};
use parking_lot::Mutex;
use record::{Draft, Ruling};
pub use replica::{Handed, Handle};
use replica::{Lane, Replica};
pub use rows::{AGREED, PINS};
use runs::Runs;
use stops::Stops;
pub use stops::{Scope, Stop};
pub use summary::RunSummary;

use crate::call::{Call, CallId, Caller, Code, Decision, Effect, Mode, Outcome, Raw, Refusal, TraceIds};
use crate::config::Config;
use crate::policy::state::{Moment, Shared, Step};
use crate::policy::{Facts, Rulebook, Shaped, Verdict};
use crate::store::{Entry, Store, Unavailable};

/// The runs and what they share, and the journal that they are kept in step with.
///
/// Locks are taken in this order: one run, the approvals, then `shared`. An entry is queued while they are held, so the journal and
/// the stored state have the order in which things happened.
pub struct Ledger {
    store: Store,
    runs: Runs,
    shared: Mutex<Shared>,
    stops: Stops,
    approvals: Approvals,
    /// Set when other gateways share the store.
    replica: Option<Box<Replica>>,
}

/// A call that asks to be let through.
pub struct Application<'a> {
    pub id: CallId,
    pub call: &'a Call,
    pub shaped: &'a Shaped,
    pub rulebook: &'a Rulebook,
    pub trace: Option<TraceIds>,
    /// The tool as its server lists it.
    pub definition: Option<Raw>,
    /// The approval that this same call has waited for.
    pub waited_for: Option<CallId>,
}

pub struct Admission {
    pub verdict: Verdict,
    /// In log-only mode this is a pass even when the verdict denies.
    pub pass: Result<(Cleared, OpenCall), Refusal>,
    /// The approval that the call may wait for. It is on disk.
    pub held: Option<CallId>,
}

impl Ledger {
    pub async fn open(store: Store, config: &Config) -> anyhow::Result<Arc<Self>> {
        let ledger = Arc::new_cyclic(|ledger| Self {
            runs: Runs::new(store.is_shared()),
            shared: Mutex::default(),
            stops: Stops::default(),
            approvals: Approvals::new(config, store.is_shared()),
            replica: Replica::of(&store, ledger),
            store,
        });
        if ledger.replica.is_some() {
            ledger.follow().await.context("the state that replicas share cannot be read")?;
        } else {
            ledger.load().await?;
        }
        Ok(ledger)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub async fn admit(&self, application: Application<'_>) -> Result<Admission, Refusal> {
        let is_held = application.waited_for.is_some();
        self.admit_as(application, is_held).await
    }

    /// A replica locks the approvals only for a call that is known to be held.
    async fn admit_as(&self, application: Application<'_>, is_held: bool) -> Result<Admission, Refusal> {
        let Application { id, call, shaped, rulebook, .. } = application;
        let caller = &*call.caller;
        let enforcing = rulebook.config().mode_for(caller, &call.server) == Mode::Enforce;
        let mut draft = Draft::new(&application);
        let slot = match self.reserve(|replica| replica.lanes_to_admit(rulebook, shaped, is_held)).await {
            Ok(slot) => slot,
            Err(unavailable) => {
                return Err(self
                    .stops
                    .refusal(caller, shaped.effect)
                    .unwrap_or_else(|| journal_unavailable(unavailable)));
            }
        };

        let mut held = None;
        let stepped = self.runs.with(caller, rulebook.config(), |run| {
            let moment =
                Moment { now: Timestamp::now(), call: Some(id), enforced: enforcing || shaped.names_own_files };
            let run = run.inspect_err(|_| draft.disown_run(caller));
            let run = run.and_then(|run| self.stops.refusal(caller, shaped.effect).map_or(Ok(run), Err));
            let run = match run {
                Ok(run) => run,
                Err(refusal) => {
                    let verdict = Verdict::denying(refusal);
                    draft.bar();
                    let (_, events) =
                        draft.events(Moment { enforced: true, ..moment }, &verdict, Vec::new(), Ruling::Plain);
                    slot.write(Entry { events, ..Entry::default() });
                    return Some((verdict, None, None));
                }
            };
            let rested = rulebook.wake(caller, run, moment.now);
            let facts = Facts { run, now: moment.now, approved: false };
            let mut verdict = rulebook.decide(shaped, facts);
            // Completions come with every key that is pressed, so nobody is asked about them.
            let asks = enforcing && verdict.decision == Decision::Hold && call.method() != "completion/complete";
            if asks && !slot.covers(&Lane::Approvals) {
                return None;
            }
            let subject = asks.then(|| draft.subject()).flatten();
            let mut hold =
                subject.map(|subject| Hold::take(&self.approvals, &application, subject, facts, &mut verdict));
            let mut shared = self.shared.lock();
            let step = rulebook.advance(shaped, &mut verdict, run, &mut shared, moment);

            let Step { runs, new_labels, deltas, must_last, stops_run } = step;
            let durable = runs && (must_last || shaped.effect != Effect::Read || shaped.is_external());
            let mut entry = Entry { durable, ..Entry::default() };
            if call.decide_only {
                entry.open_until = moment.now.checked_add(rulebook.config().runs.outcome_wait.0).ok();
            }
            let ruling = hold.as_mut().map_or(Ruling::Plain, |hold| hold.conclude(run, &mut verdict, &mut entry));
            if let Ruling::Held(approval, _) = ruling {
                held = Some(approval);
            }
            let (about, events) = draft.events(moment, &verdict, new_labels, ruling);
            entry.events = events;
            let durable = entry.durable;
            if stops_run {
                self.stop_run(caller, run, &shaped.findings, &mut entry);
            }
            entry.state.extend(rows::of_step(&caller.run, run, rested.into_iter().chain(deltas)));
            let written = slot.write(entry);
            Some((verdict, runs.then_some(about), (durable || written.is_tentative()).then_some(written)))
        });
        let Some((verdict, about, written)) = stepped else { return Box::pin(self.admit_as(application, true)).await };

        let Some(about) = about else {
            if let Some(written) = written {
                written.on_disk().await.map_err(journal_unavailable)?;
            }
            let refusal = verdict
                .refusal()
                .cloned()
                .unwrap_or_else(|| Refusal::new(Code::NoPermit, "No policy permits this call."));
            return Ok(Admission { verdict, pass: Err(refusal), held });
        };
        let mut open = OpenCall::new(self.store.clone(), about);
        if let Some(written) = written {
            open = written.opening(open).await?;
        }
        let cleared = Cleared::new(call, shaped, enforcing, application.definition);
        Ok(Admission { verdict, pass: Ok((cleared, open)), held })
    }

    /// Records a server's answer and what the run learns from it. The caller may have the answer only after that.
    /// If findings are to be removed from it, this gives the answer without them.
    pub async fn settle(
        &self,
        mut open: OpenCall,
        shaped: &Shaped,
        rulebook: &Rulebook,
        outcome: Outcome,
        answer: &Raw,
    ) -> Result<Option<Raw>, Refusal> {
        let (findings, enforced, is_relayed) = (rulebook.scan_answer(answer), open.about().enforced, open.is_relayed());
        // The answer to a precheck or a verification stays in the gateway, which must compare the real values.
        let may_redact = !findings.is_empty() && enforced && is_relayed && shaped.errand.is_none();
        let redacts = may_redact && rulebook.config().redacts_findings(&open.about().server);
        let redacted = redacts.then(|| rulebook.remove_findings(answer)).flatten();
        // Codex reports a command's output, and never its status.
        let may_have_succeeded =
            outcome == Outcome::Ok || (outcome == Outcome::Unknown && *answer != Raw::EMPTY_OBJECT);
        let memories = shaped.memories(may_have_succeeded.then_some(answer), findings.clone());
        open.answered(outcome, redacted.as_ref().unwrap_or(answer));
        open.findings = findings.to_vec();
        let mut stopped = None;
        let withheld = |_| {
            Refusal::new(
                Code::JournalUnavailable,
                "The call was made, but the gateway cannot record its answer, and so withholds it.",
            )
        };
        if memories.is_empty() && !self.meets_stamps(shaped, rulebook).await.map_err(withheld)? {
            open.record();
            return Ok(redacted);
        }
        let slot = self.step(|| Lane::to_settle(shaped)).await.map_err(withheld)?;
        let written = self.runs.with(&shaped.caller, rulebook.config(), |run| {
            let moment = Moment { now: Timestamp::now(), call: Some(open.call()), enforced };
            // A run that was ended meanwhile learns nothing.
            let run = run.ok().filter(|run| run.is_open())?;
            let mut shared = self.shared.lock();
            let step = rulebook.settle(shaped, memories, run, &mut shared, moment);
            let mut entry = Entry { durable: step.must_last, ..Entry::default() };
            if step.stops_run {
                self.stop_run(&shaped.caller, run, &findings, &mut entry);
                stopped = self.stops.refusal(&shaped.caller, shaped.effect).filter(|_| is_relayed);
            }
            let state =
                if step.must_last { rows::of_step(&shaped.caller.run, run, step.deltas).collect() } else { Vec::new() };
            entry.state.extend(state);
            entry.events.extend(open.end(step.new_labels));
            let written = slot.write(entry);
            // What it would have learnt may be in memory only from an earlier step of the same commit.
            (step.must_last || written.is_tentative()).then_some(written)
        });
        if let Some(written) = written {
            written.on_disk().await.map_err(withheld)?;
        }
        stopped.map_or(Ok(redacted), Err)
    }

    /// Whether a write may have left a label on what the call touched, here or on another replica.
    async fn meets_stamps(&self, shaped: &Shaped, rulebook: &Rulebook) -> Result<bool, Unavailable> {
        let has_stamps = !self.shared.lock().stamps.is_empty();
        if self.replica.is_none() || !(has_stamps || rulebook.leaves_stamps()) {
            return Ok(has_stamps);
        }
        Box::pin(self.look(Vec::new, || rulebook.meets_stamps(shaped, &self.shared.lock().stamps))).await
    }

    /// Ends when an operator stops calls such as this one.
    pub async fn until_stopped(&self, caller: &Caller, effect: Effect) -> Refusal {
        self.stops.wait(caller, effect).await
    }
}

impl Admission {
    pub fn is_only_logged(&self) -> bool {
        self.verdict.decision != Decision::Allow && self.pass.is_ok()
    }
}

fn journal_unavailable(_: Unavailable) -> Refusal {
    Refusal::new(
        Code::JournalUnavailable,
        "The gateway cannot record calls at the moment, so this one was not made. Try again later.",
    )
}
