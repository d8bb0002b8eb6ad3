//! Log lines on standard error. Each is redacted, and is one line whatever it quotes.

use std::collections::HashMap;
use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use toolgate_core::redact::Redactor;
use toolgate_core::text;
use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::otlp::variable;

const MAX_LINE_BYTES: usize = 16 << 10;
/// A library repeats a complaint for as long as its cause lasts.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Takes the level from `TOOLGATE_LOG`, or else `RUST_LOG`. Only the first call counts.
pub fn init_logging(redactor: &Redactor) {
    init_logging_to(redactor, |_, line| drop(std::io::stderr().write_all(line.as_bytes())));
}

/// The same, for a program whose terminal belongs to another.
pub fn init_logging_to(redactor: &Redactor, write: impl Fn(Level, &str) + Send + Sync + 'static) {
    let wanted = variable("TOOLGATE_LOG").or_else(|| variable("RUST_LOG")).unwrap_or_else(|| "info".to_owned());
    let parsed = wanted.parse::<Targets>();
    let mut targets = parsed.as_ref().cloned().unwrap_or_default();
    // A filter that is meant for another program, or is misspelt, must not silence this one.
    if targets.default_level().is_none() {
        targets = targets.with_default(LevelFilter::INFO);
    }
    let lines = LineLayer { last_shown: Mutex::default(), redactor: redactor.clone(), write: Box::new(write) };
    let subscriber = tracing_subscriber::registry().with(lines).with(filter_fn(is_shown)).with(targets);
    if tracing::subscriber::set_global_default(subscriber).is_ok()
        && let Err(error) = parsed
    {
        tracing::warn!("the log filter `{wanted}` cannot be read, so the level is info: {error}");
    }
}

fn is_ours(line: &Metadata) -> bool {
    line.target().starts_with("toolgate")
}

/// Below warnings, libraries dump headers and frames, in encodings that no search for secrets would find.
fn is_shown(line: &Metadata) -> bool {
    // The exporter says of every failure that data is lost, though events wait in the journal.
    !line.is_span() && (is_ours(line) || (*line.level() <= Level::WARN && !line.name().starts_with("Export.Failed")))
}

type WriteLine = Box<dyn Fn(Level, &str) + Send + Sync>;

/// The `tracing` layer that writes redacted lines.
struct LineLayer {
    write: WriteLine,
    redactor: Redactor,
    last_shown: Mutex<HashMap<Identifier, Instant>>,
}

impl LineLayer {
    fn is_repeat(&self, line: &Metadata) -> bool {
        let mut last_shown = self.last_shown.lock();
        let is_repeat = last_shown.get(&line.callsite()).is_some_and(|last| last.elapsed() < REPEAT_AFTER);
        if !is_repeat {
            last_shown.insert(line.callsite(), Instant::now());
        }
        is_repeat
    }
}

impl<S: Subscriber> Layer<S> for LineLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let about = event.metadata();
        let mut fields = FieldWriter { line: String::new(), redactor: &self.redactor };
        if !is_ours(about) {
            if self.is_repeat(about) {
                return;
            }
            fields.line = format!(" {}:", about.target());
        }
        event.record(&mut fields);
        let clean = self.redactor.prefix(&fields.line, MAX_LINE_BYTES);
        let shown = text::visible(&clean);
        let line = format!("{:.3} {:>5}{shown}\n", Timestamp::now(), about.level());
        (self.write)(*about.level(), &line);
    }
}

/// A visitor that writes a log event's fields as text.
struct FieldWriter<'a> {
    line: String,
    redactor: &'a Redactor,
}

impl Visit for FieldWriter<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let _ = match field.name() {
            "message" => write!(self.line, " {value:?}"),
            name => write!(self.line, " {name}={value:?}"),
        };
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.record_debug(field, &format_args!("{value}")),
            // Quoting escapes characters, and so would disguise a secret that holds them.
            _ => self.record_debug(field, &self.redactor.text(value)),
        }
    }
}
