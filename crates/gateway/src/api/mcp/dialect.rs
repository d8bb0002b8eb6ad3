//! Converting answers to the form that the client's MCP revision expects.

use serde_json::json;
use toolgate_core::call::{Code, Refusal};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::conform;
use crate::mcp::{ListKind, Listing, Message, Revision, error, meta, text_block};
use crate::pipeline::Answer;

pub(crate) const DECISION: &str = "toolgate/decision";
/// A refusal by the rules. The protocol keeps -32768 to -32000 for itself.
const REFUSED: i64 = -31000;
/// The longest that a client may keep an answer, and so miss a change of policy.
const MAX_TTL_MS: u64 = 10_000;
const MODERN_MEMBERS: [&str; 3] = ["resultType", "ttlMs", "cacheScope"];
/// The methods that the gate knows, and so refuses for what they ask, not for what they are.
const KNOWN: [&str; 5] = ["tools/call", "prompts/get", "resources/read", "resources/subscribe", "completion/complete"];

/// A refusal of a tool call is a result, so that the model reads it. Any other is an error.
pub(crate) fn refusal(method: &str, answer: &Answer, refusal: &Refusal) -> Result<Object, Raw> {
    let decision = json!({ "decision": answer.decision, "code": refusal.code, "call": answer.call });
    let mut decision = Raw::of(&decision).to_object().unwrap_or_default();
    if let Some(seconds) = refusal.retry_after {
        decision.set("retry_after", Raw::of(&seconds));
    }
    if let Some(url) = &refusal.url {
        decision.set("url", Raw::of(url));
    }
    if let Some(approval) = refusal.approval {
        decision.set("approval", Raw::of(&approval));
    }
    answer.remarks.iter().for_each(|remarks| remarks.add_to(&mut decision, ""));
    let decision = Object::new().with(DECISION, decision);
    let text = answer.call.after(&refusal.message);
    let code = match refusal.code {
        Code::UnknownTool => error::INVALID_PARAMS,
        _ if method == "tools/call" => {
            let result = Object::new().with("content", Raw::array([text_block(&text)]));
            return Ok(result.with("isError", Raw::of(&true)).with(meta::KEY, decision));
        }
        Code::Forbidden if !KNOWN.contains(&method) => error::METHOD_NOT_FOUND,
        Code::UpstreamFailed | Code::UpstreamTimeout | Code::JournalUnavailable => error::INTERNAL_ERROR,
        _ => REFUSED,
    };
    Err(error::with_data(code, &text, decision))
}

/// The error for a list that the server could not give.
pub(crate) fn unavailable(refusal: &Refusal) -> Raw {
    let data = Object::new().with(DECISION, Object::new().with("code", Raw::of(&refusal.code)));
    error::with_data(error::INTERNAL_ERROR, &refusal.message, data)
}

/// Rewrites a complete result, and says whether it changed. One that did not is sent as it came, uncopied.
pub(crate) fn adapt(revision: Revision, method: &str, result: &mut Object) -> bool {
    let from_modern = result.get("resultType").is_some();
    if revision.is_modern() {
        match method {
            "resources/read" => mark_cacheable(result),
            _ if from_modern => return false,
            _ => result.set("resultType", Raw::of("complete")),
        }
        return true;
    }
    if from_modern {
        remove_modern_members(result);
    }
    let is_call = method == "tools/call";
    let restructured = is_call && unstructure(result);
    let unlinked = is_call && revision == Revision::March2025 && unlink(result);
    from_modern || restructured || unlinked
}

/// What a caller sees depends on who it is, so no cache may share it, whatever the server said.
pub(crate) fn mark_cacheable(result: &mut Object) {
    let ttl = result.get("ttlMs").and_then(|ttl| ttl.decode::<u64>().ok()).unwrap_or(0);
    result.set("resultType", Raw::of("complete"));
    result.set("ttlMs", Raw::of(&ttl.min(MAX_TTL_MS)));
    result.set("cacheScope", Raw::of("private"));
}

