//! A gateway without servers or a store, for judging a sequence of calls offline.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{AdmitContext, DecideOutcome, Decider, Run, SharedState};
use crate::call::{Caller, Code, Refusal, whole_result};
use crate::json::Raw;
use crate::policy::origin::FoundValues;
use crate::policy::{Facts, Rulebook, Shaped, Verdict};
use crate::redact::Findings;

/// The runs and shared state of a gateway that exists only in memory.
#[derive(Debug, Default)]
pub struct Simulator {
    /// By id. A run that is put here beforehand is started from.
    pub runs: HashMap<String, Run>,
    pub shared: Mutex<SharedState>,
    stopped: HashSet<String>,
}

/// How the simulator judged a call.
#[derive(Debug)]
pub struct SimulatedCall {
    pub verdict: Verdict,
    /// Whether the call would have gone ahead, and so is to be settled.
    pub runs: bool,
}

/// A decider that always has a verdict.
struct ImmediateDecider<F>(F);

impl<F: FnMut(&Run) -> Verdict> Decider for ImmediateDecider<F> {
    type Deferral = Infallible;

    fn decide(&mut self, run: &Run) -> Result<Verdict, Infallible> {
        Ok(self.0(run))
    }
}

impl Simulator {
    /// Decides and counts a call, as the gateway does when it admits one.
    pub fn admit(
        &mut self,
        rulebook: &Rulebook,
        shaped: &Shaped,
        approved: bool,
        moment: AdmitContext,
    ) -> SimulatedCall {
        self.admit_as(rulebook, shaped, moment, |run| rulebook.decide(shaped, Facts { run, now: moment.now, approved }))
    }

    /// The same, with `decide` in the place of the policies.
    pub fn admit_as(
        &mut self,
        rulebook: &Rulebook,
        shaped: &Shaped,
        moment: AdmitContext,
        decide: impl FnMut(&Run) -> Verdict,
    ) -> SimulatedCall {
        let id = &shaped.caller.run;
        if self.stopped.contains(id) {
            let verdict = Verdict::denying(Refusal::new(Code::Stopped, "This run has stopped itself."));
            return SimulatedCall { verdict, runs: false };
        }
        let run = self.runs.entry(id.clone()).or_default();
        let DecideOutcome::Decided { verdict, step, .. } =
            rulebook.admit(shaped, run, &self.shared, moment, &mut ImmediateDecider(decide));
        if step.stops_run {
            run.denials = 0;
            self.stopped.insert(id.clone());
        }
        if !run.is_open() {
            self.runs.remove(id);
        }
        SimulatedCall { verdict, runs: step.runs }
    }

    /// Takes a prompt that the caller's user wrote.
    pub fn prompt(&mut self, rulebook: &Rulebook, caller: &Caller, text: &str, now: Timestamp) {
        let found = FoundValues::in_prompt(&caller.run, text);
        self.open_run(rulebook, caller, now).take_values(&found, "", None);
    }

    /// Opens the caller's run or keeps it awake, as a prompt or a new sub-agent does.
    pub fn open_run(&mut self, rulebook: &Rulebook, caller: &Caller, now: Timestamp) -> &mut Run {
        let run = self.runs.entry(caller.run.clone()).or_default();
        let moment = AdmitContext { now, call: None, enforced: false };
        rulebook.reset_if_idle(caller, run, now);
        rulebook.open_run(caller, run, self.shared.get_mut(), moment, &mut Vec::new());
        run.last_call = Some(now);
        run
    }

    /// Lifts the stop of a run that stopped itself.
    pub fn resume(&mut self, run: &str) {
        self.stopped.remove(run);
    }

    /// `result` is the MCP result, if the call gave one.
    pub fn settle(&mut self, rulebook: &Rulebook, shaped: &Shaped, result: Option<&Raw>, moment: AdmitContext) {
        let findings = result.map(|result| rulebook.scan_answer(result)).unwrap_or_default();
        self.settle_with(rulebook, shaped, result, findings, moment);
    }

    /// The same, for an answer that is known to have held these findings.
    pub fn settle_with(
        &mut self,
        rulebook: &Rulebook,
        shaped: &Shaped,
        result: Option<&Raw>,
        findings: Findings,
        moment: AdmitContext,
    ) {
        let run = self.runs.entry(shaped.caller.run.clone()).or_default();
        let facts = shaped.answer_facts(result.unwrap_or(&Raw::EMPTY_OBJECT), result.is_some(), findings);
        if rulebook.settle(shaped, facts, run, self.shared.get_mut(), moment).stops_run {
            run.denials = 0;
            self.stopped.insert(shaped.caller.run.clone());
        }
    }

    /// One enforced call from start to end, which succeeds if it is allowed.
    /// `result` may be a whole MCP result, or just its structured content or its text.
    pub fn step(
        &mut self,
        rulebook: &Rulebook,
        shaped: &Shaped,
        approved: bool,
        now: Timestamp,
        result: Option<&Raw>,
    ) -> Verdict {
        let moment = AdmitContext { now, call: None, enforced: true };
        let SimulatedCall { verdict, runs } = self.admit(rulebook, shaped, approved, moment);
        if runs {
            let result = result.map_or(Raw::EMPTY_OBJECT, whole_result);
            let masked = rulebook.masks_of(shaped, &verdict).apply(&result).unwrap_or(Raw::EMPTY_OBJECT);
            self.settle_with(rulebook, shaped, Some(&masked), rulebook.scan_answer(&result), moment);
        }
        verdict
    }
}
