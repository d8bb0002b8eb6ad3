//! JSON-RPC error objects.

use toolgate_core::call::ResultStatus;
use toolgate_core::json::{Object, Raw};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;

/// Legacy only.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
/// Legacy only.
pub(crate) const URL_ELICITATION_REQUIRED: i64 = -32042;

/// Modern only.
pub const HEADER_MISMATCH: i64 = -32020;
/// Modern only.
pub(crate) const MISSING_CAPABILITY: i64 = -32021;
/// Modern only.
pub const UNSUPPORTED_VERSION: i64 = -32022;

pub fn new(code: i64, message: &str) -> Raw {
    object(code, message).into()
}

pub fn with_data(code: i64, message: &str, data: impl Into<Raw>) -> Raw {
    object(code, message).with("data", data).into()
}

pub fn code_of(error: &Raw) -> Option<i64> {
    error.to_object().ok()?.get("code")?.decode().ok()
}

/// The `error.type` of a span whose call got this reply. Absent for a success.
pub(crate) fn error_type(reply: &Result<Raw, Raw>) -> Option<String> {
    match reply {
        Ok(result) => ResultStatus::of(result).is_error.then(|| "tool_error".to_owned()),
        Err(error) => Some(code_of(error).unwrap_or(INTERNAL_ERROR).to_string()),
    }
}

fn object(code: i64, message: &str) -> Object {
    Object::new().with("code", Raw::of(&code)).with("message", Raw::of(message))
}
