//! A program's output, which is logged line by line.

use super::{CHUNK_EDGES, MARK, Redactor, remove_from_text};

/// More than the largest key has, so that a heading with no end does not blank a log for good.
const MAX_KEY_LINES: usize = 256;

/// Redacts a program's output line by line, including private keys that span several lines.
pub struct LineRedactor {
    redactor: Redactor,
    /// How many more lines may belong to a private key.
    in_key: usize,
}

impl LineRedactor {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, in_key: 0 }
    }

    /// The line as it may be logged. It must be given every line, in order.
    pub fn next(&mut self, line: &str) -> String {
        let was_in_key = self.in_key > 0;
        self.in_key = match (line.rfind("-----BEGIN"), line.rfind("-----END")) {
            (Some(begin), end) if end < Some(begin) && line.contains("PRIVATE KEY") => MAX_KEY_LINES,
            (_, Some(_)) => 0,
            _ => self.in_key.saturating_sub(1),
        };
        match line.rsplit_once("-----END") {
            _ if !was_in_key => self.clean(line),
            Some((before, after)) => {
                format!("{}-----END{}", if before.is_empty() { "" } else { MARK }, self.clean(after))
            }
            None => MARK.to_owned(),
        }
    }

    fn clean(&self, line: &str) -> String {
        remove_from_text(&self.redactor.current().from_records, line, CHUNK_EDGES).into_owned()
    }
}
