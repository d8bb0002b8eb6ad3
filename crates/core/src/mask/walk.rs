//! The walk over the data in a message, and over the JSON inside its strings.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use memchr::{memchr, memchr2, memchr3};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::edits::{MaskEdits, MaskReplacement};
use super::path::{ChildPlace, PathStep};
use super::prose::FieldSearch;
use super::{MaskSet, Unmaskable, byte_at, byte_before, kinds, prose};
use crate::json::{MAX_RESULT_VALUES, count_values, end_of_string};
use crate::redact::{DecodedView, EncodingLayer, pattern_matches};

/// For objects and lists, through all strings.
const MAX_DEPTH: usize = 256;
/// For JSON in a string in JSON in a string, and so on. Each level is read once more.
const MAX_STRINGS_AROUND: u8 = 5;
/// How often filters may read a message over.
const FILTER_PASSES: usize = 16;

/// The state of one walk over a message.
pub(super) struct MaskWalk<'a> {
    pub masks: &'a MaskSet,
    pub edits: MaskEdits,
    /// The JSON of each value that a path has named.
    pub masked_values: Vec<u8>,
    /// The parts of the message's texts that are no JSON.
    pub prose: Vec<u8>,
    /// On a second walk, a search for the values that the first one masked.
    restated: Option<&'a AhoCorasick>,
    /// A stack. For each value on the way here, what is left of the paths that may lead into it.
    pub open_paths: Vec<&'a [PathStep]>,
    /// Whether a built-in kind was found that may be a JSON number, which must then get quotes.
    checks_numbers: bool,
    reads_strings: bool,
    depth: usize,
    strings_around: u8,
    filter_bytes_left: usize,
}

/// Why the walk over a value did not reach its end.
pub(super) enum WalkStop {
    /// From this position on, the text is no JSON.
    NoJson(usize),
    Unmaskable(Unmaskable),
}

/// The position after a value.
pub(super) type Walked = Result<usize, WalkStop>;

/// Where a string stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StringRole {
    /// It is a text of the message itself, such as a block's or an error's.
    Message,
    /// It is a key or a value in some JSON.
    Data,
}

impl From<Unmaskable> for WalkStop {
    fn from(cause: Unmaskable) -> Self {
        Self::Unmaskable(cause)
    }
}

impl<'a> MaskWalk<'a> {
    /// `found` are the places of the built-in kinds in `json`.
    pub(super) fn new(
        masks: &'a MaskSet,
        json: &[u8],
        found: &[Range<usize>],
        restated: Option<&'a AhoCorasick>,
    ) -> Self {
        let may_be_number = |span: &Range<usize>| {
            let is_numeric = |text: &[u8]| text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
            byte_before(json, span.start, 1) != b'"' && json.get(span.clone()).is_some_and(is_numeric)
        };
        let checks_numbers = found.iter().any(may_be_number);
        Self {
            masks,
            edits: MaskEdits::default(),
            masked_values: Vec::new(),
            prose: Vec::new(),
            restated,
            open_paths: Vec::new(),
            checks_numbers,
            reads_strings: checks_numbers || !masks.paths.is_empty() || !masks.patterns.is_empty(),
            depth: 0,
            strings_around: 0,
            filter_bytes_left: json.len().saturating_mul(FILTER_PASSES).max(1 << 20),
        }
    }

    /// Walks the value at `at`. The paths that may lead into it are those of `open_paths` from `open` on.
    pub(super) fn value(&mut self, json: &[u8], at: usize, open: usize) -> Walked {
        match byte_at(json, at) {
            b'{' => self.members(json, at, |walk, key, at| {
                if !walk.masks.patterns.is_empty() {
                    walk.string(json, key.start - 1, walk.open_paths.len(), StringRole::Data)?;
                }
                let written = json.get(key).unwrap_or_default();
                let is_escaped = open < walk.open_paths.len() && written.contains(&b'\\');
                let decoded = if is_escaped { DecodedView::of(written, EncodingLayer::Backslash) } else { None };
                walk.child(json, at, open, ChildPlace::Key(decoded.as_ref().map_or(written, |view| &view.text)))
            }),
            b'[' => self.items(json, at, |walk, position, at| walk.child(json, at, open, ChildPlace::Item(position))),
            b'"' => self.string(json, at, open, StringRole::Data),
            _ => self.literal(json, at),
        }
    }

    /// Walks a member's or an item's value, given the paths that lead into what holds it.
    pub(super) fn child(&mut self, json: &[u8], at: usize, open: usize, place: ChildPlace<'_>) -> Walked {
        let top = self.open_paths.len();
        let is_named = open < top && self.follow_paths(json, at, open..top, place)?;
        let end = if is_named { self.mask_value(json, at) } else { self.value(json, at, top) };
        self.open_paths.truncate(top);
        end
    }

