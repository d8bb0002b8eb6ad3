use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn request(gateway: &Gateway, agent: &str, key: &str, arguments: Value) -> reqwest::blocking::RequestBuilder {
    let request = http().post(format!("{}/v1/call", gateway.url)).bearer_auth(format!("key-of-{agent}"));
    request.header("Idempotency-Key", key).json(&json!({ "server": "mock", "tool": "save", "arguments": arguments }))
}

fn keyed(gateway: &Gateway, agent: &str, key: &str) -> Response {
    Response::of(request(gateway, agent, key, note()))
}

#[test]
fn a_key_acts_once_for_its_own_caller_and_arguments_also_after_a_crash() {
    let shelf = Shelf::new(Value::Null);
    let mut gateway = shelf.start("", "", PERMIT_ALL);
    let first = keyed(&gateway, "bot", "k");
    gateway.kill();
    gateway.restart();
    let again = keyed(&gateway, "bot", "\"k\"");
    assert_eq!((&again.json["repeat_of"], text_of(&again.json)), (&first.json["call"], text_of(&first.json)));
    let client = Client::new(&gateway.mcp_url("mock"), Era::Legacy).key("key-of-bot").connect();
    let params = json!({ "name": "save", "arguments": note(), "_meta": { "toolgate/idempotency-key": "k" } });
    assert_eq!(client.request("tools/call", params)["result"]["_meta"]["toolgate/repeat_of"], first.json["call"]);

    let misused = Response::of(request(&gateway, "bot", "k", json!({ "path": "b" })));
    assert_eq!((misused.status, misused.outcome().as_str()), (422, "idempotency_conflict"));
    assert_eq!(keyed(&gateway, "bot", &"k".repeat(256)).outcome(), "invalid_arguments");
    assert_eq!(shelf.calls("save"), 1);
    assert!(keyed(&gateway, "other", "k").json["repeat_of"].is_null());
    assert_eq!((keyed(&gateway, "bot", "l").status, save(&gateway).status, shelf.calls("save")), (200, 200, 4));
    gateway.terminate();
    assert_eq!(gateway.records().iter().filter(|record| record["outcome"] == "repeated").count(), 2);
}

