//! What is counted and timed. Until telemetry starts, these functions do nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use toolgate_core::call::{Code, Decided, Decision, DecisionKind, Event, EventDetail, Executed, Outcome, Requested};
use toolgate_store::Store;

use super::{labels, log_record};

/// From the MCP conventions.
const BUCKETS: [f64; 14] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

static INSTRUMENTS: OnceLock<Instruments> = OnceLock::new();
static LAST_RELOAD_WAS_REFUSED: AtomicBool = AtomicBool::new(false);
/// The digest of the rules in force.
static RULEBOOK: ArcSwapOption<String> = ArcSwapOption::const_empty();

/// The gateway's counters and histograms.
struct Instruments {
    requested: Counter<u64>,
    held: Counter<u64>,
    permitted: Counter<u64>,
    denied: Counter<u64>,
    executed: Counter<u64>,
    policy_decisions: Counter<u64>,
    alerts: Counter<u64>,
    reloads: Counter<u64>,
    unauthenticated: Counter<u64>,
    shed: Counter<u64>,
    export_skipped: Counter<u64>,
    server_operations: Histogram<f64>,
    client_operations: Histogram<f64>,
    server_sessions: Histogram<f64>,
    client_sessions: Histogram<f64>,
}

/// Whether the gateway is the server of an exchange, or an upstream's client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExchangeSide {
    Server,
    Client,
}

pub fn count(Event { about, detail, .. }: &Event) {
    let Some(instruments) = INSTRUMENTS.get() else { return };
    // A tool has an effect only once it is pinned.
    if matches!(detail, EventDetail::Requested(Requested { effect: Some(_), .. }))
        && about.method.as_deref().is_none_or(|method| labels::method(method) != labels::OTHER)
    {
        labels::learn(&about.server, &about.tool);
    }
    if let EventDetail::Decided(decided) = detail {
        count_policies(&instruments.policy_decisions, decided, about.enforced);
    }
    labels::with_tool_of(&about.server, &about.tool, |known| {
        let (counter, usual) = match detail {
            EventDetail::Requested(_) => (&instruments.requested, known.map(|known| &known.requested)),
            EventDetail::Decided(Decided { kind: DecisionKind::Permitted, .. }) => {
                (&instruments.permitted, known.map(|known| &known.permitted))
            }
            EventDetail::Executed(Executed { outcome, .. }) => {
                (&instruments.executed, known.filter(|_| *outcome == Outcome::Ok).map(|known| &known.executed))
            }
            EventDetail::Decided(Decided { kind: DecisionKind::Held, .. }) => (&instruments.held, None),
            EventDetail::Decided(Decided { kind: DecisionKind::Denied, .. }) => (&instruments.denied, None),
        };
        let labels = || {
            let mut labels = match detail {
                EventDetail::Decided(Decided { code: Some(code), .. }) => {
                    vec![KeyValue::new("code", code.as_str()), KeyValue::new("enforced", about.enforced)]
                }
                EventDetail::Executed(Executed { outcome, .. }) => vec![KeyValue::new("outcome", outcome.as_str())],
                _ => Vec::new(),
            };
            labels.extend([KeyValue::new("server", labels::server(known)), KeyValue::new("tool", labels::tool(known))]);
            labels
        };
        match usual {
            Some(series) => series.get_or_init(|| counter.bind(&labels())).add(1),
            None => counter.add(1, &labels()),
        }
    });
}

/// Counts a decision for each policy that made it, and for each log-only one that would have changed it.
fn count_policies(counter: &Counter<u64>, decided: &Decided, enforced: bool) {
    let labels = |policy: &str, decision: Decision, enforced: bool| {
        let policy = KeyValue::new("policy", policy.to_owned());
        [KeyValue::new("decision", decision.as_str()), KeyValue::new("enforced", enforced), policy]
    };
    let decision = match (decided.kind, decided.code) {
        (DecisionKind::Permitted, _) => Decision::Allow,
        (DecisionKind::Held, _) | (_, Some(Code::ApprovalRequired)) => Decision::Hold,
        (DecisionKind::Denied, _) => Decision::Deny,
    };
    for policy in &decided.policies {
        let labels = || labels(policy, decision, enforced);
        if decision != Decision::Allow || !enforced || !labels::count_permit(policy, || counter.bind(&labels())) {
            counter.add(1, &labels());
        }
    }
    decided.log_only.iter().for_each(|shadow| counter.add(1, &labels(&shadow.policy, shadow.decision, false)));
}

pub(crate) fn rules_loaded(digest: &str) {
    RULEBOOK.store(Some(Arc::new(digest.to_owned())));
}

/// One try to post an alert has ended: it was `sent`, has `failed`, or was `dropped` for good.
pub(crate) fn alert_ended(outcome: &'static str) {
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.alerts.add(1, &[KeyValue::new("outcome", outcome)]);
    }
}

pub fn reloaded(ok: bool) {
    LAST_RELOAD_WAS_REFUSED.store(!ok, Relaxed);
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.reloads.add(1, &[reload_outcome(ok)]);
    }
}

fn reload_outcome(ok: bool) -> KeyValue {
    KeyValue::new("outcome", if ok { "ok" } else { "failed" })
}

pub(crate) fn unauthenticated() {
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.unauthenticated.add(1, &[]);
    }
}

/// `room` names what ran out.
pub(crate) fn shed(room: &'static str) {
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.shed.add(1, &[KeyValue::new("room", room)]);
    }
}