    /// Says whether a path ends at the value, and otherwise adds what is left of those that go on into it.
    fn follow_paths(
        &mut self,
        json: &[u8],
        at: usize,
        open: Range<usize>,
        place: ChildPlace<'_>,
    ) -> Result<bool, Unmaskable> {
        let top = open.end;
        for position in open {
            let Some(steps @ [step, rest @ ..]) = self.open_paths.get(position).copied() else { continue };
            let is_selected = step.selects(place, |filter| passes(filter, json, at, &mut self.filter_bytes_left));
            if self.filter_bytes_left == 0 {
                return Err(Unmaskable::TooManyValues);
            }
            if is_selected && rest.is_empty() {
                return Ok(true);
            }
            if step.is_at_any_depth {
                self.open_path(top, steps);
            }
            if is_selected {
                self.open_path(top, rest);
            }
        }
        Ok(false)
    }

    #[inline]
    fn open_path(&mut self, open: usize, steps: &'a [PathStep]) {
        for other in self.open_paths.get(open..).unwrap_or_default() {
            if std::ptr::eq(*other, steps) {
                return;
            }
        }
        self.open_paths.push(steps);
    }

    /// Lets every path start afresh at the next value.
    pub(super) fn open_whole_paths(&mut self, open: usize) {
        for steps in self.masks.whole_paths() {
            self.open_path(open, steps);
        }
    }

    fn mask_value(&mut self, json: &[u8], at: usize) -> Walked {
        let (edits, reads_strings) = (self.edits.list.len(), std::mem::take(&mut self.reads_strings));
        let end = self.value(json, at, self.open_paths.len());
        self.reads_strings = reads_strings;
        let end = end?;
        self.edits.list.truncate(edits);
        self.edits.add(at..end, MaskReplacement::Value { strings_around: 0 })?;
        self.masked_values.extend_from_slice(json.get(at..end).unwrap_or_default());
        self.masked_values.push(b' ');
        Ok(end)
    }

    /// Gives `each` the place of each key, without its quotes, and the start of its value.
    pub(super) fn members(
        &mut self,
        json: &[u8],
        at: usize,
        mut each: impl FnMut(&mut Self, Range<usize>, usize) -> Walked,
    ) -> Walked {
        self.parts(json, at, b'}', |walk, _, at| {
            if byte_at(json, at) != b'"' {
                return Err(WalkStop::NoJson(at));
            }
            let key_end = string_end(json, at)?;
            let colon = skip_space(json, key_end);
            if byte_at(json, colon) != b':' {
                return Err(WalkStop::NoJson(colon));
            }
            each(walk, at + 1..key_end - 1, skip_space(json, colon + 1))
        })
    }

    /// Gives `each` the position of each item in its list, and its start.
    pub(super) fn items(
        &mut self,
        json: &[u8],
        at: usize,
        each: impl FnMut(&mut Self, usize, usize) -> Walked,
    ) -> Walked {
        self.parts(json, at, b']', each)
    }

    fn parts(
        &mut self,
        json: &[u8],
        at: usize,
        close: u8,
        mut each: impl FnMut(&mut Self, usize, usize) -> Walked,
    ) -> Walked {
        if self.depth == MAX_DEPTH {
            return Err(Unmaskable::TooDeep.into());
        }
        self.depth += 1;
        let (mut at, mut position) = (skip_space(json, at + 1), 0);
        while byte_at(json, at) != close {
            at = skip_space(json, each(self, position, at)?);
            position += 1;
            match byte_at(json, at) {
                b',' => at = skip_space(json, at + 1),
                byte if byte == close => {}
                _ => return Err(WalkStop::NoJson(at)),
            }
        }
        self.depth -= 1;
        Ok(at + 1)
    }

    fn literal(&mut self, json: &[u8], at: usize) -> Walked {
        let end = literal_end(json, at);
        let text = json.get(at..end).unwrap_or_default();
        match text {
            [b'0'..=b'9' | b'-', ..] => {}
            // Python writes the last two.
            b"true" | b"false" | b"null" | b"NaN" | b"Infinity" => return Ok(end),
            _ => return Err(WalkStop::NoJson(at)),
        }
        let is_masked = (self.checks_numbers && kinds::is_in_number(self.masks.kinds, json, at..end))
            || self.masks.patterns.iter().any(|pattern| pattern.is_match(text));
        if is_masked {
            self.edits.add(at..end, MaskReplacement::Value { strings_around: 0 })?;
        }
        Ok(end)
    }

    /// Walks the string whose opening quote is at `at`.
    pub(super) fn string(&mut self, json: &[u8], at: usize, open: usize, role: StringRole) -> Walked {
        let end = string_end(json, at)?;
        if !self.reads_strings {
            return Ok(end);
        }
        let written = json.get(at + 1..end - 1).unwrap_or_default();
        if role == StringRole::Data
            && self.masks.patterns.is_empty()
            && memchr3(b'{', b'[', b'\\', written).is_none()
            && !prose::may_have_field(self.masks, written)
        {
            return Ok(end);
        }
        let (view, first_edit) = (DecodedView::of(written, EncodingLayer::Backslash), self.edits.list.len());
        self.strings_around += 1;
        self.text(view.as_ref().map_or(written, |view| &view.text), open, role)?;
        self.strings_around -= 1;
        for edit in self.edits.list.get_mut(first_edit..).unwrap_or_default() {
            let span = view.as_ref().map_or(edit.span.clone(), |view| view.back(edit.span.clone()));
            edit.span = at + 1 + span.start..at + 1 + span.end;
            if let MaskReplacement::Value { strings_around } = &mut edit.replacement {
                *strings_around += 1;
            }
        }
        Ok(end)
    }

