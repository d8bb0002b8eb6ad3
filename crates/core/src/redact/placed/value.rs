//! Where a value ends, and whether it is a secret itself or only says where one is.

use std::ops::Range;

use crate::redact::{MARK, keys};

/// A longer text in quotes that has spaces is no pass phrase.
const MAX_PHRASE_BYTES: usize = 128;
const MAX_PHRASE_WORDS: usize = 8;

/// Settings, types and the words of programming languages.
const KEYWORDS: &[&[&str]] = &[
    &["true", "false", "null", "none", "nil", "undefined", "yes", "no", "on", "off", "0", "1"],
    &["required", "optional", "invalid", "expired", "missing", "redacted", "option", "options", "flag"],
    &["inherit", "include", "omit", "same-origin", "read", "write"],
    &["str", "string", "text", "bytes", "int", "bool", "boolean", "number", "any", "object", "secretstr"],
    &["new", "await", "return", "lambda", "pass", "if"],
];

/// They show that several words are a sentence or an expression.
const FUNCTION_WORDS: &[&str] = &[
    "a", "an", "the", "is", "are", "was", "be", "has", "have", "must", "should", "not", "of", "to", "for", "in", "if",
    "or", "and", "as", "with", "from", "your", "it", "this", "see", "else", "cannot", "needs",
];

/// What a program reads its settings from.
const SETTINGS_OBJECTS: &[&str] =
    &["self", "this", "os", "process", "env", "config", "settings", "args", "options", "props", "var", "local", "req"];

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

pub(super) fn is_any_of(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other.as_bytes()))
}

fn is_keyword(word: &[u8]) -> bool {
    KEYWORDS.iter().any(|words| is_any_of(word, words))
}

/// The end of the bytes from `start` that are all `wanted`.
pub(super) fn run_end(text: &[u8], start: usize, wanted: impl Fn(u8) -> bool) -> usize {
    start + text.get(start..).unwrap_or_default().iter().take_while(|byte| wanted(**byte)).count()
}

pub(super) fn after_blanks(text: &[u8], start: usize) -> usize {
    run_end(text, start, |byte| matches!(byte, b' ' | b'\t'))
}

/// What ends a word in a shell.
pub(super) fn ends_word(rest: &[u8]) -> bool {
    matches!(rest.first(), Some(b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')' | b'`' | b'"' | b'\''))
}

/// The end of a value without quotes: at white space, an escaped line break or quote, or where `stops` says.
pub(super) fn bare_end(text: &[u8], mut at: usize, stops: impl Fn(&[u8]) -> bool) -> usize {
    loop {
        match text.get(at..).unwrap_or_default() {
            [] | [b'\\'] | [b'\\', b'n' | b'r' | b'"', ..] => return at,
            [b'\\', _, ..] => at += 2,
            rest @ [first, ..] if first.is_ascii_whitespace() || stops(rest) => return at,
            _ => at += 1,
        }
    }
}

/// What stands inside the quotes that open at `start`, and the end of the closing one.
pub(super) fn quoted(text: &[u8], start: usize) -> Option<(Range<usize>, usize)> {
    // As in Bash's `$'…'` and Python's `b"…"`.
    let start = start + usize::from(matches!(text.get(start..)?, [b'$', b'\'', ..] | [b'b' | b'r', b'"' | b'\'', ..]));
    let quote: &[u8] = match text.get(start..)? {
        [b'"', ..] => b"\"",
        [b'\'', ..] => b"'",
        [b'\\', b'"', ..] => b"\\\"",
        _ => return None,
    };
    let mut at = start + quote.len();
    loop {
        match text.get(at..)? {
            [] => return None,
            // YAML and SQL double a quote inside a string, and a shell steps out of the string for it.
            [b'\'', b'\'', next, ..] if quote == b"'" && at > start + 1 && *next != b'\'' => at += 2,
            [b'\'', b'\\', b'\'', b'\'', ..] if quote == b"'" => at += 4,
            rest if rest.starts_with(quote) => return Some((start + quote.len()..at, at + quote.len())),
            [b'\\', ..] if quote != b"'" => at += 2,
            _ => at += 1,
        }
    }
}

