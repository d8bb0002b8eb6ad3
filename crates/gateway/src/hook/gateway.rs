//! One request to the gateway.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use toolgate_core::call::CallId;
use toolgate_core::json::{Object, Raw};
use toolgate_core::text::excerpt;
use url::Url;

use crate::http_client::{ClientOptions, is_loopback};
use crate::identity::project::{OTHER_PROJECT, ProjectId};
use crate::identity::tls;

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The address and credential with which a hook reaches the gateway.
pub struct GatewayClient {
    pub url: Url,
    /// The state folder, whose certificate is then the only one trusted.
    pub state: Option<PathBuf>,
    pub project: ProjectId,
    pub key: Option<String>,
}

impl GatewayClient {
    pub fn is_local(&self) -> bool {
        is_loopback(&self.url)
    }

    /// Gives the reason, if the gateway refuses the call.
    pub fn decide(&self, request: &Raw) -> anyhow::Result<Option<String>> {
        let answer = self.send(request)?;
        if answer.is_true("decision") {
            return Ok(None);
        }
        let context = answer.object("context").unwrap_or_default();
        let message = context.string("message").context("the gateway's answer holds no decision")?;
        Ok(Some(match context.string("call").and_then(|call| call.parse::<CallId>().ok()) {
            Some(call) => call.after(&message),
            None => message,
        }))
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
        let mut url = self.url.clone();
        url.set_path(&format!("{base}/v1/hook"));
        url.set_query(None);
        let mut headers = self.project.headers();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = &self.key {
            let mut bearer = HeaderValue::try_from(format!("Bearer {key}")).context("the key cannot go in a header")?;
            bearer.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, bearer);
        }
        let mut options = ClientOptions::for_url(&url);
        if let Some(state) = &self.state {
            options.roots = tls::trust_own_gateway(state, tls::ListenerKind::Agents)?;
        }
        let request = options.build()?.post(url).headers(headers).body(body);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let answer = Limited::new(reqwest::Body::from(response), MAX_ANSWER_BYTES).collect().await;
        Ok((status, answer.map_err(anyhow::Error::from_boxed)?.to_bytes()))
    }
}
