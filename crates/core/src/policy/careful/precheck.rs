//! From a read's answer to `context.precheck`.

use std::collections::BTreeMap;

use super::{CheckedWrite, ReadResult, ResultContent};
use crate::call::{Call, CallId, Code, InternalRead, Refusal};
use crate::catalog::{InputType, Record};
use crate::config::{PrecheckType, PrecheckValue};
use crate::json::{Json, Raw};
use crate::policy::Shaped;

/// The values go into the write's records.
const MAX_VALUES_BYTES: usize = 16 << 10;

impl Shaped {
    /// Whether its tool has a precheck whose values are not at hand. Such a call is denied.
    pub fn lacks_precheck(&self) -> bool {
        self.precheck.is_none() && self.action.as_ref().is_some_and(|action| action.precheck().is_some())
    }

    /// The read to make before this call is decided. None is made for a call that is refused in any case.
    pub fn precheck_read(&self, id: CallId) -> Option<Result<Call, String>> {
        let write = (self.lacks_precheck() && self.faults.is_empty()).then(|| CheckedWrite::of(self))??;
        let precheck = write.action.precheck()?;
        Some(write.read(&precheck.call, &precheck.arguments, InternalRead::Precheck(id)))
    }

    pub fn take_precheck(&mut self, reading: ReadResult) {
        let Some(precheck) = self.action.as_ref().and_then(|action| action.precheck()) else { return };
        let values = reading.and_then(|result| values_in(&result, &precheck.values));
        self.take_precheck_values(values);
    }

    /// Values that do not fit their types deny the call, as the lack of them does.
    pub fn take_precheck_values(&mut self, values: Result<Json, String>) {
        let Some(action) = &self.action else { return };
        let Some((precheck, types)) = action.precheck().zip(action.precheck_values()) else { return };
        match values.and_then(|values| checked_values(types, values)) {
            Ok(values) => self.precheck = Some(Box::new(values)),
            Err(cause) => {
                let message = format!("This call must be checked first, and the read `{}` {cause}.", precheck.call);
                self.faults.push(Refusal::new(Code::PrecheckFailed, message));
            }
        }
    }
}

/// The values, if each has its type and none that is required is missing.
pub(in crate::policy) fn checked_values(types: &Record, values: Json) -> Result<Json, String> {
    for (name, field) in &types.fields {
        match values.get(name).filter(|value| **value != Json::Null) {
            Some(value) if !fits(&field.value, value) => return Err(misfit(name)),
            None if field.required => return Err(format!("gave no value for `{name}`")),
            _ => {}
        }
    }
    Ok(values)
}

/// The named values in an MCP result. Their types are not checked yet.
pub(in crate::policy) fn values_in(result: &Raw, named: &BTreeMap<String, PrecheckValue>) -> Result<Json, String> {
    let content = ResultContent::of(result)?;
    if content.is_error {
        return Err("gave an error".to_owned());
    }
    let mut values = Vec::new();
    for (name, wanted) in named {
        let found =
            content.pick(&wanted.result, wanted.value_type == PrecheckType::String).map_err(|_| misfit(name))?;
        let value = match (found, wanted.value_type) {
            (None | Some(Json::Null), _) => continue,
            (Some(Json::Array(items)), PrecheckType::Count) => Json::from(&serde_json::Value::from(items.len())),
            (Some(_), PrecheckType::Count) => return Err(misfit(name)),
            (Some(value), _) => value,
        };
        values.push((name.clone(), value));
    }
    let values = Json::Object(values);
    if values.to_raw().bytes().len() > MAX_VALUES_BYTES {
        return Err(format!("gave more than {MAX_VALUES_BYTES} bytes of values"));
    }
    Ok(values)
}

fn misfit(name: &str) -> String {
    format!("gave a value for `{name}` that does not fit its type")
}

fn fits(expected: &InputType, value: &Json) -> bool {
    match (expected, value) {
        (InputType::Json, _) | (InputType::Bool, Json::Bool(_)) | (InputType::String, Json::String(_)) => true,
        (InputType::Long, Json::Number(number)) => number.scaled(0).is_some(),
        (InputType::Decimal, Json::Number(number)) => number.scaled(4).is_some(),
        (InputType::Set(item), Json::Array(values)) => values.iter().all(|value| fits(item, value)),
        _ => false,
    }
}
