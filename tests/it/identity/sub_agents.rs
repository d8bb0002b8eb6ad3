//! `POST /v1/agents`, and the credentials that it gives.

use super::issuer::now;
use super::*;

const PARENT: &str = "key-of-parent";
const AGENTS: &str =
    "agents: { parent: { key: key-of-parent, groups: [soc], names_runs: true }, other: { key: key-of-other } }";

fn ask(gateway: &Gateway, bearer: &str, wish: Value) -> Response {
    post(gateway, "/v1/agents", bearer, &[], wish)
}

#[track_caller]
fn key_in(answer: &Response) -> String {
    assert_eq!(answer.status, 201, "{answer:?}");
    answer.json["key"].as_str().unwrap().to_owned()
}

#[track_caller]
fn child_of(gateway: &Gateway, bearer: &str) -> String {
    key_in(&ask(gateway, bearer, json!({ "name": "child" })))
}

#[test]
fn a_child_is_in_its_parent_s_run_and_no_header_moves_it() {
    let policy = format!("{PERMIT_ALL} forbid (principal, action, resource) when {{ context.run.calls >= 3 }};");
    let gateway = Gateway::start(&config(AGENTS), &policy);
    let headers =
        [("toolgate-run", "SOC-1"), ("toolgate-task", "INC-7"), ("toolgate-versions", "model=big, prompt=v1")];
    let minted = post(&gateway, "/v1/agents", PARENT, &headers, json!({ "name": "triage" }));
    assert_eq!([&minted.json["name"], &minted.json["run"]], ["parent/triage", "SOC-1"]);
    assert_eq!(minted.headers["cache-control"], "no-store");
    let child = key_in(&minted);

    let record = record_of(&gateway, &echo_with(&gateway, &child, &[("toolgate-versions", "model=small")]));
    assert_eq!([&record["agent"], &record["run"], &record["task"]], ["parent/triage", "SOC-1", "INC-7"]);
    assert_eq!(record["versions"], json!({ "model": "small", "prompt": "v1" }));
    for run in ["SOC-2", "@parent"] {
        let moved = [("toolgate-run", run)];
        assert_refused(&echo_with(&gateway, &child, &moved), 403, "stays in its parent's run");
        assert_refused(&post(&gateway, "/v1/agents", &child, &moved, json!({ "name": "a" })), 403, "stays in");
    }
    assert_eq!(echo_with(&gateway, &child, &headers).status, 200);
    assert_eq!(echo_with(&gateway, PARENT, &headers).status, 200);
    assert_refused(&echo(&gateway, &child_of(&gateway, &child)), 403, "forbidden");
    assert_eq!(post(&gateway, "/v1/agents", "key-of-other", &[], json!({ "name": "a" })).json["run"], "@other");
    assert!(!format!("{:?} {}", gateway.records(), gateway.stderr()).contains(&child));
}

#[test]
fn tools_only_narrow_and_depth_is_bounded() {
    let gateway = Gateway::start(&config(&format!("allow_writes: true\n{AGENTS}")), PERMIT_ALL);
    let child = key_in(&ask(&gateway, PARENT, json!({ "name": "reader", "tools": ["mock/ec*"] })));
    for wider in ["mock/save", "mock/e*", "*"] {
        assert_refused(&ask(&gateway, &child, json!({ "name": "a", "tools": [wider] })), 403, "more than");
    }
    let idle = key_in(&ask(&gateway, &child, json!({ "name": "idle", "tools": [] })));
    assert_eq!(echo(&gateway, &idle).status, 403);

    let deepest = (0..3).fold(child, |parent, _| child_of(&gateway, &parent));
    assert_eq!(Client::new(&gateway.mcp_url("mock"), Era::Modern).key(&deepest).connect().tool_names(), ["echo"]);
    assert_eq!(echo(&gateway, &deepest).status, 200);
    assert_eq!(gateway.call_as(&deepest, "mock", "save", json!({})).status, 403);
    assert_eq!(gateway.call_as(PARENT, "mock", "save", json!({})).status, 200);
    assert_refused(&ask(&gateway, &deepest, json!({ "name": "a" })), 403, "4 deep");
}

