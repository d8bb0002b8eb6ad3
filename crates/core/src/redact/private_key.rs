//! The body of a private key, which may be indented, numbered, quoted or cut short.
//!
//! Only its base64 is taken. If all up to the closing line were, a call could hide anything from the journal there.

use std::ops::Range;

use memchr::memmem;

const MIN_LINE: usize = 16;
/// Headers such as `Proc-Type` and `Comment` may come first. Prose may too, so more is asked of what follows them.
const MAX_HEADERS: usize = 200;
const MIN_LINE_AFTER_HEADERS: usize = 32;
const MAX_GAP: usize = 48;

/// Its lines, given the end of its heading. There are none when the heading is only spoken of.
pub(super) fn body(text: &[u8], heading: usize) -> Vec<Range<usize>> {
    let between = |from, to| text.get(from..to).unwrap_or_default();
    let (mut lines, mut at) = (Vec::<Range<usize>>::new(), heading);
    // The last line may have any length.
    let mut longest_short = 0..0;
    loop {
        let limit = lines.last().map_or(heading + MAX_HEADERS, |last| last.end + MAX_GAP);
        let Some(run) = next_run(text, at, limit) else { break };
        at = run.end;
        let gap = between(lines.last().map_or(heading, |last| last.end), run.start);
        let is_next = gap.trim_ascii().is_empty();
        let has = |class: fn(&u8) -> bool| between(run.start, run.end).iter().any(class);
        let is_line = match lines.is_empty() && !is_next {
            true => run.len() >= MIN_LINE_AFTER_HEADERS && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase),
            false => run.len() >= MIN_LINE,
        };
        match lines.last_mut() {
            _ if !is_line => {
                longest_short = std::cmp::max_by_key(longest_short, run, Range::len);
                continue;
            }
            Some(last) if is_next => last.end = run.end,
            _ => lines.push(run),
        }
        longest_short = 0..0;
    }
    let is_closed = |last: &Range<usize>| {
        memmem::find(between(last.end, text.len().min(last.end + MAX_GAP + 8)), b"-----END").is_some()
    };
    if !longest_short.is_empty() && lines.last().is_some_and(is_closed) {
        lines.push(longest_short);
    }
    lines
}

/// The next stretch of base64 that starts before `limit`, and before the next line of dashes.
fn next_run(text: &[u8], mut at: usize, limit: usize) -> Option<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=');
    while at < limit {
        match text.get(at..)? {
            [] | [b'-', b'-', b'-', b'-', b'-', ..] => break,
            [b'\\', ..] => at += 2,
            rest @ [first, ..] if is_base64(first) => {
                return Some(at..at + rest.iter().take_while(|byte| is_base64(byte)).count());
            }
            _ => at += 1,
        }
    }
    None
}
