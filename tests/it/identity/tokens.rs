//! Which tokens are accepted, and what a client is told when one is not.

use aws_lc_rs::hmac;

use super::issuer::{encode, now};
use super::*;

const METADATA: &str = "/.well-known/oauth-protected-resource";

#[test]
fn a_refreshed_token_stays_in_its_run_and_session_and_never_reaches_the_server() {
    let (issuer, mock) = (Issuer::start(), Mock::http(Era::Modern));
    let policy = format!("{PERMIT_ALL} forbid (principal, action, resource) when {{ context.run.calls >= 2 }};");
    let gateway = Gateway::start(&format!("{}issuers: [{}]", mock.config(), issuer.entry("")), &policy);
    let [first, second, third] = [1, 2, 3].map(|id| issuer.token(json!({ "jti": id, "exp": now() + 3600 + id })));
    let before = Client::new(&gateway.mcp_url("mock"), Era::Legacy).key(&first).connect();
    assert_eq!(code_of(&before.call("echo", json!({}))), "");
    let mut after = Client::new(&gateway.mcp_url("mock"), Era::Legacy).key(&second);
    after.session = before.session.clone();
    assert_eq!(text_of(&after.call("echo", json!({}))), "{}");

    let refused = echo(&gateway, &third);
    assert_refused(&refused, 403, "forbidden");
    let record = record_of(&gateway, &refused);
    assert_eq!([&record["agent"], &record["user"], &record["run"]], ["bot", "alice", "@bot/alice"]);
    assert_eq!(echo(&gateway, &issuer.token(json!({ "sub": "bob" }))).status, 200);
    let elsewhere = format!("{:?} {:?} {}", mock.seen("tools/call"), gateway.records(), gateway.stderr());
    assert!(![first, second].iter().any(|token| elsewhere.contains(token)));
}

