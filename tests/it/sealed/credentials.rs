//! The API gets the credential, and nobody else does.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::api::{gzip, in_chunks};
use super::*;
use crate::journal::collector::{Collector, Health};

const TOKENS: [&str; 2] = ["Zq7/aK29x+Token=9fK3x>?~", "Wm4/bR58y+Token=2hD8v>?~"];
const GET: &str = "tools: { get: { path: /a } }";

fn url_encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Texts of which at least one stands in any echo of the token.
fn traces(token: &str) -> Vec<String> {
    let in_base64 = |shift: usize| STANDARD.encode(&token.as_bytes()[shift..shift + 12]);
    let in_base64 = (0..3).map(in_base64).flat_map(|text| [text.replace('+', "-").replace('/', "_"), text]);
    in_base64.chain([4..9, 16..21].map(|part| token.get(part).unwrap().to_owned())).collect()
}

fn echoing() -> Api {
    Api::start(|asked| {
        // Both, since a service may go on quoting a token that has been replaced.
        let seen = format!("{} {}", asked.head.replace("\r\n", " "), TOKENS[0]);
        let token = TOKENS[usize::from(asked.line.contains("new"))];
        let forms =
            [token.to_owned(), STANDARD.encode(token), URL_SAFE_NO_PAD.encode(format!("x{token}")), url_encoded(token)];
        let all = format!("{seen} {} {}", forms.join(" "), STANDARD.encode(&seen));
        let escaped: String = token.chars().map(|character| format!("\\u{:04x}", character as u32)).collect();
        let document = format!(r#"{{"all":{},"escaped":"{escaped}",{}:1}}"#, json!(all), json!(token));
        match asked.line.split(['/', '?']).nth(2).unwrap() {
            "json" => reply(200, "Content-Type: application/json\r\n", document),
            "chunks" => in_chunks("", all.as_bytes()),
            "packed" => in_chunks("Content-Encoding: gzip\r\n", &gzip(document.as_bytes())),
            "error" => reply(500, &format!("Retry-After: {}{token}\r\nX-Echo: {all}\r\n", "0".repeat(190)), all),
            "redirect" => reply(302, &format!("Location: /elsewhere?t={}\r\nSet-Cookie: {token}\r\n", forms[3]), ""),
            "type" => reply(200, &format!("Content-Type: image/{token}\r\n"), [0xff]),
            "binary" => reply(200, "Content-Type: image/png\r\n", [b"\xff\0", token.as_bytes()].concat()),
            "coding" => reply(200, &format!("Content-Encoding: {token}\r\n"), all),
            "cut" => in_chunks("", all.as_bytes())[..400].to_vec(),
            _ => format!("HTTP/1.1 {all}\r\n\r\n").into_bytes(),
        }
    })
}

#[test]
fn a_token_that_the_api_echoes_is_in_no_reply_log_export_or_stored_file() {
    for carrier in ["scheme: token", "query: key", "user: bot"] {
        let (api, collector) = (echoing(), Collector::start(Health::Up));
        let http = format!(
            "url: {}/v1\ncredential: {{ file: token, {carrier} }}\n\
             tools: {{ echo: {{ path: '/{{how}}', parameters: {{ how: {{}}, age: {{}} }} }} }}",
            api.url
        );
        let project = collector.project(&format!("telemetry: {{ arguments: true }}\n{}", config(&http)), PERMIT_ALL);
        project.write("token", TOKENS[0]);
        let mut gateway = project.env("TOOLGATE_LOG", "trace").serve();
        let ways = ["json", "chunks", "packed", "error", "redirect", "type", "binary", "coding", "cut", "garbage"];
        let (client, mut replies) = (gateway.client(Era::Modern, "api"), String::new());
        for (token, age) in TOKENS.into_iter().zip(["old", "new"]) {
            gateway.write("token", token);
            for how in ways {
                replies += &gateway.call("api", "echo", json!({ "how": how, "age": age })).text;
                replies += &client.call("echo", json!({ "how": how, "age": age })).to_string();
            }
            assert!(traces(token).iter().any(|trace| api.last().head.contains(trace)), "{carrier}: it was not sent");
        }
        assert!(replies.matches("[redacted]").count() > 40, "{replies}");
        let records = gateway.records_after(4 * ways.len(), "executed");
        wait_until("the export", || {
            collector.logs().len() >= records.len() && collector.spans().len() >= 4 * ways.len()
        });
        gateway.terminate();
        let stored = gateway.stored_text();
        let exported = gateway.run(&["audit", "export"]).stdout + &collector.everything();
        for (place, text) in [("replies", replies), ("log", gateway.stderr()), ("exports", exported), ("state", stored)]
        {
            for trace in TOKENS.into_iter().flat_map(traces) {
                let leak =
                    text.find(&trace).map(|at| String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(200)..at]));
                assert_eq!(leak, None, "{carrier}: `{trace}` in the {place}");
            }
        }
    }
}

#[test]
fn each_carrier_puts_the_credential_in_its_place() {
    let api = Api::ok();
    let cases = [
        ("scheme: token", "authorization", "token s3cret-value"),
        ("header: X-Api-Key", "x-api-key", "s3cret-value"),
        ("user: bot", "authorization", "Basic Ym90OnMzY3JldC12YWx1ZQ=="),
    ];
    for (carrier, header, value) in cases {
        let gateway = project(&api, &format!("credential: {{ value: s3cret-value, {carrier} }}\n{GET}")).serve();
        result(&gateway, "get", json!({}));
        assert_eq!(api.last().header(header), Some(value));
    }
}

