//! HTTP servers: trust, proxies, headers and credentials. Requests go only to the configured origin.

mod body;
mod old_sse;
mod plain;
mod streamable;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use body::read_body;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::proxy::matcher::Matcher;
pub use old_sse::OldSse;
use reqwest::{Certificate, Client, Proxy, redirect};
pub use streamable::Streamable;
use toolgate_core::call::Caller;
use toolgate_core::config::{Config, Server, Text};
use url::Url;

use self::plain::Plain;
use super::decompress::decompressed;
use super::fault::Fault;
use super::oauth::{AccessToken, Tokens};
use crate::identity::oidc::is_loopback;

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for the headers that every request adds to the operator's.
const OWN_HEADERS: usize = 8;

type Response = http::Response<reqwest::Body>;

pub struct Remote {
    pub url: Url,
    pub client: Client,
    plain: Option<Plain>,
    pub headers: HeaderMap,
    forward: Vec<HeaderName>,
    pub tokens: Option<Arc<Tokens>>,
}

impl Remote {
    pub fn new(name: &str, server: &Server, config: &Config) -> anyhow::Result<Self> {
        let url = server.url.as_ref().context("it has no `url`")?.resolve()?;
        let url = Url::parse(&url).context("`url` is not a URL")?;
        anyhow::ensure!(matches!(url.scheme(), "http" | "https"), "`url` must start with http:// or https://");

        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION"))));
        // Without this header, HTTP lets a server choose any coding.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        for (header, value) in &server.headers {
            let value = HeaderValue::from_str(value.resolve()?.trim());
            let mut value = value.with_context(|| format!("the header `{header}` holds a control character"))?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(header).with_context(|| format!("header `{header}`"))?, value);
        }
        // What the operator has set is not the caller's to change.
        let is_set = |name: &HeaderName| server.headers.keys().any(|set| name == set.as_str());
        let forward = server.forward_headers.iter().map(|header| header.name().clone()).filter(|name| !is_set(name));

        let (client, is_direct) = client(&url, server, config)?;
        let plain = Plain::new(&url).filter(|_| is_direct && server.auth.is_none());
        let tokens = server.auth.map(|_| Tokens::new(name, &server.oauth, &url, &client, &headers)).transpose()?;
        Ok(Self { url, client, plain, headers, forward: forward.collect(), tokens: tokens.map(Arc::new) })
    }

    /// The caller's headers that go upstream.
    pub fn forwarded(&self, theirs: &HeaderMap) -> HeaderMap {
        let mut passed = HeaderMap::new();
        for name in &self.forward {
            // A client may be set up to send its key under a second name.
            for value in theirs.get_all(name).iter().filter(|value| !holds_credential(value, theirs)) {
                passed.append(name, value.clone());
            }
        }
        passed
    }

    /// The user whose own sign-in a call is made with.
    pub async fn account_of(&self, caller: &Caller) -> Result<Option<String>, Fault> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        Box::pin(tokens.account_of(caller)).await
    }
}

fn holds_credential(value: &HeaderValue, headers: &HeaderMap) -> bool {
    let credential = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_whitespace().last());
    credential.is_some_and(|credential| String::from_utf8_lossy(value.as_bytes()).contains(credential))
}

/// The client, and whether it uses no proxy.
fn client(url: &Url, server: &Server, config: &Config) -> anyhow::Result<(Client, bool)> {
    let mut builder =
        Client::builder().connect_timeout(CONNECT_TIMEOUT).retry(reqwest::retry::never()).referer(false).redirect(
            redirect::Policy::custom(|attempt| {
                let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
                let follows = stays && keeps_method(attempt.status()) && attempt.previous().len() <= 5;
                if follows { attempt.follow() } else { attempt.stop() }
            }),
        );
    let mut is_direct = false;
    builder = match server.proxy.as_ref().map(Text::resolve).transpose()?.as_deref() {
        Some(proxy) if proxy != "none" => builder.proxy(Proxy::all(proxy).ok().context("`proxy` is not a URL")?),
        // Signing in may need a proxy for other addresses than the server's own.
        None if !is_loopback(url) && (server.auth.is_some() || has_system_proxy(url)) => builder,
        _ => {
            is_direct = true;
            builder.no_proxy()
        }
    };
    if let Some(file) = &server.ca {
        let file = config.base.join(file.resolve()?);
        let pem = std::fs::read(&file).with_context(|| format!("cannot read `ca` from {}", file.display()))?;
        let authorities = Certificate::from_pem_bundle(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem));
        let authorities = authorities.ok().filter(|authorities| !authorities.is_empty());
        builder = builder
            .tls_certs_merge(authorities.with_context(|| format!("{} holds no PEM certificate", file.display()))?);
    } else if is_direct && url.scheme() == "http" && server.auth.is_none() {
        // No TLS will be spoken, so the system's authorities need not be loaded, or exist.
        builder = builder.tls_certs_only([]);
    }
    Ok((builder.build()?, is_direct))
}

