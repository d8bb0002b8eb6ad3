//! However a stream is cut, its events are those of the WHATWG standard's algorithm, less the blank ones.
#![no_main]

use std::time::Duration;

use bytes::Bytes;
use toolgate_fuzz::cut;
use toolgate_gateway::mcp::sse::SseParser;

#[derive(Debug, Default, PartialEq)]
struct Stream {
    events: Vec<(String, Vec<u8>)>,
    last_id: Option<String>,
    retry: Option<Duration>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(([limit, sizes @ ..], stream)) = input.split_first_chunk::<4>() else { return };
    let expected = by_the_standard(stream);
    assert_eq!(read(&cut(stream, sizes), stream.len()), (by_the_standard(stream), true));

    // A limit ends the stream early, at the same event for every cut, and changes no event before it.
    let (limited, is_whole) = read(&cut(stream, sizes), usize::from(*limit));
    assert!(expected.events.starts_with(&limited.events) && (!is_whole || limited == expected));
    assert!(limited.events.iter().all(|(_, data)| data.len() <= usize::from(*limit) + 16));
    assert_eq!(read(&[stream], usize::from(*limit)), (limited, is_whole));
});

fn read(pieces: &[&[u8]], limit: usize) -> (Stream, bool) {
    let (mut parser, mut events) = (SseParser::new(limit), Vec::new());
    let is_whole = pieces.iter().all(|piece| {
        parser.push(Bytes::copy_from_slice(piece));
        loop {
            match parser.next_event() {
                Ok(Some(event)) => events.push((event.name, event.data.to_vec())),
                end => return end.is_ok(),
            }
        }
    });
    (Stream { events, last_id: parser.last_id, retry: parser.retry }, is_whole)
}

fn by_the_standard(stream: &[u8]) -> Stream {
    // One character for each byte, so that `str` can do the splitting.
    let text: String = stream.strip_prefix(b"\xef\xbb\xbf").unwrap_or(stream).iter().copied().map(char::from).collect();
    let bytes = |text: &str| text.chars().map(|character| character as u8).collect::<Vec<_>>();
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut found, mut name, mut data, mut id) = (Stream::default(), "", String::new(), "");
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            _ if line.is_empty() => {
                found.last_id = String::from_utf8(bytes(id)).ok().filter(|id| !id.is_empty());
                data.pop();
                if !data.trim_ascii().is_empty() {
                    let name = bytes(if name.is_empty() { "message" } else { name });
                    found.events.push((String::from_utf8_lossy(&name).into_owned(), bytes(&data)));
                }
                (name, data) = ("", String::new());
            }
            "event" => name = value,
            "data" => data.extend([value, "\n"]),
            "id" if !value.contains('\0') => id = value,
            "retry" if value.bytes().all(|byte| byte.is_ascii_digit()) => {
                found.retry = value.parse().ok().map(Duration::from_millis).or(found.retry);
            }
            _ => {}
        }
    }
    found
}
