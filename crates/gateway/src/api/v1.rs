//! Tools over plain HTTP, for harnesses that do not speak MCP.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use bytes::Bytes;
use http::StatusCode;
use toolgate_core::call::{Call, Caller, Code, Decision};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::Api;
use super::body::{self, ErrorFormat, RequestFault};
use super::guard::Requester;
use super::mcp::merge;
use crate::mcp::{ListKind, Peer, error};
use crate::pipeline::Answer;
use crate::telemetry::{InboundRequest, Span};

const MEMBERS: [&str; 3] = ["server", "tool", "arguments"];
const MAX_NAME_BYTES: usize = 1024;

pub(crate) async fn call(State(api): State<Arc<Api>>, requester: Requester, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let body = body::read(body, &api.gate.config().limits).await;
    let call = match body.and_then(|body| proposed(requester.caller, &body, api.gate.redactor())) {
        Ok(call) => call,
        Err(fault) => return fault.respond(ErrorFormat::Http),
    };
    let span = Span::inbound(
        api.gate.redactor(),
        InboundRequest {
            method: call.method(),
            target: Some(call.target()),
            headers: Some(&parts.headers),
            client: requester.address,
            ..InboundRequest::default()
        },
    );
    let answer = api.gate.call(call, Peer { headers: parts.headers, ..Peer::default() }, &span).await;
    span.end(error_type(&answer).as_deref());
    let retry_after = answer.body.as_ref().err().and_then(|refusal| refusal.retry_after);
    let mut response = respond(answer);
    response
        .headers_mut()
        .extend(retry_after.map(|seconds| (http::header::RETRY_AFTER, http::HeaderValue::from(seconds))));
    response
}

fn proposed(caller: Arc<Caller>, body: &Raw, redactor: &Redactor) -> Result<Call, Box<RequestFault>> {
    let bad = |message: String| RequestFault::new(StatusCode::BAD_REQUEST, message);
    let members = body.to_object().map_err(|cause| bad(format!("the body must be one JSON object: {cause}")))?;
    // A misspelt `arguments` would otherwise run the tool without them.
    if let Some((key, _)) = members.iter().find(|(key, _)| !MEMBERS.contains(key)) {
        return Err(bad(format!(
            "unknown key `{}`; the keys are `server`, `tool` and `arguments`",
            redactor.excerpt(key)
        )));
    }
    let name = |key: &str| {
        let name = members.string(key).filter(|name| name.len() <= MAX_NAME_BYTES);
        name.ok_or_else(|| bad(format!("`{key}` must be a string of at most {MAX_NAME_BYTES} bytes")))
    };
    let arguments = members.get("arguments").filter(|arguments| !arguments.is_null()).cloned();
    Ok(Call::tool(caller, name("server")?, name("tool")?, arguments))
}

fn error_type(answer: &Answer) -> Option<String> {
    match &answer.body {
        Ok(reply) => error::error_type(reply),
        Err(refusal) => Some(refusal.code.to_string()),
    }
}

fn respond(answer: Answer) -> Response {
    let head = |code: Option<Code>, message: Option<&str>| {
        let head = Object::new().with("call", Raw::of(&answer.call)).with("decision", Raw::of(&answer.decision));
        head.with("code", Raw::of(&code)).with("message", Raw::of(&message))
    };
    let (status, mut head, result) = match &answer.body {
        Ok(Ok(result)) => (StatusCode::OK, head(answer.code, None), result.clone()),
        Ok(Err(error)) => {
            let head = head(Some(Code::UpstreamFailed), Some("The server answered with a JSON-RPC error."));
            (StatusCode::BAD_GATEWAY, head.with("error", error.clone()), Raw::NULL)
        }
        Err(refusal) => {
            let mut head = head(Some(refusal.code), Some(&refusal.message));
            refusal.approval.iter().for_each(|approval| head.set("approval", Raw::of(approval)));
            (status_of(answer.decision, refusal.code), head, Raw::NULL)
        }
    };
    answer.remarks.iter().for_each(|remarks| remarks.add_to(&mut head, ""));
    if result.bytes().len() <= 16 << 10 {
        return body::json(status, vec![head.with("result", result).to_raw().bytes().clone()]);
    }
    // A large result is shared, not copied.
    let mut start = Vec::new();
    head.write(&mut start);
    start.pop();
    start.extend_from_slice(br#","result":"#);
    body::json(status, vec![start.into(), result.bytes().clone(), Bytes::from_static(b"}")])
}

fn status_of(decision: Decision, code: Code) -> StatusCode {
    match (decision, code) {
        (_, Code::UpstreamFailed) => StatusCode::BAD_GATEWAY,
        (_, Code::UpstreamTimeout) => StatusCode::GATEWAY_TIMEOUT,
        (_, Code::JournalUnavailable) => StatusCode::SERVICE_UNAVAILABLE,
        (_, Code::InProgress | Code::OutcomeUnknown) => StatusCode::CONFLICT,
        (_, Code::IdempotencyConflict) => StatusCode::UNPROCESSABLE_ENTITY,
        (Decision::Hold, _) => StatusCode::ACCEPTED,
        _ => StatusCode::FORBIDDEN,
    }
}

pub(crate) async fn tools(State(api): State<Arc<Api>>, requester: Requester) -> Response {
    let gathered = merge::gather(&api, &requester.caller, ListKind::Tools, merge::ListFreshness::Fresh).await;
    let tools = gathered.items().map(|(server, tool)| {
        let name = tool.get("name").cloned().unwrap_or(Raw::NULL);
        tool.with("server", Raw::of(server)).with("tool", name).to_raw()
    });
    let body = Object::new().with("tools", Raw::array(tools)).with("unavailable", Raw::of(&gathered.absent));
    body::json(StatusCode::OK, vec![body.to_raw().bytes().clone()])
}
