//! Progress on standard error: one line that is redrawn on a terminal, and cleared when it is dropped.

use std::fmt::Arguments;
use std::io::{IsTerminal, Write, stderr};
use std::ops::Range;
use std::time::{Duration, Instant};

const REDRAW_AFTER: Duration = Duration::from_millis(100);
const LOG_AFTER: Duration = Duration::from_secs(2);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Takes how many are done, and of how many. A log gets a line now and then.
pub fn counting(verb: &'static str) -> impl FnMut(usize, usize) {
    let mut line = ProgressLine::new();
    move |done, total| line.show(format_args!("{verb}: {done} of {total}"))
}

/// Takes the record that has been reached. A log gets nothing.
pub fn reading(verb: &'static str, seqs: Range<i64>) -> impl FnMut(i64) {
    let mut line = Some(ProgressLine::new()).filter(|line| line.on_terminal);
    let total = seqs.end.saturating_sub(seqs.start).max(1);
    move |seq| {
        let Some(line) = &mut line else { return };
        let percent = seq.saturating_sub(seqs.start).min(total).saturating_mul(100) / total;
        line.show(format_args!("{verb}: {percent}% of {total} records"));
    }
}

/// The line on standard error that shows a command's progress.
struct ProgressLine {
    on_terminal: bool,
    due: Instant,
}

impl ProgressLine {
    fn new() -> Self {
        let on_terminal = stderr().is_terminal();
        Self { on_terminal, due: Instant::now() + if on_terminal { Duration::ZERO } else { LOG_AFTER } }
    }

    fn show(&mut self, text: Arguments<'_>) {
        let (pause, start, end) = if self.on_terminal { (REDRAW_AFTER, CLEAR_LINE, "") } else { (LOG_AFTER, "", "\n") };
        if Instant::now() >= self.due {
            self.due = Instant::now() + pause;
            let _ = write!(stderr(), "{start}{text}{end}");
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.on_terminal {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
    }
}
