//! The responses and errors of the admin API, and the parameters that its routes share.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_store::Unavailable;

/// The result of an admin API route: by default a JSON body, or an error.
pub(crate) type ApiResult<T = Json<Value>> = Result<T, ApiError>;

/// An error response of the admin API: a status, and a body of the form `{"error": …}`.
pub(crate) struct ApiError(pub StatusCode, pub String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<JsonRejection> for ApiError {
    fn from(cause: JsonRejection) -> Self {
        Self(cause.status(), cause.body_text())
    }
}

impl From<Unavailable> for ApiError {
    fn from(_: Unavailable) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be reached: try again later".to_owned())
    }
}

/// The `limit` parameter of a listing: 100 unless the query gives one, and never above `MOST`.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(crate) struct Limit<const MOST: usize>(Option<usize>);

impl<const MOST: usize> Limit<MOST> {
    pub(crate) fn get(self) -> usize {
        self.0.unwrap_or(100).min(MOST)
    }
}

/// The body of a request that takes only the operator's reason.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReasonBody {
    pub reason: Option<String>,
}
