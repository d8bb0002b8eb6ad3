//! The one step that turns a shaped call into one that may run: it decides, advances the run and writes the record.

mod announced;
mod approvals;
mod cleared;
mod clock;
mod control;
mod migrate;
mod open_call;
mod receipts;
mod record;
mod replica;
mod restore;
mod rows;
mod runs;
mod settle;
mod slot;
mod stops;
mod summary;
mod sweep;

use std::sync::Arc;

pub use announced::AnnouncedCall;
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
pub use rows::AGREED;
use runs::Runs;
use stops::Stops;
pub use stops::{Scope, Stop};
pub use summary::RunSummary;
use toolgate_core::call::{About, Call, CallId, Caller, Code, Decision, Effect, Mode, Refusal, TraceIds};
use toolgate_core::config::Config;
use toolgate_core::json::Raw;
use toolgate_core::policy::state::{Moment, Shared, Step};
use toolgate_core::policy::{Facts, Rulebook, Shaped, Verdict};
use toolgate_store::{Entry, Store, Unavailable};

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

/// Which record opens a call that goes ahead.
enum Opened {
    Now(Arc<About>),
    /// That of the hook which announced it.
    Earlier(Box<OpenCall>),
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
        ledger.migrate().await?;
        if ledger.replica.is_some() {
            ledger.follow().await.context("the state that replicas share cannot be read")?;
        } else {
            ledger.load().await?;
        }
        ledger.watch_clock();
        Ok(ledger)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// `announced` is the hook's call, if a hook has announced this one.
    pub async fn admit(
        &self,
        application: Application<'_>,
        announced: Option<AnnouncedCall>,
    ) -> Result<Admission, Refusal> {
        let is_held = application.waited_for.is_some();
        self.admit_as(application, announced, is_held).await
    }

    /// A replica locks the approvals only for a call that is known to be held.
    async fn admit_as(
        &self,
        application: Application<'_>,
        mut announced: Option<AnnouncedCall>,
        is_held: bool,
    ) -> Result<Admission, Refusal> {
        let Application { id, call, shaped, rulebook, .. } = application;
        let caller = &*call.caller;
        let enforcing = rulebook.config().mode_for(caller, &call.server) == Mode::Enforce;
        let mut draft = Draft::new(&application);
        let slot = match self.reserve(|replica| self.lanes_to_admit(replica, rulebook, shaped, is_held)).await {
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
            // Policies and records go by this machine's clock.
            let moment =
                Moment { now: Timestamp::now(), call: Some(id), enforced: enforcing || shaped.names_own_files };
            let now = self.time_at(moment.now);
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
            let mut changes = self.follow_clock(run, now);
            changes.extend(rulebook.wake(caller, run, now));
            let facts = Facts { run, now: moment.now, approved: false };
            let mut verdict = rulebook.decide(shaped, facts);
            verdict.refuse(Vec::from_iter(self.key_refusal(shaped)));
            // Completions come with every key that is pressed, so nobody is asked about them.
            let asks = enforcing && verdict.decision == Decision::Hold && call.method() != "completion/complete";
            if asks && !slot.covers(&Lane::Approvals) {
                // The second try will not make these changes to the run again.
                if !changes.is_empty() {
                    slot.write(Entry { state: rows::of_step(&caller.run, run, changes).collect(), ..Entry::default() });
                }
                return None;
            }
            let subject = asks.then(|| draft.subject()).flatten();
            let mut hold =
                subject.map(|subject| Hold::take(&self.approvals, &application, subject, facts, now, &mut verdict));
            let mut shared = self.shared.lock();
            let counted_at = Moment { now: self.unless_stale(now), ..moment };
            shared.clock.observe(counted_at.now);
            let step = rulebook.advance(shaped, &mut verdict, run, &mut shared, counted_at);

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
            let has_news = !runs || !new_labels.is_empty() || !deltas.is_empty() || !entry.state.is_empty();
            let recorded = announced.take_if(|first| {
                !has_news && shaped.findings.is_empty() && first.has_recorded(draft.about(), &verdict, moment.enforced)
            });
            let opened = if let Some(first) = recorded {
                entry.durable = false;
                Opened::Earlier(Box::new(first.open))
            } else {
                let (about, events) = draft.events(moment, &verdict, new_labels, ruling);
                entry.events = events;
                Opened::Now(about)
            };
            let durable = entry.durable;
            if stops_run {
                self.stop_run(caller, run, &shaped.findings, &mut entry);
            }
            entry.state.extend(rows::of_step(&caller.run, run, changes.into_iter().chain(deltas)));
            let written = slot.write(entry);
            Some((verdict, runs.then_some(opened), (durable || written.is_tentative()).then_some(written)))
        });
        let Some((verdict, opened, written)) = stepped else {
            return Box::pin(self.admit_as(application, announced, true)).await;
        };
        drop(announced);

        let Some(opened) = opened else {
            if let Some(written) = written {
                written.on_disk().await.map_err(journal_unavailable)?;
            }
            let refusal = verdict
                .refusal()
                .cloned()
                .unwrap_or_else(|| Refusal::new(Code::NoPermit, "No policy permits this call."));
            return Ok(Admission { verdict, pass: Err(refusal), held });
        };
        let mut open = match opened {
            Opened::Now(about) => OpenCall::new(self.store.clone(), about),
            Opened::Earlier(open) => *open,
        };
        if let Some(written) = written {
            open = written.opening(open).await?;
        }
        let cleared = Cleared::new(call, shaped, enforcing, application.definition);
        Ok(Admission { verdict, pass: Ok((cleared, open)), held })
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

pub fn journal_unavailable(_: Unavailable) -> Refusal {
    Refusal::new(
        Code::JournalUnavailable,
        "The gateway cannot record calls at the moment, so this one was not made. Try again later.",
    )
}
