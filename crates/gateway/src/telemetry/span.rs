//! Spans by OpenTelemetry's MCP conventions: one for each request, and one for its trip upstream.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use http::HeaderMap;
use opentelemetry::trace::{SpanContext, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracerProvider;
use parking_lot::Mutex;
use toolgate_core::call::{Call, CallTarget, TraceIds};
use toolgate_core::digest;
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;
use tracing::Dispatch;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

use super::metrics::{self, ExchangeSide};
use super::{labels, log_record, propagation};

const MAX_NAME_BYTES: usize = 256;
const MAX_ATTRIBUTES: usize = 11;
const MAX_URI_BYTES: usize = 1024;
/// These say that the request was wrong, which is no failure of the server's.
const CALLERS_FAULTS: &[&str] = &["-32700", "-32600", "-32601", "-32602", "-32002"];

/// Spans have a subscriber of their own, so the log level cannot switch them off and no log line gets into one.
static SUBSCRIBER: OnceLock<Dispatch> = OnceLock::new();

pub(super) fn export_to(provider: &SdkTracerProvider) {
    let layer = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer_with_scope(log_record::scope()))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_context_activation(false);
    let only_ours = Targets::new().with_target(module_path!(), LevelFilter::INFO);
    SUBSCRIBER.get_or_init(|| Dispatch::new(tracing_subscriber::registry().with(layer).with(only_ours)));
}

/// The facts about an arriving request that go into its span.
#[derive(Default)]
pub(crate) struct InboundRequest<'a> {
    pub method: &'a str,
    pub target: Option<&'a CallTarget>,
    pub request_id: Option<&'a Raw>,
    /// `None` for a call that did not come over MCP.
    pub revision: Option<&'a str>,
    pub session: Option<&'a str>,
    pub meta: Option<&'a Object>,
    pub headers: Option<&'a HeaderMap>,
    pub client: Option<SocketAddr>,
}

impl<'a> InboundRequest<'a> {
    /// A request of which only its call is known.
    pub(crate) fn of(call: &'a Call) -> Self {
        Self { method: call.method(), target: Some(call.target()), ..Self::default() }
    }
}

/// One operation, timed and perhaps traced. One that is dropped before `end` was cancelled.
pub struct Span {
    operation: Arc<Operation>,
    side: ExchangeSide,
    /// This span's own, or the caller's when spans are not exported.
    context: Option<SpanContext>,
    running: Mutex<Option<(Instant, tracing::Span)>>,
}

/// The method, target and baggage that a request's two spans share.
struct Operation {
    method: &'static str,
    /// Redacted and cut.
    target: CallTarget,
    baggage: Option<Raw>,
    redactor: Redactor,
}

impl Span {
    pub(crate) fn inbound(redactor: &Redactor, request: InboundRequest) -> Self {
        let operation = Arc::new(Operation {
            method: match request.target {
                Some(CallTarget::Tool(_)) => "tools/call",
                _ => labels::method(request.method),
            },
            target: match request.target {
                Some(CallTarget::Tool(name)) => CallTarget::Tool(redactor.prefix(name, MAX_NAME_BYTES)),
                Some(CallTarget::Prompt(name)) => CallTarget::Prompt(redactor.prefix(name, MAX_NAME_BYTES)),
                Some(CallTarget::Resource(uri)) => CallTarget::Resource(redactor.prefix(uri, MAX_URI_BYTES)),
                Some(CallTarget::Unknown) | None => CallTarget::Unknown,
            },
            baggage: request.headers.and_then(|headers| propagation::baggage(headers, redactor)),
            redactor: redactor.clone(),
        });
        let from_headers = request.headers.and_then(|headers| propagation::from_headers(headers, redactor));
        let (parent, link) = match request.meta.and_then(|meta| propagation::from_meta(meta, redactor)) {
            Some(parent) => (Some(parent), from_headers),
            None => (from_headers, None),
        };
        Self::start(operation.clone(), ExchangeSide::Server, parent, |attributes| {
            let span = match (&operation.target, request.revision) {
                (CallTarget::Tool(name), None) => {
                    operation.trace(&format!("execute_tool {name}"), "internal", attributes)
                }
                _ => operation.trace_mcp("server", attributes),
            };
            describe_request(&request, attributes, redactor);
            link.into_iter().for_each(|link| span.add_link(link));
            span
        })
    }

    /// The span of forwarding this request. A server with no address is a child on a pipe.
    pub(crate) fn outbound(&self, server: &str, address: Option<(&str, u16)>) -> Self {
        Self::start(self.operation.clone(), ExchangeSide::Client, self.context.clone(), |attributes| {
            let span = self.operation.trace_mcp("client", attributes);
            attributes.push(KeyValue::new("toolgate.server", self.operation.redactor.prefix(server, MAX_NAME_BYTES)));
            attributes.push(KeyValue::new("network.transport", if address.is_some() { "tcp" } else { "pipe" }));
            if let Some((host, port)) = address {
                attributes.push(KeyValue::new("network.protocol.name", "http"));
                attributes.push(KeyValue::new("server.address", host.to_owned()));
                attributes.push(KeyValue::new("server.port", i64::from(port)));
            }
            span
        })
    }

