//! Command tools: a fixed program, and a template that the agent's values go into.

mod word;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) use self::word::WordTemplate;
use super::sealed::definition;
use super::{Period, Secret, Size, Text};
use crate::call::Effect;
use crate::json::Raw;
use crate::schema_check::parameter;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct CommandTool {
    /// The program, which is run without a shell.
    pub command: Text,
    #[serde(default)]
    args: Vec<Argument>,
    #[serde(default)]
    description: Option<String>,
    /// For each argument a JSON Schema, with `required` and `verbatim` beside its keywords.
    #[serde(default)]
    pub(crate) parameters: BTreeMap<String, Parameter>,
    /// What the program reads. By default, nothing.
    pub(crate) stdin: Option<WordTemplate>,
    /// Variables whose values are secret.
    #[serde(default)]
    pub credentials: BTreeMap<String, Secret>,
    /// How long the program may run. The server's `timeout` holds too.
    pub timeout: Option<Period>,
    /// How much of each of its two outputs is returned. By default, 1 MB.
    pub max_output: Option<Size>,
    /// The exit statuses besides 0 that are no error.
    #[serde(default)]
    pub success: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "an argument is text, a list of texts, or `{ if, then }`. Quote numbers, and what starts with `{`")]
pub(crate) enum Argument {
    Word(WordTemplate),
    /// Words that are left out or repeated together.
    Group(Vec<WordTemplate>),
    Conditional {
        /// A parameter that must be given, and be neither false nor an empty list.
        #[serde(rename = "if")]
        condition: String,
        then: Vec<WordTemplate>,
    },
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct Parameter {
    #[serde(default)]
    required: bool,
    /// Lets through a value that looks like an option, where the program is known to take it as data.
    #[serde(default)]
    verbatim: bool,
    #[serde(flatten)]
    pub(crate) schema: Map<String, Value>,
}

impl<'de> Deserialize<'de> for CommandTool {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tool = Self::deserialize(deserializer)?;
        tool.check().map_err(serde::de::Error::custom)?;
        Ok(tool)
    }
}

impl CommandTool {
    /// Nothing is known of what a program does, so it is irreversible until the operator says otherwise.
    pub(super) fn definition(&self, name: &str) -> Raw {
        Raw::of(&definition(name, self.description.as_deref(), input_schema(&self.parameters), Effect::Irreversible))
    }

    fn check(&self) -> Result<(), String> {
        for (name, parameter) in &self.parameters {
            parameter.check().map_err(|cause| format!("parameters.{name}: {cause}"))?;
        }
        let in_args = self.args.iter().flat_map(|argument| {
            argument.words().iter().flat_map(WordTemplate::parameters).chain(argument.condition())
        });
        let used: BTreeSet<_> = in_args.chain(self.stdin.iter().flat_map(WordTemplate::parameters)).collect();
        if let Some(name) = used.iter().find(|name| !self.parameters.contains_key(**name)) {
            return Err(format!(
                "`{name}` is not among `parameters`. For the text `{{{name}}}`, write `{{{{{name}}}}}`. \
                 The environment is not read here: it reaches the program by `env` and `credentials`"
            ));
        }
        if let Some(name) = self.parameters.keys().find(|name| !used.contains(name.as_str())) {
            return Err(format!("the parameter `{name}` stands in neither `args` nor `stdin`"));
        }
        if let Some(name) = self.credentials.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("`{name}` is not a variable's name"));
        }
        if let Some(list) = self.stdin.iter().flat_map(|word| self.lists_in(std::slice::from_ref(word))).next() {
            return Err(format!("`{list}` is a list, which cannot stand in `stdin`"));
        }
        self.check_args()
    }

    fn check_args(&self) -> Result<(), String> {
        for (argument, may_be_options) in self.placed_args() {
            if let [first, second, ..] = Vec::from_iter(self.lists_in(argument.words())).as_slice() {
                return Err(format!("the lists `{first}` and `{second}` cannot stand in one word or group"));
            }
            let mut completions = argument.words().iter().flat_map(WordTemplate::in_option_name);
            let is_free_text = |parameter: &Parameter| !parameter.is_trusted() && !parameter.is_number();
            if may_be_options
                && let Some(name) = completions.find(|name| self.parameters.get(*name).is_some_and(is_free_text))
            {
                return Err(format!(
                    "the value of `{name}` would complete an option's name. Write `--name={{{name}}}`, make \
                     it a word of its own, or list its values in `enum`"
                ));
            }
        }
        Ok(())
    }

    /// Each with whether it comes before the end of the options.
    pub(crate) fn placed_args(&self) -> impl Iterator<Item = (&Argument, bool)> {
        let end = self.args.iter().position(|argument| matches!(argument, Argument::Word(word) if word.ends_options()));
        self.args.iter().enumerate().map(move |(index, argument)| (argument, end.is_none_or(|end| index < end)))
    }

    pub(crate) fn lists_in<'a>(&self, words: &'a [WordTemplate]) -> BTreeSet<&'a str> {
        let is_list = |name: &&str| self.parameters.get(*name).is_some_and(Parameter::is_list);
        words.iter().flat_map(WordTemplate::parameters).filter(is_list).collect()
    }
}

/// The schema of a tool that takes these parameters and no others.
pub(super) fn input_schema(parameters: &BTreeMap<String, Parameter>) -> Value {
    let properties: Map<_, _> =
        parameters.iter().map(|(name, parameter)| (name.clone(), parameter.schema.clone().into())).collect();
    let required: Vec<_> =
        parameters.iter().filter(|(_, parameter)| parameter.required).map(|(name, _)| name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

impl Argument {
    pub(crate) fn words(&self) -> &[WordTemplate] {
        match self {
            Self::Word(word) => std::slice::from_ref(word),
            Self::Group(words) | Self::Conditional { then: words, .. } => words,
        }
    }

    pub(crate) fn condition(&self) -> Option<&str> {
        match self {
            Self::Conditional { condition, .. } => Some(condition),
            Self::Word(_) | Self::Group(_) => None,
        }
    }
}

impl Parameter {
    fn is_list(&self) -> bool {
        self.schema.get("type").is_some_and(|kind| kind == "array")
    }

    /// A keyword of the schema that one value has: the parameter's own, or its items'.
    fn keyword(&self, name: &str) -> Option<&Value> {
        if self.is_list() { self.schema.get("items")?.get(name) } else { self.schema.get(name) }
    }

    fn kind(&self) -> Option<&str> {
        self.keyword("type")?.as_str()
    }

    fn is_number(&self) -> bool {
        matches!(self.kind(), Some("integer" | "number"))
    }

    /// Whether the operator has chosen its values, or vouches for them.
    pub(crate) fn is_trusted(&self) -> bool {
        self.verbatim || self.keyword("enum").or(self.keyword("const")).is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if !matches!(self.kind(), Some("string" | "integer" | "number" | "boolean")) {
            return Err("it needs a `type`: string, integer, number, boolean, or array with `items` of those".into());
        }
        parameter::check(&self.schema.clone().into(), "verbatim")
    }
}