/// Whether a value that starts so is an expansion, a template or a pattern, or was removed already.
pub(super) fn starts_reference(rest: &[u8]) -> bool {
    let starts =
        ["$(", "${", "{{", "#{", "<%", ".*", ".+", "[^", "(.", "([", "(?", "(\\", "\\$", "\\w", "\\S", " ", MARK];
    starts.iter().any(|start| rest.starts_with(start.as_bytes()))
}

/// The part of a value that is written out, and so is the secret. What a shell would run is never part of it.
pub(super) fn literal_part(text: &[u8], span: Range<usize>) -> Option<Range<usize>> {
    let whole = text.get(span.clone()).filter(|whole| !starts_reference(whole))?;
    let has_blank = whole.iter().any(u8::is_ascii_whitespace);
    let has_backticks = has_blank || memchr::memchr_iter(b'`', whole).nth(1).is_some();
    let starts_code = |at: &usize| match whole.get(*at..) {
        Some([b'$', b'(' | b'{', ..]) => true,
        Some([b'`', ..]) => has_backticks,
        // Which quotes open and which close can be misjudged, and then this is a command between two strings.
        Some([b';' | b'&' | b'|' | b'\n', ..]) => has_blank,
        _ => false,
    };
    let value = whole.get(..(0..whole.len()).find(starts_code).unwrap_or(whole.len()))?;
    let is_literal = (value.iter().any(u8::is_ascii_alphanumeric) || (value.len() > 3 && !value.is_ascii()))
        && !(has_blank && value.len() > MAX_PHRASE_BYTES)
        && !is_keyword(value)
        && !is_placeholder(value)
        && !is_path(value);
    is_literal.then_some(span.start..span.start + value.len())
}

fn is_placeholder(value: &[u8]) -> bool {
    match value {
        [b'$', name @ ..] => {
            let is_mixed = name.iter().any(u8::is_ascii_lowercase) && name.iter().any(u8::is_ascii_digit);
            !is_mixed && name.iter().all(|byte| is_name_byte(*byte) || b"$:/@".contains(byte))
        }
        [b'{', .., b'}'] | [b'<', .., b'>'] | [b'[', .., b']'] | [b'%', .., b'%'] | [b'%', _] => {
            let classes = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
            !classes.iter().all(|class| value.iter().any(class))
        }
        _ => value.len() >= 3 && value.iter().all(|byte| byte.eq_ignore_ascii_case(&b'x')),
    }
}

/// Base64 may start with a slash too, but has letters of both cases and no dot.
fn is_path(value: &[u8]) -> bool {
    let is_absolute = value.starts_with(b"/")
        && (value.contains(&b'.') || value.starts_with(b"/Users/") || !value.iter().any(u8::is_ascii_uppercase));
    let is_relative = ["./", "../", "~/"].iter().any(|start| value.starts_with(start.as_bytes()));
    (is_absolute || is_relative) && value.iter().all(|byte| is_name_byte(*byte) || matches!(byte, b'/' | b'~'))
}

