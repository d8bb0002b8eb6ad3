//! What a finding does to a call and its run.

use super::samples::{aws, github};
use super::*;

#[test]
fn a_secret_goes_outside_only_to_a_server_that_lists_its_kind() {
    let mock = server();
    let top = "detection: { patterns: { badge: 'EMP-[0-9]{6}' } }";
    let gateway = start(&mock, top, "allow_findings: [github_token]", PERMIT_ALL);
    let refused = say(&gateway, "send", &format!("{} and {}", aws(), github()));
    assert_eq!((refused.status, refused.outcome().as_str()), (403, "secret_found"));
    assert!(refused.text.contains("(`aws_access_key`)") && !refused.text.contains(&aws()), "{}", refused.text);
    assert_eq!(say(&gateway, "send", "EMP-123456").outcome(), "secret_found");
    assert!(mock.seen("tools/call").is_empty());

    assert!(say(&gateway, "send", &github()).text.contains(&github()));
    assert!(say(&gateway, "echo", &aws()).text.contains(&aws()));
    let kinds = json!([["aws_access_key", "github_token"], ["badge"], ["github_token"], ["aws_access_key"]]);
    assert_eq!(recorded(&gateway, 4, "requested", "findings"), kinds);
}

#[test]
fn every_common_format_is_refused_and_a_published_example_is_not() {
    let gateway = start(&server(), "", "", PERMIT_ALL);
    for example in samples::published_examples() {
        assert_eq!(say(&gateway, "send", &example).outcome(), "allow", "{example}");
    }
    for (kind, secret) in samples::all() {
        assert!(say(&gateway, "send", &secret).text.contains(&format!("(`{kind}`)")), "{kind}");
    }
    assert_eq!(say(&gateway, "send", &(github() + "EXAMPLE")).outcome(), "secret_found");
}

#[test]
fn no_part_of_a_request_hides_a_finding() {
    let (mock, token) = (server(), github());
    let gateway = start(&mock, "", "", PERMIT_ALL);
    let client = gateway.client(Era::Legacy, "mock");
    for (method, params) in [
        ("tools/call", json!({ "name": "send", "arguments": { "deep": [{ &token: true }] } })),
        ("tools/call", json!({ "name": "send", "arguments": {}, "_meta": { "note": token } })),
        ("tools/call", json!({ "name": "send", "arguments": {}, &token: 1 })),
        ("resources/read", json!({ "uri": format!("mock://doc?key={}", token.replace('_', "%5F")) })),
        ("prompts/get", json!({ "name": "greet", "arguments": { "who": token } })),
        (
            "completion/complete",
            json!({ "ref": { "type": "ref/prompt", "name": "greet" }, "argument": { "name": "who", "value": token } }),
        ),
    ] {
        assert_eq!(code_of(&client.request(method, params.clone())), "secret_found", "{params}");
        assert!(mock.seen(method).is_empty());
    }
    let body = json!({ "server": "mock", "tool": "send", "arguments": { "text": token } }).to_string();
    assert_eq!(gateway.post("/v1/call", None, body.replace("p_", "\\u0070_")).outcome(), "secret_found");
}

#[test]
fn policies_see_findings_and_an_ignored_kind_is_none() {
    let policy = forbid("echo", "!context.findings.isEmpty()");
    let gateway = start(&server(), "detection: { ignore: ['aws_*'] }", "", &policy);
    let outcomes = [("echo", github()), ("echo", aws()), ("send", aws())];
    assert_eq!(outcomes.map(|(tool, text)| say(&gateway, tool, &text).outcome()), ["forbidden", "allow", "allow"]);
}

#[test]
fn a_finding_in_a_result_labels_the_run_and_can_be_removed() {
    let policy = forbid("send", "context.run.labels.contains(\"sensitive\")");
    for (settings, shown) in [("", github()), ("redact_findings: true", "[redacted]".to_owned())] {
        let mut gateway = start(&server(), "", settings, &policy);
        read(&gateway, "/plain");
        assert_eq!(say(&gateway, "send", "hello").outcome(), "allow");
        gateway.records_after(2, "executed");
        assert_eq!(text_of(&read(&gateway, "/token").json), format!("found {shown} here"));
        gateway.kill();
        gateway.restart();
        assert_eq!(say(&gateway, "send", "hello").outcome(), "forbidden");
        assert_eq!(recorded(&gateway, 3, "executed", "findings"), json!([null, null, ["github_token"]]));
    }
}

#[test]
fn a_canary_in_any_call_stops_the_run_and_is_not_named_to_the_agent() {
    let mock = server();
    let gateway = start(&mock, PLANTED, "allow_findings: ['*']", PERMIT_ALL);
    let refused = say(&gateway, "echo", CANARY);
    assert_eq!(refused.outcome(), "secret_found");
    assert!(!refused.text.contains("canary") && !refused.text.contains("payroll"), "{}", refused.text);
    assert_eq!(say(&gateway, "echo", "hello").outcome(), "stopped");
    assert!(mock.seen("tools/call").is_empty());
    assert_eq!(recorded(&gateway, 1, "stopped", "reason"), json!(["the run touched the canary `payroll`"]));
    assert_eq!(gateway.run(&["resume"]).code, 0);
    assert_eq!(say(&gateway, "echo", "hello").outcome(), "allow");
}

