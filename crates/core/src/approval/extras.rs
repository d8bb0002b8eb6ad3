//! The parts of an MCP request besides its arguments. An approval shows and covers those too.

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::digest;
use crate::json::{Json, Raw};
use crate::redact::Redactor;

/// The keys of `_meta`, and the headers, that only name or trace a request. A client changes them when it retries.
const PER_REQUEST: &[&str] = &[
    "baggage",
    "callId",
    "claudecode/toolUseId",
    "io.modelcontextprotocol/clientCapabilities",
    "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/logLevel",
    "io.modelcontextprotocol/protocolVersion",
    "itemId",
    "progressToken",
    "sentry-trace",
    "sessionId",
    "threadId",
    "toolgate/idempotency-key",
    "traceparent",
    "tracestate",
    "vscode.conversationId",
    "vscode.requestId",
    "windowId",
    "x-codex-turn-metadata",
    "x-correlation-id",
    "x-request-id",
];

/// The `params` and headers that a held call brings besides its arguments, as its approval keeps them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RequestExtras {
    /// An object with the further `params`, such as `_meta`, and the forwarded `headers`, without secrets.
    pub shown: Raw,
    /// A salted digest of the same, exactly as it was sent.
    pub seal: String,
}

impl RequestExtras {
    /// The canonical text of a call's extras. Most calls have none.
    pub fn of(call: &Call) -> Option<String> {
        let delivery = call.delivery.as_ref()?;
        let mut params = Vec::new();
        for (key, value) in call.params().iter() {
            // The call's binding has the first three, and the gateway never forwards `task`.
            if matches!(key, "name" | "uri" | "arguments" | "task") || value.is_null() {
                continue;
            }
            let value = match (key, Json::parse(value).unwrap_or_else(|_| Json::String(value.as_str().to_owned()))) {
                ("inputResponses" | "requestState", _) if delivery.is_later_round => continue,
                ("_meta", Json::Object(members)) => match lasting(members) {
                    Some(meta) => meta,
                    None => continue,
                },
                (_, value) => value,
            };
            params.push((key.to_owned(), value));
        }
        let headers = delivery.headers.keys().map(|name| {
            let lines = delivery.headers.get_all(name).iter().map(|line| line.as_bytes().escape_ascii().to_string());
            (name.to_string(), Json::String(lines.collect::<Vec<_>>().join("\n")))
        });
        let parts = [("params", (!params.is_empty()).then_some(Json::Object(params))), ("headers", lasting(headers))];
        let parts: Vec<_> = parts.into_iter().filter_map(|(name, part)| Some((name.to_owned(), part?))).collect();
        (!parts.is_empty()).then(|| Json::Object(parts).canonical())
    }

    /// `None` when they are too long to be shown whole.
    pub fn new(salt: &str, sent: &str, redactor: &Redactor) -> Option<Self> {
        let stored = redactor.arguments(Some(&Raw::parse(sent.to_owned().into(), usize::MAX).ok()?));
        stored.sha256.is_none().then(|| Self { shown: stored.arguments, seal: Self::seal_of(salt, sent) })
    }

    pub fn seal_of(salt: &str, sent: &str) -> String {
        hex::encode(digest::of_parts([salt, sent]))
    }
}

/// The members that stay the same in a retry, if there are any.
fn lasting(members: impl IntoIterator<Item = (String, Json)>) -> Option<Json> {
    let members: Vec<_> = members.into_iter().filter(|(key, _)| !PER_REQUEST.contains(&key.as_str())).collect();
    (!members.is_empty()).then_some(Json::Object(members))
}
