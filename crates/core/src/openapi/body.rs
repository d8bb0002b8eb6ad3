//! An operation's body. The members of a plain object become arguments of their own, so that policies can read them
//! and the operator can fix them.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::parameters::OperationReader;
use super::{is_set, list_at, text_at};
use crate::http_tool::encode::ParameterStyle;
use crate::http_tool::operation::{OperationBody, OperationParameter, ParameterLocation};
use crate::http_tool::{BodyFormat, multipart, null};
use crate::text::{essence, excerpt};

const JSON: &str = "application/json";
const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// Kubernetes' own merge patch, which merges a list such as `containers` by name where the other replaces it.
const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Keywords that are about an object as a whole, and would be lost if it were taken apart.
const WHOLE: &str = "anyOf oneOf not if enum const patternProperties dependentRequired dependentSchemas $ref";

impl<'a> OperationReader<'a> {
    pub(super) fn request_body(&mut self, described: &'a Value) -> Result<(), String> {
        let content = described.get("content").and_then(Value::as_object).ok_or("its body has no `content`")?;
        let (format, listed) =
            preferred(content.iter().map(|(listed, media)| (listed.as_str(), self.schema_in(media))))?;
        let media = content.get(listed).unwrap_or(&Value::Null);
        self.add_body((format, listed), media, is_set(described, "required"))
    }

    pub(super) fn swagger_body(&mut self, operation: &'a Value, described: &'a Value) -> Result<(), String> {
        let consumed = self.consumed(operation);
        let offered = consumed.iter().map(|listed| (*listed, self.schema_in(described)));
        let kind = if consumed.is_empty() { (BodyFormat::Json, JSON) } else { preferred(offered)? };
        self.add_body(kind, described, is_set(described, "required"))
    }

    pub(super) fn swagger_form(&mut self, operation: &'a Value, has_file: bool) {
        let consumed: Vec<_> = self.consumed(operation).into_iter().map(essence).collect();
        let takes = |wanted| consumed.iter().any(|kind| kind == wanted);
        let (format, media_type) = match has_file || (takes(multipart::MEDIA_TYPE) && !takes(FORM)) {
            true => (BodyFormat::Multipart, multipart::MEDIA_TYPE),
            false => (BodyFormat::Form, FORM),
        };
        self.body = Some(OperationBody { format, media_type: media_type.to_owned(), required: false });
    }

