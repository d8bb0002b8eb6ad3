//! More requests, bytes and connections than there is room for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::*;

fn gateway(limits: &str, mock: &Mock) -> Gateway {
    Gateway::start(&format!("limits: {{ {limits} }}\n{KEYS}{}", mock.config()), PERMIT_ALL)
}

fn client(gateway: &Gateway, era: Era, key: &str) -> Client {
    Client::new(&gateway.mcp_url("mock"), era).key(key).connect()
}

fn connect(gateway: &Gateway) -> TcpStream {
    let socket = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket
}

/// A connection on which the head of a call was sent, and no more.
fn begin_call(gateway: &Gateway, key: &str, length: &str) -> TcpStream {
    let mut socket = connect(gateway);
    write!(socket, "POST /v1/call HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n{length}\r\n\r\n")
        .unwrap();
    socket
}

fn head_of_answer(socket: &mut TcpStream) -> String {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        socket.read_exact(&mut byte).unwrap();
        head.push(byte[0].into());
    }
    head
}

fn is_closed(socket: &mut TcpStream) -> bool {
    socket.set_nonblocking(true).unwrap();
    !matches!(socket.read(&mut [0]), Err(error) if error.kind() == std::io::ErrorKind::WouldBlock)
}

fn echo(gateway: &Gateway, key: &str) -> Response {
    gateway.call_as(key, "mock", "echo", json!({}))
}

#[test]
fn an_agent_with_its_share_is_told_to_retry_while_another_is_served() {
    let mock = Mock::http(Era::Modern);
    let (latch, gateway) = (with_slow_tool(&mock), gateway("requests: 8", &mock));
    let one = client(&gateway, Era::Modern, KEY_ONE);
    let mut running: Vec<_> = (0..4).map(|_| one.start("tools/call", with_progress("slow"))).collect();
    assert!(running.iter().all(|call| call.status == 200));

    let head = head_of_answer(&mut begin_call(&gateway, KEY_ONE, "content-length: 2"));
    assert!(head.starts_with("HTTP/1.1 429") && head.contains("retry-after: 1\r\n"), "{head}");
    let refused = Response::of(one.post(&one.message("tools/call", with_progress("echo"))));
    assert!(refused.status == 429 && refused.text.contains("`limits.requests`"), "{}", refused.text);
    assert_eq!(echo(&gateway, KEY_TWO).status, 200);
    assert_eq!(mock.seen("tools/call").len(), 5);

    latch.open();
    running.iter_mut().for_each(|call| assert_eq!(text_of(&call.response()), "done"));
    wait_until("room", || echo(&gateway, KEY_ONE).status == 200);
}

#[test]
fn a_legacy_call_keeps_its_place_after_its_client_has_left() {
    let mock = Mock::http(Era::Modern);
    let (latch, gateway) = (with_slow_tool(&mock), gateway("requests: 4", &mock));
    let one = client(&gateway, Era::Legacy, KEY_ONE);
    for _ in 0..2 {
        assert_eq!(one.start("tools/call", with_progress("slow")).status, 200);
    }
    assert_eq!((echo(&gateway, KEY_TWO).status, echo(&gateway, KEY_ONE).status), (200, 429));
    latch.open();
    wait_until("room", || echo(&gateway, KEY_ONE).status == 200);
}

#[test]
fn open_streams_take_no_room_from_calls_and_have_a_share_of_their_own() {
    for era in [Era::Modern, Era::Legacy] {
        let gateway = gateway("requests: 4, connections: 16", &Mock::http(Era::Modern));
        let clients: Vec<_> = (0..7).map(|_| client(&gateway, era, KEY_ONE)).collect();
        let _streams: Vec<_> = clients[..6].iter().map(|client| client.listen(&[])).collect();
        let last = &clients[6];
        let one_more = match era {
            Era::Modern => last.post(&last.message("subscriptions/listen", json!({ "notifications": {} }))),
            Era::Legacy => last.http(reqwest::Method::GET),
        };
        assert_eq!(Response::of(one_more).status, 429);
        assert_eq!(echo(&gateway, KEY_ONE).status, 200);
    }
}

#[test]
fn bodies_that_come_slowly_hold_only_their_own_agent_up() {
    let gateway = gateway("body: 1kB", &Mock::http(Era::Modern));
    let _slow: Vec<_> = (0..20).map(|_| begin_call(&gateway, KEY_ONE, "content-length: 1000")).collect();
    wait_until("the share to be used", || echo(&gateway, KEY_ONE).text.contains("`limits.body`"));
    let mut chunked = begin_call(&gateway, KEY_ONE, "transfer-encoding: chunked");
    chunked.write_all(b"1\r\n{\r\n").unwrap();
    let head = head_of_answer(&mut chunked);
    assert!(head.starts_with("HTTP/1.1 429") && head.contains("connection: close"), "{head}");
    assert_eq!(echo(&gateway, KEY_TWO).status, 200);
}

