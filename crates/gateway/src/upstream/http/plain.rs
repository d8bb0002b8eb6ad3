//! Requests to a server on plain HTTP with no proxy between, such as a sidecar.
//!
//! Such a server is near enough for the layers of a full client to be a sixth of what a call costs.

use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use url::{Position, Url};

use super::{CONNECT_TIMEOUT, Response};
use crate::upstream::fault::{Fault, quoted};

const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub struct Plain {
    client: Client<HttpConnector, Full<Bytes>>,
    uri: Uri,
    host: HeaderValue,
}

impl Plain {
    /// `None` for a URL that needs TLS or holds credentials.
    pub fn new(url: &Url) -> Option<Self> {
        if url.scheme() != "http" || !url.username().is_empty() || url.password().is_some() {
            return None;
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        connector.set_keepalive(Some(KEEP_ALIVE));
        connector.set_keepalive_interval(Some(KEEP_ALIVE));
        connector.set_keepalive_retries(Some(3));
        Some(Self {
            client: Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector),
            uri: url[..Position::AfterQuery].parse().ok()?,
            host: url.authority().parse().ok()?,
        })
    }

    pub async fn send(&self, method: Method, mut headers: HeaderMap, body: Option<Bytes>) -> Result<Response, Fault> {
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        let mut request = Request::new(Full::new(body.unwrap_or_default()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, self.uri.clone(), headers);
        let response = self.client.request(request).await.map_err(|error| {
            Fault::of_http(error.is_connect(), &quoted(&anyhow::Error::new(error).root_cause().to_string()))
        })?;
        Ok(response.map(reqwest::Body::wrap))
    }
}
