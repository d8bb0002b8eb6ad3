use jiff::Timestamp;

use super::*;

const GRANTABLE: &str = "grantable: { on-call: { operators: [admin, olga], max: 2h } }";
/// Every agent may save, and of the users only those on call.
const POLICY: &str = r#"@id("echo") permit (principal, action == Action::"mock/echo", resource);
@id("agents") permit (principal is Agent, action, resource);
@id("on-call") permit (principal in Group::"on-call", action, resource);"#;
const GRANT: &str = "grant --user ann --group on-call --reason INC-7 --for";

fn start(more: &str) -> (Mock, Gateway) {
    let mock = Mock::http(Era::Modern);
    let gateway = Gateway::start(&config(&mock, more), POLICY);
    (mock, gateway)
}

fn saves(gateway: &Gateway) -> [bool; 3] {
    ["bot", "helper", "other"].map(|agent| outcome(gateway, agent, "save") == "allow")
}

#[test]
fn a_grant_outlasts_a_crash_ends_on_time_and_is_counted_by_explain_and_replay_afterwards() {
    let (mock, mut gateway) = start(GRANTABLE);
    assert_eq!(saves(&gateway), [false; 3]);
    let grant = command_json(&gateway, &format!("{GRANT} 6s"))["granted"].take();
    let (id, expires) =
        (grant["id"].as_str().unwrap(), grant["expires"].as_str().unwrap().parse::<Timestamp>().unwrap());
    let allowed = gateway.call_as("key-of-bot", "mock", "save", json!({}));
    assert_eq!((allowed.outcome().as_str(), saves(&gateway)), ("allow", [true, true, false]));
    gateway.kill();
    gateway.restart();
    wait_until("the grant's end", || {
        let (before, is_allowed) = (Timestamp::now(), outcome(&gateway, "bot", "save") == "allow");
        assert!(if is_allowed { before < expires } else { Timestamp::now() >= expires });
        !is_allowed
    });
    assert_eq!(command(&gateway, "grants"), "No grant is in force.\n");

    let records = gateway.records_after(1, "grant_expired");
    let of = |event: &str| records.iter().find(|record| record["event"] == event).unwrap();
    assert_eq!(
        json!([of("granted")["grant"], of("granted")["user"], of("granted")["reason"]]),
        json!([id, "ann", "INC-7"])
    );
    assert_eq!([&of("grant_expired")["grant"], &of("permitted")["grants"][0]["grant"]], [id, id]);
    let explain = format!("explain {}", allowed.json["call"].as_str().unwrap());
    let explained = command(&gateway, &explain);
    assert!(explained.contains("judged again: allow") && explained.contains(id), "{explained}");
    assert!(command(&gateway, "log").contains("for ann with on-call granted: ok"));
    command(&gateway, "replay");

    // Rules under which it could not have been granted would have refused the call.
    gateway.terminate();
    gateway.write_config(&config(&mock, ""));
    assert_eq!(gateway.run(&["replay"]).code, 1);
    assert!(command(&gateway, &explain).contains("today's `grantable` does not allow"));
}

#[test]
fn a_grant_changes_what_a_connected_client_is_offered_and_ends_when_it_is_revoked() {
    let (_mock, gateway) = start(GRANTABLE);
    let client = Client::new(&gateway.mcp_url("mock"), Era::Modern).key("key-of-bot").connect();
    let mut changes = client.listen(&[]);
    assert_eq!(client.tool_names(), ["echo"]);
    let id = command_json(&gateway, &format!("{GRANT} 1h"))["granted"]["id"].as_str().unwrap().to_owned();
    changes.expect("notifications/tools/list_changed");
    assert_eq!(client.tool_names(), ["echo", "save"]);
    assert!(
        command(&gateway, "grants --user ann").contains(&id) && !command(&gateway, "grants --user bob").contains(&id)
    );

    command(&gateway, "sync");
    let vector = command(&gateway, "explain --agent bot mock/save --vector");
    assert!(vector.contains("on-call") && vector.contains("expect: allow"), "{vector}");
    let tried = api(&gateway, "vic", "playground", Some(json!({ "agent": "bot", "call": "mock/save" })));
    assert!(tried.json["explanation"]["decision"] == "allow" && tried.text.contains(&id), "{tried:?}");

    command(&gateway, &format!("grants revoke {id} --reason done"));
    assert_eq!((saves(&gateway), client.tool_names()), ([false; 3], vec!["echo".to_owned()]));
    assert_fails(&gateway, &format!("grants revoke {id}"), "no such grant");
    assert_fails(&gateway, "grants revoke", "name a grant's id");
    gateway.write("test-vectors/grant.yaml", &vector);
    command(&gateway, "test");
    gateway.write("test-vectors/grant.yaml", &vector.replace("group: on-call", "group: oncall"));
    assert_fails(&gateway, "test", "did you mean `on-call`");
}

