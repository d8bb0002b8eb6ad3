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
        Self::new(StatusCode::UNAUTHORIZED, message).challenging("Bearer".to_owned())
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message).challenging(r#"Bearer error="invalid_token""#.to_owned())
    }

    pub(super) fn lacks_scope(lacking: &str, wanted: &[String]) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("The token lacks the scope `{lacking}`."))
            .challenging(format!(r#"Bearer error="insufficient_scope", scope="{}""#, wanted.join(" ")))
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

    fn challenging(self, challenge: String) -> Self {
        Self { challenge: Some(challenge), ..self }
    }
}
