//! `POST /v1/agents`: an agent mints a credential for a sub-agent.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use toolgate_core::call::{Code, Refusal};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::Api;
use super::body::{self, Fault, Protocol};
use crate::identity::{Rejection, Wish};

pub async fn mint(State(api): State<Arc<Api>>, request: Request) -> Response {
    minted(&api, request).await.unwrap_or_else(|fault| fault.respond(Protocol::Http))
}

async fn minted(api: &Api, request: Request) -> Result<Response, Box<Fault>> {
    let (parts, body) = request.into_parts();
    let wish = wish(&body::read(body, &api.gate.config().limits).await?, api.gate.redactor())?;
    let fault = |rejection: Rejection| Fault::new(rejection.status, rejection.message);
    let seals = api.gate.seals();
    let draft = api.gate.credentials().draft(&parts.headers, wish, seals).await.map_err(fault)?;
    let epoch = match api.gate.delegate(&draft.child, draft.expires).await {
        Ok(epoch) => epoch,
        Err(refusal) => return Ok(refuse(&refusal)),
    };
    let about = Object::new()
        .with("name", Raw::of(&draft.child.name()))
        .with("run", Raw::of(&draft.child.run))
        .with("expires", Raw::of(&format!("{:.3}", draft.expires)));
    let key = draft.seal(epoch, seals).await.map_err(fault)?;
    let response = body::json(StatusCode::CREATED, vec![about.with("key", Raw::of(&key)).to_raw().bytes().clone()]);
    Ok(([(header::CACHE_CONTROL, "no-store")], response).into_response())
}

fn wish(body: &Raw, redactor: &Redactor) -> Result<Wish, Box<Fault>> {
    body.to_object().and_then(|_| body.decode()).map_err(|cause| {
        let cause = redactor.excerpt(&cause.to_string());
        Fault::new(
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
