//! Null in schemas: whether one admits it, and how one is made to.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

/// No schema of a document keeps its `title`, so this alternative is always one that was added here.
fn null_alternative() -> Value {
    json!({ "type": "null", "title": "Null" })
}

/// Whether null is a value of this schema. `definitions` are its tool's `$defs`, none of which is made of itself.
pub(crate) fn is_admitted(schema: &Value, definitions: &Map<String, Value>) -> bool {
    let admits = |part: &Value| is_admitted(part, definitions);
    let parts = |key: &str| schema.get(key).and_then(Value::as_array);
    let is_of_type = match schema.get("type") {
        // Authors who list null as a type often leave it out of the `enum`.
        Some(Value::Array(kinds)) => return kinds.iter().any(|kind| kind == "null"),
        Some(kind) => kind == "null",
        None => *schema != Value::Bool(false),
    };
    let target = |reference: &str| definitions.get(reference.strip_prefix("#/$defs/")?);
    is_of_type
        && schema.get("const").is_none_or(Value::is_null)
        && parts("enum").is_none_or(|values| values.contains(&Value::Null))
        && parts("allOf").is_none_or(|parts| parts.iter().all(admits))
        && ["anyOf", "oneOf"].into_iter().filter_map(parts).all(|parts| parts.iter().any(admits))
        && schema.get("not").is_none_or(|part| !admits(part))
        && schema.get("$ref").and_then(Value::as_str).is_none_or(|reference| target(reference).is_some_and(admits))
}

/// Makes null a value of the schema, with as small a change as will do.
pub(crate) fn admit(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut().filter(|keywords| without_null_in(keywords).is_none()) else { return };
    match keywords.get_mut("type") {
        Some(kind @ Value::String(_)) if *kind != "null" => *kind = json!([kind.take(), "null"]),
        Some(Value::Array(kinds)) if !kinds.contains(&json!("null")) => kinds.push(json!("null")),
        _ => {}
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum")
        && !values.contains(&Value::Null)
    {
        values.push(Value::Null);
    }
    if !["allOf", "anyOf", "oneOf", "not", "if", "const", "$ref"].iter().any(|key| keywords.contains_key(*key)) {
        return;
    }
    // Policies see a default only if it stands outside the alternatives.
    let mut outer: Map<_, _> =
        ["description", "deprecated"].iter().filter_map(|key| keywords.shift_remove_entry(*key)).collect();
    outer.extend(default_of(schema).map(|default| ("default".to_owned(), default.clone())));
    outer.insert("anyOf".to_owned(), json!([schema.take(), null_alternative()]));
    *schema = outer.into();
}

fn default_of(schema: &Value) -> Option<&Value> {
    schema.get("default").or_else(|| schema.get("allOf")?.as_array()?.iter().find_map(default_of))
}

/// The schema without the alternative that [`admit`] has added, if it has.
pub(crate) fn without_alternative(schema: &Value) -> &Value {
    schema.as_object().and_then(without_null_in).unwrap_or(schema)
}

fn without_null_in(keywords: &Map<String, Value>) -> Option<&Value> {
    match keywords.get("anyOf")?.as_array()?.as_slice() {
        [inner, last] if *last == null_alternative() => Some(inner),
        _ => None,
    }
}

/// In a merge patch, null removes a member at any depth. A list is replaced whole, so its items stay as they are.
pub(crate) fn admit_in_members(schema: &mut Value) {
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let required: HashSet<_> = required.filter_map(Value::as_str).map(str::to_owned).collect();
    let admit_within = |member: &mut Value, is_optional: bool| {
        admit_in_members(member);
        if is_optional {
            admit(member);
        }
    };
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties" | "patternProperties", Value::Object(members)) => {
                for (name, member) in members {
                    admit_within(member, !required.contains(name));
                }
            }
            ("additionalProperties", member) => admit_within(member, true),
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => parts.iter_mut().for_each(admit_in_members),
            _ => {}
        }
    }
}
