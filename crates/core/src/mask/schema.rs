//! Loosening a tool's `outputSchema`, since clients refuse a result that does not fit it.
//!
//! Each change makes a subschema accept more, and moves nothing. So a subschema that several `$ref`s share can be
//! changed for any one of them.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::path::{ChildPlace, PathStep, StepSelector};
use super::{MASKED, MaskSet};
use crate::json::Raw;

const KEY: &str = "outputSchema";
const MAX_VISITS: usize = 20_000;

/// Keywords that any change to a value can turn against it, wherever below them it lies.
const DROPPED: [&str; 14] = [
    "not",
    "if",
    "then",
    "else",
    "contains",
    "uniqueItems",
    "propertyNames",
    "dependentSchemas",
    "dependencies",
    "unevaluatedProperties",
    "unevaluatedItems",
    "pattern",
    "minLength",
    "maxLength",
];

/// A subschema, and what the paths mean for the values that it describes.
struct SchemaVisit<'a> {
    pointer: String,
    open_paths: Vec<&'a [PathStep]>,
    /// Whether a path may end at such a value.
    is_named: bool,
}

/// `None` for a tool without the schema. One that cannot be loosened is left out, and clients then check nothing.
pub(super) fn loosened_tool(masks: &MaskSet, tool: &Raw) -> Option<Raw> {
    let mut tool = tool.to_object().ok()?;
    match tool.get(KEY)?.decode().ok().and_then(|schema| loosened(masks, schema)) {
        Some(schema) => tool.set(KEY, Raw::of(&schema)),
        None => drop(tool.remove(KEY)),
    }
    Some(tool.into())
}

fn loosened(masks: &MaskSet, mut schema: Value) -> Option<Value> {
    let mut pending =
        vec![SchemaVisit { pointer: String::new(), open_paths: masks.whole_paths().collect(), is_named: false }];
    let (mut visited, mut targets) = (HashSet::new(), Vec::new());
    while let Some(visit) = pending.pop() {
        let mut paths: Vec<_> = visit.open_paths.iter().map(|steps| steps.as_ptr()).collect();
        paths.sort_unstable();
        if !visited.insert((visit.pointer.clone(), paths, visit.is_named)) {
            continue;
        }
        let Value::Object(keywords) = schema.pointer_mut(&visit.pointer)? else { continue };
        let has_other_base = !visit.pointer.is_empty() && keywords.contains_key("$id");
        if visited.len() > MAX_VISITS || has_other_base || keywords.contains_key("$dynamicRef") {
            return None;
        }
        loosen(masks, keywords, visit.is_named)?;
        if let Some(reference) = keywords.get("$ref") {
            let target = percent_encoding::percent_decode_str(reference.as_str()?.strip_prefix('#')?);
            let pointer = target.decode_utf8().ok()?.into_owned();
            targets.push(pointer.clone());
            pending.push(SchemaVisit { pointer, open_paths: visit.open_paths.clone(), is_named: visit.is_named });
        }
        visit.add_subschemas(keywords, &mut pending);
    }
    targets.iter().all(|target| schema.pointer(target).is_some()).then_some(schema)
}

fn loosen(masks: &MaskSet, keywords: &mut Map<String, Value>, is_named: bool) -> Option<()> {
    let changes = |value: &Value| {
        // No path starts at this member of a message.
        let as_data = Raw::of(&serde_json::json!({ "annotations": value }));
        masks.apply(&as_data).map_or(true, |masked| masked != as_data)
    };
    let is_time = matches!(keywords.get("format").and_then(Value::as_str), Some("date" | "date-time" | "time"));
    let keeps_format = is_time && !is_named && masks.patterns.is_empty();
    // A masked key no longer fits its pattern.
    let has_key_patterns = keywords.contains_key("patternProperties");
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" => keeps_format,
        "const" => !(is_named || value.is_object() || value.is_array() || changes(value)),
        "enum" => {
            value.as_array().is_some_and(|all| !all.iter().any(|it| it.is_object() || it.is_array() || changes(it)))
        }
        "additionalProperties" => !has_key_patterns,
        keyword => !DROPPED.contains(&keyword),
    });
    let mut names = keywords.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    if names.any(|name| changes(&name.as_str().into())) {
        return None;
    }
    // Masked values are equal, so more than one alternative may fit.
    if let Some(alternatives) = keywords.shift_remove("oneOf")
        && keywords.insert("anyOf".to_owned(), alternatives).is_some()
    {
        return None;
    }
    if let Some(Value::Array(choices)) = keywords.get_mut("enum")
        && is_named
        && !choices.contains(&MASKED.into())
    {
        choices.push(MASKED.into());
    }
    if let Some(written) = keywords.get_mut("type") {
        let mut types = written.as_array().cloned().unwrap_or_else(|| vec![written.clone()]);
        let has = |name: &str| types.iter().any(|it| it == name);
        let masks_numbers = masks.kinds.may_be_number() || !masks.patterns.is_empty();
        if !has("string") && (is_named || (masks_numbers && (has("number") || has("integer")))) {
            types.push("string".into());
            *written = types.into();
        }
    }
    Some(())
}

impl<'a> SchemaVisit<'a> {
    fn add_subschemas(&self, keywords: &Map<String, Value>, pending: &mut Vec<Self>) {
        for (keyword, value) in keywords {
            let below = |rest: &str| format!("{}/{keyword}{rest}", self.pointer);
            let named = |name: &str| below(&format!("/{}", name.replace('~', "~0").replace('/', "~1")));
            match (keyword.as_str(), value) {
                ("allOf" | "anyOf", Value::Array(all)) => pending.extend((0..all.len()).map(|position| Self {
                    pointer: named(&position.to_string()),
                    open_paths: self.open_paths.clone(),
                    is_named: self.is_named,
                })),
                ("properties", Value::Object(all)) => pending.extend(all.keys().map(|name| {
                    self.child(named(name), |step| step.selects(ChildPlace::Key(name.as_bytes()), |_| true))
                })),
                ("patternProperties", Value::Object(all)) => {
                    pending.extend(all.keys().map(|pattern| self.child(named(pattern), may_select_member)));
                }
                ("additionalProperties", _) => pending.push(self.child(below(""), may_select_member)),
                ("prefixItems" | "items", Value::Array(all)) => pending.extend((0..all.len()).map(|position| {
                    self.child(named(&position.to_string()), |step| step.selects(ChildPlace::Item(position), |_| true))
                })),
                ("items" | "additionalItems", _) => pending.push(self.child(below(""), may_select_item)),
                _ => {}
            }
        }
    }

    fn child(&self, pointer: String, may_select: impl Fn(&PathStep) -> bool) -> Self {
        let mut child = Self { pointer, open_paths: Vec::new(), is_named: false };
        for steps in self.open_paths.iter().copied() {
            let Some((step, rest)) = steps.split_first() else { continue };
            let is_selected = may_select(step);
            child.is_named |= is_selected && rest.is_empty();
            let going_on = [step.is_at_any_depth.then_some(steps), (is_selected && !rest.is_empty()).then_some(rest)];
            for steps in going_on.into_iter().flatten() {
                if !child.open_paths.iter().any(|other| std::ptr::eq(*other, steps)) {
                    child.open_paths.push(steps);
                }
            }
        }
        child
    }
}

fn may_select_member(step: &PathStep) -> bool {
    step.selectors.iter().any(|selector| !matches!(selector, StepSelector::Items { .. }))
}

fn may_select_item(step: &PathStep) -> bool {
    step.selectors.iter().any(|selector| !matches!(selector, StepSelector::Name(_)))
}
