//! A declared tool is a tool like any other: listed, judged, recorded, reloaded and tested offline.

use super::*;

const LIGHTS: &str = r#"
credential: { value: "${TOKEN}" }
fixed: { home: ours }
tools:
  get_light: { path: "/{home}/lights/{id}", parameters: { id: { type: integer } } }
  set_light:
    method: PUT
    path: "/{home}/lights/{id}"
    description: Switches a light.
    parameters: { id: { type: integer }, on: { type: boolean, required: true }, fade: { in: query, type: integer, default: 2 } }
  drop_light: { method: DELETE, path: "/{home}/lights/{id}", parameters: { id: { type: integer } } }
"#;

#[test]
fn a_tool_is_listed_called_and_recorded_by_every_way_in() {
    let api = Api::ok();
    let gateway = project(&api, LIGHTS).env("TOKEN", "a-long-token").serve();
    assert_eq!(names(&gateway), ["drop_light", "get_light", "set_light"]);
    let schema = &tools(&gateway)[2]["inputSchema"];
    assert_eq!((&schema["required"], &schema["properties"]["home"]), (&json!(["id", "on"]), &Value::Null));

    let answer = result(&gateway, "set_light", json!({ "id": 7.0, "on": true }));
    assert_eq!((&answer["structuredContent"], &answer["isError"]), (&json!({ "ok": true }), &json!(false)));
    let asked = api.last();
    assert_eq!((asked.line.as_str(), asked.body.as_str()), ("PUT /v1/ours/lights/7?fade=2", r#"{"on":true}"#));
    assert_eq!(asked.header("authorization"), Some("Bearer a-long-token"));
    assert_eq!(asked.header("content-type"), Some("application/json"));
    let records = gateway.records_after(1, "executed");
    let events = records.iter().filter(|record| record["tool"] == "set_light").map(|record| &record["event"]);
    assert_eq!(events.collect::<Vec<_>>(), ["requested", "permitted", "executed"]);

    for era in Era::BOTH {
        for (server, tool) in [("api", "get_light"), ("", "api__get_light")] {
            let client = gateway.client(era, server);
            assert_eq!(client.request("tools/list", json!({}))["result"]["tools"][1]["name"], tool);
            let answer = client.request("tools/call", json!({ "name": tool, "arguments": { "id": 1 } }));
            assert_eq!(text_of(&answer), r#"{"ok":true}"#);
        }
        let read = gateway.client(era, "api").request("resources/read", json!({ "uri": "a://b" }));
        assert_eq!(read["error"]["code"], -32601, "{read}");
    }
    assert_eq!(api.asked().len(), 5);

    let trace = format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16));
    let traced = json!({ "name": "get_light", "arguments": { "id": 1 }, "_meta": { "traceparent": trace } });
    gateway.client(Era::Modern, "api").request("tools/call", traced);
    assert!(api.last().header("traceparent").is_some_and(|sent| sent.starts_with("00-aaaa")), "{:?}", api.last());
}

#[test]
fn the_effect_follows_the_method() {
    let api = Api::ok();
    let project = project(&api, LIGHTS).env("TOKEN", "a-long-token");
    let forbid = r#"forbid (principal, action in Action::"irreversible", resource);
        forbid (principal, action in Action::"write", resource) when { context.input has on && context.input.on };"#;
    project.write("policies/more.cedar", forbid);
    let gateway = project.serve();
    result(&gateway, "get_light", json!({ "id": 1 }));
    result(&gateway, "set_light", json!({ "id": 1, "on": false }));
    assert_refused(&gateway, "set_light", json!({ "id": 1, "on": true }), "forbidden", "");
    assert_refused(&gateway, "drop_light", json!({ "id": 1 }), "forbidden", "");
    assert_eq!(api.asked().len(), 2);
}

#[test]
fn arguments_are_checked_in_log_only_mode_too() {
    let api = Api::ok();
    let gateway = project(&api, LIGHTS).env("TOKEN", "a-long-token").serve_with(&["--log-only"]);
    for arguments in [json!({ "id": "../x" }), json!({ "id": 1, "home": "theirs" }), json!({}), json!([1])] {
        assert_refused(&gateway, "get_light", arguments, "invalid_arguments", "");
    }
    assert_ne!(gateway.call("api", "other", json!({})).status, 200);
    assert_eq!(api.lines(), [""; 0]);
}

#[test]
fn the_offline_commands_need_no_secret_no_api_and_no_pins() {
    let project = Project::new(&config(&format!("url: \"${{API_URL}}\"{LIGHTS}")), PERMIT_ALL);
    let vectors = "- { name: a, steps: [ { call: api/get_light, arguments: { id: 1 }, expect: allow },
        { call: api/get_light, arguments: { id: 1, home: x }, expect: deny, code: invalid_arguments } ] }";
    project.write("test-vectors/a.yaml", vectors);
    for args in [&["test"][..], &["sync"], &["sync", "--check"], &["check"]] {
        let output = project.run(args);
        assert_eq!(output.code, 0, "{args:?}: {output:?}");
    }
    assert!(std::fs::read_to_string(project.path("schemas/toolgate.cedarschema")).unwrap().contains("api/set_light"));
    let output = project.run(&["serve"]);
    assert!(output.code == 2 && output.stderr.contains("API_URL is not set"), "{output:?}");
}

