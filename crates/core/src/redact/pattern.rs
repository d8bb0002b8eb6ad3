//! All matches of a regular expression, in linear time.

use std::ops::Range;

use regex::bytes::Regex;

/// How far past its first possible end a match is followed, unless it goes on.
const LOOKAHEAD: usize = 256;

/// For each match, its group `secret` or else all of it.
///
/// One search is linear, but `find_iter` is not: with `a.*b|a`, each search reads to the end of the text.
pub(crate) fn secrets<'a>(regex: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    let matches = std::iter::from_fn(move || {
        let earliest = (next <= text.len()).then(|| regex.shortest_match_at(text, next))??;
        let mut ahead = LOOKAHEAD;
        let groups = loop {
            let near = text.get(..earliest + ahead).unwrap_or(text);
            let groups = regex.captures_at(near, next)?;
            if near.len() == text.len() || groups.get_match().end() + LOOKAHEAD / 2 < near.len() {
                break groups;
            }
            ahead *= 2;
        };
        next = groups.get_match().end().max(next + 1);
        Some(groups.name("secret").unwrap_or(groups.get_match()).range())
    });
    matches.filter(|span| !span.is_empty())
}
