//! `POST /v1/agents`: an agent mints a credential for a sub-agent.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use toolgate_core::json::{Object, Raw};

use super::Api;
use super::body::{self, RequestFault, bad};
use crate::identity::Rejection;

pub(crate) async fn mint(State(api): State<Arc<Api>>, request: Request) -> Result<Response, RequestFault> {
    let (gate, (parts, body)) = (&api.gate, request.into_parts());
    let body = body::read(body, &gate.config().limits).await?;
    let requested = body.to_object().and_then(|_| body.decode()).map_err(|cause| {
        let cause = gate.redactor().excerpt(&cause.to_string());
        bad(format!("the body must be an object with `name`, `tools` and `ttl`: {cause}"))
    })?;
    let fault = |rejection: Rejection| RequestFault::new(rejection.status, rejection.message);
    let pending = gate.credentials().pending_child(&parts.headers, requested, gate.seals()).await.map_err(fault)?;
    let epoch = match gate.delegate(&pending.child, pending.expires).await {
        Ok(epoch) => epoch,
        Err(refusal) => return Ok(body::refusal(&refusal)),
    };
    let about = Object::new()
        .with("name", Raw::of(&pending.child.name()))
        .with("run", Raw::of(&pending.child.run))
        .with("expires", Raw::of(&format!("{:.3}", pending.expires)));
    let key = pending.seal(epoch, gate.seals()).await.map_err(fault)?;
    let response = body::json_value(StatusCode::CREATED, about.with("key", Raw::of(&key)));
    Ok(([(header::CACHE_CONTROL, "no-store")], response).into_response())
}
