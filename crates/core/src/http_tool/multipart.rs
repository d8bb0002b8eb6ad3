//! Files in a body, and `multipart/form-data`. A file's content is in the arguments, and is never read from the disk.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::encode::{self, ParameterStyle};
use super::template::decoded;
use crate::json::Json;
use crate::{digest, text};

pub(crate) const MEDIA_TYPE: &str = "multipart/form-data";
pub(crate) const BYTES: &str = "application/octet-stream";

/// Whether the schema is that of a file, or of a list of files.
pub(crate) fn is_file(schema: &Value) -> bool {
    let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema.get(key)?.as_array());
    schema.get("format").is_some_and(|format| format == "binary")
        || schema.get("type").is_some_and(|kind| kind == "file")
        || alternatives.flatten().chain(schema.get("items")).any(is_file)
}

fn is_list(schema: &Value) -> bool {
    let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema.get(key)?.as_array());
    schema.get("items").is_some() || alternatives.flatten().any(is_list)
}

/// What the agent gives for a file with this schema. Only a part of a form `has_name`.
pub(crate) fn file_schema(described: &Value, has_name: bool) -> Value {
    let mut properties = json!({
        "text": { "type": "string", "description": "The content, if it is text." },
        "base64": { "type": "string", "description": "The content in Base64, in place of `text`." },
    });
    if let Some(properties) = properties.as_object_mut().filter(|_| has_name) {
        properties.extend(["filename", "content_type"].map(|name| (name.to_owned(), json!({ "type": "string" }))));
    }
    let file = json!({ "anyOf": [
        { "type": "string", "description": "The file's content as text, and not a path." },
        { "type": "object", "properties": properties, "additionalProperties": false },
    ] });
    let mut schema = if has_name && is_list(described) { json!({ "type": "array", "items": file }) } else { file };
    if let Some(keywords) = schema.as_object_mut() {
        let kept = ["description", "minItems", "maxItems"].into_iter();
        keywords.extend(kept.filter_map(|key| Some((key.to_owned(), described.get(key)?.clone()))));
    }
    schema
}

pub(crate) fn content_of(file: &Json) -> Result<Vec<u8>, String> {
    let member = |name| file.get(name).and_then(Json::as_str);
    match (file.as_str().or(member("text")), member("base64")) {
        (Some(text), None) => Ok(text.into()),
        (None, Some(encoded)) => STANDARD
            .decode(encoded.split_whitespace().collect::<String>())
            .map_err(|_| "has a `base64` that is not Base64".to_owned()),
        _ => Err("needs its content in either `text` or `base64`".to_owned()),
    }
}

/// A `multipart/form-data` body that is being built. Each part has its headers and its content.
#[derive(Default)]
pub(crate) struct MultipartBody(Vec<Vec<u8>>);

impl MultipartBody {
    /// Adds the parts of one member. `media_type` is what the document gives its files.
    pub(crate) fn add(
        &mut self,
        name: &str,
        value: &Json,
        style: (ParameterStyle, bool),
        media_type: Option<&str>,
    ) -> Result<(), String> {
        let is_structured = |value: &Json| matches!(value, Json::Object(_) | Json::Array(_));
        match (style.0, value) {
            (ParameterStyle::File, Json::Array(files)) => {
                files.iter().try_for_each(|file| self.add_file(name, file, media_type))
            }
            (ParameterStyle::File, file) => self.add_file(name, file, media_type),
            (ParameterStyle::Json, _) | (ParameterStyle::Form, Json::Object(_)) => self.add_json(name, value),
            (ParameterStyle::Form, Json::Array(items)) if items.iter().any(is_structured) => {
                items.iter().try_for_each(|item| self.add_json(name, item))
            }
            _ => {
                for (key, escaped) in encode::pairs(name, value, style)? {
                    self.add_part(&key, "", decoded(&escaped).as_bytes())?;
                }
                Ok(())
            }
        }
    }

    fn add_json(&mut self, name: &str, value: &Json) -> Result<(), String> {
        self.add_part(name, "\r\nContent-Type: application/json", value.canonical().as_bytes())
    }

    fn add_file(&mut self, name: &str, file: &Json, media_type: Option<&str>) -> Result<(), String> {
        let member = |name| file.get(name).and_then(Json::as_str);
        let filename = member("filename").unwrap_or(name);
        // Some servers save an upload under the name that it comes with.
        if !can_be_quoted(filename) || filename.contains('/') || matches!(filename, "." | "..") {
            return Err("must have a `filename` that is one name, with no quote or control character".to_owned());
        }
        let media_type = member("content_type").or(media_type).unwrap_or(BYTES);
        // A part that is itself multipart could hold further fields.
        if !media_type.bytes().all(|byte| (b' '..=b'~').contains(&byte))
            || text::essence(media_type).starts_with("multipart")
        {
            return Err("must have a `content_type` of printable ASCII, other than multipart".to_owned());
        }
        self.add_part(name, &format!("; filename=\"{filename}\"\r\nContent-Type: {media_type}"), &content_of(file)?)
    }

    fn add_part(&mut self, name: &str, rest_of_head: &str, content: &[u8]) -> Result<(), String> {
        if !can_be_quoted(name) {
            return Err("has a key that is empty, too long, or holds a quote or a control character".to_owned());
        }
        let head = format!("Content-Disposition: form-data; name=\"{name}\"{rest_of_head}\r\n\r\n");
        self.0.push([head.as_bytes(), content].concat());
        Ok(())
    }

    /// The media type, with its boundary, and the body.
    pub(crate) fn finish(self) -> (String, Vec<u8>) {
        // No content can hold its own digest, so none can end its part early.
        let boundary = digest::to_hex(&digest::of_parts(&self.0));
        let mut body = Vec::new();
        for part in self.0 {
            body.extend(format!("--{boundary}\r\n").bytes());
            body.extend(part);
            body.extend(b"\r\n");
        }
        body.extend(format!("--{boundary}--\r\n").bytes());
        (format!("{MEDIA_TYPE}; boundary={boundary}"), body)
    }
}

/// Parsers differ on escapes in a part's header, so none is written.
fn can_be_quoted(name: &str) -> bool {
    (1..=256).contains(&name.len()) && !name.contains(['"', '\\']) && !name.contains(char::is_control)
}
