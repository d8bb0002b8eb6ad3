//! Removes the keywords that cannot be used from a schema. The rest accepts every value that the original did.

use std::collections::{BTreeMap, BTreeSet};

use jsonschema::Draft;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::fault_in;
use super::pattern::{BACKTRACKING_KEYWORD, BacktrackingPattern, in_strict_syntax, is_misread};
use crate::text::{excerpt, is_among};

/// Keywords that hold one schema or a list of them.
const HOLD_SCHEMAS: &str = "items prefixItems additionalItems unevaluatedItems contains additionalProperties \
    unevaluatedProperties propertyNames not if then else allOf anyOf oneOf contentSchema";
/// Keywords that hold schemas by name.
const NAME_SCHEMAS: &str = "properties patternProperties dependentSchemas dependencies $defs definitions";
/// Keywords that restrict no value, so that nothing is lost with them.
const ANNOTATIONS: &str = "title description default examples format deprecated readOnly writeOnly $comment";

/// A part of a schema that is not enforced.
#[derive(Debug, Clone, PartialEq)]
pub struct SkippedKeyword {
    /// Empty if no part can be used.
    pub pointer: String,
    pub cause: String,
}

impl std::fmt::Display for SkippedKeyword {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`#{}` cannot be used: {}", excerpt(&self.pointer), self.cause)
    }
}

/// A schema without the keywords that cannot be used, and a list of those.
pub(super) struct PrunedSchema {
    pub schema: Value,
    pub skipped: Vec<SkippedKeyword>,
    pub key_patterns: Vec<BacktrackingPattern>,
}

pub(super) fn prune(written: &Value) -> PrunedSchema {
    let draft = Some(Draft::default().detect(written)).filter(|draft| *draft != Draft::Unknown).unwrap_or_default();
    let mut pruner = Pruner::new(written, draft);
    pruner.find_ids();
    let (mut schema, mut pending, mut seen) = (written.clone(), vec![String::new()], BTreeSet::new());
    while let Some(pointer) = pending.pop() {
        if let Some(node) = schema.pointer_mut(&pointer).filter(|_| seen.insert(pointer.clone())) {
            let target = pruner.prune_node(node, &pointer);
            pending.extend(subschemas(node).into_iter().map(|(steps, _)| format!("{pointer}{steps}")).chain(target));
        }
    }
    let loosened = pruner.loosened();
    // Inner schemas come first, since an outer one may move them.
    for pointer in seen.iter().rev() {
        if let Some(Value::Object(keywords)) = schema.pointer_mut(pointer) {
            relax(keywords, |keyword| has_any_within(&loosened, &format!("{pointer}{keyword}")));
        }
    }
    let backtracks = pruner.key_patterns.iter().any(|pattern| !is_linear(pattern, draft));
    let key_patterns = pruner.key_patterns.iter().filter(|_| backtracks);
    let key_patterns = key_patterns.filter_map(|pattern| BacktrackingPattern::new(pattern)).collect();
    pruner.skipped.sort_by(|first, second| first.pointer.cmp(&second.pointer));
    PrunedSchema { schema, skipped: pruner.skipped, key_patterns }
}

/// The schemas directly inside one, each with the steps of the JSON pointer that leads to it.
pub fn subschemas(schema: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match value {
            Value::Array(items) if is_among(keyword, HOLD_SCHEMAS) => {
                found.extend(items.iter().enumerate().map(|(position, item)| (format!("/{keyword}/{position}"), item)));
            }
            Value::Object(_) if is_among(keyword, HOLD_SCHEMAS) => found.push((format!("/{keyword}"), value)),
            Value::Object(members) if is_among(keyword, NAME_SCHEMAS) => {
                let schemas = members.iter().filter(|(_, member)| keyword != "dependencies" || !member.is_array());
                found.extend(schemas.map(|(name, member)| (format!("/{keyword}{}", step(name)), member)));
            }
            _ => {}
        }
    }
    found
}

/// The JSON pointer in a reference such as `#/$defs/name`.
pub fn reference_pointer(reference: &str) -> Option<String> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    (pointer.is_empty() || pointer.starts_with('/')).then(|| pointer.into_owned())
}

/// Removes the keywords that cannot be used from a schema.
struct Pruner<'a> {
    written: &'a Value,
    draft: Draft,
    /// The pointer of each schema that has an id, or an anchor with `#` before it.
    ids: BTreeMap<String, String>,
    /// The pointers of each `$ref` and of its target.
    references: Vec<(String, String)>,
    key_patterns: BTreeSet<String>,
    skipped: Vec<SkippedKeyword>,
}

