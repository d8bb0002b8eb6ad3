//! The user's own kinds of personal data, which `@mask` can name.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::value::{from_text, ordered_by_text};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MaskSettings {
    /// Further kinds of data that `@mask` can name, each with its regular expression.
    pub patterns: BTreeMap<String, MaskPattern>,
}

/// A regular expression that finds data to mask. If it has a group named `secret`, only that is masked.
#[derive(Clone)]
pub struct MaskPattern(pub(crate) Arc<Regex>);

impl MaskPattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for MaskPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Regex::new(text) {
            Ok(regex) if regex.is_match(b"") => Err("this pattern matches the empty text".to_owned()),
            Ok(regex) => Ok(Self(Arc::new(regex))),
            Err(error) => Err(error.to_string()),
        }
    }
}

from_text!(MaskPattern, { "type": "string" });
ordered_by_text!(MaskPattern);
