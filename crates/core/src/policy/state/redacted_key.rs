//! Stamps on places whose names hold a secret. A stamp's key is stored, so it ends where that name starts.
//!
//! A lookup does not ask what is a secret today: it tries its key redacted at each name. So a stamp is still found
//! after the pattern that matched has been removed, or the secret rotated.

use crate::redact::{Findings, MARK, Redactor};
use crate::{digest, text};

/// A secret after this many separators is redacted together with all that stands between.
const MAX_NAMES: usize = 64;

/// The key as it may be stored.
pub(super) fn redacted(key: String, findings: &Findings, redactor: &Redactor) -> String {
    let differs_at = |clean: &str| key.bytes().zip(clean.bytes()).position(|(ours, theirs)| ours != theirs);
    let secret = [redactor.text(&key), findings.scrub(&key)].iter().filter_map(|clean| differs_at(clean)).min();
    // A secret may begin like its server's name, which stands before the first separator.
    let start_of = |secret| starts(&key).take_while(|start| *start <= secret).last().or_else(|| starts(&key).next());
    match secret.and_then(start_of) {
        Some(start) => redact_from(&key, start),
        None => key,
    }
}

/// Every key under which this place, or a folder that holds it, may have been stamped.
pub(super) fn redacted_forms(key: &str) -> impl Iterator<Item = String> {
    starts(key).map(|start| redact_from(key, start))
}

fn starts(key: &str) -> impl Iterator<Item = usize> {
    key.match_indices(['/', ':']).map(|(at, _)| at + 1).take(MAX_NAMES)
}

/// The digest is too short to confirm a guess. Two names that share it only share their labels.
fn redact_from(key: &str, start: usize) -> String {
    let (before, rest) = key.split_at(start);
    let name = text::prefix(rest, 256).split('/').next().unwrap_or_default();
    format!("{before}{MARK}{}", text::prefix(&digest::hex(name), 3))
}