#[test]
fn a_tool_that_is_edited_in_the_config_is_served_at_once() {
    let api = Api::ok();
    let gateway = project(&api, "tools: { one: { path: /a } }").serve();
    result(&gateway, "one", json!({}));
    let edited = format!("url: {}\ntools: {{ one: {{ path: /b, description: New. }}, two: {{ path: /c/ }} }}", api.url);
    gateway.write_config(&config(&edited));
    wait_until("the new tool", || names(&gateway) == ["one", "two"]);
    result(&gateway, "one", json!({}));
    result(&gateway, "two", json!({}));
    assert_eq!(api.lines(), ["GET /v1/a", "GET /b", "GET /c/"]);
}

#[test]
fn a_slow_or_absent_api_fails_its_call_and_nothing_is_repeated() {
    let api = Api::start(|asked| {
        if asked.line.ends_with("slow") {
            std::thread::sleep(PATIENCE);
        }
        if asked.line.ends_with("busy") { reply(503, "Retry-After: 9\r\n", "later") } else { Vec::new() }
    });
    let tools = "tools: { post: { method: POST, path: '/{what}', parameters: { what: {} } } }";
    let gateway = project(&api, tools).serve();
    assert_refused(&gateway, "post", json!({ "what": "cut" }), "upstream_failed", "broke off");
    let busy = result(&gateway, "post", json!({ "what": "busy" }));
    assert_eq!(busy["content"][0]["text"], "HTTP 503 Service Unavailable\nRetry-After: 9\n\nlater");
    assert_eq!((&busy["isError"], &busy["_meta"]["toolgate/http"]["status"]), (&json!(true), &json!(503)));
    assert_eq!(api.lines(), ["POST /v1/cut", "POST /v1/busy"]);

    let hasty = config(&format!("url: {}\n{tools}", api.url)) + "    timeout: 200ms";
    assert_refused(&Gateway::start(&hasty, PERMIT_ALL), "post", json!({ "what": "slow" }), "upstream_timeout", "");
}

#[test]
fn a_config_that_would_leave_a_gap_is_refused_with_the_cause() {
    let cases = [
        (
            "url: http://a\nfixed: { onwer: x }\ntools: { t: { path: '/{owner}', parameters: { owner: {} } } }",
            "`onwer`",
        ),
        ("url: http://a\ntools: { t: { path: /a, fixed: { x: 1 } } }", "no parameter `x`"),
        ("url: http://a\ntools: { t: { path: '/{id}' } }", "both in the path and among"),
        ("url: http://a\ntools: { t: { path: /a/../b } }", "`.` or `..`"),
        ("url: http://a\ntools: { t: { path: '@b/' } }", "must start with `/`"),
        ("url: http://a\ntools: { t: { path: /a, method: TRACE } }", "not supported"),
        ("url: http://a\ntools: { t: { path: /a, parameters: { n: { maximun: 3 } } } }", "did you mean `maximum`"),
        ("url: http://a\ntools: { t: { path: /a, parameters: { n: { items: { patern: a } } } } }", "`patern`"),
        ("url: http://a\ntools: { t: { path: /a, parameters: { n: { enum: [a], default: b } } } }", "`default`"),
        ("url: http://a\ntools: { t: { path: '/{repo}', fixed: { repo: acme/api } } }", "`fixed` `repo`"),
        ("url: http://a\ntools: { t: { path: /a, parameters: { n: { pattern: '(a' } } } }", "cannot be enforced"),
        ("url: http://a\ntools: { t: { path: /a, parameters: { Host: { in: header } } } }", "not the agent's to set"),
        ("url: http://a\ncredential: { value: a, file: b }\ntools: { t: { path: /a } }", "either `value` or `file`"),
        ("url: http://a\ntools: { t: { parameters: { u: { in: url } } } }", "a server without one"),
        ("credential: { file: t }\ntools: { t: { parameters: { u: { in: url } } } }", "could choose who gets it"),
        ("headers: { X-Api-Key: k }\ntools: { t: { parameters: { u: { in: url } } } }", "could choose who gets it"),
        ("proxy: http://p\ntools: { t: { parameters: { u: { in: url } } } }", "cannot be checked"),
        ("url: http://a\nopenapi: a.json", "needs `operations`"),
        ("url: http://a\nopenapi: a.json\noperations: [x]", "a.json"),
    ];
    for (http, cause) in cases {
        let output = Project::new(&config(http), PERMIT_ALL).run(&["check"]);
        assert!(output.code != 0 && (output.stdout.clone() + &output.stderr).contains(cause), "{http}: {output:?}");
    }
}
