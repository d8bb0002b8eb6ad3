//! The tokens here have the shapes that each provider documents. Their values are made up.

use serde_json::json;

use super::*;

const CONFIG: &str = "
agents: { keyed: { key: k }, hashed: { key_sha256: h }, listed: { groups: [bots] }, bound: { user: alice } }
users: { alice: { groups: [staff] } }";

fn read(settings: &str, claims: Value) -> Result<Caller, String> {
    let text = format!("{CONFIG}\nissuers: [{{ issuer: i, audience: a, {settings} }}]");
    let config = Config::parse(&text, "toolgate.yaml".as_ref()).unwrap();
    caller(claims.as_object().unwrap(), &config.issuers[0], &config)
}

/// Such as `agent[group] < delegator for user[group]`.
fn parties(settings: &str, claims: Value) -> String {
    let show = |party: &Party| format!("{}[{}]", party.id, party.groups.join(" ")).replace("[]", "");
    let caller = read(settings, claims).unwrap();
    let agents = caller.agents().map(show).collect::<Vec<_>>().join(" < ");
    caller.user.iter().fold(agents, |agents, user| format!("{agents} for {}", show(user)))
}

#[test]
fn entra_id() {
    let v1 = json!({ "ver": "1.0", "appid": "c", "sub": "s", "oid": "o", "tid": "t", "scp": "a b", "groups": ["g"] });
    assert_eq!(parties("", v1.clone()), "c for s[g]");
    assert_eq!(parties("claims: { user: oid }", v1.clone()), "c for o[g]");
    assert_eq!(Vec::from_iter(read("", v1).unwrap().scopes), ["a", "b"]);
    let application = json!({ "ver": "2.0", "azp": "c", "sub": "o", "oid": "o", "tid": "t", "roles": ["Reader"] });
    assert_eq!(parties("claims: { user: oid, groups: roles }", application), "c[Reader]");
    assert_eq!(parties("", json!({ "azp": "c", "sub": "s", "oid": "o", "idtyp": "app" })), "c");
    assert_eq!(parties("", json!({ "azp": "c", "sub": "o", "oid": "o", "tid": "t", "idtyp": "user" })), "c for o");
}

#[test]
fn okta() {
    let person =
        json!({ "cid": "0oa", "uid": "00u", "sub": "a@example.com", "scp": ["x", "y"], "groups": ["Everyone"] });
    assert_eq!(parties("", person.clone()), "0oa for a@example.com[Everyone]");
    assert_eq!(Vec::from_iter(read("", person).unwrap().scopes), ["x", "y"]);
    assert_eq!(parties("claims: { user: uid }", json!({ "cid": "0oa", "sub": "0oa", "groups": "one" })), "0oa[one]");
}

#[test]
fn auth0() {
    let settings = "claims: { groups: 'https://example.com/roles' }";
    let person = json!({ "azp": "c", "sub": "auth0|1", "https://example.com/roles": ["soc"] });
    assert_eq!(parties(settings, person), "c for auth0|1[soc]");
    assert_eq!(parties(settings, json!({ "azp": "c", "sub": "c@clients", "gty": "client-credentials" })), "c");
    assert_eq!(parties(settings, json!({ "client_id": "c", "sub": "c@clients" })), "c");
}

#[test]
fn keycloak() {
    let settings = "claims: { user: preferred_username, groups: realm_access.roles }";
    let token = |name: &str, mark: &str| {
        json!({ "typ": "Bearer", "azp": "Bot", "sub": "u", "preferred_username": name, mark: "Bot",
                "realm_access": { "roles": ["soc"] } })
    };
    assert_eq!(parties(settings, token("alice", "sid")), "Bot for alice[soc staff]");
    for mark in ["clientHost", "clientId", "client_id"] {
        assert_eq!(parties(settings, token("service-account-bot", mark)), "Bot[soc]");
        assert_eq!(parties(settings, token("bob", mark)), "Bot for bob[soc]");
    }
    assert_eq!(parties(settings, token("service-account-bot", "sid")), "Bot for service-account-bot[soc]");
}

