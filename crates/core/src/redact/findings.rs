//! What a scan found: kinds, and never the secrets themselves.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::HiddenValues;

/// A canary gives this kind, and `canary:NAME`.
pub const CANARY: &str = "canary";

pub(super) const PIECE_BYTES: usize = 8;
pub(super) const MAX_PIECES: usize = 1 << 16;

/// The kinds of secret that a scan found. It allocates nothing while it is empty.
#[derive(Clone, Default, PartialEq)]
pub struct Findings {
    found: Option<Arc<FoundSecrets>>,
    /// The values that only their place marks as secret. They have no kind, and matter to `scrub` alone.
    pub hidden: HiddenValues,
}

/// The contents of findings that are not empty.
#[derive(Clone, Default, PartialEq)]
struct FoundSecrets {
    kinds: BTreeSet<String>,
    /// Short pieces of the secrets, in lower case. They stay in memory, for as long as the call lasts.
    pieces: HashSet<[u8; PIECE_BYTES]>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.found.is_none()
    }

    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.found.iter().flat_map(|found| &found.kinds).map(String::as_str)
    }

    pub fn to_vec(&self) -> Vec<String> {
        self.kinds().map(str::to_owned).collect()
    }

    /// The name of a canary that is among them.
    pub fn canary(&self) -> Option<&str> {
        self.kinds().find_map(canary_name)
    }

    pub(super) fn add(&mut self, kind: &str, secret: &[u8]) {
        let found = Arc::make_mut(self.found.get_or_insert_default());
        if !found.kinds.contains(kind) {
            found.kinds.extend([kind].into_iter().chain(canary_name(kind).map(|_| CANARY)).map(str::to_owned));
        }
        let room = MAX_PIECES - found.pieces.len();
        found.pieces.extend(secret.windows(PIECE_BYTES).take(room).map(piece));
    }

    /// For text that was derived from what was scanned: a host is put in lower case, and a binding may take a part,
    /// after which a secret no longer has its form.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.scrub_found(text) {
            Cow::Borrowed(text) => self.hidden.scrub(text),
            Cow::Owned(clean) => self.hidden.scrub(&clean).into_owned().into(),
        }
    }

    /// The same, but the values that only their place marks stay.
    pub(crate) fn scrub_found<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(found) = &self.found else { return text.into() };
        let places = text.as_bytes().windows(PIECE_BYTES).enumerate();
        let spans = places.filter(|(_, it)| found.pieces.contains(&piece(it))).map(|(at, _)| at..at + PIECE_BYTES);
        super::detector::marked(text, spans.collect()).map_or(text.into(), Cow::Owned)
    }
}

pub(super) fn canary_name(kind: &str) -> Option<&str> {
    kind.strip_prefix(CANARY)?.strip_prefix(':')
}

pub(super) fn piece(bytes: &[u8]) -> [u8; PIECE_BYTES] {
    bytes.first_chunk().map_or([0; PIECE_BYTES], |piece| piece.map(|byte| byte.to_ascii_lowercase()))
}

impl std::fmt::Debug for Findings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.kinds()).finish()
    }
}