impl<'a> Pruner<'a> {
    fn new(written: &'a Value, draft: Draft) -> Self {
        let (ids, references, key_patterns, skipped) = Default::default();
        Self { written, draft, ids, references, key_patterns, skipped }
    }

    fn find_ids(&mut self) {
        let mut pending = vec![(String::new(), self.written)];
        while let Some((pointer, schema)) = pending.pop() {
            let text = |keyword| schema.get(keyword).and_then(Value::as_str);
            let id = text(self.draft.id_keyword()).map(|id| id.trim_end_matches('#').to_owned());
            let names = id.into_iter().chain(text("$anchor").map(|anchor| format!("#{anchor}")));
            self.ids.extend(names.map(|name| (name, pointer.clone())));
            pending.extend(subschemas(schema).into_iter().map(|(steps, inner)| (format!("{pointer}{steps}"), inner)));
        }
    }

    fn skip(&mut self, pointer: String, cause: impl Into<String>) {
        self.skipped.push(SkippedKeyword { pointer, cause: cause.into() });
    }

    /// Leaves one schema with the keywords that can be used, and gives the pointer that its `$ref` leads to.
    fn prune_node(&mut self, node: &mut Value, pointer: &str) -> Option<String> {
        let mut keywords = match std::mem::replace(node, json!({})) {
            Value::Object(keywords) => keywords,
            Value::Bool(true) => return None,
            Value::Bool(false) => Map::from_iter([("not".to_owned(), json!({}))]),
            _ => {
                self.skip(pointer.to_owned(), "it is no schema");
                return None;
            }
        };
        // Every reference becomes a pointer from the root, which an id would make relative.
        keywords.retain(|keyword, _| !["$id", "id", "$anchor", BACKTRACKING_KEYWORD].contains(&keyword.as_str()));
        let dialect = keywords.shift_remove("$schema");
        let is_known = dialect.as_ref().and_then(Value::as_str).map(Draft::from_schema_uri) == Some(self.draft);
        if pointer.is_empty() && dialect.is_some() && !is_known {
            self.skip("/$schema".to_owned(), "it names no known draft, so the schema is read as 2020-12");
        }
        let reference = keywords.shift_remove("$ref");
        let backtracking = self.take_backtracking_pattern(&mut keywords);
        let key_patterns = self.take_key_patterns(&mut keywords, pointer);
        self.drop_broken(&mut keywords, pointer);

        let target = reference.as_ref().and_then(|reference| self.resolve(reference.as_str()?, pointer));
        match &target {
            Some(target) => {
                let steps = target.split('/').map(|step| utf8_percent_encode(step, NON_ALPHANUMERIC).to_string());
                keywords.insert("$ref".to_owned(), format!("#{}", steps.collect::<Vec<_>>().join("/")).into());
                self.references.push((format!("{pointer}/$ref"), target.clone()));
            }
            None if reference.is_some() => {
                self.skip(format!("{pointer}/$ref"), "it leads to no schema in this one, and none is ever fetched");
            }
            None => {}
        }
        keywords.extend(backtracking.map(|pattern| (BACKTRACKING_KEYWORD.to_owned(), pattern)));
        keywords.extend(key_patterns.map(|schemas| ("patternProperties".to_owned(), schemas)));
        keywords.extend(dialect.filter(|_| pointer.is_empty() && is_known).map(|uri| ("$schema".to_owned(), uri)));
        *node = keywords.into();
        target
    }

    fn resolve(&self, reference: &str, from: &str) -> Option<String> {
        let (id, fragment) = reference.split_at(reference.find('#').unwrap_or(reference.len()));
        let Some(steps) = reference_pointer(if fragment.is_empty() { "#" } else { fragment }) else {
            return self.ids.get(fragment).cloned();
        };
        let bases = self.ids.iter().filter(|(name, base)| match id {
            "" => !name.starts_with('#') && from.starts_with(&format!("{base}/")),
            _ => *name == id || name.ends_with(&format!("/{id}")),
        });
        let mut bases: Vec<_> = bases.map(|(_, base)| base.as_str()).chain(id.is_empty().then_some("")).collect();
        bases.sort_by_key(|base| std::cmp::Reverse(base.len()));
        let is_schema =
            |target: &String| self.written.pointer(target).is_some_and(|it| it.is_object() || it.is_boolean());
        bases.into_iter().map(|base| format!("{base}{steps}")).find(is_schema)
    }

