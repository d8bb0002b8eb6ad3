//! One request to the gateway.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use bytes::{Bytes, BytesMut};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use toolgate_core::call::CallId;
use toolgate_core::json::{Object, Raw};
use toolgate_core::text::{excerpt, visible};
use url::Url;

use crate::http_client::{ClientOptions, is_loopback};
use crate::identity::project::{OTHER_PROJECT, ProjectId};
use crate::identity::tls;
use crate::pipeline::HoldNotice;

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The type of an answer whose first line says that the call waits for a person.
pub(crate) const JSON_LINES: &str = "application/jsonl";

/// What the harness is to do with a call. The text is the reason.
pub enum HookDecision {
    Allow,
    Ask(String),
    Deny(String),
}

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

    /// `on_hold` is called as soon as the call begins to wait for a person.
    pub fn decide(&self, request: Object, on_hold: impl FnOnce(HoldNotice)) -> anyhow::Result<HookDecision> {
        let answer = self.send(&request.with("wants_notice", Raw::of(&true)).into(), on_hold)?;
        if answer.is_true("decision") {
            return Ok(HookDecision::Allow);
        }
        let context = answer.object("context").unwrap_or_default();
        let message = context.string("message").context("the gateway's answer holds no decision")?;
        let reason = match context.string("call").and_then(|call| call.parse::<CallId>().ok()) {
            Some(call) => call.after(&message),
            None => message,
        };
        Ok(if context.is_true("prompt") {
            HookDecision::Ask(format!("toolgate: {}", visible(&reason)))
        } else {
            HookDecision::Deny(reason)
        })
    }

    pub fn report(&self, request: &Raw) -> anyhow::Result<()> {
        self.send(request, drop).map(drop)
    }

    fn send(&self, body: &Raw, on_hold: impl FnOnce(HoldNotice)) -> anyhow::Result<Object> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(self.exchange(body.bytes().clone(), on_hold));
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

    async fn exchange(&self, body: Bytes, on_hold: impl FnOnce(HoldNotice)) -> anyhow::Result<(StatusCode, Bytes)> {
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
        let has_notice = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == JSON_LINES);
        let mut on_hold = has_notice.then_some(on_hold);
        let (mut body, mut answer) = (Limited::new(reqwest::Body::from(response), MAX_ANSWER_BYTES), BytesMut::new());
        while let Some(frame) = body.frame().await {
            answer.extend_from_slice(&frame.map_err(anyhow::Error::from_boxed)?.into_data().unwrap_or_default());
            if let Some(end) = answer.iter().position(|byte| *byte == b'\n')
                && let Some(on_hold) = on_hold.take()
                && let Some(notice) = notice_in(answer.split_to(end).freeze())
            {
                on_hold(notice);
            }
        }
        Ok((status, answer.freeze()))
    }
}

fn notice_in(line: Bytes) -> Option<HoldNotice> {
    Raw::parse(line, 64).ok()?.to_object().ok()?.get("held")?.decode().ok()
}