#[test]
fn silent_connections_give_way_and_an_agent_keeps_its_own() {
    let gateway = gateway("connections: 8", &Mock::http(Era::Modern));
    let mut own = begin_call(&gateway, KEY_ONE, "content-length: 0");
    assert!(head_of_answer(&mut own).starts_with("HTTP/1.1 400"));
    assert!(own.read(&mut [0; 1024]).unwrap() > 0);
    let mut silent: Vec<_> = (0..40).map(|_| connect(&gateway)).collect();
    silent.iter_mut().step_by(2).for_each(|socket| drop(socket.write_all(b"POST /v1/call HTTP/1.1\r\nho")));

    assert!(head_of_answer(&mut begin_call(&gateway, KEY_TWO, "content-length: 0")).starts_with("HTTP/1.1 400"));
    wait_until("the oldest to be closed", || silent[..32].iter_mut().all(is_closed));
    assert!(!is_closed(&mut own));
}

#[test]
fn with_every_connection_in_use_a_new_one_is_told_to_retry() {
    let mock = Mock::http(Era::Modern);
    let (latch, gateway) = (with_slow_tool(&mock), gateway("connections: 1", &mock));
    let one = Client::new(&gateway.mcp_url("mock"), Era::Modern).key(KEY_ONE);
    let mut running = one.start("tools/call", with_progress("slow"));
    let head = head_of_answer(&mut begin_call(&gateway, KEY_TWO, "content-length: 0"));
    assert!(head.starts_with("HTTP/1.1 503") && head.contains("retry-after: 1\r\n"), "{head}");
    latch.open();
    assert_eq!(text_of(&running.response()), "done");
}

#[test]
fn one_agent_cannot_fill_connections_that_are_fewer_than_the_requests() {
    let mock = Mock::http(Era::Modern);
    let (latch, gateway) = (with_slow_tool(&mock), gateway("connections: 16", &mock));
    let one = client(&gateway, Era::Modern, KEY_ONE);
    let _streams: Vec<_> = (0..4).map(|_| one.listen(&[])).collect();
    let running: Vec<_> = (0..4).map(|_| one.start("tools/call", with_progress("slow"))).collect();
    assert!(running.iter().all(|call| call.status == 200));
    assert_eq!((echo(&gateway, KEY_ONE).status, echo(&gateway, KEY_TWO).status), (429, 200));
    latch.open();
}

#[test]
fn an_answer_keeps_its_place_until_it_is_read() {
    // More than the sockets' buffers take.
    let large = || "x ".repeat(6 << 20);
    let mock = Mock::http(Era::Modern);
    mock.tool(read_tool("result"), move |_| text(large()));
    mock.tool(read_tool("fault"), move |_| Reply::Error(-32000, large().leak()));
    let gateway = gateway("requests: 2", &mock);
    for (tool, status) in [("result", "HTTP/1.1 200"), ("fault", "HTTP/1.1 502")] {
        let body = json!({ "server": "mock", "tool": tool }).to_string();
        let mut unread = begin_call(&gateway, KEY_ONE, &format!("content-length: {}", body.len()));
        unread.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        unread.write_all(body.as_bytes()).unwrap();
        assert!(head_of_answer(&mut unread).starts_with(status));
        assert_eq!((echo(&gateway, KEY_TWO).status, echo(&gateway, KEY_ONE).status), (200, 429), "{tool}");
        unread.read_exact(&mut vec![0; large().len()]).unwrap();
        wait_until("room", || echo(&gateway, KEY_ONE).status == 200);
    }
}

/// Arguments of `count` values and a few more.
fn tiny_values(count: usize) -> Value {
    json!({ "rows": vec![0; count] })
}

#[test]
fn a_body_of_too_many_values_is_refused_on_every_route() {
    let mock = Mock::http(Era::Modern);
    let gateway = gateway("", &mock);
    let body = format!(r#"{{"server":"mock","tool":"echo","arguments":{{"rows":[{}1]}}}}"#, "[[1]],".repeat(170_000));
    for path in ["/v1/call", "/mcp", "/access/v1/evaluation", "/v1/hook", "/v1/outcome"] {
        let refused = gateway.post(path, Some(KEY_ONE), body.clone());
        assert!(refused.status == 413 && refused.text.contains("more than 500000 JSON values"), "{path}: {refused:?}");
    }
    let text = json!({ "text": "1,[".repeat(600_000) });
    assert_eq!(gateway.call_as(KEY_ONE, "mock", "echo", text).status, 200);
    assert_eq!(gateway.call_as(KEY_ONE, "mock", "echo", tiny_values(100_000)).status, 200);
}

#[test]
fn one_agents_values_in_flight_leave_room_for_anothers() {
    let mock = Mock::http(Era::Modern);
    let latch = with_slow_tool(&mock);
    let gateway = gateway("values: 40000", &mock);
    let greedy = client(&gateway, Era::Modern, KEY_ONE);
    let slow = json!({ "name": "slow", "arguments": tiny_values(39_900), "_meta": { "progressToken": 7 } });
    let calls: Vec<_> = (0..6).map(|_| greedy.start("tools/call", slow.clone())).collect();
    assert_eq!(calls.iter().map(|call| call.status).collect::<Vec<_>>(), [200, 200, 200, 200, 200, 429]);
    assert_eq!(gateway.call_as(KEY_TWO, "mock", "echo", tiny_values(39_900)).status, 200);
    latch.open();
}