/// The other redirects turn a POST into a GET.
fn keeps_method(redirect: StatusCode) -> bool {
    matches!(redirect.as_u16(), 307 | 308)
}

fn has_system_proxy(url: &Url) -> bool {
    url.as_str().parse().map_or(true, |uri| Matcher::from_system().intercept(&uri).is_some())
}

/// The way to a server, as one account.
pub struct Link {
    remote: Arc<Remote>,
    account: Option<String>,
}

impl Link {
    pub fn new(remote: &Arc<Remote>, account: Option<String>) -> Self {
        Self { remote: Arc::clone(remote), account }
    }

    /// The operator's headers, and then `more`.
    fn headers(&self, more: &HeaderMap) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.remote.headers.len() + OWN_HEADERS);
        for (name, value) in &self.remote.headers {
            headers.insert(name, value.clone());
        }
        if !more.is_empty() {
            headers.extend(more.clone());
        }
        headers
    }

    /// Sends a request, whose headers `headers` makes. Redirects that were not followed, and refused credentials, are faults.
    async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: impl Fn() -> HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Fault> {
        let response = match self.remote.plain.as_ref().filter(|_| *url == self.remote.url) {
            Some(plain) => {
                let response = plain.send(method.clone(), headers(), body.clone()).await?;
                match moved_within_origin(url, &response) {
                    Some(moved) => Box::pin(self.send_fully(method, &moved, headers(), body)).await?,
                    None => response,
                }
            }
            None => Box::pin(self.send_fully(method, url, headers(), body)).await?,
        };
        let status = response.status();
        let advice = match (status.as_u16(), &self.remote.tokens) {
            (300..=399, _) => {
                "toolgate follows only 307 and 308, within one origin, so set `url` to where it leads".into()
            }
            (401 | 403, Some(tokens)) => tokens.advice(self.account.as_deref(), response.headers()),
            (401, None) => "it needs credentials in `headers`, or `auth: oauth`".into(),
            _ => return Ok(decompressed(response)),
        };
        Err(Fault::Failed(format!("{}; {advice}", Fault::Status(status))))
    }

    /// With TLS, proxies, redirects and tokens.
    async fn send_fully(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Fault> {
        let request = |headers| {
            let request = self.remote.client.request(method.clone(), url.clone()).headers(headers);
            if let Some(body) = body.clone() { request.body(body) } else { request }
        };
        let Some(tokens) = &self.remote.tokens else { return Ok(request(headers).send().await?.into()) };
        let account = self.account.as_deref();
        let token = Box::pin(tokens.access(account, None)).await.map_err(|fault| Fault::NotSent(fault.to_string()))?;
        let response = request(headers.clone()).bearer_auth(&token.value).send().await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(keeping_redacted(response, token));
        }
        // A challenge says that the request was not taken, so answering it repeats nothing.
        let token = Box::pin(tokens.access(account, Some(token.value))).await?;
        let response = request(headers).bearer_auth(&token.value).send().await?;
        Ok(keeping_redacted(response, token))
    }
}

/// A stream may outlast many renewals, and still repeat the token that it was opened with.
fn keeping_redacted(response: reqwest::Response, token: AccessToken) -> Response {
    Response::from(response).map(|body| {
        reqwest::Body::wrap(body.map_frame(move |frame| {
            let _in_use = &token;
            frame
        }))
    })
}

fn moved_within_origin(url: &Url, response: &Response) -> Option<Url> {
    let location = keeps_method(response.status()).then(|| response.headers().get(LOCATION))??;
    url.join(location.to_str().ok()?).ok().filter(|moved| moved.origin() == url.origin())
}
