//! The headers in which a modern HTTP request repeats parts of its body.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memmem::Finder;
use serde_json::Value;
use toolgate_core::json::{Json, Object, Raw};

pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

const ANNOTATION: &str = "x-mcp-header";

/// The error for a header that is missing, malformed, or not what the body says.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HeaderMismatch(String);

/// Adds `Mcp-Method`, `Mcp-Name` and, given the tool's definition, each `Mcp-Param-*`.
pub fn make(headers: &mut HeaderMap, method: &str, params: &Object, definition: Option<&Raw>) {
    headers.insert(METHOD, encode(method));
    if let Some(name) = name_of(method, params) {
        headers.insert(NAME, encode(&name));
    }
    for parameter in definition.and_then(|definition| parameters(definition).ok()).unwrap_or_default() {
        if let Some(text) = parameter.value_in(params).as_ref().and_then(text_of) {
            headers.insert(parameter.header, encode(&text));
        }
    }
}

/// Checks `Mcp-Method` and `Mcp-Name`.
pub fn check(headers: &HeaderMap, method: &str, params: &Object) -> Result<(), HeaderMismatch> {
    if single(headers, &METHOD)?.is_none_or(|value| value != method) {
        return Err(HeaderMismatch("the Mcp-Method header is missing, or is not the body's method".to_owned()));
    }
    match name_of(method, params) {
        Some(name) if decoded(headers, &NAME)?.as_ref() != Some(&name) => {
            Err(HeaderMismatch("the Mcp-Name header is missing, or is not the name in the body".to_owned()))
        }
        _ => Ok(()),
    }
}

/// Checks each `Mcp-Param-*` that the tool's definition asks for.
pub(crate) fn check_arguments(headers: &HeaderMap, params: &Object, definition: &Raw) -> Result<(), HeaderMismatch> {
    for parameter in parameters(definition).unwrap_or_default() {
        let value = parameter.value_in(params).filter(|value| text_of(value).is_some());
        let agrees = match (decoded(headers, &parameter.header)?, value) {
            (None, None) => true,
            (Some(sent), Some(number @ Json::Number(_))) => {
                let sent = Raw::parse(sent.into_owned().into(), 0).and_then(|sent| Json::parse(&sent));
                sent.is_ok_and(|sent| sent.canonical() == number.canonical())
            }
            (Some(sent), Some(value)) => text_of(&value).as_deref() == Some(&*sent),
            _ => false,
        };
        if !agrees {
            let header = parameter.header;
            return Err(HeaderMismatch(format!("the {header} header is missing, or is not the argument's value")));
        }
    }
    Ok(())
}

/// Why the tool's `x-mcp-header` annotations are invalid, if they are. HTTP clients must not list such a tool.
pub(crate) fn fault_in(definition: &Raw) -> Option<&'static str> {
    parameters(definition).err()
}

fn name_of<'a>(method: &str, params: &'a Object) -> Option<Cow<'a, str>> {
    match method {
        "tools/call" | "prompts/get" => params.text("name"),
        "resources/read" => params.text("uri"),
        _ => None,
    }
}

/// A tool's argument that is repeated in a header.
struct MirroredParameter {
    header: HeaderName,
    path: Vec<String>,
}

impl MirroredParameter {
    fn value_in(&self, params: &Object) -> Option<Json> {
        let member = |value: Raw, key: &String| value.to_object().ok()?.remove(key);
        Json::parse(&self.path.iter().try_fold(params.get("arguments")?.clone(), member)?).ok()
    }
}

fn parameters(definition: &Raw) -> Result<Vec<MirroredParameter>, &'static str> {
    let mut found = Vec::new();
    // Few tools have any, and this spares the others a parse on every call.
    static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(ANNOTATION));
    if FINDER.find(definition.bytes()).is_some() {
        let schema = definition.to_object().ok().and_then(|tool| tool.get("inputSchema")?.decode::<Value>().ok());
        collect(&schema.unwrap_or_default(), Some(&[]), &mut found)?;
    }
    Ok(found)
}

