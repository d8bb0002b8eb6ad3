//! Access control for the admin listener: who may reach it, and from which origins.

use std::sync::Arc;

use anyhow::Context;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use toolgate_core::config::Config;
use url::{Host, Url};

use super::sign_in::{Authenticator, Base};
use super::{ApiError, Operator, routes};

/// The Content Security Policy: no inline code, no other origins, no framing, and no markup from scripts.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The headers that every response gets, including refusals.
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

const MAX_BODY_BYTES: usize = 2 << 20;

/// The middleware that checks the host, origin, credential and role of every admin request.
pub(super) struct Guard {
    authenticator: Arc<Authenticator>,
    public: Option<Url>,
    allowed_hosts: Vec<String>,
    scheme: &'static str,
}

pub(super) fn public_url(config: &Config) -> anyhow::Result<Option<Url>> {
    let public = config.admin.url.as_ref().map(|url| anyhow::Ok(Url::parse(&url.resolve()?)?));
    public.transpose().context("`admin.url` must be a URL")
}

impl Guard {
    pub(crate) fn new(authenticator: Arc<Authenticator>, config: &Config) -> anyhow::Result<Self> {
        let public = public_url(config)?;
        let scheme = if config.admin.tls.is_some() { "https" } else { "http" };
        Ok(Self { authenticator, scheme, public, allowed_hosts: config.allowed_hosts.clone() })
    }

    /// A sender can hold its body back until it has lost its rights, so they are checked again once that has come.
    async fn admit_whole(&self, mut request: Request) -> Result<Request, ApiError> {
        self.authenticator.sessions.refresh(request.headers()).await;
        self.admit(&mut request)?;
        let is_act = request.method() == Method::POST && request.extensions().get::<Operator>().is_some();
        if !is_act {
            return Ok(request);
        }
        let (parts, body) = request.into_parts();
        let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else {
            let message = format!("The body is cut off, or longer than {MAX_BODY_BYTES} bytes.");
            return Err(ApiError(StatusCode::PAYLOAD_TOO_LARGE, message));
        };
        self.authenticator.sessions.refresh(&parts.headers).await;
        let mut request = Request::from_parts(parts, Body::from(body));
        self.admit(&mut request)?;
        Ok(request)
    }

    fn admit(&self, request: &mut Request) -> Result<(), ApiError> {
        let refused = |message: &str| ApiError(StatusCode::FORBIDDEN, message.to_owned());
        let headers = request.headers();
        let asked = headers.get(HOST).and_then(|host| host.to_str().ok());
        let asked = asked.and_then(|host| Url::parse(&format!("{}://{host}", self.scheme)).ok());
        let asked = asked.filter(|asked| self.knows_host(asked));
        let asked = asked.ok_or_else(|| refused("This host name is not known. Set `admin.url` to allow it."))?;
        let route = routes::find(request.method(), request.uri().path());
        let is_page = route.is_some_and(|(_, path, _)| matches!(*path, "/" | "/callback"));
        if !self.is_own_origin(headers, &asked) || (is_from_elsewhere(headers) && !(is_page && is_link(headers))) {
            return Err(refused("Pages of other origins cannot use the admin listener."));
        }
        let base = self.base(headers, &asked);
        if !matches!(route, Some((_, _, None))) {
            let operator = self.authenticator.operator(headers).ok_or_else(|| {
                let message = "Sign in, or send an operator's token as a bearer token. \
                    By default the admin token is in the state folder, as admin.token.";
                ApiError(StatusCode::UNAUTHORIZED, message.to_owned())
            })?;
            let Some((_, _, Some(least))) = route else {
                return Err(ApiError(StatusCode::NOT_FOUND, "There is no such route.".to_owned()));
            };
            if operator.role < *least {
                let (needed, given) = (least.as_str(), operator.role.as_str());
                return Err(refused(&format!("This needs the role `{needed}`, and yours is `{given}`.")));
            }
            request.extensions_mut().insert(operator);
        }
        request.extensions_mut().insert(base);
        Ok(())
    }

    /// Checks the host against DNS rebinding. IP addresses, which scrapers use, cannot be rebound.
    fn knows_host(&self, asked: &Url) -> bool {
        let Some(Host::Domain(name)) = asked.host() else { return true };
        name == "localhost"
            || self.public.as_ref().is_some_and(|public| public.domain() == Some(name))
            || self.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    fn is_own_origin(&self, headers: &HeaderMap, asked: &Url) -> bool {
        let is_own = |origin| self.public.iter().chain([asked]).any(|own| is_origin_of(own, origin));
        headers.get_all(ORIGIN).iter().all(is_own)
    }

    /// Behind a proxy, only `Origin` tells whether the browser came by the public address.
    fn base(&self, headers: &HeaderMap, asked: &Url) -> Base {
        let is_used = |public: &&Url| headers.get(ORIGIN).is_none_or(|origin| is_origin_of(public, origin));
        Base(self.public.as_ref().filter(is_used).unwrap_or(asked).as_str().trim_end_matches('/').to_owned())
    }
}

fn is_origin_of(url: &Url, origin: &HeaderValue) -> bool {
    origin.to_str().ok().and_then(|origin| Url::parse(origin).ok()).is_some_and(|it| it.origin() == url.origin())
}

/// `same-site` counts as elsewhere: it is any other port of this host.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}

fn is_link(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-dest").is_some_and(|destination| destination == "document")
}

/// Axum refuses a path, query or body that it cannot read in plain text.
async fn with_error_as_json(response: Response) -> Response {
    let status = response.status();
    let is_text = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !(status.is_client_error() && is_text) {
        return response;
    }
    let text = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    ApiError(status, String::from_utf8_lossy(&text).into_owned()).into_response()
}

pub(super) async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.admit_whole(request).await {
        Ok(request) => with_error_as_json(next.run(request).await).await,
        Err(fault) => fault.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
