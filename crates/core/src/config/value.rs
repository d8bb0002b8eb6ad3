//! The small kinds of value that settings are made of.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserializer;

/// Reads a type from one scalar through `FromStr`, so that a fault is reported at that scalar's line.
macro_rules! from_text {
    ($name:ident, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::config::value::parse_scalar(deserializer)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(super) use from_text;

pub(super) fn parse_scalar<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    /// Deserializes a `T` from one scalar through `FromStr`.
    struct ScalarVisitor<T>(std::marker::PhantomData<T>);

    impl<T: FromStr<Err = String>> serde::de::Visitor<'_> for ScalarVisitor<T> {
        type Value = T;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_string(ScalarVisitor(std::marker::PhantomData))
}

/// Text in which `${NAME}` reads the environment when the value is needed. `$${` is a literal `${`.
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Vec<TextPiece>);

/// Literal text, or the name in a `${NAME}`.
#[derive(Clone, PartialEq, Eq)]
enum TextPiece {
    Literal(String),
    Variable(String),
}

/// The error for an environment variable that is not set, with its name.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the environment variable {0} is not set")]
pub struct UnsetVariable(pub String);

impl Text {
    pub fn literal(text: impl Into<String>) -> Self {
        Self(vec![TextPiece::Literal(text.into())])
    }

    pub fn resolve(&self) -> Result<String, UnsetVariable> {
        let resolved = self.0.iter().map(|piece| match piece {
            TextPiece::Literal(text) => Ok(text.clone()),
            TextPiece::Variable(name) => std::env::var(name).map_err(|_| UnsetVariable(name.clone())),
        });
        resolved.collect()
    }

    /// Replaces each variable that is not set by what `value` makes of its name.
    pub(super) fn fill_unset(&mut self, value: impl Fn(&str) -> String) {
        for piece in &mut self.0 {
            if let TextPiece::Variable(name) = piece
                && std::env::var(&*name).is_err()
            {
                *piece = TextPiece::Literal(value(name));
            }
        }
    }

    pub(super) fn is_one_variable(&self) -> bool {
        let mut pieces = self.0.iter().filter(|piece| **piece != TextPiece::Literal(String::new()));
        matches!((pieces.next(), pieces.next()), (Some(TextPiece::Variable(_)), None))
    }

    /// The names of the variables that it reads.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            TextPiece::Variable(name) => Some(name.as_str()),
            TextPiece::Literal(_) => None,
        })
    }
}

impl FromStr for Text {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                pieces.push(TextPiece::Literal(format!("{before}${{")));
                text = after;
                continue;
            }
            let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let misformed = "`${` must be followed by a variable's name and `}`; write `$${` for the text itself";
            let (name, rest) = after.split_once('}').filter(|(name, _)| is_name(name)).ok_or(misformed)?;
            pieces.extend([TextPiece::Literal(before.to_owned()), TextPiece::Variable(name.to_owned())]);
            text = rest;
        }
        pieces.push(TextPiece::Literal(text.to_owned()));
        Ok(Self(pieces))
    }
}

// The text may be a secret.
impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Text(..)")
    }
}

from_text!(Text, { "type": ["string", "number", "boolean"], "description": "`${NAME}` reads the environment." });

/// A length of time, such as `45s`, `15m`, `1h 30m` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.parse::<jiff::Span>().ok();
        let signed = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
        let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
        // The upper bound keeps deadlines clear of overflow.
        let period = duration.filter(|duration| duration.as_secs() <= 100 * 365 * 86_400).map(Self);
        period.ok_or_else(|| format!("`{text}` is not a length of time such as `45s`, `15m` or `1h`"))
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#}", jiff::SignedDuration::try_from(self.0).unwrap_or(jiff::SignedDuration::MAX))
    }
}

from_text!(Period, { "type": "string", "examples": ["45s", "15m", "1h"] });

/// A number of bytes, such as `4096`, `64kB` or `16MB`. A kilobyte is 1,024 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let factor = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => Some(1),
            "kb" | "kib" => Some(1 << 10),
            "mb" | "mib" => Some(1 << 20),
            "gb" | "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = digits.parse::<usize>().ok().zip(factor).and_then(|(count, factor)| count.checked_mul(factor));
        bytes.map(Self).ok_or_else(|| format!("`{text}` is not a size such as `64kB` or `16MB`"))
    }
}

from_text!(Size, { "type": ["string", "integer"], "examples": ["64kB", "16MB"] });

/// A pattern for paths, in which `*` stays within one name and `**` crosses folders.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Glob(String);

impl Glob {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        globset::Glob::new(text).map(|_| Self(text.to_owned())).map_err(|error| error.to_string())
    }
}

from_text!(Glob, { "type": "string" });

/// Compares a compiled pattern by the text that it was compiled from, so that it can be a map's key.
macro_rules! ordered_by_text {
    ($name:ident) => {
        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.as_str() == other.as_str()
            }
        }

        impl Eq for $name {}

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.as_str().fmt(f)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.as_str().cmp(other.as_str())
            }
        }
    };
}
pub(super) use ordered_by_text;
