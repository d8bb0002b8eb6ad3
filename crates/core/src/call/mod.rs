//! Plain types that every other folder shares.

mod caller;
mod careful;
mod decision;
mod event;
mod grant;
mod line;
mod net;
mod origin;
mod playbook;
mod record;
mod same_call;
mod tool_result;

use std::sync::Arc;

pub use caller::{Caller, Party, SubAgent};
pub use careful::{InternalRead, Verification, Verified};
pub use decision::{Code, Decision, Effect, Mode, Refusal, ShadowDecision};
pub use event::{
    ApprovalCoverage, ApprovalScope, CallSummary, Circumstance, Decided, DecisionKind, Event, EventDetail, EventKind,
    Executed, Notice, Outcome, Requested, TraceIds,
};
pub use grant::{GRANT_SPACE, Grant, GrantedGroup, Grantee};
pub use line::CallLine;
pub(crate) use net::NetContent;
pub use net::{NET_SERVER, NetKind, NetRequest, action_name};
pub use origin::{RecordedOrigins, ResourceOrigin, ValueOrigin};
pub use playbook::{ActedStep, ProgressChange, StepContext};
pub use record::{CallRecord, DecisionRecord, JournalRecord, OutcomeRecord, RequestRecord};
pub(crate) use same_call::{call_digest, raw_call_digest};
pub(crate) use tool_result::ToolResult;
pub use tool_result::{ResultStatus, ResultType, whole_result};

use crate::json::{Object, Raw};
use crate::redact::HiddenValues;

/// One proposed call. Its target is read from the params that would be forwarded, so the two cannot disagree.
#[derive(Debug, Clone)]
pub struct Call {
    pub caller: Arc<Caller>,
    pub server: String,
    /// The call whose multi-round request this one continues. It is judged again, and spends nothing.
    pub continues: Option<CallId>,
    /// Whether the call that it continues is a hook's announcement of it.
    pub is_announced: bool,
    /// Whether the caller runs the tool itself, with the arguments as it spelled them.
    pub decide_only: bool,
    /// How long the caller can wait for a person, if that is less than `approvals.wait`.
    pub max_wait: Option<std::time::Duration>,
    /// Whether the caller's harness would ask its user before it runs the tool, if it were told to.
    pub can_prompt: bool,
    /// Set for a read that the gateway makes for a write.
    pub errand: Option<InternalRead>,
    /// Set for a step of a playbook.
    pub step: Option<Arc<StepContext>>,
    /// For such a read or step, the values that the records before it hide.
    pub inherited_secrets: HiddenValues,
    /// Set when the gateway is to send this very request to a server.
    pub delivery: Option<Delivery>,
    pub(crate) net: Option<Arc<NetContent>>,
    method: String,
    target: CallTarget,
    params: Object,
}

/// How a request goes to its server.
#[derive(Debug, Clone)]
pub struct Delivery {
    /// Those of the caller's headers that the server gets.
    pub headers: http::HeaderMap,
    /// Whether it answers what the server asked in an earlier round.
    pub is_later_round: bool,
}

/// The tool, resource or prompt that a call is judged as using.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CallTarget {
    Tool(String),
    /// Reading, subscribing to or completing a resource, by URI.
    Resource(String),
    /// Getting or completing a prompt, by name.
    Prompt(String),
    /// A method that toolgate does not know.
    Unknown,
}

/// Params that name no target, or that a server could read differently from the gateway.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidParams(String);

impl Call {
    pub fn new(caller: Arc<Caller>, server: String, method: &str, params: Object) -> Result<Self, InvalidParams> {
        refuse_case_variants(&params, &["name", "arguments", "uri", "ref", "_meta"])?;
        let target = match method {
            "tools/call" => CallTarget::Tool(text_at(&params, "name")?),
            "prompts/get" => CallTarget::Prompt(text_at(&params, "name")?),
            "resources/read" | "resources/subscribe" => CallTarget::Resource(text_at(&params, "uri")?),
            "completion/complete" => completion_target(&params)?,
            _ => CallTarget::Unknown,
        };
        Ok(Self::with_target(caller, server, method, target, params))
    }

    /// A `tools/call` that did not arrive over MCP.
    pub fn tool(caller: Arc<Caller>, server: String, tool: String, arguments: Option<Raw>) -> Self {
        let mut params = Object::new().with("name", Raw::of(&tool));
        if let Some(arguments) = arguments {
            params.set("arguments", arguments);
        }
        Self::with_target(caller, server, "tools/call", CallTarget::Tool(tool), params)
    }

