//! `POST /v1/walls`.

use serde_json::{Value, json};

use crate::support::*;

const CONFIG: &str = r#"
allow_writes: true
servers: { harness: { builtin: true, local: false } }
agents:
  boxed: { key: key-of-boxed, reports_confinement: true }
  plain: { key: key-of-plain }"#;
const POLICY: &str = r#"
    @id("workspace") permit (principal, action in Action::"harness/*", resource in Path::".");
    @id("confined") permit (principal, action == Action::"harness/read", resource in Path::"/opt") when { context.confined };
    @id("own") permit (principal == Agent::"boxed", action in Action::"harness/*", resource in Path::"/srv/of-boxed");
    @id("docs") permit (principal, action == Action::"net:read", resource in Host::"docs.example.com");
    @id("env") forbid (principal, action, resource is Path in Path::".") when { resource.name == ".env" };"#;

fn ask(gateway: &Gateway, agent: &str, question: &Value) -> Response {
    let request = http().post(format!("{}/v1/walls", gateway.url)).bearer_auth(format!("key-of-{agent}"));
    let request = request.header("toolgate-workspace", "/srv/app").header("toolgate-confined", "true");
    Response::of(request.json(question))
}

fn outcomes(answer: &Response, action: &str) -> Value {
    answer.json["paths"].as_array().unwrap().iter().map(|path| path[action]["outcome"].clone()).collect()
}

#[test]
fn it_answers_for_the_caller_s_own_rules_and_fits_its_schema() {
    let gateway = Gateway::start(CONFIG, POLICY);
    let question = json!({ "outline": true, "network": true, "paths": ["/srv/app/a", "/srv/app/.env", "/opt/a"] });
    let (boxed, plain) = (ask(&gateway, "boxed", &question), ask(&gateway, "plain", &question));
    assert_eq!(outcomes(&boxed, "read"), json!(["allowed", "forbidden", "allowed"]));
    assert_eq!(outcomes(&boxed, "write"), json!(["allowed", "forbidden", "unpermitted"]));
    assert_eq!(outcomes(&plain, "read"), json!(["allowed", "forbidden", "unpermitted"]));
    assert!(boxed.text.contains("/srv/of-boxed") && !plain.text.contains("/srv/of-boxed"));
    assert_eq!(boxed.json["outline"]["own"], json!([]));
    assert_eq!(boxed.json["network"][0], json!(["read", "docs.example.com", "allowed by policy `docs`"]));

    let document = gateway.get("/openapi.json", None).json;
    let operation = &document["paths"]["/v1/walls"]["post"];
    for (holder, value) in [(&operation["requestBody"], &question), (&operation["responses"]["200"], &boxed.json)] {
        let mut schema = holder["content"]["application/json"]["schema"].clone();
        schema["components"] = document["components"].clone();
        jsonschema::validate(&schema, value).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn bad_questions_are_refused() {
    let gateway = Gateway::start(CONFIG, POLICY);
    assert_eq!(ask(&gateway, "nobody", &json!({})).status, 401);
    assert_eq!(ask(&gateway, "plain", &json!({ "paths": vec!["/a"; 256] })).status, 200);
    for question in [
        json!({ "paths": vec!["/a"; 257] }),
        json!({ "paths": ["relative"] }),
        json!({ "paths": ["/srv/app/../other"] }),
        json!({ "paths": [format!("/{}", "a".repeat(5000))] }),
        json!({ "log_only": true }),
        json!([]),
    ] {
        assert_eq!(ask(&gateway, "plain", &question).status, 400, "{question}");
    }
    let without_harness = Gateway::start("agents: { plain: { key: key-of-plain } }", PERMIT_ALL);
    assert!(ask(&without_harness, "plain", &json!({ "outline": true })).text.contains("builtin: true"));
}

#[test]
fn a_stop_holds_for_new_walls() {
    let gateway = Gateway::start(CONFIG, POLICY);
    let question = json!({ "paths": ["/srv/app/a"] });
    assert_eq!(gateway.run(&["stop", "--writes"]).code, 0);
    let answer = ask(&gateway, "boxed", &question);
    assert_eq!((outcomes(&answer, "read"), outcomes(&answer, "write")), (json!(["allowed"]), json!(["writes_off"])));
    assert_eq!(gateway.run(&["stop", "--agent", "plain"]).code, 0);
    assert_eq!(ask(&gateway, "plain", &question).status, 403);
}
