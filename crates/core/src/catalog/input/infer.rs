//! From a JSON Schema, of draft 4 to 2020-12, to the one type that fits it.

use std::collections::BTreeSet;

use super::{InputField, InputType, Record};
use crate::json::Json;

/// References can make a small schema stand for a huge one. What lies beyond these bounds is JSON text.
const MAX_DEPTH: usize = 48;
const MAX_NODES: usize = 10_000;
/// The keywords that say whether an object takes keys that it does not declare. The first that is present counts.
const OTHER_KEYS: [&str; 3] = ["patternProperties", "additionalProperties", "unevaluatedProperties"];

impl Record {
    /// The arguments of a tool with this `inputSchema`.
    pub fn of_input(schema: &Json) -> Self {
        let mut reader = SchemaReader { root: schema, following: Vec::new(), nodes: 0 };
        let object = reader.read(schema, 0).object;
        object.map_or_else(|| Self { open: true, ..Self::default() }, |object| object.record(true))
    }
}

/// What a schema says about the values that it accepts.
#[derive(Clone, Default)]
struct SchemaFacts {
    /// Absent when any kind of value will do.
    kinds: Option<BTreeSet<JsonKind>>,
    items: Option<Box<SchemaFacts>>,
    object: Option<ObjectFacts>,
    default: Option<Json>,
    /// Alternatives of one kind disagree, or it is a tuple.
    mixed: bool,
}

/// A kind of JSON value that a schema can accept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum JsonKind {
    Null,
    Boolean,
    Integer,
    Fraction,
    String,
    Array,
    Object,
}

/// What a schema says about the objects that it accepts.
#[derive(Clone, Default)]
struct ObjectFacts {
    properties: Option<std::collections::BTreeMap<String, SchemaFacts>>,
    required: BTreeSet<String>,
    /// Whether the schema says that it takes other keys, or says that it does not.
    takes_others: Option<bool>,
}

/// Reads a JSON Schema and follows its references, up to a bound.
struct SchemaReader<'a> {
    root: &'a Json,
    following: Vec<&'a str>,
    nodes: usize,
}

impl<'a> SchemaReader<'a> {
    fn read(&mut self, schema: &'a Json, depth: usize) -> SchemaFacts {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return SchemaFacts::default();
        }
        let mut facts = self.own_keywords(schema, depth + 1);
        if let Some(reference) = schema.get("$ref").and_then(Json::as_str) {
            facts = facts.and(self.follow(reference, depth + 1));
        }
        for part in schema.get("allOf").map(Json::items).unwrap_or_default() {
            facts = facts.and(self.read(part, depth + 1));
        }
        for alternatives in ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema.get(keyword)) {
            let each = alternatives.items().iter().map(|alternative| self.read(alternative, depth + 1));
            facts = facts.and(each.reduce(SchemaFacts::or).unwrap_or_default());
        }
        // OpenAPI 3.0's spelling, which generated servers pass on.
        if schema.get("nullable") == Some(&Json::Bool(true)) {
            facts.kinds.iter_mut().for_each(|kinds| kinds.extend([JsonKind::Null]));
        }
        facts
    }

    fn own_keywords(&mut self, schema: &'a Json, depth: usize) -> SchemaFacts {
        let kinds = match (schema.get("type"), schema.get("const"), schema.get("enum")) {
            (Some(Json::Array(names)), ..) => Some(names.iter().flat_map(kinds_named).copied().collect()),
            (Some(name), ..) => Some(kinds_named(name).iter().copied().collect()),
            (None, Some(value), _) => Some([kind_of(value)].into()),
            (None, None, values) => values.map(|values| values.items().iter().map(kind_of).collect()),
        };
        let items = schema.get("items");
        let properties = schema.get("properties").map(|properties| {
            properties.members().iter().map(|(name, property)| (name.clone(), self.read(property, depth))).collect()
        });
        let required = schema.get("required").map(Json::items).unwrap_or_default();
        let required: BTreeSet<_> = required.iter().filter_map(Json::as_str).map(str::to_owned).collect();
        let others = OTHER_KEYS.into_iter().find_map(|keyword| schema.get(keyword));
        let takes_others = others.map(|others| *others != Json::Bool(false));
        let describes_object = properties.is_some() || takes_others.is_some() || !required.is_empty();
        SchemaFacts {
            kinds,
            items: items.map(|items| Box::new(self.read(items, depth))),
            object: describes_object.then_some(ObjectFacts { properties, required, takes_others }),
            default: schema.get("default").cloned(),
            mixed: schema.get("prefixItems").is_some() || matches!(items, Some(Json::Array(_))),
        }
    }

    /// A reference that leaves the schema, or leads back into itself, says nothing.
    fn follow(&mut self, reference: &'a str, depth: usize) -> SchemaFacts {
        let is_recursive = reference == "#" || self.following.contains(&reference);
        let Some(target) = self.target_of(reference).filter(|_| !is_recursive) else { return SchemaFacts::default() };
        self.following.push(reference);
        let facts = self.read(target, depth);
        self.following.pop();
        facts
    }

    fn target_of(&self, reference: &str) -> Option<&'a Json> {
        let pointer = crate::schema_check::reference_pointer(reference)?;
        pointer.split('/').skip(1).try_fold(self.root, |json, step| match json {
            Json::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => json.get(&step.replace("~1", "/").replace("~0", "~")),
        })
    }
}