/// Whether a value without quotes, in a place where source code could stand, is an expression or a type.
/// `is_alone` says that the name, the separator and the value are all that their line holds.
pub(super) fn is_code(name: &[u8], separator: u8, text: &[u8], span: Range<usize>, is_alone: bool) -> bool {
    let start = run_end(text, span.start, |byte| matches!(byte, b'&' | b'*' | b'!' | b'@' | b'$'));
    let end = run_end(text, start, |byte| byte.is_ascii_alphanumeric() || b"_.:!?".contains(&byte));
    let (path, rest) = (text.get(start..end).unwrap_or_default(), text.get(end..).unwrap_or_default());
    if let [b'(' | b'[' | b'<' | b'{', inside @ ..] = rest {
        return inside.len() <= 1
            || inside.ends_with(b",")
            || inside.iter().take(128).any(|byte| b")]>}\"'".contains(byte));
    }
    let after = text.get(end..span.end).unwrap_or_default();
    let is_listed = !after.is_empty() && after.iter().all(|byte| b",;:)]}".contains(byte));
    if !after.is_empty() && !is_listed {
        // Words with hyphens or slashes are prose.
        return !is_alone && after.iter().all(|byte| byte.is_ascii_alphabetic() || b"-/.,".contains(byte));
    }
    if is_setting(path) {
        return true;
    }
    if path.iter().any(u8::is_ascii_digit) {
        return path.len() < 4 || (path.iter().all(u8::is_ascii_digit) && !is_alone);
    }
    let is_variable = || {
        let has_words = path.contains(&b'_') || path.iter().any(u8::is_ascii_uppercase);
        path.contains(&b'.') || path.contains(&b':') || (has_words && keys::kind_of(path).is_some())
    };
    let repeats_name = name.len().checked_sub(path.len()).and_then(|at| name.get(at..));
    !is_alone
        || is_listed
        || name.starts_with(b"self.")
        || (repeats_name.is_some_and(|end| end.eq_ignore_ascii_case(path)) && (separator == b'=' || name == path))
        || (separator == b'=' && is_variable())
}

/// Whether a dotted name is where a program keeps a secret, as in `self.token` or `config.db`.
pub(super) fn is_setting(path: &[u8]) -> bool {
    let mut segments = path.split(|byte| matches!(byte, b'.' | b':'));
    let (first, last) = (segments.next().unwrap_or_default(), segments.next_back());
    last.is_some_and(|last| keys::kind_of(last).is_some() || is_any_of(first, SETTINGS_OBJECTS))
}

/// The rest of a line, if that is a pass phrase of several words.
pub(super) fn phrase(line: &[u8], start: usize) -> Option<Range<usize>> {
    let rest = line.get(start..)?;
    let rest = rest.get(..memchr::memmem::find(rest, b" #").unwrap_or(rest.len()))?.trim_ascii_end();
    let is_plain = |word: &[u8]| {
        !is_keyword(word)
            && !is_any_of(word, FUNCTION_WORDS)
            && word.iter().any(u8::is_ascii_alphanumeric)
            && !word.iter().any(|byte| b"()[]{}<>,;=|`\"'\\".contains(byte))
    };
    let words = || rest.split(|byte| *byte == b' ');
    let is_phrase = (2..=MAX_PHRASE_WORDS).contains(&words().count()) && words().all(is_plain) && !rest.ends_with(b".");
    is_phrase.then_some(start..start + rest.len())
}

/// The value of each `NAME=VALUE` in a list of cookies, and the end of the list.
pub(super) fn cookies(text: &[u8], mut at: usize) -> (Vec<Range<usize>>, usize) {
    let mut values = Vec::new();
    loop {
        let name_end = run_end(text, at, is_name_byte);
        if name_end == at || text.get(name_end) != Some(&b'=') {
            return (values, at);
        }
        let bare = || {
            let end = bare_end(text, name_end + 1, ends_word);
            (name_end + 1..end, end)
        };
        let starts_with_letter =
            |(inside, _): &(Range<usize>, usize)| text.get(inside.start).is_some_and(u8::is_ascii_alphanumeric);
        let (value, end) = quoted(text, name_end + 1).filter(starts_with_letter).unwrap_or_else(bare);
        values.extend(literal_part(text, value));
        if text.get(end) != Some(&b';') {
            return (values, end);
        }
        at = after_blanks(text, end + 1);
    }
}

/// The password in `USER:PASSWORD`, and the user if that is a token, as in `TOKEN:x-oauth-basic`.
pub(super) fn user_and_password(text: &[u8], span: Range<usize>, colon: usize) -> Vec<Range<usize>> {
    let password = (colon + 1).min(span.end)..span.end;
    let is_filler = is_any_of(text.get(password.clone()).unwrap_or_default(), &["", "x", "x-oauth-basic", "api_token"]);
    let user = span.start..colon;
    if is_filler && text.get(user.clone()).is_some_and(keys::looks_generated) {
        return vec![user];
    }
    Vec::from_iter(literal_part(text, password))
}
