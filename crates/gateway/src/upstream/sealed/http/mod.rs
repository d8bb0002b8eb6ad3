//! HTTP tools. The agent's arguments become parameters; the origin, the headers and the credential are added here.

mod egress;
mod redirect;
mod response;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::Client;
use toolgate_core::config::{Config, CredentialCarrier, Http};
use toolgate_core::http_tool::{HttpRequest, RequestTarget, Routes};
use toolgate_core::json::Raw;
use toolgate_core::redact::Redactor;
use url::Url;

use self::egress::EgressFilter;
pub(crate) use self::egress::is_public;
use super::credential::{ToolCredential, unusable};
use crate::http_client::{ClientOptions, Route};
use crate::upstream::fault::Fault;

const DEFAULT_MAX_RESPONSE: usize = 4 << 20;
const MAX_REDIRECTS: usize = 5;

/// The HTTP tools of one sealed server, with their client and credential.
pub(crate) struct HttpTools {
    /// Absent when the agent chooses the URL.
    base: Option<Url>,
    egress: EgressFilter,
    client: Client,
    pub routes: Arc<Routes>,
    headers: HeaderMap,
    credential: Option<(ToolCredential, CredentialCarrier)>,
    follows_redirects: bool,
    limit: usize,
    redactor: Redactor,
}

/// A credential as it is sent: in a header, or in the query.
enum SentCredential {
    Header(HeaderName, HeaderValue),
    Query(String, String),
}

impl HttpTools {
    pub(crate) fn new(name: &str, http: &Http, config: &Config) -> anyhow::Result<Self> {
        let base = http.url.as_ref().map(|url| base_url(&url.resolve()?)).transpose()?;
        let egress = EgressFilter::new(&http.allow_addresses);
        let mut credential = None;
        if let Some(settings) = &http.credential {
            let carrier = settings.carrier().map_err(anyhow::Error::msg)?;
            let source = ToolCredential::new(&settings.secret().context("`credential` has no source")?, config)?;
            sent_credential(&carrier, source.first.clone(), &config.redactor)?;
            credential = Some((source, carrier));
        }
        for (operation, reason) in &http.routes.skipped {
            tracing::warn!("servers.{name}: the operation `{operation}` is skipped: {reason}");
        }
        Ok(Self {
            client: build_client(base.as_ref(), http, &egress, config)?,
            routes: Arc::clone(&http.routes),
            headers: headers(http)?,
            follows_redirects: http.follow_redirects.unwrap_or(base.is_none()),
            limit: http.max_response.map_or(DEFAULT_MAX_RESPONSE, |size| size.0).min(config.limits.result.0),
            redactor: config.redactor.clone(),
            base,
            egress,
            credential,
        })
    }

    pub(crate) fn address(&self) -> Option<(&str, u16)> {
        self.base.as_ref().and_then(|base| base.host_str().zip(base.port_or_known_default()))
    }

    /// `began_sending` is set before the first request.
    pub(crate) async fn call(
        &self,
        request: HttpRequest,
        trace: Option<String>,
        began_sending: &AtomicBool,
    ) -> Result<Raw, Fault> {
        let HttpRequest { mut method, target, mut headers, body } = request;
        let (mut url, mut body) = (self.url_of(target)?, body.map(Bytes::from));
        // The caller may have written it, so it goes only to the operator's origin, and only in its proper form.
        let is_proper = |trace: &String| trace.len() == 55 && trace.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
        let trace = trace.filter(is_proper).filter(|_| self.base.is_some()).and_then(|trace| trace.parse().ok());
        if let Some(trace) = trace {
            headers.entry(HeaderName::from_static("traceparent")).or_insert(trace);
        }
        headers.extend(self.headers.clone());
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*;q=0.8"));
        let (sent_credential, _in_use) = match &self.credential {
            Some((source, carrier)) => {
                let (secret, in_use) = source.read().await?;
                (Some(sent_credential(carrier, secret, &self.redactor).map_err(|error| unusable(&error))?), in_use)
            }
            None => (None, None),
        };
        let mut redirects = 0;
        began_sending.store(true, Ordering::Relaxed);
        loop {
            let response = self.send(&method, &url, headers.clone(), body.clone(), sent_credential.as_ref()).await;
            let response = response.map_err(|fault| if redirects == 0 { fault } else { fault.after_sending() })?;
            let next = redirect::next(&method, &url, &response, self.follows_redirects);
            let Some((next_method, next_url)) = next.filter(|_| redirects < MAX_REDIRECTS) else {
                return response::result(self, response, &method).await;
            };
            if next_method != method {
                body = None;
                headers.remove(CONTENT_TYPE);
            }
            (method, url, redirects) = (next_method, next_url, redirects + 1);
        }
    }