#[test]
fn the_config_adds_groups_and_a_user() {
    assert_eq!(
        parties("", json!({ "azp": "listed", "sub": "alice", "groups": ["a"] })),
        "listed[bots] for alice[a staff]"
    );
    assert_eq!(parties("", json!({ "azp": "bound", "sub": "bound", "groups": ["a"] })), "bound[a] for alice[staff]");
    assert_eq!(
        parties("prefix: 'x:'", json!({ "azp": "keyed", "sub": "alice", "groups": ["a"] })),
        "x:keyed for x:alice[x:a]"
    );
}

#[test]
fn a_machine_s_token_may_name_a_user_in_a_claim_of_its_own() {
    assert_eq!(parties("claims: { user: for }", json!({ "azp": "c", "sub": "c", "for": "bob" })), "c for bob");
    assert_eq!(parties("claims: { agent: sub }", json!({ "sub": "repo:acme/api" })), "repo:acme/api");
}

#[test]
fn actors_become_the_chain_and_the_run_is_the_first_one_s() {
    let token =
        json!({ "azp": "c", "sub": "bob", "act": { "sub": "c", "act": { "sub": "b", "act": { "sub": "listed" } } } });
    assert_eq!(parties("", token.clone()), "c < b < listed[bots] for bob");
    assert_eq!(read("", token).unwrap().run, "@listed/bob");
    assert_eq!(parties("", json!({ "azp": "c", "sub": "bob", "act": { "client_id": "b" } })), "c < b for bob");
}

#[test]
fn a_stray_mark_of_a_machine_drops_no_party() {
    assert_eq!(parties("", json!({ "azp": "c", "sub": "bob", "clientId": "c", "clientHost": "h" })), "c for bob");
    let exchanged = json!({ "azp": "c", "sub": "b@clients", "gty": "client-credentials", "act": { "sub": "c" } });
    assert_eq!(parties("", exchanged), "c for b@clients");
}

#[test]
fn claims_are_flattened() {
    let token = json!({ "azp": "c", "sub": "c", "n": 1, "none": [], "a": { "b": [true, { "c": "d" }], "gone": null } });
    let flat = json!({ "azp": ["c"], "sub": ["c"], "n": ["1"], "none": [], "a.b": ["true"], "a.b.c": ["d"] });
    assert_eq!(json!(read("", token).unwrap().claims), flat);
}

#[test]
fn what_would_lose_a_party_or_a_group_is_refused() {
    let deep = (0..9).fold(Value::Null, |act, depth| json!({ "sub": depth.to_string(), "act": act }));
    for (settings, changes, cause) in [
        ("", json!({ "azp": null }), "names no agent"),
        ("", json!({ "azp": "", "client_id": "c" }), "`azp` is not valid"),
        ("", json!({ "azp": "keyed" }), "has a key"),
        ("", json!({ "azp": "hashed/child" }), "has a key"),
        ("", json!({ "act": { "sub": "keyed" } }), "has a key"),
        ("", json!({ "azp": "bound" }), "another user"),
        ("", json!({ "sub": null }), "no `sub`"),
        ("", json!({ "sub": ["bob"] }), "must be text"),
        ("", json!({ "sub": "bob\u{200b}" }), "hidden"),
        ("", json!({ "act": "b" }), "An actor"),
        ("", json!({ "act": { "sub": "b", "act": {} } }), "An actor"),
        ("", json!({ "act": deep }), "more than 8"),
        ("", json!({ "groups": [{ "id": "g" }] }), "neither text"),
        ("", json!({ "_claim_names": { "groups": "src1" } }), "overage"),
        ("", json!({ "hasgroups": true }), "overage"),
        ("", json!({ "k".repeat(10_000): vec![0; 100] }), "too many nested"),
        ("claims: { agent: bot }", json!({}), "no `bot`"),
        ("claims: { user: email }", json!({}), "no `email`"),
        ("claims: { groups: groups }", json!({}), "no `groups`"),
        ("claims: { run: job }", json!({ "job": "@keyed" }), "run is not valid"),
        ("required_claims: [org.id]", json!({ "org": {} }), "no `org.id`"),
    ] {
        let mut claims = json!({ "azp": "c", "sub": "bob" });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let refusal = read(settings, claims).unwrap_err();
        assert!(refusal.contains(cause), "{changes}: {refusal}");
    }
}
