//! Streamable HTTP servers.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use super::*;

const STREAM: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-type: Text/Event-Stream; charset=utf-8\r\nconnection: close\r\n\r\n";

fn respond(call: &Exchange, status: u16, headers: &str) -> Reply {
    call.write(format!("HTTP/1.1 {status} -\r\n{headers}connection: close\r\ncontent-length: 0\r\n\r\n").as_bytes());
    Reply::Nothing
}

#[test]
fn a_large_list_in_small_pieces_is_used_while_its_stream_stays_open() {
    let done = Latch::default();
    let open_until = done.clone();
    let mock = Mock::http(Era::Legacy).on("tools/list", move |list| {
        let mut tool = read_tool("wordy");
        tool["description"] = json!("é".repeat(100_000));
        let message = json!({ "jsonrpc": "2.0", "id": list.seen.message["id"], "result": { "tools": [tool] } });
        list.write(STREAM);
        for piece in format!(": hello\r\n\r\ndata: {message}\r\n\r\n").as_bytes().chunks(333) {
            list.write(piece);
        }
        open_until.wait();
        Reply::Nothing
    });
    let response = serve(&mock, "").client(Era::Modern, "mock").request("tools/list", json!({}));
    done.open();
    assert_eq!(response["result"]["tools"][0]["description"], "é".repeat(100_000));
}

#[test]
fn a_forgotten_session_is_made_anew_and_no_call_runs_twice() {
    let mock = Mock::http(Era::Legacy);
    let gateway = serve(&mock, "");
    for tool in ["echo", "save"] {
        mock.forget_sessions();
        assert_eq!(gateway.call("mock", tool, json!({})).status, 200);
        assert_eq!(calls_of(&mock, tool).len(), 1);
    }
    assert_eq!(mock.seen("initialize").len(), 3);
}

#[test]
fn a_write_is_sent_once_whatever_comes_back() {
    let mock = Mock::http(Era::Legacy).tool(write_tool("save"), |call| match call.arguments()["status"].as_u64() {
        Some(status) => respond(call, status as u16, "retry-after: 0\r\n"),
        None => Reply::Die,
    });
    let gateway = serve(&mock, "");
    let statuses = [None, Some(202), Some(401), Some(404), Some(429), Some(500), Some(503)];
    for (earlier, status) in statuses.into_iter().enumerate() {
        let answer = gateway.call("mock", "save", json!({ "status": status }));
        assert_eq!((answer.status, answer.json["code"].as_str()), (502, Some("upstream_failed")), "{status:?}");
        assert_eq!(calls_of(&mock, "save").len(), earlier + 1, "{status:?}");
    }
}

#[test]
fn redirects_are_followed_within_the_origin_only() {
    let elsewhere = Mock::http(Era::Modern);
    let (away, visits) = (format!("location: {}\r\n", elsewhere.url()), AtomicUsize::new(0));
    let mock = Mock::http(Era::Modern)
        .tool(read_tool("slash"), move |call| match visits.fetch_add(1, Ordering::SeqCst) {
            0 => respond(call, 307, "location: /mcp/\r\n"),
            _ => text(call.seen.headers["authorization"].len().to_string()),
        })
        .tool(read_tool("away"), move |call| respond(call, 307, &away))
        .tool(read_tool("circle"), |call| respond(call, 308, "location: /mcp\r\n"));
    let gateway = serve(&mock, "headers: { Authorization: Bearer server-token }");
    let client = gateway.client(Era::Modern, "mock");
    assert_eq!(text_of(&client.call("slash", json!({}))), "19");
    assert_fails(&client.call("away", json!({})), "upstream_failed", "within one origin");
    assert_fails(&client.call("circle", json!({})), "upstream_failed", "308");
    assert!(elsewhere.seen("tools/call").is_empty());
}

#[test]
fn a_stream_that_is_cut_is_resumed_and_the_call_is_not_repeated() {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};

    let mock = Mock::http(Era::Legacy).tool(write_tool("save"), |call| {
        call.write(STREAM);
        call.write(format!("id: call-{}\nretry: 10\ndata:\n\ndata: {{\"half", call.seen.message["id"]).as_bytes());
        Reply::Nothing
    });
    // The mock cannot resume, so a relay in front of it answers those requests.
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let (front, back) = (relay.local_addr().unwrap(), mock.url().split('/').nth(2).unwrap().to_owned());
    std::thread::spawn(move || {
        for mut socket in relay.incoming().map_while(Result::ok) {
            let mut reader = BufReader::new(socket.try_clone().unwrap());
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            if let Some(id) = head.iter().find_map(|line| line.strip_prefix("last-event-id: call-")) {
                let answer = format!(r#"data: {{"jsonrpc":"2.0","id":{id},"result":{{"content":[],"resumed":true}}}}"#);
                socket.write_all(&[STREAM, answer.as_bytes(), b"\n\n"].concat()).unwrap();
                continue;
            }
            let mut server = TcpStream::connect(&back).unwrap();
            server.write_all(format!("{}\r\n\r\n", head.join("\r\n")).as_bytes()).unwrap();
            let mut from_server = BufReader::new(server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut reader, &mut server));
            std::thread::spawn(move || {
                // One request for each connection, so that the relay sees every head.
                let mut status = String::new();
                let _ = from_server.read_line(&mut status);
                let _ = socket.write_all(format!("{status}connection: close\r\n").as_bytes());
                let _ = std::io::copy(&mut from_server, &mut socket);
                socket.shutdown(Shutdown::Both)
            });
        }
    });
    let config = format!("allow_writes: true\nservers: {{ mock: {{ url: 'http://{front}/mcp' }} }}");
    let answer = Gateway::start(&config, PERMIT_ALL).call("mock", "save", json!({}));
    assert_eq!(answer.json["result"]["resumed"], true, "{answer:?}");
    assert_eq!(calls_of(&mock, "save").len(), 1);
}

