//! A small MCP server of both eras, to try the gateway on: a notebook that lives in memory.

mod http;
mod notebook;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use toolgate_core::json::{Object, Raw};
use toolgate_gateway::mcp::{BoundedLine, LineReader, Message, Reply, Revision, error, meta};

pub use self::http::router;
use self::notebook::Notebook;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 256;
const SCHEME: &str = "note://";

/// Answers one message a line, until the input ends.
pub async fn serve(input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let (mut lines, mut notebook) = (LineReader::new(input, MAX_MESSAGE_BYTES), Notebook::seeded());
    while let Some(line) = lines.next().await? {
        let message = match line {
            BoundedLine::Whole(text) => parse(text),
            _ => Err((Raw::NULL, error::new(error::INVALID_REQUEST, "the message is larger than 16 MB"))),
        };
        let (id, reply) = match message {
            Ok(Message::Request { id, method, params }) => (id, answer(&mut notebook, &method, &params)),
            Ok(Message::Notification { .. } | Message::Response { .. }) => continue,
            Err((id, error)) => (id, Err(error)),
        };
        output.write_all(&Message::Response { id, reply }.framed(b"", b"\n")).await?;
        output.flush().await?;
    }
    Ok(())
}

/// The message, or the id and error to answer with.
fn parse(text: Bytes) -> Result<Message, (Raw, Raw)> {
    let raw = Raw::parse(text, MAX_DEPTH);
    let raw = raw.map_err(|cause| (Raw::NULL, error::new(error::PARSE_ERROR, &cause.to_string())))?;
    Message::parse(&raw).map_err(|fault| (fault.id, error::new(error::INVALID_REQUEST, &fault.cause)))
}

fn answer(notebook: &mut Notebook, method: &str, params: &Object) -> Reply {
    let modern = is_modern(params)?;
    let info = json!({ "name": "toolgate-notes", "version": env!("CARGO_PKG_VERSION") });
    let capabilities = json!({ "tools": {}, "resources": {}, "prompts": {} });
    let mut result = match (method, modern) {
        ("initialize", false) => {
            // 2025-03-26 would oblige it to take batches.
            let asked = params.string("protocolVersion").and_then(|asked| Revision::parse(&asked));
            let revision = asked.filter(|asked| *asked == Revision::June2025).unwrap_or(Revision::November2025);
            json!({ "protocolVersion": revision, "capabilities": capabilities, "serverInfo": info })
        }
        ("ping", false) => json!({}),
        ("server/discover", true) => json!({ "supportedVersions": [Revision::July2026], "capabilities": capabilities }),
        ("tools/list", _) => json!({ "tools": notebook::tools() }),
        ("tools/call", _) => call(notebook, params)?,
        ("resources/list", _) => {
            let resource = |path| json!({ "uri": uri_of(path), "name": path, "mimeType": "text/markdown" });
            json!({ "resources": notebook.paths().map(resource).collect::<Vec<_>>() })
        }
        ("resources/templates/list", _) => json!({ "resourceTemplates": [] }),
        ("resources/read", _) => read_resource(notebook, params, modern)?,
        ("prompts/list", _) => json!({ "prompts": [{
            "name": "summarise",
            "description": "Summarise the notes in a folder.",
            "arguments": [{ "name": "path", "description": "The folder, such as /team.", "required": true }],
        }] }),
        ("prompts/get", _) => prompt(params)?,
        _ => return Err(error::new(error::METHOD_NOT_FOUND, "no such method")),
    };
    if let Some(result) = result.as_object_mut().filter(|_| modern) {
        result.insert("resultType".to_owned(), json!("complete"));
        result.insert(meta::KEY.to_owned(), json!({ meta::SERVER_INFO: info }));
        if !matches!(method, "tools/call" | "prompts/get") {
            result.extend([("ttlMs".to_owned(), json!(0)), ("cacheScope".to_owned(), json!("private"))]);
        }
    }
    Ok(Raw::of(&result))
}

fn is_modern(params: &Object) -> Result<bool, Raw> {
    match params.object(meta::KEY).and_then(|meta| meta.string(meta::PROTOCOL_VERSION)) {
        None => Ok(false),
        Some(version) if version == Revision::July2026.as_str() => Ok(true),
        Some(version) => {
            let data = json!({ "supported": [Revision::July2026], "requested": version });
            Err(error::with_data(error::UNSUPPORTED_VERSION, "unsupported protocol version", Raw::of(&data)))
        }
    }
}

fn call(notebook: &mut Notebook, params: &Object) -> Result<Value, Raw> {
    let (name, arguments) = (params.string("name").unwrap_or_default(), params.object("arguments").unwrap_or_default());
    let ended = notebook.call(&name, &arguments).ok_or_else(|| error::new(error::INVALID_PARAMS, "no such tool"))?;
    let (Ok(text) | Err(text)) = &ended;
    Ok(json!({ "content": [{ "type": "text", "text": text }], "isError": ended.is_err() }))
}

fn uri_of(path: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("{SCHEME}{}", percent_encoding::utf8_percent_encode(path, ESCAPED))
}

/// Only the spelling that is listed names a note, so a rule on a URI has no second spelling to miss.
fn read_resource(notebook: &Notebook, params: &Object, modern: bool) -> Result<Value, Raw> {
    let uri = params.string("uri").unwrap_or_default();
    let text = notebook.paths().find(|path| uri_of(path) == uri).and_then(|path| notebook.read(path).ok());
    let code = if modern { error::INVALID_PARAMS } else { error::RESOURCE_NOT_FOUND };
    let text = text.ok_or_else(|| error::with_data(code, "no such note", Raw::of(&json!({ "uri": uri }))))?;
    Ok(json!({ "contents": [{ "uri": uri, "mimeType": "text/markdown", "text": text }] }))
}

fn prompt(params: &Object) -> Result<Value, Raw> {
    if params.string("name").as_deref() != Some("summarise") {
        return Err(error::new(error::INVALID_PARAMS, "no such prompt"));
    }
    let path = params.object("arguments").and_then(|arguments| arguments.string("path"));
    let path = path.ok_or_else(|| error::new(error::INVALID_PARAMS, "`path` must be a string"))?;
    let text = format!("Read the notes in {path}, and summarise them in five lines.");
    Ok(json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": text } }] }))
}
