//! Each way by which a server's words reach an agent.

use super::*;

fn with_progress(tool: &str) -> Value {
    json!({ "name": tool, "arguments": {}, "_meta": { "progressToken": 7 } })
}

#[test]
fn a_result_is_masked_for_one_team_on_every_way_in_and_changes_nothing_else() {
    for server in Era::BOTH {
        let gateway = Gateway::start(&config(&crm(Mock::http(server)), "", ""), POLICY);
        for (agent, expected) in [("support", masked_customer()), ("finance", customer())] {
            let by_mcp = Era::BOTH.map(|era| client(&gateway, era, agent).call("get", json!({ "text": MAIL })));
            for response in by_mcp.iter().chain([&call(&gateway, agent, "get").json]) {
                assert_eq!(response["result"]["structuredContent"], expected);
                assert_eq!(text_of(response), expected.to_string());
            }
        }
        let records = gateway.records_after(6, "executed");
        let first = |event: &str| records.iter().find(|record| record["event"] == event).unwrap();
        assert_eq!(first("requested")["arguments"]["text"], MAIL);
        assert_eq!(first("executed")["masks"], json!(["$..salary", "card_number", "email"]));
        assert!(records.iter().all(|record| record["labels"].is_null() && record["findings"].is_null()));
    }
}

#[test]
fn masks_add_up_and_another_permit_lifts_none() {
    let policy = r#"permit (principal, action, resource);
        @mask("email") permit (principal, action == Action::"mock/get", resource);
        @mask("year") permit (principal in Group::"support", action, resource);
        @mask("$.id") permit (principal, action, resource) when { context.run.calls > 100 };
        @mask("$.card") @mode("log-only") permit (principal, action, resource);"#;
    let more = r"masks: { patterns: { year: '\b20\d\d\b' } }";
    let gateway = Gateway::start(&config(&crm(Mock::http(Era::Modern)), "", more), policy);
    let mut expected = customer();
    (expected["email"], expected["since"]) = (json!("[masked]"), json!("[masked]-01-04"));
    assert_eq!(call(&gateway, "support", "get").json["result"]["structuredContent"], expected);
    assert_eq!(call(&gateway, "finance", "save").json["result"]["structuredContent"], customer());
}

#[test]
fn log_only_mode_changes_no_result() {
    let gateway = Gateway::start(&config(&crm(Mock::http(Era::Modern)), "", "mode: log-only"), POLICY);
    assert_eq!(call(&gateway, "support", "get").json["result"]["structuredContent"], customer());
}

