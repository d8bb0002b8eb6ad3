//! The replacements in one message, and the copy that has them.

use std::collections::HashMap;
use std::ops::Range;

use super::{MASKED, Unmaskable};
use crate::json::{MAX_RESULT_VALUES, Raw};

/// Brackets cannot stand in a URI, and clients check those.
const MASKED_IN_URI: &str = "%5Bmasked%5D";
/// How far a key may go on after its masked part.
const KEY_REST_BYTES: usize = 128;

/// One stretch of a message, and what takes its place.
pub(super) struct MaskEdit {
    pub span: Range<usize>,
    pub replacement: MaskReplacement,
}

/// Of two edits of one stretch, the earlier variant wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MaskReplacement {
    /// For a whole JSON value, which lies inside so many strings.
    Value { strings_around: u8 },
    /// For a part of a string.
    Text,
    /// For the content of a string that holds masked text in base64.
    Encoded(Box<str>),
}

/// All that is to change in one message.
#[derive(Default)]
pub(super) struct MaskEdits {
    pub list: Vec<MaskEdit>,
    /// The protocol's own values, such as a progress token, in order. What looks like personal data there stays.
    pub kept: Vec<Range<usize>>,
    /// The protocol's URIs, in order.
    pub uris: Vec<Range<usize>>,
}

impl MaskEdits {
    pub(super) fn add(&mut self, span: Range<usize>, replacement: MaskReplacement) -> Result<(), Unmaskable> {
        self.list.push(MaskEdit { span, replacement });
        if self.list.len() > MAX_RESULT_VALUES { Err(Unmaskable::TooManyValues) } else { Ok(()) }
    }

    /// `found` are the places of the built-in kinds.
    pub(super) fn apply(mut self, message: &Raw, found: Vec<Range<usize>>) -> Result<Raw, Unmaskable> {
        for span in found {
            if !is_within(&self.kept, span.start) {
                self.add(span, MaskReplacement::Text)?;
            }
        }
        if self.list.is_empty() {
            return Ok(message.clone());
        }
        // The list is a few runs that are in order already, which a stable sort only merges.
        self.list.sort_by(|one, other| {
            let by_place = one.span.start.cmp(&other.span.start).then(other.span.end.cmp(&one.span.end));
            by_place.then_with(|| one.replacement.cmp(&other.replacement))
        });
        let json = message.as_str();
        let (mut copy, mut copied, mut keys) = (String::with_capacity(json.len() + 64), 0, HashMap::new());
        for MaskEdit { span, replacement } in &self.list {
            let (start, end) = (json.floor_char_boundary(span.start), json.ceil_char_boundary(span.end));
            // Stretches that overlap make one, so that no part of either is left.
            let kept = json.get(copied..start);
            copied = copied.max(end);
            let Some(kept) = kept else { continue };
            copy.push_str(kept);
            match replacement {
                MaskReplacement::Value { strings_around } => {
                    for after_quote in [MASKED, ""] {
                        copy.extend(std::iter::repeat_n('\\', (1 << strings_around) - 1));
                        copy.push('"');
                        copy.push_str(after_quote);
                    }
                }
                MaskReplacement::Text if is_within(&self.uris, start) => copy.push_str(MASKED_IN_URI),
                MaskReplacement::Text => {
                    copy.push_str(MASKED);
                    // Two keys of one object must not become equal.
                    if is_in_key(json.as_bytes(), end) {
                        let next = keys.len() + 1;
                        let number = *keys.entry(json.get(start..end)).or_insert(next);
                        copy.extend((number > 1).then(|| format!("#{number}")));
                    }
                }
                MaskReplacement::Encoded(text) => copy.push_str(text),
            }
        }
        copy.push_str(json.get(copied..).unwrap_or_default());
        Ok(Raw::from_valid(copy))
    }
}

fn is_within(sorted: &[Range<usize>], at: usize) -> bool {
    sorted.get(sorted.partition_point(|range| range.end <= at)).is_some_and(|range| range.start <= at)
}

/// Whether a colon follows the next quote.
fn is_in_key(json: &[u8], at: usize) -> bool {
    let rest = json.get(at..).unwrap_or_default();
    let quote = memchr::memchr(b'"', rest.get(..KEY_REST_BYTES).unwrap_or(rest));
    quote.and_then(|quote| rest.iter().skip(quote + 1).take(8).find(|byte| **byte > b' ')) == Some(&b':')
}
