//! A message is read as serde_json reads it, and what we forward is the same message, on one line.
#![no_main]

use bytes::Bytes;
use serde_json::{Value, json};
use toolgate_core::json::Raw;
use toolgate_fuzz::value_of;
use toolgate_gateway::mcp::{Message, mirror, sse};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    check(text);
    // Mutation seldom keeps the envelope whole, so the input is also tried inside one.
    for start in [r#"{"jsonrpc":"2.0","#, r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":"#] {
        check(&[start.as_bytes(), text, b"}"].concat());
    }
});

fn check(text: &[u8]) {
    let Ok(raw) = Raw::parse(Bytes::copy_from_slice(text), 64) else { return };
    let message = match Message::parse(&raw) {
        Ok(message) => message,
        Err(malformed) => {
            let id = malformed.id.as_str();
            assert!(id == "null" || id.starts_with('"') || !id.contains(['.', 'e', 'E', '[', '{']), "{id}");
            return;
        }
    };
    let line = message.encode();
    assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
    let again = Message::parse(&Raw::parse(line.clone(), 64).expect("we wrote JSON")).expect("we wrote a message");
    assert_eq!(again.encode(), line);

    let mut events = sse::SseParser::new(1 << 20);
    message.chunks(sse::BEFORE, sse::AFTER).into_iter().for_each(|chunk| events.push(chunk));
    let event = events.next_event().expect("it is small").expect("it is one whole event");
    assert_eq!(value_of(&event.data), value_of(&line));

    if let Some(sent) = value_of(text) {
        let has_id = !matches!(&message, Message::Response { id, .. } if id.is_null());
        assert!(has_id || !(sent["id"].is_i64() || sent["id"].as_str().is_some_and(|id| id.len() < 100)));
        assert_eq!(value_of(&line), Some(expected(&sent, has_id)));
    }
    if let Message::Request { method, params, .. } = &message
        && method == "tools/call"
    {
        let mut headers = http::HeaderMap::new();
        mirror::make(&mut headers, method, params, None);
        mirror::check(&headers, method, params).expect("our own headers fit the body");
    }
}

/// JSON-RPC's own members, and no others.
fn expected(sent: &Value, has_id: bool) -> Value {
    assert_eq!(sent["jsonrpc"], "2.0");
    let mut message = json!({"jsonrpc": "2.0"});
    if let Some(method) = sent.get("method") {
        assert!(method.is_string());
        message["method"] = method.clone();
        if let Some(id) = sent.get("id") {
            assert!(id.is_string() || id.is_number());
            message["id"] = id.clone();
        }
        if !sent["params"].is_null() && sent["params"] != json!({}) {
            assert!(sent["params"].is_object());
            message["params"] = sent["params"].clone();
        }
        return message;
    }
    message["id"] = if has_id { sent["id"].clone() } else { Value::Null };
    let member = if sent["error"].is_null() { "result" } else { "error" };
    message[member] = sent.get(member).expect("a response has a body").clone();
    message
}
