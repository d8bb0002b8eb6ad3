//! Careful writes without the I/O: which reads to make, what their answers mean, and which calls are repeats.
//!
//! No message here quotes an answer, since the agent is shown the message and must not be shown the answer.

mod idempotency;
mod pick;
mod precheck;
mod verify;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use idempotency::IdempotentWrite;
use pick::ResultContent;
pub(super) use pick::pick;
pub use pick::result_json;
pub(super) use precheck::{checked_values, values_in};

use super::Shaped;
use super::shape::template;
use crate::call::{Call, CallId, Caller, Effect, InternalRead};
use crate::catalog::Action;
use crate::config::{PrecheckType, Selector, Source};
use crate::json::{Json, Raw};
use crate::redact;

/// A read's MCP result, or why it has none, as the end of a sentence that starts with the read's name.
pub type ReadResult = Result<Raw, String>;

/// The parts of a write from which its precheck and verify reads are made.
pub struct CheckedWrite {
    caller: Arc<Caller>,
    pub action: Arc<Action>,
    /// With the defaults that policies saw.
    arguments: Json,
    result: Option<ResultContent>,
    hidden: redact::HiddenValues,
}

impl CheckedWrite {
    fn of(shaped: &Shaped) -> Option<Self> {
        let action = shaped.action.clone()?;
        let arguments = with_defaults(&action, &shaped.arguments);
        let hidden = shaped.findings.hidden.clone();
        Some(Self { caller: shaped.caller.clone(), action, arguments, result: None, hidden })
    }

    /// Absent when the caller left an argument out. The read then leaves it out too.
    fn value(&self, source: &Source) -> Result<Option<Json>, String> {
        let of_result = |selector: &Selector| {
            let found = self.result.as_ref().and_then(|result| result.pick(selector, false).ok()?);
            found.ok_or_else(|| format!("the write's result lacks `{}`", selector.as_str()))
        };
        value_of(source, &self.arguments, &of_result)
    }

    fn read(&self, call: &str, sources: &BTreeMap<String, Source>, errand: InternalRead) -> Result<Call, String> {
        let mut arguments = Vec::new();
        for (name, source) in sources {
            let value = self.value(source).map_err(|cause| format!("could not be made, since {cause}"))?;
            arguments.extend(value.map(|value| (name.clone(), value)));
        }
        let ((server, tool), arguments) = (self.action.reader(call), Json::Object(arguments).to_raw());
        let mut read = Call::tool(self.caller.clone(), server.to_owned(), tool.to_owned(), Some(arguments));
        read.errand = Some(errand);
        read.inherited_secrets = self.hidden.clone();
        Ok(read)
    }
}

/// The arguments, with the defaults that policies saw.
pub(super) fn with_defaults(action: &Action, given: &Json) -> Json {
    let left_out = action.input.fields.iter().filter(|(name, _)| given.get(name).is_none());
    let defaults = left_out.filter_map(|(name, field)| Some((name.clone(), field.default.clone()?)));
    Json::Object(given.members().iter().cloned().chain(defaults).collect())
}

/// The value that a source names. Absent for an argument that was left out.
pub(super) fn value_of(
    source: &Source,
    arguments: &Json,
    of_result: &dyn Fn(&Selector) -> Result<Json, String>,
) -> Result<Option<Json>, String> {
    match source {
        Source::Value(value) => Ok(Some(value.into())),
        Source::Argument(selector) => Ok(pick(selector, arguments)?.filter(|value| *value != Json::Null)),
        Source::Result(selector) => of_result(selector).map(Some),
        Source::Template(text) => {
            let part = |name: &str| match value_of(&Source::named(name)?, arguments, of_result)? {
                Some(Json::String(text)) => Ok(text),
                Some(Json::Number(number)) => Ok(number.canonical()),
                _ => Err(format!("`{name}` must be given, as text or a number")),
            };
            template::fill(text, part).map(|text| Some(Json::String(text)))
        }
    }
}

impl Shaped {
    pub fn is_verified(&self) -> bool {
        self.effect != Effect::Read && self.action.as_ref().is_some_and(|action| action.verify().is_some())
    }

    /// The earlier call with the same idempotency key.
    pub fn repeat_of(&self) -> Option<CallId> {
        self.once.as_ref()?.repeat_of()
    }

    /// The precheck's values for its records, redacted as arguments are.
    /// But a count is no secret, even if its name is `secrets`.
    pub fn stored_precheck(&self) -> Option<Raw> {
        let (values, precheck) = (self.precheck.as_ref()?, self.action.as_ref()?.precheck()?);
        let mut stored =
            self.findings.hidden.scrub_json(&self.redactor.whole_arguments(&values.to_raw())).to_object().ok()?;
        for (name, _) in precheck.values.iter().filter(|(_, wanted)| wanted.value_type == PrecheckType::Count) {
            values.get(name).into_iter().for_each(|count| stored.set(name, count.to_raw()));
        }
        Some(stored.into())
    }
}