#[test]
fn concurrent_duplicates_act_once_and_all_get_its_answer() {
    let shelf = Shelf::new(Value::Null);
    let gateway = shelf.start("", "", PERMIT_ALL);
    let answers: Vec<_> = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..24).map(|_| scope.spawn(|| keyed(&gateway, "bot", "k"))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert!(answers.iter().all(|answer| text_of(&answer.json) == r#"{"number":1}"#));
    assert_eq!(
        (answers.iter().filter(|answer| answer.json["repeat_of"].is_null()).count(), shelf.calls("save")),
        (1, 1)
    );
}

#[test]
fn an_argument_or_a_window_serves_as_the_key_until_it_expires() {
    let shelf = Shelf::new(Value::Null);
    let gateway = shelf.start("idempotency: { argument: id, window: 1h, keep: 1s }", "", PERMIT_ALL);
    let is_repeat = |arguments| gateway.call_as("key-of-bot", "mock", "save", arguments).json["repeat_of"].is_string();
    let calls = [json!({ "a": 1, "b": 2 }), json!({ "b": 2.0, "a": 1 }), json!({ "a": 2 }), json!({ "id": 7 })];
    assert_eq!(calls.map(is_repeat), [false, true, false, false]);
    wait_until("the key to expire", || !is_repeat(json!({ "id": 7 })));
    assert_eq!(shelf.calls("save"), 4);
}

#[test]
fn after_a_crash_a_timeout_or_a_cancellation_the_outcome_is_unknown() {
    let shelf = Shelf::new(Value::Null);
    shelf.mock.tool(write_tool("save"), Exchange::until_cancelled);
    let mut gateway = shelf.start("", "", PERMIT_ALL);
    let assert_unknown = |gateway: &Gateway, key: &str, cause: &str| {
        let again = keyed(gateway, "bot", key);
        assert!(again.status == 409 && again.outcome() == "outcome_unknown" && again.text.contains(cause), "{again:?}");
    };
    let send = |gateway: &Gateway, key: &str, count: usize| {
        let request = request(gateway, "bot", key, note());
        let sending = std::thread::spawn(move || drop(request.send()));
        wait_until("the write to arrive", || shelf.calls("save") == count);
        sending
    };
    let sending = send(&gateway, "cancelled", 1);
    gateway.run(&["stop"]);
    sending.join().unwrap();
    gateway.run(&["resume"]);
    assert_unknown(&gateway, "cancelled", "cancelled");

    // A replica takes a call for lost only once its time is up.
    gateway.write_config(&shelf.config("", "").replace("tools:", "timeout: 5s, tools:"));
    gateway.restart();
    let sending = send(&gateway, "crashed", 2);
    gateway.kill();
    sending.join().unwrap();
    gateway.restart();
    assert_unknown(&gateway, "crashed", "the gateway ended");
    assert_eq!(keyed(&gateway, "bot", "slow").outcome(), "upstream_timeout");
    assert_unknown(&gateway, "slow", "in time");
    assert_eq!(shelf.calls("save"), 3);
}

#[test]
fn a_repeat_spends_nothing_and_reads_nothing_but_stops_and_rules_still_hold() {
    let shelf = Shelf::new(json!({ "used_by": [], "text": "new" }));
    let once = "forbid (principal, action == Action::\"mock/save\", resource) when { context.run.writes >= 1 };";
    let mut gateway = shelf.start(&format!("{PRECHECK}, {VERIFY}"), "", &format!("{UNUSED}{ASK}{once}"));
    approve(&gateway, &keyed(&gateway, "thrifty", "k").json["approval"]);
    assert_eq!(keyed(&gateway, "thrifty", "k").status, 200);
    shelf.answers(json!("it is gone"));
    let reads = shelf.calls("get");
    let again = keyed(&gateway, "thrifty", "k");
    assert_eq!((again.status, &again.json["verify"]["verdict"], shelf.calls("get")), (200, &json!("match"), reads));

    gateway.run(&["stop", "--writes"]);
    assert_eq!(keyed(&gateway, "thrifty", "k").outcome(), "stopped");
    gateway.run(&["resume"]);
    gateway.terminate();
    assert_eq!((replayed(&gateway), gateway.run(&["audit", "verify"]).code), ((0, 0), 0));
    gateway.write("policies/main.cedar", "");
    gateway.restart();
    let refused = keyed(&gateway, "thrifty", "k");
    assert_eq!((refused.outcome().as_str(), shelf.calls("save")), ("no_permit", 1));
    assert!(refused.json["repeat_of"] == again.json["repeat_of"] && refused.text.contains("went ahead"), "{refused:?}");
}

#[test]
fn a_repeat_is_answered_whatever_the_prechecks_values_are_named() {
    let shelf = Shelf::new(json!({ "used_by": [], "keys": ["never-stored"] }));
    let values = "secrets: { result: used_by, type: count }, credentials: { result: keys, type: strings }";
    let policy = UNUSED.replace("precheck.users", "precheck.secrets");
    let mut gateway = shelf.start(&format!("precheck: {{ call: get, values: {{ {values} }} }}"), "", &policy);
    let (first, again) = (keyed(&gateway, "bot", "k"), keyed(&gateway, "bot", "k"));
    assert_eq!((again.status, &again.json["repeat_of"]), (200, &first.json["call"]), "{again:?}");
    gateway.terminate();
    let stored = record(&gateway.records(), "permitted", "save")["precheck"].clone();
    assert_eq!((stored, replayed(&gateway)), (json!({ "secrets": 0, "credentials": "[redacted]" }), (0, 0)));
}

#[test]
fn a_stored_answer_is_redacted_and_bounded() {
    let (shelf, is_large) = (Shelf::new(Value::Null), Arc::new(AtomicBool::new(false)));
    let large = is_large.clone();
    shelf.mock.tool(write_tool("save"), move |_| match large.load(Ordering::SeqCst) {
        true => text("a".repeat(100_000)),
        false => text(json!({ "user": "ann", "password": "fresh-password" }).to_string()),
    });
    let mut gateway = shelf.start("", "", PERMIT_ALL);
    assert!(keyed(&gateway, "bot", "secret-key-text").text.contains("fresh-password"));
    assert_eq!(text_of(&keyed(&gateway, "bot", "secret-key-text").json), r#"{"user":"ann","password":"[redacted]"}"#);
    is_large.store(true, Ordering::SeqCst);
    keyed(&gateway, "bot", "large");
    assert!(text_of(&keyed(&gateway, "bot", "large").json).contains("succeeded"));
    gateway.terminate();
    assert_eq!(shelf.calls("save"), 2);
    let stored = gateway.stored_text();
    assert!(!stored.contains("fresh-password") && !stored.contains("secret-key-text"));
}

#[test]
fn a_write_that_asks_its_user_first_acts_once() {
    for era in Era::BOTH {
        let mock = Mock::http(era).tool(write_tool("save"), |call| {
            let question = json!({ "message": "Sure?", "requestedSchema": { "type": "object", "properties": {} } });
            call.ask("elicitation/create", question, |_| text("saved"))
        });
        let shelf = Shelf { mock, answer: Arc::default() };
        let gateway = shelf.start("idempotency: { window: 1h }", "", PERMIT_ALL);
        let client = Client::new(&gateway.mcp_url("mock"), Era::Modern).key("key-of-bot");
        let client = client.capabilities(json!({ "elicitation": { "form": {} } })).connect();
        let params = json!({ "name": "save", "arguments": note() });
        let first = client.request_answering("tools/call", params, |_| json!({ "action": "accept", "content": {} }));
        let rounds = shelf.calls("save");
        assert_eq!((text_of(&first), text_of(&client.call("save", note()))), ("saved", "saved"));
        assert_eq!(shelf.calls("save"), rounds);
    }
}

#[test]
fn log_only_mode_notes_a_repeat_and_makes_it() {
    let shelf = Shelf::new(Value::Null);
    let gateway = shelf.start("", "mode: log-only", PERMIT_ALL);
    let (first, again) = (keyed(&gateway, "bot", "k"), keyed(&gateway, "bot", "k"));
    assert_eq!(text_of(&again.json), r#"{"number":2}"#);
    assert_eq!(record(&gateway.records_after(2, "executed"), "permitted", "save")["repeat_of"], first.json["call"]);
    assert_eq!(Response::of(request(&gateway, "bot", "k", json!({}))).status, 200);
}
