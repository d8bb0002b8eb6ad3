//! Bounds on what callers and servers may send.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Period, Size};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    /// The largest request body.
    pub body: Size,
    /// The deepest nesting of a request's JSON, up to 256.
    #[serde(deserialize_with = "depth")]
    pub depth: usize,
    /// The most values in a request's JSON, from 1,000. Each takes memory, however short it is.
    #[serde(deserialize_with = "values")]
    pub values: usize,
    /// The largest message from a server.
    pub result: Size,
    /// The most requests in flight. One agent gets at most half.
    pub requests: NonZeroUsize,
    /// The most connections of agents. A further one closes idle ones.
    pub connections: NonZeroUsize,
    /// The most legacy MCP sessions that are open at once. A further one ends an idle one.
    pub sessions: NonZeroUsize,
    /// How long a legacy MCP session lasts with no request and no open stream.
    pub session_idle: Period,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body: Size(16 << 20),
            depth: 64,
            values: 500_000,
            result: Size(64 << 20),
            requests: NonZeroUsize::MIN.saturating_add(4_095),
            connections: NonZeroUsize::MIN.saturating_add(24_999),
            sessions: NonZeroUsize::MIN.saturating_add(9_999),
            session_idle: Period::seconds(60 * 60),
        }
    }
}

fn depth<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let depth = usize::deserialize(deserializer)?;
    if (4..=256).contains(&depth) { Ok(depth) } else { Err(serde::de::Error::custom("`depth` must be from 4 to 256")) }
}

fn values<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let values = usize::deserialize(deserializer)?;
    if values >= 1_000 { Ok(values) } else { Err(serde::de::Error::custom("`values` must be at least 1000")) }
}
