//! What goes to a server, or into a record, beside a call's params.

use super::samples::{aws, github};
use super::*;

fn with_headers(gateway: &Gateway, tool: &str, headers: &[(&str, &str)]) -> Response {
    let request = http().post(format!("{}/v1/call", gateway.url)).json(&json!({ "server": "mock", "tool": tool }));
    Response::of(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
}

/// Its `send` asks the user, and says whether the answer held a token.
fn asking(era: Era) -> Mock {
    Mock::http(era).tool(read_tool("send"), |call| {
        let question = json!({ "message": "Note?", "requestedSchema": { "type": "object", "properties": {} } });
        call.ask("elicitation/create", question, |answer| match answer["content"]["note"].as_str() {
            Some(note) => text(format!("got {} bytes", note.len())),
            None => text(answer.to_string()),
        })
    })
}

fn answer(gateway: &Gateway, era: Era, note: &str) -> String {
    let client = Client::new(&gateway.mcp_url("mock"), era);
    let client = client.capabilities(json!({ "elicitation": { "form": {} } })).connect();
    let accept = |_: &Value| json!({ "action": "accept", "content": { "note": note } });
    client.request_answering("tools/call", json!({ "name": "send" }), accept).to_string()
}

#[test]
fn an_answer_to_a_servers_question_is_judged_in_every_pair_of_eras() {
    for (server, client) in Era::BOTH.into_iter().flat_map(|server| Era::BOTH.map(|client| (server, client))) {
        let gateway = start(&asking(server), PLANTED, "allow_findings: [aws_access_key]", PERMIT_ALL);
        assert!(answer(&gateway, client, "hello").contains("got 5 bytes"));
        assert!(answer(&gateway, client, &aws()).contains("got 20 bytes"));
        let refused = answer(&gateway, client, &github());
        assert!(refused.contains("secret_found") && !refused.contains("got 40"), "{refused}");
        assert_eq!(recorded(&gateway, 1, "denied", "code"), json!(["secret_found"]));
        assert!(!answer(&gateway, client, CANARY).contains("got 22"));
        assert_eq!(say(&gateway, "echo", "hello").outcome(), "stopped");
    }
}

#[test]
fn log_only_mode_records_such_an_answer_and_passes_it_on() {
    let gateway = start(&asking(Era::Legacy), "mode: log-only", "", PERMIT_ALL);
    assert!(answer(&gateway, Era::Legacy, &github()).contains("got 40 bytes"));
    assert_eq!(recorded(&gateway, 1, "denied", "code"), json!(["secret_found"]));
}

#[test]
fn a_forwarded_header_is_part_of_its_call() {
    let (mock, token) = (server(), github());
    let gateway = start(&mock, PLANTED, "forward_headers: [X-Note], allow_findings: [aws_access_key]", PERMIT_ALL);
    assert_eq!(with_headers(&gateway, "send", &[("X-Note", "plain"), ("X-Note", &token)]).outcome(), "secret_found");
    assert!(mock.seen("tools/call").is_empty());
    assert_eq!(with_headers(&gateway, "send", &[("X-Note", &aws()), ("X-Other", &token)]).outcome(), "allow");
    assert_eq!(mock.seen("tools/call")[0].headers["x-note"], aws());
    assert_eq!(recorded(&gateway, 2, "requested", "findings"), json!([["github_token"], ["aws_access_key"]]));
    assert_eq!(with_headers(&gateway, "echo", &[("X-Note", CANARY)]).outcome(), "secret_found");
    assert_eq!(say(&gateway, "echo", "hello").outcome(), "stopped");
}

#[test]
fn a_hook_that_saw_the_call_first_does_not_clear_its_headers() {
    let (mock, token) = (server(), github());
    let gateway = start(&mock, "", "forward_headers: [X-Note]", PERMIT_ALL);
    let event = json!({ "session": "s", "id": "1", "phase": "before", "mcp": true, "server": "mock", "tool": "send", "arguments": {} });
    let decided = gateway.post("/v1/hook", None, event.to_string());
    assert_eq!(decided.json["decision"], true, "{decided:?}");
    assert_eq!(with_headers(&gateway, "send", &[("X-Note", &token)]).outcome(), "secret_found");
    assert!(gateway.records_after(2, "requested").iter().any(|record| record["continues"].is_string()));
}

#[test]
fn trace_context_and_capabilities_carry_no_secret() {
    let (mock, token) = (server(), github());
    let gateway = start(&mock, "", "", PERMIT_ALL);
    let parent = ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    for list in ["a=plain".to_owned(), format!("a={token}")] {
        with_headers(&gateway, "send", &[parent, ("tracestate", &list), ("baggage", &list)]);
    }
    let capabilities = json!({ "elicitation": { "note": token } });
    Client::new(&gateway.mcp_url("mock"), Era::Legacy).capabilities(capabilities).connect().call("send", json!({}));
    let seen = mock.seen("tools/call");
    assert_eq!([seen[0].text.matches("a=plain").count(), seen[2].text.matches("[redacted]").count()], [2, 1]);
    assert!(seen.iter().all(|seen| !seen.text.contains(&token)));
}

#[test]
fn a_token_names_no_run_and_no_sub_agent() {
    let agents = "agents: { bot: { key: key-of-bot, names_runs: true } }";
    let gateway = start(&server(), agents, "", PERMIT_ALL);
    let run = with_headers(&gateway, "echo", &[("Authorization", "Bearer key-of-bot"), ("Toolgate-Run", &github())]);
    let sub_agent = gateway.post("/v1/agents", Some("key-of-bot"), json!({ "name": github() }).to_string());
    for refused in [run, sub_agent] {
        assert!(refused.status == 400 && refused.text.contains("secret"), "{refused:?}");
    }
}

#[test]
fn a_finding_reaches_no_agent_in_a_notification_or_a_question_since_those_label_nothing() {
    let mock = Mock::http(Era::Legacy).tool(read_tool("tell"), |call| {
        let (said, token) = (format!("found {}", samples::github()), &call.params()["_meta"]["progressToken"]);
        call.notify("notifications/progress", json!({ "progressToken": token, "progress": 1, "message": said }));
        let form = json!({ "message": said, "requestedSchema": { "type": "object", "properties": {} } });
        call.ask("elicitation/create", form, |_| text("done"))
    });
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    let params = json!({ "name": "tell", "arguments": {}, "_meta": { "progressToken": 1 } });
    for era in Era::BOTH {
        let client = Client::new(&gateway.mcp_url("mock"), era).capabilities(json!({ "elicitation": {} })).connect();
        let mut stream = client.start("tools/call", params.clone());
        assert_eq!(stream.expect("notifications/progress")["params"]["message"], "found [redacted]");
        let question = stream.next_text().unwrap();
        assert!(question.contains("found [redacted]"), "{question}");
    }
}
