//! The word or key before a number, which can say what the number is.

use super::super::byte_before;
use super::is_escape_letter;

const AFTER_LABELS: [&str; 5] = ["number", "numbers", "num", "no", "nr"];

/// Whether one of these words stands just before the position, as in `Phone: ` or `"mobileNumber": "`.
pub(super) fn stands_before(text: &[u8], start: usize, labels: &[&str]) -> bool {
    let is_among = |words: &[&str], word: &[u8]| words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(word));
    let mut end = start;
    while start - end < 12 && b"\"'\\:=. [(#*>".contains(&byte_before(text, end, 1)) {
        end -= 1;
    }
    // As in `phone2`.
    end -= usize::from(end < start && byte_before(text, end, 1).is_ascii_digit());
    let mut word = word_before(text, end);
    if is_among(&AFTER_LABELS, word) {
        end -= word.len();
        word = word_before(text, end - usize::from(b"_-. ".contains(&byte_before(text, end, 1))));
    }
    is_among(labels, word)
}

/// The last word of a name in any style: `home_phone`, `homePhone` and `HOME_PHONE` all end in the same.
fn word_before(text: &[u8], end: usize) -> &[u8] {
    let is_upper = byte_before(text, end, 1).is_ascii_uppercase();
    let mut start = end;
    while end - start < 16 && byte_before(text, start, 1).is_ascii_alphabetic() && !is_escape_letter(text, start - 1) {
        match (is_upper, byte_before(text, start, 1).is_ascii_uppercase()) {
            (true, false) => break,
            (false, true) => return text.get(start - 1..end).unwrap_or_default(),
            _ => start -= 1,
        }
    }
    text.get(start..end).unwrap_or_default()
}
