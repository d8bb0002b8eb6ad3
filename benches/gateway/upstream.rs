//! A trivial MCP server of revision 2026-07-28. The benchmark starts itself to run it.

use std::io::{BufRead, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use axum::body::Body;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const HTTP: &str = "--upstream-http";
pub const STDIO: &str = "--upstream-stdio";

/// The variable that says how many tools to add, named `read_0` and so on.
pub const MORE_TOOLS: &str = "MORE_TOOLS";

pub const LARGE_BYTES: usize = 10_000_000;
const LINE: &str = r"One line of a long file, with an escape at its end.\n";
pub const TICKS: usize = 300;
const TICK: Duration = Duration::from_millis(5);

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(default)]
    name: &'a str,
    #[serde(default, rename = "_meta")]
    meta: Meta,
    #[serde(default, borrow)]
    arguments: Arguments<'a>,
}

#[derive(Default, Deserialize)]
struct Arguments<'a> {
    #[serde(default)]
    path: &'a str,
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(rename = "progressToken")]
    progress_token: Option<Value>,
}

/// A response, and the token under which progress goes before it.
fn answer(message: &[u8]) -> Result<Option<(String, Option<Value>)>> {
    let Message { id: Some(id), method, params } = serde_json::from_slice(message)? else { return Ok(None) };
    let text = |text: &str| format!(r#""content":[{{"type":"text","text":"{text}"}}]"#);
    let cached = |key: &str, value: Value| format!(r#""{key}":{value},"ttlMs":0,"cacheScope":"public""#);
    let number = params.arguments.path.rsplit('-').next().unwrap_or_default();
    let fields = match (method, params.name) {
        ("server/discover", _) => {
            cached("supportedVersions", json!(["2026-07-28"])) + r#","capabilities":{"tools":{}}"#
        }
        ("tools/list", _) => cached("tools", tools()),
        ("tools/call", "large") => text(&LINE.repeat(LARGE_BYTES.div_ceil(LINE.len()))),
        ("tools/call", "echo") => text(&format!("A short file, number {number}.")),
        // As many words as the number says, of which 20,000 differ, as in a long text.
        ("tools/call", "words") => {
            let words = (0..number.parse()?).map(|word: usize| format!(" word{:05}", word * 7919 % 20_000));
            text(&format!("A short file{}", words.collect::<String>()))
        }
        ("tools/call", _) => text("A short file."),
        _ => {
            let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}});
            return Ok(Some((error.to_string(), None)));
        }
    };
    let response = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"resultType":"complete",{fields}}}}}"#);
    Ok(Some((response, params.meta.progress_token.filter(|_| params.name == "ticks"))))
}

fn tools() -> Value {
    let more = std::env::var(MORE_TOOLS).ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let more = (0..more).map(|number: usize| tool(&format!("read_{number}")));
    ["read", "write", "large", "echo", "words", "ticks"].map(tool).into_iter().chain(more).collect()
}

pub fn tool(name: &str) -> Value {
    json!({
        "name": name,
        "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
        "annotations": {"readOnlyHint": name != "write", "destructiveHint": false, "openWorldHint": false},
    })
}

pub fn micros_now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

/// Progress whose message is the time of sending.
fn tick(token: &Value, step: usize) -> String {
    let params = json!({"progressToken": token, "progress": step, "message": micros_now().to_string()});
    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}).to_string()
}

pub fn serve_stdio() -> Result<()> {
    let mut output = std::io::stdout().lock();
    for line in std::io::stdin().lock().lines() {
        let Some((response, token)) = answer(line?.as_bytes())? else { continue };
        if let Some(token) = token {
            for step in 1..=TICKS {
                std::thread::sleep(TICK);
                writeln!(output, "{}", tick(&token, step))?;
            }
        }
        writeln!(output, "{response}")?;
    }
    Ok(())
}

pub async fn serve_http() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}/mcp/bench", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let socket = hyper_util::rt::TokioIo::new(socket);
        let service = hyper::service::service_fn(respond);
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service));
    }
}

async fn respond(request: Request<Incoming>) -> Result<Response<Body>> {
    let response = Response::builder();
    // It stands in for a collector too, for which an empty answer means that all was taken.
    if request.uri().path().starts_with("/v1/") {
        request.into_body().collect().await?;
        return Ok(response.header(CONTENT_TYPE, "application/x-protobuf").body(Body::empty())?);
    }
    Ok(match answer(&request.into_body().collect().await?.to_bytes())? {
        None => response.status(StatusCode::ACCEPTED).body(Body::empty())?,
        Some((whole, None)) => response.header(CONTENT_TYPE, "application/json").body(whole.into())?,
        Some((last, Some(token))) => {
            let ticks = stream::iter(1..=TICKS).then(move |step| {
                let token = token.clone();
                async move {
                    tokio::time::sleep(TICK).await;
                    tick(&token, step)
                }
            });
            let events = ticks.chain(stream::iter([last])).map(|data| anyhow::Ok(format!("data: {data}\n\n")));
            response.header(CONTENT_TYPE, "text/event-stream").body(Body::from_stream(events))?
        }
    })
}