fn kinds_named(name: &Json) -> &'static [JsonKind] {
    match name.as_str().unwrap_or_default() {
        "null" => &[JsonKind::Null],
        "boolean" => &[JsonKind::Boolean],
        "integer" => &[JsonKind::Integer],
        "number" => &[JsonKind::Integer, JsonKind::Fraction],
        "string" => &[JsonKind::String],
        "array" => &[JsonKind::Array],
        "object" => &[JsonKind::Object],
        _ => &[],
    }
}

fn kind_of(value: &Json) -> JsonKind {
    match value {
        Json::Null => JsonKind::Null,
        Json::Bool(_) => JsonKind::Boolean,
        Json::Number(number) if number.is_whole() => JsonKind::Integer,
        Json::Number(_) => JsonKind::Fraction,
        Json::String(_) => JsonKind::String,
        Json::Array(_) => JsonKind::Array,
        Json::Object(_) => JsonKind::Object,
    }
}

/// Both, when there are two, or else whichever there is.
fn combine<T>(first: Option<T>, second: Option<T>, both: impl FnOnce(T, T) -> T) -> Option<T> {
    match (first, second) {
        (Some(first), Some(second)) => Some(both(first, second)),
        (first, second) => first.or(second),
    }
}

impl SchemaFacts {
    fn and(self, other: Self) -> Self {
        Self {
            kinds: combine(self.kinds, other.kinds, |ours, theirs| &ours & &theirs),
            items: combine(self.items, other.items, |ours, theirs| Box::new(ours.and(*theirs))),
            object: combine(self.object, other.object, |ours, theirs| {
                let required = &ours.required | &theirs.required;
                ObjectFacts { required, ..ours.merged(theirs, Self::and) }
            }),
            default: self.default.or(other.default),
            mixed: self.mixed || other.mixed,
        }
    }

    fn or(self, other: Self) -> Self {
        let is_typed_as = |facts: &Self, kind| facts.kinds.as_ref().is_some_and(|kinds| kinds.contains(&kind));
        let both_are = |kind| is_typed_as(&self, kind) && is_typed_as(&other, kind);
        let disagree =
            (both_are(JsonKind::Object) || both_are(JsonKind::Array)) && self.value_type() != other.value_type();
        // An alternative that says nothing about objects may still be one, so what the other requires is not certain.
        let may_be_bare_object = |facts: &Self| {
            facts.object.is_none() && facts.kinds.as_ref().is_none_or(|kinds| kinds.contains(&JsonKind::Object))
        };
        let nothing_required = may_be_bare_object(&self) || may_be_bare_object(&other);
        let mut object = combine(self.object, other.object, |ours, theirs| {
            let required = &ours.required & &theirs.required;
            ObjectFacts { required, ..ours.merged(theirs, Self::or) }
        });
        object.iter_mut().filter(|_| nothing_required).for_each(|object| object.required.clear());
        Self {
            kinds: self.kinds.zip(other.kinds).map(|(ours, theirs)| &ours | &theirs),
            items: combine(self.items, other.items, |ours, theirs| Box::new(ours.or(*theirs))),
            object,
            // Which alternative's default a server applies cannot be known.
            default: self.default.filter(|ours| other.default.as_ref() == Some(ours)),
            mixed: self.mixed || other.mixed || disagree,
        }
    }

    fn value_type(&self) -> InputType {
        let kinds: Vec<_> = self.kinds.iter().flatten().copied().filter(|kind| *kind != JsonKind::Null).collect();
        let is_untyped = self.kinds.is_none();
        match (kinds.as_slice(), &self.object) {
            _ if self.mixed => InputType::Json,
            ([JsonKind::Boolean], _) => InputType::Bool,
            ([JsonKind::Integer], _) => InputType::Long,
            ([JsonKind::Integer, JsonKind::Fraction] | [JsonKind::Fraction], _) => InputType::Decimal,
            ([JsonKind::String], _) => InputType::String,
            ([JsonKind::Array], _) => {
                InputType::Set(Box::new(self.items.as_ref().map_or(InputType::Json, |items| items.value_type())))
            }
            (kinds, Some(object)) if kinds == [JsonKind::Object] || is_untyped => {
                InputType::Record(object.record(false))
            }
            _ => InputType::Json,
        }
    }
}