fn remove_modern_members(result: &mut Object) {
    result.retain(|key| !MODERN_MEMBERS.contains(&key));
    super::edit_meta(result, |meta| meta.retain(|key| key != meta::SERVER_INFO));
}

/// Legacy clients reject structured content that is no object, so it goes as text.
fn unstructure(result: &mut Object) -> bool {
    let odd = result.get("structuredContent").filter(|content| !content.bytes().starts_with(b"{"));
    let Some(structured) = odd.cloned() else { return false };
    result.remove("structuredContent");
    if result.get("content").is_none_or(|content| content.to_array().is_ok_and(|blocks| blocks.is_empty())) {
        result.set("content", Raw::array([text_block(structured.as_str())]));
    }
    true
}

/// Clients of 2025-03-26 reject a result that holds a link, so it goes as text.
fn unlink(result: &mut Object) -> bool {
    let is_link = |block: &Raw| block.to_object().is_ok_and(|it| it.text("type").as_deref() == Some("resource_link"));
    let blocks = result.get("content").and_then(|content| content.to_array().ok()).unwrap_or_default();
    if !blocks.iter().any(is_link) {
        return false;
    }
    let plain = blocks.into_iter().map(|block| if is_link(&block) { text_block(block.as_str()) } else { block });
    result.set("content", Raw::array(plain));
    true
}

pub(crate) fn listing(is_modern: bool, list: ListKind, Listing { items, rest: mut result }: Listing) -> Raw {
    result.set(list.key(), Raw::array(items.into_iter().filter_map(|item| conform::item(list, item, is_modern))));
    conform::keep_if(&mut result, &[meta::KEY], conform::is_object);
    if is_modern {
        mark_cacheable(&mut result);
    } else {
        remove_modern_members(&mut result);
    }
    result.into()
}

/// A server's notification, unless it is a log message below the client's level.
pub(crate) fn notice(method: String, params: Object, log_level: Option<&str>, redactor: &Redactor) -> Option<Message> {
    if method == "notifications/message" && meta::severity(&params.string("level")?)? < meta::severity(log_level?)? {
        return None;
    }
    let mut params = redacted(params, redactor)?;
    // A server may stream a program's output through these, in chunks that end anywhere.
    for key in ["message", "data"] {
        if let Some(clean) = params.get(key).map(|chunk| redactor.chunk(chunk)) {
            params.set(key, clean);
        }
    }
    Some(Message::Notification { method, params })
}

/// The gate removes secrets from answers. What a server says besides them passes through here.
///
/// Only an answer labels its run, so findings go too, but not from a link that a person is to open.
pub(crate) fn redacted(params: Object, redactor: &Redactor) -> Option<Object> {
    let kept = ["url", meta::PROGRESS_TOKEN].map(|key| Some((key, redactor.json(params.get(key)?))));
    let mut clean = redactor.without_findings(&params.into()).to_object().ok()?;
    for (key, value) in kept.into_iter().flatten() {
        clean.set(key, value);
    }
    Some(clean)
}

/// A server's error, under a code that a modern client may be sent.
pub(crate) fn modern_error(error: Raw) -> Raw {
    match error::code_of(&error) {
        Some(error::RESOURCE_NOT_FOUND) => recoded(error, error::INVALID_PARAMS),
        Some(error::MISSING_CAPABILITY) => error,
        // The others in this range concern the gateway's own link to the server, or are not defined.
        Some(-32099..=-32020) => recoded(error, error::INTERNAL_ERROR),
        _ => error,
    }
}

/// A modern server's error in reading a resource, with the code that legacy clients know for a missing one.
pub(crate) fn legacy_read_error(error: Raw) -> Raw {
    let names_uri = error.to_object().ok().and_then(|error| error.object("data")?.string("uri")).is_some();
    match error::code_of(&error) {
        Some(error::INVALID_PARAMS) if names_uri => recoded(error, error::RESOURCE_NOT_FOUND),
        _ => error,
    }
}

fn recoded(error: Raw, code: i64) -> Raw {
    error.to_object().map_or(error, |members| members.with("code", Raw::of(&code)).into())
}
