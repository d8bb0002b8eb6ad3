//! Lists in the form that clients insist on. The TypeScript SDK rejects a whole list for one item that is not.

use serde_json::{Value, json};
use toolgate_core::json::{Object, Raw};
use toolgate_core::schema_check::{reference_pointer, subschemas};

use crate::mcp::{ListKind, meta};

/// The item without the optional parts that a client would reject, or nothing if a part that it needs is wrong.
/// A sound item keeps its bytes.
pub(crate) fn item(list: ListKind, item: Raw, is_modern: bool) -> Option<Raw> {
    mend_object(&item, |item| {
        item.text("name").or_else(|| item.text(list.item_key()))?;
        if item.text("name").is_none() {
            item.set("name", item.get(list.item_key())?.clone());
        }
        item.text(list.item_key())?;
        keep_if(item, &["title", "description"], is_text);
        keep_if(item, &[meta::KEY], is_object);
        mend(item, "icons", |icons| mend_list(icons, icon));
        match list {
            ListKind::Tools => tool(item, is_modern)?,
            ListKind::Prompts => mend(item, "arguments", |arguments| mend_list(arguments, prompt_argument)),
            ListKind::Resources | ListKind::ResourceTemplates => resource(item),
        }
        Some(())
    })
}

fn icon(icon: &Raw) -> Option<Raw> {
    mend_object(icon, |icon| {
        keep_if(icon, &["mimeType"], is_text);
        keep_if(icon, &["sizes"], |sizes| sizes.decode::<Vec<String>>().is_ok());
        keep_if(icon, &["theme"], |theme| is_one_of(theme, &["light", "dark"]));
        icon.text("src").map(drop)
    })
}

fn prompt_argument(argument: &Raw) -> Option<Raw> {
    mend_object(argument, |argument| {
        keep_if(argument, &["title", "description"], is_text);
        keep_if(argument, &["required"], is_flag);
        argument.text("name").map(drop)
    })
}

fn resource(resource: &mut Object) {
    keep_if(resource, &["mimeType"], is_text);
    keep_if(resource, &["size"], |size| size.decode::<u64>().is_ok());
    mend_members(resource, "annotations", |annotations| {
        let role = |role: &Raw| is_one_of(role, &["user", "assistant"]).then(|| role.clone());
        mend(annotations, "audience", |audience| mend_list(audience, role));
        keep_if(annotations, &["priority"], |it| it.decode::<f64>().is_ok_and(|it| (0.0..=1.0).contains(&it)));
        keep_if(annotations, &["lastModified"], |time| time.text().is_some_and(|time| is_time(&time)));
    });
}

fn tool(tool: &mut Object, is_modern: bool) -> Option<()> {
    let schema = tool.get("inputSchema").filter(|schema| is_object(schema)).unwrap_or(&Raw::EMPTY_OBJECT).clone();
    tool.set("inputSchema", object_schema(&schema, is_modern)?);
    mend(tool, "outputSchema", |schema| match is_modern {
        true => mend_object(schema, |schema| {
            keep_if(schema, &["$schema"], is_text);
            Some(())
        }),
        false => {
            schema.to_object().ok()?.text("type").filter(|kind| kind == "object")?;
            object_schema(schema, false).filter(|schema| schema.decode().is_ok_and(|schema| compiles_in_ajv(&schema)))
        }
    });
    mend_members(tool, "annotations", |hints| {
        keep_if(hints, &["title"], is_text);
        keep_if(hints, &["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"], is_flag);
    });
    mend_members(tool, "execution", |execution| {
        keep_if(execution, &["taskSupport"], |support| is_one_of(support, &["required", "optional", "forbidden"]));
    });
    Some(())
}

/// Absent for a schema of another type, which no arguments can fit.
fn object_schema(schema: &Raw, is_modern: bool) -> Option<Raw> {
    mend_object(schema, |schema| {
        let kinds =
            schema.get("type").map(|kind| kind.to_array().unwrap_or_else(|_| vec![kind.clone()])).unwrap_or_default();
        let is_other = |kind: &Raw| is_one_of(kind, &["string", "number", "integer", "boolean", "array", "null"]);
        if !kinds.is_empty() && kinds.iter().all(is_other) {
            return None;
        }
        schema.set("type", Raw::of("object"));
        keep_if(schema, &["$schema"], is_text);
        mend(schema, "required", |names| mend_list(names, |name| is_text(name).then(|| name.clone())));
        mend_members(schema, "properties", |properties| {
            let is_odd = |property: &Raw| !(is_object(property) || (is_modern && is_flag(property)));
            let odd = properties.iter().filter(|(_, property)| is_odd(property));
            let odd = Vec::from_iter(odd.map(|(name, it)| (name.to_owned(), it.as_str() == "false")));
            for (name, takes_nothing) in odd {
                properties.set(&name, Raw::of(&if takes_nothing { json!({ "not": {} }) } else { json!({}) }));
            }
        });
        Some(())
    })
}

/// Version 1 of the SDK compiles each output schema with Ajv while it reads the list, and fails with the first.
fn compiles_in_ajv(root: &Value) -> bool {
    let (mut pending, mut targets) = (vec![root], std::collections::HashSet::new());
    while let Some(schema) = pending.pop() {
        let Some(keywords) = schema.as_object() else { if schema.is_boolean() { continue } else { return false } };
        if let Some(reference) = keywords.get("$ref") {
            let pointer = reference.as_str().and_then(reference_pointer);
            let Some(target) = pointer.as_ref().and_then(|pointer| root.pointer(pointer)) else { return false };
            // A reference to a reference may never arrive.
            if target.get("$ref").is_some() {
                return false;
            }
            pending.extend(targets.insert(pointer).then_some(target));
        }
        let is_taken = |(keyword, value): (&String, &Value)| match keyword.as_str() {
            // Ajv keeps the ids of all of a client's schemas in one table.
            "$id" => std::ptr::eq(schema, root) && value.is_string(),
            "nullable" => {
                let fits = |kind: &Value| *value == true || kind.as_str().is_some_and(|kind| kind != "null");
                value.is_boolean() && keywords.get("type").is_some_and(fits)
            }
            _ => ajv_takes(keyword, value),
        };
        if !keywords.iter().all(is_taken) {
            return false;
        }
        pending.extend(subschemas(schema).into_iter().map(|(_, inner)| inner));
    }
    true
}

