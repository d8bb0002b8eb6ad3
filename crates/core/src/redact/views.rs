//! A text with one layer of encoding taken off, and the way from places in it back to the original.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2, memchr2_iter};

/// An encoding that can hide a secret from a plain search.
#[derive(Clone, Copy)]
pub(crate) enum EncodingLayer {
    /// JSON's escapes.
    Backslash,
    Percent,
    /// Line breaks and the indentation after them, with which base64 is wrapped.
    Lines,
}

/// A text with one layer of encoding taken off, and a map from its positions back to the original's.
pub(crate) struct DecodedView {
    pub text: Vec<u8>,
    /// Where each escape ends, here and in the original.
    shifts: Vec<(u32, u32)>,
    is_of_lines: bool,
}

/// Whether the text has an escape that can stand for any letter, so that searching it as it is proves nothing.
pub(super) fn has_letter_escapes(text: &[u8]) -> bool {
    memchr2_iter(b'\\', b'%', text).any(|at| match text.get(at..) {
        Some([b'\\', b'u' | b'/', ..]) => true,
        Some([b'%', high, low, ..]) => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
        _ => false,
    })
}

/// The text with one layer of JSON's escapes taken off.
pub(crate) fn unescaped(text: &str) -> Cow<'_, str> {
    let view = DecodedView::of(text.as_bytes(), EncodingLayer::Backslash);
    view.and_then(|view| String::from_utf8(view.text).ok()).map_or(Cow::Borrowed(text), Cow::Owned)
}

impl DecodedView {
    /// `None` when the text has no such layer.
    pub(crate) fn of(original: &[u8], layer: EncodingLayer) -> Option<Self> {
        let mut view =
            Self { text: Vec::new(), shifts: Vec::new(), is_of_lines: matches!(layer, EncodingLayer::Lines) };
        let (mut copied, mut at) = (0, 0);
        while let Some(skipped) = layer.next_in(original.get(at..)?) {
            at += skipped;
            let mut buffer = [0; 4];
            let Some((length, meant)) = layer.read(original.get(at..)?, &mut buffer) else {
                at += 1;
                continue;
            };
            view.text.extend_from_slice(original.get(copied..at)?);
            view.text.extend_from_slice(meant);
            at += length;
            copied = at;
            view.shifts.push((view.text.len().try_into().ok()?, at.try_into().ok()?));
        }
        view.shifts.first()?;
        view.text.extend_from_slice(original.get(copied..)?);
        Some(view)
    }

    /// The place in the original. A line break at either end is no part of it.
    pub(crate) fn back(&self, span: Range<usize>) -> Range<usize> {
        let after = |count: usize, at: usize| match count.checked_sub(1).and_then(|last| self.shifts.get(last)) {
            Some((here, there)) => *there as usize + (at - *here as usize),
            None => at,
        };
        let up_to = |at: usize| self.shifts.partition_point(|(here, _)| *here as usize <= at);
        let (last, passed) = (span.end.saturating_sub(1), up_to(span.end.saturating_sub(1)));
        let end = match self.shifts.get(passed) {
            Some((here, there)) if *here as usize == span.end && !self.is_of_lines => *there as usize,
            _ => after(passed, last) + 1,
        };
        after(up_to(span.start), span.start)..end
    }
}

impl EncodingLayer {
    fn next_in(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Backslash => memchr(b'\\', text),
            Self::Percent => memchr(b'%', text),
            Self::Lines => memchr2(b'\n', b'\r', text),
        }
    }

    /// The length of the escape that the text starts with, and what it stands for.
    fn read<'a>(self, text: &[u8], buffer: &'a mut [u8; 4]) -> Option<(usize, &'a [u8])> {
        let (length, meant) = match (self, text.get(1)) {
            (Self::Lines, _) => return Some((text.len() - text.trim_ascii_start().len(), &[])),
            (Self::Percent, _) => {
                *buffer = number(text.get(1..3)?)?.to_le_bytes();
                return Some((3, buffer.get(..1)?));
            }
            (_, Some(b'u')) => code_point(text)?,
            (_, Some(b'n')) => (2, '\n'),
            (_, Some(b'r')) => (2, '\r'),
            (_, Some(b't')) => (2, '\t'),
            (_, Some(b'b')) => (2, '\u{8}'),
            (_, Some(b'f')) => (2, '\u{c}'),
            (_, Some(itself @ (b'"' | b'\\' | b'/'))) => (2, char::from(*itself)),
            _ => return None,
        };
        Some((length, meant.encode_utf8(buffer).as_bytes()))
    }
}

fn code_point(text: &[u8]) -> Option<(usize, char)> {
    let unit = |at: usize| u16::try_from(number(text.get(at..at + 6)?.strip_prefix(b"\\u")?)?).ok();
    let meant = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
    Some((6 * meant.len_utf16(), meant))
}

fn number(hex: &[u8]) -> Option<u32> {
    hex.iter().try_fold(0, |number, digit| Some(number * 16 + char::from(*digit).to_digit(16)?))
}
