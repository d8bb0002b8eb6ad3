//! Server-sent events, by the WHATWG HTML standard.

use std::time::Duration;

use bytes::{Buf, Bytes};

/// What goes before and after a message to make it an event. Some clients ignore events that have no name.
pub const BEFORE: &[u8] = b"event: message\ndata: ";
pub const AFTER: &[u8] = b"\n\n";

/// Room for a field's name, so that the limit is one on data.
const FIELD_BYTES: usize = 16;
const MAX_ID_BYTES: usize = 4096;

/// One server-sent event.
#[derive(Debug, PartialEq, Eq)]
pub struct SseEvent {
    /// `message`, unless the server named it.
    pub name: String,
    /// Never empty.
    pub data: Bytes,
}

/// The error for an event that is larger than this many bytes.
#[derive(Debug, thiserror::Error)]
#[error("an event is larger than {0} bytes")]
pub struct EventTooLarge(pub usize);

/// A parser of server-sent events.
/// It takes a stream in pieces of any size, and gives each event as soon as it is whole.
#[derive(Debug, Default)]
pub struct SseParser {
    limit: usize,
    input: Bytes,
    line: Vec<u8>,
    after_return: bool,
    started: bool,
    name: Option<String>,
    data: Option<Bytes>,
    more_data: Vec<u8>,
    id: Option<String>,
    /// The id of the last whole event, from which the stream can be resumed.
    pub last_id: Option<String>,
    /// How long the server wants us to wait before resuming.
    pub retry: Option<Duration>,
}

impl SseParser {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Adds the next piece of the stream.
    pub fn push(&mut self, piece: Bytes) {
        self.input = if self.input.is_empty() { piece } else { [&*self.input, &*piece].concat().into() };
    }

    /// Forgets a half-read event, for a stream that is resumed.
    pub fn restart(&mut self) {
        let last_id = self.last_id.take();
        *self = Self { id: last_id.clone(), last_id, retry: self.retry, ..Self::new(self.limit) };
    }

    /// The next event, or none until more is pushed.
    pub fn next_event(&mut self) -> Result<Option<SseEvent>, EventTooLarge> {
        while !self.input.is_empty() {
            if std::mem::take(&mut self.after_return) && self.input.starts_with(b"\n") {
                self.input.advance(1);
                continue;
            }
            let end = self.input.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let piece = self.input.split_to(end.unwrap_or(self.input.len()));
            let held = self.data.as_ref().map_or(0, Bytes::len) + self.more_data.len() + self.line.len();
            if held + piece.len() > self.limit.saturating_add(FIELD_BYTES) {
                return Err(EventTooLarge(self.limit));
            }
            self.line.extend_from_slice(&piece);
            if end.is_some() {
                self.after_return = self.input.get_u8() == b'\r';
                let line = std::mem::take(&mut self.line).into();
                if let Some(event) = self.take_line(line) {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    fn take_line(&mut self, mut line: Bytes) -> Option<SseEvent> {
        if !std::mem::replace(&mut self.started, true) && line.starts_with(b"\xef\xbb\xbf") {
            line.advance(3);
        }
        if line.is_empty() {
            return self.dispatch();
        }
        let field = line.split_to(line.iter().position(|byte| *byte == b':').unwrap_or(line.len()));
        line.advance(if line.starts_with(b": ") { 2 } else { line.len().min(1) });
        let text = || std::str::from_utf8(&line).ok().filter(|text| text.len() <= MAX_ID_BYTES);
        match field.as_ref() {
            b"data" if self.data.is_none() => self.data = Some(line),
            b"data" => {
                self.more_data.push(b'\n');
                self.more_data.extend_from_slice(&line);
            }
            b"event" => {
                let start = line.chunks(MAX_ID_BYTES).next();
                self.name = start.map(|start| String::from_utf8_lossy(start).into_owned());
            }
            b"id" if !line.contains(&0) => self.id = text().filter(|id| !id.is_empty()).map(str::to_owned),
            b"retry" if line.iter().all(u8::is_ascii_digit) => {
                self.retry = text().and_then(|ms| ms.parse().ok()).map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        None
    }

    fn dispatch(&mut self) -> Option<SseEvent> {
        self.last_id.clone_from(&self.id);
        let (name, more) = (self.name.take(), std::mem::take(&mut self.more_data));
        let first = self.data.take()?;
        let data: Bytes = if more.is_empty() { first } else { [&*first, &more].concat().into() };
        (!data.trim_ascii().is_empty()).then(|| SseEvent { name: name.unwrap_or_else(|| "message".to_owned()), data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_do_not_depend_on_how_the_stream_is_cut() {
        let stream = "\u{feff}id: 1\r\nretry: 50\r\ndata:\r\n\r\n: ping\n\nevent: endpoint\rdata: /é\r\r\
                      data:a\ndata:  b\nid: 2\n\nid: 3\ndata: half";
        for size in 1..stream.len() {
            let mut parser = SseParser::new(100);
            let mut events = Vec::new();
            for piece in stream.as_bytes().chunks(size) {
                parser.push(Bytes::copy_from_slice(piece));
                while let Some(SseEvent { name, data }) = parser.next_event().unwrap() {
                    events.push(format!("{name} {}", String::from_utf8_lossy(&data)));
                }
            }
            assert_eq!(events, ["endpoint /é", "message a\n b"]);
            assert_eq!((parser.last_id.as_deref(), parser.retry), (Some("2"), Some(Duration::from_millis(50))));
        }
    }

    #[test]
    fn an_odd_name_makes_no_message_and_a_signed_number_no_delay() {
        for name in [b"\xff".to_vec(), vec![b'x'; MAX_ID_BYTES + 1]] {
            let mut parser = SseParser::new(10_000);
            parser.push([b"retry: +5\nevent: ", name.as_slice(), b"\ndata: 1\n\n"].concat().into());
            assert_ne!(parser.next_event().unwrap().unwrap().name, "message");
            assert_eq!(parser.retry, None);
        }
    }

    #[test]
    fn an_endless_line_or_event_is_refused() {
        for piece in ["xxxxxxxx", "data: x\n"] {
            let mut parser = SseParser::new(100);
            parser.push(piece.repeat(100).into());
            assert!(parser.next_event().is_err());
        }
    }
}
