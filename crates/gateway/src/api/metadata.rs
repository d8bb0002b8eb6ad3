//! The public document that tells a client where to get a token.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use http::{HeaderMap, StatusCode, Uri, header};
use tower_http::cors::CorsLayer;

use super::Api;
use super::body::RequestFault;
use crate::identity::resource;

/// Any page may read it, as clients that run in a browser must.
pub(crate) fn route() -> MethodRouter<Arc<Api>> {
    get(document).layer(CorsLayer::permissive())
}

async fn document(State(api): State<Arc<Api>>, uri: Uri, headers: HeaderMap) -> Response {
    let endpoint = uri.path().strip_prefix(resource::METADATA_PATH).unwrap_or_default();
    match resource::metadata(&api.gate.config(), &headers, endpoint) {
        Some(metadata) => ([(header::CACHE_CONTROL, "no-cache")], Json(metadata)).into_response(),
        None => RequestFault::new(StatusCode::NOT_FOUND, "this gateway has no `issuers`").into_response(),
    }
}
