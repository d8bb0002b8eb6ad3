//! What ties a write to its reads and its repeats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CallId;
use super::decision::spelled;
use crate::json::Raw;

/// A read that the gateway makes on behalf of a write. Its answer never reaches the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Errand {
    #[serde(rename = "precheck_of")]
    Precheck(CallId),
    #[serde(rename = "verify_of")]
    Verify(CallId),
}

/// What the records of such calls add.
#[derive(Debug, Clone, Serialize)]
pub struct Care {
    #[serde(flatten)]
    pub errand: Option<Errand>,
    /// The values that policies saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precheck: Option<Raw>,
    /// A digest of the settings that the precheck was made by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precheck_settings: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<CallId>,
}

spelled!(
    /// What reading back showed of a write.
    Verified {
        Match = "match",
        Mismatch = "mismatch",
        Unknown = "unknown",
    }
);

/// It names what differs, and holds no value that was read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub verdict: Verified,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Verification {
    pub const MATCH: Self = Self { verdict: Verified::Match, differs: Vec::new(), message: None };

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