impl ObjectFacts {
    fn merged(self, other: Self, both: fn(SchemaFacts, SchemaFacts) -> SchemaFacts) -> Self {
        let properties = combine(self.properties, other.properties, |mut ours, theirs| {
            for (name, facts) in theirs {
                let merged = combine(ours.remove(&name), Some(facts), both);
                ours.extend(merged.map(|facts| (name, facts)));
            }
            ours
        });
        Self { properties, required: BTreeSet::new(), takes_others: self.takes_others.max(other.takes_others) }
    }

    /// Empty `properties` is how servers write both "no arguments" and, further in, "any object".
    fn record(&self, is_root: bool) -> Record {
        let declares_some = self.properties.as_ref().is_some_and(|properties| is_root || !properties.is_empty());
        let field = |name: &String, facts: &SchemaFacts| InputField {
            value: facts.value_type(),
            required: self.required.contains(name),
            nullable: facts.kinds.as_ref().map_or(facts.object.is_none(), |kinds| kinds.contains(&JsonKind::Null)),
            default: facts.default.clone().filter(|default| *default != Json::Null),
        };
        let only_required = self.required.iter().map(|name| (name.clone(), field(name, &SchemaFacts::default())));
        let declared = self.properties.iter().flatten().map(|(name, facts)| (name.clone(), field(name, facts)));
        Record { fields: only_required.chain(declared).collect(), open: self.takes_others.unwrap_or(!declares_some) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::schema::record_text;

    fn cedar(schema: serde_json::Value) -> String {
        record_text(&Record::of_input(&Json::from(&schema)))
    }

    #[test]
    fn each_way_to_write_a_schema_has_its_type() {
        let cases = [
            (json!({"type": "integer"}), r#": Long"#),
            (json!({"type": "number"}), r#": decimal"#),
            (json!({"type": ["string", "null"]}), r#"?: String"#),
            (json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}), r#"?: Long"#),
            (json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}), r#": decimal"#),
            (json!({"type": ["boolean", "string"]}), r#": String"#),
            (json!({"enum": [1, 2]}), r#": Long"#),
            (json!({"const": true}), r#": Bool"#),
            (json!(true), r#"?: String"#),
            (json!({"type": "array", "items": {"type": "integer"}}), r#": Set<Long>"#),
            (json!({"type": "array", "items": [{"type": "integer"}]}), r#": String"#),
            (json!({"type": "object", "properties": {}}), r#": String"#),
            (
                json!({"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": true}),
                r#": String"#,
            ),
            (json!({"type": "object", "properties": {"n": {"type": "integer", "default": 1}}}), r#": { "n": Long }"#),
            (json!({"allOf": [{"$ref": "#/$defs/a~1b"}]}), r#": Bool"#),
            (json!({"$ref": "https://example.com/schema"}), r#"?: String"#),
            (json!({"$ref": "#/$defs/node"}), r#": { "next"?: String, "size"?: Long }"#),
            (
                json!({"anyOf": [{"$ref": "#/$defs/node"}, {"type": "object", "properties": {"n": {"type": "string"}}}]}),
                r#": String"#,
            ),
        ];
        let node =
            json!({"type": "object", "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}});
        for (property, expected) in cases {
            let schema = json!({"properties": {"a": property}, "required": ["a"], "$defs": {"a/b": {"type": "boolean"}, "node": node}});
            assert_eq!(cedar(schema), format!(r#"{{ "a"{expected} }}"#), "{property}");
        }
    }

    #[test]
    fn alternatives_at_the_top_give_one_record() {
        let alternative = |name: &str| json!({"type": "object", "properties": {"id": {"type": "integer"}, name: {"type": "string"}}, "required": ["id", name]});
        assert_eq!(
            cedar(json!({"oneOf": [alternative("a"), alternative("b")]})),
            r#"{ "a"?: String, "b"?: String, "id": Long }"#
        );
    }

    #[test]
    fn references_that_multiply_are_cut_short() {
        let level = |n: usize| json!({"type": "object", "properties": {"a": {"$ref": format!("#/$defs/{}", n + 1)}, "b": {"$ref": format!("#/$defs/{}", n + 1)}}});
        let definitions: serde_json::Map<_, _> = (0..60).map(|n| (n.to_string(), level(n))).collect();
        assert!(cedar(json!({"$ref": "#/$defs/0", "$defs": definitions})).len() < 1 << 20);
    }
}
