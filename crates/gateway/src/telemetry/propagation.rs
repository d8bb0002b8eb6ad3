//! W3C trace context, from a caller's `_meta` or headers to an upstream's `_meta`.

use http::{HeaderMap, HeaderName};
use opentelemetry::Context;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
const BAGGAGE: &str = "baggage";
static PARENT_HEADER: HeaderName = HeaderName::from_static(PARENT);
static STATE_HEADER: HeaderName = HeaderName::from_static(STATE);
static BAGGAGE_HEADER: HeaderName = HeaderName::from_static(BAGGAGE);
/// The size up to which W3C asks that baggage be passed on.
const MAX_BYTES: usize = 8192;

pub(super) fn from_meta(meta: &Object, redactor: &Redactor) -> Option<SpanContext> {
    TraceCarrier { parent: meta.string(PARENT)?, state: meta.string(STATE) }.context(redactor)
}

pub(super) fn from_headers(headers: &HeaderMap, redactor: &Redactor) -> Option<SpanContext> {
    TraceCarrier { parent: header(headers, &PARENT_HEADER)?, state: header(headers, &STATE_HEADER) }.context(redactor)
}

pub(super) fn baggage(headers: &HeaderMap, redactor: &Redactor) -> Option<Raw> {
    header(headers, &BAGGAGE_HEADER).filter(|baggage| is_clean(baggage, redactor)).map(|baggage| Raw::of(&baggage))
}

/// These lists go on to servers and to the collector, and no rule judges them.
fn is_clean(list: &str, redactor: &Redactor) -> bool {
    redactor.text(list) == list
}

/// A list may be spread over several headers.
fn header(headers: &HeaderMap, name: &HeaderName) -> Option<String> {
    headers.get(name)?;
    let parts: Vec<&str> = headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect();
    Some(parts.join(",")).filter(|list| (1..=MAX_BYTES).contains(&list.len()))
}

/// Makes `span` the parent of what the upstream does. Baggage that `meta` has already stays.
pub(super) fn inject(meta: &mut Object, span: &SpanContext, baggage: Option<&Raw>) {
    let parent = format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), u8::from(span.is_sampled()));
    let is_same_trace = meta.string(PARENT).is_some_and(|old| old.get(..36) == parent.get(..36));
    meta.set(PARENT, Raw::of(&parent));
    if !is_same_trace {
        match span.trace_state().header() {
            state if state.is_empty() => drop(meta.remove(STATE)),
            state => meta.set(STATE, Raw::of(&state)),
        }
    }
    if let Some(baggage) = baggage.filter(|_| meta.get(BAGGAGE).is_none()) {
        meta.set(BAGGAGE, baggage.clone());
    }
}

/// A `traceparent` and a `tracestate`, in the form that OpenTelemetry's propagator reads.
struct TraceCarrier {
    parent: String,
    state: Option<String>,
}

impl TraceCarrier {
    fn context(mut self, redactor: &Redactor) -> Option<SpanContext> {
        self.state = self.state.filter(|state| state.len() <= MAX_BYTES && is_clean(state, redactor));
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &self);
        Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
    }
}

impl Extractor for TraceCarrier {
    fn get(&self, key: &str) -> Option<&str> {
        let value = match key {
            PARENT => Some(self.parent.as_str()),
            STATE => self.state.as_deref(),
            _ => None,
        };
        value.filter(|value| value.len() <= MAX_BYTES)
    }

    fn keys(&self) -> Vec<&str> {
        vec![PARENT, STATE]
    }
}
