//! Holds, approvers, passkeys and notification.

mod clients;
mod deciding;
mod extras;
mod holds;
mod own_user;
mod passkeys;
mod standing;
mod watching;
mod webhook;
mod who;
mod without_id;

use crate::support::*;

const ASK: &str = "@id(\"all\") permit (principal, action, resource);\n\
    @id(\"ask\") forbid (principal, action in Action::\"write\", resource) unless { context.approved };\n";
const PARTIES: &str = "allow_writes: true\n\
    agents: { bot: { key: key-of-bot, user: ann, names_runs: true }, other: { key: key-of-other } }\n";
const ADMIN: &str = "admin: { listen: 127.0.0.1:0, token: token-of-admin }\n";

/// `pay` is a write, and `wipe` is irreversible. Both answer with their arguments.
fn bank() -> Mock {
    let open = |mut tool: Value| {
        tool["inputSchema"] = json!({ "type": "object", "additionalProperties": true });
        tool
    };
    let echo = |exchange: &Exchange| text(exchange.params()["arguments"].to_string());
    Mock::http(Era::Modern).tool(open(write_tool("pay")), echo).tool(open(json!({ "name": "wipe" })), echo)
}

fn config(mock: &Mock, server: &str, more: &str) -> String {
    format!("{PARTIES}{ADMIN}servers:\n  mock: {{ {}, {server} }}\n{more}", mock.reach())
}

fn start(mock: &Mock, more: &str) -> Gateway {
    Gateway::start(&config(mock, "", more), ASK)
}

/// How many writes have reached the server.
fn made(mock: &Mock) -> usize {
    mock.seen("tools/call").iter().filter(|seen| seen.message["params"]["name"] != "echo").count()
}

fn pay(gateway: &Gateway, arguments: Value) -> Response {
    gateway.call_as("key-of-bot", "mock", "pay", arguments)
}

#[track_caller]
fn id_of(held: &Response) -> String {
    assert_eq!((held.status, &held.json["code"]), (202, &json!("approval_required")), "{}", held.text);
    held.json["approval"].as_str().unwrap().to_owned()
}

/// A request to the admin API as this operator: a GET, or with a body a POST.
fn api(gateway: &Gateway, who: &str, path: &str, body: Option<Value>) -> Response {
    let url = format!("{}/api/{path}", gateway.admin_url);
    let request = body.map_or_else(|| http().get(&url), |body| http().post(&url).json(&body));
    Response::of(request.bearer_auth(format!("token-of-{who}")))
}

fn shown(gateway: &Gateway, id: &str) -> Value {
    api(gateway, "admin", &format!("approvals/{id}"), None).json
}

fn approve(gateway: &Gateway, who: &str, id: &str) -> Response {
    api(gateway, who, &format!("approvals/{id}/approve"), Some(json!({ "digest": shown(gateway, id)["digest"] })))
}

fn first_pending(gateway: &Gateway) -> String {
    wait_for("an approval", || {
        api(gateway, "admin", "approvals", None).json["approvals"][0]["id"].as_str().map(Into::into)
    })
}

#[track_caller]
fn refused(response: &Response, status: u16, cause: &str) {
    assert!(response.status == status && response.text.contains(cause), "{} {}", response.status, response.text);
}

fn events_of(records: &[Value], call: &Value) -> Vec<String> {
    records.iter().filter(|record| record["call"] == *call).map(|it| it["event"].as_str().unwrap().to_owned()).collect()
}