#[test]
fn errors_resources_prompts_and_completions_are_masked() {
    let (mock, said) = (Mock::http(Era::Legacy), || format!("No such customer: {MAIL}"));
    mock.tool(read_tool("fail"), move |_| Reply::Error(-32000, "No such customer: ann@example.com"));
    mock.tool(read_tool("embed"), move |_| {
        let resource = json!({ "uri": format!("crm://people/{MAIL}"), "text": customer().to_string() });
        Reply::Result(json!({ "isError": true, "content": [{ "type": "resource", "resource": resource }] }))
    });
    let answers = [
        ("resources/read", json!({ "contents": [{ "uri": "crm:7", "text": customer().to_string() }] })),
        ("resources/list", json!({ "resources": [{ "uri": "crm:7", "name": MAIL }] })),
        ("prompts/get", json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": said() } }] })),
        ("completion/complete", json!({ "completion": { "values": [MAIL], "total": 1 } })),
    ];
    for (method, answer) in answers {
        mock.on(method, move |_| Reply::Result(answer.clone()));
    }
    let gateway = Gateway::start(&config(&mock, "", ""), POLICY);
    assert_masked(&call(&gateway, "support", "fail").text);
    let completing = json!({ "ref": { "type": "ref/prompt", "name": "p" }, "argument": { "name": "a", "value": "" } });
    let requests = [
        ("tools/call", json!({ "name": "fail" })),
        ("tools/call", json!({ "name": "embed" })),
        ("resources/read", json!({ "uri": "crm:7" })),
        ("resources/list", json!({})),
        ("prompts/get", json!({ "name": "p" })),
        ("completion/complete", completing),
    ];
    for era in Era::BOTH {
        let [support, finance] = ["support", "finance"].map(|agent| client(&gateway, era, agent));
        for (method, params) in &requests {
            assert_masked(&support.request(method, params.clone()));
            assert!(finance.request(method, params.clone()).to_string().contains(MAIL), "{method}");
        }
    }
}

#[test]
fn progress_and_questions_are_masked_in_every_pair_of_eras() {
    for (server, transport) in
        [(Era::Legacy, Transport::Stdio), (Era::Legacy, Transport::Http), (Era::Modern, Transport::Http)]
    {
        let mock = Mock::new(server, transport).tool(read_tool("ask"), |call| {
            let form = json!({ "message": format!("Charge {CARD}?"), "requestedSchema": { "type": "object", "properties": {} } });
            call.ask("elicitation/create", form, |_| text(format!("Told {MAIL}.")))
        });
        mock.tool(read_tool("slow"), |call| {
            let token = &call.params()["_meta"]["progressToken"];
            for message in ["name,salary\nAnn,91357".to_owned(), format!("Reading {MAIL}")] {
                call.notify(
                    "notifications/progress",
                    json!({ "progressToken": token, "progress": 1, "message": message }),
                );
            }
            text("done")
        });
        let gateway = Gateway::start(&config(&mock, "", ""), POLICY);
        for era in Era::BOTH {
            let (client, mut asked) = (client(&gateway, era, "support"), Vec::new());
            let progress = client.start("tools/call", with_progress("slow")).expect("notifications/progress");
            assert_eq!(progress["params"], json!({ "progressToken": 7, "progress": 1, "message": "Reading [masked]" }));
            let response = client.request_answering("tools/call", json!({ "name": "ask" }), |question| {
                asked.push(question["params"]["message"].clone());
                json!({ "action": "accept" })
            });
            assert_eq!((asked, text_of(&response)), (vec![json!("Charge [masked]?")], "Told [masked]."));
        }
    }
}

#[test]
fn a_servers_state_between_rounds_is_hidden_and_comes_back_whole() {
    let mock = Mock::http(Era::Modern).tool(read_tool("ask"), |call| match call.params()["requestState"].as_str() {
        Some(state) => text(format!("{}", state == MAIL)),
        None => Reply::Result(json!({ "resultType": "input_required", "requestState": MAIL })),
    });
    let gateway = Gateway::start(&config(&mock, "ask: { record_result: true }", ""), POLICY);
    let client = client(&gateway, Era::Modern, "support");
    let first = client.call("ask", json!({}));
    assert_hidden(&first);
    let again = json!({ "name": "ask", "arguments": {}, "requestState": first["result"]["requestState"] });
    assert_eq!(text_of(&client.request("tools/call", again)), "true");
    assert_hidden(&json!(gateway.records_after(2, "executed")));
}

#[test]
fn a_log_line_is_masked_whichever_call_it_comes_with_or_after() {
    let line = || json!({ "level": "error", "data": customer() });
    let mock = crm(Mock::stdio(Era::Legacy)).tool(read_tool("open"), move |call| {
        call.notify("notifications/message", line());
        text("done")
    });
    let policy = r#"permit (principal, action == Action::"mock/open", resource);
        @mask("email, card_number, $..salary") permit (principal, action == Action::"mock/get", resource);"#;
    let gateway = Gateway::start(&config(&mock, "", ""), policy);
    let client = client(&gateway, Era::Legacy, "support");
    client.request("logging/setLevel", json!({ "level": "info" }));
    let mut between = client.listen(&[]);
    let mut during = client.start("tools/call", json!({ "name": "open" }));
    assert_eq!(during.expect("notifications/message")["params"]["data"], masked_customer());
    during.response();
    mock.notify("notifications/message", line());
    assert_eq!(between.expect("notifications/message")["params"]["data"], masked_customer());
}

#[test]
fn a_sealed_tools_output_is_masked() {
    let config = format!(
        "servers:\n  shell:\n    tools: {{ show: {{ effect: read }} }}\n    run:\n      show: {{ description: Shows., command: echo, args: ['Mail {MAIL}.'] }}"
    );
    let gateway = Gateway::start(&config, r#"@mask("email") permit (principal, action, resource);"#);
    assert_eq!(text_of(&gateway.call("shell", "show", json!({})).json), "Mail [masked].\n");
}

#[test]
fn a_result_that_cannot_be_masked_is_withheld_and_says_that_the_call_ran() {
    let image = json!({ "content": [{ "type": "image", "data": "AAAA", "mimeType": "image/png" }] });
    let mock = Mock::http(Era::Modern).tool(write_tool("scan"), move |_| Reply::Result(image.clone()));
    let gateway = Gateway::start(&config(&mock, "scan: { record_result: true }", ""), POLICY);
    let withheld = call(&gateway, "support", "scan");
    assert_eq!((withheld.status, withheld.outcome().as_str()), (502, "result_withheld"));
    assert!(withheld.text.contains("succeeded") && !withheld.text.contains("AAAA"), "{withheld:?}");
    assert_eq!(code_of(&client(&gateway, Era::Legacy, "support").call("scan", json!({}))), "result_withheld");
    assert!(call(&gateway, "finance", "scan").text.contains("AAAA"));
    let records = gateway.records_after(3, "executed");
    let executed = records.iter().find(|record| record["event"] == "executed").unwrap();
    assert_eq!(
        [&executed["outcome"], &executed["code"], &executed["result"]],
        [&json!("ok"), &json!("result_withheld"), &Value::Null]
    );
}

#[test]
fn a_repeat_gets_the_masks_of_today() {
    let mock = crm(Mock::http(Era::Modern));
    let gateway = Gateway::start(&config(&mock, "save: { idempotency: { window: 1h } }", ""), PERMIT_ALL);
    assert_eq!(call(&gateway, "support", "save").json["result"]["structuredContent"], customer());
    gateway.write("policies/main.cedar", POLICY);
    wait_until("the reload", || !call(&gateway, "support", "get").text.contains(MAIL));
    let repeat = call(&gateway, "support", "save").json;
    assert!(repeat["repeat_of"].is_string(), "{repeat}");
    assert_eq!(repeat["result"]["structuredContent"], masked_customer());
}

#[test]
fn a_precheck_and_a_verification_compare_real_values_and_show_none() {
    let save = "save: { precheck: { call: get, values: { mail: { result: email, type: string } } }, \
        verify: { call: get, expect: { email: { result: email } } } }";
    let forbid = r#"@id("inside") forbid (principal, action == Action::"mock/save", resource)
        when { context.input has text && context.precheck.mail like "*@example.com" };"#;
    let gateway = Gateway::start(&config(&crm(Mock::http(Era::Modern)), save, ""), &format!("{POLICY}{forbid}"));
    let saved = call(&gateway, "support", "save");
    assert_eq!(saved.json["verify"]["verdict"], "match", "{saved:?}");
    assert_masked(&saved.text);
    let refused = gateway.call_as("key-of-support", "mock", "save", json!({ "text": "a" }));
    assert_eq!(refused.outcome(), "forbidden");
    assert_hidden(&refused.text);
}

#[test]
fn a_run_learns_only_what_its_agent_saw() {
    let tools = "get: { remember: { mails: { result: email } }, trusted: ['$.email'] }, \
        save: { resources: { text: { email: true } }, fills_trusted: false }";
    let forbids = r#"@id("unseen") forbid (principal, action == Action::"mock/save", resource)
        unless { context.origin == "trusted" || context.run.seen.mails.contains("ann@example.com") };"#;
    let gateway = Gateway::start(&config(&crm(Mock::http(Era::Modern)), tools, ""), &format!("{POLICY}{forbids}"));
    for (agent, outcome) in [("support", "forbidden"), ("finance", "allow")] {
        call(&gateway, agent, "get");
        assert_eq!(
            gateway.call_as(&format!("key-of-{agent}"), "mock", "save", json!({ "text": MAIL })).outcome(),
            outcome
        );
    }
}

#[test]
fn a_permit_that_masks_does_not_apply_where_the_caller_runs_the_tool() {
    let mock = crm(Mock::http(Era::Modern));
    let config = config(&mock, "", "").replace("servers:\n", "servers:\n  harness: { builtin: true }\n");
    let gateway = Gateway::start(&config, POLICY);
    let hook = |tool: Value| {
        let mut event = json!({ "session": "s", "id": "1", "phase": "before", "arguments": { "paths": ["/srv/a"] } });
        event.as_object_mut().unwrap().extend(tool.as_object().unwrap().clone());
        ("/v1/hook", event)
    };
    let evaluation = json!({
        "subject": { "type": "identity", "id": "WHO" }, "action": { "name": "tools/call" },
        "resource": { "type": "tool", "id": "get", "properties": { "server": "mock" } },
    });
    let questions = [
        hook(json!({ "mcp": true, "server": "mock", "tool": "get" })),
        hook(json!({ "tool": "read" })),
        ("/access/v1/evaluation", evaluation),
    ];
    for (path, question) in questions {
        let ask = |agent: &str| {
            gateway.post(path, Some(&format!("key-of-{agent}")), question.to_string().replace("WHO", agent))
        };
        let (refused, allowed) = (ask("support"), ask("finance"));
        assert_eq!([&refused.json["decision"], &allowed.json["decision"]], [false, true], "{refused:?} {allowed:?}");
        assert!(refused.text.contains("`support` masks the result"), "{refused:?}");
    }
}
