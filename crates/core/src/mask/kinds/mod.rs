//! The built-in kinds of personal data.
//!
//! They are searched in JSON as it is written. No match holds a quote, or cuts an escape in two, so the JSON stays
//! valid at every level of nesting when a match is replaced.

mod card;
mod digits;
mod email;
mod iban;
mod label;
mod phone;

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2_iter, memmem, memrchr};

use super::{Unmaskable, byte_at, byte_before};
use crate::redact::{DecodedView, EncodingLayer};

const EMAIL: u8 = 1;
const PHONE: u8 = 2;
const CARD: u8 = 4;
const IBAN: u8 = 8;
const KINDS: [(&str, u8); 4] = [("email", EMAIL), ("phone_number", PHONE), ("card_number", CARD), ("iban", IBAN)];

const MAX_BACKSLASH_LAYERS: usize = 8;
const MAX_PERCENT_LAYERS: usize = 2;
/// How far before a string its key may start.
const KEY_BYTES: usize = 64;
/// No kind has fewer digits.
const MIN_DIGITS: usize = 7;

/// A set of built-in kinds, with one bit for each.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct KindSet(u8);

impl KindSet {
    pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
        KINDS.iter().map(|(name, _)| *name)
    }

    /// Any other name than a built-in one adds nothing.
    pub(super) fn add(&mut self, name: &str) {
        self.0 |= KINDS.iter().find(|(kind, _)| *kind == name).map_or(0, |(_, bit)| *bit);
    }

    pub(super) fn may_be_number(self) -> bool {
        self.has(PHONE | CARD)
    }

    #[inline]
    fn has(self, kinds: u8) -> bool {
        self.0 & kinds != 0
    }

    /// The places of these kinds in valid JSON, however their characters are escaped.
    pub(super) fn find_in_json(self, json: &[u8]) -> Result<Vec<Range<usize>>, Unmaskable> {
        if self.0 == 0 {
            return Ok(Vec::new());
        }
        let (mut found, escaped) = (self.find(json), escaped_stretches(json));
        if escaped.is_empty() {
            return Ok(found);
        }
        found.retain(|span| {
            let next = escaped.get(escaped.partition_point(|stretch| stretch.end <= span.start));
            next.is_none_or(|stretch| span.start < stretch.start)
        });
        for stretch in escaped {
            // A key can say that its value is a phone number. After a quote, no escape is under way.
            let near = stretch.start.saturating_sub(KEY_BYTES);
            let key_quote = json.get(near..stretch.start).and_then(|before| memchr(b'"', before));
            let start = key_quote.map_or(stretch.start, |quote| near + quote + 1);
            let spans = self.find_decoded(json.get(start..stretch.end).unwrap_or_default(), 0)?;
            let spans = spans.into_iter().map(|span| start + span.start..start + span.end);
            found.extend(spans.filter(|span| span.start >= stretch.start));
        }
        Ok(found)
    }

    fn find_decoded(self, text: &[u8], layer: usize) -> Result<Vec<Range<usize>>, Unmaskable> {
        let hides_letters = memchr_iter(b'\\', text).any(|at| matches!(byte_at(text, at + 1), b'u' | b'/'));
        match hides_letters.then(|| DecodedView::of(text, EncodingLayer::Backslash)).flatten() {
            Some(_) if layer == MAX_BACKSLASH_LAYERS => Err(Unmaskable::TooDeep),
            Some(view) => Ok(self.find_decoded(&view.text, layer + 1)?.into_iter().map(|it| view.back(it)).collect()),
            None => Ok(self.find_through_percent(text, MAX_PERCENT_LAYERS)),
        }
    }

    fn find_through_percent(self, text: &[u8], layers: usize) -> Vec<Range<usize>> {
        let mut found = self.find(text);
        if let Some(view) = (layers > 0).then(|| DecodedView::of(text, EncodingLayer::Percent)).flatten() {
            found.extend(self.find_through_percent(&view.text, layers - 1).into_iter().map(|span| view.back(span)));
        }
        found
    }

    fn find(self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.has(EMAIL) {
            found.extend(memchr2_iter(b'@', b'&', text).filter_map(|at| email::around(text, at)));
        }
        if self.has(PHONE | CARD | IBAN) {
            self.find_numbers(text, 0, &mut found);
        }
        found
    }

    /// Tries each group of digits from `at` on as the start of a number.
    fn find_numbers(self, text: &[u8], mut at: usize, found: &mut Vec<Range<usize>>) {
        let mut last_end = usize::MAX;
        while let Some(start) = digits::next(text, at) {
            at = digits::end(text, start);
            let number = if starts_word(text, start) {
                let card = if self.has(CARD) { card::at(text, start..at) } else { None };
                let follows_match = start.wrapping_sub(1) == last_end;
                if card.is_none() && self.has(PHONE) { phone::at(text, start..at, follows_match) } else { card }
            } else if self.has(IBAN) && at - start >= 2 {
                iban::around(text, start)
            } else {
                None
            };
            if let Some(span) = number {
                (at, last_end) = (span.end, span.end);
                found.push(span);
            }
        }
    }
}

/// Whether the JSON number at this place is of one of these kinds.
pub(super) fn is_in_number(kinds: KindSet, json: &[u8], number: Range<usize>) -> bool {
    let mut found = Vec::new();
    if number.len() >= MIN_DIGITS {
        kinds.find_numbers(json.get(..number.end).unwrap_or_default(), number.start, &mut found);
    }
    !found.is_empty()
}

/// The stretches between two quotes that have an escape which can stand for a letter, a digit or a sign. In order.
fn escaped_stretches(json: &[u8]) -> Vec<Range<usize>> {
    let is_escape = |at: &usize| byte_at(json, at + 1).is_ascii_hexdigit() && byte_at(json, at + 2).is_ascii_hexdigit();
    let mut stretches = Vec::new();
    let mut add = |escapes: &mut dyn Iterator<Item = usize>| {
        let mut end = 0;
        for at in escapes {
            if at >= end {
                let (before, after) = json.split_at_checked(at).unwrap_or_default();
                end = at + memchr(b'"', after).unwrap_or(after.len());
                stretches.push(memrchr(b'"', before).map_or(0, |quote| quote + 1)..end);
            }
        }
    };
    add(&mut memmem::find_iter(json, br"\u"));
    add(&mut memmem::find_iter(json, br"\/"));
    add(&mut memchr_iter(b'%', json).filter(is_escape));
    stretches.sort_by_key(|stretch| stretch.start);
    stretches.dedup();
    stretches
}

/// Whether the byte is the letter of an escape such as `\n`.
#[inline]
fn is_escape_letter(text: &[u8], at: usize) -> bool {
    matches!(byte_at(text, at), b'n' | b'r' | b't' | b'b' | b'f') && byte_before(text, at, 1) == b'\\'
}

/// Whether no letter or digit stands before the position.
#[inline]
fn starts_word(text: &[u8], at: usize) -> bool {
    !byte_before(text, at, 1).is_ascii_alphanumeric() || is_escape_letter(text, at - 1)
}
