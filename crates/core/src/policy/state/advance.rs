//! From a decision to the next state. The gateway, `test` and `replay` all advance runs here.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::budget::Spending;
use super::clock::{elapsed, moved_back};
use super::meters::{MeterKind, MeteredRate};
use super::seen::AnswerFacts;
use super::{Delta, LabelOrigin, Run, SharedState, WarmUpState};
use crate::call::{CallId, Caller, Code, Decision, Effect, Mode, Refusal};
use crate::config::{Budget, WarmUpScope};
use crate::policy::findings::SENSITIVE;
use crate::policy::{Rulebook, Shaped, Verdict};
use crate::redact::Findings;

/// An announced call that arrives after this time, and after a rate's window, counts against that rate again.
/// Otherwise an agent could save up announcements, and then send all their calls at once.
const ANNOUNCEMENT_TIME: Duration = Duration::from_secs(300);

/// The time at which a call is admitted, its id, and whether its verdict is enforced.
#[derive(Debug, Clone, Copy)]
pub struct AdmitContext {
    pub now: Timestamp,
    /// Absent offline.
    pub call: Option<CallId>,
    /// When false, the call runs whatever the verdict.
    pub enforced: bool,
}

/// The changes that admitting or settling a call made.
#[derive(Debug, Default)]
pub struct CallChanges {
    /// Whether the call goes ahead.
    pub runs: bool,
    pub new_labels: Vec<String>,
    /// The changes that the passing of time made to the run, before the call was decided.
    pub elapsed: Vec<Delta>,
    /// The changes that the call made.
    pub deltas: Vec<Delta>,
    /// Whether forgetting it in a crash would give the agent more than it may have. That is so of any call that
    /// brings a label, even one that the run has: a parallel call may have added it, and still be waiting for the disk.
    pub must_last: bool,
    /// Whether the run has now had as many denials as stop it, or has touched a canary.
    pub stops_run: bool,
}

impl Rulebook {
    /// The budgets of the agent and of those that delegated to it.
    fn budgets_of<'a>(&'a self, caller: &'a Caller) -> Vec<&'a Budget> {
        caller.agents().filter_map(|agent| self.config().agent(&agent.id).budget.as_ref()).collect()
    }

    /// How long the caller's run must pause for its counts to start afresh. A named run's never do.
    pub fn idle_of(&self, caller: &Caller) -> Option<Duration> {
        (!caller.has_named_run()).then(|| self.config().idle_of(&caller.root().id))
    }

    /// Resets the counts of a run that has been idle. This comes before `decide`.
    pub fn reset_if_idle(&self, caller: &Caller, run: &mut Run, now: Timestamp) -> Option<Delta> {
        self.idle_of(caller).is_some_and(|idle| run.rest(now, idle)).then_some(Delta::Rested)
    }

    pub(super) fn new_runs_rate(&self, caller: &Caller) -> Option<MeteredRate> {
        let rate = self.config().agent(&caller.root().id).new_runs.filter(|_| caller.has_named_run())?;
        Some(MeteredRate::new(MeterKind::NewRuns, &caller.root().id, rate))
    }

    /// Makes a run that is not open yet the caller's. When enforcing, the cap on new runs can refuse that.
    pub fn open_run(
        &self,
        caller: &Caller,
        run: &mut Run,
        shared: &mut SharedState,
        moment: AdmitContext,
        deltas: &mut Vec<Delta>,
    ) -> Option<Refusal> {
        if run.is_open() && !run.is_uncounted {
            return None;
        }
        let metered = self.new_runs_rate(caller);
        let refusal = metered.as_ref().and_then(|metered| shared.rate_refusal(metered, false, moment.now, deltas));
        if refusal.is_none() {
            metered.into_iter().for_each(|metered| shared.meters.tick(metered, moment.now, deltas));
        }
        if !run.is_open() && (refusal.is_none() || !moment.enforced) {
            (run.owner, run.epoch) = (caller.own_run(), moment.now.as_nanosecond() as u64);
            run.last_call = Some(moment.now);
            run.novice = Some(WarmUpState::new(moment.now));
        }
        run.is_uncounted = run.is_open() && refusal.is_some();
        refusal
    }

