//! However a document is damaged, it is refused, or each of its tools has a Cedar schema, hides what is fixed, and
//! stays below the API's address.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use toolgate_core::catalog::ToolDefinition;
use toolgate_core::config::Config;
use toolgate_core::json::Json;
use toolgate_fuzz::{rulebook, text_of, url_of};

const CONFIG: &str = "servers: { s: { http: { url: 'http://s.invalid/api', openapi: api.json, operations: ['* /*'], \
                      fixed: { owner: acme } } } }";
const PATHS: &[&str] = &["/", "/", "a", "{id}", "{owner}", "{", "}", ".", "..", "%2e", "?", "#", "\\", "//", "@", " "];
const WORDS: &[&str] = &[
    "$ref",
    "#/definitions/Item",
    "#/definitions/Tree",
    "#/paths",
    "#",
    "allOf",
    "oneOf",
    "properties",
    "items",
    "required",
    "default",
    "nullable",
    "readOnly",
    "style",
    "explode",
    "schema",
    "content",
    "type",
    "object",
    "array",
    "integer",
    "name",
    "in",
    "path",
    "query",
    "header",
    "body",
    "formData",
    "cookie",
    "id",
    "owner",
    "Host",
    "matrix",
    "label",
    "deepObject",
    "collectionFormat",
    "application/json",
    "2.0",
    "3.0.3",
    "3.1.0",
];

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a folder can be made"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = check(&mut Unstructured::new(input));
});

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let end = text_of(input, PATHS, 4)?;
    let mut document = document(&format!("/{{owner}}/{{id}}{end}"), input.arbitrary()?);
    let damages = input.int_in_range(0..=4)?;
    (0..damages).try_for_each(|_| damage(input, &mut document))?;
    std::fs::write(FOLDER.path().join("api.json"), document.to_string()).expect("the folder can be written");
    let loaded = Config::parse(CONFIG, &FOLDER.path().join("toolgate.yaml"));
    let server = loaded.as_ref().ok().and_then(|config| config.servers.values().next());
    let tools = server.map(|server| server.imported_tools()).unwrap_or_default();
    assert!(damages > 0 || !end.is_empty() || tools.len() == 2, "{document}: {:?}", loaded.as_ref().err());
    let Some(http) = server.and_then(|server| server.http.as_ref()) else { return Ok(()) };

    for tool in &tools {
        let definition = ToolDefinition::parse(tool).unwrap_or_else(|cause| panic!("{document}: {cause}"));
        let schema = tool.decode::<Value>().expect("it is JSON")["inputSchema"].take();
        let names: Vec<_> = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name).collect();
        assert!(!names.iter().any(|name| name.ends_with("owner")), "{document} gives {schema}");
        let arguments: Value = names.into_iter().map(|name| (name, "x")).collect();
        if let Ok(request) = http.routes.request(definition.name(), &Json::from(&arguments)) {
            assert!(url_of(&request).path().starts_with("/api/"), "{document} gives {request:?}");
            assert!(!request.headers.contains_key("host"), "{document}");
        }
    }
    // Compiling costs many times the rest.
    if input.int_in_range(0..=31)? == 31 {
        rulebook("", &tools, "");
    }
    Ok(())
}

fn document(path: &str, is_swagger: bool) -> Value {
    let parameter = |name: &str, place: &str| match is_swagger {
        true => json!({"name": name, "in": place, "required": true, "type": "string"}),
        false => json!({"name": name, "in": place, "required": true, "schema": {"type": "string"}}),
    };
    let (item, tree) = (json!({"$ref": "#/definitions/Item"}), json!({"$ref": "#/definitions/Tree"}));
    let put = match is_swagger {
        true => json!({"parameters": [{"name": "body", "in": "body", "schema": item}]}),
        false => json!({"requestBody": {"content": {"application/json": {"schema": item}}}}),
    };
    let (dialect, version) = if is_swagger { ("swagger", "2.0") } else { ("openapi", "3.0.3") };
    json!({
        dialect: version,
        "paths": {path: {
            "parameters": [parameter("owner", "path"), parameter("id", "path")],
            "get": {"operationId": "read", "parameters": [parameter("q", "query"), parameter("X-Note", "header")]},
            "put": put,
        }},
        "definitions": {
            "Item": {"type": "object", "properties": {"id": {"type": "integer"}, "owner": {}, "tree": tree}},
            "Tree": {"type": "array", "items": tree},
        },
    })
}

/// Replaces, adds or removes one value, at any depth.
fn damage(input: &mut Unstructured<'_>, value: &mut Value) -> Result<()> {
    let mut children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    if !children.is_empty() && !input.ratio(1, 5)? {
        let position = input.choose_index(children.len())?;
        return damage(input, children.swap_remove(position));
    }
    let (key, word) = (*input.choose(WORDS)?, *input.choose(WORDS)?);
    let new = [json!(word), json!({key: word}), json!([word]), json!({key: [value]}), json!(true), json!(null)];
    let new = input.choose(&new)?.clone();
    match (input.int_in_range(0..=2)?, value) {
        (0, Value::Object(members)) => drop(members.insert(key.to_owned(), new)),
        (1, Value::Object(members)) => drop(members.remove(key)),
        (0, Value::Array(items)) => items.push(new),
        (_, value) => *value = new,
    }
    Ok(())
}
