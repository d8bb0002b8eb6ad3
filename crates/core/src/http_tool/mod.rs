//! The tools of a plain HTTP API, and the request that a call of one comes to. Nothing here uses the network.

pub(crate) mod encode;
pub(crate) mod multipart;
pub(crate) mod names;
pub(crate) mod null;
pub(crate) mod operation;
mod request;
mod routes;
pub(crate) mod template;

pub(crate) use names::Rename;
pub use request::{HttpRequest, RequestTarget};
pub use routes::Routes;
pub(crate) use routes::{OPERATION_KEY, Route};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BodyFormat {
    Json,
    /// `application/x-www-form-urlencoded`.
    Form,
    /// `multipart/form-data`. A parameter with `format: binary` is a file.
    Multipart,
    Text,
    /// The bytes of one file.
    Binary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Slashes {
    /// As `%2F`.
    Encoded,
    /// As it is, so that the value is several segments.
    Segments,
}
