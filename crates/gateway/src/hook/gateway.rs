//! One request to the gateway. A hook starts for every tool call, so plain HTTP on loopback sets up no TLS.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use toolgate_core::json::{Object, Raw};
use toolgate_core::text::excerpt;
use url::{Host, Position, Url};

use crate::identity::project::{OTHER_PROJECT, ProjectId};
use crate::identity::tls;

const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct Gateway {
    pub url: Url,
    /// The state folder, whose certificate is then the only one trusted.
    pub state: Option<PathBuf>,
    pub project: ProjectId,
    pub key: Option<String>,
}

impl Gateway {
    pub fn is_local(&self) -> bool {
        match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    /// Gives the reason, if the gateway refuses the call.
    pub fn decide(&self, request: &Raw) -> anyhow::Result<Option<String>> {
        let answer = self.send(request)?;
        if answer.is_true("decision") {
            return Ok(None);
        }
        let message = answer.object("context").and_then(|context| context.string("message"));
        message.map(Some).context("the gateway's answer holds no decision")
    }

    pub fn send(&self, body: &Raw) -> anyhow::Result<Object> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(self.exchange(body.bytes().clone()));
        runtime.shutdown_background();
        let address = self.url.origin().ascii_serialization();
        let (status, text) = answer.with_context(|| format!("the gateway at {address} cannot be reached"))?;
        ensure!(status != StatusCode::MISDIRECTED_REQUEST, "{address}: {OTHER_PROJECT}");
        let answer = Raw::parse(text, 64).and_then(|answer| answer.to_object()).ok();
        if status != StatusCode::OK {
            let message = answer.and_then(|answer| answer.string("message")).unwrap_or_default();
            let hint =
                if status == StatusCode::UNAUTHORIZED { " The hook reads its key from TOOLGATE_KEY." } else { "" };
            bail!("the gateway answered {status}: {}{hint}", excerpt(&message));
        }
        answer.context("the gateway's answer is not a JSON object")
    }

    async fn exchange(&self, body: Bytes) -> anyhow::Result<(StatusCode, Bytes)> {
        // People also give the URL that they would give an MCP client.
        let base = self.url.path().split("/mcp").next().unwrap_or_default().trim_end_matches('/');
        let path = format!("{base}/v1/hook");
        let mut request = Request::post(&path).header(header::CONTENT_TYPE, "application/json");
        if let Some(headers) = request.headers_mut() {
            headers.extend(self.project.headers());
        }
        if let Some(key) = &self.key {
            let mut bearer = HeaderValue::try_from(format!("Bearer {key}")).context("the key cannot go in a header")?;
            bearer.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, bearer);
        }
        if self.url.scheme() == "http" && self.is_local() {
            let stream = tokio::net::TcpStream::connect(&*self.url.socket_addrs(|| None)?).await?;
            stream.set_nodelay(true)?;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let request = request.header(header::HOST, &self.url[Position::BeforeHost..Position::AfterPort]);
            return collect(sender.send_request(request.body(Full::new(body))?).await?).await;
        }
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if self.is_local() {
            client = client.no_proxy();
        }
        if let Some(state) = &self.state {
            client = tls::trust_own_gateway(client, state, tls::Side::Agents)?;
        } else if self.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let request = request.uri(self.url.join(&path)?.as_str()).body(body)?;
        let response = client.build()?.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
        collect(http::Response::<reqwest::Body>::from(response)).await
    }
}

async fn collect<B>(response: http::Response<B>) -> anyhow::Result<(StatusCode, Bytes)>
where
    B: hyper::body::Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
{
    let (parts, body) = response.into_parts();
    let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
    Ok((parts.status, body.to_bytes()))
}