#[test]
fn headers_mirror_the_body_for_callers_that_send_none() {
    let mirrored = |name: &str, kind: &str| {
        let mut tool = read_tool(name);
        tool["inputSchema"]["properties"]["region"] = json!({ "type": kind, "x-mcp-header": "Region" });
        tool
    };
    let mock = Mock::http(Era::Modern)
        .tool(mirrored("placed", "string"), |_| text("ok"))
        .tool(mirrored("invalid", "number"), |_| text("ok"));
    let gateway = serve(&mock, "");
    let client = gateway.client(Era::Legacy, "mock");
    assert!(!client.tool_names().contains(&"invalid".to_owned()));
    client.call("placed", json!({ "region": "é" }));
    let headers = mock.wait_for("tools/call").headers;
    let sent = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"].map(|name| &headers[name]);
    assert_eq!(sent, ["2026-07-28", "tools/call", "placed", "=?base64?w6k=?="]);
}

#[test]
fn only_named_headers_pass_and_never_a_credential() {
    let mock = Mock::http(Era::Modern);
    let gateway =
        serve_two_agents(&mock, "headers: { X-Fixed: ours }, forward_headers: [X-Tenant, X-Fixed, X-Api-Key]");
    let client = able_client(&gateway, Era::Modern).key(ALICE).header("x-api-key", ALICE).header("cookie", "a=b");
    client.header("x-tenant", "blue").header("x-fixed", "theirs").header("x-other", "1").call("echo", json!({}));
    let seen = mock.wait_for("tools/call");
    assert_eq!([&seen.headers["x-tenant"], &seen.headers["x-fixed"]], ["blue", "ours"]);
    for name in ["authorization", "cookie", "x-api-key", "x-other"] {
        assert!(!seen.headers.contains_key(name), "{name}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused_with_their_cause() {
    for (settings, cause) in [
        ("url: 'http://127.0.0.1:1', forward_headers: [AUTHORIZATION]", "caller's credential"),
        ("url: 'http://127.0.0.1:1', forward_headers: [Cookie]", "caller's credential"),
        ("url: 'http://127.0.0.1:1', forward_headers: [Mcp-Session-Id]", "part of the protocol"),
        ("url: 'http://127.0.0.1:1', oauth: { scopes: [a] }", "needs `auth: oauth`"),
        ("url: 'http://127.0.0.1:1', auth: oauth, oauth: { grant: client_credentials }", "needs `client_id`"),
        ("url: 'http://127.0.0.1:1', auth: oauth, oauth: { client_id: a, client_secret: b }", "needs `issuer`"),
        ("url: 'http://127.0.0.1:1', auth: oauth, ca: toolgate.yaml", "holds no PEM certificate"),
        ("url: 'http://127.0.0.1:1', auth: oauth, oauth: { grant: token_exchange }", "needs `client_id`"),
        ("url: 'http://127.0.0.1:1', auth: oauth, oauth: { audience: a }", "only for `grant: token_exchange`"),
        ("url: 'ftp://127.0.0.1:1', auth: oauth", "must start with http"),
        ("url: 'http://127.0.0.1:1'", "does not have `auth: oauth`"),
        ("command: sh, ca: a.pem", "go with `url`"),
        ("command: sh, max_instances: 0", "nonzero"),
    ] {
        let output = Project::new(&format!("servers:\n  a: {{ {settings} }}"), PERMIT_ALL).run(&["login", "a"]);
        assert!(output.code == 2 && output.stderr.contains(cause), "{settings}: {output:?}");
    }
}

#[test]
fn secrets_in_the_address_and_headers_are_in_no_error_or_log() {
    let mock = Mock::http(Era::Modern)
        .tool(read_tool("die"), |_| Reply::Die)
        .tool(read_tool("tell"), |call| text(format!("{:?}", call.seen.headers)));
    let url = mock.url().replace("//", "//user:hunter2-password@") + "?tenant=unmarked-query-value";
    let config = format!("servers: {{ mock: {{ url: '{url}', headers: {{ X-Token: header-token-value }} }} }}");
    let mut gateway = Project::new(&config, PERMIT_ALL).env("TOOLGATE_LOG", "trace").serve();
    let answer = gateway.call("mock", "die", json!({}));
    assert_eq!(answer.status, 502);
    assert_eq!(mock.wait_for("tools/call").headers["authorization"], "Basic dXNlcjpodW50ZXIyLXBhc3N3b3Jk");
    let told = gateway.call("mock", "tell", json!({})).text;
    gateway.terminate();
    let said = format!("{told} {} {} {:?}", answer.text, gateway.stderr(), gateway.records());
    for secret in ["hunter2", "dXNlcjpodW50", "unmarked-query-value", "header-token-value"] {
        assert!(!said.contains(secret), "{secret}");
    }
}

#[test]
fn a_session_is_ended_when_the_gateway_stops() {
    let mock = Mock::http(Era::Legacy);
    let mut gateway = serve(&mock, "");
    assert_eq!(mock.links(), 1);
    gateway.terminate();
    assert_eq!(mock.links(), 0);
}

#[test]
#[ignore = "takes 65 s, so only .ci/run runs it"]
fn a_tool_may_be_silent_for_over_a_minute() {
    std::thread::scope(|scope| {
        for (.., mock) in each_server() {
            scope.spawn(move || {
                mock.tool(read_tool("silent"), |_| {
                    std::thread::sleep(Duration::from_secs(65));
                    text("at last")
                });
                assert_eq!(serve(&mock, "").call("mock", "silent", json!({})).status, 200);
            });
        }
    });
}
