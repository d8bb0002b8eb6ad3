//! Playbooks: lists of calls that the gateway makes itself, each offered as one tool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::Error;

use super::command::{Parameter, input_schema};
use super::sealed::definition;
use super::{Located, Period, PrecheckValue, Server, Source};
use crate::call::Effect;
use crate::json::Raw;

pub const MAX_PLAYBOOK_STEPS: usize = 50;
const DEFAULT_REPEATS: usize = 20;
const MAX_REPEATS: usize = 100;
/// Over all steps, with each repeated as often as it may be.
const MAX_CALLS: usize = 500;
const MAX_TIMEOUT: Period = Period::seconds(3600);

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct Playbook {
    #[serde(default)]
    description: Option<String>,
    /// For each argument a JSON Schema, with `required` beside its keywords.
    #[serde(default)]
    pub(crate) parameters: BTreeMap<String, Parameter>,
    pub steps: Vec<PlaybookStep>,
    /// The names of the values that the caller gets. By default, none.
    #[serde(default)]
    pub result: Vec<Located<String>>,
    /// How long all steps together may take, up to 1 hour. By default, the server's `timeout`, or else 10 minutes.
    pub timeout: Option<Period>,
    /// How long the gateway remembers how far an unfinished call got. By default, 24 hours.
    pub keep: Option<Period>,
}

/// A step has either `call` or `require`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct PlaybookStep {
    /// The tool to call, as `SERVER/TOOL`.
    pub call: Option<Located<String>>,
    /// Plain text names a parameter, and `result` a value of an earlier step.
    #[serde(default)]
    pub arguments: BTreeMap<String, Located<Source>>,
    /// What later steps see of the answer, by name. A repeated step gives a list for each.
    #[serde(default)]
    pub values: BTreeMap<String, PrecheckValue>,
    /// A Cedar expression. The call is left out when it is false.
    pub when: Option<Located<String>>,
    /// A list. The call is made once for each item.
    pub for_each: Option<Located<Source>>,
    /// The name under which the item is read, like a parameter. By default, `item`.
    #[serde(rename = "as")]
    item_name: Option<String>,
    /// The most items that the list may have, up to 100. By default, 20.
    max: Option<usize>,
    /// A Cedar expression. The playbook ends when it is false.
    pub require: Option<Located<String>>,
    /// What the caller is told then.
    #[serde(rename = "else")]
    pub otherwise: Option<String>,
}

impl<'de> Deserialize<'de> for Playbook {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let playbook = Self::deserialize(deserializer)?;
        playbook.check().map_err(D::Error::custom)?;
        Ok(playbook)
    }
}

impl<'de> Deserialize<'de> for PlaybookStep {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let step = Self::deserialize(deserializer)?;
        step.check().map_err(D::Error::custom)?;
        Ok(step)
    }
}

impl Playbook {
    /// `effect` is the strongest of its steps', which only the catalog knows.
    pub(crate) fn definition(&self, name: &str, effect: Effect) -> Raw {
        Raw::of(&definition(name, self.description.as_deref(), input_schema(&self.parameters), effect))
    }

    fn check(&self) -> Result<(), String> {
        for (name, parameter) in &self.parameters {
            parameter.check().map_err(|cause| format!("parameters.{name}: {cause}"))?;
        }
        let calls: usize = self.steps.iter().map(PlaybookStep::most_calls).sum();
        if calls == 0 {
            return Err("a playbook needs a step with `call`".to_owned());
        }
        if self.steps.len() > MAX_PLAYBOOK_STEPS {
            return Err(format!("a playbook has at most {MAX_PLAYBOOK_STEPS} steps"));
        }
        if calls > MAX_CALLS {
            return Err(format!("its steps could make {calls} calls, and a playbook makes at most {MAX_CALLS}"));
        }
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero() || timeout > MAX_TIMEOUT) {
            return Err(format!("a playbook's `timeout` is above zero, and at most {MAX_TIMEOUT}"));
        }
        if self.keep.is_some_and(|keep| keep < self.time_limit(None)) {
            return Err("`keep` may not be shorter than `timeout`, or a retry could repeat a write".to_owned());
        }
        Ok(())
    }

    pub fn time_limit(&self, of_server: Option<Period>) -> Period {
        self.timeout.or(of_server).unwrap_or(Period::seconds(600)).min(MAX_TIMEOUT)
    }
}

impl PlaybookStep {
    /// The server and the tool of a call. A name without a server has none.
    pub fn tool(&self) -> Option<(&str, &str)> {
        let call = self.call.as_ref()?.as_str();
        Some(call.split_once('/').unwrap_or(("", call)))
    }

    pub fn item_name(&self) -> Option<&str> {
        self.for_each.as_ref().map(|_| self.item_name.as_deref().unwrap_or("item"))
    }

    pub fn most_calls(&self) -> usize {
        match self.for_each {
            Some(_) => self.max.unwrap_or(DEFAULT_REPEATS),
            None => usize::from(self.call.is_some()),
        }
    }

    /// Its `when` or its `require`.
    pub fn condition(&self) -> Option<&Located<String>> {
        self.when.as_ref().or(self.require.as_ref())
    }

    fn check(&self) -> Result<(), String> {
        let is_for_call =
            !self.arguments.is_empty() || !self.values.is_empty() || self.when.is_some() || self.for_each.is_some();
        let cause = match (&self.call, &self.require) {
            (None, None) | (Some(_), Some(_)) => "a step has either `call` or `require`",
            (None, Some(_)) if is_for_call => "`arguments`, `values`, `when` and `for_each` go with `call`",
            (Some(_), None) if self.otherwise.is_some() => "`else` goes with `require`",
            _ if self.for_each.is_none() && (self.item_name.is_some() || self.max.is_some()) => {
                "`as` and `max` go with `for_each`"
            }
            _ if self.max.is_some_and(|max| !(1..=MAX_REPEATS).contains(&max)) => {
                return Err(format!("`max` is from 1 to {MAX_REPEATS}"));
            }
            _ => return Ok(()),
        };
        Err(cause.to_owned())
    }
}

impl Server {
    pub(super) fn check_playbooks(&self) -> Result<(), &'static str> {
        let has_other_tools = self.command.is_some()
            || self.url.is_some()
            || self.http.is_some()
            || !self.run.is_empty()
            || self.is_declared();
        if !self.playbooks.is_empty() && has_other_tools {
            return Err("playbooks need a server of their own, without `command`, `url`, `http`, `run` or `declare`");
        }
        Ok(())
    }
}
