//! What the journal holds and telemetry exports.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decision::spelled;
use super::{CallId, Care, Code, Effect, Foreseen, Refusal};
use crate::json::{Object, Raw};

/// One step in the life of a call. Its text is already redacted.
#[derive(Debug, Clone)]
pub struct Event {
    pub time: Timestamp,
    pub about: Arc<About>,
    pub detail: Detail,
}

/// What every event of one call repeats.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct About {
    pub call: CallId,
    pub run: String,
    pub agent: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub server: String,
    /// The tool's name, or the method for anything else.
    pub tool: String,
    /// Absent for `tools/call`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    pub resources: Vec<String>,
    /// Whether the decision was acted on, or only recorded.
    pub enforced: bool,
    pub rulebook: String,
    #[serde(default, flatten, skip_serializing_if = "Option::is_none")]
    pub trace: Option<TraceIds>,
    #[serde(flatten, skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub care: Option<Box<Care>>,
}

/// The call's span, in lower-case hex.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceIds {
    pub trace_id: String,
    pub span_id: String,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Detail {
    Requested {
        /// The arguments, or a string with their start when `arguments_sha256` is set.
        arguments: Raw,
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments_sha256: Option<String>,
        /// Their size as they were sent. It is left out if it would give away the length of a secret.
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments_bytes: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        circumstance: Option<Circumstance>,
        /// Whether a secret was taken out of the arguments.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        redacted: bool,
        /// The kinds of secret that the request held.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        findings: Vec<String>,
        /// Names the user's patterns and canaries that were looked for, when the arguments are not recorded as sent.
        #[serde(skip_serializing_if = "Option::is_none")]
        detection: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        effect: Option<Effect>,
        /// Each path that leads elsewhere through a link, and where it led.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        links: Vec<(String, String)>,
        #[serde(skip_serializing_if = "Option::is_none")]
        continues: Option<CallId>,
        /// Whether that is a hook's announcement of this call.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        announced: bool,
        /// Whether the caller only asked for a decision, and runs the tool itself.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        decide_only: bool,
        #[serde(flatten)]
        who: Option<Box<Who>>,
    },
    Held {
        approval: CallId,
        message: String,
        policies: Vec<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        log_only: Vec<Foreseen>,
        /// Absent when the call joins an approval that is open.
        #[serde(flatten)]
        opened: Option<Box<Opened>>,
    },
    Permitted {
        policies: Vec<String>,
        /// The approval under which it was decided.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval: Option<CallId>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        log_only: Vec<Foreseen>,
        /// The labels that this call added to its run.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        labels: Vec<String>,
    },
    Denied {
        code: Code,
        message: String,
        policies: Vec<String>,
        /// The approval under which it was decided.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval: Option<CallId>,
        /// Every cause, when there is more than one.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        causes: Vec<Refusal>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        log_only: Vec<Foreseen>,
        /// The labels that it added, when it ran all the same.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        labels: Vec<String>,
    },
    Executed {
        outcome: Outcome,
        /// Whether this is the caller's word, and not what the gateway saw.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        reported: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        result_bytes: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        result_sha256: Option<String>,
        /// Whether the answer asks for another round.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        input_required: bool,
        /// Set with the outcomes `failed` and `timeout`.
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<Code>,
        /// The kinds of secret that the answer held.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        findings: Vec<String>,
        /// The labels that its run took on when it ended.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        labels: Vec<String>,
    },
}

/// The terms of a new approval, from which its digest can be checked.
#[derive(Debug, Clone, Serialize)]
pub struct Opened {
    pub digest: String,
    pub seal: String,
    pub expires: Timestamp,
}

/// What is known about a caller besides its name and its user.
#[derive(Debug, Clone, Serialize)]
pub struct Who {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The agents that delegated to it, the nearest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub versions: std::collections::BTreeMap<String, String>,
    /// The whole `Caller`, when the config alone does not describe it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Raw>,
}

impl Detail {
    /// An `executed` of which only the outcome is known.
    pub fn ended(outcome: Outcome) -> Self {
        Self::Executed {
            outcome,
            reported: false,
            duration_ms: None,
            result_bytes: None,
            result_sha256: None,
            input_required: false,
            code: None,
            findings: Vec::new(),
            labels: Vec::new(),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Requested { .. } => "requested",
            Self::Held { .. } => "held",
            Self::Permitted { .. } => "permitted",
            Self::Denied { .. } => "denied",
            Self::Executed { .. } => "executed",
        }
    }
}

spelled!(
    /// What bore on a decision besides the rules and the run. A replay cannot work it out.
    Circumstance {
        /// It was refused before any rule was asked: by a stop, or because it could not have its run.
        Barred = "barred",
        /// Its server was down, or did not offer the tool as it is pinned.
        Withheld = "withheld",
        /// The tool's defaults were not those of its pin.
        OtherDefaults = "other_defaults",
    }
);

spelled!(Outcome {
    Ok = "ok",
    ToolError = "tool_error",
    Failed = "failed",
    Timeout = "timeout",
    Cancelled = "cancelled",
    /// The gateway ended between forwarding the call and recording its answer, or the caller never reported one.
    Unknown = "unknown",
    /// It was given an earlier call's outcome, and did not reach its server.
    Repeated = "repeated",
});

/// A record that is about no one call, such as `tool_changed`.
#[derive(Debug, Clone)]
pub struct Notice {
    pub time: Timestamp,
    pub event: &'static str,
    pub fields: Object,
}