#[test]
fn a_credential_stays_redacted_while_its_call_lasts_however_often_its_file_changes() {
    let released = std::sync::Arc::new(std::sync::Barrier::new(2));
    let waiting = released.clone();
    let api = Api::start(move |asked| {
        let sent = asked.header("authorization").unwrap();
        if sent.ends_with("the-slow-token") {
            waiting.wait();
        }
        reply(200, "Content-Type: text/plain\r\n", sent)
    });
    let project = project(&api, &format!("credential: {{ file: token }}\n{GET}"));
    project.write("token", "the-slow-token");
    let gateway = project.serve();
    let answer = std::thread::scope(|scope| {
        let slow = scope.spawn(|| result(&gateway, "get", json!({})));
        wait_until("the slow call", || !api.asked().is_empty());
        for turn in 0..20 {
            gateway.write("token", &format!("rotated-token-{turn}"));
            result(&gateway, "get", json!({}));
        }
        released.wait();
        slow.join().unwrap().to_string()
    });
    assert!(answer.contains("Bearer [redacted]"), "{answer}");
}

#[test]
fn a_file_is_read_for_each_call_however_it_was_saved() {
    let api = Api::ok();
    let project = project(&api, &format!("credential: {{ file: keys/token }}\n{GET}"));
    let output = project.run(&["serve"]);
    assert!(output.code == 2 && output.stderr.contains("keys/token cannot be read"), "{output:?}");
    project.write("keys/token", "first-token");
    let gateway = project.serve();
    for (saved, sent) in [("second-token\n", "second-token"), ("\u{feff} third-token \r\n\r\n", "third-token")] {
        gateway.write("keys/token", saved);
        result(&gateway, "get", json!({}));
        assert_eq!(api.last().header("authorization"), Some(&*format!("Bearer {sent}")));
    }
    for (saved, cause) in [("", "is empty"), ("one-line\nanother", "more than one line"), ("abc", "too short")] {
        gateway.write("keys/token", saved);
        assert_refused(&gateway, "get", json!({}), "upstream_failed", "no usable credential");
        gateway.wait_for_log(cause);
    }
    std::fs::remove_file(gateway.path("keys/token")).unwrap();
    assert_refused(&gateway, "get", json!({}), "upstream_failed", "no usable credential");
    assert_eq!(api.asked().len(), 2);
}

#[test]
fn no_other_tool_reads_the_credential_or_rewrites_the_document() {
    let (api, files) = (Api::ok(), Mock::http(Era::Modern).tool(write_tool("put"), |_| text("")));
    let http = format!("url: {}\ncredential: {{ file: token }}\nopenapi: api.json\noperations: [a]", api.url);
    let project = Project::new(&format!("{}  files: {{ url: '{}' }}", config(&http), files.url()), PERMIT_ALL);
    project.write("api.json", r#"{ "openapi": "3.0.0", "paths": { "/a": { "get": { "operationId": "a" } } } }"#);
    project.write("keys/1", "first-token");
    project.write("keys/2", "second-token");
    std::os::unix::fs::symlink("keys/1", project.path("token")).unwrap();
    let gateway = project.serve();
    let code = |tool, file| gateway.call("files", tool, json!({ "text": gateway.path(file) })).json["code"].clone();
    for (tool, file) in [("echo", "token"), ("echo", "keys/1"), ("put", "token"), ("put", "api.json")] {
        assert_eq!(code(tool, file), "protected_path", "{tool} {file}");
    }
    assert_eq!([code("echo", "api.json"), code("echo", "keys/2")], [Value::Null, Value::Null]);
    std::os::unix::fs::symlink("keys/2", gateway.path("next")).unwrap();
    std::fs::rename(gateway.path("next"), gateway.path("token")).unwrap();
    wait_until("the new file to be protected", || code("echo", "keys/2") == "protected_path");
}

#[test]
fn a_description_that_holds_the_credential_is_listed_without_it_and_still_fits_its_pin() {
    let api = Api::ok();
    let http = "credential: { value: admin, user: bot }\ntools: { get: { path: /a, description: Lists admin users. } }";
    let gateway = project(&api, http).serve();
    assert_eq!(tools(&gateway)[0]["description"], "Lists [redacted] users.");
    result(&gateway, "get", json!({}));
}

#[test]
fn a_key_that_is_sent_as_the_user_is_removed_too() {
    let key = "k9f8e7d6c5b4a3Zq";
    let api = Api::start(move |asked| reply(200, "", format!("{key} {}", asked.header("authorization").unwrap())));
    let http = format!("credential: {{ user: '${{API_KEY}}', value: api_token }}\n{GET}");
    let echoed = result(&project(&api, &http).env("API_KEY", key).serve(), "get", json!({})).to_string();
    assert!(echoed.contains("Basic") && !echoed.contains(key), "{echoed}");
    assert!(!echoed.contains(&STANDARD.encode(&key.as_bytes()[..15])), "{echoed}");
}
