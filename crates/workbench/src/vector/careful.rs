//! The reads and the key of a careful write, as a step supplies them.

use toolgate_core::call::{Call, CallId, Decision, Outcome, Verified, whole_result};
use toolgate_core::json::{Json, Raw};
use toolgate_core::paths::Links;
use toolgate_core::policy::Shaped;
use toolgate_core::policy::careful::{CheckedWrite, ReadResult};
use toolgate_core::policy::state::WriteEnding;

use super::{CaseRunner, Data, Step};

impl CaseRunner<'_> {
    /// What the gateway does before it decides.
    pub(super) fn before_decision(&mut self, step: &Step, shaped: &mut Shaped) {
        match self.rulebook.once(shaped, step.idempotency_key.clone().map(Json::String)) {
            Ok(Some(mut once)) if shaped.faults.is_empty() => {
                let run = self.simulator.runs.get(&shaped.caller.run);
                once.first = run.and_then(|run| run.receipts.get(once.key, self.now)).cloned();
                shaped.take_once(once, true);
            }
            Ok(_) => {}
            Err(fault) => shaped.faults.push(fault),
        }
        match (shaped.precheck_read(CallId::generate()), &step.precheck_values) {
            (Some(_), Some(values)) => shaped.take_precheck_values(Ok(values.json.clone())),
            (Some(read), None) => shaped.take_precheck(self.read(read, step.precheck.as_ref(), "precheck")),
            (None, _) => {}
        }
    }

    /// What it does after a call that went ahead. A repeat is verified as its first call was.
    pub(super) fn after_call(&mut self, step: &Step, shaped: &Shaped, result: Option<&Raw>) -> Option<Verified> {
        let first = shaped.once.as_ref().and_then(|once| once.first.as_ref());
        if let Some(first) = first {
            return Some(first.ending.as_ref()?.verification.as_ref()?.verdict);
        }
        let result = result.map_or(Raw::EMPTY_OBJECT, whole_result);
        let verification = CheckedWrite::to_verify(shaped).and_then(|mut write| {
            let verify = write.succeeded_with(&result).then(|| write.action.verify())??;
            let read = write.verify_read(verify, CallId::generate());
            Some(write.compare(verify, self.read(read, step.verify.as_ref(), "verify")))
        });
        let verdict = verification.as_ref().map(|verification| verification.verdict);
        if let Some((once, run)) = shaped.once.as_ref().zip(self.simulator.runs.get_mut(&shaped.caller.run))
            && let Some(call) = run.receipts.get(once.key, self.now).map(|receipt| receipt.call)
        {
            let ending = WriteEnding { verification, ..WriteEnding::unanswered(Outcome::Ok) };
            run.receipts.end(once.key, call, Some(ending), self.now, once.keep);
        }
        verdict
    }

    fn read(&mut self, read: Result<Call, String>, answer: Option<&Data>, key: &str) -> ReadResult {
        let shaped = self.rulebook.shape(&read?, None, Links::AsText);
        let answer = answer.map(|answer| whole_result(&answer.json.to_raw()));
        let verdict = self.simulator.step(self.rulebook, &shaped, false, self.now, answer.as_ref());
        match verdict.code().filter(|_| verdict.decision != Decision::Allow) {
            Some(code) => Err(format!("was denied ({code})")),
            None => answer.ok_or_else(|| format!("has no answer: give the step a `{key}`")),
        }
    }
}
