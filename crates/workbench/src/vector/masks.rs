//! What a step expects of a call's masks, and of the result that they leave.

use std::collections::BTreeSet;

use toolgate_core::call::{Code, Decision, whole_result};
use toolgate_core::json::{Json, Raw};
use toolgate_core::mask::Unmaskable;

use super::JudgedStep;

impl JudgedStep<'_> {
    /// The code that the agent is given.
    pub(super) fn code(&self) -> Option<Code> {
        self.verdict.code().or_else(|| self.masked_result()?.err().map(|_| Code::ResultWithheld))
    }

    /// What the step wants and what it got, each as the end of a description, if its masks or its result differ.
    pub(super) fn mask_difference(&self) -> Option<(String, String)> {
        let describe = |names: &[String]| match names {
            [] => ", with no mask".to_owned(),
            _ => format!(", masking `{}`", names.join("`, `")),
        };
        if let Some(wanted) = &self.step.masks
            && BTreeSet::from_iter(wanted) != BTreeSet::from_iter(self.masks.names())
        {
            return Some((describe(wanted), describe(self.masks.names())));
        }
        let wanted = self.step.masked_result.as_ref()?.json.canonical();
        let got = match self.masked_result() {
            Some(Ok(got)) if got.canonical() == wanted => return None,
            Some(Ok(got)) => format!(", returning {}", got.canonical()),
            Some(Err(cause)) => format!(", withholding the result, since {cause}"),
            None if self.step.result.is_none() => ", and the step has no `result` to mask".to_owned(),
            None => String::new(),
        };
        Some((format!(", returning {wanted}"), got))
    }

    /// The step's `result` as the agent gets it, in the form in which the step gives it.
    fn masked_result(&self) -> Option<Result<Json, Unmaskable>> {
        let given = &self.step.result.as_ref().filter(|_| self.verdict.decision == Decision::Allow)?.json;
        let whole = whole_result(&given.to_raw());
        Some(self.masks.apply(&whole).map(|masked| {
            let masked = Json::read(&masked).0;
            if whole == given.to_raw() {
                return masked;
            }
            let block = masked.get("content").and_then(|content| content.items().first());
            let text = block.and_then(|block| block.get("text")?.as_str()).unwrap_or_default();
            match Raw::parse(text.to_owned().into(), usize::MAX) {
                Ok(json) if given.as_str().is_none() => Json::read(&json).0,
                _ => Json::String(text.to_owned()),
            }
        }))
    }
}
