//! Converting an HTTP response to a tool's result.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::response::Parts;
use http::{HeaderName, Method, StatusCode};
use http_body_util::BodyExt;
use reqwest::Response;
use serde_json::{Value, json};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;
use toolgate_core::text::essence;

use super::HttpTools;
use crate::upstream::decompress::{DecodeError, decompressed};
use crate::upstream::fault::{Fault, root_cause};

/// Deeper JSON is given only as text.
const MAX_DEPTH: usize = 100;

/// The body is read whole before any of it is used, so a secret that is split across chunks is found.
pub(crate) async fn result(tools: &HttpTools, response: Response, method: &Method) -> Result<Raw, Fault> {
    let (parts, mut rest) = decompressed(response.into()).into_parts();
    let (status, limit) = (parts.status, tools.limit);
    // The status tells the agent whether a write took place.
    let fault = |cause: String| Fault::Failed(format!("answered with HTTP status {status}, but {cause}"));
    let mut body = Vec::new();
    let broken = |error: reqwest::Error| match DecodeError::behind(&error) {
        Some(cause) => fault(cause.to_string()),
        None => fault(format!("broke off ({})", root_cause(error))),
    };
    while let Some(frame) = rest.frame().await {
        let piece = frame.map_err(broken)?.into_data().unwrap_or_default();
        if body.len() + piece.len() > limit {
            return Err(fault(format!("its response is larger than {limit} bytes (`max_response`)")));
        }
        body.extend_from_slice(&piece);
    }
    // 303 is how a server says that a write is done, and where to see it.
    let succeeded = status.is_success() || (status == StatusCode::SEE_OTHER && !method.is_safe());
    let (content, structured) = content(&parts, body, &tools.redactor).map_err(fault)?;
    let mut result = Object::new().with("content", Raw::of(&content));
    structured.into_iter().for_each(|structured| result.set("structuredContent", structured));
    let meta = json!({ "toolgate/http": { "status": status.as_u16() } });
    Ok(result.with("isError", Raw::of(&!succeeded)).with("_meta", Raw::of(&meta)).into())
}

fn content(parts: &Parts, body: Vec<u8>, redactor: &Redactor) -> Result<(Vec<Value>, Option<Raw>), String> {
    let Parts { status, headers, .. } = parts;
    let header = |name: HeaderName| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let media_type = header(CONTENT_TYPE).unwrap_or_default();
    // Before its case is changed, after which a secret in it would not be recognised.
    let media_type = essence(&redactor.result_text(&media_type));
    let mut head = format!("HTTP {status}");
    if let Some(location) = header(LOCATION) {
        let fate = if status.is_redirection() { ", which was not followed" } else { "" };
        head += &format!("\nLocation{fate}: {}", toolgate_core::text::prefix(&redactor.result_text(&location), 4096));
    }
    head.extend(header(RETRY_AFTER).map(|after| format!("\nRetry-After: {}", redactor.excerpt(&after))));

    let is_text = ["text/", "json", "xml", "yaml"].iter().any(|part| media_type.contains(part))
        && !media_type.starts_with("application/vnd.openxml");
    let text = String::from_utf8_lossy(&body);
    if !is_text && (matches!(text, std::borrow::Cow::Owned(_)) || body.contains(&0)) {
        // Cutting a secret out would leave a broken file.
        if redactor.result_text(&text) != text {
            return Err("its response is binary and holds a secret, so it is withheld".to_owned());
        }
        return Ok((vec![json!({ "type": "text", "text": head }), binary(&media_type, &body)], None));
    }
    let text = text.trim_start_matches('\u{feff}');
    let is_json = media_type.ends_with("json") || text.trim_start().starts_with(['{', '[']);
    // As JSON, a secret is found however its characters are escaped.
    let json = is_json.then(|| Raw::parse(text.to_owned().into(), MAX_DEPTH).ok()).flatten();
    let json = json.map(|json| redactor.json(&json));
    let text = json.as_ref().map_or(text, Raw::as_str);
    let text = match (status.is_success(), text.is_empty()) {
        (_, true) => head,
        (true, false) => text.to_owned(),
        (false, false) => format!("{head}\n\n{text}"),
    };
    // MCP takes only an object here.
    let structured =
        json.map(|json| if json.as_str().starts_with('{') { json } else { Object::new().with("result", json).into() });
    Ok((vec![json!({ "type": "text", "text": text })], structured))
}

fn binary(media_type: &str, body: &[u8]) -> Value {
    let data = STANDARD.encode(body);
    match media_type.split_once('/') {
        Some((kind @ ("image" | "audio"), _)) => json!({ "type": kind, "data": data, "mimeType": media_type }),
        known => {
            let media_type = known.map_or("application/octet-stream", |_| media_type);
            json!({ "type": "resource", "resource": { "uri": "toolgate:response", "mimeType": media_type, "blob": data } })
        }
    }
}
