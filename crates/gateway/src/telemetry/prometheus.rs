//! The metrics in Prometheus's text format, named as OpenTelemetry maps them.

use std::sync::OnceLock;

use opentelemetry_prometheus::PrometheusExporter;
use prometheus::{Registry, TextEncoder};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

static REGISTRY: OnceLock<Registry> = OnceLock::new();

/// The page that Prometheus scrapes. It is empty until telemetry starts.
pub fn text() -> String {
    REGISTRY.get().map(encode).unwrap_or_default()
}

/// The reader through which [`text`] gets the metrics.
pub(super) fn reader() -> anyhow::Result<PrometheusExporter> {
    let registry = Registry::new();
    REGISTRY.get_or_init(|| registry.clone());
    exporter(registry)
}

fn exporter(registry: Registry) -> anyhow::Result<PrometheusExporter> {
    // A series has only the labels that it was recorded with, which dashboards and alerts rely on.
    let builder = opentelemetry_prometheus::exporter().without_target_info().scope_info_enabled(false);
    Ok(builder.with_registry(registry).build()?)
}

fn encode(registry: &Registry) -> String {
    // Encoding fails only for a metric without a name or without series, and `gather` gives neither.
    TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use opentelemetry::KeyValue;
    use opentelemetry::metrics::MeterProvider;
    use opentelemetry_sdk::metrics::SdkMeterProvider;

    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        let registry = Registry::new();
        let provider = SdkMeterProvider::builder().with_reader(exporter(registry.clone()).unwrap()).build();
        let counter = provider.meter("test").u64_counter("tool.calls").build();
        counter.add(1, &[KeyValue::new("gen_ai.tool.name", "a\"} 1\nup\\")]);
        let expected = ["# TYPE tool_calls_total counter", r#"tool_calls_total{gen_ai_tool_name="a\"} 1\nup\\"} 1"#];
        assert_eq!(encode(&registry).lines().collect::<Vec<_>>(), expected);
    }
}
