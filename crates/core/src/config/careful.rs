//! The reads around a write, and what keeps a write from acting twice.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{Error, MapAccess};

use super::{Pattern, Period, Selector};

/// A read that is made before each call, and whose values policies see as `context.precheck`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Precheck {
    /// The tool that reads: `TOOL` on this server, or `SERVER/TOOL`.
    pub call: String,
    #[serde(default)]
    pub arguments: BTreeMap<String, Source>,
    /// How long the read may take. By default, 10 seconds.
    pub timeout: Option<Period>,
    /// What policies see of its answer, by name.
    #[serde(default)]
    pub values: BTreeMap<String, PrecheckValue>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrecheckValue {
    /// A name or JSONPath in the answer's `structuredContent`, or else in its text read as JSON. `$` is all of it.
    pub result: Selector,
    #[serde(rename = "type")]
    pub value_type: PrecheckType,
    /// Whether the answer may lack it. Policies then test it with `has`.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PrecheckType {
    String,
    Integer,
    Number,
    Boolean,
    /// The value's canonical JSON text.
    Json,
    /// The length of a list.
    Count,
    /// A set of texts.
    Strings,
    /// A set of whole numbers.
    Integers,
}

/// A read that is made after each successful write, and held against what the write should have done.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    /// The tool that reads: `TOOL` on this server, or `SERVER/TOOL`.
    pub call: String,
    #[serde(default)]
    pub arguments: BTreeMap<String, Source>,
    /// How long one read may take. By default, 10 seconds.
    pub timeout: Option<Period>,
    /// Names or JSONPaths in the read's answer, and what each must equal.
    #[serde(default)]
    pub expect: BTreeMap<Selector, Source>,
    /// In place of `expect`, for a deletion: the read must fail, with a message in which this is found.
    pub error: Option<Pattern>,
    /// How long to keep reading until it matches. By default there is one read.
    pub within: Option<Period>,
}

/// Any write takes a key from its caller. These add to that.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Idempotency {
    /// The argument that holds the key.
    pub argument: Option<Selector>,
    /// How long a write without a key stands for identical ones after it.
    pub window: Option<Period>,
    /// How long a key is kept. By default, 24 hours.
    pub keep: Option<Period>,
}

/// Where a value comes from.
#[derive(Debug, Clone, PartialEq, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(transform = allow_short_form)]
pub enum Source {
    /// A name or JSONPath in the write's arguments. Plain text is short for this.
    Argument(Selector),
    /// The same in the write's result.
    Result(Selector),
    /// Text with `{ARGUMENT}` and `{result:NAME}` in it.
    Template(String),
    /// This very value.
    Value(serde_json::Value),
}

fn allow_short_form(schema: &mut schemars::Schema) {
    if let Some(forms) = schema.get_mut("oneOf").and_then(serde_json::Value::as_array_mut) {
        forms.push(serde_json::json!({ "type": "string" }));
    }
}

impl Source {
    /// What a name in a template stands for.
    pub fn named(name: &str) -> Result<Self, String> {
        match name.strip_prefix("result:") {
            Some(selector) => selector.parse().map(Self::Result),
            None => name.parse().map(Self::Argument),
        }
    }

    /// The sources that a template is made of, or else this one.
    pub fn parts(&self) -> Result<Vec<Self>, String> {
        let Self::Template(template) = self else { return Ok(vec![self.clone()]) };
        let part = |piece: &str| Self::named(piece.split_once('}').ok_or("the template has a `{` without `}`")?.0);
        template.split('{').skip(1).map(part).collect()
    }
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const FORMS: &str = "an argument's name, or a map with one of `argument`, `result`, `template` and `value`";
        /// Deserializes a source from its short or its long form.
        struct SourceVisitor;

        impl<'de> serde::de::Visitor<'de> for SourceVisitor {
            type Value = Source;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(FORMS)
            }

            fn visit_str<E: Error>(self, selector: &str) -> Result<Source, E> {
                selector.parse().map(Source::Argument).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Source, A::Error> {
                let misformed = || A::Error::custom(format!("write {FORMS}"));
                let source = match map.next_key::<String>()?.as_deref() {
                    Some("argument") => Source::Argument(map.next_value()?),
                    Some("result") => Source::Result(map.next_value()?),
                    Some("template") => Source::Template(map.next_value()?),
                    Some("value") => Source::Value(map.next_value()?),
                    _ => return Err(misformed()),
                };
                source.parts().map_err(A::Error::custom)?;
                map.next_key::<String>()?.map_or(Ok(source), |_| Err(misformed()))
            }
        }

        deserializer.deserialize_any(SourceVisitor)
    }
}