#[test]
fn a_bad_token_gets_the_challenge_and_is_counted_but_not_journalled() {
    let issuer = Issuer::start();
    let config = issuer.config("")
        + "admin: { listen: 127.0.0.1:0, token: admin-token }\nagents: { keyed: { key: its-own-key } }";
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let (claims, good) = (issuer.claims(json!({})), issuer.token(json!({})));
    let unsigned =
        |algorithm| format!("{}.{}", encode(json!({ "alg": algorithm }).to_string()), encode(claims.to_string()));
    let public_as_secret = hmac::Key::new(hmac::HMAC_SHA256, issuer.signer.jwk("first").to_string().as_bytes());
    let with_hmac = encode(hmac::sign(&public_as_secret, unsigned("HS256").as_bytes()));
    let stranger = Signer::p256();
    let cases = [
        (issuer.token(json!({ "exp": now() - 1 })), "expired"),
        (issuer.token(json!({ "exp": null })), "no expiry"),
        (issuer.token(json!({ "exp": 1e300 })), "not a time"),
        (issuer.token(json!({ "nbf": now() + 3000 })), "not valid yet"),
        (issuer.token(json!({ "aud": "https://gate.example.com.example.org" })), "audience"),
        (issuer.token(json!({ "aud": [] })), "audience"),
        (issuer.token(json!({ "aud": null })), "audience"),
        (issuer.token(json!({ "iss": format!("{}2", issuer.url) })), "not in `issuers`"),
        (issuer.token(json!({ "at_hash": "x" })), "not an access token"),
        (issuer.token(json!({ "typ": "ID" })), "not an access token"),
        (issuer.token(json!({ "cnf": { "jkt": "x" } })), "bound to a key"),
        (issuer.token(json!({ "azp": "keyed" })), "has a key"),
        (issuer.token(json!({ "sub": null })), "no `sub`"),
        (issuer.token(json!({ "padding": "x".repeat(40_000) })), "longer than"),
        (issuer.signer.sign(json!({ "alg": "ES256", "typ": "logout+jwt" }), &claims), "not an access token"),
        (issuer.signer.sign(json!({ "alg": "ES256", "crit": ["b64"] }), &claims), "critical"),
        (issuer.signer.sign(json!({ "alg": "ES384" }), &claims), "not signed with"),
        (stranger.sign(json!({ "alg": "ES256", "kid": "first" }), &claims), "not signed with"),
        (stranger.sign(json!({ "alg": "ES256", "jwk": stranger.jwk("own") }), &claims), "not signed with"),
        (format!("{}.", unsigned("none")), "algorithm is `none`"),
        (format!("{}.", unsigned("ES256")), "not signed with"),
        (format!("{}.{with_hmac}", unsigned("HS256")), "algorithm is `HS256`"),
        (format!("{good}.x"), "not a signed JWT"),
        ("opaque".to_owned(), "not a JWT"),
    ];
    let challenge = format!(r#"Bearer error="invalid_token", resource_metadata="{}{METADATA}/v1/call""#, gateway.url);
    let records = gateway.records().len();
    for (token, cause) in &cases {
        let answer = echo(&gateway, token);
        assert_refused(&answer, 401, cause);
        assert_eq!(answer.headers["www-authenticate"], challenge);
    }
    let metrics = Response::of(http().get(format!("{}/metrics", gateway.admin_url)).bearer_auth("admin-token")).text;
    let counted = metrics.lines().find(|line| line.starts_with("toolgate_unauthenticated")).unwrap();
    assert!(counted.ends_with(&format!(" {}", cases.len())), "{counted}");
    let first = record_of(&gateway, &echo(&gateway, &good));
    assert_eq!(gateway.records()[records], first);
    assert_eq!(echo(&gateway, "its-own-key").status, 200);
    assert_eq!(Response::of(http().get(format!("{}/metrics", gateway.admin_url)).bearer_auth(good)).status, 401);
}

#[test]
fn a_key_verifies_only_what_its_kind_and_its_entry_allow() {
    let (issuer, rsa, ed25519) = (Issuer::start(), Signer::rsa(), Signer::ed25519());
    let with = |id: &str, name: &str, value: Value| {
        let mut key = rsa.jwk(id);
        key[name] = value;
        key
    };
    issuer.state().keys = vec![
        json!({ "kid": "new", "kty": "AKP" }),
        json!({ "kid": "secret", "kty": "oct", "k": "c2VjcmV0" }),
        with("pinned", "alg", json!("RS256")),
        with("encrypts", "use", json!("enc")),
        with("wraps", "key_ops", json!(["wrapKey"])),
        rsa.jwk("rsa"),
        ed25519.jwk("ed"),
    ];
    let gateway = Gateway::start(&issuer.config(""), PERMIT_ALL);
    for (signer, header, status) in [
        (&rsa, json!({ "alg": "RS256", "kid": "rsa", "typ": "JWT" }), 200),
        (&rsa, json!({ "alg": "PS256", "kid": "rsa" }), 200),
        (&rsa, json!({ "alg": "RS256", "kid": "pinned" }), 200),
        (&rsa, json!({ "alg": "RS256" }), 200),
        (&ed25519, json!({ "alg": "EdDSA", "kid": "ed" }), 200),
        (&ed25519, json!({ "alg": "Ed25519", "kid": "ed" }), 200),
        (&rsa, json!({ "alg": "PS256", "kid": "pinned" }), 401),
        (&rsa, json!({ "alg": "RS256", "kid": "encrypts" }), 401),
        (&rsa, json!({ "alg": "RS256", "kid": "wraps" }), 401),
        (&rsa, json!({ "alg": "RS256", "kid": "ed" }), 401),
    ] {
        let token = signer.sign(header.clone(), &issuer.claims(json!({ "aud": ["other", format!("{AUDIENCE}/")] })));
        assert_eq!(echo(&gateway, &token).status, status, "{header}");
    }
}

#[test]
fn a_token_that_was_accepted_still_expires() {
    let issuer = Issuer::start();
    let gateway = Gateway::start(&issuer.config(""), PERMIT_ALL);
    let token = wait_for("a short-lived token to be accepted", || {
        Some(issuer.token(json!({ "exp": now() + 2 }))).filter(|token| echo(&gateway, token).status == 200)
    });
    wait_until("its expiry", || echo(&gateway, &token).text.contains("expired"));
}

#[test]
fn one_issuer_cannot_speak_for_another() {
    let (staff, guests) = (Issuer::start(), Issuer::start());
    let issuers = format!("issuers: [{}, {}]", staff.entry("prefix: 'staff:'"), guests.entry("prefix: 'guest:'"));
    let gateway = Gateway::start(&config(&issuers), r#"permit (principal in Group::"staff:soc", action, resource);"#);
    let machine = json!({ "sub": "bot", "groups": ["soc"] });
    assert_eq!(record_of(&gateway, &echo(&gateway, &staff.token(machine.clone())))["agent"], "staff:bot");
    assert_eq!(echo(&gateway, &staff.token(machine.clone())).status, 200);
    assert_refused(&echo(&gateway, &guests.token(machine)), 403, "no_permit");
    assert_refused(&echo(&gateway, &guests.token(json!({ "iss": staff.url }))), 401, "not signed with");
}

#[test]
fn the_challenge_leads_to_metadata_that_names_an_audience() {
    let issuer = Issuer::start();
    let settings = issuer.config("required_scopes: [tools]");
    let gateway = Gateway::start(&settings, PERMIT_ALL);
    let challenge = |answer: Response| (answer.status, answer.headers["www-authenticate"].to_str().unwrap().to_owned());
    let wanted = |base: &str| (401, format!(r#"Bearer resource_metadata="{base}{METADATA}/mcp/mock", scope="tools""#));
    assert_eq!(challenge(gateway.post("/mcp/mock", None, "{}")), wanted(&gateway.url));
    let metadata = gateway.get(&format!("{METADATA}/mcp/mock"), None);
    assert_eq!(metadata.json["resource"], gateway.mcp_url("mock"));
    assert_eq!(metadata.json["authorization_servers"], json!([issuer.url]));
    assert_eq!(metadata.json["scopes_supported"], json!(["tools"]));
    assert_eq!(metadata.headers["access-control-allow-origin"], "*");
    assert_eq!(gateway.get(METADATA, None).json["resource"], gateway.url);

    let (status, lacking) = challenge(echo(&gateway, &issuer.token(json!({ "scope": "openid" }))));
    assert!(status == 403 && lacking.starts_with(r#"Bearer error="insufficient_scope", scope="tools", resource_"#));
    let token = issuer.token(json!({ "scope": "openid tools" }));
    assert_eq!(echo(&gateway, &token).status, 200);

    reload(&gateway, &format!("{settings}url: {AUDIENCE}/"));
    assert_eq!(challenge(gateway.post("/mcp/mock", None, "{}")), wanted(AUDIENCE));
    assert_eq!(gateway.get(&format!("{METADATA}/mcp/mock"), None).json["resource"], AUDIENCE);
    assert_eq!(echo_with(&gateway, &token, &[("host", "gate.example.com")]).status, 200);

    reload(&gateway, &config("agents: { one: { key: key-of-one } }"));
    assert_eq!(gateway.get(METADATA, None).status, 404);
    assert_eq!(challenge(gateway.post("/mcp/mock", None, "{}")), (401, "Bearer".to_owned()));
}

#[test]
fn unsafe_settings_stop_the_start() {
    let (one, two) = (Issuer::start(), Issuer::start());
    for (issuers, cause) in [
        // Refused as text, before any connection.
        ("{ issuer: 'http://id.invalid', audience: a }".to_owned(), "HTTPS"),
        (one.entry("jwks_url: 'http://id.invalid/keys'"), "HTTPS"),
        (one.entry("").replace(&format!("'{AUDIENCE}'"), "[]"), "`audience` is empty"),
        (one.entry("").replace(AUDIENCE, "${UNSET_AUDIENCE}"), "UNSET_AUDIENCE"),
        (one.entry("ca: missing.pem"), "missing.pem"),
        (one.entry("scopes: ['a b']"), "not one scope"),
        (format!("{}, {}", one.entry("prefix: a"), two.entry("")), "each needs a `prefix`"),
        (format!("{}, {}", one.entry("prefix: a"), two.entry("prefix: ab")), "could collide"),
        (format!("{}, {}", one.entry("prefix: a"), one.entry("prefix: b")), "listed twice"),
    ] {
        let output = Project::new(&format!("issuers: [{issuers}]"), PERMIT_ALL).run(&["serve"]);
        assert!(output.code == 2 && output.stderr.contains(cause), "{issuers}: {output:?}");
    }
}

#[test]
fn delegating_to_a_log_only_agent_leaves_a_call_enforced() {
    let issuer = Issuer::start();
    let policy = format!("{PERMIT_ALL} forbid (principal == User::\"alice\", action, resource);");
    let gateway = Gateway::start(&(issuer.config("") + "agents: { bot: { mode: log-only } }"), &policy);
    assert_eq!(echo(&gateway, &issuer.token(json!({}))).status, 200);
    assert_refused(&echo(&gateway, &issuer.token(json!({ "act": { "sub": "planner" } }))), 403, "forbidden");
}

#[test]
fn an_agent_that_acts_for_many_users_leaves_room_for_anothers_approvals() {
    let issuer = Issuer::start();
    let config = issuer.config("")
        + "approvals: { wait: 0s, max_per_agent: 1, max_open: 6 }\nagents: { other: { key: key-of-other } }";
    let gateway = Gateway::start(&config, "permit (principal, action, resource) when { context.approved };");
    let ask = |user: usize| echo(&gateway, &issuer.token(json!({ "sub": format!("user-{user}") })));
    assert_eq!([0, 1, 2].map(|user| ask(user).status), [202; 3]);
    assert_refused(&ask(3), 403, "this agent has as many");
    assert_eq!(echo(&gateway, "key-of-other").status, 202);
}
