//! Stacked bars, drawn with plain elements so that their labels stay readable at any width.

use jiff::{SignedDuration, Timestamp};

use super::Counts;
use super::html::escape;

const MAX_BARS: usize = 10;

/// The class, name and size of each part of a bar.
pub(super) fn parts(counts: &Counts) -> [(&'static str, &'static str, u64); 4] {
    [
        ("is-allowed", "allowed", counts.allowed),
        ("is-logged", "would be denied", counts.would_deny),
        ("is-denied", "denied", counts.denied),
        ("is-held", "held", counts.held),
    ]
}

pub(super) fn trend(steps: &[(Timestamp, Counts)], step: i64) -> String {
    let most = steps.iter().map(|(_, counts)| counts.calls).max().unwrap_or(0);
    let columns = steps.iter().map(|(start, counts)| stack(&format!("{start:.0}"), counts, most, "height"));
    let pattern = if step >= 86_400 {
        "%Y-%m-%d"
    } else if step >= 60 {
        "%b %d %H:%M"
    } else {
        "%H:%M:%S"
    };
    let time = |step: Option<&(Timestamp, Counts)>| {
        step.map(|(start, _)| start.strftime(pattern).to_string()).unwrap_or_default()
    };
    let length =
        if step >= 86_400 { format!("{}d", step / 86_400) } else { format!("{:#}", SignedDuration::from_secs(step)) };
    format!(
        "<figure><figcaption>Calls over time <small>each bar is {length}, UTC</small></figcaption>\n\
         <div class=\"top\">{} calls</div><div class=\"columns\">{}</div>\n\
         <div class=\"axis\"><span>{}</span><span>{}</span></div></figure>\n",
        grouped(most),
        columns.collect::<String>(),
        time(steps.first()),
        time(steps.last())
    )
}

/// `rows` come with the busiest first.
pub(super) fn bars(rows: &[(String, Counts)]) -> String {
    let most = rows.first().map_or(0, |(_, counts)| counts.calls);
    let bars = rows.iter().take(MAX_BARS).filter(|(_, counts)| counts.calls > 0).map(|(name, counts)| {
        format!(
            "<span>{}</span><div>{}</div><b>{}</b>\n",
            escape(name),
            stack(name, counts, most, "width"),
            grouped(counts.calls)
        )
    });
    format!(
        "<figure><figcaption>Busiest agents</figcaption>\n<div class=\"bars\">{}</div></figure>\n",
        bars.collect::<String>()
    )
}

fn stack(name: &str, counts: &Counts, most: u64, extent: &str) -> String {
    let parts = parts(counts).into_iter().filter(|(.., count)| *count > 0);
    let words: String = parts.clone().map(|(_, name, count)| format!(", {count} {name}")).collect();
    let pieces: String =
        parts.map(|(class, _, count)| format!("<i class=\"{class}\" style=\"flex-grow:{count}\"></i>")).collect();
    let (label, share) = (escape(&format!("{name}{words}")), 100.0 * counts.calls as f64 / most.max(1) as f64);
    format!(
        "<div class=\"stack\" role=\"img\" aria-label=\"{label}\" title=\"{label}\" style=\"{extent}:{share:.1}%\">{pieces}</div>"
    )
}

/// As in 1,234,567.
pub(super) fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}
