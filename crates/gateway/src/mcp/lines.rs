//! Lines of bounded length from a pipe.

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// A reader of lines that keeps no more than a limit of each.
pub struct LineReader<R> {
    reader: BufReader<R>,
    limit: usize,
    line: Vec<u8>,
    skipping: bool,
    tail: Vec<u8>,
}

const TAIL_BYTES: usize = 64;

/// One line from a `LineReader`.
#[derive(Debug, PartialEq, Eq)]
pub enum BoundedLine {
    /// Without its line ending, and never blank.
    Whole(Bytes),
    /// The start of a line that passed the limit. The rest of it is skipped.
    TooLong(Bytes),
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        let reader = BufReader::with_capacity(32 << 10, reader);
        Self { reader, limit, line: Vec::new(), skipping: false, tail: Vec::new() }
    }

    /// The next line, or none at the end. Cancelling it loses nothing.
    pub async fn next(&mut self) -> std::io::Result<Option<BoundedLine>> {
        self.skip_rest().await?;
        loop {
            let Some(ended) = self.read_piece().await? else { return Ok(self.take_line()) };
            if self.line.len() > self.limit {
                self.skipping = !ended;
                self.keep_tail();
                self.line.truncate(self.limit);
                return Ok(Some(BoundedLine::TooLong(std::mem::take(&mut self.line).into())));
            }
            if ended && let Some(line) = self.take_line() {
                return Ok(Some(line));
            }
        }
    }

    /// Skips the rest of a line that was too long, and gives its last few bytes.
    pub(crate) async fn skip_rest(&mut self) -> std::io::Result<&[u8]> {
        while self.skipping {
            self.skipping = self.read_piece().await? == Some(false);
            self.keep_tail();
            self.line.clear();
        }
        Ok(&self.tail)
    }

    /// Adds what has arrived of the line, and says whether that ended it.
    async fn read_piece(&mut self) -> std::io::Result<Option<bool>> {
        let mut buffered = self.reader.fill_buf().await?;
        let length = std::io::BufRead::read_until(&mut buffered, b'\n', &mut self.line)?;
        self.reader.consume(length);
        Ok((length > 0).then(|| self.line.pop_if(|last| *last == b'\n').is_some()))
    }

    fn keep_tail(&mut self) {
        self.tail.extend_from_slice(self.line.rchunks(TAIL_BYTES).next().unwrap_or_default());
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    fn take_line(&mut self) -> Option<BoundedLine> {
        let mut line = std::mem::take(&mut self.line);
        line.truncate(line.trim_ascii_end().len());
        (!line.is_empty()).then(|| BoundedLine::Whole(line.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_is_reported_once_and_the_next_is_read() {
        let text = format!("one\r\n\n{}\ntwo", "x".repeat(100_000));
        let mut lines = LineReader::new(text.as_bytes(), 5);
        assert_eq!(lines.next().await.unwrap(), Some(BoundedLine::Whole("one".into())));
        assert_eq!(lines.next().await.unwrap(), Some(BoundedLine::TooLong("xxxxx".into())));
        assert_eq!(lines.next().await.unwrap(), Some(BoundedLine::Whole("two".into())));
        assert_eq!(lines.next().await.unwrap(), None);
    }
}