#[test]
fn a_child_expires_and_no_later_than_its_parent() {
    let issuer = Issuer::start();
    let gateway = Gateway::start(&(issuer.config("") + AGENTS), PERMIT_ALL);
    let expiry = |answer: &Response| answer.json["expires"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let end = now() + 600;
    let child = ask(&gateway, &issuer.token(json!({ "exp": end })), json!({ "name": "a", "ttl": "2h" }));
    let grandchild = ask(&gateway, &key_in(&child), json!({ "name": "b", "ttl": 7200 }));
    assert_eq!([expiry(&child).as_second(), expiry(&grandchild).as_second()], [end, end]);
    assert_eq!(record_of(&gateway, &echo(&gateway, &key_in(&grandchild)))["run"], "@bot/alice");

    let brief = key_in(&ask(&gateway, PARENT, json!({ "name": "a", "ttl": "1s" })));
    wait_until("its expiry", || echo(&gateway, &brief).text.contains("expired"));
    assert_eq!(ask(&gateway, &brief, json!({ "name": "b" })).status, 401);
}

#[test]
fn a_child_outlasts_a_crash_and_follows_its_parent_s_entry() {
    let settings = config(AGENTS);
    let mut gateway = Gateway::start(&settings, r#"permit (principal in Group::"soc", action, resource);"#);
    let child = child_of(&gateway, PARENT);
    gateway.kill();
    gateway.restart();
    assert_eq!(echo(&gateway, &child).status, 200);
    for (old, new, status) in [
        ("groups: [soc]", "groups: []", 403),
        ("key-of-parent", "another-key", 401),
        ("parent: {", "renamed: {", 401),
        ("names_runs: true", "user: alice", 401),
    ] {
        reload(&gateway, &settings.replace(old, new));
        assert_eq!(echo(&gateway, &child).status, status, "{new}");
    }
    gateway.write_config(&settings.replace(AGENTS, ""));
    gateway.restart();
    assert_eq!(echo(&gateway, &child).status, 401);
}

#[test]
fn a_token_s_child_ends_with_the_entry_the_issuer_or_the_signing_key() {
    let issuer = Issuer::start();
    let (unlisted, entry) = (issuer.config("refresh: 1s"), "agents: { bot: { groups: [soc] } }");
    let gateway = Gateway::start(&format!("{unlisted}{entry}"), PERMIT_ALL);
    let child = child_of(&gateway, &issuer.token(json!({})));
    assert_eq!(echo(&gateway, &child).status, 200);
    reload(&gateway, &unlisted);
    assert_refused(&echo(&gateway, &child), 401, "removed");
    reload(&gateway, &config(entry));
    assert_refused(&echo(&gateway, &child), 401, "not in `issuers`");

    reload(&gateway, &unlisted);
    let child = child_of(&gateway, &issuer.token(json!({})));
    issuer.state().keys.clear();
    wait_until("the child's refusal", || echo(&gateway, &child).status == 401);
}

#[test]
fn an_altered_credential_or_another_gateway_s_is_refused() {
    let [gateway, other] = [(), ()].map(|()| Gateway::start(&config(AGENTS), PERMIT_ALL));
    let child = child_of(&gateway, PARENT);
    let altered = [6, 20, 60, child.len() - 3].map(|place| {
        let mut bytes = child.clone().into_bytes();
        bytes[place] = if bytes[place] == b'A' { b'B' } else { b'A' };
        String::from_utf8(bytes).unwrap()
    });
    for key in altered.into_iter().chain(["tgs_".to_owned(), child_of(&other, PARENT)]) {
        assert_refused(&echo(&gateway, &key), 401, "not a credential");
    }
}

#[test]
fn a_bad_wish_is_refused_with_its_cause() {
    let gateway = Gateway::start(&config(AGENTS), PERMIT_ALL);
    for (wish, cause) in [
        (json!({}), "missing field `name`"),
        (json!(["a", null, null]), "must be an object"),
        (json!({ "name": "a", "tool": ["mock/echo"] }), "unknown field `tool`"),
        (json!({ "name": "a/b" }), "`name` has"),
        (json!({ "name": "a", "tools": ["echo"] }), "SERVER/TOOL"),
        (json!({ "name": "a", "tools": ["mok/echo"] }), "SERVER/TOOL"),
        (json!({ "name": "a", "tools": vec!["mock/echo"; 1000] }), "longer than"),
        (json!({ "name": "a", "ttl": "9h" }), "up to 8h"),
        (json!({ "name": "a", "ttl": 0 }), "`ttl` is"),
        (json!({ "name": "a", "ttl": -5 }), "`ttl` is"),
    ] {
        assert_refused(&ask(&gateway, PARENT, wish), 400, cause);
    }
    assert_eq!(gateway.post("/v1/agents", None, r#"{"name":"a"}"#).status, 401);
}
