//! Where the values of a call came from, as policies see it and as the journal records it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CallId;
use super::decision::spelled;

spelled!(
    /// The values of `context.origin`, from the least trusted to the most.
    #[derive(Default)]
    ValueOrigin {
        /// It appeared nowhere, so the model made it up or disguised it.
        #[default]
        None = "none",
        /// It appeared only in results that an outsider may have written.
        Untrusted = "untrusted",
        /// It came in a result's field that the config marks `trusted`, or is listed in `entities.json`.
        Trusted = "trusted",
        /// It stands in a prompt that the person wrote in this run.
        User = "user",
    }
);

impl ValueOrigin {
    pub const ALL: [Self; 4] = [Self::None, Self::Untrusted, Self::Trusted, Self::User];
}

/// What a run knew of the values in one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedOrigins {
    /// A digest of the settings that say which prompts and fields count.
    pub settings: String,
    pub resources: Vec<ResourceOrigin>,
}

/// Where the run had come across the value that names a resource. `entities.json` has no part in this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ResourceOrigin {
    pub resource: String,
    pub origin: ValueOrigin,
    /// With `call`, the tool in whose result an untrusted value first appeared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
}