    /// The schema of a media type as the document has it, or null.
    fn schema_in(&self, media: &'a Value) -> &'a Value {
        media.get("schema").and_then(|schema| self.document.resolved(schema).ok()).unwrap_or(&Value::Null)
    }

    fn consumed(&self, operation: &'a Value) -> Vec<&'a str> {
        let owner = if operation.get("consumes").is_some() { operation } else { &self.document.root };
        list_at(owner, "consumes").iter().filter_map(Value::as_str).collect()
    }

    fn add_body(&mut self, kind: (BodyFormat, &str), media: &'a Value, required: bool) -> Result<(), String> {
        if self.body.is_some() {
            return Err("it has two bodies".to_owned());
        }
        let (format, media_type) = match kind {
            (BodyFormat::Binary, listed) if listed.contains('*') => (BodyFormat::Binary, multipart::BYTES),
            (format, listed) if listed.contains('*') => (format, JSON),
            kind => kind,
        };
        self.schemas.reads_files = format == BodyFormat::Multipart;
        let mut schema = media.get("schema").map_or(Ok(json!({})), |schema| self.schemas.convert(schema))?;
        match essence(media_type).as_str() {
            MERGE_PATCH | STRATEGIC_MERGE_PATCH => null::admit_in_members(&mut schema),
            JSON_PATCH if is_bare_object(&schema) => schema = json_patch_schema(),
            _ if format == BodyFormat::Binary => schema = multipart::file_schema(&schema, false),
            _ => {}
        }
        let mut members = BodyMembers::default();
        let is_plain = format != BodyFormat::Text && members.gather(&schema) && !members.properties.is_empty();
        // Many documents leave `required` out of a body that has required members, and most servers want one.
        let required = required || is_plain;
        self.body = Some(OperationBody { format, media_type: media_type.to_owned(), required: is_plain });
        if !is_plain {
            let schema =
                if format == BodyFormat::Text && schema == json!({}) { json!({ "type": "string" }) } else { schema };
            if format == BodyFormat::Text && text_at(&schema, "type") != Some("string") {
                return Err(format!("its body is `{}`, and not a string", excerpt(media_type)));
            }
            self.parameters.push(OperationParameter::new("body", ParameterLocation::WholeBody, schema, required));
            return Ok(());
        }
        // One part of an `allOf` may require what another has made `readOnly`.
        for name in members.required.iter().filter(|name| !self.schemas.read_only.contains(name.as_str())) {
            members.properties.entry(name.as_str()).or_insert(json!({}));
        }
        for (name, schema) in members.properties {
            let mut parameter =
                OperationParameter::new(&name, ParameterLocation::Body, schema, members.required.contains(&name));
            if matches!(format, BodyFormat::Form | BodyFormat::Multipart) {
                let encoding = media.get("encoding").and_then(|all| all.get(&name)).unwrap_or(&Value::Null);
                let (style, explode) = (encoding.get("style"), encoding.get("explode"));
                parameter = parameter.styled(style, explode)?;
                if style.or(explode).is_none() && parameter.may_be("object") {
                    parameter.style.0 = ParameterStyle::Json;
                }
                if format == BodyFormat::Multipart {
                    let media_type = text_at(encoding, "contentType").filter(|listed| !listed.contains([',', '*']));
                    parameter = parameter.into_file_if_binary();
                    let is_json_list = media_type.is_some_and(is_json) && parameter.may_be("array");
                    if is_json_list && parameter.style.0 != ParameterStyle::File {
                        parameter.style.0 = ParameterStyle::Json;
                    }
                    parameter.media_type = media_type.map(str::to_owned);
                }
            }
            self.parameters.push(parameter);
        }
        Ok(())
    }
}

/// The members of a body's object, gathered from its schema and its `allOf`.
#[derive(Default)]
struct BodyMembers {
    properties: Map<String, Value>,
    required: std::collections::BTreeSet<String>,
}

impl BodyMembers {
    /// Adds those of a converted schema and its `allOf`, and says whether it is only an object with members.
    fn gather(&mut self, schema: &Value) -> bool {
        let schema = null::without_alternative(schema);
        let kinds: HashSet<_> =
            list_at(schema, "type").iter().chain(schema.get("type")).filter_map(Value::as_str).collect();
        if WHOLE.split(' ').any(|key| schema.get(key).is_some()) || !(kinds.is_empty() || kinds.contains("object")) {
            return false;
        }
        for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            match self.properties.get_mut(name) {
                None => drop(self.properties.insert(name.clone(), property.clone())),
                Some(earlier) if earlier == property => {}
                Some(earlier) => match earlier.get_mut("allOf").and_then(Value::as_array_mut) {
                    Some(parts) => parts.push(property.clone()),
                    None => *earlier = json!({ "allOf": [earlier.take(), property] }),
                },
            }
        }
        self.required.extend(list_at(schema, "required").iter().filter_map(Value::as_str).map(str::to_owned));
        list_at(schema, "allOf").iter().all(|part| self.gather(part))
    }
}

/// The best of the media types that an operation takes, each of which comes with its schema.
fn preferred<'a>(offered: impl Iterator<Item = (&'a str, &'a Value)> + Clone) -> Result<(BodyFormat, &'a str), String> {
    let usable = offered.clone().filter(|(listed, _)| http::HeaderValue::from_str(listed).is_ok());
    let ranked = usable.filter_map(|(listed, schema)| {
        let is_object = text_at(schema, "type") == Some("object");
        let is_bytes = text_at(schema, "format") == Some("binary") || text_at(schema, "type") == Some("file");
        let (rank, format) = match essence(listed).as_str() {
            JSON => (0, BodyFormat::Json),
            STRATEGIC_MERGE_PATCH => (1, BodyFormat::Json),
            // A JSON Patch is a list, so this schema is that of another media type.
            JSON_PATCH if is_object => (3, BodyFormat::Json),
            other if is_json(other) => (2, BodyFormat::Json),
            FORM => (4, BodyFormat::Form),
            "*/*" | "application/*" if !is_bytes => (5, BodyFormat::Json),
            other if other.starts_with("text/") && !other.contains('*') => {
                (if is_object { 9 } else { 6 }, BodyFormat::Text)
            }
            multipart::MEDIA_TYPE => (7, BodyFormat::Multipart),
            other if other.starts_with("multipart/") => return None,
            other if is_bytes || (other == multipart::BYTES && !is_object) => (8, BodyFormat::Binary),
            _ => return None,
        };
        Some((rank, (format, listed)))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, kind)| kind).ok_or_else(|| {
        let listed = excerpt(&offered.map(|(listed, _)| listed).collect::<Vec<_>>().join("` or `"));
        format!("its body is `{listed}`, and only JSON, forms, text and files are supported")
    })
}

fn is_bare_object(schema: &Value) -> bool {
    let keywords = schema.as_object().into_iter().flat_map(Map::keys);
    text_at(schema, "type") == Some("object") && keywords.filter(|key| *key != "description").count() == 1
}

fn json_patch_schema() -> Value {
    let operation = json!({
        "type": "object",
        "properties": {
            "op": { "enum": ["add", "remove", "replace", "move", "copy", "test"] },
            "path": { "type": "string" },
            "from": { "type": "string" },
            "value": {},
        },
        "required": ["op", "path"],
    });
    json!({ "description": "A JSON Patch (RFC 6902).", "type": "array", "items": operation })
}

pub(super) fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}