    /// Attributes are set together, since each visit to a `tracing` span has to look it up.
    fn start(
        operation: Arc<Operation>,
        side: ExchangeSide,
        parent: Option<SpanContext>,
        trace: impl FnOnce(&mut Vec<KeyValue>) -> tracing::Span,
    ) -> Self {
        let (span, context) = match SUBSCRIBER.get() {
            None => (tracing::Span::none(), parent),
            Some(subscriber) => {
                let mut attributes = Vec::with_capacity(MAX_ATTRIBUTES);
                let span = tracing::dispatcher::with_default(subscriber, || trace(&mut attributes));
                if let Some(parent) = parent {
                    let _ = span.set_parent(Context::new().with_remote_span_context(parent));
                }
                let started = span.context();
                started.span().set_attributes(attributes);
                (span, Some(started.span().span_context().clone()).filter(SpanContext::is_valid))
            }
        };
        Self { operation, side, context, running: Mutex::new(Some((Instant::now(), span))) }
    }

    pub fn ids(&self) -> Option<TraceIds> {
        let context = self.context.as_ref()?;
        let (trace, span) = (context.trace_id().to_bytes(), context.span_id().to_bytes());
        Some(TraceIds { trace_id: digest::to_hex(&trace), span_id: digest::to_hex(&span) })
    }

    /// Puts this span's context into a request's `_meta`.
    pub(crate) fn inject(&self, meta: &mut Object) {
        // With no span of ours in between, what the caller wrote goes on as it is.
        let is_callers = SUBSCRIBER.get().is_none() && propagation::from_meta(meta, &self.operation.redactor).is_some();
        if let Some(context) = self.context.as_ref().filter(|_| !is_callers) {
            propagation::inject(meta, context, self.operation.baggage.as_ref());
        }
    }

    /// `error_type` is a JSON-RPC code, `tool_error`, or a refusal's code. Only the first call counts.
    pub fn end(&self, error_type: Option<&str>) {
        let Some((started, span)) = self.running.lock().take() else { return };
        if let Some(kind) = error_type {
            if kind.parse::<i64>().is_ok() {
                span.set_attribute("rpc.response.status_code", kind.to_owned());
            }
            if self.side == ExchangeSide::Client || !CALLERS_FAULTS.contains(&kind) {
                span.set_status(Status::error(""));
            }
            span.set_attribute("error.type", self.operation.redactor.prefix(kind, MAX_NAME_BYTES));
        }
        let tool = if let CallTarget::Tool(name) = &self.operation.target { Some(name.as_str()) } else { None };
        metrics::operation_ended(self.side, started.elapsed(), self.operation.method, tool, error_type);
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.end(Some("cancelled"));
    }
}

impl Operation {
    fn trace_mcp(&self, kind: &'static str, attributes: &mut Vec<KeyValue>) -> tracing::Span {
        attributes.push(KeyValue::new("mcp.method.name", self.method));
        if let CallTarget::Tool(name) | CallTarget::Prompt(name) = &self.target {
            return self.trace(&[self.method, name].join(" "), kind, attributes);
        }
        self.trace(self.method, kind, attributes)
    }

    fn trace(&self, name: &str, kind: &'static str, attributes: &mut Vec<KeyValue>) -> tracing::Span {
        match &self.target {
            CallTarget::Tool(name) => {
                attributes.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
                attributes.push(KeyValue::new("gen_ai.tool.name", name.clone()));
            }
            CallTarget::Prompt(name) => attributes.push(KeyValue::new("gen_ai.prompt.name", name.clone())),
            CallTarget::Resource(uri) => attributes.push(KeyValue::new("mcp.resource.uri", uri.clone())),
            CallTarget::Unknown => {}
        }
        tracing::info_span!(parent: None, "operation", otel.name = name, otel.kind = kind)
    }
}

fn describe_request(request: &InboundRequest, attributes: &mut Vec<KeyValue>, redactor: &Redactor) {
    attributes.extend([KeyValue::new("network.transport", "tcp"), KeyValue::new("network.protocol.name", "http")]);
    let id = request.request_id.filter(|id| !id.is_null()).map(|id| id.text().unwrap_or_else(|| id.as_str().into()));
    let is_unknown = !request.method.is_empty() && labels::method(request.method) == labels::OTHER;
    let given = [
        ("jsonrpc.request.id", id.as_deref()),
        ("mcp.protocol.version", request.revision),
        ("mcp.session.id", request.session),
        ("toolgate.method", is_unknown.then_some(request.method)),
    ];
    for (key, value) in given {
        attributes.extend(value.map(|value| KeyValue::new(key, redactor.prefix(value, MAX_NAME_BYTES))));
    }
    if let Some(client) = request.client {
        attributes.push(KeyValue::new("client.address", client.ip().to_string()));
        attributes.push(KeyValue::new("client.port", i64::from(client.port())));
    }
}
