//! A key is free again after a call that never left the gateway, and only then.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::*;

fn keyed(gateway: &Gateway, server: &str) -> String {
    let request = http().post(format!("{}/v1/call", gateway.url)).header("Idempotency-Key", server);
    let response = Response::of(request.json(&json!({ "server": server, "tool": "save", "arguments": {} })));
    response.json["code"].as_str().unwrap_or("ok").to_owned()
}

/// Answers each connection's first bytes with this text, and closes it. With `once`, it stops listening at the first.
fn answering(answer: &'static str, once: bool) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let mut listener = Some(listener);
        while let Some((mut stream, _)) = listener.as_ref().and_then(|listener| listener.accept().ok()) {
            listener.take_if(|_| once);
            let _ = stream.read(&mut [0; 8192]).and_then(|_| stream.write_all(answer.as_bytes()));
        }
    });
    port
}

const CREATED: &str = "HTTP/1.1 201 Created\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const SEE_OTHER: &str = "HTTP/1.1 303 See Other\r\nLocation: /b\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

fn apis(settings: &[(&str, String)]) -> String {
    let tools = "follow_redirects: true, tools: { save: { method: POST, path: /a } }";
    let servers = settings.iter().map(|(name, keys)| format!("  {name}: {{ http: {{ {keys}, {tools} }} }}\n"));
    format!("allow_writes: true\nservers:\n{}", servers.collect::<String>())
}

#[test]
fn a_request_that_never_left_is_made_when_it_is_tried_again() {
    let port = answering(CREATED, false);
    let working = format!("url: 'http://127.0.0.1:{port}'");
    let settings = [
        ("refused", "url: 'http://127.0.0.1:1'".to_owned()),
        ("tls", format!("url: 'https://127.0.0.1:{port}'")),
        ("proxy", format!("{working}, proxy: 'http://127.0.0.1:1'")),
        ("credential", format!("{working}, credential: {{ file: token }}")),
    ];
    let project = Project::new(&apis(&settings), PERMIT_ALL);
    project.write("token", "a-stand-in-token");
    let mut gateway = project.serve();
    std::fs::remove_file(gateway.path("token")).unwrap();
    for (name, _) in settings.iter().chain(&settings) {
        assert_eq!(keyed(&gateway, name), "upstream_failed", "{name}");
    }
    gateway.terminate();
    gateway.write_config(&apis(&settings.clone().map(|(name, _)| (name, working.clone()))));
    gateway.restart();
    for (name, _) in &settings {
        assert_eq!(keyed(&gateway, name), "ok", "{name}");
    }
}

#[test]
fn a_request_that_may_have_arrived_is_never_made_again() {
    let url = |answer, once| format!("url: 'http://127.0.0.1:{}'", answering(answer, once));
    let settings = [("silent", url("", false)), ("redirected", url(SEE_OTHER, true))];
    let mock = Mock::stdio(Era::Legacy).tool(write_tool("save"), |_| Reply::Die);
    let gateway = Gateway::start(&format!("{}  child: {{ {} }}", apis(&settings), mock.reach()), PERMIT_ALL);
    for name in ["silent", "redirected", "child"] {
        assert_eq!([keyed(&gateway, name), keyed(&gateway, name)], ["upstream_failed", "outcome_unknown"], "{name}");
    }
}

#[test]
fn a_command_that_could_not_start_runs_when_it_is_tried_again() {
    let config = "allow_writes: true\nservers:\n  local: { run: { save: { command: ./program, args: [--version] } } }";
    let gateway = Gateway::start(config, PERMIT_ALL);
    assert_eq!(keyed(&gateway, "local"), "upstream_failed");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_toolgate"), gateway.path("program")).unwrap();
    assert_eq!(keyed(&gateway, "local"), "ok");
}

#[test]
fn an_mcp_server_that_has_gone_down_gets_the_call_when_it_is_back() {
    let project = Project::empty();
    let start = |address: &str| {
        let mut command = project.command(&["example-server", "--listen", address]);
        let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stderr.as_mut().unwrap()), &mut line).unwrap();
        (child, line.split('/').nth(2).unwrap().to_owned())
    };
    let stop = |mut child: std::process::Child| drop((child.kill(), child.wait()));
    let (server, address) = start("127.0.0.1:0");
    let config = format!("allow_writes: true\nservers:\n  notes: {{ url: 'http://{address}/mcp', local: false }}");
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let client = gateway.client(Era::Modern, "notes");
    let write = |key: &str| {
        let arguments = json!({ "path": "/a.md", "text": "a" });
        let params =
            json!({ "name": "write_note", "arguments": arguments, "_meta": { "toolgate/idempotency-key": key } });
        code_of(&client.request("tools/call", params)).to_owned()
    };
    let first = write("first");
    stop(server);
    // This read uses up a connection that the gateway may not yet have seen closed.
    gateway.call("notes", "list_notes", json!({ "path": "/" }));
    let while_down = write("second");
    let (server, _) = start(&address);
    let when_back = write("second");
    stop(server);
    assert_eq!([first, while_down, when_back], ["", "upstream_failed", ""]);
}
