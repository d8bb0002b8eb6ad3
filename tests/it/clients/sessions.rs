//! Legacy sessions.

use reqwest::Method;

use super::*;

fn ping(client: &Client) -> u16 {
    client.start("ping", json!({})).status
}

#[test]
fn each_revision_is_echoed_and_any_other_gets_the_newest_legacy_one() {
    let gateway = front(&Mock::http(Era::Modern));
    for (asked, given) in [
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
        ("2024-11-05", "2025-11-25"),
        ("2026-07-28", "2025-11-25"),
    ] {
        let client = Client::new(&gateway.mcp_url("mock"), Era::Legacy).revision(asked).connect();
        assert_eq!(client.hello["result"]["protocolVersion"], given);
        assert_eq!(text_of(&client.call("echo", json!({}))), "{}");
    }
}

#[test]
fn a_session_is_needed_and_belongs_to_one_principal_and_one_path() {
    let gateway = Gateway::start(&format!("{KEYS}{}", Mock::http(Era::Modern).config()), PERMIT_ALL);
    let new = |server, key| Client::new(&gateway.mcp_url(server), Era::Legacy).key(key);
    assert_eq!(ping(&new("mock", KEY_ONE)), 400);
    let owner = new("mock", KEY_ONE).connect();
    for mut other in [new("mock", KEY_TWO), new("", KEY_ONE)] {
        other.session.clone_from(&owner.session);
        assert_eq!(ping(&other), 404);
        assert_eq!([Method::GET, Method::DELETE].map(|method| Stream::of(other.http(method)).status), [404, 404]);
    }
    assert_eq!(ping(&owner), 200);
    assert_eq!(Response::of(owner.http(Method::DELETE)).status, 200);
    assert_eq!(ping(&owner), 404);
    assert_eq!(ping(&new("mock", KEY_ONE).connect().revision("1999-01-01")), 400);
}

#[test]
fn ending_a_session_cancels_its_calls_and_closes_its_streams() {
    let mock = Mock::stdio(Era::Legacy).tool(read_tool("hang"), |call| {
        call.progress(1);
        call.until_cancelled()
    });
    let gateway = front(&mock);
    let client = gateway.client(Era::Legacy, "mock");
    let (news, mut call) = (client.listen(&[]), client.start("tools/call", with_progress("hang")));
    call.expect("notifications/progress");
    Response::of(client.http(Method::DELETE));
    assert_eq!(call.next(), None);
    news.for_each(drop);
    mock.wait_for("CANCELLED");
}

#[test]
fn to_disconnect_is_not_to_cancel() {
    let mock = Mock::http(Era::Legacy);
    let latch = with_slow_tool(&mock);
    let gateway = front(&mock);
    let client = gateway.client(Era::Legacy, "mock");
    client.start("tools/call", with_progress("slow")).expect("notifications/progress");
    // This one is cut before any header has come.
    let quiet = client.post(&client.message("tools/call", json!({ "name": "slow" })));
    assert!(quiet.timeout(std::time::Duration::from_secs(2)).send().is_err());
    assert_eq!(ping(&client), 200);
    latch.open();
    assert_eq!(outcomes(&gateway, 2), ["ok", "ok"]);
}

#[test]
fn two_clients_with_the_same_request_id_see_only_their_own_messages() {
    let latch = Latch::default();
    let held = latch.clone();
    let mock = Mock::stdio(Era::Legacy).tool(read_tool("mine"), move |call| {
        let own = call.arguments()["own"].as_u64().unwrap();
        call.progress(own);
        held.wait();
        text(own.to_string())
    });
    let gateway = front(&mock);
    let clients = [Era::Legacy, Era::Legacy, Era::Modern].map(|era| gateway.client(era, "mock"));
    let mut streams = [0, 1, 2].map(|own| {
        let mut request = clients[own].message("tools/call", with_progress("mine"));
        (request["id"], request["params"]["arguments"]["own"]) = (json!(99), json!(own));
        let mut stream = clients[own].send(&request);
        assert_eq!(stream.next().unwrap()["params"]["progress"], own);
        stream
    });
    clients[0].notify("notifications/cancelled", json!({ "requestId": 99 }));
    assert_eq!(streams[0].next(), None);
    latch.open();
    for own in [1, 2] {
        assert_eq!(text_of(&streams[own].next().unwrap()), own.to_string());
    }
}