    fn with_target(caller: Arc<Caller>, server: String, method: &str, target: CallTarget, params: Object) -> Self {
        Self {
            caller,
            server,
            continues: None,
            is_announced: false,
            decide_only: false,
            max_wait: None,
            can_prompt: false,
            errand: None,
            step: None,
            inherited_secrets: HiddenValues::default(),
            delivery: None,
            net: None,
            method: method.to_owned(),
            target,
            params,
        }
    }

    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn target(&self) -> &CallTarget {
        &self.target
    }

    pub fn params(&self) -> &Object {
        &self.params
    }

    /// The tool's name, or the method for anything else.
    pub fn name(&self) -> &str {
        match &self.target {
            CallTarget::Tool(name) => name,
            _ => &self.method,
        }
    }
}

fn completion_target(params: &Object) -> Result<CallTarget, InvalidParams> {
    let reference = params.object("ref").ok_or_else(|| InvalidParams("`ref` must be an object".to_owned()))?;
    refuse_case_variants(&reference, &["type", "name", "uri"])?;
    match text_at(&reference, "type")?.as_str() {
        "ref/prompt" => Ok(CallTarget::Prompt(text_at(&reference, "name")?)),
        "ref/resource" => Ok(CallTarget::Resource(text_at(&reference, "uri")?)),
        _ => Err(InvalidParams("`ref.type` must be `ref/prompt` or `ref/resource`".to_owned())),
    }
}

/// Names and URIs go into every record, so their size is bounded.
const MAX_TARGET_BYTES: usize = 8192;

fn text_at(params: &Object, key: &str) -> Result<String, InvalidParams> {
    match params.string(key) {
        Some(text) if text.len() <= MAX_TARGET_BYTES => Ok(text),
        Some(_) => Err(InvalidParams(format!("`{key}` is longer than {MAX_TARGET_BYTES} bytes"))),
        None => Err(InvalidParams(format!("`{key}` must be a string"))),
    }
}

// Go's JSON decoder would take `Name` for `name`, and so run another tool than the one judged.
fn refuse_case_variants(params: &Object, judged: &[&str]) -> Result<(), InvalidParams> {
    for (key, _) in params.iter().filter(|(key, _)| !judged.contains(key)) {
        let folded = crate::text::fold_case(key);
        if judged.contains(&folded.as_str()) {
            return Err(InvalidParams(format!("`{key}` differs from `{folded}` only in case")));
        }
    }
    Ok(())
}

/// The id of one call in replies, the journal and telemetry. Ids sort by time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(ulid::Ulid);

impl CallId {
    pub fn generate() -> Self {
        Self(ulid::Ulid::generate())
    }

    /// A refusal's message as a model or a person reads it: followed by the id that `toolgate explain` takes.
    pub fn after(self, message: &str) -> String {
        format!("{message} (call {self})")
    }

    /// When it was made, to the millisecond.
    pub fn time(self) -> jiff::Timestamp {
        self.0.datetime().try_into().unwrap_or_default()
    }
}

impl std::fmt::Display for CallId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::str::FromStr for CallId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        ulid::Ulid::from_string(text).map(Self).map_err(|_| format!("`{text}` is not a call id"))
    }
}

impl serde::Serialize for CallId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.array_to_str(&mut [0; ulid::ULID_LEN]))
    }
}

impl<'de> serde::Deserialize<'de> for CallId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(method: &str, params: &str) -> Result<Call, InvalidParams> {
        let params = Raw::parse(params.to_owned().into(), 64).unwrap().to_object().unwrap();
        Call::new(Arc::new(Caller::local()), "files".to_owned(), method, params)
    }

    #[test]
    fn a_completion_is_judged_as_what_it_completes() {
        let prompt = call("completion/complete", r#"{"ref":{"type":"ref/prompt","name":"triage"}}"#).unwrap();
        assert_eq!(prompt.target(), &CallTarget::Prompt("triage".to_owned()));
    }

    #[test]
    fn a_second_spelling_of_a_judged_key_is_refused() {
        for params in [r#"{"name":"read","Name":"delete"}"#, r#"{"name":"read","argumentſ":{}}"#] {
            assert!(call("tools/call", params).unwrap_err().to_string().contains("only in case"));
        }
    }
}
