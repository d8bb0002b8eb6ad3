//! Logs on standard error, and spans, metrics and the journal's events over OTLP.

mod collector;
mod events;
mod labels;
mod log_record;
mod logging;
pub mod metrics;
mod otlp;
pub mod prometheus;
mod propagation;
mod span;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use events::JournalExporter;
pub use logging::{init_logging, init_logging_to};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use otlp::SignalSettings;
pub(crate) use span::{InboundRequest, Span};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use toolgate_core::config::Config;
use toolgate_core::redact::Redactor;
use toolgate_store::Store;

/// How long an ending gateway waits for the collector. Events that miss it are sent after the next start.
const SHUTDOWN_TIME: Duration = Duration::from_secs(2);

/// Applies the settings that a reload may change.
pub fn configure(config: &Config) {
    log_record::send_arguments(config.telemetry.arguments);
}

/// The exporters of a running gateway. None of them runs on a thread that serves calls.
pub struct Telemetry {
    store: Store,
    tracer: Option<SdkTracerProvider>,
    meter: SdkMeterProvider,
    journal_exporter: Option<JournalExporter>,
}

impl Telemetry {
    /// Fails on `OTEL_*` variables that cannot be used, and never because of the collector.
    pub async fn start(config: &Config, store: Store) -> anyhow::Result<Self> {
        configure(config);
        let exported = events::stored_cursor(&store).await?;
        let redactor = config.redactor.clone();
        // The HTTP exporters block, and must be made outside asynchronous code.
        tokio::task::spawn_blocking(move || Self::build(store, exported, &redactor)).await?
    }

    fn build(store: Store, exported: i64, redactor: &Redactor) -> anyhow::Result<Self> {
        let read = |name| SignalSettings::read(name, redactor);
        let (logs, traces, measures) = (read("LOGS")?, read("TRACES")?, read("METRICS")?);
        let is_exporting = logs.is_some() || traces.is_some() || measures.is_some();
        let handle = if is_exporting { export_runtime()? } else { Handle::current() };
        let _entered = handle.enter();
        let resource = otlp::resource();

        let mut tracer = None;
        if let Some(signal) = traces {
            let exporter = signal.span_exporter().context("cannot export traces")?;
            let provider = SdkTracerProvider::builder().with_resource(resource.clone()).with_batch_exporter(exporter);
            span::export_to(tracer.insert(provider.build()));
        }

        let mut meter = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(prometheus::reader()?);
        if let Some(signal) = measures {
            meter = meter.with_periodic_exporter(signal.metric_exporter().context("cannot export metrics")?);
        }
        let meter = meter.build();

        let journal_exporter = logs.map(|signal| JournalExporter::start(&signal, &resource, store.clone(), exported));
        let journal_exporter = journal_exporter.transpose().context("cannot export events")?;
        metrics::record_to(&meter, &store, journal_exporter.as_ref().map(|exporter| exporter.cursor.clone()));
        Ok(Self { store, tracer, meter, journal_exporter })
    }

    /// The last record that the collector has taken, if events are sent to one.
    pub fn exported(&self) -> Option<i64> {
        self.journal_exporter.as_ref().map(|exporter| exporter.cursor.load(Relaxed))
    }

    /// Sends what is left, for a bounded time. Call it before the store is closed.
    pub async fn shutdown(&self) {
        let (tracer, meter) = (self.tracer.clone(), self.meter.clone());
        let spans = in_thread(move || drop(tracer.map(|tracer| tracer.shutdown_with_timeout(SHUTDOWN_TIME))));
        let measures = in_thread(move || drop(meter.shutdown()));
        let events = async {
            if let Some(journal_exporter) = &self.journal_exporter {
                let _ = self.store.flush().await;
                journal_exporter.finish().await;
            }
        };
        let _ = tokio::time::timeout(SHUTDOWN_TIME, async { tokio::join!(spans, measures, events) }).await;
    }
}

/// Unlike a blocking task, a thread that hangs does not hold up the end of the process.
fn in_thread(work: impl FnOnce() + Send + 'static) -> oneshot::Receiver<()> {
    let (done, ended) = oneshot::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        work();
        let _ = done.send(());
    });
    ended
}

/// Starts the runtime of the gRPC connections, and of reading the journal for export.
fn export_runtime() -> std::io::Result<Handle> {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("otlp").enable_all().build()?;
    let handle = runtime.handle().clone();
    // Shutting it down would make the timers of an export that still hangs panic. It ends with the process.
    std::mem::forget(runtime);
    Ok(handle)
}
