//! How `check`, `test` and `explain` write.

use std::io::{Write, stdout};

use toolgate_core::json::Raw;
use toolgate_core::redact;
use toolgate_core::text::{visible, visible_json};

use crate::cli::Exit;

/// A report. What files and agents wrote stays text in it.
#[derive(Default)]
pub struct Lines(String);

impl Lines {
    pub fn json(value: &impl serde::Serialize) -> Self {
        Self(format!("{}\n", visible_json(redact::json(&Raw::of(value)).as_str())))
    }

    pub fn add(&mut self, line: impl AsRef<str>) {
        self.0 += &visible(&redact::text(line.as_ref()));
        self.0.push('\n');
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A closed pipe must not turn a failure into a success.
pub(in crate::cli) fn finish(report: &Lines, ok: bool) -> anyhow::Result<Exit> {
    let written = stdout().write_all(report.0.as_bytes());
    if ok { Ok(written.map(|()| Exit::Fine)?) } else { Ok(Exit::Found) }
}