#[test]
fn only_the_session_that_was_asked_can_answer() {
    let gateway = front(&with_question(Mock::stdio(Era::Legacy)));
    let [asked, other] = [(); 2].map(|()| able(&gateway, Era::Legacy).connect());
    let mut stream = asked.start("tools/call", json!({ "name": "ask" }));
    let id = stream.expect("elicitation/create")["id"].clone();
    for (client, action) in [(&other, "accept"), (&asked, "decline")] {
        assert_eq!(client.send(&json!({ "jsonrpc": "2.0", "id": id, "result": { "action": action } })).status, 202);
    }
    assert_eq!(text_of(&stream.response()), r#"{"action":"decline"}"#);
}

#[test]
fn sessions_dropped_without_delete_leave_nothing_behind() {
    let mock = Mock::stdio(Era::Legacy);
    let server = format!("servers:\n  mock: {{ {}, isolation: session }}", mock.reach());
    let gateway = Gateway::start(&format!("limits: {{ session_idle: 3s }}\n{server}"), PERMIT_ALL);
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", gateway.pid())).map_or(0, Iterator::count);
    let (children, open) = (mock.links(), descriptors());
    let open_session = |index| {
        let client = gateway.client(Era::Legacy, "mock");
        let news = client.listen(&[]);
        if index % 40 == 0 {
            assert_eq!(text_of(&client.call("echo", json!({}))), "{}");
        }
        (client, news)
    };
    let (clients, streams): (Vec<_>, Vec<_>) = (0..200).map(open_session).unzip();
    assert_eq!(mock.links(), children + 5);
    drop(streams);
    wait_until("children and descriptors to go", || mock.links() <= children && descriptors() <= open + 2);
    // A ping would keep a session alive, and a request that is turned away does not.
    let has_ended = |client: &Client| Response::of(client.http(Method::POST).body("[]")).status == 404;
    wait_until("the sessions to end", || clients.iter().all(has_ended));
}

#[test]
fn at_the_limit_an_idle_session_of_the_greediest_agent_gives_way() {
    let config = format!("limits: {{ sessions: 3 }}\n{KEYS}{}", Mock::http(Era::Modern).config());
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let new = |key| Client::new(&gateway.mcp_url("mock"), Era::Legacy).key(key);
    let clients = [KEY_ONE, KEY_TWO, KEY_TWO, KEY_TWO].map(|key| new(key).connect());
    assert_eq!(clients.each_ref().map(ping), [200, 404, 200, 200]);
    let _busy = [0, 2, 3].map(|index| clients[index].listen(&[]));
    assert_eq!(new(KEY_ONE).start("initialize", json!({ "protocolVersion": "2025-11-25" })).status, 503);
}

#[test]
fn each_element_of_a_batch_is_judged() {
    let mock = Mock::http(Era::Modern);
    with_slow_tool(&mock).open();
    let gateway = front(&mock);
    let client = Client::new(&gateway.mcp_url("mock"), Era::Legacy).revision("2025-03-26").connect();
    let call =
        |id: u64, tool| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": with_progress(tool) });
    let unjudged = json!({ "jsonrpc": "2.0", "method": "tools/call", "params": { "name": "save" } });

    let batch = json!([call(1, "echo"), call(2, "save"), unjudged, { "id": 3 }]);
    let mut answers = Response::of(client.post(&batch)).json.as_array().unwrap().clone();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    assert_eq!((answers.len(), text_of(&answers[0]), code_of(&answers[1])), (3, "{}", "writes_off"));
    assert_eq!(answers[2]["error"]["code"], -32600);
    assert_eq!(mock.seen("tools/call").len(), 1);

    assert_eq!(client.send(&json!([call(4, "slow"), call(5, "echo")])).count(), 3);
    assert_eq!(client.send(&json!([unjudged])).status, 202);
    for refused in [json!([]), json!(vec![call(6, "echo"); 101])] {
        assert_eq!(client.send(&refused).status, 400);
    }
    for era in Era::BOTH {
        assert_eq!(gateway.client(era, "mock").send(&json!([call(7, "echo")])).status, 400);
    }
}

#[test]
fn changed_roots_are_told_to_the_sessions_own_child() {
    let mock = Mock::stdio(Era::Legacy);
    let gateway = Gateway::start(&format!("servers:\n  mock: {{ {}, isolation: session }}", mock.reach()), PERMIT_ALL);
    let capabilities = json!({ "roots": { "listChanged": true } });
    let client = Client::new(&gateway.mcp_url("mock"), Era::Legacy).capabilities(capabilities).connect();
    client.call("echo", json!({}));
    client.notify("notifications/roots/list_changed", json!({}));
    assert_eq!(mock.wait_for("notifications/roots/list_changed").link, mock.wait_for("tools/call").link);
}

#[test]
fn an_agent_that_keeps_every_session_busy_gives_way_to_another() {
    let config = format!("limits: {{ sessions: 3 }}\n{KEYS}{}", Mock::http(Era::Modern).config());
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let new = |key| Client::new(&gateway.mcp_url("mock"), Era::Legacy).key(key);
    let initialize = |key| new(key).start("initialize", json!({ "protocolVersion": "2025-11-25" })).status;
    let greedy = [KEY_TWO; 3].map(|key| new(key).connect());
    let _busy = greedy.each_ref().map(|client| client.listen(&[]));
    assert_eq!([initialize(KEY_ONE), initialize(KEY_TWO)], [200, 503]);
    assert_eq!(greedy.each_ref().map(ping), [404, 200, 200]);
}

#[test]
fn the_sessions_of_sub_agents_count_for_their_agent() {
    let config = format!("limits: {{ sessions: 3 }}\n{KEYS}{}", Mock::http(Era::Modern).config());
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let connect = |key: &str| Client::new(&gateway.mcp_url("mock"), Era::Legacy).key(key).connect();
    let modest = connect(KEY_ONE);
    for number in 0..5 {
        let child = gateway.post("/v1/agents", Some(KEY_TWO), json!({ "name": format!("child-{number}") }).to_string());
        connect(child.json["key"].as_str().unwrap());
    }
    assert_eq!(ping(&modest), 200);
}
