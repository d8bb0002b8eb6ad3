//! The JSON Schemas of sealed tools. No server stands behind one, so it must be enforced here as it was meant.

use serde_json::{Map, Value};

use super::SchemaCheck;
use crate::text::{did_you_mean, excerpt, is_among};

const ONE_SCHEMA: &str =
    "items contains additionalProperties unevaluatedItems unevaluatedProperties propertyNames not if then else";
const LISTED_SCHEMAS: &str = "allOf anyOf oneOf prefixItems";
const NAMED_SCHEMAS: &str = "properties patternProperties dependentSchemas";
const PLAIN: &str = "type enum const default title description examples format deprecated $comment contentEncoding \
    contentMediaType pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems \
    maxItems minContains maxContains uniqueItems minProperties maxProperties dependentRequired required";

pub(crate) fn validator(schema: &Value) -> Result<SchemaCheck, String> {
    SchemaCheck::whole(schema).map_err(|cause| format!("its schema cannot be enforced: {cause}"))
}

/// For a parameter that is written in the config. `beside` are the further keys that its kind of tool takes.
pub(crate) fn check(schema: &Value, beside: &str) -> Result<(), String> {
    check_keywords(schema, beside)?;
    let validator = validator(schema)?;
    match schema.get("default") {
        Some(default) if !default.is_null() && !validator.is_valid(default) => {
            Err("its schema does not admit its `default`".to_owned())
        }
        _ => Ok(()),
    }
}

/// JSON Schema ignores a key that it does not know, so a misspelt limit would be none.
fn check_keywords(schema: &Value, beside: &str) -> Result<(), String> {
    for (key, value) in schema.as_object().into_iter().flatten() {
        let inner: Vec<_> = match key {
            _ if is_among(key, PLAIN) => continue,
            _ if is_among(key, ONE_SCHEMA) => vec![value],
            _ if is_among(key, LISTED_SCHEMAS) => value.as_array().into_iter().flatten().collect(),
            _ if is_among(key, NAMED_SCHEMAS) => value.as_object().into_iter().flat_map(Map::values).collect(),
            _ => {
                let known = [PLAIN, ONE_SCHEMA, LISTED_SCHEMAS, NAMED_SCHEMAS, beside];
                let hint = did_you_mean(key, known.into_iter().flat_map(str::split_whitespace));
                return Err(format!("unknown key `{}`{hint}", excerpt(key)));
            }
        };
        inner.into_iter().try_for_each(|inner| check_keywords(inner, ""))?;
    }
    Ok(())
}
