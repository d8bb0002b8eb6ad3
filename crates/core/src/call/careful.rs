//! The types that link a write to its precheck, its verifying read and its repeats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CallId;
use super::decision::spelled;

/// A read that the gateway itself makes before or after the write with this id. The agent never sees its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InternalRead {
    Precheck(CallId),
    Verify(CallId),
}

spelled!(
    /// What reading back showed of a write.
    Verified {
        Match = "match",
        Mismatch = "mismatch",
        Unknown = "unknown",
    }
);

/// The result of reading a write back. It names what differs, and holds no value that was read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub verdict: Verified,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Verification {
    pub(crate) const MATCH: Self = Self { verdict: Verified::Match, differs: Vec::new(), message: None };

    pub fn mismatch(differs: Vec<String>, cause: &str) -> Self {
        let message = format!(
            "The call was made, but reading back shows that it did not have its effect: {cause}. \
             Look at the present state before you go on."
        );
        Self { verdict: Verified::Mismatch, differs, message: Some(message) }
    }

    pub fn unknown(cause: &str) -> Self {
        let message = format!("The call was made, but whether it had its effect could not be checked: {cause}.");
        Self { verdict: Verified::Unknown, differs: Vec::new(), message: Some(message) }
    }
}
