//! The types that link a step to its playbook's call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::CallId;
use crate::json::{Json, Raw};

/// What makes a call a step of a playbook. No way in builds one from a request.
#[derive(Debug, Clone, Default)]
pub struct StepContext {
    /// `context.playbook`.
    pub playbook: String,
    /// The version of the playbook that is running. The rules must still have that one.
    pub version: Option<String>,
    /// The playbook's call. Absent offline.
    pub call: Option<CallId>,
    /// The call that began the playbook. It is the same in every retry.
    pub first: Option<CallId>,
    /// Counted from 1.
    pub number: usize,
    /// The playbook's arguments, and the values of its earlier steps, for a person who is asked to approve.
    pub found: Option<(Json, Json)>,
    /// Set for a write.
    pub mark: Option<ProgressChange>,
}

/// A new state for the record of how far a playbook's call got.
#[derive(Debug, Clone)]
pub struct ProgressChange {
    /// Names the record in its run.
    pub key: u128,
    /// The record's version as it was last seen. If it has another, a second call is at work on it.
    pub follows: Option<CallId>,
    pub version: CallId,
    /// Absent to remove the record.
    pub progress: Option<Raw>,
    /// How long a write that is under way may still take.
    pub due: Duration,
    pub keep: Duration,
}

/// A step whose write was sent to its server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActedStep {
    /// Counted from 1.
    pub step: usize,
    pub tool: String,
    /// How many of its calls succeeded. A repeated step can have several.
    pub succeeded: usize,
    /// Whether one more was sent, and failed or gave no answer.
    pub in_doubt: bool,
}

impl std::fmt::Display for ActedStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Step {} (`{}`) ", self.step, self.tool)?;
        match (self.succeeded, self.in_doubt) {
            (0, _) => write!(f, "was sent, and may have acted."),
            (1, false) => write!(f, "acted."),
            (count, false) => write!(f, "acted on {count} items."),
            (count, true) => write!(f, "acted up to item {count}, and may have acted on the next."),
        }
    }
}
