//! What the path of a call gives back.

use toolgate_core::call::{CallId, Code, Decision, Refusal};
use toolgate_core::redact::Redactor;

use super::WriteRemarks;
use crate::mcp::Reply;

/// How a call ended, for its caller.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Answer {
    pub call: CallId,
    pub decision: Decision,
    /// Why it was refused or failed. In log-only mode, also why it would have been refused.
    pub code: Option<Code>,
    /// What the server said, or why it said nothing.
    pub body: Result<Reply, Refusal>,
    pub remarks: Option<Box<WriteRemarks>>,
}

impl Answer {
    pub(super) fn refused(call: CallId, decision: Decision, refusal: Refusal, redactor: &Redactor) -> Self {
        let refusal = refusal.redacted(redactor);
        Self { call, decision, code: Some(refusal.code), body: Err(refusal), remarks: None }
    }
}
