//! The value in `NAME=VALUE` or `NAME: VALUE`.

use std::ops::Range;

use super::LineScanner;
use crate::redact::keys::NameKind;
use crate::redact::placed::TextSyntax;
use crate::redact::placed::value::{self, after_blanks, bare_end, ends_word, is_any_of, is_name_byte, run_end};

const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "apikey", "key", "ssws", "negotiate", "ntlm", "dpop"];

/// A name and a separator, before their value.
#[derive(Clone, Copy)]
pub(super) struct Assignment<'a> {
    pub name: &'a [u8],
    pub kind: NameKind,
    /// `=` or `:`.
    pub separator: u8,
    /// Whether it is `NAME=VALUE`, without spaces.
    pub is_tight: bool,
    /// Where the name starts, and whether it has quotes of its own.
    pub start: usize,
    pub is_quoted: bool,
}

impl Assignment<'_> {
    fn has_lower_case(&self) -> bool {
        self.name.iter().any(u8::is_ascii_lowercase)
    }
}

impl LineScanner<'_> {
    /// Notes the value that starts at `start`, if it is a secret, and gives the place to go on from.
    pub(super) fn assigned(&mut self, assignment: &Assignment<'_>, mut start: usize) -> Option<usize> {
        let Assignment { name, kind, separator, is_tight, .. } = *assignment;
        let before = self.before(assignment.start);
        let is_in_query = is_tight && matches!(before.last(), Some(b'?' | b'&'));
        let fits = |value: &[u8]| if is_in_query { kind.takes_in_query(value) } else { kind.takes(name, value) };
        if let Some((mut span, end)) = self.quoted(start) {
            if kind == NameKind::Authorization {
                span.start = self.after_scheme(span.start).unwrap_or(span.start).min(span.end);
            }
            if kind == NameKind::Cookie && self.take_cookies(span.start).is_some() {
                return Some(end);
            }
            return self.text.get(span.clone()).is_some_and(fits).then(|| self.take(span, end))?;
        }
        let scheme_end = (kind == NameKind::Authorization).then(|| self.after_scheme(start)).flatten();
        start = scheme_end.unwrap_or(start);
        if kind == NameKind::Cookie
            && let Some(end) = self.take_cookies(start)
        {
            return Some(end);
        }
        let starts_line =
            self.syntax == TextSyntax::Data && assignment.start == self.first + usize::from(assignment.is_quoted);
        if starts_line && kind == NameKind::Secret && matches!(self.rest(start), b"|" | b"|-" | b">" | b">-") {
            self.carried.block_indent = Some(self.first);
        }
        if start < self.read_up_to || self.rest(start).starts_with(b"|") || value::starts_reference(self.rest(start)) {
            return None;
        }
        if starts_line
            && !is_tight
            && kind == NameKind::Secret
            && let Some(phrase) = value::phrase(self.text, start)
        {
            return self.take(phrase.clone(), phrase.end);
        }
        let whole_end = if is_in_query { None } else { self.end_of_item(assignment, starts_line, start) };
        let end = whole_end.unwrap_or_else(|| {
            let stops = |rest: &[u8]| ends_word(rest) || (is_in_query && rest.starts_with(b"#"));
            self.read_up_to = bare_end(self.text, start, stops);
            self.without_expansion_start(self.read_up_to)
        });
        let is_last_of_list =
            whole_end.is_none() && self.text.get(start..end).is_some_and(|it| it.len() > 1 && it.ends_with(b","));
        let span = start..end - usize::from(is_last_of_list);
        let may_be_code =
            if is_tight { !is_in_query && self.may_be_argument(assignment, &span) } else { scheme_end.is_none() };
        let is_code = may_be_code && value::is_code(name, separator, self.text, span.clone(), whole_end.is_some());
        (!is_code && self.text.get(span.clone()).is_some_and(fits)).then(|| self.take(span, end))?
    }

    /// `f(password=password)` and `token=env["T"]` may be code, and `PASSWORD=swordfish` never is.
    fn may_be_argument(&self, assignment: &Assignment<'_>, span: &Range<usize>) -> bool {
        let given = self.text.get(span.clone()).unwrap_or_default();
        let next = self.rest(span.end).first().filter(|next| Some(*next) != self.quote.as_ref());
        let has_punctuation = matches!(next, Some(b',' | b'(' | b')' | b'"' | b'\''))
            || given.ends_with(b",")
            || given.iter().any(|byte| b"([)".contains(byte));
        (has_punctuation || value::is_setting(given))
            && assignment.has_lower_case()
            && !assignment.name.starts_with(b"-")
    }

    /// The end of a value that may hold punctuation, since it and its name fill a line of a file, a string, or a field
    /// of a connection string.
    fn end_of_item(&self, assignment: &Assignment<'_>, starts_line: bool, start: usize) -> Option<usize> {
        let before = self.before(assignment.start);
        let opener = before.last().copied().filter(|_| !assignment.is_quoted);
        let closer = opener.filter(|byte| matches!(byte, b'"' | b'\''));
        let is_field = opener == Some(b';');
        let is_inner_string = closer.is_some() && closer != self.quote;
        if (self.is_run_by_shell() && !is_inner_string)
            || !(starts_line || is_field || closer.is_some() || before.ends_with(b"\\n"))
        {
            return None;
        }
        let stops = |rest: &[u8]| match rest {
            [first, ..] if Some(*first) == closer.or(self.quote) => true,
            [b';', ..] if is_field => true,
            // A form or a connection string goes on with further fields. A variable in a `.env` file does not.
            [b';' | b'&', next @ ..] if !starts_line || assignment.has_lower_case() => {
                let name_end = run_end(next, 0, is_name_byte);
                name_end > 0 && next.get(name_end) == Some(&b'=')
            }
            _ => false,
        };
        let end = bare_end(self.text, start, stops);
        let next = after_blanks(self.text, end);
        (next == end || self.rest(next).starts_with(b"#")).then_some(end)
    }

    /// The place after `Bearer ` and its like.
    fn after_scheme(&self, start: usize) -> Option<usize> {
        let end = run_end(self.text, start, |byte| byte.is_ascii_alphabetic());
        let next = after_blanks(self.text, end);
        let word = self.text.get(start..end).filter(|_| next > end)?;
        // Any other scheme has a capital, and only the credential after it.
        let is_other = || {
            let after = self.rest(bare_end(self.text, next, ends_word));
            word.first().is_some_and(u8::is_ascii_uppercase) && matches!(after, [] | [b'"' | b'\'' | b'\\', ..])
        };
        (is_any_of(word, SCHEMES) || is_other()).then_some(next)
    }

    fn take_cookies(&mut self, start: usize) -> Option<usize> {
        let (values, end) = value::cookies(self.text, start);
        self.found.extend(values);
        (end > start).then_some(end)
    }
}
