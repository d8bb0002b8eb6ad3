//! What a request must pass before it is handled: its host, its origin, its credential and the capacity.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use toolgate_core::call::Caller;
use toolgate_core::config::Config;
use url::{Origin, Url};

use super::Api;
use super::body::{self, ErrorFormat, RequestFault, closing};
use super::capacity::{CapacityKind, CapacityPermit};
use super::client_address::client_address;
use super::connections::ClientConnection;
use crate::identity::resource;

/// The sender of a request that passed the guard, with its address and its share of capacity.
#[derive(Clone)]
pub(crate) struct Requester {
    pub caller: Arc<Caller>,
    pub address: Option<SocketAddr>,
    /// Held until the answer is sent and work on the request ends, which may be after its connection has.
    pub permit: Arc<CapacityPermit>,
}

impl<S: Sync> FromRequestParts<S> for Requester {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.remove().ok_or(StatusCode::UNAUTHORIZED)
    }
}

/// The layer in front of every route that needs a credential. It hands the route a [`Requester`].
pub(crate) async fn guard(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Response {
    let Some(from) = request.extensions_mut().remove::<Arc<ClientConnection>>() else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let config = api.gate.config();
    let page = check_host(&config, api.on_loopback, request.headers()).and_then(|()| check_origin(&config, &request));
    let page = match page {
        Ok(page) => page,
        Err(fault) => return closing(fault.respond(ErrorFormat::of(request.uri()))),
    };
    let mut response = match page {
        Some(_) if request.method() == Method::OPTIONS => preflight(request.headers()),
        _ => match authenticate_and_reserve(&api, &config, &from, &mut request).await {
            Ok(requester) => {
                // A stream would otherwise keep a config that was replaced long ago.
                drop(config);
                let permit = requester.permit.clone();
                request.extensions_mut().insert(requester);
                let response = if body::is_large(&request) {
                    api.large_requests.clone().run(next.run(request).boxed()).await
                } else {
                    next.run(request).await
                };
                body::while_sending(response, permit)
            }
            Err(refusal) => *refusal,
        },
    };
    if let Some(origin) = page {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate");
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        headers.insert(header::VARY, HeaderValue::from_static("origin"));
    }
    response
}

async fn authenticate_and_reserve(
    api: &Api,
    config: &Config,
    from: &ClientConnection,
    request: &mut Request,
) -> Result<Requester, Box<Response>> {
    let protocol = ErrorFormat::of(request.uri());
    let mut caller = api.identify(request.headers()).await.map_err(|rejection| {
        let mut response = closing(RequestFault::new(rejection.status, rejection.message).respond(protocol));
        let (headers, path) = (request.headers(), request.uri().path());
        let challenge = rejection.challenge.map(|start| resource::challenge(start, config, headers, path));
        if let Some(challenge) = challenge.and_then(|challenge| HeaderValue::try_from(challenge).ok()) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    })?;
    // Inside a sandbox every connection comes from its own loopback.
    if api.confined.is_none() {
        let address = client_address(from.address.ip(), request.headers(), &config.trusted_proxies);
        Arc::make_mut(&mut caller).address = Some(address);
    }
    let permit = api.shares.permit_for(&caller);
    from.used_by(permit.agent);
    let room = match permit.take(CapacityKind::Requests, 1, &config.limits) {
        Ok(()) => body::receive(request, &permit, &config.limits).await,
        Err(over_capacity) => Err(over_capacity.into()),
    };
    if let Err(fault) = room {
        let keeps_connection = body::give_up(request);
        let response = fault.respond(protocol);
        return Err(Box::new(if keeps_connection { response } else { closing(response) }));
    }
    Ok(Requester { caller, address: Some(from.address), permit: Arc::new(permit) })
}

/// Stops a page whose own name has been pointed at the gateway's address (DNS rebinding).
fn check_host(config: &Config, on_loopback: bool, headers: &HeaderMap) -> Result<(), RequestFault> {
    // Such a page has no key, and a gateway on a network is reached under names that it cannot know.
    if !on_loopback && config.allowed_hosts.is_empty() && !(config.agents.is_empty() && config.issuers.is_empty()) {
        return Ok(());
    }
    let sent = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = sent.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(sent, |(name, _)| name);
    if matches!(name, "127.0.0.1" | "localhost") {
        return Ok(());
    }
    let is_allowed = |host: Authority| {
        let is_public = |url: Url| url.host_str().is_some_and(|name| name.eq_ignore_ascii_case(host.host()));
        is_loopback(host.host())
            || config.allowed_hosts.iter().any(|allowed| host_matches(allowed, &host))
            || resource::public_url(config).ok().flatten().is_some_and(is_public)
    };
    if !sent.contains('@') && sent.parse().is_ok_and(is_allowed) {
        return Ok(());
    }
    let message = format!("the host `{}` is not in `allowed_hosts`", config.redactor.excerpt(sent));
    Err(RequestFault::new(StatusCode::FORBIDDEN, message))
}

/// An entry without a port stands for every port, and `*.example.com` for every name below that one.
fn host_matches(allowed: &str, host: &Authority) -> bool {
    let allowed = allowed.to_ascii_lowercase();
    [host.as_str(), host.host()].map(str::to_ascii_lowercase).iter().any(|name| match allowed.strip_prefix('*') {
        Some(ending) if ending.is_empty() || ending.starts_with('.') => name.ends_with(ending),
        _ => *name == allowed,
    })
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Gives the origin if its pages may read our answers.
fn check_origin(config: &Config, request: &Request) -> Result<Option<HeaderValue>, RequestFault> {
    let Some(sent) = request.headers().get(header::ORIGIN) else { return Ok(None) };
    let text = sent.to_str().unwrap_or_default();
    let origin = Url::parse(text).ok().map(|url| url.origin());
    let is_listed = |allowed: &String| Url::parse(allowed).is_ok_and(|url| Some(url.origin()) == origin);
    // Browser extensions and desktop shells have schemes whose origins compare as text.
    if text != "null" && config.allowed_origins.iter().any(|allowed| allowed == text || is_listed(allowed)) {
        return Ok(Some(sent.clone()));
    }
    // Some clients that are no browser send a loopback origin. A page there can send JSON only after a preflight,
    // which we do not grant, but it can send a form without asking.
    let is_local = matches!(&origin, Some(Origin::Tuple(_, host, _)) if is_loopback(&host.to_string()));
    let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    let is_json = kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json"));
    if is_local && (is_json || matches!(*request.method(), Method::GET | Method::DELETE)) {
        return Ok(None);
    }
    let message = format!("the origin `{}` is not in `allowed_origins`", config.redactor.excerpt(text));
    Err(RequestFault::new(StatusCode::FORBIDDEN, message))
}

fn preflight(asked: &HeaderMap) -> Response {
    let granted =
        [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"), (header::ACCESS_CONTROL_MAX_AGE, "600")];
    let mut response = (StatusCode::NO_CONTENT, granted).into_response();
    // The `Mcp-Param-*` names differ from tool to tool, so no fixed list would do.
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_is_served_only_on_a_network_with_keys_and_no_list() {
        let serves = |on_loopback, config: &str| {
            let config = Config::parse(config, "toolgate.yaml".as_ref()).unwrap();
            let headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static("gate.internal:8420"))]);
            check_host(&config, on_loopback, &headers).is_ok()
        };
        let keys = "agents: { one: { key: key-of-agent-one } }";
        assert!(serves(false, keys));
        assert!(!serves(true, keys));
        assert!(!serves(false, "mode: enforce"));
        assert!(!serves(false, &format!("{keys}\nallowed_hosts: [other.internal]")));
    }
}
