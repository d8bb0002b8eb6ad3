//! How a program is told that its request was refused or has failed.

use axum::body::Body;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use hyper::ext::ReasonPhrase;
use toolgate_core::call::{CallId, Code, Refusal};
use toolgate_core::text::{prefix, visible};

use super::git::GitPush;

const MAX_LINE_BYTES: usize = 900;

/// A request that gets no answer from its host.
pub(super) struct RefusedRequest {
    /// `None` when no gateway has recorded it.
    pub call: Option<CallId>,
    pub refusal: Refusal,
}

impl RefusedRequest {
    pub(super) fn response(&self) -> Response<Body> {
        let (status, line) = (self.status(), self.line());
        let mut response = plain_text(status, &line);
        // pip and npm show the status line, and not the body.
        let phrase = format!("{} ({})", status.canonical_reason().unwrap_or_default(), prefix(&line, MAX_LINE_BYTES));
        if let Ok(phrase) = ReasonPhrase::try_from(phrase.replace(|letter: char| !letter.is_ascii(), "?")) {
            response.extensions_mut().insert(phrase);
        }
        let headers = response.headers_mut();
        headers.insert("toolgate-code", HeaderValue::from_static(self.refusal.code.as_str()));
        if let Some(call) = self.call.and_then(|call| HeaderValue::try_from(call.to_string()).ok()) {
            headers.insert("toolgate-call", call);
        }
        if let Some(seconds) = self.refusal.retry_after {
            headers.insert(RETRY_AFTER, seconds.into());
        }
        response
    }

    /// Git shows nothing of a 403 to a push, so it gets the reason as a server's rejection of each ref.
    pub(super) fn response_to_git(&self, push: &GitPush) -> Response<Body> {
        let reason = format!("{}: {}", self.status().as_u16(), prefix(&self.line(), MAX_LINE_BYTES));
        let Some(report) = push.rejection(&reason) else { return self.response() };
        let mut response = Response::new(report.into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-git-receive-pack-result"));
        response
    }

    fn status(&self) -> StatusCode {
        match self.refusal.code {
            Code::UpstreamFailed => StatusCode::BAD_GATEWAY,
            Code::UpstreamTimeout => StatusCode::GATEWAY_TIMEOUT,
            Code::JournalUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::FORBIDDEN,
        }
    }

    fn line(&self) -> String {
        let verb = if self.status() == StatusCode::FORBIDDEN { "refused" } else { "could not make" };
        let call = self.call.map(|call| format!(", call {call}")).unwrap_or_default();
        let message = self.refusal.message.replace(['\n', '\t'], " ");
        format!("toolgate {verb} this request [{}{call}]: {}", self.refusal.code, visible(&message))
    }
}

pub(super) fn plain_text(status: StatusCode, line: &str) -> Response<Body> {
    let mut response = Response::new(format!("{line}\n").into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

/// The refusal for a host that failed, with each cause that the error holds.
pub(super) fn host_failed(authority: &str, error: impl Into<anyhow::Error>) -> Refusal {
    Refusal::new(Code::UpstreamFailed, format!("The connection to `{authority}` failed: {:#}.", error.into()))
}
