//! A tool's JSON Schema: what it guarantees of a call, and values that satisfy it.

use serde_json::{Map, Value, json};
use toolgate_core::catalog::{Action, InputField, InputType, Record};
use toolgate_core::json::{Json, Number};
use toolgate_core::schema_check::{SchemaCheck, reference_pointer};

use super::model::field_at;

const MAX_DEPTH: usize = 16;

/// A tool's JSON Schema for its arguments, as the gateway enforces it.
pub(crate) struct InputSchema {
    root: Value,
    /// The types before `types` overrides any. Absent when the tool has no schema.
    enforced: Option<Record>,
}

impl InputSchema {
    /// The schema as the gateway enforces it, without the keywords that it skips.
    pub(crate) fn of(action: &Action) -> Self {
        let written =
            action.definition.as_ref().and_then(|definition| Some(definition.json().get("inputSchema")?.to_value()));
        let root = written.map(|written| SchemaCheck::new(&written).pruned.unwrap_or(written));
        let enforced = root.as_ref().map(|root| Record::of_input(&Json::from(root)));
        Self { root: root.unwrap_or_default(), enforced }
    }

    pub(crate) fn root(&self) -> &Value {
        &self.root
    }

    pub(crate) fn is_enforced(&self) -> bool {
        self.enforced.is_some()
    }

    pub(crate) fn declared(&self, place: &[String]) -> Option<&InputField> {
        field_at(self.enforced.as_ref()?, place)
    }

    /// Whether the schema gives the argument this type, so that `types` has not overridden it.
    pub(crate) fn declares(&self, place: &[String], value: &InputType) -> bool {
        self.declared(place).is_some_and(|declared| declared.value == *value)
    }

    /// A schema that the argument is certain to satisfy. Beside `$ref`, older drafts ignore every keyword.
    fn binding_on(&self, place: &[String]) -> Option<&Value> {
        let is_plain = |schema: &&Value| schema.get("$ref").is_none();
        let root = Some(&self.root).filter(|_| self.is_enforced()).filter(is_plain)?;
        place
            .iter()
            .try_fold(root, |schema, name| Some(self.referred(schema.get("properties")?.get(name)?)).filter(is_plain))
    }

    fn referred<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let target = |schema: &&'a Value| self.root.pointer(&reference_pointer(schema.get("$ref")?.as_str()?)?);
        std::iter::successors(Some(schema), target).take(MAX_DEPTH).last().unwrap_or(schema)
    }

    /// The least and the greatest value, times 10^`places`.
    pub(crate) fn bounds(&self, place: &[String], places: i64) -> (Option<i64>, Option<i64>) {
        let bound = |keyword: &str| Number::from(self.binding_on(place)?.get(keyword)?.as_number()?).scaled(places);
        // The validator compares floats, which are exact only this far.
        let exact = |bound: Option<i64>| bound.filter(|bound| bound.unsigned_abs() < 1 << 50);
        let least = bound("exclusiveMinimum").and_then(|least| least.checked_add(1)).or(bound("minimum"));
        let most = bound("exclusiveMaximum").and_then(|most| most.checked_sub(1)).or(bound("maximum"));
        (exact(least), exact(most))
    }

    pub(crate) fn choices(&self, place: &[String]) -> Option<&Vec<Value>> {
        self.binding_on(place)?.get("enum")?.as_array()
    }

    /// A value for the argument, with only what is required. It is a guess, which the gateway's own check then judges.
    pub(crate) fn sample_at(&self, place: &[String]) -> Value {
        self.at(place).map_or(json!("a"), |schema| self.sample(schema, 0))
    }

    pub(crate) fn at(&self, place: &[String]) -> Option<&Value> {
        let found = place.iter().try_fold(&self.root, |schema, name| {
            let schema = self.plain(schema);
            self.plain(schema.get("items").unwrap_or(schema)).get("properties")?.get(name)
        });
        found.map(|schema| self.plain(schema))
    }

    /// The schema behind references, or its first alternative that is not null.
    fn plain<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let alternative = |schema: &&'a Value| {
            let alternatives =
                ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema.get(keyword)?.as_array())?;
            let first = alternatives.iter().find(|schema| schema.get("type") != Some(&json!("null")))?;
            schema.get("properties").is_none().then(|| self.referred(first))
        };
        std::iter::successors(Some(self.referred(schema)), alternative).take(MAX_DEPTH).last().unwrap_or(schema)
    }

    fn sample(&self, schema: &Value, depth: usize) -> Value {
        let schema = self.plain(schema);
        if let Some(value) = schema.get("const").or(schema.pointer("/enum/0")) {
            return value.clone();
        }
        let count = |keyword| schema.get(keyword).and_then(Value::as_u64).map(|count| count.min(256) as usize);
        let kinds = schema.get("type").map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
        let kind = kinds.unwrap_or_default().iter().filter_map(Value::as_str).find(|kind| *kind != "null");
        match kind.or(schema.get("properties").map(|_| "object")) {
            _ if depth > MAX_DEPTH => Value::Null,
            Some("boolean") => json!(false),
            Some("integer" | "number") => first_valid(schema, numbers_near_bounds(schema)),
            Some("array") => match schema.get("prefixItems").or(schema.get("items")) {
                Some(Value::Array(items)) => items.iter().map(|item| self.sample(item, depth + 1)).collect(),
                item => {
                    let length = count("minItems").unwrap_or(usize::from(depth < 3));
                    vec![item.map_or(json!("a"), |item| self.sample(item, depth + 1)); length].into()
                }
            },
            Some("object") => {
                let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
                let member = |name: &str| {
                    let property = schema.get("properties").and_then(|properties| properties.get(name));
                    (name.to_owned(), property.map_or(json!("a"), |property| self.sample(property, depth + 1)))
                };
                required.filter_map(Value::as_str).map(member).collect::<Map<_, _>>().into()
            }
            _ => {
                let examples = schema.get("examples").and_then(Value::as_array).into_iter().flatten();
                let shown = examples.chain(schema.get("default")).cloned();
                let plain = ["a", "1", "A"].map(|letter| json!(letter.repeat(count("minLength").unwrap_or(1).max(1))));
                first_valid(schema, plain.into_iter().chain(shown).chain(TYPICAL_TEXTS.map(Value::from)).collect())
            }
        }
    }
}

/// Texts of the forms that patterns commonly ask for.
const TYPICAL_TEXTS: [&str; 12] = [
    "AB",
    "ab",
    "A-1",
    "AB-1",
    "a/a",
    "a@example.com",
    "https://example.com/",
    "example.com",
    "192.0.2.1",
    "2030-01-01",
    "2030-01-01T00:00:00Z",
    "00000000-0000-4000-8000-000000000000",
];

/// One, and the whole numbers at and next to each bound.
pub(crate) fn numbers_near_bounds(schema: &Value) -> Vec<Value> {
    let keywords = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"];
    let bounds = keywords.iter().filter_map(|keyword| schema.get(keyword));
    let beside = bounds.clone().filter_map(Value::as_f64).flat_map(|bound| [bound + 1.0, bound - 1.0]);
    [json!(1)].into_iter().chain(bounds.cloned()).chain(beside.map(|number| json!(number as i64))).collect()
}

fn first_valid(schema: &Value, candidates: Vec<Value>) -> Value {
    let check = SchemaCheck::new(schema);
    let is_valid = |value: &&Value| check.is_valid(value);
    candidates.iter().find(is_valid).or(candidates.first()).cloned().unwrap_or_default()
}
