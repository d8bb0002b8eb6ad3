//! `POST /v1/agents`: an agent mints a credential for a sub-agent.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use toolgate_core::call::{Code, Refusal};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::Api;
use super::body::{self, ErrorFormat, RequestFault};
use crate::identity::{Rejection, SubAgentRequest};

pub(crate) async fn mint(State(api): State<Arc<Api>>, request: Request) -> Response {
    minted(&api, request).await.unwrap_or_else(|fault| fault.respond(ErrorFormat::Http))
}

async fn minted(api: &Api, request: Request) -> Result<Response, Box<RequestFault>> {
    let (parts, body) = request.into_parts();
    let requested_child = requested_child(&body::read(body, &api.gate.config().limits).await?, api.gate.redactor())?;
    let fault = |rejection: Rejection| RequestFault::new(rejection.status, rejection.message);
    let seals = api.gate.seals();
    let pending_child =
        api.gate.credentials().pending_child(&parts.headers, requested_child, seals).await.map_err(fault)?;
    let epoch = match api.gate.delegate(&pending_child.child, pending_child.expires).await {
        Ok(epoch) => epoch,
        Err(refusal) => return Ok(refuse(&refusal)),
    };
    let about = Object::new()
        .with("name", Raw::of(&pending_child.child.name()))
        .with("run", Raw::of(&pending_child.child.run))
        .with("expires", Raw::of(&format!("{:.3}", pending_child.expires)));
    let key = pending_child.seal(epoch, seals).await.map_err(fault)?;
    let response = body::json(StatusCode::CREATED, vec![about.with("key", Raw::of(&key)).to_raw().bytes().clone()]);
    Ok(([(header::CACHE_CONTROL, "no-store")], response).into_response())
}

fn requested_child(body: &Raw, redactor: &Redactor) -> Result<SubAgentRequest, Box<RequestFault>> {
    body.to_object().and_then(|_| body.decode()).map_err(|cause| {
        let cause = redactor.excerpt(&cause.to_string());
        RequestFault::new(
            StatusCode::BAD_REQUEST,
            format!("the body must be an object with `name`, `tools` and `ttl`: {cause}"),
        )
    })
}

fn refuse(refusal: &Refusal) -> Response {
    let status = match refusal.code {
        Code::JournalUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::FORBIDDEN,
    };
    body::json(status, vec![Raw::of(refusal).bytes().clone()])
}
