//! A program's output, which is logged line by line.

use super::{CHUNK_EDGES, MARK};

/// More than the largest key has, so that a heading with no end does not blank a log for good.
const MAX_KEY_LINES: usize = 256;

#[derive(Default)]
pub struct Lines {
    /// How many more lines may belong to a private key.
    in_key: usize,
}

impl Lines {
    /// The line as it may be logged. It must be given every line, in order.
    pub fn next(&mut self, line: &str) -> String {
        let was_in_key = self.in_key > 0;
        self.in_key = match (line.rfind("-----BEGIN"), line.rfind("-----END")) {
            (Some(begin), end) if end < Some(begin) && line.contains("PRIVATE KEY") => MAX_KEY_LINES,
            (_, Some(_)) => 0,
            _ => self.in_key.saturating_sub(1),
        };
        match line.rsplit_once("-----END") {
            _ if !was_in_key => Self::clean(line),
            Some((before, after)) => {
                format!("{}-----END{}", if before.is_empty() { "" } else { MARK }, Self::clean(after))
            }
            None => MARK.to_owned(),
        }
    }

    fn clean(line: &str) -> String {
        super::text_with_edges(line, CHUNK_EDGES).into_owned()
    }
}