pub(super) fn export_skipped(records: u64) {
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.export_skipped.add(records, &[]);
    }
}

pub(crate) fn session_ended(side: ExchangeSide, lasted: Duration) {
    if let Some(Instruments { server_sessions, client_sessions, .. }) = INSTRUMENTS.get() {
        if side == ExchangeSide::Server { server_sessions } else { client_sessions }.record(lasted.as_secs_f64(), &[]);
    }
}

/// A request that names a tool has the method `tools/call`.
pub(super) fn operation_ended(
    side: ExchangeSide,
    lasted: Duration,
    method: &'static str,
    tool: Option<&str>,
    error: Option<&str>,
) {
    let Some(Instruments { server_operations, client_operations, .. }) = INSTRUMENTS.get() else { return };
    let histogram = if side == ExchangeSide::Server { server_operations } else { client_operations };
    labels::with_tool(tool.unwrap_or_default(), |known| {
        let labels = || {
            let error = error.map(|kind| KeyValue::new("error.type", labels::error(kind)));
            let tool = tool.map(|_| KeyValue::new("gen_ai.tool.name", labels::tool(known)));
            error.into_iter().chain(tool).chain([KeyValue::new("mcp.method.name", method)]).collect::<Vec<_>>()
        };
        match known.filter(|_| tool.is_some() && error.is_none()) {
            Some(known) => {
                let series = if side == ExchangeSide::Server { &known.as_server } else { &known.as_client };
                series.get_or_init(|| histogram.bind(&labels())).record(lasted.as_secs_f64());
            }
            None => histogram.record(lasted.as_secs_f64(), &labels()),
        }
    });
}

/// `exported` is the cursor of the export of events, if that is on.
pub(super) fn record_to(provider: &SdkMeterProvider, store: &Store, exported: Option<Arc<AtomicI64>>) {
    let meter = provider.meter_with_scope(log_record::scope());
    let counter = |name, about| meter.u64_counter(name).with_description(about).build();
    let seconds = |name, about| {
        meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(BUCKETS.into()).build()
    };
    let instruments = INSTRUMENTS.get_or_init(|| Instruments {
        requested: counter("toolgate.tool.requested", "Calls that were proposed."),
        held: counter("toolgate.tool.held", "Calls that were held for a person."),
        permitted: counter("toolgate.tool.permitted", "Calls that the rules allowed."),
        denied: counter("toolgate.tool.denied", "Calls that the rules refused."),
        executed: counter("toolgate.tool.executed", "Calls that were forwarded and have ended."),
        policy_decisions: counter("toolgate.policy.decisions", "Decisions, by the policies that made them."),
        alerts: counter("toolgate.alerts", "Tries to post an alert."),
        reloads: counter("toolgate.reloads", "Reloads of the config and the rules."),
        unauthenticated: counter("toolgate.unauthenticated", "Requests without a valid credential."),
        shed: counter("toolgate.shed", "Requests and connections that were refused for want of room."),
        export_skipped: counter("toolgate.export.skipped", "Records that the collector refused for good."),
        server_operations: seconds("mcp.server.operation.duration", "From a request's arrival to its answer."),
        client_operations: seconds("mcp.client.operation.duration", "From forwarding a call to the server's answer."),
        server_sessions: seconds("mcp.server.session.duration", "How long clients' sessions lasted."),
        client_sessions: seconds("mcp.client.session.duration", "How long sessions with servers lasted."),
    });
    // An alert on an increase needs the series to exist before it.
    instruments.unauthenticated.add(0, &[]);
    for room in ["connections", "requests", "streams", "bodies", "values"] {
        instruments.shed.add(0, &[KeyValue::new("room", room)]);
    }
    for outcome in ["sent", "failed", "dropped"] {
        instruments.alerts.add(0, &[KeyValue::new("outcome", outcome)]);
    }
    [true, false].into_iter().for_each(|ok| instruments.reloads.add(0, &[reload_outcome(ok)]));

    let rules = meter.i64_observable_gauge("toolgate.rules.info").with_description("1 for the rules in force.");
    let rules = rules.with_callback(|observer| {
        if let Some(digest) = RULEBOOK.load_full() {
            observer.observe(1, &[KeyValue::new("rulebook", digest.to_string())]);
        }
    });
    rules.build();
    let gauge = |name: &'static str, about: &'static str, read: Box<dyn Fn(&Store) -> i64 + Send + Sync>| {
        let (gauge, store) = (meter.i64_observable_gauge(name).with_description(about), store.clone());
        gauge.with_callback(move |observer| observer.observe(read(&store), &[])).build();
    };
    gauge("toolgate.journal.healthy", "1 while the journal can be written.", Box::new(|it| it.is_healthy().into()));
    gauge("toolgate.journal.seq", "The number of the last record on disk.", Box::new(Store::last_seq));
    let is_refused = |_: &Store| LAST_RELOAD_WAS_REFUSED.load(Relaxed).into();
    gauge("toolgate.reload.refused", "1 while the files on disk are not the rules in force.", Box::new(is_refused));
    if let Some(exported) = exported {
        instruments.export_skipped.add(0, &[]);
        let backlog = move |store: &Store| (store.last_seq() - exported.load(Relaxed)).max(0);
        gauge("toolgate.export.backlog", "Records that the collector has not taken yet.", Box::new(backlog));
    }
}
