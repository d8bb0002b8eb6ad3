//! Deciding on calls that the caller runs itself: AuthZEN, the hooks' endpoint, and outcomes.

pub(crate) mod authzen;
pub(crate) mod hook;
mod names;
pub(crate) mod outcome;
pub(crate) mod shared_decisions;

use std::net::SocketAddr;

use axum::extract::Request;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use toolgate_core::call::Call;
use toolgate_core::json::{Object, Raw};

use super::Api;
use super::body::{self, ErrorFormat, RequestFault};
use crate::pipeline::Answer;
use crate::telemetry::{InboundRequest, Span};

const MAX_NAME_BYTES: usize = 1024;

/// The JSON body that a handler answers with, or its error response.
type HandlerResult = Result<Raw, Box<RequestFault>>;

/// Reads a request that must be one JSON object.
async fn read(api: &Api, request: Request) -> Result<(HeaderMap, Object), Box<RequestFault>> {
    let (parts, body) = request.into_parts();
    let body = body::read(body, &api.gate.config().limits).await?;
    let members = body.to_object().map_err(|cause| bad(format!("the body must be one JSON object: {cause}")))?;
    Ok((parts.headers, members))
}

fn respond(handled: HandlerResult) -> Response {
    match handled {
        Ok(answer) => body::json(StatusCode::OK, vec![answer.bytes().clone()]),
        Err(fault) => fault.respond(ErrorFormat::Http),
    }
}

fn bad(message: impl Into<String>) -> Box<RequestFault> {
    RequestFault::new(StatusCode::BAD_REQUEST, message)
}

fn given<'a>(members: &'a Object, key: &str) -> Option<&'a Raw> {
    members.get(key).filter(|value| !value.is_null())
}

/// `within` is the start of the key's path, for the message.
fn name(members: &Object, within: &str, key: &str) -> Result<String, Box<RequestFault>> {
    let name = members.string(key).filter(|name| name.len() <= MAX_NAME_BYTES);
    name.ok_or_else(|| bad(format!("`{within}{key}` must be a string of at most {MAX_NAME_BYTES} bytes")))
}

fn optional_name(members: &Object, within: &str, key: &str) -> Result<Option<String>, Box<RequestFault>> {
    given(members, key).map(|_| name(members, within, key)).transpose()
}

/// Gives an AuthZEN decision: whether the caller may go ahead, and in `context` what the rules said.
async fn decide(
    api: &Api,
    call: Call,
    alias: Option<String>,
    headers: &HeaderMap,
    client: Option<SocketAddr>,
) -> Object {
    let span = Span::inbound(
        api.gate.redactor(),
        InboundRequest {
            method: call.method(),
            target: Some(call.target()),
            headers: Some(headers),
            client,
            ..InboundRequest::default()
        },
    );
    let Answer { call, decision, code, body, .. } = api.gate.decide(call, alias, &span).await;
    let refusal = body.err();
    span.end(refusal.as_ref().map(|refusal| refusal.code.as_str()));
    let why = refusal.as_ref().and_then(|refusal| Raw::of(refusal).to_object().ok());
    let mut context = why.unwrap_or_default().with("call", Raw::of(&call)).with("decision", Raw::of(&decision));
    code.into_iter().for_each(|code| context.set("code", Raw::of(&code)));
    Object::new().with("decision", Raw::of(&refusal.is_none())).with("context", context)
}
