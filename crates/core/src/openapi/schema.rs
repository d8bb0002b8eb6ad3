//! From a document's schemas to JSON Schema 2020-12 that stands alone.
//!
//! A reference is written out in place, since many clients follow none. One that leads back into itself, or that is
//! met again once the schema has grown large, goes into `$defs`, so references cannot multiply the size.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::{Dialect, OpenApiDocument, is_set, list_at, shortened, text_at};
use crate::http_tool::null;

const MAX_NODES: usize = 20_000;
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
const MAX_DEFINITIONS: usize = 100;
/// Up to this size and depth, a reference is written out however often it is met.
const SMALL: usize = 500;
const SHALLOW: usize = 16;
/// How many schemas one value may be held against through `allOf` and its kin, and in how long a chain.
const MAX_IN_PLACE: usize = 1000;
const MAX_CHAIN: usize = 24;

const COPIED: &str = "enum const default format deprecated pattern minLength maxLength minimum maximum multipleOf \
    minItems maxItems uniqueItems minContains maxContains minProperties maxProperties dependentRequired";
const LIMITS: &str = "minLength maxLength minimum maximum multipleOf minItems maxItems minProperties maxProperties";
const ONE_SCHEMA: &str = "items contains additionalProperties unevaluatedProperties propertyNames not if then else";
const SHAPING: &str = "type properties items enum allOf anyOf oneOf $ref";
const IN_PLACE_LISTS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The members of one schema.
type Keywords = Map<String, Value>;

/// Converts the schemas of one operation to JSON Schema 2020-12.
pub(super) struct SchemaConverter<'a> {
    document: &'a OpenApiDocument,
    /// The references that are being written out, and all that have been.
    open: Vec<&'a str>,
    met: HashSet<&'a str>,
    /// Those that go into `$defs`, each under its position.
    deferred: Vec<&'a str>,
    weights: HashMap<&'a str, usize>,
    /// The names of the properties that were left out as `readOnly`.
    pub read_only: HashSet<&'a str>,
    nodes: usize,
    text_bytes: usize,
    /// Whether a string with a `contentMediaType` is a file, as it is from 3.1 in a body that can hold one.
    pub reads_files: bool,
}

impl<'a> SchemaConverter<'a> {
    pub(crate) fn new(document: &'a OpenApiDocument) -> Self {
        let (open, met, deferred, weights, read_only) = Default::default();
        Self { document, open, met, deferred, weights, read_only, nodes: 0, text_bytes: 0, reads_files: false }
    }

    pub(crate) fn convert(&mut self, schema: &'a Value) -> Result<Value, String> {
        self.at(schema, 0)
    }

    /// The `$defs` that the converted schemas need.
    pub(crate) fn finish(mut self) -> Result<Map<String, Value>, String> {
        let mut definitions = Map::new();
        while let Some(&reference) = self.deferred.get(definitions.len()) {
            self.open = vec![reference];
            let converted = self.at(self.document.target(reference)?, SHALLOW)?;
            definitions.insert(name_of(definitions.len(), reference), converted);
        }
        Ok(definitions)
    }

    fn at(&mut self, schema: &'a Value, depth: usize) -> Result<Value, String> {
        let mut converted = self.without_nullable(schema, depth)?;
        // `allOf: [{ $ref: … }, { nullable: true }]` is how many authors make a reference nullable.
        let is_only_a_mark = |part: &&Value| SHAPING.split(' ').all(|key| part.get(key).is_none());
        if list_at(schema, "allOf").iter().filter(is_only_a_mark).chain([schema]).any(is_nullable) {
            null::admit(&mut converted);
        }
        Ok(converted)
    }

    fn without_nullable(&mut self, schema: &'a Value, depth: usize) -> Result<Value, String> {
        self.count(depth)?;
        let Some(keywords) = schema.as_object() else {
            return schema.as_bool().map(Value::Bool).ok_or_else(|| "one of its schemas is not an object".to_owned());
        };
        let Some(reference) = text_at(schema, "$ref") else {
            return self.own(schema, keywords, depth).map(Value::Object);
        };
        let mut target = self.follow(reference, depth)?;
        // Before 3.1, what stands beside a reference is ignored.
        let mut beside = match self.document.dialect {
            Dialect::Later => self.own(schema, keywords, depth)?,
            _ => Map::new(),
        };
        let is_note = |key: &String| matches!(key.as_str(), "description" | "default" | "deprecated");
        if let Some(target) = target.as_object_mut().filter(|_| beside.keys().all(is_note)) {
            target.append(&mut beside);
        }
        Ok(if beside.is_empty() { target } else { json!({ "allOf": [target, beside] }) })
    }