    /// Checks the call against budgets, rates and warm-up, which may change the verdict, and counts it.
    pub(super) fn advance(
        &self,
        shaped: &Shaped,
        verdict: &mut Verdict,
        run: &mut Run,
        shared: &mut SharedState,
        moment: AdmitContext,
    ) -> CallChanges {
        let (caller, now) = (&*shaped.caller, moment.now);
        let mut step = CallChanges::default();
        let mut refusals = Vec::from_iter(self.open_run(caller, run, shared, moment, &mut step.deltas));
        refusals.extend(self.warm_up(shaped, run, shared, now, &mut step.deltas));
        // An announced call has been charged, but the limits may not have been enforced then, or may have changed.
        let is_limited = !shaped.continues || (shaped.announced_as.is_some() && !shaped.is_repeat);
        let (budgets, mut rates) =
            if is_limited { (self.budgets_of(caller), self.rates_of(shaped)) } else { Default::default() };
        let mut spending = Spending::of(shaped, &budgets, run, now, self.idle_of(caller));
        refusals.append(&mut spending.refusals);
        rates.retain(|metered| {
            let counts_for = ANNOUNCEMENT_TIME.max(metered.rate.per.0);
            let has_ticked = shaped.announced_as.is_some_and(|call| elapsed(call.time(), now) < counts_for);
            refusals.extend(shared.rate_refusal(metered, has_ticked, now, &mut step.deltas));
            !has_ticked
        });
        refusals.extend(self.stamp_refusal(shaped, &run.labels, &shared.stamps));
        refusals.extend(shaped.once.as_ref().and_then(|once| once.refusal(run, now, &mut step.deltas)));
        verdict.refuse(refusals);
        verdict.scrub(&shaped.findings);

        step.runs = verdict.decision == Decision::Allow || !moment.enforced;
        run.last_call = Some(now);
        if caller.task.is_some() && run.task != caller.task {
            run.task.clone_from(&caller.task);
        }
        if step.runs {
            step.must_last = !budgets.is_empty();
            shaped.once.iter().for_each(|once| once.claim(shaped, run, moment, &mut step.deltas));
            rates.into_iter().for_each(|metered| shared.meters.tick(metered, now, &mut step.deltas));
            self.count(shaped, spending, run, shared, moment, &mut step.deltas);
            self.take_labels(shaped, run, shared, moment, &mut step);
            if let Some(call) = moment.call.filter(|_| shaped.decide_only) {
                run.announced_labels.extend(step.new_labels.iter().map(|label| (label.clone(), call)));
            }
            self.stamp(shaped, &run.labels, &mut shared.stamps, moment, &mut step.deltas);
            step.must_last |= shaped.own_labels().next().is_some() || step.deltas.iter().any(Delta::is_shared);
        } else if verdict.decision == Decision::Deny
            // A run that could not start has nothing to stop, and its id may yet be someone else's.
            && run.is_open()
            && !matches!(verdict.code(), Some(Code::UpstreamFailed | Code::UpstreamTimeout | Code::InProgress))
            && shaped.errand.is_none()
        {
            run.denials = run.denials.saturating_add(1);
            step.stops_run = caller
                .agents()
                .filter_map(|agent| self.config().agent(&agent.id).stop_after)
                .any(|most| run.denials >= most.get());
        }
        if shaped.findings.canary().is_some() && moment.enforced && run.is_open() {
            // A call that names our own files is refused in log-only mode too, but that mode stops no run.
            let server = shaped.action.as_ref().map_or("", |action| &action.server);
            step.stops_run |= !shaped.names_own_files || self.config().mode_for(caller, server) == Mode::Enforce;
        }
        step
    }

    /// What follows the answer. Stamps are taken again, since a write may have landed while the call ran.
    pub fn settle(
        &self,
        shaped: &Shaped,
        answer_facts: AnswerFacts,
        run: &mut Run,
        shared: &mut SharedState,
        moment: AdmitContext,
    ) -> CallChanges {
        let mut step = CallChanges::default();
        self.take_labels(shaped, run, shared, moment, &mut step);
        if shaped.leaves_stamps() {
            // A move passes on what landed at its source. It is too late to refuse it for want of room.
            let found: BTreeSet<_> = shared.stamps.labels_on(&self.places_of(shaped)).cloned().collect();
            self.stamp(shaped, &found, &mut shared.stamps, moment, &mut step.deltas);
        }
        let action = shaped.action.as_ref().map(|action| action.id.as_str());
        self.take_findings(&answer_facts.findings, action, run, moment, &mut step);
        let incomplete = run.incomplete.len();
        answer_facts.add_to(run, &mut step.deltas);
        step.must_last |= !step.new_labels.is_empty() || !step.deltas.is_empty() || run.incomplete.len() > incomplete;
        step.must_last |= step.stops_run;
        step
    }

    /// Labels a run that has been shown secrets by this action.
    pub fn take_findings(
        &self,
        findings: &Findings,
        action: Option<&str>,
        run: &mut Run,
        moment: AdmitContext,
        step: &mut CallChanges,
    ) {
        if findings.is_empty() {
            return;
        }
        let origin = || LabelOrigin { action: action.unwrap_or("an unknown tool").to_owned(), call: moment.call };
        step.must_last = true;
        step.new_labels.extend(run.label([SENSITIVE], origin));
        step.stops_run = moment.enforced && self.config().detection.stop_on_read && findings.canary().is_some();
    }

