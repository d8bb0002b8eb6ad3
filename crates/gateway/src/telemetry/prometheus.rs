//! The metrics in Prometheus's text format, named as OpenTelemetry maps them.

use std::fmt::{Display, Write};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, HistogramDataPoint, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{InstrumentKind, ManualReader, Pipeline, Temporality};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

static READER: OnceLock<Arc<ManualReader>> = OnceLock::new();

/// Empty until telemetry starts.
pub fn text() -> String {
    let mut collected = ResourceMetrics::default();
    let mut out = String::new();
    if READER.get().is_some_and(|reader| reader.collect(&mut collected).is_ok()) {
        for metric in collected.scope_metrics().flat_map(|scope| scope.metrics()) {
            // Writing to a string cannot fail.
            let _ = match metric.data() {
                AggregatedMetrics::F64(data) => write_metric(&mut out, metric, data),
                AggregatedMetrics::U64(data) => write_metric(&mut out, metric, data),
                AggregatedMetrics::I64(data) => write_metric(&mut out, metric, data),
            };
        }
    }
    out
}

fn write_metric<T: Copy + Display>(out: &mut String, metric: &Metric, data: &MetricData<T>) -> std::fmt::Result {
    let (kind, suffix) = match data {
        MetricData::Sum(_) => ("counter", "_total"),
        MetricData::Gauge(_) => ("gauge", ""),
        MetricData::Histogram(_) => ("histogram", ""),
        MetricData::ExponentialHistogram(_) => return Ok(()),
    };
    let unit = if metric.unit() == "s" { "_seconds" } else { "" };
    let name = format!("{}{unit}{suffix}", metric.name().replace('.', "_"));
    writeln!(out, "# HELP {name} {}\n# TYPE {name} {kind}", metric.description())?;
    match data {
        MetricData::Sum(sum) => {
            sum.data_points().try_for_each(|point| write_sample(out, &name, &labels(point.attributes()), point.value()))
        }
        MetricData::Gauge(gauge) => gauge
            .data_points()
            .try_for_each(|point| write_sample(out, &name, &labels(point.attributes()), point.value())),
        MetricData::Histogram(histogram) => {
            histogram.data_points().try_for_each(|point| write_histogram(out, &name, point))
        }
        MetricData::ExponentialHistogram(_) => Ok(()),
    }
}

fn write_histogram<T: Copy + Display>(out: &mut String, name: &str, point: &HistogramDataPoint<T>) -> std::fmt::Result {
    let mut labels = labels(point.attributes());
    let bounds = point.bounds().map(|bound| bound.to_string()).chain(["+Inf".to_owned()]);
    let (bucket, mut so_far) = (format!("{name}_bucket"), 0);
    for (bound, count) in bounds.zip(point.bucket_counts()) {
        so_far += count;
        labels.push(format!("le=\"{bound}\""));
        write_sample(out, &bucket, &labels, so_far)?;
        labels.pop();
    }
    write_sample(out, &format!("{name}_sum"), &labels, point.sum())?;
    write_sample(out, &format!("{name}_count"), &labels, point.count())
}

fn write_sample(out: &mut String, name: &str, labels: &[String], value: impl Display) -> std::fmt::Result {
    if labels.is_empty() {
        writeln!(out, "{name} {value}")
    } else {
        writeln!(out, "{name}{{{}}} {value}", labels.join(","))
    }
}

fn labels<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> Vec<String> {
    let label = |KeyValue { key, value, .. }: &KeyValue| {
        let escaped = toolgate_core::text::visible(&value.as_str()).replace('\\', "\\\\").replace('"', "\\\"");
        format!("{}=\"{escaped}\"", key.as_str().replace('.', "_"))
    };
    let mut labels: Vec<String> = attributes.map(label).collect();
    labels.sort_unstable();
    labels
}

pub(super) fn reader() -> impl MetricReader {
    Shared(READER.get_or_init(Arc::default).clone())
}

/// The provider owns its readers, and `text` needs this one too.
#[derive(Debug)]
struct Shared(Arc<ManualReader>);

impl MetricReader for Shared {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, into: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(into)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        let tool = KeyValue::new("gen_ai.tool.name", "a\"} 1\nup\\");
        assert_eq!(labels([&tool].into_iter()), [r#"gen_ai_tool_name="a\"} 1\\nup\\""#]);
    }
}
