//! The values that were taken out of a call's arguments, so that nothing derived from them is recorded either.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashSet;

use crate::json::Raw;
use crate::redact::detector::marked;
use crate::redact::findings::{MAX_PIECES, PIECE_BYTES, piece};
use crate::redact::literals::MIN_BYTES;
use crate::redact::{parse, tokens};

/// As much of one value as a resource's id can hold.
const MAX_VALUE_BYTES: usize = 4096;
/// How many values are also looked for in the rest of the arguments.
const MAX_DISTINCTIVE: usize = 64;

/// A short piece of a removed value.
type SecretPiece = [u8; PIECE_BYTES];

/// Pieces of the removed values, in lower case. A value that is shorter than a piece is padded with zeros.
///
/// A piece that the recorded arguments still show is left out. Otherwise `TOKEN=/etc/shadow cat /etc/shadow` would
/// hide a resource, and the password `workspace1` every path in `/workspace`.
#[derive(Clone, Default, PartialEq)]
pub struct HiddenValues(Option<Arc<HashSet<SecretPiece>>>);

impl HiddenValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn extend(&mut self, other: &Self) {
        if let Some(pieces) = &other.0 {
            Arc::make_mut(self.0.get_or_insert_default()).extend(pieces.iter());
        }
    }

    /// The text without any of them, in whatever case.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(pieces) = &self.0 else { return text.into() };
        let mut spans = Vec::new();
        each_piece(text.as_bytes(), |start, length, piece| {
            if pieces.contains(&piece) {
                spans.push(start..start + length);
            }
        });
        marked(text, spans).map_or(text.into(), Cow::Owned)
    }

    /// The same for each string and number of a value.
    pub(crate) fn scrub_json(&self, value: &Raw) -> Raw {
        let scrub = |text: &str| match self.scrub(text) {
            Cow::Owned(clean) => Some(clean),
            Cow::Borrowed(_) => None,
        };
        self.0.as_ref().and_then(|_| tokens::map_values(value.as_str(), scrub)).map_or_else(|| value.clone(), parse)
    }
}

impl std::fmt::Debug for HiddenValues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HiddenValues").finish_non_exhaustive()
    }
}

/// The values that a walk over the arguments has removed so far.
#[derive(Default)]
pub(crate) struct RemovedValues {
    pieces: HashSet<SecretPiece>,
    distinctive: BTreeSet<String>,
}

impl RemovedValues {
    pub(crate) fn add(&mut self, value: &str) {
        let start = value.as_bytes().get(..MAX_VALUE_BYTES).unwrap_or(value.as_bytes());
        if self.pieces.len() < MAX_PIECES {
            self.pieces.extend(start.windows(PIECE_BYTES).map(piece));
            self.pieces.extend((MIN_BYTES..PIECE_BYTES).contains(&start.len()).then(|| padded(start)));
        }
        if self.distinctive.len() < MAX_DISTINCTIVE && is_distinctive(value) {
            self.distinctive.insert(value.to_owned());
        }
    }

    /// Takes the distinctive values out of the rest of `clean` too.
    pub(crate) fn remove_repeats(&self, mut clean: String) -> String {
        if !self.distinctive.is_empty()
            && let Ok(values) =
                AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&self.distinctive)
        {
            let remove = |text: &str| marked(text, values.find_iter(text).map(|it| it.range()).collect());
            clean = tokens::map_values(&clean, remove).unwrap_or(clean);
        }
        clean
    }

    /// The values, given the arguments as they are recorded.
    pub(crate) fn hidden_in(mut self, clean: &str) -> HiddenValues {
        if !self.pieces.is_empty() {
            each_piece(clean.as_bytes(), |_, _, piece| {
                self.pieces.remove(&piece);
            });
        }
        HiddenValues((!self.pieces.is_empty()).then(|| Arc::new(self.pieces)))
    }
}

/// Whether the value is unlike a word, a path or a host, so that it is the same secret wherever it stands.
fn is_distinctive(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    let may_be_a_name = value.contains(['/', '.']) && !(value.len() >= 32 && has(u8::is_ascii_uppercase));
    (PIECE_BYTES..=MAX_VALUE_BYTES).contains(&value.len())
        && (is_mixed || value.len() >= 16)
        && !may_be_a_name
        && !has(u8::is_ascii_whitespace)
}

/// Gives the start, length and form of each piece of the text, and of each shorter part that is not inside a word.
fn each_piece(text: &[u8], mut visit: impl FnMut(usize, usize, SecretPiece)) {
    let is_in_word = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    for start in 0..text.len() {
        if let Some(whole) = text.get(start..start + PIECE_BYTES) {
            visit(start, PIECE_BYTES, piece(whole));
        }
        if is_in_word(start.checked_sub(1)) {
            continue;
        }
        for length in (MIN_BYTES..PIECE_BYTES).filter(|length| !is_in_word(Some(start + length))) {
            if let Some(part) = text.get(start..start + length) {
                visit(start, length, padded(part));
            }
        }
    }
}

fn padded(short: &[u8]) -> SecretPiece {
    std::array::from_fn(|at| short.get(at).map_or(0, u8::to_ascii_lowercase))
}
