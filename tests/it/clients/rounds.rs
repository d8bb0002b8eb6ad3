//! Multi-round requests from modern clients.

use super::*;

/// Calls `ask`, and gives the params of the round that answers it.
fn first_round(client: &Client, arguments: Value) -> Value {
    let result = &client.call("ask", arguments.clone())["result"];
    assert_eq!(result["resultType"], "input_required", "{result}");
    let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let responses = json!({ key: { "action": "accept" } });
    json!({ "name": "ask", "arguments": arguments, "requestState": result["requestState"], "inputResponses": responses })
}

const ACCEPTED: &str = r#"{"action":"accept"}"#;

#[test]
fn a_retry_is_judged_as_a_continuation_and_a_legacy_call_runs_once() {
    for (server, calls_seen) in [(Era::Legacy, 1), (Era::Modern, 2)] {
        let mock = with_question(Mock::http(server));
        let gateway = front(&mock);
        let client = able(&gateway, Era::Modern);
        let mut retry = first_round(&client, json!({ "a": 1, "b": 2 }));
        retry["arguments"] = json!({ "b": 2, "a": 1 });
        assert_eq!(text_of(&client.request("tools/call", retry)), ACCEPTED);
        assert_eq!(mock.seen("tools/call").len(), calls_seen);
        let records = gateway.records_after(2, "executed");
        let requested: Vec<_> = records.iter().filter(|record| record["event"] == "requested").collect();
        assert_eq!(requested[1]["continues"], requested[0]["call"]);
    }
}

#[test]
fn state_cannot_be_altered_borrowed_or_used_twice() {
    for server in Era::BOTH {
        let gateway = Gateway::start(&format!("{KEYS}{}", with_question(Mock::http(server)).config()), PERMIT_ALL);
        let [owner, other] = [KEY_ONE, KEY_TWO].map(|key| able(&gateway, Era::Modern).key(key));
        let retry = first_round(&owner, json!({}));
        let state = retry["requestState"].as_str().unwrap();
        for forged in [json!(format!("{state}x")), json!(format!("{state}.x")), json!("mock state"), json!(7)] {
            let mut altered = retry.clone();
            altered["requestState"] = forged;
            assert_eq!(owner.request("tools/call", altered)["error"]["code"], -32602);
        }
        assert_eq!(other.request("tools/call", retry.clone())["error"]["code"], -32602);
        assert_eq!(text_of(&owner.request("tools/call", retry.clone())), ACCEPTED);
        assert_eq!(owner.request("tools/call", retry)["error"]["code"], -32602);
    }
}

#[test]
fn a_retry_with_other_arguments_is_a_new_call_without_the_answers() {
    for server in Era::BOTH {
        let forbid = r#"forbid (principal, action == Action::"mock/ask", resource)
            when { context.input has text && context.input.text == "bad" };"#;
        let gateway = Gateway::start(&with_question(Mock::http(server)).config(), &format!("{PERMIT_ALL}\n{forbid}"));
        let client = able(&gateway, Era::Modern);
        let retry_with = |text: &str| {
            let mut retry = first_round(&client, json!({ "text": "good" }));
            retry["arguments"]["text"] = json!(text);
            client.request("tools/call", retry)
        };
        assert_eq!(code_of(&retry_with("bad")), "forbidden");
        assert_eq!(retry_with("other")["result"]["resultType"], "input_required");
        assert!(gateway.records_after(4, "requested").iter().all(|record| record["continues"].is_null()));
    }
}

#[test]
fn a_rule_that_came_between_the_rounds_cancels_the_parked_call() {
    let mock = with_question(Mock::http(Era::Legacy));
    let gateway = front(&mock);
    let client = able(&gateway, Era::Modern);
    let retry = first_round(&client, json!({}));
    gateway.write("policies/main.cedar", "");
    wait_until("the reload", || client.tool_names().is_empty());
    assert_eq!(code_of(&client.request("tools/call", retry)), "no_permit");
    mock.wait_for("notifications/cancelled");
    assert!(mock.seen("").iter().all(|answer| !answer.text.contains("accept")));
}

