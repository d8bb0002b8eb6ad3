//! The spellings that macOS takes for one path: any case, any Unicode form, and the aliases of some folders.

use unicode_normalization::UnicodeNormalization;

use super::path::{self, PathAttribute};
use super::{PathTest, TextPattern};
use crate::text::fold_case;

/// Both lead to the root of the user's files.
const ROOT_ALIASES: [&str; 2] = ["/system/volumes/data", "/volumes/macintosh hd"];
/// Links to the folders of the same names in `/private`.
const PRIVATE_FOLDERS: [&str; 3] = ["etc", "tmp", "var"];
const MAX_SPELLINGS: usize = 64;

/// Equal for two names exactly when macOS takes them for the same.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // One character at a time, so that a text folds as its pieces do. Lower case first, since `ẞ` gives `ss` only so.
    let mut folded = String::with_capacity(text.len());
    for character in text.nfd() {
        folded.extend(fold_case(&character.to_lowercase().to_string()).nfd());
    }
    folded
}

/// Equal for two normal paths exactly when macOS takes them for the same.
pub fn key(path: &str) -> String {
    fold(&without_aliases(path))
}

/// The path as given, in `/private` if it is there, and through the link to that folder.
pub(crate) fn aliases(path: &str) -> Vec<String> {
    let real = without_aliases(path);
    let short = strip_folder(&real, "/private").filter(|rest| is_private(rest)).map(str::to_owned);
    let mut aliases = vec![path.to_owned()];
    for alias in [real].into_iter().chain(short) {
        if !aliases.contains(&alias) {
            aliases.push(alias);
        }
    }
    aliases
}

/// A path that is `named` or is below it, spelled with `named` as its start.
pub fn respell(path: &str, named: &str) -> Option<String> {
    let real = without_aliases(path);
    let rest = strip_folder(&real, key(named).trim_end_matches('/'))?;
    Some(path::without_dots(&format!("{named}{rest}")))
}

/// Whether `named` is below the folder.
pub fn holds(folder: &str, named: &str) -> bool {
    let folder = key(folder);
    ROOT_ALIASES.into_iter().chain([key(named).as_str()]).any(|inner| path::below(inner, &folder).is_some())
}

/// The other spellings of a path under which one of these paths or tests would apply to it.
/// They are judged beside the path itself, so they can refuse a call but never allow one.
pub fn spellings(path: &str, named: &[&str], tests: &[&PathTest]) -> Result<Vec<String>, String> {
    let folded = fold(path);
    let first = folded.split('/').nth(1).unwrap_or_default();
    if [".vol", ".nofollow", ".resolve"].contains(&first) || folded.contains("/..namedfork/") {
        return Err("on macOS such a path can lead to a file of any name: give the file's ordinary path".to_owned());
    }
    let mut all = vec![path.to_owned()];
    let add = |all: &mut Vec<String>, more: Vec<String>| {
        for spelling in more {
            if !all.contains(&spelling) && path::is_normal(&spelling) {
                all.push(spelling);
            }
        }
        if all.len() > MAX_SPELLINGS {
            return Err(format!("the policies spell it in over {MAX_SPELLINGS} ways"));
        }
        Ok(())
    };
    add(&mut all, named.iter().filter(|named| **named != "/").filter_map(|named| respell(path, named)).collect())?;
    for test in tests {
        let more = all.iter().filter_map(|spelling| respell_for_test(spelling, test)).collect();
        add(&mut all, more)?;
    }
    Ok(all.split_off(1))
}

fn respell_for_test(path: &str, test: &PathTest) -> Option<String> {
    let text = test.attribute.text_in(path);
    let start = path.strip_suffix(text)?;
    let respelled = match &test.pattern {
        Some(pattern) if pattern.find(&test.attribute.of(path)).is_some() => return None,
        Some(pattern) if test.attribute == PathAttribute::Path => {
            aliases(path).iter().find_map(|alias| respell_to_match(alias, pattern))?
        }
        Some(pattern) => respell_to_match(text, pattern)?,
        None => return None,
    };
    Some(format!("{start}{respelled}"))
}

/// The text with the pattern's own spelling of each literal piece, if it matches when both are folded.
fn respell_to_match(text: &str, pattern: &TextPattern) -> Option<String> {
    let places = pattern.map(fold).find(&fold(text))?;
    let mut pieces = places.iter().zip(pattern.pieces()).peekable();
    let mut respelled = String::new();
    let mut position = 0;
    let mut piece_end = 0;
    for character in text.nfd() {
        while let Some((place, piece)) = pieces.next_if(|(place, _)| place.start <= position) {
            respelled += piece;
            piece_end = place.end;
        }
        if position >= piece_end {
            respelled.push(character);
        }
        position += fold(character.encode_utf8(&mut [0; 4])).len();
    }
    respelled.extend(pieces.map(|(_, piece)| piece.as_str()));
    Some(respelled)
}

fn without_aliases(mut path: &str) -> String {
    while let Some(rest) = ROOT_ALIASES.iter().find_map(|alias| strip_folder(path, alias)) {
        path = rest;
    }
    match path {
        "" => "/".to_owned(),
        _ if is_private(path) => format!("/private{path}"),
        _ => path.to_owned(),
    }
}

fn is_private(path: &str) -> bool {
    path.split('/').nth(1).is_some_and(|first| PRIVATE_FOLDERS.contains(&fold(first).as_str()))
}

/// What follows a folder, which is given folded, at the start of a path.
fn strip_folder<'a>(path: &'a str, folded: &str) -> Option<&'a str> {
    let end = path.match_indices('/').nth(folded.matches('/').count()).map_or(path.len(), |(slash, _)| slash);
    let (start, rest) = path.split_at_checked(end)?;
    (fold(start) == folded).then_some(rest)
}
