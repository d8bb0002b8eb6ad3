//! The requests of the plain HTTP endpoints, whose body is one JSON object, and reading their members.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use toolgate_core::call::Call;
use toolgate_core::json::{Object, Raw};

use super::Api;
use super::body::{self, RequestFault, bad};
use super::guard::Requester;
use crate::telemetry::{InboundRequest, Span};

const MAX_NAME_BYTES: usize = 1024;

/// What a handler answers with.
pub(crate) type HandlerResult = Result<Response, RequestFault>;

/// A request that has passed the guard, and whose body is one JSON object.
pub(crate) struct JsonRequest {
    pub api: Arc<Api>,
    pub requester: Requester,
    pub headers: HeaderMap,
    pub body: Object,
}

impl FromRequest<Arc<Api>> for JsonRequest {
    type Rejection = RequestFault;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, RequestFault> {
        let (mut parts, body) = request.into_parts();
        let unguarded = || RequestFault::new(StatusCode::UNAUTHORIZED, "the request was not authenticated");
        let requester = parts.extensions.remove().ok_or_else(unguarded)?;
        let body = body::read(body, &api.gate.config().limits).await?;
        let body = body.to_object().map_err(|cause| bad(format!("the body must be one JSON object: {cause}")))?;
        Ok(Self { api: api.clone(), requester, headers: parts.headers, body })
    }
}

impl JsonRequest {
    pub(crate) fn span(&self, call: &Call) -> Span {
        let (headers, client) = (Some(&self.headers), self.requester.address);
        Span::inbound(self.api.gate.redactor(), InboundRequest { headers, client, ..InboundRequest::of(call) })
    }

    /// An excerpt of the body's first key that is not one of these.
    pub(crate) fn unknown_key(&self, known: &[&str]) -> Option<String> {
        self.body.iter().find(|(key, _)| !known.contains(key)).map(|(key, _)| self.api.gate.redactor().excerpt(key))
    }
}

pub(crate) fn ok(answer: impl Into<Raw>) -> HandlerResult {
    Ok(body::json_value(StatusCode::OK, answer))
}

pub(crate) fn given<'a>(members: &'a Object, key: &str) -> Option<&'a Raw> {
    members.get(key).filter(|value| !value.is_null())
}

/// `within` is the start of the key's path, for the message.
pub(crate) fn name(members: &Object, within: &str, key: &str) -> Result<String, RequestFault> {
    let name = members.string(key).filter(|name| name.len() <= MAX_NAME_BYTES);
    name.ok_or_else(|| bad(format!("`{within}{key}` must be a string of at most {MAX_NAME_BYTES} bytes")))
}

pub(crate) fn optional_name(members: &Object, within: &str, key: &str) -> Result<Option<String>, RequestFault> {
    given(members, key).map(|_| name(members, within, key)).transpose()
}