    /// Notes when an agent is first seen, whatever becomes of its call, and refuses an early write.
    fn warm_up(
        &self,
        shaped: &Shaped,
        run: &Run,
        shared: &mut SharedState,
        now: Timestamp,
        deltas: &mut Vec<Delta>,
    ) -> Vec<Refusal> {
        let warming = shaped
            .caller
            .agents()
            .filter_map(|agent| Some((&agent.id, self.config().agent(&agent.id).warm_up.as_ref()?)));
        let refusals = warming.filter_map(|(agent, warm_up)| {
            let novice = match warm_up.of {
                WarmUpScope::Run => run.novice.unwrap_or(WarmUpState::new(now)),
                WarmUpScope::Agent => shared.novice(agent, now, deltas),
            };
            novice.refusal(warm_up, now).filter(|_| shaped.effect != Effect::Read)
        });
        refusals.collect()
    }

    fn count(
        &self,
        shaped: &Shaped,
        spending: Spending,
        run: &mut Run,
        shared: &mut SharedState,
        moment: AdmitContext,
        deltas: &mut Vec<Delta>,
    ) {
        run.started.get_or_insert(moment.now);
        // An internal read spends budget, but does not count as a call that the agent itself has made.
        if shaped.errand.is_some() {
            return spend(shaped, spending, run);
        }
        for action in shaped.judged().filter_map(|part| part.action.as_ref()) {
            if run.called.contains(&action.id) {
                run.announced_actions.remove(&action.id);
            } else {
                run.called.insert(action.id.clone());
                let announced = moment.call.filter(|_| shaped.decide_only);
                run.announced_actions.extend(announced.map(|call| (action.id.clone(), call)));
            }
        }
        if shaped.continues {
            return;
        }
        spend(shaped, spending, run);
        run.writes = run.writes.saturating_add(u64::from(shaped.effect != Effect::Read));
        if let Some((fingerprint, earlier)) = shaped.fingerprint.zip(run.repeats_of(shaped)) {
            run.repeats.insert(fingerprint, earlier + 1);
            deltas.push(Delta::Repeated { fingerprint, count: earlier + 1 });
        }
        if shaped.effect != Effect::Read {
            return;
        }
        run.novice.iter_mut().for_each(|novice| novice.reads = novice.reads.saturating_add(1));
        for agent in shaped.caller.agents() {
            let wanted = self.config().agent(&agent.id).warm_up.as_ref().and_then(|warm_up| warm_up.reads).unwrap_or(0);
            if let Some(novice) = shared.warm_ups.get_mut(&agent.id).filter(|novice| novice.reads < wanted) {
                novice.reads += 1;
                deltas.push(Delta::Novice { agent: agent.id.clone(), novice: *novice });
            }
        }
    }

    /// The tool's own labels, and those stamped on what it touches. A write takes them too: it may be a move.
    fn take_labels(
        &self,
        shaped: &Shaped,
        run: &mut Run,
        shared: &SharedState,
        moment: AdmitContext,
        step: &mut CallChanges,
    ) {
        let Some(action) = &shaped.action else { return };
        let places = if shared.stamps.is_empty() { Vec::new() } else { self.places_of(shaped) };
        let stamped = shared.stamps.labels_on(&places).inspect(|_| step.must_last = true);
        let origin = || LabelOrigin { action: action.id.clone(), call: moment.call };
        step.new_labels = run.label(shaped.own_labels().chain(stamped), origin);
    }
}

impl SharedState {
    fn rate_refusal(
        &mut self,
        metered: &MeteredRate,
        has_ticked: bool,
        now: Timestamp,
        deltas: &mut Vec<Delta>,
    ) -> Option<Refusal> {
        self.meters.follow_clock(metered, &mut self.clock, now, deltas);
        self.meters.refusal(metered, has_ticked, now)
    }

    /// The agent's warm-up, which starts now if the agent is new.
    fn novice(&mut self, agent: &str, now: Timestamp, deltas: &mut Vec<Delta>) -> WarmUpState {
        let known = self.warm_ups.get(agent).copied();
        let mut novice = known.unwrap_or(WarmUpState::new(now));
        if let Some(correction) = self.clock.correction(novice.since, now) {
            novice.since = moved_back(novice.since, correction);
        }
        if known != Some(novice) {
            self.warm_ups.insert(agent.to_owned(), novice);
            deltas.push(Delta::Novice { agent: agent.to_owned(), novice });
        }
        novice
    }
}

fn spend(shaped: &Shaped, spending: Spending, run: &mut Run) {
    run.calls = run.calls.saturating_add(1);
    run.bytes_out = run.bytes_out.saturating_add(shaped.bytes_out());
    run.sums.extend(spending.sums);
    if let Some(action) = shaped.action.as_ref().filter(|_| spending.is_excepted) {
        *run.excepted.entry(action.id.clone()).or_default() += 1;
    }
}
