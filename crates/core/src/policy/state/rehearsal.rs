//! A gateway without servers or a store, for judging a sequence of calls offline.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Moment, Run, Shared};
use crate::call::{Code, Refusal};
use crate::json::{Object, Raw};
use crate::policy::{Facts, Rulebook, Shaped, Verdict};
use crate::redact::Findings;

#[derive(Debug, Default)]
pub struct Rehearsal {
    /// By id. A run that is put here beforehand is started from.
    pub runs: HashMap<String, Run>,
    pub shared: Shared,
    stopped: HashSet<String>,
}

#[derive(Debug)]
pub struct Rehearsed {
    pub verdict: Verdict,
    /// Whether the call would have gone ahead, and so is to be settled.
    pub runs: bool,
}

impl Rehearsal {
    /// Decides and counts a call, as the gateway does when it admits one.
    pub fn admit(&mut self, rulebook: &Rulebook, shaped: &Shaped, approved: bool, moment: Moment) -> Rehearsed {
        self.admit_as(rulebook, shaped, moment, |run| rulebook.decide(shaped, Facts { run, now: moment.now, approved }))
    }

    /// The same, with `decide` in the place of the policies.
    pub fn admit_as(
        &mut self,
        rulebook: &Rulebook,
        shaped: &Shaped,
        moment: Moment,
        decide: impl FnOnce(&Run) -> Verdict,
    ) -> Rehearsed {
        let id = &shaped.caller.run;
        if self.stopped.contains(id) {
            return Rehearsed {
                verdict: Verdict::denying(Refusal::new(Code::Stopped, "This run has stopped itself.")),
                runs: false,
            };
        }
        let run = self.runs.entry(id.clone()).or_default();
        self.shared.clock.observe(moment.now);
        run.follow_clock(&mut self.shared.clock, moment.now);
        rulebook.wake(&shaped.caller, run, moment.now);
        let mut verdict = decide(run);
        let moment = Moment { enforced: moment.enforced || shaped.names_own_files, ..moment };
        let step = rulebook.advance(shaped, &mut verdict, run, &mut self.shared, moment);
        if step.stops_run {
            run.denials = 0;
            self.stopped.insert(id.clone());
        }
        if !run.is_open() {
            self.runs.remove(id);
        }
        Rehearsed { verdict, runs: step.runs }
    }

    /// Lifts the stop of a run that stopped itself.
    pub fn resume(&mut self, run: &str) {
        self.stopped.remove(run);
    }

    /// `result` is the MCP result, if the call gave one.
    pub fn settle(&mut self, rulebook: &Rulebook, shaped: &Shaped, result: Option<&Raw>, moment: Moment) {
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
        moment: Moment,
    ) {
        let run = self.runs.entry(shaped.caller.run.clone()).or_default();
        if rulebook.settle(shaped, shaped.memories(result, findings), run, &mut self.shared, moment).stops_run {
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
        let moment = Moment { now, call: None, enforced: true };
        let Rehearsed { verdict, runs } = self.admit(rulebook, shaped, approved, moment);
        if runs {
            self.settle(rulebook, shaped, Some(&result.map_or(Raw::EMPTY_OBJECT, whole_result)), moment);
        }
        verdict
    }
}

/// An MCP result, from one that is whole or is just its structured content or its text.
pub fn whole_result(result: &Raw) -> Raw {
    let has_blocks = |result: &Object| result.get("content").is_some_and(|content| content.to_array().is_ok());
    if result
        .to_object()
        .is_ok_and(|result| has_blocks(&result) || result.get("structuredContent").or(result.get("isError")).is_some())
    {
        return result.clone();
    }
    let text = result.decode::<String>().unwrap_or_else(|_| result.as_str().to_owned());
    let block = Object::new().with("type", Raw::of("text")).with("text", Raw::of(&text));
    Object::new().with("content", Raw::array([block.into()])).into()
}
