//! Values that their place marks as secret, such as the password in a URL or the value of `API_TOKEN=`.
//!
//! They are kept out of records. Unlike findings they decide nothing, since a place is only a hint.

mod hidden;
mod options;
mod scanner;
mod value;

use std::ops::Range;

pub(crate) use hidden::HiddenValues;

use self::hidden::RemovedValues;
use self::options::{NamedPrograms, SecretPart};
use super::MARK;
use super::detector::marked;
use super::keys::{self, NameKind};
use super::tokens::{self, JsonRewriter, JsonToken, JsonTokens};
use super::views::{DecodedView, EncodingLayer};

/// How many times JSON may stand in a string of other JSON and still have its keys looked at.
const MAX_EMBEDDING: u8 = 2;

/// Whether a text is read as a shell command or as data.
#[derive(Clone, Copy, PartialEq)]
enum TextSyntax {
    /// A shell runs it, so `;` ends a value and what follows must stay readable.
    Command,
    /// A file or a message, in which a value may hold any punctuation.
    Data,
}

/// The text without such values, or `None` when it has none.
pub(super) fn remove_from_text(text: &str) -> Option<String> {
    marked(text, spans(text, TextSyntax::Data))
}

/// The same for each string of valid JSON. The values under secret keys stay.
pub(super) fn remove_from_strings(json: &str) -> Option<String> {
    JsonRedactor { reads_keys: false, removed: &mut |_| {} }.json(json, MAX_EMBEDDING)
}

/// The JSON without such values and those under secret keys, and what was taken out of it.
pub(super) fn remove_from_arguments(json: &str) -> Option<(String, RemovedValues)> {
    let mut values = RemovedValues::default();
    let clean = JsonRedactor { reads_keys: true, removed: &mut |value| values.add(value) }.json(json, MAX_EMBEDDING)?;
    Some((values.remove_repeats(clean), values))
}

fn spans(text: &str, syntax: TextSyntax) -> Vec<Range<usize>> {
    let mut spans = scanner::find(text.as_bytes(), syntax);
    // One URL may stand in the query of another.
    if text.contains("%3")
        && let Some(view) = DecodedView::of(text.as_bytes(), EncodingLayer::Percent)
    {
        spans.extend(scanner::find(&view.text, syntax).into_iter().map(|span| view.back(span)));
    }
    spans
}

/// Goes through JSON and removes the values that their place marks as secret.
struct JsonRedactor<'a> {
    reads_keys: bool,
    removed: &'a mut dyn FnMut(&str),
}

impl JsonRedactor<'_> {
    fn json(&mut self, json: &str, embedding: u8) -> Option<String> {
        let (mut rewrite, mut tokens) = (JsonRewriter::new(json), JsonTokens::new(json));
        let mut key = std::borrow::Cow::Borrowed("");
        // A command may be given as a list of words.
        let mut programs = NamedPrograms::default();
        let mut awaited: Option<SecretPart> = None;
        // As in `{"name": "DB_PASSWORD", "value": "…"}`.
        let mut is_named_secret = false;
        while let Some((token, at)) = tokens.next() {
            let after_option = awaited.take();
            let quoted = match token {
                JsonToken::Text(quoted) => quoted,
                JsonToken::Key(quoted) => {
                    key = tokens::text_of(quoted);
                    if self.reads_keys && keys::is_secret(&key) {
                        self.remove_member(json, &mut tokens, &mut rewrite);
                    }
                    continue;
                }
                JsonToken::Close => {
                    is_named_secret = false;
                    continue;
                }
                _ => continue,
            };
            let text = tokens::text_of(quoted);
            if embedding > 0 && is_json(&text) {
                if let Some(clean) = self.json(&text, embedding - 1) {
                    rewrite.replace(at, &clean);
                }
                continue;
            }
            let (name, word) = (key.as_bytes(), text.as_bytes());
            let mut found = spans(&text, syntax_under(&key));
            let is_secret_member = keys::kind_of(name).is_some_and(|kind| kind.takes(name, word))
                || (is_named_secret && keys::is_value_field(name));
            if self.reads_keys && is_secret_member {
                found.extend(SecretPart::Whole.spans(word, 0..word.len()));
            }
            if let Some(credential) = after_option.filter(|_| !text.starts_with('-')) {
                found.extend(credential.spans(word, 0..word.len()));
            }
            if keys::is_name_field(name) {
                is_named_secret = keys::kind_of(word).is_some_and(|kind| kind != NameKind::Possible);
            }
            match programs.option(word) {
                Some((length, credential)) if length == word.len() => awaited = Some(credential),
                Some((length, credential)) => found.extend(credential.spans(word, length..word.len())),
                None => programs.note(text.rsplit('/').next().unwrap_or_default().as_bytes()),
            }
            found.iter().filter_map(|span| text.get(span.clone())).for_each(&mut *self.removed);
            if let Some(clean) = marked(&text, found) {
                rewrite.replace(at, &clean);
            }
        }
        rewrite.finish()
    }

    fn remove_member(&mut self, json: &str, tokens: &mut JsonTokens<'_>, rewrite: &mut JsonRewriter<'_>) {
        let Some((_, at)) = tokens.skip_value().filter(|(first, _)| !matches!(first, JsonToken::Word)) else { return };
        for (token, _) in JsonTokens::new(json.get(at.clone()).unwrap_or_default()) {
            if let JsonToken::Text(written) | JsonToken::Number(written) = token {
                (self.removed)(&tokens::text_of(written));
            }
        }
        rewrite.replace(at, MARK);
    }
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

fn syntax_under(key: &str) -> TextSyntax {
    let names = ["command", "commands", "cmd", "script", "shell", "line", "args", "argv", "run"];
    let last_word = key.rsplit(['_', '-']).next().unwrap_or_default();
    let is_command = names.iter().any(|name| last_word.eq_ignore_ascii_case(name)) || key.ends_with("Command");
    if is_command { TextSyntax::Command } else { TextSyntax::Data }
}
