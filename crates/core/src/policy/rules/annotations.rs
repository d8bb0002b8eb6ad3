//! Annotations that were meant to be ours. Cedar takes any, so `@mod("log-only")` would leave a policy enforced.

use strsim::damerau_levenshtein;

use super::at;
use crate::call::Mode;
use crate::cedar::{Effect, Policy};
use crate::config::FileError;
use crate::mask::Mask;
use crate::policy::SourceFile;

const OURS: [&str; 5] = ["id", "mask", "mode", "reason", "unmutated"];
/// Words that are one letter from ours, and have a meaning of their own.
const OTHER_WORDS: [&str; 16] = [
    "ask", "task", "mark", "mass", "mast", "code", "made", "model", "modem", "more", "move", "node", "mole", "rode",
    "season", "treason",
];

pub(super) fn faults(policy: &Policy, file: &SourceFile) -> Vec<FileError> {
    let faults = policy.annotations().filter_map(|(key, annotation)| {
        let (key, value, id) = (key.as_ref(), annotation.val.as_str(), policy.id().as_ref());
        let (message, help) = match meant(key, value) {
            _ if key == "mask" && policy.effect() == Effect::Forbid => (
                format!("policy `{id}` is a forbid, and only a permit can have a `@mask`"),
                "put the mask on a permit for the same calls: the masks of all permits add up".to_owned(),
            ),
            _ if key == "mask" => (
                format!("in the `@mask` of policy `{id}`, {}", Mask::parse_list(value).err()?),
                "write it like `@mask(\"email, card_number, $..salary\")`".to_owned(),
            ),
            _ if key == "mode" && value != Mode::LogOnly.as_str() => (
                format!("policy `{id}` has a `@mode` that is not known"),
                "write `@mode(\"log-only\")`, or leave `@mode` out to enforce the policy".to_owned(),
            ),
            Some(ours) => (
                format!("policy `{id}` has the annotation `@{key}`, which has no effect and is close to `@{ours}`"),
                format!("did you mean `@{ours}`? If it is an annotation of your own, give it another name"),
            ),
            None => return None,
        };
        Some(at(file, policy.loc(), message).with_help(Some(help)))
    });
    faults.collect()
}

/// The annotation of ours that another one was most likely meant to be.
fn meant(key: &str, value: &str) -> Option<&'static str> {
    if OURS.contains(&key) {
        return None;
    }
    let name = letters(key);
    let is_like_mode = name.contains("mod") || damerau_levenshtein(&name, "mode") <= 1;
    if name == "logonly" || (is_like_mode && letters(value) == "logonly") {
        return Some("mode");
    }
    OURS.into_iter().find(|ours| match *ours {
        // Too many real names are one letter from this one: `uid`, `idp`, `ip`.
        "id" => ["id", "ids", "di", "iid", "idd"].contains(&name.as_str()),
        "mask" if ["masked", "masking"].contains(&name.as_str()) => true,
        _ => damerau_levenshtein(&name, ours) <= 1 + ours.len() / 8 && !OTHER_WORDS.contains(&name.as_str()),
    })
}

/// In lower case, and without separators.
fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}
