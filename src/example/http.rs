//! The notebook over Streamable HTTP, with no sessions and no streams. It asks for no credential.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use toolgate_core::json::Raw;
use toolgate_gateway::mcp::{Message, Reply, error, mirror};

use super::notebook::Notebook;
use super::{MAX_MESSAGE_BYTES, answer, is_modern, parse};

pub fn router() -> Router {
    Router::new()
        .route("/mcp", axum::routing::post(post))
        .layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES))
        .with_state(Arc::new(Mutex::new(Notebook::seeded())))
}

async fn post(State(notebook): State<Arc<Mutex<Notebook>>>, headers: HeaderMap, body: Bytes) -> Response {
    if headers.contains_key(header::ORIGIN) {
        return respond(StatusCode::FORBIDDEN, Raw::NULL, Err(error::new(error::INVALID_REQUEST, "no page may call")));
    }
    let (id, method, params) = match parse(body) {
        Ok(Message::Request { id, method, params }) => (id, method, params),
        Ok(Message::Notification { .. } | Message::Response { .. }) => return StatusCode::ACCEPTED.into_response(),
        Err((id, error)) => return respond(StatusCode::BAD_REQUEST, id, Err(error)),
    };
    let modern = matches!(is_modern(&params), Ok(true));
    if modern && let Err(mismatch) = mirror::check(&headers, &method, &params) {
        return respond(StatusCode::BAD_REQUEST, id, Err(error::new(error::HEADER_MISMATCH, &mismatch.to_string())));
    }
    let reply = answer(&mut notebook.lock(), &method, &params);
    let status = match reply.as_ref().err().and_then(error::code_of) {
        Some(error::UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
        Some(error::METHOD_NOT_FOUND) if modern => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    };
    respond(status, id, reply)
}

fn respond(status: StatusCode, id: Raw, reply: Reply) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], Message::Response { id, reply }.encode()).into_response()
}
