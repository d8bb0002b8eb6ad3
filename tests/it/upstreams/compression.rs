//! Servers that compress their answers although they were asked not to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::support::*;

/// A modern server with the tool `say`, which returns `count` letters. The path is `/CODING/json` or `/CODING/sse`.
fn compressing_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer(&stream));
        }
    });
    port
}

fn answer(mut stream: &TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let request: Value = serde_json::from_reader((&mut reader).take(header("content-length: ")?.parse().ok()?)).ok()?;
    let result = match request["method"].as_str().unwrap_or("tools/call") {
        "server/discover" => json!({ "supportedVersions": [Era::Modern.revision()], "capabilities": { "tools": {} } }),
        "tools/list" => json!({ "tools": [read_tool("say")] }),
        _ => {
            let letters = "a".repeat(request["params"]["arguments"]["count"].as_u64().unwrap_or(1) as usize);
            json!({ "content": [{ "type": "text", "text": letters }], "asked": header("accept-encoding: ") })
        }
    };
    let message = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    let (coding, is_stream) = (head[0].split('/').nth(1)?, head[0].contains("/sse"));
    let (name, media_type) =
        (coding.replace("raw", "deflate"), if is_stream { "text/event-stream" } else { "application/json" });
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {media_type}\r\ncontent-encoding: {name}\r\n\r\n"
    )
    .ok()?;
    let mut encoder: Box<dyn Write> = match coding {
        "deflate" => Box::new(ZlibEncoder::new(stream, Compression::fast())),
        "raw" => Box::new(DeflateEncoder::new(stream, Compression::fast())),
        _ => Box::new(GzEncoder::new(stream, Compression::fast())),
    };
    if !is_stream {
        return encoder.write_all(message.to_string().as_bytes()).ok();
    }
    encoder.write_all(format!("event: message\ndata: {message}\n\n").as_bytes()).and_then(|()| encoder.flush()).ok()?;
    // The stream stays open, so the answer must be read before its end.
    reader.read(&mut [0]).ok().map(drop)
}

#[test]
fn a_compressed_answer_is_read_within_the_limit_on_size() {
    let port = compressing_server();
    let names = ["gzip-json", "gzip-sse", "deflate-json", "deflate-sse", "raw-json", "raw-sse", "br-json"];
    let servers =
        names.map(|name| format!("  {name}: {{ url: 'http://127.0.0.1:{port}/{}' }}\n", name.replace('-', "/")));
    let gateway = Gateway::start(&format!("limits: {{ result: 1MB }}\nservers:\n{}", servers.concat()), PERMIT_ALL);
    for name in &names[..6] {
        let answer = gateway.call(name, "say", json!({ "count": 300_000 })).json;
        assert_eq!((text_of(&answer).len(), &answer["result"]["asked"]), (300_000, &json!("identity")), "{name}");
        let refused = gateway.call(name, "say", json!({ "count": 2_000_000 }));
        assert!(refused.text.contains("limits.result"), "{name}: {}", refused.text);
    }
    let unreadable = gateway.call("br-json", "say", json!({}));
    assert!(unreadable.text.contains("an encoding that was not asked for"), "{}", unreadable.text);
}

#[test]
fn an_http_tool_asks_for_no_compression_and_reads_it_all_the_same() {
    let port = compressing_server();
    let tools = "{ get: { method: POST, path: '/{coding}/json', body: json, parameters: { coding: {} } } }";
    let config = format!(
        "allow_writes: true\nservers:\n  api: {{ http: {{ url: 'http://127.0.0.1:{port}', tools: {tools} }} }}"
    );
    let gateway = Gateway::start(&config, PERMIT_ALL);
    for coding in ["gzip", "deflate", "raw"] {
        let answer = gateway.call("api", "get", json!({ "coding": coding }));
        assert_eq!(answer.json["result"]["structuredContent"]["result"]["asked"], "identity", "{}", answer.text);
    }
}
