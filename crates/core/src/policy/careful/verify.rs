//! Compares a read's answer with what a write should have done.

use super::{CheckedWrite, ReadResult, ResultContent};
use crate::call::{Call, CallId, InternalRead, ResultStatus, Verification};
use crate::config::Verify;
use crate::json::{Json, Raw};
use crate::policy::Shaped;

impl CheckedWrite {
    /// Absent unless the call is a write with `verify`.
    pub fn to_verify(shaped: &Shaped) -> Option<Self> {
        shaped.is_verified().then(|| Self::of(shaped))?
    }

    /// Takes the write's result, and says whether that is a success.
    pub fn succeeded_with(&mut self, result: &Raw) -> bool {
        self.result = ResultContent::of(result).ok();
        ResultStatus::of(result).is_success()
    }

    pub fn verify_read(&self, verify: &Verify, id: CallId) -> Result<Call, String> {
        self.read(&verify.call, &verify.arguments, InternalRead::Verify(id))
    }

    pub fn compare(&self, verify: &Verify, reading: ReadResult) -> Verification {
        let unknown = |cause: &str| Verification::unknown(&format!("the read `{}` {cause}", verify.call));
        let content = match reading.and_then(|result| ResultContent::of(&result)) {
            Ok(content) => content,
            Err(cause) => return unknown(&cause),
        };
        match (&verify.error, content.is_error) {
            (Some(pattern), true) if pattern.anywhere.is_match(&content.text) => return Verification::MATCH,
            (_, true) => return unknown("gave an error"),
            (Some(_), false) => {
                return Verification::mismatch(Vec::new(), &format!("`{}` still finds it", verify.call));
            }
            (None, false) => {}
        }
        let (mut compared, mut differs, mut doubt) = (false, Vec::new(), None);
        for (selector, source) in &verify.expect {
            let expected = match self.value(source) {
                Ok(Some(expected)) => expected,
                // The write did not set it.
                Ok(None) => continue,
                Err(cause) => {
                    doubt = Some(Verification::unknown(&cause));
                    continue;
                }
            };
            compared = true;
            match content.pick(selector, matches!(expected, Json::String(_))) {
                Ok(Some(found)) if found.canonical() == expected.canonical() => {}
                Ok(Some(_)) => differs.push(selector.as_str().to_owned()),
                Ok(None) if expected == Json::Null => {}
                _ => doubt = Some(unknown(&format!("gave no `{}`", selector.as_str()))),
            }
        }
        if !differs.is_empty() {
            let cause = format!("`{}` gives another `{}`", verify.call, differs.join("` and `"));
            return Verification::mismatch(differs, &cause);
        }
        let nothing = || (!compared).then(|| Verification::unknown("the call gave no argument that is compared"));
        doubt.or_else(nothing).unwrap_or(Verification::MATCH)
    }
}
