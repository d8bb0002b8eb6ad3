//! Removing real credentials from answers. Each is overwritten in place, so lengths and binary framing stay valid.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind, packed};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use toolgate_core::json::Raw;

/// A shorter value, such as the key `test` of a local model, would be found in ordinary text.
pub(super) const MIN_SECRET_BYTES: usize = 8;

/// Finds each real value in the spellings in which a server may repeat it.
pub(super) struct SecretMask {
    spellings: Vec<Vec<u8>>,
    finder: AhoCorasick,
    /// Passes over clean text with vector instructions. `finder` looks for bytes that are rare in prose, and is slow on archives.
    quick_finder: Option<packed::Searcher>,
}

/// Masks a stream whose chunks may end within a secret.
pub(super) struct StreamMask<'a> {
    mask: &'a SecretMask,
    held: Vec<u8>,
}

impl SecretMask {
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> anyhow::Result<Self> {
        let all: BTreeSet<_> = secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES).flat_map(spellings).collect();
        let spellings: Vec<_> = all.into_iter().map(String::into_bytes).collect();
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&spellings)?;
        let quick_finder = packed::Searcher::new(&spellings);
        Ok(Self { spellings, finder, quick_finder })
    }

    /// Masks a text that is complete.
    pub(super) fn whole(&self, text: Bytes) -> Bytes {
        let length = text.len();
        self.before(text, length).0
    }

    pub(super) fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut().filter(|value| self.finder.is_match(value.as_bytes())) {
            let masked = self.whole(Bytes::copy_from_slice(value.as_bytes()));
            *value = HeaderValue::from_maybe_shared(masked).unwrap_or(HeaderValue::from_static("*"));
        }
    }

    pub(super) fn stream(&self) -> StreamMask<'_> {
        StreamMask { mask: self, held: Vec::new() }
    }

    /// Masks the secrets that start before `limit`, and also gives where the last one ends. Clean text is not copied.
    fn before(&self, text: Bytes, limit: usize) -> (Bytes, usize) {
        if self.quick_finder.as_ref().is_some_and(|finder| finder.find(&text).is_none()) {
            return (text, 0);
        }
        let mut masked: Option<Vec<u8>> = None;
        let mut end = 0;
        for found in self.finder.find_iter(&text).take_while(|found| found.start() < limit) {
            masked.get_or_insert_with(|| text.to_vec()).get_mut(found.range()).unwrap_or_default().fill(b'*');
            end = found.end();
        }
        (masked.map_or(text, Bytes::from), end)
    }

    /// The length of the longest end of `text` that more text could turn into a secret.
    fn unfinished(&self, text: &[u8]) -> usize {
        let longest = |spelling: &Vec<u8>| {
            let (_, starts) = spelling.split_last()?;
            let mut lengths = memchr::memrchr_iter(*text.last()?, starts).map(|position| position + 1);
            lengths.find(|length| spelling.get(..*length).is_some_and(|start| text.ends_with(start)))
        };
        self.spellings.iter().filter_map(longest).max().unwrap_or(0)
    }
}

impl StreamMask<'_> {
    /// What may be passed on now. Only the start of a secret is held back, so an event that ends its line never waits.
    pub(super) fn push(&mut self, chunk: Bytes) -> Bytes {
        let text = if self.held.is_empty() { chunk } else { [self.held.as_slice(), &chunk].concat().into() };
        let certain = text.len() - self.mask.unfinished(&text);
        let (mut text, masked_to) = self.mask.before(text, certain);
        self.held = text.split_off(certain.max(masked_to)).to_vec();
        text
    }

    pub(super) fn finish(self) -> Bytes {
        self.mask.whole(self.held.into())
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let quoted = Raw::of(secret);
    let in_json = quoted.as_str().trim_matches('"');
    let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut all = vec![secret.to_owned(), in_json.to_owned(), in_json.replace('/', "\\/"), in_url];
    // Within a longer text, such as `user:secret`, its base64 depends on its offset. The characters at its two ends
    // also hold bits of the text around it.
    for offset in 0..3_usize {
        let shifted = [vec![0; offset].as_slice(), secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            all.extend(engine.encode(&shifted).get(own.clone()).map(str::to_owned));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "real/value+0123456789r";

    fn mask() -> SecretMask {
        SecretMask::new([SECRET, "real/value", "test"].into_iter()).unwrap()
    }

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_end() {
        let (mask, text) = (mask(), format!("a test {SECRET}{SECRET} real/value real"));
        let expected = format!("a test {} ********** real", "*".repeat(2 * SECRET.len()));
        for size in 1..=text.len() {
            let (mut stream, mut passed) = (mask.stream(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                passed.extend(stream.push(Bytes::copy_from_slice(chunk)));
            }
            passed.extend(stream.finish());
            assert_eq!(String::from_utf8(passed).unwrap(), expected, "in chunks of {size}");
        }
    }

    #[test]
    fn an_event_is_not_held_back() {
        assert_eq!(mask().stream().push("data: real\n\n".into()), "data: real\n\n");
    }

    #[test]
    fn other_spellings_are_masked() {
        let basic = ["u", "us", "use"].map(|user| STANDARD_NO_PAD.encode(format!("{user}:{SECRET}")));
        let escaped = [SECRET.replace('/', "\\/"), SECRET.replace('/', "%2F").replace('+', "%2B")];
        for text in basic.into_iter().chain(escaped) {
            let masked = mask().whole(text.clone().into());
            assert!(masked.iter().filter(|byte| **byte == b'*').count() >= SECRET.len(), "{text}");
        }
    }
}
