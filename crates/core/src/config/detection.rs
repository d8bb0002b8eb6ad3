//! What counts as a secret in arguments and results.

use std::collections::BTreeMap;
use std::str::FromStr;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::value::{from_text, ordered_by_text};
use super::{Config, Text};
use crate::digest;
use crate::json::Raw;
use crate::redact::{self, CANARY, Detector};
use crate::text::{excerpt, matches_stars, nearest};

/// Anything shorter could stand in a text by chance, and stop a run.
const MIN_CANARY_BYTES: usize = 8;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Detection {
    /// Built-in kinds that are not looked for. `*` stands for any text.
    pub ignore: Vec<String>,
    /// Further kinds, by name.
    pub patterns: BTreeMap<KindName, SecretPattern>,
    /// Planted values, by name. A call that holds one stops its run.
    pub canaries: BTreeMap<KindName, Text>,
    /// Whether a canary in a result stops the run too.
    pub stop_on_read: bool,
    /// Whether findings are removed from results, unless the server says.
    pub redact_findings: bool,
}

impl Default for Detection {
    fn default() -> Self {
        let (ignore, patterns, canaries) = Default::default();
        Self { ignore, patterns, canaries, stop_on_read: true, redact_findings: false }
    }
}

impl Detection {
    /// A canary whose variable is not set is known by name only, so that the offline commands run without it.
    pub fn detector(&self) -> Detector {
        let patterns = self.patterns.iter().map(|(name, pattern)| (name.0.clone(), pattern.0.clone()));
        let canaries = self.canaries.iter().map(|(name, value)| (name.0.clone(), value.resolve().unwrap_or_default()));
        let is_sought = |kind: &str| !self.ignore.iter().any(|ignored| matches_stars(ignored, kind));
        Detector::new(is_sought, patterns.collect(), canaries.collect())
    }

    /// A gateway must not serve with a canary that it cannot see.
    pub fn require_canaries(&self) -> anyhow::Result<()> {
        self.canaries.iter().try_for_each(|(name, value)| {
            value.resolve().map(drop).map_err(|unset| anyhow::anyhow!("detection.canaries.{}: {unset}", name.0))
        })
    }

    /// Names the user's patterns and canaries, if there are any. A canary's value plays no part.
    pub fn digest(&self) -> Option<String> {
        let patterns: Vec<_> = self.patterns.iter().map(|(name, pattern)| (&name.0, pattern.as_str())).collect();
        let canaries: Vec<_> = self.canaries.keys().map(|name| &name.0).collect();
        let digest = || digest::hex(Raw::of(&(&patterns, &canaries)).bytes()).chars().take(12).collect();
        (!patterns.is_empty() || !canaries.is_empty()).then(digest)
    }
}

impl Config {
    /// Whether a finding of this kind may go out in a call to this server. A canary never may.
    pub fn allows_finding(&self, server: &str, kind: &str) -> bool {
        let allowed = self.servers.get(server).map_or(&[][..], |server| &server.allow_findings);
        !is_canary(kind) && allowed.iter().any(|allowed| matches_stars(allowed, kind))
    }

    pub fn redacts_findings(&self, server: &str) -> bool {
        self.servers.get(server).and_then(|server| server.redact_findings).unwrap_or(self.detection.redact_findings)
    }

    /// A misspelt kind would silently do nothing.
    pub(crate) fn check_detection(&self) -> Result<(), String> {
        let Detection { ignore, patterns, canaries, .. } = &self.detection;
        let mut kinds: Vec<&str> = redact::kinds();
        check_kinds("detection.ignore", ignore, &kinds)?;
        for name in patterns.keys().map(|name| name.0.as_str()) {
            if name == CANARY || kinds.contains(&name) {
                return Err(format!("detection.patterns: `{name}` is a built-in kind, so choose another name"));
            }
            kinds.push(name);
        }
        let is_short = |value: &Text| value.resolve().is_ok_and(|value| value.trim().len() < MIN_CANARY_BYTES);
        if let Some((name, _)) = canaries.iter().find(|(_, value)| is_short(value)) {
            return Err(format!("detection.canaries.{}: a canary needs {MIN_CANARY_BYTES} characters or more", name.0));
        }
        self.servers.iter().try_for_each(|(name, server)| {
            check_kinds(&format!("servers.{name}.allow_findings"), &server.allow_findings, &kinds)
        })
    }
}

/// Whether the kind is `canary` or `canary:NAME`.
pub fn is_canary(kind: &str) -> bool {
    kind.split(':').next() == Some(CANARY)
}

fn check_kinds(key: &str, named: &[String], kinds: &[&str]) -> Result<(), String> {
    let Some(wrong) = named.iter().find(|name| !kinds.iter().any(|kind| matches_stars(name, kind))) else {
        return Ok(());
    };
    let hint = nearest(wrong, kinds.iter().copied())
        .map_or_else(|| format!("choose from {}", kinds.join(", ")), |near| format!("did you mean `{near}`?"));
    Err(format!("{key}: `{}` is no kind that can stand here; {hint}", excerpt(wrong)))
}

/// The name of a user's pattern or canary: letters, digits, `_` and `-`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindName(String);

impl FromStr for KindName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if !(1..=64).contains(&name.len()) || !name.bytes().all(fits) {
            return Err("a name here has 1 to 64 letters, digits, `_` and `-`".to_owned());
        }
        Ok(Self(name.to_owned()))
    }
}

from_text!(KindName, { "type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$" });

/// A regular expression that finds a secret. If it has a group named `secret`, only that is removed.
#[derive(Clone)]
pub struct SecretPattern(Regex);

impl SecretPattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for SecretPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|error| error.to_string())?;
        if regex.is_match(b"") {
            return Err("this pattern matches the empty text, and so every call".to_owned());
        }
        Ok(Self(regex))
    }
}

from_text!(SecretPattern, { "type": "string" });
ordered_by_text!(SecretPattern);