#[test]
fn a_parked_call_asks_again_and_speaks_to_the_latest_round() {
    let mock = Mock::stdio(Era::Legacy).tool(read_tool("ask"), |call| {
        call.ask("elicitation/create", json!({ "message": "First?" }), |_| {
            call.progress(1);
            call.ask("sampling/createMessage", json!({ "messages": [] }), |answer| text(answer.to_string()))
        })
    });
    let gateway = front(&mock);
    let client = able(&gateway, Era::Modern);
    let mut params = with_progress("ask");
    let first = client.request("tools/call", params.clone())["result"].take();
    params["requestState"] = first["requestState"].clone();
    let unanswered = client.request("tools/call", params.clone())["result"].take();
    assert_eq!(unanswered["inputRequests"], first["inputRequests"]);

    params["requestState"] = unanswered["requestState"].clone();
    params["inputResponses"] = json!({ "input-1": { "action": "accept" } });
    params["_meta"]["progressToken"] = json!("later");
    let mut stream = client.start("tools/call", params.clone());
    assert_eq!(stream.next().unwrap()["params"]["progressToken"], "later");
    let second = stream.response()["result"].take();
    assert_eq!(second["inputRequests"]["input-2"]["method"], "sampling/createMessage");

    params["requestState"] = second["requestState"].clone();
    params["inputResponses"] = json!({ "input-2": { "model": "m" } });
    assert_eq!(text_of(&client.request("tools/call", params)), r#"{"model":"m"}"#);
}

#[test]
fn a_parked_call_still_times_out() {
    let mock = with_question(Mock::http(Era::Legacy));
    let gateway = Gateway::start(&format!("servers:\n  mock: {{ {}, timeout: 3s }}", mock.reach()), PERMIT_ALL);
    let client = able(&gateway, Era::Modern);
    let retry = first_round(&client, json!({}));
    assert_eq!(outcomes(&gateway, 1), ["timeout"]);
    assert_eq!(code_of(&client.request("tools/call", retry)), "upstream_timeout");
}

#[test]
fn roots_reach_a_server_of_the_callers_own() {
    for (server, client) in Era::BOTH.into_iter().flat_map(|server| Era::BOTH.map(|client| (server, client))) {
        let mock = Mock::stdio(server)
            .tool(read_tool("where"), |call| call.ask("roots/list", json!({}), |answer| text(answer.to_string())));
        let gateway =
            Gateway::start(&format!("servers:\n  mock: {{ {}, isolation: agent }}", mock.reach()), PERMIT_ALL);
        let roots = json!({ "roots": [{ "uri": "file:///project" }] });
        let client = able(&gateway, client).connect();
        let response = client.request_answering("tools/call", json!({ "name": "where" }), |_| roots.clone());
        assert_eq!(text_of(&response), roots.to_string());
    }
}

#[test]
fn a_legacy_servers_demand_for_a_visit_becomes_a_round() {
    let mock = Mock::stdio(Era::Legacy).tool(read_tool("ask"), |call| {
        let visit = json!({ "mode": "url", "url": "https://id.example", "message": "Sign in", "elicitationId": "e" });
        let error = json!({ "code": -32042, "message": "Sign in first", "data": { "elicitations": [visit] } });
        call.write(
            format!("{}\n", json!({ "jsonrpc": "2.0", "id": call.seen.message["id"], "error": error })).as_bytes(),
        );
        Reply::Nothing
    });
    let gateway = front(&mock);
    assert_eq!(gateway.client(Era::Legacy, "mock").call("ask", json!({}))["error"]["code"], -32042);
    assert_eq!(gateway.client(Era::Modern, "mock").call("ask", json!({}))["error"]["code"], -32021);

    let client = gateway.client(Era::Modern, "mock").capabilities(json!({ "elicitation": { "url": {} } }));
    let response = client.request_answering("tools/call", json!({ "name": "ask" }), |question| {
        assert_eq!(question["params"], json!({ "mode": "url", "url": "https://id.example", "message": "Sign in" }));
        mock.tool(read_tool("ask"), |_| text("signed in"));
        json!({ "action": "accept" })
    });
    assert_eq!(text_of(&response), "signed in");
}

#[test]
fn every_round_of_an_announced_call_is_in_the_hook_s_run_and_under_its_approval() {
    for server in Era::BOTH {
        let agents = "agents: { coder: { key: key-of-coder, names_runs: true } }";
        let policy = format!("{PERMIT_ALL} forbid (principal, action, resource) unless {{ context.approved }};");
        let gateway = Gateway::start(&format!("{agents}\n{}", with_question(Mock::http(server)).config()), &policy);
        let event =
            json!({ "phase": "before", "session": "session", "id": "1", "mcp": true, "server": "mock", "tool": "ask" });
        let announce = || gateway.post("/v1/hook", Some("key-of-coder"), event.to_string()).json;
        gateway.run(&["approvals", "approve", announce()["context"]["approval"].as_str().unwrap()]);
        assert_eq!(announce()["decision"], true);

        let client = able(&gateway, Era::Modern).key("key-of-coder");
        assert_eq!(text_of(&client.request("tools/call", first_round(&client, json!({})))), ACCEPTED);
        assert!(gateway.records_after(2, "executed").iter().all(|record| record["run"] == "session"));
    }
}
