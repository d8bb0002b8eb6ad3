//! What the admin API's routes answer.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_store::Unavailable;

pub type Answer = Result<Json<Value>, Fault>;

/// An answer of the form `{"error": …}`.
pub struct Fault(pub StatusCode, pub String);

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<JsonRejection> for Fault {
    fn from(cause: JsonRejection) -> Self {
        Self(cause.status(), cause.body_text())
    }
}

impl From<Unavailable> for Fault {
    fn from(_: Unavailable) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be reached: try again later".to_owned())
    }
}

impl From<QueryRejection> for Fault {
    fn from(cause: QueryRejection) -> Self {
        Self(cause.status(), cause.body_text())
    }
}

/// The `limit` of a listing: 100 unless the query gives one, and never above `MOST`.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(transparent)]
pub struct Limit<const MOST: usize>(Option<usize>);

impl<const MOST: usize> Limit<MOST> {
    pub fn get(self) -> usize {
        self.0.unwrap_or(100).min(MOST)
    }
}

/// The body of a request that needs nothing but the operator's words.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub reason: Option<String>,
}
