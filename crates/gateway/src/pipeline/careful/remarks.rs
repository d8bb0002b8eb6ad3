//! What the caller of a careful write is told besides the server's answer.

use toolgate_core::call::{ActedStep, CallId, Code, Outcome, Refusal, Verification, Verified};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::Shaped;
use toolgate_core::policy::state::WriteEnding;

use crate::ledger::unmaskable;
use crate::mcp::{Reply, meta, text_block};
use crate::pipeline::Answer;
use crate::pipeline::path::PendingCall;

const REPEATED: &str = "This call repeats an earlier one, so it was not made again.";

/// The result of a write's verification, and the call that it repeats, for its caller.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct WriteRemarks {
    pub verify: Option<Verification>,
    pub repeat_of: Option<CallId>,
    /// For a playbook, the steps that wrote.
    pub acted: Option<Vec<ActedStep>>,
}

impl WriteRemarks {
    /// Adds `verify`, `repeat_of` and `acted`, each after `prefix`.
    pub(crate) fn add_to(&self, object: &mut Object, prefix: &str) {
        self.verify.iter().for_each(|verify| object.set(&format!("{prefix}verify"), Raw::of(verify)));
        self.acted.iter().for_each(|acted| object.set(&format!("{prefix}acted"), Raw::of(acted)));
        self.repeat_of.iter().for_each(|first| object.set(&format!("{prefix}repeat_of"), Raw::of(first)));
    }
}

impl Answer {
    /// The first call's outcome, for a repeat that was admitted.
    pub(in crate::pipeline) fn repeated(PendingCall { decision, open, shaped, .. }: PendingCall) -> Self {
        let first = shaped.once.and_then(|once| once.first);
        let repeat_of = first.as_ref().map(|first| first.call);
        let ending = first.and_then(|first| first.ending).unwrap_or(WriteEnding::unanswered(Outcome::Unknown));
        // The rules may mask more than they did for the first call.
        let mask = |answer: &Raw| open.masks.apply(answer).map_err(|cause| unmaskable(ending.outcome, cause));
        let body = first_outcome(&ending).and_then(|reply| match reply {
            Ok(result) => mask(&result).map(Ok),
            Err(error) => mask(&error).map(Err),
        });
        let code = body.as_ref().err().map(|refusal| refusal.code);
        let mut answer = Self { call: open.call(), decision, code, body, remarks: None };
        open.close(Outcome::Repeated);
        answer.remark(WriteRemarks { verify: ending.verification, repeat_of, acted: None }, true);
        answer
    }

    /// A repeat that is refused says so, or its caller would take the first call for one that never ran.
    pub(in crate::pipeline) fn of_repeat(mut self, shaped: &Shaped) -> Self {
        let repeat_of = shaped.once.as_ref().filter(|_| shaped.is_repeat).and_then(|once| once.repeat_of());
        if let (Some(first), Err(refusal)) = (repeat_of, &mut self.body) {
            refusal.message = format!("{} This call repeats the call {first}, which went ahead.", refusal.message);
            self.remarks = Some(Box::new(WriteRemarks { repeat_of, ..WriteRemarks::default() }));
        }
        self
    }

    /// Models do not see `_meta`, so when enforcing, a write that is in doubt says so in its content too.
    pub(in crate::pipeline) fn remark(&mut self, remarks: WriteRemarks, enforced: bool) {
        if let Ok(Ok(whole)) = &mut self.body
            && let Ok(mut result) = whole.to_object()
        {
            let mut meta = result.object(meta::KEY).unwrap_or_default();
            remarks.add_to(&mut meta, "toolgate/");
            result.set(meta::KEY, meta);
            if let Some(Verification { verdict, message: Some(message), .. }) = &remarks.verify
                && enforced
            {
                let blocks = result.get("content").and_then(|content| content.to_array().ok()).unwrap_or_default();
                result.set("content", Raw::array(blocks.into_iter().chain([text_block(message)])));
                if *verdict == Verified::Mismatch {
                    result.set("isError", Raw::of(&true));
                }
            }
            *whole = result.into();
        }
        self.remarks = Some(Box::new(remarks));
    }
}

fn first_outcome(ending: &WriteEnding) -> Result<Reply, Refusal> {
    let cause = match (&ending.answer, ending.outcome) {
        (Some(answer), _) => return Ok(answer.clone()),
        (None, outcome @ (Outcome::Ok | Outcome::ToolError)) => {
            let how = if outcome == Outcome::Ok { "succeeded" } else { "gave an error" };
            let text = format!("{REPEATED} That one {how}, and there was no room to keep its answer.");
            let result = Object::new().with("content", Raw::array([text_block(&text)]));
            return Ok(Ok(result.with("isError", Raw::of(&(outcome != Outcome::Ok))).into()));
        }
        (None, Outcome::Timeout) => "its server did not answer in time",
        (None, Outcome::Cancelled) => "it was cancelled on its way",
        (None, Outcome::Failed) => "no answer came through",
        (None, _) => "the gateway ended before it was answered",
    };
    let message = format!(
        "{REPEATED} The outcome of that one is unknown, since {cause}. It may have had its effect: \
         look at the present state, and if it has not, send the call with a new idempotency key."
    );
    Err(Refusal::new(Code::OutcomeUnknown, message))
}
