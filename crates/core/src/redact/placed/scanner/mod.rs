//! One pass over a command, a file or a message, which looks at what follows each name.
//!
//! It is linear: a value is read only as far as the next one of its sort can start, or else is not read again.

mod assignment;

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use memchr::{memchr, memmem, memrchr};

use self::assignment::Assignment;
use super::TextSyntax;
use super::options::{self, NamedPrograms};
use super::value::{self, after_blanks, bare_end, ends_word, is_any_of, is_name_byte, run_end};
use crate::redact::keys::{self, NameKind};

/// After these words a name is followed by its value without `=`, as in `aws configure set`, or `ENV` in a Dockerfile.
const SETTERS: &[&str] = &["set", "config", "setx", "setenv", "ENV"];

/// What shows a line of `.pgpass`, which is `HOST:PORT:DATABASE:USER:PASSWORD`.
const PGPASS_PORT: &str = ":5432:";
/// Options with which a program reads a secret from a pipe.
const PIPE_READERS: &[&str] = &["--password-stdin", "--with-token", "sudo -S"];

/// A line without any of these holds nothing to remove.
static ANCHORS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let others = ["://", "@tcp(", "@unix(", "bearer", "identified", "thin:", "sqlplus", "sudo -S", PGPASS_PORT];
    let anchors = keys::ANCHORS.split(' ').chain(options::anchors()).chain(others);
    AhoCorasick::builder().ascii_case_insensitive(true).build(anchors).ok()
});

/// Where the text has values that their place marks as secret.
pub(super) fn find(text: &[u8], syntax: TextSyntax) -> Vec<Range<usize>> {
    let anchor_in = |text: &[u8]| ANCHORS.as_ref().map_or(Some(0), |anchors| Some(anchors.find(text)?.start()));
    let (mut all, mut carried, mut start) = (Vec::new(), CarriedState::default(), 0);
    let mut delimiter_ahead: Option<&[u8]> = None;
    if syntax == TextSyntax::Command && anchor_in(text).is_none() {
        return all;
    }
    while let Some(mut rest) = text.get(start..) {
        if syntax == TextSyntax::Data && !carried.concerns_next_line() {
            let Some(anchor) = anchor_in(rest) else { break };
            start += rest.get(..anchor).and_then(|before| memrchr(b'\n', before)).map_or(0, |at| at + 1);
            rest = text.get(start..).unwrap_or_default();
        }
        let line = rest.get(..memchr(b'\n', rest).unwrap_or(rest.len())).unwrap_or_default();
        let own_syntax = if delimiter_ahead.is_some() { TextSyntax::Data } else { syntax };
        delimiter_ahead = match delimiter_ahead {
            Some(delimiter) => Some(delimiter).filter(|delimiter| line.trim_ascii() != *delimiter),
            None => data_end(line).filter(|_| syntax == TextSyntax::Command),
        };
        let found = LineScanner::new(line.trim_ascii_end(), own_syntax, &mut carried).scan();
        all.extend(found.into_iter().map(|span| start + span.start..start + span.end));
        start += line.len() + 1;
    }
    all
}

/// The delimiter of a here-document that the line opens, unless a shell may run it.
fn data_end(line: &[u8]) -> Option<&[u8]> {
    let operator = memmem::find(line, b"<<")?;
    let start = run_end(line, operator + 2, |byte| b"- \"'\\".contains(&byte));
    let mut words = line.split(|byte| !is_name_byte(*byte));
    let is_run = words.any(|word| is_any_of(word, &["sh", "bash", "zsh", "dash", "ssh", "su", "eval"]));
    line.get(start..run_end(line, start, is_name_byte)).filter(|delimiter| !is_run && !delimiter.is_empty())
}

/// What the scan of one line passes on to the next.
#[derive(Default)]
struct CarriedState {
    programs: NamedPrograms,
    is_continued: bool,
    /// Whether the last name was that of a secret in a pair such as `name: DB_PASSWORD`, `value: …`.
    awaits_value: bool,
    /// The indentation of a secret's name in YAML, while the lines of its block follow.
    block_indent: Option<usize>,
}

impl CarriedState {
    fn concerns_next_line(&self) -> bool {
        self.is_continued || self.awaits_value || self.block_indent.is_some()
    }
}

/// Scans one line for values that their place marks as secret.
struct LineScanner<'a> {
    text: &'a [u8],
    syntax: TextSyntax,
    carried: &'a mut CarriedState,
    /// Where the first name stands, after any indentation, bullet or `export`.
    first: usize,
    /// The quote that is open, and whether it holds a script, as after `sh -c`.
    quote: Option<u8>,
    is_in_script: bool,
    previous: &'a [u8],
    /// No value that starts before this is read, since one that covered it was read and kept.
    read_up_to: usize,
    found: Vec<Range<usize>>,
}