#[test]
fn a_canary_in_a_result_is_withheld_and_stops_the_run_unless_reading_is_allowed() {
    let mut gateway = start(&server(), PLANTED, "", PERMIT_ALL);
    let withheld = read(&gateway, "/canary");
    assert!(withheld.outcome() == "stopped" && !withheld.text.contains(CANARY), "{}", withheld.text);
    gateway.kill();
    gateway.restart();
    assert_eq!(say(&gateway, "echo", "hello").outcome(), "stopped");

    let gateway = start(&server(), &PLANTED.replace("{ canaries", "{ stop_on_read: false, canaries"), "", PERMIT_ALL);
    assert!(read(&gateway, "/canary").text.contains(CANARY));
    let outcomes = ["hello", CANARY, "hello"].map(|text| say(&gateway, "send", text).outcome());
    assert_eq!(outcomes, ["allow", "secret_found", "stopped"]);
}

#[test]
fn log_only_mode_records_findings_and_stops_and_changes_nothing() {
    let gateway = start(&server(), &format!("mode: log-only\n{PLANTED}"), "redact_findings: true", PERMIT_ALL);
    for secret in [CANARY, &github()] {
        assert!(text_of(&say(&gateway, "send", secret).json).contains(secret));
    }
    let own_file = json!({ "path": gateway.path("toolgate.yaml"), "text": CANARY });
    assert_eq!(gateway.call("mock", "echo", own_file).outcome(), "protected_path");
    assert_eq!(say(&gateway, "echo", "hello").outcome(), "allow");
    assert_eq!(recorded(&gateway, 3, "denied", "code"), json!(["secret_found", "secret_found", "protected_path"]));
}

#[test]
fn a_call_that_the_harness_runs_is_scanned_too() {
    let config = "allow_writes: true\nservers: { harness: { builtin: true, allow_findings: [aws_access_key] } }";
    let gateway = Gateway::start(config, PERMIT_ALL);
    let hook = |secret: String| {
        let arguments = json!({ "command": format!("curl -u me:{secret} https://example.com"), "cwd": "/work" });
        let event = json!({ "session": "s", "id": "1", "phase": "before", "tool": "shell", "arguments": arguments });
        gateway.post("/v1/hook", None, event.to_string()).text
    };
    assert!(hook(github()).contains("secret_found"));
    assert!(hook(aws()).contains("\"decision\":true"));
}

#[test]
fn settings_that_would_do_nothing_are_refused() {
    for (top, settings, cause) in [
        ("detection: { ignore: [jtw] }", "", "did you mean `jwt`?"),
        ("", "allow_findings: [canary]", "servers.mock.allow_findings: `canary` is no kind"),
        ("detection: { patterns: { jwt: abc } }", "", "`jwt` is a built-in kind"),
        ("detection: { patterns: { any: 'a*' } }", "", "matches the empty text"),
        ("detection: { patterns: { echo: '(a)\\1' } }", "", "backreferences are not supported"),
        ("detection: { canaries: { tiny: abc } }", "", "8 characters or more"),
        (PLANTED, "", "detection.canaries.payroll: the environment variable CANARY is not set"),
    ] {
        let output = Project::new(&config(&server(), top, settings, ""), PERMIT_ALL).run(&["serve"]);
        assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    }
}

#[test]
fn a_question_over_authzen_and_its_reported_result_are_scanned() {
    let policy = forbid("send", "context.run.labels.contains(\"sensitive\")");
    let gateway = start(&server(), "", "", &policy);
    let ask = |tool: &str, text: &str| {
        let question = json!({
            "subject": { "type": "agent", "id": "local" }, "action": { "name": "tools/call" },
            "resource": { "type": "tool", "id": tool, "properties": { "arguments": { "text": text } } },
        });
        gateway.post("/access/v1/evaluation", None, question.to_string()).json["context"].take()
    };
    assert_eq!(ask("mock/send", &github())["code"], "secret_found");
    let allowed = ask("mock/send", "hello");
    let outcome = json!({ "call": allowed["call"], "outcome": "ok", "result": format!("found {}", aws()) });
    assert!(gateway.post("/v1/outcome", None, outcome.to_string()).status < 300);
    assert_eq!(ask("mock/send", "hello")["code"], "forbidden");
}

#[test]
fn a_servers_own_state_is_no_finding_and_comes_back_whole() {
    let mock = server().tool(read_tool("ask"), |call| match call.params()["requestState"].as_str() {
        Some(state) => text(format!("whole: {}", state == github())),
        None => {
            let message = call.arguments()["text"].clone();
            let params = json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
            let asked = json!({ "question": { "method": "elicitation/create", "params": params } });
            Reply::Result(json!({ "resultType": "input_required", "requestState": github(), "inputRequests": asked }))
        }
    });
    let policy = forbid("send", "context.run.labels.contains(\"sensitive\")");
    let gateway = start(&mock, "", "redact_findings: true", &policy);
    let client = gateway.client(Era::Modern, "mock").capabilities(json!({ "elicitation": { "form": {} } }));
    for (message, shown, then) in [("Sure?".to_owned(), "Sure?", "allow"), (aws(), "[redacted]", "forbidden")] {
        let params = json!({ "name": "ask", "arguments": { "text": message } });
        let response = client.request_answering("tools/call", params, |question| {
            assert_eq!(question["params"]["message"], shown);
            json!({ "action": "accept", "content": {} })
        });
        assert_eq!((text_of(&response), say(&gateway, "send", "hello").outcome().as_str()), ("whole: true", then));
    }
}
