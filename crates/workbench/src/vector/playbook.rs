//! A step that calls a playbook, and supplies what each of its calls would answer.

use std::ops::ControlFlow;

use toolgate_core::call::{Call, CallId, Decision, Refusal, Verified, whole_result};
use toolgate_core::json::{Json, Raw};
use toolgate_core::policy::playbook::PlaybookRun;
use toolgate_core::policy::state::AdmitContext;
use toolgate_core::policy::{Shaped, Verdict};

use super::{CaseRunner, JudgedStep, Step};

/// How a playbook's call went in a vector.
pub(super) struct PlayedPlaybook {
    pub verdict: Verdict,
    /// What the vector wants and what it got, each as the end of a description, if its calls or its result differ.
    pub difference: Option<(String, String)>,
}

impl CaseRunner<'_> {
    /// Shows each of the playbook's calls to `watch`. Gives nothing for a step without `steps`, or of another tool.
    pub(super) fn perform_playbook<T>(
        &mut self,
        position: usize,
        step: &Step,
        shaped: &Shaped,
        watch: &mut dyn FnMut(&JudgedStep<'_>) -> ControlFlow<T>,
    ) -> ControlFlow<T, Option<PlayedPlaybook>> {
        let (rulebook, moment) = (self.rulebook, AdmitContext { now: self.now, call: None, enforced: true });
        let start = || PlaybookRun::start(rulebook, shaped, CallId::generate()).filter(|_| !shaped.is_repeat);
        let Some((mut listed, mut run)) = step.steps.as_ref().and_then(|steps| Some((steps.iter(), start()?))) else {
            return ControlFlow::Continue(None);
        };
        let own = self.simulator.admit(rulebook, shaped, step.approved, moment);
        let (mut ending, mut difference) = (None, None);
        while own.runs && ending.is_none() {
            let call = match run.next_call(rulebook) {
                Ok(Some(call)) => call,
                Ok(None) => break,
                Err(refusal) => {
                    ending = Some(ended_by(refusal));
                    break;
                }
            };
            let expected = listed.next();
            let Some(inner) = expected.filter(|expected| is_as_expected(&call, expected)) else {
                let wanted = expected.map_or(", with no further call".to_owned(), calling);
                difference = Some((wanted, format!(", calling {}", described(&call))));
                break;
            };
            let shaped = self.prepare_call(inner, call);
            let verdict = self.perform(inner, &shaped);
            let (masks, verified) = (rulebook.masks_of(&shaped, &verdict), self.verified);
            let result = inner.result.as_ref().map_or(Raw::EMPTY_OBJECT, |result| whole_result(&result.json.to_raw()));
            let masked = masks.apply(&result);
            let (shaped, difference) = (&shaped, None);
            watch(&JudgedStep { position, step: inner, shaped, verdict: &verdict, verified, masks, difference })?;
            ending = match masked {
                _ if verdict.decision != Decision::Allow => Some(verdict),
                Ok(result) if verified != Some(Verified::Mismatch) => run.take_result(&result).err().map(ended_by),
                _ => {
                    run.note_sent(false);
                    Some(ended_by(run.failed("did not have its effect, or its result is withheld")))
                }
            };
        }
        difference = difference.or_else(|| Some((calling(listed.next()?), ", with no further call".to_owned())));
        let has_finished = own.runs && ending.is_none();
        self.verified = None;
        if has_finished {
            let result = rulebook.masks_of(shaped, &own.verdict).apply(&run.result()).unwrap_or(Raw::EMPTY_OBJECT);
            self.simulator.settle(rulebook, shaped, Some(&result), moment);
            self.verified = self.after_call(step, shaped, Some(&result));
            let returned = Json::read(&result).0.get("structuredContent").map(Json::canonical).unwrap_or_default();
            let wanted = step.returns.as_ref().map(|it| it.json.canonical()).filter(|wanted| *wanted != returned);
            difference =
                difference.or(wanted.map(|it| (format!(", returning {it}"), format!(", returning {returned}"))));
        }
        if let Some(cause) = ending.as_mut().and_then(|ending| ending.causes.first_mut()) {
            cause.refusal = run.explain(cause.refusal.clone());
        }
        // A playbook whose step failed was allowed too, so `expect: allow` alone must not pass for it.
        if step.code.is_none() && ending.as_ref().is_some_and(|ending| ending.decision == Decision::Allow) {
            difference = difference.or(Some((", with every step done".to_owned(), String::new())));
        }
        ControlFlow::Continue(Some(PlayedPlaybook { verdict: ending.unwrap_or(own.verdict), difference }))
    }
}

fn ended_by(refusal: Refusal) -> Verdict {
    Verdict { decision: PlaybookRun::decision_of(&refusal), ..Verdict::denying(refusal) }
}

fn arguments_of(call: &Call) -> String {
    Json::read(call.params().get("arguments").unwrap_or(&Raw::EMPTY_OBJECT)).0.canonical()
}

fn is_as_expected(call: &Call, expected: &Step) -> bool {
    expected.call.as_str().split_once('/') == Some((call.server.as_str(), call.name()))
        && expected.arguments.as_ref().is_none_or(|arguments| arguments.json.canonical() == arguments_of(call))
}

fn described(call: &Call) -> String {
    format!("{}/{} with {}", call.server, call.name(), arguments_of(call))
}

fn calling(step: &Step) -> String {
    let arguments = step.arguments.as_ref().map(|arguments| format!(" with {}", arguments.json.canonical()));
    format!(", calling {}{}", step.call.as_str(), arguments.unwrap_or_default())
}
