//! Decisions, modes, effects and refusal codes.

use crate::redact::Redactor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Gives an enum one spelling, for JSON, YAML and messages alike.
macro_rules! spelled {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum $name { $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(super) use spelled;

spelled!(Decision {
    Allow = "allow",
    Deny = "deny",
    Hold = "hold",
});

spelled!(
    #[derive(Default)]
    Mode {
        /// Record the decision, then forward the call whatever it was.
        LogOnly = "log-only",
        /// Forward only what the rules allow.
        #[default]
        Enforce = "enforce",
    }
);

spelled!(Effect {
    Read = "read",
    Write = "write",
    Irreversible = "irreversible",
});

spelled!(
    /// Why a call was refused or failed.
    Code {
        NoPermit = "no_permit",
        Forbidden = "forbidden",
        PolicyError = "policy_error",
        InvalidArguments = "invalid_arguments",
        UnknownTool = "unknown_tool",
        ToolChanged = "tool_changed",
        WritesOff = "writes_off",
        ProtectedPath = "protected_path",
        WarmingUp = "warming_up",
        BudgetExhausted = "budget_exhausted",
        RateLimited = "rate_limited",
        Stopped = "stopped",
        ApprovalRequired = "approval_required",
        ApprovalRejected = "approval_rejected",
        PrecheckFailed = "precheck_failed",
        IdempotencyConflict = "idempotency_conflict",
        InProgress = "in_progress",
        OutcomeUnknown = "outcome_unknown",
        SecretFound = "secret_found",
        JournalUnavailable = "journal_unavailable",
        UpstreamFailed = "upstream_failed",
        UpstreamTimeout = "upstream_timeout",
        ConnectRequired = "connect_required",
        ResultWithheld = "result_withheld",
        RequirementFailed = "requirement_failed",
        StepFailed = "step_failed",
    }
);

/// One reason why a call did not get the server's own answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: Code,
    /// A sentence that the model can act on.
    pub message: String,
    /// In how many seconds the same call may succeed, when that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u32>,
    /// The approval that the call waits for, or was refused by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<super::CallId>,
    /// Where the user connects their account. It is a thin pointer, since every call moves refusals around.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<std::sync::Arc<String>>,
    /// Set when an admitted call is known not to have reached its server, so that its idempotency key is free again.
    #[serde(skip)]
    pub never_sent: bool,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None, approval: None, url: None, never_sent: false }
    }

    #[must_use]
    pub fn retry_after(self, wait: Option<std::time::Duration>) -> Self {
        Self { retry_after: wait.map(|wait| u32::try_from(wait.as_secs()).unwrap_or(u32::MAX).max(1)), ..self }
    }

    #[must_use]
    pub fn redacted(self, redactor: &Redactor) -> Self {
        Self { message: redactor.text(&self.message).into_owned(), ..self }
    }
}

/// The other decision that a log-only policy would have given, had it been enforced.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShadowDecision {
    pub policy: String,
    pub decision: Decision,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// Whether it would do so only together with other log-only policies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub together: bool,
}