impl<'a> LineScanner<'a> {
    fn new(text: &'a [u8], syntax: TextSyntax, carried: &'a mut CarriedState) -> Self {
        if !carried.is_continued {
            carried.programs = NamedPrograms::default();
        }
        carried.is_continued = text.ends_with(b"\\");
        let starts_at = |at: usize, start: &str| text.get(at..).is_some_and(|rest| rest.starts_with(start.as_bytes()));
        let mut first = after_blanks(text, 0);
        for start in ["+", "#", "- ", "export "] {
            if starts_at(first, start) {
                first = after_blanks(text, first + start.len());
            }
        }
        let found = Vec::new();
        Self { text, syntax, carried, first, quote: None, is_in_script: false, previous: b"", read_up_to: 0, found }
    }

    fn rest(&self, at: usize) -> &'a [u8] {
        self.text.get(at..).unwrap_or_default()
    }

    fn before(&self, at: usize) -> &'a [u8] {
        self.text.get(..at).unwrap_or_default()
    }

    /// Whether `;` and `&` at this place separate commands.
    fn is_run_by_shell(&self) -> bool {
        self.syntax == TextSyntax::Command && (self.quote.is_none() || self.is_in_script)
    }

    fn scan(mut self) -> Vec<Range<usize>> {
        let indent = after_blanks(self.text, 0);
        self.carried.block_indent = self.carried.block_indent.filter(|of_name| indent > *of_name);
        if self.carried.block_indent.is_some() && !self.rest(indent).contains(&b' ') {
            return Vec::from_iter(value::literal_part(self.text, indent..self.text.len()));
        }
        self.pgpass_entry();
        let mut at = 0;
        loop {
            at = match self.rest(at) {
                [] => return self.found,
                [b'\\', next, ..] if !next.is_ascii_alphabetic() || matches!(next, b'n' | b'r' | b't') => at + 2,
                [quote @ (b'"' | b'\''), ..] => {
                    self.pass_quote(*quote, at);
                    at + 1
                }
                [b':', b'/', b'/', ..] => self.user_info(at + 3).unwrap_or(at + 3),
                rest @ [b'@', ..] if rest.starts_with(b"@tcp(") || rest.starts_with(b"@unix(") => {
                    self.go_data_source(at);
                    at + 1
                }
                [b';' | b'&' | b'|', ..] if self.quote.is_none() => {
                    self.carried.programs = NamedPrograms::default();
                    at + 1
                }
                [first, ..] if is_name_byte(*first) => {
                    let span = at..run_end(self.text, at, is_name_byte);
                    let name = self.text.get(span.clone()).unwrap_or_default();
                    let end = if at < self.read_up_to { None } else { self.after_name(name, span.clone()) };
                    self.previous = name;
                    end.unwrap_or(span.end).max(span.end)
                }
                _ => at + 1,
            };
        }
    }

    fn pass_quote(&mut self, quote: u8, at: usize) {
        let is_apostrophe = quote == b'\'' && self.before(at).last().is_some_and(u8::is_ascii_alphanumeric);
        if self.quote == Some(quote) {
            self.quote = None;
        } else if self.quote.is_none() && !is_apostrophe {
            self.quote = Some(quote);
            self.is_in_script = matches!(self.previous, [b'-', .., b'c'] | b"eval");
        }
    }

    /// Notes the value that the name marks, and gives the place to go on from.
    fn after_name(&mut self, name: &'a [u8], span: Range<usize>) -> Option<usize> {
        let is_awaited = std::mem::take(&mut self.carried.awaits_value) && keys::is_value_field(name);
        if keys::is_name_field(self.previous) {
            self.carried.awaits_value = keys::kind_of(name).is_some_and(|kind| kind != NameKind::Possible);
        }
        if name.starts_with(b"-") {
            if let Some(end) = self.option(span.clone()) {
                return Some(end);
            }
        } else {
            self.carried.programs.note(name);
        }
        let kind = || if is_awaited { Some(NameKind::Secret) } else { keys::kind_of(name) };
        let name_quote = self.before(span.start).last().filter(|quote| matches!(quote, b'"' | b'\''));
        let closed = match self.rest(span.end) {
            [b'\\', b'"', ..] if name_quote == Some(&b'"') => span.end + 2,
            [quote, b']', ..] if name_quote == Some(quote) => span.end + 2,
            [quote, ..] if name_quote == Some(quote) => span.end + 1,
            _ => span.end,
        };
        let next = after_blanks(self.text, closed);
        let (separator, length) = match self.rest(next) {
            [b'=', b'=' | b'~', ..] | [b':', b':', ..] | [b':', b'/', b'/', ..] => return None,
            [b':' | b'?', b'=', ..] | [b'=', b'>', ..] => (b'=', 2),
            [b'=', ..] => (b'=', 1),
            [b':', b' ' | b'\t' | b'"' | b'\'' | b'\\', ..] => (b':', 1),
            // Without a space it is a header, or else a part of an ARN or of `${NAME:-default}`.
            [b':', ..] if closed > span.end || self.is_header(name, name_quote.is_some()) => (b':', 1),
            [b'/', ..] if matches!(self.previous, b"thin" | b"sqlplus") => {
                // Oracle's `USER/PASSWORD@DATABASE`.
                let end =
                    bare_end(self.text, next + 1, |rest| ends_word(rest) || matches!(rest.first(), Some(b'@' | b'/')));
                return self.rest(end).starts_with(b"@").then(|| self.take(next + 1..end, end))?;
            }
            [b'>', ..] if next == span.end && self.before(span.start).ends_with(b"<") => {
                kind().filter(|kind| *kind != NameKind::Possible)?;
                let end = run_end(self.text, next + 1, |byte| byte != b'<');
                return self.rest(end).starts_with(b"</").then(|| self.take(next + 1..end, end))?;
            }
            _ if next > span.end && closed == span.end => return self.after_keyword(name, next),
            _ => return None,
        };
        let (kind, start) = (kind()?, after_blanks(self.text, next + length));
        let is_tight = separator == b'=' && next == span.end && length == 1;
        // In a shell, `TOKEN= make` sets nothing. Test runners print `PASS: name`.
        if (is_tight && start > next + 1) || (separator == b':' && matches!(name, b"PASS" | b"Pass")) {
            return None;
        }
        let quote_before = self.quote;
        if closed > span.end && self.rest(span.end).first() == self.quote.as_ref() {
            self.quote = None;
        }
        let assignment =
            Assignment { name, kind, separator, is_tight, start: span.start, is_quoted: closed > span.end };
        let end = self.assigned(&assignment, start);
        if end.is_none() {
            self.quote = quote_before;
        }
        end
    }

    fn is_header(&self, name: &[u8], is_after_quote: bool) -> bool {
        let has_capital = name.first().is_some_and(u8::is_ascii_uppercase);
        matches!(self.previous, b"-H" | b"--header")
            || is_any_of(name, &["authorization", "cookie"])
            || (name.contains(&b'-') && (is_after_quote || has_capital))
    }

    /// `echo X | docker login --password-stdin`.
    fn piped_secret(&mut self, start: usize) -> Option<usize> {
        let (span, end) = self.word(start);
        // The word is looked at again if it is no secret.
        self.read_up_to = start;
        let reader = self.rest(after_blanks(self.text, end)).strip_prefix(b"|")?;
        let reader = reader.get(..run_end(reader, 0, |byte| !b";&|#".contains(&byte)))?;
        let reads_secret = PIPE_READERS.iter().any(|option| memmem::find(reader, option.as_bytes()).is_some());
        (reads_secret && !self.text.get(span.clone())?.contains(&b' ')).then(|| self.take(span, end))?
    }

    fn pgpass_entry(&mut self) {
        let mut fields = self.text.splitn(5, |byte| *byte == b':');
        if let (Some(b"5432"), Some(password)) = (fields.nth(1), fields.nth(2))
            && self.syntax == TextSyntax::Data
            && !self.text.contains(&b' ')
        {
            self.take(self.text.len() - password.len()..self.text.len(), 0);
        }
    }

    /// `-pX`, `--token X` and `-u USER:PASSWORD`. `--token=X` is an assignment.
    fn option(&mut self, name: Range<usize>) -> Option<usize> {
        // The start of an attached value is enough to tell what the option is.
        let shown = bare_end(self.before((name.end + 24).min(self.text.len())), name.end, |rest| {
            ends_word(rest)
                && rest.first().is_some_and(|first| !matches!(first, b'"' | b'\'') || Some(*first) == self.quote)
        });
        let (length, credential) = self.carried.programs.option(self.text.get(name.start..shown)?)?;
        let is_attached = name.start + length < shown;
        let start = if is_attached { name.start + length } else { after_blanks(self.text, shown) };
        if !is_attached && (start == shown || self.rest(start).starts_with(b"-")) {
            return None;
        }
        let (span, end) = self.word(start);
        let spans = credential.spans(self.text, span);
        let end = (!spans.is_empty()).then_some(end);
        self.found.extend(spans);
        end
    }

    /// SQL's `PASSWORD 'x'` and `IDENTIFIED BY 'x'`, `Bearer x`, `set NAME x`, and a line of `.netrc`.
    fn after_keyword(&mut self, name: &[u8], start: usize) -> Option<usize> {
        if name == b"echo" || (name == b"-n" && self.previous == b"echo") {
            return self.piped_secret(start);
        }
        let is_bearer = name == b"Bearer";
        let is_sql = name.eq_ignore_ascii_case(b"password")
            || (name.eq_ignore_ascii_case(b"by")
                && (is_any_of(self.previous, &["identified"]) || self.previous.ends_with(b"_password")));
        let is_netrc =
            name == b"password" && (self.text.starts_with(b"machine ") || self.rest(self.first).starts_with(b"login "));
        let is_directive = matches!(name, b"requirepass" | b"masterauth" | b"_authToken");
        let is_set = SETTERS.iter().any(|setter| setter.as_bytes() == self.previous)
            && (name.contains(&b'_') || name.contains(&b'.') || !name.iter().any(u8::is_ascii_lowercase))
            && keys::kind_of(name) == Some(NameKind::Secret);
        if !(is_bearer || is_netrc || is_set || is_directive || (is_sql && self.rest(start).starts_with(b"'"))) {
            return None;
        }
        let (span, end) = self.word(start);
        if is_bearer && !self.text.get(span.clone()).is_some_and(keys::looks_generated) {
            return None;
        }
        self.take(span, end)
    }

    /// What the quotes at `start` hold, unless the first of them closes a string, as in `grep "TOKEN=" .env`.
    fn quoted(&self, start: usize) -> Option<(Range<usize>, usize)> {
        let closes = self.rest(start).first() == self.quote.as_ref()
            && !self.rest(start + 1).first().is_some_and(u8::is_ascii_alphanumeric);
        if closes { None } else { value::quoted(self.text, start) }
    }

    /// The shell word at `start` without its quotes, and its end.
    fn word(&mut self, start: usize) -> (Range<usize>, usize) {
        if let Some(quoted) = self.quoted(start) {
            return quoted;
        }
        let end = bare_end(self.text, start, ends_word);
        // As in `-u ann:'pass word'`.
        if let Some((inside, after)) = self.quoted(end).filter(|_| self.before(end).ends_with(b":")) {
            return (start..if value::starts_reference(self.rest(inside.start)) { end } else { after }, after);
        }
        self.read_up_to = end;
        (start..self.without_expansion_start(end), end)
    }

    /// A word ends at the parenthesis of `$(`, whose `$` is no part of the value.
    fn without_expansion_start(&self, end: usize) -> usize {
        end - usize::from(self.before(end).ends_with(b"$") && self.rest(end).starts_with(b"("))
    }

    fn take(&mut self, span: Range<usize>, end: usize) -> Option<usize> {
        self.found.push(value::literal_part(self.text, span)?);
        Some(end)
    }

    /// `USER:PASSWORD@` after `://`. People leave `/`, `#` and `@` in a password unescaped, and clients often accept that.
    fn user_info(&mut self, start: usize) -> Option<usize> {
        let is_run = self.is_run_by_shell();
        let stops = |rest: &[u8]| {
            rest.starts_with(b"://")
                || matches!(rest.first(), Some(b'"' | b'\'' | b'<' | b'>'))
                || (is_run && ends_word(rest))
        };
        let url = self.text.get(start..bare_end(self.text, start, stops))?;
        let authority_end = |from: usize| run_end(url, from, |byte| !matches!(byte, b'/' | b'?' | b'#'));
        let user_end = run_end(url, 0, |byte| !b":/?#\\[".contains(&byte));
        let has_password = url.get(user_end) == Some(&b':');
        let is_port = url
            .get(user_end + 1..authority_end(user_end))
            .is_none_or(|port| port.iter().all(u8::is_ascii_digit) || port.starts_with(b"$"));
        // A web address has `@` in its path too often for the last one to end a password.
        let is_web = memmem::find(self.previous, b"http").is_some();
        let before_query = url.get(..memchr(b'?', url).unwrap_or(url.len()))?;
        let sign = memrchr(b'@', before_query).filter(|_| !is_web).or_else(|| memchr(b'@', url))?;
        let end = authority_end(if has_password && !is_port { sign.max(user_end) } else { 0 });
        let at = memrchr(b'@', url.get(..end)?)?;
        let colon = if has_password { user_end.min(at) } else { at };
        self.found.extend(value::user_and_password(self.text, start..start + at, start + colon));
        Some(start + at)
    }

    /// `USER:PASSWORD@tcp(HOST)/DATABASE`.
    fn go_data_source(&mut self, at: usize) {
        let is_inside = |byte: &&u8| !byte.is_ascii_whitespace() && !b"\"'(".contains(byte);
        let start = at - self.before(at).iter().rev().take_while(is_inside).count();
        if let Some(colon) = self.text.get(start..at).and_then(|pair| memchr(b':', pair))
            && !self.rest(start + colon).starts_with(b"://")
        {
            self.take(start + colon + 1..at, at);
        }
    }
}