fn ajv_takes(keyword: &str, value: &Value) -> bool {
    let is_type = |name: &Value| {
        matches!(name.as_str(), Some("string" | "number" | "integer" | "boolean" | "array" | "object" | "null"))
    };
    match keyword {
        "id" | "$async" | "$anchor" | "$dynamicAnchor" => false,
        "formatMinimum" | "formatMaximum" | "formatExclusiveMinimum" | "formatExclusiveMaximum" => false,
        "type" => value.as_array().map_or_else(|| is_type(value), |names| names.iter().all(is_type)),
        "enum" => value.as_array().is_some_and(|choices| !choices.is_empty()),
        "pattern" => value.as_str().is_some_and(is_unicode_pattern),
        "patternProperties" => value.as_object().is_some_and(|named| named.keys().all(|key| is_unicode_pattern(key))),
        "required" | "allOf" | "anyOf" | "oneOf" => value.is_array(),
        "properties" | "dependencies" => value.is_object(),
        "format" => value.is_string(),
        "uniqueItems" => value.is_boolean(),
        "items" => value.is_object() || value.is_boolean() || value.is_array(),
        "additionalItems" | "additionalProperties" | "contains" | "propertyNames" | "not" | "if" | "then" | "else" => {
            value.is_object() || value.is_boolean()
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "minLength" | "maxLength"
        | "minItems" | "maxItems" | "minProperties" | "maxProperties" => value.is_number(),
        _ => true,
    }
}

/// Whether JavaScript compiles it with the flag `u`, which allows no needless escape and few names after `\p`.
fn is_unicode_pattern(pattern: &str) -> bool {
    let (mut rest, mut in_class) = (pattern.chars(), false);
    while let Some(next) = rest.next() {
        let is_sound = match (next, in_class) {
            ('\\', _) => match rest.next() {
                Some('p' | 'P') => rest.as_str().find('}').is_some_and(|end| end <= 3),
                Some('-') => in_class,
                Some(escaped) => escaped.is_ascii_alphanumeric() || "^$\\.*+?()[]{}|/".contains(escaped),
                None => false,
            },
            ('[', false) | (']', true) => {
                in_class = !in_class;
                true
            }
            // Older versions of Node have no `(?i:…)`.
            ('(', false) => !["?i", "?m", "?s", "?-"].iter().any(|flag| rest.as_str().starts_with(flag)),
            _ => true,
        };
        if !is_sound {
            return false;
        }
    }
    jsonschema_regex::is_valid_ecma_regex(pattern)
}

/// Such as `2027-01-04T08:30:00Z`, with seconds and an offset.
fn is_time(text: &str) -> bool {
    static FORM: std::sync::LazyLock<Option<regex::Regex>> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"(?-u)^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):\d\d)$").ok()
    });
    FORM.as_ref().is_some_and(|form| form.is_match(text)) && text.parse::<jiff::Timestamp>().is_ok()
}

/// An object after an edit that may reject it. If the edit changes nothing, the object keeps its bytes.
fn mend_object(raw: &Raw, edit: impl FnOnce(&mut Object) -> Option<()>) -> Option<Raw> {
    let before = raw.to_object().ok()?;
    let mut after = before.clone();
    edit(&mut after)?;
    Some(if after.iter().eq(before.iter()) { raw.clone() } else { after.into() })
}

fn mend_list(raw: &Raw, mend_item: impl Fn(&Raw) -> Option<Raw>) -> Option<Raw> {
    let before = raw.to_array().ok()?;
    let after: Vec<_> = before.iter().filter_map(mend_item).collect();
    Some(if after == before { raw.clone() } else { Raw::array(after) })
}

/// Replaces an optional member with its mended form, or removes it if there is none.
fn mend(object: &mut Object, key: &str, mended: impl FnOnce(&Raw) -> Option<Raw>) {
    match object.get(key).map(mended) {
        Some(Some(value)) => object.set(key, value),
        Some(None) => drop(object.remove(key)),
        None => {}
    }
}

/// Edits an optional member that must be an object, and removes it if it is not.
fn mend_members(object: &mut Object, key: &str, edit: impl FnOnce(&mut Object)) {
    let accept_edited = |members: &mut Object| {
        edit(members);
        Some(())
    };
    mend(object, key, |raw| mend_object(raw, accept_edited));
}

pub(crate) fn keep_if(object: &mut Object, keys: &[&str], is_sound: impl Fn(&Raw) -> bool) {
    for key in keys {
        mend(object, key, |value| is_sound(value).then(|| value.clone()));
    }
}

pub(crate) fn is_object(value: &Raw) -> bool {
    value.bytes().starts_with(b"{")
}

fn is_text(value: &Raw) -> bool {
    value.bytes().starts_with(b"\"")
}

fn is_flag(value: &Raw) -> bool {
    matches!(value.as_str(), "true" | "false")
}

fn is_one_of(value: &Raw, choices: &[&str]) -> bool {
    value.text().is_some_and(|text| choices.contains(&&*text))
}
