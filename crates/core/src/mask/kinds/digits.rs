//! Digits, and the groups in which long numbers are written.

use std::ops::Range;

use super::super::byte_at;

const MAX_GROUPS: usize = 10;

/// The position of the next digit. It tests eight bytes at a time.
pub(super) fn next(text: &[u8], mut at: usize) -> Option<usize> {
    const EACH: u64 = u64::MAX / 255;
    while let Some(bytes) = text.get(at..)?.first_chunk() {
        // A digit becomes a byte below 10, and only those stay below 0x80 when 0x76 is added.
        let word = u64::from_le_bytes(*bytes) ^ (EACH * 0x30);
        let digits = !((word & (EACH * 0x7f)).wrapping_add(EACH * 0x76) | word) & (EACH * 0x80);
        if digits != 0 {
            return Some(at + digits.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    (at..text.len()).find(|at| byte_at(text, *at).is_ascii_digit())
}

#[inline]
pub(super) fn end(text: &[u8], mut at: usize) -> usize {
    while byte_at(text, at).is_ascii_digit() {
        at += 1;
    }
    at
}

/// A character that can stand between groups, as its ASCII form, and its length.
#[inline]
pub(super) fn sign_at(text: &[u8], at: usize) -> Option<(u8, usize)> {
    match byte_at(text, at) {
        sign @ (b' ' | b'-' | b'.' | b'/' | b'(' | b')') => Some((sign, 1)),
        0xC2 if byte_at(text, at + 1) == 0xA0 => Some((b' ', 2)),
        0xE2 if byte_at(text, at + 1) == 0x80 => match byte_at(text, at + 2) {
            0x80..=0x8A | 0xAF => Some((b' ', 3)),
            0x90..=0x93 => Some((b'-', 3)),
            _ => None,
        },
        _ => None,
    }
}

/// The sign that joins the digits which end at `at` to further ones, and where those start.
#[inline]
pub(super) fn separator(text: &[u8], mut at: usize) -> Option<(u8, usize)> {
    let mut signs = [0; 3];
    for slot in &mut signs {
        let (sign, length) = sign_at(text, at)?;
        (*slot, at) = (sign, at + length);
        if byte_at(text, at).is_ascii_digit() {
            return match signs {
                [sign, 0, 0] | [b' ', sign @ b'(', 0] | [b' ', sign @ (b'-' | b'/'), b' '] => Some((sign, at)),
                [b')', b' ' | b'-', 0] => Some((b')', at)),
                _ => None,
            };
        }
    }
    None
}

/// Digits that stand together.
#[derive(Clone, Copy, Default)]
pub(super) struct DigitGroup {
    /// The sign before it, or 0 for the first group.
    pub sign: u8,
    pub length: usize,
    pub end: usize,
}

/// The first groups of digits that are joined by separators.
pub(super) struct DigitRun {
    groups: [DigitGroup; MAX_GROUPS],
    count: usize,
}

impl DigitRun {
    /// It ends before a group that is the start of a word or of a time of day.
    pub(super) fn from(text: &[u8], first: Range<usize>) -> Self {
        Self::joined_by(text, first, separator)
    }

    /// The same with other separators.
    pub(super) fn joined_by(
        text: &[u8],
        first: Range<usize>,
        separator: impl Fn(&[u8], usize) -> Option<(u8, usize)>,
    ) -> Self {
        let mut run = Self { groups: [DigitGroup::default(); MAX_GROUPS], count: 0 };
        let mut group = DigitGroup { sign: 0, length: first.len(), end: first.end };
        for slot in &mut run.groups {
            let is_other = match (byte_at(text, group.end), byte_at(text, group.end + 1).is_ascii_digit()) {
                // A phone's extension.
                (b'x', true) => false,
                (b':', true) => group.length <= 2,
                (next, _) => next.is_ascii_alphabetic(),
            };
            if is_other {
                break;
            }
            *slot = group;
            run.count += 1;
            let Some((sign, start)) = separator(text, group.end) else { break };
            let end = end(text, start);
            group = DigitGroup { sign, length: end - start, end };
        }
        run
    }

    pub(super) fn groups(&self) -> &[DigitGroup] {
        self.groups.get(..self.count).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_digits_are_found_at_any_place_in_a_word() {
        for (byte, place) in (0..=255u8).flat_map(|byte| (0..20).map(move |place| (byte, place))) {
            let mut text = [0xB9; 20];
            text[place] = byte;
            assert_eq!(next(&text, 0), byte.is_ascii_digit().then_some(place), "{byte} at {place}");
        }
    }
}
