//! The errors of authentication.

use http::StatusCode;

/// The reason why a request was not authenticated, with the status and challenge to answer with.
#[derive(Debug, Clone)]
pub struct Rejection {
    pub status: StatusCode,
    pub message: String,
    /// The start of `WWW-Authenticate`. `resource::challenge` adds where to get a token.
    pub challenge: Option<String>,
}

impl Rejection {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), challenge: None }
    }

    pub(super) fn missing(message: &str) -> Self {
        Self { challenge: Some("Bearer".to_owned()), ..Self::new(StatusCode::UNAUTHORIZED, message) }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        let challenge = Some(r#"Bearer error="invalid_token""#.to_owned());
        Self { challenge, ..Self::new(StatusCode::UNAUTHORIZED, message) }
    }

    pub(super) fn lacks_scope(lacking: &str, wanted: &[String]) -> Self {
        let challenge = Some(format!(r#"Bearer error="insufficient_scope", scope="{}""#, wanted.join(" ")));
        Self { challenge, ..Self::forbidden(format!("The token lacks the scope `{lacking}`.")) }
    }

    pub(super) fn malformed(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// The credential may be good, so the client must not be told to discard it.
    pub(super) fn undecided(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}
