//! What a JSONPath means for text that is no JSON, which can still hold the field or its value.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use memchr::memmem;

use super::walk::StringRole;
use super::{MASKED, MaskSet, Unmaskable, byte_at, byte_before};
use crate::json::end_of_string;
use crate::redact::{JsonToken, JsonTokens, token_text};

/// The most bytes of masked values that are searched for in text.
const MAX_RESTATED_BYTES: usize = 1 << 20;
/// Text up to this size is searched for each value in turn, however many there are.
const SHORT_PROSE_BYTES: usize = 4096;
/// How many quotes, spaces and marks of emphasis may stand beside a field's name.
const MAX_PADDING: usize = 64;

/// The values in `salary: 9`, `salary=9` and `'salary': 9`, for each name that a path ends in.
/// It fails where the name heads a column or a block, since the end of its values cannot be told.
pub(super) fn field_values(
    masks: &MaskSet,
    text: &[u8],
    span: Range<usize>,
    role: StringRole,
) -> Result<Vec<Range<usize>>, Unmaskable> {
    let names = || masks.paths.iter().flat_map(|path| path.last_names());
    let search = masks.field_names.get_or_init(|| {
        AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true).build(names()).ok()
    });
    let mut values: Vec<Range<usize>> = Vec::new();
    for name in whole_words(search.as_ref().ok_or(Unmaskable::TooManyValues)?, text, span) {
        let is_quoted = matches!(byte_at(text, name.end), b'"' | b'\'' | b'\\');
        // In a string of some JSON, only the remains of other JSON count. A note may mention a salary.
        if values.last().is_some_and(|value| name.start < value.end) || (role == StringRole::Data && !is_quoted) {
            continue;
        }
        let after = padding(text.iter().skip(name.end));
        let before = padding(text.iter().take(name.start).rev());
        if matches!(after.next, b':' | b'=') {
            values.extend(value_after(text, name.end + after.length + 1, is_quoted)?);
        } else if role == StringRole::Message && (before.next == b'<' || (before.ends_cell() && after.ends_cell())) {
            return Err(Unmaskable::FieldOutsideJson);
        }
    }
    Ok(values)
}

/// What stands between a field's name and the next byte that means something.
struct NamePadding {
    length: usize,
    spaces: usize,
    /// That byte, or a line break at the end of the text.
    next: u8,
}

fn padding<'a>(bytes: impl Iterator<Item = &'a u8>) -> NamePadding {
    let mut padding = NamePadding { length: 0, spaces: 0, next: b'\n' };
    for byte in bytes.take(MAX_PADDING) {
        if !matches!(byte, b' ' | b'"' | b'\'' | b'\\' | b'*' | b'`' | b'#') {
            padding.next = *byte;
            break;
        }
        padding.length += 1;
        padding.spaces += usize::from(*byte == b' ');
    }
    padding
}

impl NamePadding {
    fn ends_cell(&self) -> bool {
        // 0xBF ends a byte order mark.
        self.spaces > 1 || matches!(self.next, b',' | b';' | b'|' | b'\t' | b'\r' | b'\n' | b'<' | b'>' | 0xBF)
    }
}

/// A quoted value ends at its quote. Another ends with its line, or with its member if its name is quoted.
fn value_after(text: &[u8], mut start: usize, is_member: bool) -> Result<Option<Range<usize>>, Unmaskable> {
    while matches!(byte_at(text, start), b' ' | b'\t' | b'*' | b'=') {
        start += 1;
    }
    let rest = text.get(start..).unwrap_or_default();
    let length = match rest {
        [] => return Ok(None),
        _ if rest.starts_with(MASKED.as_bytes()) => return Ok(None),
        [b'"', b'"', b'"', ..] | [b'\r' | b'\n' | b'{' | b'[' | b'|' | b'>', ..] => {
            return Err(Unmaskable::FieldOutsideJson);
        }
        [b'"', ..] => end_of_string(rest, 1).unwrap_or(rest.len()),
        [b'\'', ..] => {
            let is_closing = |at: &usize| byte_at(rest, *at) == b'\'' && byte_before(rest, *at, 1) != b'\\';
            // In YAML and SQL a quote inside is written twice.
            let is_single =
                |at: &usize| byte_at(rest, at + 1) != b'\'' && (*at == 1 || byte_before(rest, *at, 1) != b'\'');
            (1..rest.len()).filter(is_closing).find(is_single).map_or(rest.len(), |at| at + 1)
        }
        _ => {
            let ends = |byte: &u8| matches!(byte, b'\r' | b'\n') || (is_member && matches!(byte, b',' | b'}'));
            let value = rest.split(ends).next().unwrap_or(rest);
            let count = |bracket: u8| value.iter().filter(|byte| **byte == bracket).count();
            // As in `date(1990, 1, 2)`.
            if count(b'(') > count(b')') {
                return Err(Unmaskable::FieldOutsideJson);
            }
            value.len()
        }
    };
    Ok(Some(start..start + length))
}

/// The matches in a stretch of text that are no part of a longer word.
pub(super) fn whole_words(search: &AhoCorasick, text: &[u8], span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_whole = move |found: &Range<usize>| {
        let is_mark = text.get(found.start.wrapping_sub(1)..).is_some_and(|rest| rest.starts_with(MASKED.as_bytes()));
        !is_mark && !is_in_word(byte_before(text, found.start, 1)) && !is_in_word(byte_at(text, found.end))
    };
    search.find_iter(Input::new(text).span(span)).map(|found| found.range()).filter(is_whole)
}

/// A search for the strings and numbers in `masked_json`, unless none of them can be in `prose`.
pub(super) fn search_for_values(masked_json: &[u8], prose: &[u8]) -> Result<Option<AhoCorasick>, Unmaskable> {
    if masked_json.is_empty() || prose.is_empty() {
        return Ok(None);
    }
    let (json, mut values, mut bytes) = (String::from_utf8_lossy(masked_json), BTreeSet::new(), 0);
    for (token, _) in JsonTokens::new(&json) {
        let (JsonToken::Text(written) | JsonToken::Number(written)) = token else { continue };
        for value in spellings(token_text(written).trim()) {
            let may_occur = prose.len() > SHORT_PROSE_BYTES || memmem::find(prose, value.as_bytes()).is_some();
            let length = value.len();
            if may_occur && length > 0 && value != MASKED && values.insert(value) {
                bytes += length;
            }
        }
        if bytes > MAX_RESTATED_BYTES {
            return Err(Unmaskable::TooManyValues);
        }
    }
    if values.is_empty() {
        return Ok(None);
    }
    let search = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values);
    search.map(Some).map_err(|_| Unmaskable::TooManyValues)
}

/// The value, and if it is a large number, its whole part with and without separators of thousands.
fn spellings(value: &str) -> Vec<String> {
    let mut spellings = vec![value.to_owned()];
    let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
    let whole = whole.trim_start_matches('-');
    if (4..=20).contains(&whole.len()) && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        spellings.extend(["", ",", ".", " ", "'"].map(|separator| groups.join(separator)));
    }
    spellings
}
