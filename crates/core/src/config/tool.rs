//! The operator's settings for a tool.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::value::from_text;
use super::{Approvers, Binding, Idempotency, Precheck, Rate, Remember, Selector, Server, Verify};
use crate::call::Effect;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ToolSettings {
    /// By default, what the tool's pinned hints say.
    pub effect: Option<Effect>,
    /// Whether it reaches outside. By default, what the tool's pinned hints say.
    pub external: Option<bool>,
    /// Arguments that make a read count as a write when given.
    pub write_if: Option<Vec<String>>,
    /// Labels that a call adds to its run.
    pub labels: Option<Vec<String>>,
    /// The arguments that name what a call touches.
    pub resources: BTreeMap<Selector, Binding>,
    /// Arguments that stay unbound, although they have the format of a bound one.
    pub unbound: Option<Vec<Selector>>,
    /// Types for policies, in place of those in the tool's schema. `a.b` names a nested argument.
    pub types: BTreeMap<String, ArgumentType>,
    /// Whether a write leaves its run's labels on what it wrote, for later readers to inherit.
    pub carries_labels: Option<bool>,
    /// What a successful call adds to `context.run.seen`, by name.
    pub remember: BTreeMap<String, Remember>,
    /// JSONPaths of the fields in its result that an outsider cannot choose. Their values have the origin `trusted`.
    pub trusted: Option<Vec<Selector>>,
    /// Whether it writes what a `trusted` field later returns. By default, it is guessed on the safe side.
    pub fills_trusted: Option<bool>,
    /// The rate of calls to this tool, over all callers.
    pub rate: Option<Rate>,
    /// Who approves its held calls.
    pub approvers: Approvers,
    pub precheck: Option<Precheck>,
    pub verify: Option<Verify>,
    pub idempotency: Option<Idempotency>,
    /// Whether the journal keeps its results. By default, what `journal.record_result` says.
    pub record_result: Option<bool>,
}

impl ToolSettings {
    /// These settings, with what they leave out taken from wider ones.
    fn over(self, wider: Self) -> Self {
        Self {
            effect: self.effect.or(wider.effect),
            external: self.external.or(wider.external),
            write_if: self.write_if.or(wider.write_if),
            labels: self.labels.or(wider.labels),
            resources: wider.resources.into_iter().chain(self.resources).collect(),
            unbound: self.unbound.or(wider.unbound),
            types: wider.types.into_iter().chain(self.types).collect(),
            carries_labels: self.carries_labels.or(wider.carries_labels),
            remember: wider.remember.into_iter().chain(self.remember).collect(),
            trusted: self.trusted.or(wider.trusted),
            fills_trusted: self.fills_trusted.or(wider.fills_trusted),
            rate: self.rate.or(wider.rate),
            approvers: self.approvers.over(&wider.approvers),
            precheck: self.precheck.or(wider.precheck),
            verify: self.verify.or(wider.verify),
            idempotency: self.idempotency.or(wider.idempotency),
            record_result: self.record_result.or(wider.record_result),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentType {
    Integer,
    Number,
    String,
    Boolean,
    /// The value's canonical JSON text.
    Json,
}

/// A tool's name, or a glob in which `*` stands for any text and `?` for one character.
#[derive(Clone)]
pub struct ToolPattern {
    text: String,
    glob: Option<globset::GlobMatcher>,
}

impl ToolPattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, tool: &str) -> bool {
        self.text == tool || self.glob.as_ref().is_some_and(|glob| glob.is_match(tool))
    }

    /// A name beats every glob, and a glob with more plain characters beats one with fewer.
    fn specificity(&self) -> (bool, usize) {
        (self.glob.is_none(), self.text.chars().filter(|c| !matches!(c, '*' | '?')).count())
    }
}

impl FromStr for ToolPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let glob = text.contains(['*', '?', '[', '{']).then(|| globset::Glob::new(text)).transpose();
        let glob = glob.map_err(|error| error.to_string())?;
        Ok(Self { text: text.to_owned(), glob: glob.map(|glob| glob.compile_matcher()) })
    }
}

from_text!(ToolPattern, { "type": "string" });
super::value::ordered_by_text!(ToolPattern);

impl Server {
    /// One tool's settings: the server's own, then every matching entry of `tools` from least to most specific.
    /// `declares` says which of the server-wide bindings concern this tool.
    pub(crate) fn settings_of(&self, tool: &str, declares: impl Fn(&Selector) -> bool) -> ToolSettings {
        let mut matching: Vec<_> = self.tools.iter().filter(|(pattern, _)| pattern.matches(tool)).collect();
        matching.sort_by_key(|(pattern, _)| pattern.specificity());
        let shared = self.resources.iter().filter(|(selector, _)| declares(selector));
        let mut merged = ToolSettings {
            external: self.external,
            approvers: self.approvers.clone(),
            labels: Some(self.labels.clone()),
            resources: shared.map(|(selector, binding)| (selector.clone(), binding.clone())).collect(),
            ..ToolSettings::default()
        };
        for (pattern, settings) in matching {
            let mut settings = settings.clone();
            if pattern.glob.is_some() {
                settings.resources.retain(|selector, _| declares(selector));
            }
            merged = settings.over(merged);
        }
        merged
    }
}
