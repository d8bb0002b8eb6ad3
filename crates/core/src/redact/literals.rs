//! The search for known values, in each spelling that an encoding gives them.

use std::ops::Range;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Anything shorter stands in most texts by chance.
pub(super) const MIN_BYTES: usize = 4;
/// The base64 of anything shorter does too.
const MIN_ENCODED_BYTES: usize = 8;
const FRAGMENT_BYTES: usize = 8;
/// From this length, one line of a value that has several is a secret by itself.
const MIN_LINE_BYTES: usize = 20;
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A search for known values in each of their encodings. Each value has a number that a match reports.
pub(super) struct Literals {
    whole: Dictionary,
    /// Two pieces of each spelling. One break in it leaves one of them intact.
    fragments: Dictionary,
    backwards: OnceLock<Dictionary>,
}

impl Literals {
    /// `None` when there is nothing to search for.
    pub(crate) fn new<'a>(values: impl Iterator<Item = (usize, &'a str)>) -> Option<Self> {
        let spelled = values.flat_map(|(tag, value)| spellings(value.trim()).into_iter().map(move |it| (it, tag)));
        let whole = Dictionary::new(spelled.map(|(spelling, tag)| (spelling.into_bytes(), tag)).collect());
        let fragments = whole.words.iter().flat_map(|(word, tag)| {
            let length = if word.len() < 2 * MIN_BYTES { word.len() } else { FRAGMENT_BYTES.min(word.len() / 2) };
            word.chunks_exact(length).take(2).map(move |fragment| (fragment.to_vec(), *tag))
        });
        let fragments = Dictionary::new(fragments.collect());
        (!whole.words.is_empty()).then(|| Self { whole, fragments, backwards: OnceLock::new() })
    }

    /// False only if no value is in the text, whole or broken in one place.
    pub(crate) fn may_occur(&self, text: &[u8]) -> bool {
        self.fragments.matches(text).next().is_some()
    }

    /// The longest value at each place where one starts.
    pub(crate) fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.whole.matches(text)
    }

    /// What may be the start of a value at the end of the text, if that has `least` bytes or more.
    pub(crate) fn at_end(&self, text: &[u8], least: usize) -> Option<Range<usize>> {
        self.whole.unfinished(text, least).map(|length| text.len() - length..text.len())
    }

    /// What may be the end of a value at the start of the text.
    pub(crate) fn at_start(&self, text: &[u8], least: usize) -> Option<Range<usize>> {
        let reversed = |bytes: &[u8]| bytes.iter().rev().copied().collect::<Vec<_>>();
        let all = || Dictionary::new(self.whole.words.iter().map(|(word, tag)| (reversed(word), *tag)).collect());
        let start = reversed(text.get(..self.whole.longest).unwrap_or(text));
        self.backwards.get_or_init(all).unfinished(&start, least).map(|length| 0..length)
    }
}

/// Escapes that can stand for any letter are taken off the text instead, since they give too many spellings.
fn spellings(value: &str) -> Vec<String> {
    let once = escaped(value);
    let in_url = utf8_percent_encode(value, RESERVED_IN_URLS).to_string();
    let mut all = vec![value.to_owned(), value.replace(' ', "+"), in_url, escaped(&once), once];
    if value.len() >= MIN_ENCODED_BYTES {
        for (before, engine) in (0..3).flat_map(|before| [(before, STANDARD_NO_PAD), (before, URL_SAFE_NO_PAD)]) {
            let bytes = [&vec![0; before], value.as_bytes()].concat();
            // A character at either end may take bits from the value's neighbours.
            let own = (8 * before).div_ceil(6)..8 * bytes.len() / 6;
            all.extend(engine.encode(bytes).get(own).map(str::to_owned));
        }
    }
    let is_telling = |line: &&str| line.len() >= MIN_LINE_BYTES && !line.contains(char::is_whitespace);
    all.extend(value.lines().map(str::trim).filter(is_telling).map(str::to_owned));
    all
}

fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or(text).to_owned()
}

/// Sorted words behind a sieve of their first four bytes. Unlike an automaton it is quickly made again when one of
/// thousands of long secrets is rotated, and a byte of clean text costs one multiplication however many there are.
struct Dictionary {
    words: Vec<(Vec<u8>, usize)>,
    sieve: Vec<u64>,
    shift: u32,
    longest: usize,
}

impl Dictionary {
    fn new(mut words: Vec<(Vec<u8>, usize)>) -> Self {
        words.retain(|(word, _)| word.len() >= MIN_BYTES);
        words.sort_unstable();
        words.dedup_by(|(one, _), (other, _)| one == other);
        let bits = (words.len() * 512).next_power_of_two().clamp(1 << 15, 1 << 24);
        let longest = words.iter().map(|(word, _)| word.len()).max().unwrap_or(0);
        let mut empty = Self { words: Vec::new(), sieve: vec![0; bits / 64], shift: 32 - bits.ilog2(), longest };
        for (word, _) in &words {
            let (index, bit) = empty.slot(word);
            empty.sieve.get_mut(index).into_iter().for_each(|bits| *bits |= bit);
        }
        Self { words, ..empty }
    }

    fn slot(&self, text: &[u8]) -> (usize, u64) {
        let start = text.first_chunk().map_or(0, |start| u32::from_le_bytes(*start));
        let hash = start.wrapping_mul(0x9E37_79B1).wrapping_shr(self.shift);
        (hash as usize / 64, 1 << (hash % 64))
    }

    fn may_start(&self, text: &[u8]) -> bool {
        let (index, bit) = self.slot(text);
        self.sieve.get(index).is_some_and(|bits| bits & bit != 0)
    }

    fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (usize, Range<usize>)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            loop {
                let at = next + text.get(next..)?.windows(MIN_BYTES).position(|start| self.may_start(start))?;
                next = at + 1;
                if let Some((word, tag)) = self.longest_at(text.get(at..)?) {
                    return Some((*tag, at..at + word.len()));
                }
            }
        })
    }

    fn longest_at(&self, mut text: &[u8]) -> Option<&(Vec<u8>, usize)> {
        while text.len() >= MIN_BYTES {
            let entry =
                self.words.get(self.words.partition_point(|(word, _)| word.as_slice() <= text).checked_sub(1)?)?;
            if text.starts_with(&entry.0) {
                return Some(entry);
            }
            // A word that starts the text sorts before this one, and so starts this one too.
            text = text.get(..text.iter().zip(&entry.0).take_while(|(ours, theirs)| ours == theirs).count())?;
        }
        None
    }

    /// The length of the longest end of the text that starts as a word does, and is too short to hold it.
    ///
    /// Only its first `least` bytes are compared. Otherwise an agent whose text is echoed could read a secret letter by
    /// letter, by seeing which guesses are removed.
    fn unfinished(&self, text: &[u8], least: usize) -> Option<usize> {
        let ends = (least..=self.longest.min(text.len())).rev().filter_map(|length| text.get(text.len() - length..));
        let starts_one = |end: &&[u8]| {
            let head = end.get(..least).unwrap_or_default();
            let first = self.words.partition_point(|(word, _)| word.as_slice() < head);
            let mut alike = self.words.iter().skip(first).take_while(|(word, _)| word.starts_with(head));
            alike.any(|(word, _)| word.len() > end.len()) && self.longest_at(end).is_none()
        };
        ends.filter(|end| self.may_start(end)).find(starts_one).map(<[u8]>::len)
    }
}
