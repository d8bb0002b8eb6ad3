//! Which names hold a secret: those of arguments, variables, options and headers.

use smallvec::SmallVec;

const ANYWHERE: &[&str] = &["password", "passwd", "passphrase"];

const ENDINGS: &[&[&str]] = &[
    &["secret", "secrets", "secretstring", "secretvalue", "token", "accesstokens", "jwt", "pwd"],
    &["authorization", "credential", "credentials", "cookie", "cookies", "connectionstring"],
    &["apikey", "apikeys", "accesskey", "accountkey", "authkey"],
    &["encryptionkey", "masterkey", "privatekey", "secretkey", "signingkey"],
];

/// What comes before `token` when it is a place in a list or a request's name, and opens nothing.
const PLAIN_TOKENS: &[&str] =
    &["page", "paging", "pagination", "next", "continuation", "cursor", "sync", "progress", "idempotency", "max"];

/// Case and separators play no part, so `apiKey`, `API_KEY` and `x-api-key` are all secret.
pub(super) fn is_secret(key: &str) -> bool {
    let letters = letters_of(key.as_bytes());
    !is_plain_token(&letters) && (has_secret_ending(&letters) || holds_password(&letters))
}

/// Every name that `kind_of` knows holds one of these.
pub(super) const ANCHORS: &str = "pass pw secret token auth credential cookie jwt key sig _pat code= connection";

/// A longer text is no name.
const MAX_NAME_BYTES: usize = 128;

/// Last words that mark a secret, but would match too much as mere endings, as in `bypass`.
const LAST_WORDS: &[&str] =
    &["pass", "pw", "passin", "passout", "storepass", "keypass", "requirepass", "masterauth", "sshpass"];
const POSSIBLE_LAST_WORDS: &[&str] = &["key", "sig", "signature", "auth", "pat", "code"];
/// Words that may follow a secret's name, as in `API_KEY_PROD`.
const QUALIFIERS: &[&str] =
    &["prod", "production", "live", "staging", "dev", "test", "old", "new", "base", "b", "value", "ci", "admin"];
/// Last words that make a name one about a password, as in `PASSWORD_FILE`.
const DESCRIPTIONS: &str = "file path dir url env name field length len min max policy regex pattern timeout days \
    rounds required enabled authentication encryption command prompt label";
/// First words that make a name a switch, as in `--no-password`.
const SWITCHES: &[&str] = &["no", "ask", "with", "use", "show", "prompt", "has", "is", "require", "skip"];

/// What a name in a text says about its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameKind {
    Secret,
    /// A scheme such as `Bearer` may come first.
    Authorization,
    Cookie,
    /// Such as `STRIPE_KEY` and `SORT_KEY`, which only their values tell apart.
    Possible,
}

impl NameKind {
    pub(crate) fn takes(self, name: &[u8], value: &[u8]) -> bool {
        let is_variable = name.contains(&b'_') && !name.iter().any(u8::is_ascii_lowercase);
        self != Self::Possible
            || ((is_variable || name.ends_with(b"auth") || name.ends_with(b"-Key")) && looks_generated(value))
    }

    pub(crate) fn takes_in_query(self, value: &[u8]) -> bool {
        self != Self::Possible || looks_generated(value)
    }
}

/// A text has many more names than arguments do, so this passes those that are only about a secret.
pub(super) fn kind_of(name: &[u8]) -> Option<NameKind> {
    if name.len() > MAX_NAME_BYTES || name.contains(&b' ') || matches!(name, b"PWD" | b"OLDPWD") {
        return None;
    }
    let is_among = |word: &[u8], words: &[&str]| words.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()));
    let (before, last) = split_last_word(name);
    let mut words = name.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    if is_among(words.next()?, SWITCHES) {
        return None;
    }
    let letters = letters_of(name);
    let is_description = || DESCRIPTIONS.split(' ').any(|word| last.eq_ignore_ascii_case(word.as_bytes()));
    let is_upper_case = || !name.iter().any(u8::is_ascii_lowercase);
    if is_plain_token(&letters) {
        None
    } else if letters.ends_with(b"authorization") {
        Some(NameKind::Authorization)
    } else if ends_in(&letters, &["cookie", "cookies"]) {
        Some(NameKind::Cookie)
    } else if has_secret_ending(&letters)
        || ends_in(&letters, ANYWHERE)
        || is_among(last, LAST_WORDS)
        || (is_upper_case() && holds_password(&letters) && !is_description())
    {
        Some(NameKind::Secret)
    } else if is_among(last, POSSIBLE_LAST_WORDS) {
        Some(NameKind::Possible)
    } else if is_among(last, QUALIFIERS) {
        kind_of(before)
    } else {
        None
    }
}

/// The first of a pair such as `name: DB_PASSWORD` and `value: …`.
pub(super) fn is_name_field(name: &[u8]) -> bool {
    matches!(name, b"name" | b"Name" | b"key" | b"Key" | b"ParameterKey")
}

pub(super) fn is_value_field(name: &[u8]) -> bool {
    matches!(name, b"value" | b"Value" | b"ParameterValue")
}

/// Whether a value is long and has letters and digits, as a key that a machine made does.
pub(super) fn looks_generated(value: &[u8]) -> bool {
    value.len() >= 12
        && value.iter().any(u8::is_ascii_digit)
        && value.iter().any(u8::is_ascii_alphabetic)
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_+/=%~:".contains(byte))
}

/// Words end at anything but a letter, and before a capital that follows a small letter.
fn split_last_word(name: &[u8]) -> (&[u8], &[u8]) {
    let end = name.iter().rposition(u8::is_ascii_alphabetic).map_or(0, |last| last + 1);
    let (name, _) = name.split_at(end);
    let divides = |pair: &[u8]| match pair {
        [before, after] => !before.is_ascii_alphabetic() || (before.is_ascii_lowercase() && after.is_ascii_uppercase()),
        _ => false,
    };
    name.split_at(name.windows(2).rposition(divides).map_or(0, |at| at + 1))
}

fn letters_of(name: &[u8]) -> SmallVec<[u8; 64]> {
    name.iter().filter(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect()
}

fn ends_in(letters: &[u8], endings: &[&str]) -> bool {
    endings.iter().any(|ending| letters.ends_with(ending.as_bytes()))
}

fn has_secret_ending(letters: &[u8]) -> bool {
    ENDINGS.iter().any(|endings| ends_in(letters, endings))
}

fn is_plain_token(letters: &[u8]) -> bool {
    letters.strip_suffix(b"token").is_some_and(|kind| ends_in(kind, PLAIN_TOKENS))
}

fn holds_password(letters: &[u8]) -> bool {
    ANYWHERE.iter().any(|word| letters.windows(word.len()).any(|part| part == word.as_bytes()))
}
