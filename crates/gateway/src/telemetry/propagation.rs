//! W3C trace context, from a caller's `_meta` or headers to an upstream's `_meta`.

use std::collections::HashMap;

use http::{HeaderMap, HeaderName};
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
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
    extract(meta.string(PARENT).filter(|parent| parent.len() <= MAX_BYTES)?, meta.string(STATE), redactor)
}

pub(super) fn from_headers(headers: &HeaderMap, redactor: &Redactor) -> Option<SpanContext> {
    extract(header(headers, &PARENT_HEADER)?, header(headers, &STATE_HEADER), redactor)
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

/// The context that a `traceparent` and a `tracestate` describe.
fn extract(parent: String, state: Option<String>, redactor: &Redactor) -> Option<SpanContext> {
    let mut carrier = HashMap::from([(PARENT.to_owned(), parent)]);
    if let Some(state) = state.filter(|state| state.len() <= MAX_BYTES && is_clean(state, redactor)) {
        carrier.insert(STATE.to_owned(), state);
    }
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}