    /// Walks each object and list in a text, wherever it stands: alone, one to a line, or after a sentence.
    fn text(&mut self, text: &[u8], open: usize, role: StringRole) -> Result<(), Unmaskable> {
        let (mut at, mut plain_start, mut has_plain) = (0, 0, false);
        let mut fields = FieldSearch::new(text, role);
        while let Some(skipped) = text.get(at..).and_then(|rest| memchr2(b'{', b'[', rest)) {
            if self.strings_around > MAX_STRINGS_AROUND {
                return Err(Unmaskable::TooDeep);
            }
            let start = at + skipped;
            match self.document(text, start, open, role) {
                Ok(end) => {
                    has_plain |= self.plain(&mut fields, plain_start..start)?;
                    (at, plain_start) = (end, end);
                }
                // What was read is not read again, so the cost stays linear. It counts as plain text.
                Err(WalkStop::NoJson(end)) => at = end.max(start + 1),
                Err(WalkStop::Unmaskable(cause)) => return Err(cause),
            }
        }
        if self.plain(&mut fields, plain_start..text.len())? || has_plain {
            self.find_patterns(text)?;
        }
        Ok(())
    }

    fn document(&mut self, text: &[u8], start: usize, open: usize, role: StringRole) -> Walked {
        let (top, depth) = (self.open_paths.len(), self.depth);
        let (edits, masked_bytes) = (self.edits.list.len(), self.masked_values.len());
        self.open_whole_paths(open);
        let mut end = self.value(text, start, open);
        let is_untouched = role == StringRole::Message && self.masked_values.len() == masked_bytes;
        if end.is_ok() && is_untouched && self.masks.paths.iter().any(|path| path.names_whole_text) {
            end = self.mask_value(text, start);
        }
        self.open_paths.truncate(top);
        if end.is_err() {
            self.depth = depth;
            self.edits.list.truncate(edits);
        }
        end
    }

    /// Handles a stretch of text that is no JSON, and says whether it holds anything.
    fn plain(&mut self, fields: &mut FieldSearch<'_>, span: Range<usize>) -> Result<bool, Unmaskable> {
        let (text, role) = (fields.text, fields.role);
        let stretch = text.get(span.clone()).unwrap_or_default();
        if stretch.trim_ascii_start().is_empty() {
            return Ok(false);
        }
        if self.masks.paths.is_empty() {
            return Ok(true);
        }
        let mut values = fields.values_in(self.masks, span.clone())?;
        match (role, self.restated) {
            // Another row may rightly hold the same number or town.
            (StringRole::Data, _) => {}
            (StringRole::Message, Some(restated)) => values.extend(prose::whole_words(restated, text, span)),
            (StringRole::Message, None) => {
                self.prose.extend_from_slice(stretch);
                self.prose.push(b'\n');
            }
        }
        for value in values {
            self.edits.add(value, MaskReplacement::Text)?;
        }
        Ok(true)
    }

    fn find_patterns(&mut self, text: &[u8]) -> Result<(), Unmaskable> {
        let may_be_encoded = !self.masks.patterns.is_empty() && memchr(b'%', text).is_some();
        let decoded = if may_be_encoded { DecodedView::of(text, EncodingLayer::Percent) } else { None };
        for pattern in &self.masks.patterns {
            let encoded = decoded.iter().flat_map(|view| pattern_matches(pattern, &view.text).map(|it| view.back(it)));
            for span in pattern_matches(pattern, text).chain(encoded) {
                self.edits.add(span, MaskReplacement::Text)?;
            }
        }
        Ok(())
    }
}

/// Whether the value at `at` passes a filter. One that cannot be asked does.
fn passes(filter: &JsonPath, json: &[u8], at: usize, bytes_left: &mut usize) -> bool {
    let rest = json.get(at..).unwrap_or_default();
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    let is_json = matches!(values.next(), Some(Ok(_)));
    let text = rest.get(..values.byte_offset()).unwrap_or_default();
    *bytes_left = bytes_left.saturating_sub(text.len());
    if !is_json || count_values(text, MAX_RESULT_VALUES).is_none() {
        return true;
    }
    serde_json::from_slice::<Value>(text).map_or(true, |value| !filter.query(&Value::Array(vec![value])).is_empty())
}

#[inline]
pub(super) fn string_end(json: &[u8], at: usize) -> Walked {
    end_of_string(json, at + 1).ok_or(WalkStop::NoJson(json.len()))
}

#[inline]
pub(super) fn literal_end(json: &[u8], mut at: usize) -> usize {
    while matches!(byte_at(json, at), b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'+' | b'-') {
        at += 1;
    }
    at
}

#[inline]
fn skip_space(json: &[u8], mut at: usize) -> usize {
    while matches!(byte_at(json, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}
