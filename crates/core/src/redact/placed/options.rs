//! The options through which programs take a credential.

use std::ops::Range;

use super::value;
use crate::redact::keys::{self, NameKind};

/// Which part of an option's value is secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SecretPart {
    Whole,
    /// `USER:PASSWORD`.
    AfterUser,
    /// `NAME=VALUE; NAME=VALUE`.
    Cookies,
}

impl SecretPart {
    /// The secret parts of the value that stands at `span`.
    pub(crate) fn spans(self, text: &[u8], span: Range<usize>) -> Vec<Range<usize>> {
        let given = text.get(span.clone()).unwrap_or_default();
        match (self, memchr::memchr(b':', given)) {
            (Self::Whole, _) => Vec::from_iter(value::literal_part(text, span)),
            (Self::Cookies, _) => value::cookies(text.get(..span.end).unwrap_or(text), span.start).0,
            (Self::AfterUser, Some(colon)) => value::user_and_password(text, span.clone(), span.start + colon),
            (Self::AfterUser, None) => Vec::new(),
        }
    }
}

/// An option that takes a credential only for some programs, since for others `-p` is a port.
struct ProgramOption {
    /// How the programs' names start.
    programs: &'static [&'static str],
    option: &'static str,
    /// Whether the value may be the next word. After `mysql -p`, that is a database.
    takes_next_word: bool,
    credential: SecretPart,
}

const fn option(programs: &'static [&'static str], option: &'static str, credential: SecretPart) -> ProgramOption {
    ProgramOption { programs, option, takes_next_word: true, credential }
}

/// It stands for the subcommand `login` of any of `CLIENTS_WITH_LOGIN`.
const LOGIN: &str = "login";
const CLIENTS_WITH_LOGIN: &[&str] = &["docker", "podman", "buildah", "skopeo", "oras", "registry", "az", "oc", "cf"];

const OPTIONS: [ProgramOption; 13] = [
    ProgramOption { takes_next_word: false, ..option(&["mysql", "mariadb", "7z", "unrar"], "-p", SecretPart::Whole) },
    option(&["sshpass", "mongo"], "-p", SecretPart::Whole),
    option(&[LOGIN], "-p", SecretPart::Whole),
    option(&["redis-cli", "valkey-cli"], "-a", SecretPart::Whole),
    option(&["sqlcmd", "mosquitto_", "zip", "unzip"], "-P", SecretPart::Whole),
    option(&["ldap"], "-w", SecretPart::Whole),
    option(&["curl"], "-u", SecretPart::AfterUser),
    option(&["curl"], "-U", SecretPart::AfterUser),
    option(&["curl"], "--user", SecretPart::AfterUser),
    option(&["curl"], "--proxy-user", SecretPart::AfterUser),
    option(&["curl"], "-b", SecretPart::Cookies),
    option(&["curl"], "--oauth2-bearer", SecretPart::Whole),
    option(&["http"], "--auth", SecretPart::AfterUser),
];

/// The options of `find` that may follow a folder named `mysql`.
const NO_PASSWORDS: &[&str] = &["-path", "-perm", "-print", "-print0", "-printf", "-prune"];

/// Words of which a command with such an option holds one.
pub(super) fn anchors() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().flat_map(|option| option.programs).copied().filter(|program| *program != "http")
}

/// The programs that a command has named so far. Any word counts, so that `sudo` or `docker exec` may come first.
#[derive(Clone, Copy, Default)]
pub(super) struct NamedPrograms {
    /// A bit for each of `OPTIONS`.
    named: u16,
    is_after_client: bool,
}

impl NamedPrograms {
    pub(crate) fn note(&mut self, word: &[u8]) {
        let is_after_client = std::mem::replace(&mut self.is_after_client, value::is_any_of(word, CLIENTS_WITH_LOGIN));
        if word.starts_with(LOGIN.as_bytes()) && !is_after_client {
            return;
        }
        for (position, option) in OPTIONS.iter().enumerate() {
            let is_named =
                |program: &&str| word.first() == program.as_bytes().first() && word.starts_with(program.as_bytes());
            if option.programs.iter().any(is_named) {
                self.named |= 1 << position;
            }
        }
    }

    /// If the word is such an option, the length of its name. The value is the rest of the word, or else the next word.
    pub(crate) fn option(&mut self, word: &[u8]) -> Option<(usize, SecretPart)> {
        if !word.starts_with(b"-") || value::is_any_of(word, NO_PASSWORDS) {
            return None;
        }
        for (position, option) in OPTIONS.iter().enumerate() {
            if self.named & (1 << position) != 0
                && let Some(length) = option.length_in(word)
            {
                // In `sshpass -p PASSWORD ssh -p 22`, the second is another program's.
                if option.credential == SecretPart::Whole {
                    self.named &= !(1 << position);
                }
                return Some((length, option.credential));
            }
        }
        match keys::kind_of(word).filter(|_| word.iter().all(|byte| value::is_name_byte(*byte)))? {
            NameKind::Cookie => Some((word.len(), SecretPart::Cookies)),
            NameKind::Secret | NameKind::Authorization => Some((word.len(), SecretPart::Whole)),
            NameKind::Possible => None,
        }
    }
}

impl ProgramOption {
    fn length_in(&self, word: &[u8]) -> Option<usize> {
        let name = self.option.as_bytes();
        // As in `curl -sSu`.
        let ends_cluster = || {
            let letters = word.get(1..).unwrap_or_default();
            let is_cluster = (2..8).contains(&letters.len()) && letters.iter().all(u8::is_ascii_alphabetic);
            self.credential != SecretPart::Whole && name.len() == 2 && is_cluster && word.last() == name.last()
        };
        match word.strip_prefix(name) {
            Some([]) => self.takes_next_word.then_some(name.len()),
            Some([b'=', _, ..]) if name.len() > 2 => Some(name.len() + 1),
            Some(rest) => (name.len() == 2 && !is_port_mapping(rest)).then_some(name.len()),
            None => ends_cluster().then_some(word.len()),
        }
    }
}

/// As in `docker run --name mysql -p3306:3306`.
fn is_port_mapping(text: &[u8]) -> bool {
    text.contains(&b':') && text.iter().all(|byte| byte.is_ascii_digit() || matches!(byte, b':' | b'.'))
}