    fn count(&mut self, depth: usize) -> Result<(), String> {
        self.nodes += 1;
        let is_too_large = self.nodes > MAX_NODES
            || self.text_bytes > MAX_TEXT_BYTES
            || depth > MAX_DEPTH
            || self.deferred.len() > MAX_DEFINITIONS;
        if is_too_large { Err("its schemas are too large or too deep for one tool".to_owned()) } else { Ok(()) }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Result<Value, String> {
        self.weight_of(reference, 0)?;
        let is_new = self.met.insert(reference);
        if depth < SHALLOW && !self.open.contains(&reference) && (is_new || self.nodes < SMALL) {
            self.open.push(reference);
            let converted = self.at(self.document.target(reference)?, depth + 1);
            self.open.pop();
            return converted;
        }
        let position = self.deferred.iter().position(|other| *other == reference).unwrap_or_else(|| {
            self.deferred.push(reference);
            self.deferred.len() - 1
        });
        Ok(json!({ "$ref": format!("#/$defs/{}", name_of(position, reference)) }))
    }

    /// How many schemas one value is held against. Without a bound, checking it could take for ever.
    fn weight_of(&mut self, reference: &'a str, chain: usize) -> Result<usize, String> {
        if let Some(weight) = self.weights.get(reference) {
            return Ok(*weight);
        }
        let weight = self.weight(self.document.target(reference)?, chain + 1)?;
        self.weights.insert(reference, weight);
        Ok(weight)
    }

    fn weight(&mut self, schema: &'a Value, chain: usize) -> Result<usize, String> {
        let fault = "one of its schemas is made of itself, or of too many others";
        if chain > MAX_CHAIN {
            return Err(fault.to_owned());
        }
        let mut weight = 1 + text_at(schema, "$ref").map_or(Ok(0), |other| self.weight_of(other, chain))?;
        let listed = IN_PLACE_LISTS.iter().flat_map(|key| list_at(schema, key));
        let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
        let dependent = schema.get("dependentSchemas").and_then(Value::as_object).into_iter().flat_map(Map::values);
        for part in listed.chain(single).chain(dependent) {
            weight += self.weight(part, chain + 1)?;
            if weight > MAX_IN_PLACE {
                return Err(fault.to_owned());
            }
        }
        Ok(weight)
    }

    /// All but `$ref`. What checks nothing and tells the model nothing, such as `xml` and `x-…`, is left out.
    fn own(&mut self, schema: &'a Value, keywords: &'a Keywords, depth: usize) -> Result<Keywords, String> {
        let mut own = Map::new();
        for (key, value) in keywords {
            let is_in = |list: &str| list.split(' ').any(|known| known == key);
            let converted = match (key.as_str(), value) {
                ("description", Value::String(text)) => shortened(text).into(),
                ("type", _) => value.clone(),
                // Some generators write null for a limit that is not set, or put quotes around its number.
                (_, Value::Null) if is_in(LIMITS) => continue,
                (_, Value::String(text)) if is_in(LIMITS) => text.parse().map_or_else(|_| value.clone(), Value::Number),
                ("exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => value.clone(),
                ("required", Value::Array(names)) => {
                    let mut seen = HashSet::new();
                    let names = names.iter().filter_map(Value::as_str);
                    names.filter(|name| seen.insert(*name) && !self.is_read_only(schema, name)).collect()
                }
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(named)) => {
                    let mut converted = Map::new();
                    for (name, inner) in named {
                        self.text_bytes += name.len();
                        if key == "properties" && self.is_read_only(schema, name) {
                            self.read_only.insert(name);
                        } else {
                            converted.insert(name.clone(), self.at(inner, depth + 1)?);
                        }
                    }
                    own.insert(key.clone(), converted.into());
                    continue;
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(parts)) => {
                    let parts = parts.iter().map(|part| self.at(part, depth + 1)).collect::<Result<_, _>>()?;
                    // A discriminator tells apart alternatives that the schemas alone may not.
                    let key = match key.as_str() {
                        "items" => "prefixItems",
                        "oneOf" if keywords.contains_key("discriminator") && !keywords.contains_key("anyOf") => "anyOf",
                        other => other,
                    };
                    own.insert(key.to_owned(), parts);
                    continue;
                }
                _ if is_in(ONE_SCHEMA) => {
                    own.insert(key.clone(), self.at(value, depth + 1)?);
                    continue;
                }
                _ if is_in(COPIED) => value.clone(),
                _ => continue,
            };
            self.text_bytes += converted.to_string().len();
            own.insert(key.clone(), converted);
        }
        modernise(schema, &mut own);
        if self.reads_files && keywords.contains_key("contentMediaType") && !keywords.contains_key("contentEncoding") {
            own.entry("format").or_insert("binary".into());
        }
        self.count(depth).map(|()| own)
    }

    /// Such a property is only ever in a response.
    fn is_read_only(&self, schema: &'a Value, name: &str) -> bool {
        let property = schema.get("properties").and_then(|properties| properties.get(name));
        let target = property.and_then(|property| self.document.resolved(property).ok());
        property.into_iter().chain(target).any(|schema| is_set(schema, "readOnly"))
    }
}

/// Rewrites the keywords of draft 4 and of OpenAPI 3.0.
fn modernise(source: &Value, own: &mut Keywords) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if is_set(source, flag)
            && let Some(bound) = own.shift_remove(bound)
        {
            own.insert(flag.to_owned(), bound);
        }
    }
    // Swagger has no alternatives, so Kubernetes writes a port that is a number or a name so.
    if text_at(source, "format") == Some("int-or-string") && text_at(source, "type") == Some("string") {
        own.insert("type".to_owned(), json!(["integer", "string"]));
    }
}

/// Strictly, these count only beside `type`. Authors mean them beside anything.
fn is_nullable(schema: &Value) -> bool {
    is_set(schema, "nullable") || is_set(schema, "x-nullable")
}

fn name_of(position: usize, reference: &str) -> String {
    let last = reference.rsplit('/').next().unwrap_or_default();
    let name: String = last.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
    format!("{name}_{position}")
}
