//! Names that every client accepts: at most 64 of `A-Za-z0-9_-`.
//!
//! A name depends on its own server and tool alone, so nothing that another server does can change it or take it.

use toolgate_core::{digest, text};

/// Servers' names hold no underscore, so the first one ends the server's name.
pub(crate) const SEPARATOR: &str = "__";

const MAX_LENGTH: usize = 64;
const MARK: &str = "-x";
const DIGEST_LENGTH: usize = 12;
const STEM_LENGTH: usize = MAX_LENGTH - MARK.len() - DIGEST_LENGTH;

/// `SERVER__NAME` where that fits. Otherwise as much of it as does, and a digest of the whole.
pub(crate) fn merged(server: &str, name: &str) -> String {
    let plain = format!("{server}{SEPARATOR}{name}");
    // A name that only looks shortened is shortened too, so the two kinds never meet.
    if plain.len() <= MAX_LENGTH && plain.chars().all(is_allowed) && !is_shortened(&plain) {
        return plain;
    }
    let stem: String = plain.chars().take(STEM_LENGTH).map(|c| if is_allowed(c) { c } else { '_' }).collect();
    format!("{stem}{MARK}{}", text::prefix(&digest::hex(&plain), DIGEST_LENGTH))
}

pub(crate) fn is_shortened(name: &str) -> bool {
    let digest = name.rsplit_once(MARK).map_or("", |(_, digest)| digest);
    digest.len() == DIGEST_LENGTH && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a shortened name starts as this server's do.
pub(crate) fn may_be_of(server: &str, name: &str) -> bool {
    name.starts_with(text::prefix(&format!("{server}{SEPARATOR}"), STEM_LENGTH))
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_that_would_collide_stay_apart_and_fit() {
        let (long, imitation) = ("n".repeat(70), merged("a", "get.sum").replace("a__", ""));
        let own = ["get.sum", "get_sum", "get sum", "gét_sum", "_x", "", &imitation, &long, &format!("{long}2")];
        let mut taken = HashSet::new();
        for server in ["a", "b", &long, &format!("{long}2")] {
            for name in own.map(|name| merged(server, name)) {
                assert!(name.len() <= 64 && name.chars().all(is_allowed) && may_be_of(server, &name), "{name}");
                assert!(taken.insert(name));
            }
        }
        assert_eq!(merged("a", "get_sum"), "a__get_sum");
    }
}