    fn take_backtracking_pattern(&self, keywords: &mut Map<String, Value>) -> Option<Value> {
        let pattern = keywords.get("pattern")?.as_str().filter(|pattern| !is_linear(pattern, self.draft))?;
        BacktrackingPattern::new(pattern)?;
        keywords.shift_remove("pattern")
    }

    /// The members of `patternProperties` whose patterns can be used.
    fn take_key_patterns(&mut self, keywords: &mut Map<String, Value>, pointer: &str) -> Option<Value> {
        let written = keywords.get("patternProperties")?.as_object()?.clone();
        keywords.shift_remove("patternProperties");
        let mut usable = Map::new();
        for (pattern, schema) in written {
            if BacktrackingPattern::new(&pattern).is_some() {
                self.key_patterns.insert(in_strict_syntax(&pattern));
                usable.insert(in_strict_syntax(&pattern), schema);
            } else {
                self.skip(format!("{pointer}/patternProperties{}", step(&pattern)), "it is no regular expression");
                // It would refuse the keys that the pattern takes.
                keywords.shift_remove("additionalProperties");
            }
        }
        Some(usable.into())
    }

    /// Compiles the keywords without the schemas inside them: all together, and if that fails one after another.
    fn drop_broken(&mut self, keywords: &mut Map<String, Value>, pointer: &str) {
        let mut outline = Value::from(keywords.clone());
        let inner: Vec<_> = subschemas(&outline).into_iter().map(|(steps, _)| steps).collect();
        for steps in inner {
            if let Some(schema) = outline.pointer_mut(&steps) {
                *schema = json!({});
            }
        }
        if fault_in(&outline, self.draft).is_none() {
            return;
        }
        let mut candidates: Vec<_> = outline.as_object().into_iter().flatten().collect();
        // In draft 4 these need the bound beside them.
        candidates.sort_by_key(|(keyword, _)| keyword.starts_with("exclusive"));
        let mut usable = Map::new();
        for (keyword, value) in candidates {
            let mut tried = if keyword.starts_with("exclusive") { usable.clone() } else { Map::new() };
            tried.insert(keyword.clone(), value.clone());
            match fault_in(&tried.into(), self.draft) {
                None => drop(usable.insert(keyword.clone(), value.clone())),
                Some(cause) => {
                    keywords.shift_remove(keyword);
                    if !is_among(keyword, ANNOTATIONS) {
                        self.skip(format!("{pointer}{}", step(keyword)), cause);
                    }
                }
            }
        }
    }

    /// The pointers of what was skipped, and of each `$ref` that leads to such a place.
    fn loosened(&self) -> BTreeSet<String> {
        let skipped = self.skipped.iter().map(|skipped| skipped.pointer.clone());
        let mut loosened: BTreeSet<_> = skipped.filter(|pointer| pointer != "/$schema").collect();
        loop {
            let leading = self.references.iter().filter(|(_, target)| has_any_within(&loosened, target));
            let more: Vec<_> = leading.map(|(at, _)| at.clone()).filter(|at| !loosened.contains(at)).collect();
            if more.is_empty() {
                return loosened;
            }
            loosened.extend(more);
        }
    }
}

/// These keywords would refuse more because a schema in or beside them accepts more.
fn relax(keywords: &mut Map<String, Value>, is_loosened: impl Fn(&str) -> bool) {
    let is_evaluated_less =
        ["/$ref", "/allOf", "/anyOf", "/oneOf", "/if", "/items", "/patternProperties"].map(&is_loosened);
    keywords.retain(|keyword, _| match keyword.as_str() {
        "not" => !is_loosened("/not"),
        "if" => !is_loosened("/if"),
        "maxContains" => !is_loosened("/contains"),
        "unevaluatedProperties" | "unevaluatedItems" => !is_evaluated_less.contains(&true),
        _ => true,
    });
    if is_loosened("/oneOf")
        && let Some(alternatives) = keywords.shift_remove("oneOf")
        && let Value::Array(all) = keywords.entry("allOf").or_insert_with(|| json!([]))
    {
        all.push(json!({ "anyOf": alternatives }));
    }
}

fn has_any_within(pointers: &BTreeSet<String>, outer: &str) -> bool {
    let inside = format!("{outer}/");
    pointers.contains(outer) || pointers.range(inside.clone()..).next().is_some_and(|next| next.starts_with(&inside))
}

fn is_linear(pattern: &str, draft: Draft) -> bool {
    !is_misread(pattern) && fault_in(&json!({ "pattern": pattern }), draft).is_none()
}

fn step(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}
