//! Whatever an agent gives an HTTP tool, the API decodes exactly that, in the places that the operator left open.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use toolgate_core::config::Config;
use toolgate_core::json::Json;
use toolgate_fuzz::{text_of, url_of};
use url::form_urlencoded;

const TOOLS: [&str; 3] = ["plain", "encoded", "segments"];
const PIECES: &[&str] = &[
    "a", "a", "/", ".", "..", "\\", "%", "%2e", "%2F", "%25", "?", "#", "&", "=", ";", ",", "+", " ", "\r\n", "\t",
    "{id}", "\"", "owner", "search", "é",
];

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let tool = |slashes: Value, body: &str| {
        let list = json!({"in": "query", "type": "array", "items": {"type": "string"}, "explode": false});
        let parameters = json!({
            "id": {}, "text": {}, "list": list, "owner": {"in": "query"},
            "filter": {"in": "query", "type": "object"}, "note": {"in": "header", "name": "X-Note"},
        });
        json!({"method": "POST", "path": "/items/{id}/parts", "parameters": parameters, "slashes": slashes, "body": body})
    };
    let tools = json!({
        "plain": tool(json!({}), "json"),
        "encoded": tool(json!({"id": "encoded"}), "form"),
        "segments": tool(json!({"id": "segments"}), "json"),
        "other": {"method": "POST", "path": "/items/search/parts"},
    });
    let http = json!({"url": "http://s.invalid/api", "fixed": {"owner": "acme"}, "tools": tools});
    let config = json!({"servers": {"s": {"http": http}}});
    Config::parse(&config.to_string(), Path::new("/project/toolgate.yaml")).expect("the config is valid")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = check(&mut Unstructured::new(input));
});

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let tool = *input.choose(&TOOLS)?;
    let mut next = || text_of(input, PIECES, 4);
    let [id, text, item, key, value, note] = [next()?, next()?, next()?, next()?, next()?, next()?];
    let arguments = json!({"id": id, "text": text, "list": [item, "z"], "filter": {&key: value}, "note": note});
    let routes = &CONFIG.servers.values().find_map(|server| server.http.as_ref()).expect("it has an API").routes;
    let request = match routes.request(tool, &Json::from(&arguments)) {
        Ok(request) => request,
        Err(cause) => {
            let is_plain = |text: &String| !text.is_empty() && text.chars().all(|letter| letter == 'a');
            assert!(![id, item, key, note].iter().all(is_plain), "{arguments}: {cause}");
            return Ok(());
        }
    };

    let url = url_of(&request);
    let place = url.path().strip_prefix("/api/items/").and_then(|rest| rest.strip_suffix("/parts"));
    let place = place.unwrap_or_else(|| panic!("{arguments} leads to {url}"));
    assert_eq!(percent_decode_str(place).decode_utf8_lossy(), id, "{url}");
    assert!(id != "search" && (tool == "segments" || !place.contains('/')), "{url}");

    let mut query: Vec<_> = url.query_pairs().into_owned().collect();
    assert!(key != "owner" && key != "list" && !item.contains(','), "{url}");
    let mut expected = [("owner".into(), "acme".into()), ("list".into(), format!("{item},z")), (key, value)];
    query.sort();
    expected.sort();
    assert_eq!(query, expected);

    assert_eq!(request.headers.len(), 2, "{:?}", request.headers);
    assert_eq!(request.headers["x-note"].to_str().ok().map(str::trim), Some(note.trim()));
    let body = request.body.unwrap_or_default();
    let sent: Value = match tool {
        "encoded" => form_urlencoded::parse(&body).into_owned().collect(),
        _ => serde_json::from_slice(&body).expect("the body is JSON"),
    };
    assert_eq!(sent, json!({"text": text}));
    Ok(())
}