#[test]
fn only_the_listed_operators_grant_and_only_what_the_config_allows() {
    let listed = "grantable: { on-call: { operators: [olga], users: [ann], max: 2h } }";
    let (mock, gateway) = start(listed);
    let ask = |operator, changes: Value| {
        let mut body = json!({ "user": "ann", "group": "on-call", "for": "1h", "reason": "INC-7" });
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        api(&gateway, operator, "grants", Some(body))
    };
    assert_eq!(["vic", "max"].map(|operator| ask(operator, json!({})).status), [403, 403]);
    assert_fails(&gateway, &format!("{GRANT} 1h"), "only these operators may grant `on-call`: olga");
    for (changes, cause) in [
        (json!({ "group": "root" }), "not under `grantable`"),
        (json!({ "user": "bob" }), "does not list the user bob"),
        (json!({ "user": null, "agent": "bot" }), "does not list the agent bot"),
        (json!({ "agent": "bot" }), "either a `user` or an `agent`"),
        (json!({ "for": "3h" }), "at most 2h"),
        (json!({ "for": "0s" }), "more than 0s"),
        (json!({ "for": "soon" }), "not a length of time"),
        (json!({ "reason": " " }), "needs a `reason`"),
    ] {
        let answer = ask("olga", changes);
        assert!(matches!(answer.status, 400 | 422) && answer.text.contains(cause), "{cause}: {answer:?}");
    }
    assert_eq!(saves(&gateway), [false; 3]);
    assert_eq!((ask("olga", json!({})).status, saves(&gateway)), (200, [true, true, false]));

    reload(&gateway, &config(&mock, &listed.replace("[ann]", "[bob]")));
    assert_eq!(saves(&gateway), [false; 3]);
    assert!(command(&gateway, "grants").contains("gives nothing"));
    let revoke = |operator| api(&gateway, operator, "grants/revoke", Some(json!({ "user": "ann" }))).status;
    assert_eq!(["vic", "max", "olga"].map(revoke), [403, 200, 404]);
}

#[test]
fn a_grant_to_an_agent_can_be_made_with_no_gateway_running_and_is_not_its_user_s() {
    let mock = Mock::http(Era::Modern);
    let policy = POLICY.replace("principal is Agent", "principal is User");
    let mut gateway = Gateway::start(&config(&mock, GRANTABLE), &policy);
    gateway.terminate();
    command(&gateway, "grant --agent helper --group on-call --for 1h --reason deploy");
    assert_fails(
        &gateway,
        "grant --agent hlper --group on-call --for 1h --reason deploy",
        "does not have the agent hlper",
    );
    gateway.restart();
    assert_eq!(saves(&gateway), [false, true, false]);
    // The group has no lasting member, and the policy on it is not dead for that.
    assert!(!format!("{:?}", gateway.run(&["check"])).contains("on-call"));
}

#[test]
fn an_approval_does_not_outlast_the_grant_that_the_call_needs() {
    let mock = Mock::http(Era::Modern);
    let ask = r#"@id("ask") forbid (principal, action == Action::"mock/save", resource) unless { context.approved };"#;
    let gateway =
        Gateway::start(&config(&mock, &format!("{GRANTABLE}\napprovals: {{ wait: 30s }}")), &format!("{POLICY}{ask}"));
    command(&gateway, &format!("{GRANT} 1h"));
    std::thread::scope(|scope| {
        let call = scope.spawn(|| outcome(&gateway, "bot", "save"));
        let pending = || api(&gateway, "max", "approvals", None).json["approvals"][0]["id"].as_str().map(str::to_owned);
        let approval = wait_for("the approval", pending);
        command(&gateway, "grants revoke --group on-call");
        command(&gateway, &format!("approvals approve {approval}"));
        assert_eq!(call.join().unwrap(), "forbidden");
    });
    assert!(mock.seen("tools/call").is_empty());
}

#[test]
fn suggest_drafts_no_permit_from_calls_under_a_grant() {
    let (_mock, gateway) = start(GRANTABLE);
    command(&gateway, &format!("{GRANT} 1h"));
    (0..6)
        .for_each(|_| assert_eq!([outcome(&gateway, "bot", "save"), outcome(&gateway, "other", "echo")], ["allow"; 2]));
    gateway.records_after(12, "executed");
    command(&gateway, "suggest --out draft");
    let draft = std::fs::read_to_string(gateway.path("draft/policies/suggested.cedar")).unwrap();
    assert!(draft.contains("mock/echo") && !draft.contains("mock/save"), "{draft}");
}

#[test]
fn a_grantable_group_that_nobody_could_grant_is_a_fault() {
    for (grantable, cause) in [
        ("{ g: { operators: [] } }", "name at least one"),
        ("{ g: { operators: [olgaa] } }", "did you mean `olga`"),
        ("{ g: { operators: [admin], users: [eve] } }", "does not have the user eve"),
        ("{ g: { operators: [admin] } }\ngroups: [on-call]", "is not among the config's `groups`"),
    ] {
        let project = Project::new(&format!("{PARTIES}grantable: {grantable}"), PERMIT_ALL);
        assert_fails(&project, "check", cause);
    }
}

#[test]
fn a_subscription_ends_with_the_grant_that_allowed_it() {
    let mock = Mock::stdio(Era::Legacy);
    let gateway = Gateway::start(&config(&mock, GRANTABLE), POLICY);
    command(&gateway, &format!("{GRANT} 1h"));
    let client = Client::new(&gateway.mcp_url("mock"), Era::Modern).key("key-of-bot").connect();
    let _changes = client.listen(&["mock://doc"]);
    mock.wait_for("resources/subscribe");
    assert!(mock.seen("resources/unsubscribe").is_empty());
    command(&gateway, "grants revoke --user ann");
    assert_eq!(mock.wait_for("resources/unsubscribe").message["params"]["uri"], "mock://doc");
}
