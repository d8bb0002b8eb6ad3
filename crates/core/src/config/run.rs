//! What a run may spend, and what is remembered about it.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::value::from_text;
use super::{Pattern, Period, Selector, Size};
use crate::json::{Json, Raw};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Runs {
    /// How long a run is kept after its last call. An agent's own run is kept for as long as it has labels.
    pub keep: Period,
    /// The most runs that one agent and user may have. All together may have twice as many.
    pub max: usize,
    /// How long a caller that runs a tool itself has to report the outcome, which is then `unknown`.
    pub outcome_wait: Period,
}

impl Default for Runs {
    fn default() -> Self {
        Self { keep: Period::seconds(7 * 86_400), max: 250_000, outcome_wait: Period::seconds(3600) }
    }
}

/// The most that one run may do, with all of its sub-agents.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    pub calls: Option<u64>,
    pub writes: Option<u64>,
    /// From the run's first call.
    pub duration: Option<Period>,
    /// The arguments sent to external tools.
    pub bytes_out: Option<Size>,
    /// How often one call may be made again with the same arguments.
    pub repeats: Option<u64>,
    /// Limits on the total of an argument, by a name of your choice.
    pub sums: BTreeMap<String, Sum>,
    /// Tools, as `SERVER/TOOL`, that stay open this many times after the budget has run out. No sum is lifted.
    pub except: BTreeMap<String, u64>,
    /// In place of the config's `idle`.
    pub idle: Option<Period>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sum {
    /// As `SERVER/TOOL`, in which `*` stands for any text.
    pub tools: Vec<String>,
    pub argument: Selector,
    pub max: Amount,
}

/// A number that is not negative and has at most four decimal places, in ten-thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(pub i64);

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let json = Raw::parse(text.to_owned().into(), 1).and_then(|raw| Json::parse(&raw));
        let scaled = if let Ok(Json::Number(number)) = json { number.scaled(4) } else { None };
        let amount = scaled.filter(|scaled| *scaled >= 0).map(Self);
        amount.ok_or_else(|| "it must be a number that is not negative, with at most four decimal places".to_owned())
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{}.{:04}", self.0 / 10_000, self.0 % 10_000).trim_end_matches('0').trim_end_matches('.'))
    }
}

from_text!(Amount, { "type": "number", "minimum": 0 });

/// A rate limit, written as `10/1m` or `10/m`: at most `count` in any stretch of time as long as `per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub count: usize,
    pub per: Period,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(count, per)| {
            let per = per.trim().parse().or_else(|_| format!("1{}", per.trim()).parse::<Period>());
            let per = per.ok().filter(|per| !per.0.is_zero())?;
            Some(Self { count: count.trim().parse().ok().filter(|count| (1..=1_000_000).contains(count))?, per })
        });
        parsed.ok_or_else(|| format!("`{text}` is not a rate such as `10/1m`, with a count from 1 to 1000000"))
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {}", self.count, self.per)
    }
}

from_text!(Rate, { "type": "string", "examples": ["10/1m", "1000/h"] });

/// A newcomer can only read until all that is set here has passed.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct WarmUp {
    /// From when it is first seen.
    pub duration: Option<Period>,
    pub reads: Option<u64>,
    pub of: WarmUpScope,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WarmUpScope {
    /// Once, when the agent is first seen.
    #[default]
    Agent,
    /// In each of its runs.
    Run,
}

/// Where the values come from that a successful call adds to `context.run.seen`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, remote = "Self")]
pub struct Remember {
    pub argument: Option<Selector>,
    /// A name or JSONPath in the result's `structuredContent`, or else in its text read as JSON.
    pub result: Option<Selector>,
    /// Takes each match, or its first group. Alone, it searches the result's text.
    pub pattern: Option<Pattern>,
    /// Whether policies see the values as whole numbers, and not as text.
    pub integer: bool,
}

impl<'de> Deserialize<'de> for Remember {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Self::deserialize(deserializer)? {
            Self { argument: Some(_), result: Some(_), .. }
            | Self { argument: None, result: None, pattern: None, .. } => {
                Err(serde::de::Error::custom("give either `argument` or `result`, or a `pattern` alone"))
            }
            remember => Ok(remember),
        }
    }
}