    fn url_of(&self, target: RequestTarget) -> Result<Url, Fault> {
        let url = match (target, &self.base) {
            (RequestTarget::Below(rest), Some(base)) => {
                let (origin, folder) = (base.origin(), base.path().trim_end_matches('/'));
                let url = Url::parse(&format!("{}{rest}", base.as_str().trim_end_matches('/'))).ok();
                url.filter(|url| url.origin() == origin && url.path().starts_with(folder))
            }
            (RequestTarget::Anywhere(url), None) => Some(self.egress.check_literal(&url).map(|()| url)?),
            _ => None,
        };
        url.ok_or_else(|| Fault::failed("was not asked: the request would leave its `url`"))
    }

    async fn send(
        &self,
        method: &Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Bytes>,
        sent_credential: Option<&SentCredential>,
    ) -> Result<reqwest::Response, Fault> {
        let mut url = url.clone();
        match sent_credential {
            Some(SentCredential::Header(name, value)) => drop(headers.insert(name, value.clone())),
            // A redirect may have kept it.
            Some(SentCredential::Query(key, secret)) if !url.query_pairs().any(|(other, _)| other == *key) => {
                url.query_pairs_mut().append_pair(key, secret);
            }
            _ => {}
        }
        if body.is_none() && matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            // Some servers answer 411 without it.
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let request = self.client.request(method.clone(), url).headers(headers);
        Ok(if let Some(body) = body { request.body(body) } else { request }.send().await?)
    }
}

fn build_client(base: Option<&Url>, http: &Http, egress: &EgressFilter, config: &Config) -> anyhow::Result<Client> {
    let options = match base {
        // Node and Apache close an idle connection after five seconds, and a write should not meet one that is closing.
        Some(base) => ClientOptions {
            keep_idle: Some(Duration::from_secs(4)),
            ..ClientOptions::for_server(base, http.proxy.as_ref())?
        },
        None => {
            ClientOptions { route: Route::Resolver(Arc::new(egress.clone())), keep_idle: None, ..Default::default() }
        }
    };
    options.with_ca(http.ca.as_ref(), config)?.build()
}

fn base_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text.trim()).context("`http.url` is not a URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "`http.url` must start with http:// or https://");
    ensure!(url.username().is_empty() && url.password().is_none(), "a user and a password go under `credential`");
    ensure!(url.query().or(url.fragment()).is_none(), "`http.url` ends with its path: a key goes under `credential`");
    Ok(url)
}

fn headers(http: &Http) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
    for (name, value) in &http.headers {
        let value = hidden(value.resolve()?.trim());
        headers.insert(name.parse::<HeaderName>()?, value.with_context(|| format!("the header `{name}`"))?);
    }
    Ok(headers)
}

fn sent_credential(carrier: &CredentialCarrier, secret: String, redactor: &Redactor) -> anyhow::Result<SentCredential> {
    ensure!(!secret.contains(char::is_control), "the credential has more than one line, or a control character");
    // Redaction derives the encoded forms only of a longer secret.
    let is_short = secret.len() < 8;
    let hide_if_short = |form: String| {
        if is_short {
            redactor.register([form]);
        }
    };
    match carrier {
        CredentialCarrier::Header(name, before) => {
            ensure!(secret.is_ascii(), "the credential is sent in a header, and holds a character that is not ASCII");
            Ok(SentCredential::Header(name.clone(), hidden(&format!("{before}{secret}"))?))
        }
        CredentialCarrier::Query(key) => {
            hide_if_short(url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
            Ok(SentCredential::Query(key.clone(), secret))
        }
        CredentialCarrier::Basic(user) => {
            let pair = STANDARD.encode(format!("{}:{secret}", user.resolve()?));
            hide_if_short(pair.clone());
            Ok(SentCredential::Header(AUTHORIZATION, hidden(&format!("Basic {pair}"))?))
        }
    }
}

/// A value that no `Debug` shows, and that HTTP/2 keeps out of its compression tables.
fn hidden(text: &str) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().context("it holds a control character")?;
    value.set_sensitive(true);
    Ok(value)
}
