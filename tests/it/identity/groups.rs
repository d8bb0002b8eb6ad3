//! A token that does not say which groups its subject is in.

use super::*;

const NO_CONTRACTORS: &str = r#"forbid (principal in Group::"contractors", action, resource);"#;

fn decisions(gateway: &Gateway, issuer: &Issuer, tokens: &[Value]) -> Vec<String> {
    tokens.iter().map(|changes| echo(gateway, &issuer.token(changes.clone())).outcome()).collect()
}

#[test]
fn unknown_groups_count_against_the_caller_wherever_a_rule_bars_a_group() {
    let issuer = Issuer::start();
    let entities = json!([
        { "uid": { "type": "Group", "id": "contractors" }, "parents": [{ "type": "Team", "id": "outside" }] },
        { "uid": { "type": "Server", "id": "mock" }, "attrs": { "barred": [{ "type": "Group", "id": "contractors" }] } },
    ]);
    let forbid = |condition: &str| format!("{PERMIT_ALL} forbid (principal, action, resource) when {{ {condition} }};");
    for (policy, refusal) in [
        (format!("{PERMIT_ALL} {NO_CONTRACTORS}"), "forbidden"),
        (format!(r#"{PERMIT_ALL} forbid (principal is User in Team::"outside", action, resource);"#), "forbidden"),
        (forbid(r#"context has user && context.user in [Group::"interns", Group::"contractors"]"#), "forbidden"),
        (forbid("resource is Server && principal in resource.barred"), "forbidden"),
        (forbid(r#"if principal in Group::"contractors" then true else false"#), "forbidden"),
        (forbid(r#"context.run.calls >= (if principal in Group::"contractors" then 0 else 9)"#), "forbidden"),
        (r#"permit (principal, action, resource) unless { principal in Group::"contractors" };"#.into(), "no_permit"),
    ] {
        let project = Project::new(&issuer.config(""), &policy);
        project.write("policies/entities.json", &entities.to_string());
        project.write("schemas/own.cedarschema", "entity Server { barred: Set<Group> };");
        let tokens =
            [json!({}), json!({ "groups": ["contractors"] }), json!({ "groups": [] }), json!({ "groups": "a" })];
        assert_eq!(decisions(&project.serve(), &issuer, &tokens), [refusal, refusal, "allow", "allow"], "{policy}");
    }
}

#[test]
fn unknown_groups_gain_nothing_and_spoil_no_rule_that_asks_for_a_known_one() {
    let issuer = Issuer::start();
    let config = issuer.config("") + "agents: { bot: { groups: [staff] } }\nusers: { alice: { groups: [staff] } }";
    let tokens = [json!({}), json!({ "sub": "bot" }), json!({ "sub": "bob" })];
    for (policy, refusal) in [
        (r#"permit (principal in Group::"staff", action, resource);"#.to_owned(), "no_permit"),
        (
            format!(r#"{PERMIT_ALL} forbid (principal, action, resource) unless {{ principal in Group::"staff" }};"#),
            "forbidden",
        ),
    ] {
        assert_eq!(decisions(&Gateway::start(&config, &policy), &issuer, &tokens), ["allow", "allow", refusal]);
    }
}

#[test]
fn the_issuer_s_entry_can_say_that_no_claim_means_no_groups() {
    let issuer = Issuer::start();
    let tokens = [json!({}), json!({ "sub": "bot" }), json!({ "hasgroups": true })];
    for (settings, statuses) in [
        ("", [403, 403, 401]),
        ("missing_groups: none-for-machines", [403, 200, 401]),
        ("missing_groups: none", [200, 200, 401]),
        ("missing_groups: none, claims: { groups: groups }", [200, 200, 401]),
        ("claims: { groups: groups }", [401, 403, 401]),
    ] {
        let gateway = Gateway::start(&issuer.config(settings), &format!("{PERMIT_ALL} {NO_CONTRACTORS}"));
        assert_eq!(tokens.clone().map(|changes| echo(&gateway, &issuer.token(changes)).status), statuses, "{settings}");
    }
}

#[test]
fn a_token_can_be_only_in_the_groups_of_its_own_issuer() {
    let (staff, guests) = (Issuer::start(), Issuer::start());
    let issuers = format!("issuers: [{}, {}]", staff.entry("prefix: 'staff:'"), guests.entry("prefix: 'guest:'"));
    let policy = format!(r#"{PERMIT_ALL} forbid (principal in Group::"guest:trial", action, resource);"#);
    let gateway = Gateway::start(&config(&issuers), &policy);
    assert_eq!(echo(&gateway, &staff.token(json!({}))).status, 200);
    assert_refused(&echo(&gateway, &guests.token(json!({}))), 403, "`missing_groups`");
}

#[test]
fn unknown_groups_hold_for_sub_agents_lists_authzen_and_the_offline_commands() {
    let issuer = Issuer::start();
    let config = issuer.config("");
    let mut gateway = Gateway::start(&config, &format!("{PERMIT_ALL} {NO_CONTRACTORS}"));
    let token = issuer.token(json!({}));
    assert_eq!(echo(&gateway, &token).outcome(), "forbidden");
    let child = post(&gateway, "/v1/agents", &token, &[], json!({ "name": "child" }));
    assert_eq!(echo(&gateway, child.json["key"].as_str().unwrap()).outcome(), "forbidden");
    assert_eq!(gateway.get("/v1/tools", Some(&token)).json["tools"], json!([]));
    let question = json!({
        "subject": { "type": "user", "id": "alice", "properties": { "groups": [] } },
        "action": { "name": "tools/call" },
        "resource": { "type": "tool", "id": "mock/echo" },
    });
    assert_eq!(post(&gateway, "/access/v1/evaluation", &token, &[], question).json["context"]["code"], "forbidden");
    assert_eq!(gateway.run(&["sync"]).code, 0);
    gateway.terminate();

    let flipped = || {
        serde_json::from_str::<Value>(&gateway.run(&["replay", "--format", "json"]).stdout).unwrap()["flipped"].clone()
    };
    assert_eq!(flipped(), 0);
    let case =
        "- { name: a, agent: bot, user: alice, no_groups_claim: true, steps: [{ call: mock/echo, expect: deny }] }";
    gateway.write("test-vectors/a.yaml", case);
    assert_eq!(gateway.run(&["test"]).code, 0);
    let explained = gateway.run(&["explain", "mock/echo", "--agent", "bot", "--no-groups-claim"]);
    assert!(explained.stdout.contains("forbidden by"), "{explained:?}");

    gateway.write_config(&config.replace("audience:", "missing_groups: none, audience:"));
    assert_eq!(flipped(), 3);
    assert_eq!(gateway.run(&["test"]).code, 1);
}