/// `path` is absent once the schema was reached through anything but `properties`.
fn collect(schema: &Value, path: Option<&[String]>, found: &mut Vec<MirroredParameter>) -> Result<(), &'static str> {
    if let Some(schemas) = schema.as_array() {
        return schemas.iter().try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let parameter = parameter(schema, value, path)?;
                if found.len() >= 100 || found.iter().any(|other| other.header == parameter.header) {
                    return Err("`x-mcp-header` names one header twice, or more than 100");
                }
                found.push(parameter);
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, schema) in value.as_object().into_iter().flatten() {
                    let path = path.filter(|_| keyword == "properties");
                    collect(schema, path.map(|path| [path, std::slice::from_ref(name)].concat()).as_deref(), found)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn parameter(schema: &Value, name: &Value, path: Option<&[String]>) -> Result<MirroredParameter, &'static str> {
    let path = path.filter(|path| !path.is_empty()).ok_or("`x-mcp-header` is not on a plain property")?;
    let name = name.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let header = header.ok_or("`x-mcp-header` is not a header's name")?;
    if !matches!(schema.get("type").and_then(Value::as_str), Some("string" | "integer" | "boolean")) {
        return Err("`x-mcp-header` is not on a string, integer or boolean");
    }
    Ok(MirroredParameter { header, path: path.to_vec() })
}

fn text_of(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Bool(value) => Some(value.to_string()),
        Json::Number(number) => Some(number.scaled(0).map_or_else(|| number.as_str().to_owned(), |n| n.to_string())),
        _ => None,
    }
}

fn unwrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    let value = match is_plain && unwrapped(text).is_none() {
        true => HeaderValue::from_str(text),
        false => HeaderValue::try_from(format!("=?base64?{}?=", STANDARD.encode(text))),
    };
    value.unwrap_or(HeaderValue::from_static(""))
}

fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, HeaderMismatch> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(HeaderValue::to_str), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text)),
        _ => Err(HeaderMismatch(format!("the {name} header is repeated, or is not ASCII"))),
    }
}

fn decoded<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, HeaderMismatch> {
    let Some(text) = single(headers, name)? else { return Ok(None) };
    let Some(encoded) = unwrapped(text) else { return Ok(Some(text.into())) };
    let text = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(|text| Some(text.into()))
        .ok_or_else(|| HeaderMismatch(format!("the {name} header is not UTF-8 in padded Base64")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(properties: Value) -> Raw {
        Raw::of(&json!({"name": "t", "inputSchema": {"type": "object", "properties": properties}}))
    }

    #[test]
    fn headers_are_made_from_the_body_and_checked_against_it() {
        let tool = tool(json!({
            "region": {"type": "string", "x-mcp-header": "Region"},
            "absent": {"type": "boolean", "x-mcp-header": "Absent"},
            "page": {"properties": {"size": {"type": "integer", "x-mcp-header": "Size"}}},
        }));
        let params = json!({"name": " t", "arguments": {"region": "é", "absent": null, "page": {"size": 42.0}}});
        let params = Raw::of(&params).to_object().unwrap();
        let mut headers = HeaderMap::new();
        make(&mut headers, "tools/call", &params, Some(&tool));
        let made: Vec<_> = headers.values().map(|value| value.to_str().unwrap()).collect();
        assert_eq!(made, ["tools/call", "=?base64?IHQ=?=", "=?base64?w6k=?=", "42"]);
        check(&headers, "tools/call", &params).unwrap();
        check_arguments(&headers, &params, &tool).unwrap();
        assert!(check(&headers, "prompts/get", &params).is_err());

        for (name, value) in
            [("mcp-param-region", "=?base64?w6k?="), ("mcp-param-size", "43"), ("mcp-param-absent", "false")]
        {
            let mut wrong = headers.clone();
            wrong.insert(name, HeaderValue::from_static(value));
            assert!(check_arguments(&wrong, &params, &tool).is_err(), "{name}");
        }
    }

    #[test]
    fn invalid_annotations_are_found() {
        let named = |name: &str| json!({"type": "string", "x-mcp-header": name});
        for properties in [
            json!({"a": named("")}),
            json!({"a": named("two words")}),
            json!({"a": named("X"), "b": named("x")}),
            json!({"a": {"type": "number", "x-mcp-header": "X"}}),
            json!({"a": {"type": "array", "items": named("X")}}),
        ] {
            assert!(fault_in(&tool(properties.clone())).is_some(), "{properties}");
        }
        assert_eq!(fault_in(&tool(json!({"x-mcp-header": {"default": named("")}}))), None);
    }
}
