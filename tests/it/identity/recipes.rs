//! The manual's recipes, as it prints them, with tokens of the shape that each provider documents.

use super::*;

/// A gateway with the recipe under this heading. Only the place of the keys is changed, to that of `issuer`.
fn serve(heading: &str, issuer: &Issuer) -> Gateway {
    let page = include_str!("../../../docs/reference/identity.md");
    let recipe = page.split_once(&format!("\n### {heading}\n")).unwrap().1.split_once("```yaml\n").unwrap().1;
    let lines = recipe.split_once("```").unwrap().0.lines().filter(|line| !line.contains("jwks_url:"));
    let recipe = format!("{}\n    jwks_url: {}/keys\n", lines.collect::<Vec<_>>().join("\n"), issuer.url);
    Gateway::start(&config(&recipe), PERMIT_ALL)
}

/// The token must be accepted as `agent`, and refused with each of the changes.
#[track_caller]
fn assert_recipe(heading: &str, issuer: &Issuer, claims: Value, agent: &str, refused: &[(Value, &str)]) {
    let gateway = serve(heading, issuer);
    let token = |changes: &Value| {
        let mut all = json!({ "azp": null });
        for more in [&claims, changes] {
            all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        }
        issuer.signer.sign(json!({ "alg": "ES256", "kid": "first", "typ": "JWT" }), &issuer.claims(all))
    };
    let record = record_of(&gateway, &echo(&gateway, &token(&json!({}))));
    assert_eq!([&record["agent"], &record["user"]], [&json!(agent), &Value::Null]);
    for (changes, cause) in refused.iter().chain([&(json!({ "aud": "https://other.example.com" }), "audience")]) {
        let answer = echo(&gateway, &token(changes));
        assert!(matches!(answer.status, 401 | 403) && answer.text.contains(cause), "{changes}: {answer:?}");
    }
}

#[test]
fn a_kubernetes_service_account_is_an_agent() {
    let agent = "system:serviceaccount:ops:triage";
    let claims = json!({
        "iss": "https://oidc.cluster.example.com", "aud": [AUDIENCE], "sub": agent,
        "kubernetes.io": { "namespace": "ops", "serviceaccount": { "name": "triage", "uid": "1" } },
    });
    assert_recipe("Kubernetes", &Issuer::start(), claims, agent, &[(json!({ "aud": null }), "audience")]);
}

#[test]
fn a_github_actions_job_is_an_agent_only_for_its_own_organization() {
    let agent = "repo:acme/api:ref:refs/heads/main";
    let claims = json!({
        "iss": "https://token.actions.githubusercontent.com", "sub": agent, "actor": "ann",
        "repository": "acme/api", "repository_owner": "acme", "repository_owner_id": "65",
    });
    let strangers = [json!("66"), Value::Null].map(|id| (json!({ "repository_owner_id": id }), "repository_owner_id"));
    assert_recipe("GitHub Actions", &Issuer::start(), claims, agent, &strangers);
}

#[test]
fn a_spiffe_workload_is_an_agent() {
    let (issuer, agent) = (Issuer::start(), "spiffe://example.org/ops/triage");
    let claims = json!({ "iss": null, "aud": [AUDIENCE], "sub": agent });
    issuer.state().keys[0]["use"] = json!("jwt-svid");
    let foreign = [(json!({ "sub": "spiffe://example.org.example.net/ops/triage" }), "not in `issuers`")];
    assert_recipe("SPIFFE", &issuer, claims.clone(), agent, &foreign);

    issuer.state().keys[0]["use"] = json!("x509-svid");
    assert_refused(&echo(&serve("SPIFFE", &issuer), &issuer.token(claims)), 401, "not signed");
}

#[test]
fn a_cognito_client_is_an_agent_without_an_audience() {
    let client = "4lhg1example7client2id";
    let claims = json!({
        "iss": "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_AbCdEfGhI", "aud": null, "sub": client,
        "client_id": client, "token_use": "access", "scope": "toolgate/tools",
    });
    let refused = [
        (json!({ "client_id": "another", "sub": "another" }), "audience"),
        (json!({ "client_id": null }), "audience"),
        (json!({ "scope": "other-api/read" }), "toolgate/tools"),
        (json!({ "aud": client, "token_use": "id" }), "not an access token"),
    ];
    assert_recipe("Amazon Cognito", &Issuer::start(), claims, client, &refused);
}

#[test]
fn an_entra_application_needs_its_role_as_a_person_needs_the_scope() {
    let issuer = Issuer::start();
    let mut claims = json!({
        "iss": "https://login.microsoftonline.com/TENANT/v2.0", "aud": "API-CLIENT-ID", "azp": "app",
        "sub": "object", "oid": "object", "tid": "TENANT", "roles": ["Tools.Use"],
    });
    assert_recipe("Entra ID applications", &issuer, claims.clone(), "app", &[(json!({ "roles": null }), "Tools.Use")]);
    (claims["sub"], claims["scp"], claims["roles"]) = (json!("pairwise"), json!("Tools.Use"), Value::Null);
    let gateway = serve("Entra ID applications", &issuer);
    assert_eq!(record_of(&gateway, &echo(&gateway, &issuer.token(claims)))["user"], "object");
}
