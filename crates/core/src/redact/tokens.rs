//! Replacing parts of valid JSON while the rest stays as it was written.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{StringBytes, end_of_string};

/// One token of valid JSON. Strings keep their quotes and escapes.
#[derive(Clone, Copy)]
pub(crate) enum JsonToken<'a> {
    Key(&'a str),
    Text(&'a str),
    Number(&'a str),
    /// `true`, `false` or `null`.
    Word,
    Open,
    Close,
}

/// An iterator over the tokens of valid JSON, with their byte ranges.
pub(crate) struct JsonTokens<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> JsonTokens<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// Passes one whole value, and gives its first token and its place.
    pub(crate) fn skip_value(&mut self) -> Option<(JsonToken<'a>, Range<usize>)> {
        let (first, place) = self.next()?;
        let mut depth = usize::from(matches!(first, JsonToken::Open));
        while depth > 0 {
            match self.next()?.0 {
                JsonToken::Open => depth += 1,
                JsonToken::Close => depth -= 1,
                _ => {}
            }
        }
        Some((first, place.start..self.at))
    }

    fn byte(&self) -> Option<u8> {
        self.json.as_bytes().get(self.at).copied()
    }

    fn pass(&mut self, wanted: impl Fn(u8) -> bool) {
        while self.byte().is_some_and(&wanted) {
            self.at += 1;
        }
    }
}

impl<'a> Iterator for JsonTokens<'a> {
    type Item = (JsonToken<'a>, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        self.pass(|byte| byte.is_ascii_whitespace() || matches!(byte, b',' | b':'));
        let (start, first) = (self.at, self.byte()?);
        self.at += 1;
        match first {
            b'{' | b'[' => Some((JsonToken::Open, start..self.at)),
            b'}' | b']' => Some((JsonToken::Close, start..self.at)),
            b'"' => {
                self.at = end_of_string(self.json.as_bytes(), self.at)?;
                let place = start..self.at;
                let quoted = self.json.get(place.clone())?;
                self.pass(|byte| byte.is_ascii_whitespace());
                Some((if self.byte() == Some(b':') { JsonToken::Key(quoted) } else { JsonToken::Text(quoted) }, place))
            }
            _ => {
                self.pass(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-'));
                let scalar = self.json.get(start..self.at)?;
                let token = if first.is_ascii_alphabetic() { JsonToken::Word } else { JsonToken::Number(scalar) };
                Some((token, start..self.at))
            }
        }
    }
}

/// The text of a string or number. It is decoded as bytes, so half a surrogate pair hides nothing after it.
pub(crate) fn text_of(written: &str) -> Cow<'_, str> {
    if !written.contains('\\') {
        return written.trim_matches('"').into();
    }
    let Ok(StringBytes(bytes)) = serde_json::from_str(written) else { return written.into() };
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The JSON with each string or number that `change` has a text for replaced, or `None` when there is none.
pub(super) fn map_values(json: &str, mut change: impl FnMut(&str) -> Option<String>) -> Option<String> {
    let mut rewrite = JsonRewriter::new(json);
    for (token, place) in JsonTokens::new(json) {
        if let JsonToken::Text(written) | JsonToken::Number(written) = token
            && let Some(changed) = change(&text_of(written))
        {
            rewrite.replace(place, &changed);
        }
    }
    rewrite.finish()
}

/// Replaces parts of a JSON text, which it copies only once something is replaced.
pub(super) struct JsonRewriter<'a> {
    original: &'a str,
    copy: Vec<u8>,
    copied: usize,
}

impl<'a> JsonRewriter<'a> {
    pub(crate) fn new(original: &'a str) -> Self {
        Self { original, copy: Vec::new(), copied: 0 }
    }

    /// Puts `text` at `place` as a JSON string. Places must come in order.
    pub(crate) fn replace(&mut self, place: Range<usize>, text: &str) {
        if self.copy.is_empty() {
            self.copy.reserve(self.original.len() + 64);
        }
        self.copy.extend_from_slice(self.original.as_bytes().get(self.copied..place.start).unwrap_or_default());
        // Writing a string to a vector cannot fail.
        let _ = serde_json::to_writer(&mut self.copy, text);
        self.copied = place.end;
    }

    pub(crate) fn finish(mut self) -> Option<String> {
        if self.copy.is_empty() {
            return None;
        }
        self.copy.extend_from_slice(self.original.as_bytes().get(self.copied..).unwrap_or_default());
        Some(String::from_utf8(self.copy).unwrap_or_default())
    }
}
