//! How `check`, `test` and `explain` write.

use std::io::{Write, stdout};

use toolgate_core::json::Raw;
use toolgate_core::redact::Redactor;
use toolgate_core::text::{visible, visible_json};

use crate::cli::Exit;

/// A command's output, built line by line. Control characters from files and agents are made visible.
#[derive(Default)]
pub struct OutputLines {
    lines: Vec<String>,
    json: Option<Raw>,
}

impl OutputLines {
    pub fn json(value: &impl serde::Serialize) -> Self {
        Self { lines: Vec::new(), json: Some(Raw::of(value)) }
    }

    pub fn add(&mut self, line: impl AsRef<str>) {
        self.lines.push(line.as_ref().to_owned());
    }

    pub fn render(&self, redactor: &Redactor) -> String {
        match &self.json {
            Some(json) => format!("{}\n", visible_json(redactor.json(json).as_str())),
            None => self.lines.iter().map(|line| visible(&redactor.text(line)).into_owned() + "\n").collect(),
        }
    }
}

/// A closed pipe must not turn a failure into a success.
pub(in crate::cli) fn finish(report: &OutputLines, ok: bool, redactor: &Redactor) -> anyhow::Result<Exit> {
    let written = stdout().write_all(report.render(redactor).as_bytes());
    if ok { Ok(written.map(|()| Exit::Fine)?) } else { Ok(Exit::Found) }
}
