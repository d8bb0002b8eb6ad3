//! `not_own_user`, when the agent's token and the approver's name one person differently.

use super::*;
use crate::identity::issuer::Issuer;

/// Signs in to the console with an ID token that has these claims, and tries to approve.
fn approve_as(gateway: &Gateway, issuer: &Issuer, mut claims: Value, id: &str) -> Response {
    let url = |path: &str| format!("{}/api/{path}", gateway.admin_url);
    let post = |path: &str, body: Value| http().post(url(path)).header("origin", &gateway.admin_url).json(&body);
    let started = Response::of(post("sign-in/oidc", json!({}))).json;
    let address = url::Url::parse(started["url"].as_str().unwrap()).unwrap();
    let asked = |name: &str| address.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    let own = json!({ "aud": "console", "azp": null, "nonce": asked("nonce"), "groups": ["staff"] });
    claims.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    let token = issuer.signer.sign(json!({ "alg": "ES256", "kid": "first" }), &issuer.claims(claims));
    issuer.state().id_token = token;
    let back = json!({ "oidc": { "code": "code", "state": asked("state"), "flow": started["flow"] } });
    let signed_in = Response::of(post("sign-in", back));
    assert_eq!(signed_in.status, 200, "{}", signed_in.text);
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let consent = post(&format!("approvals/{id}/approve"), json!({ "digest": shown(gateway, id)["digest"] }));
    Response::of(
        consent.header("cookie", cookie).header("toolgate-session", signed_in.json["session"].as_str().unwrap()),
    )
}

#[test]
fn nobody_approves_their_own_agents_call_under_another_of_their_names() {
    let issuer = Issuer::start();
    let oidc = format!("{{ issuer: '{}', client_id: console, roles: {{ approver: [staff] }} }}", issuer.url);
    let settings = config(&bank(), "approvers: { not_own_user: true }", &format!("issuers: [{}]", issuer.entry("")));
    let gateway = Gateway::start(&settings.replace("token-of-admin", &format!("token-of-admin, oidc: {oidc}")), ASK);
    let (own, unknown) = (Some("so someone else must approve"), Some("cannot be told"));
    let okta = json!({ "azp": null, "cid": "0oa1", "sub": "ann@example.com", "uid": "00uann" });
    let entra = json!({ "azp": "app", "sub": "for-the-api", "oid": "id-of-ann", "tid": "t", "scp": "tools" });
    let in_entra = |oid: Option<&str>| json!({ "sub": "for-the-console", "oid": oid, "tid": "t" });
    let plain = json!({ "azp": "app", "sub": "ann" });
    let cases = [
        (okta.clone(), json!({ "sub": "00uann" }), own),
        (okta, json!({ "sub": "00ubob" }), None),
        (json!({ "azp": "app", "sub": "ann@example.com" }), json!({ "sub": "00uann" }), unknown),
        (
            json!({ "azp": "app", "sub": "ann@example.com" }),
            json!({ "sub": "00uann", "email": "Ann@example.com" }),
            own,
        ),
        (entra.clone(), in_entra(Some("id-of-ann")), own),
        (entra.clone(), in_entra(None), unknown),
        (entra, in_entra(Some("id-of-bob")), None),
        (plain.clone(), json!({ "sub": "ann" }), own),
        (plain, json!({ "sub": "bob" }), None),
        // The config has `bot` act for `ann`.
        (Value::Null, json!({ "sub": "00uann", "preferred_username": "ann@example.com" }), own),
        (Value::Null, json!({ "sub": "00uann" }), unknown),
        (Value::Null, json!({ "sub": "00ubob", "preferred_username": "bob@example.com" }), None),
    ];
    for (number, (agent, approver, refusal)) in cases.into_iter().enumerate() {
        let bearer = if agent.is_null() { "key-of-bot".to_owned() } else { issuer.token(agent) };
        let id = id_of(&gateway.call_as(&bearer, "mock", "pay", json!({ "number": number })));
        let answer = approve_as(&gateway, &issuer, approver, &id);
        match refusal {
            Some(cause) => refused(&answer, 403, cause),
            None => assert_eq!(answer.json["state"], "approved", "{number}: {}", answer.text),
        }
    }
}
