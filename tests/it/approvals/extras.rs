//! What a request brings to its server besides the arguments.

use super::*;

fn pay_with(gateway: &Gateway, tenant: Option<&str>, mut params: Value) -> Value {
    let client = Client::new(&gateway.mcp_url("mock"), Era::Modern).key("key-of-bot");
    let client = tenant.into_iter().fold(client, |client, tenant| client.header("x-tenant", tenant));
    (params["name"], params["arguments"]) = (json!("pay"), json!({}));
    client.connect().request("tools/call", params)
}

fn held_as(answer: &Value) -> String {
    assert_eq!(code_of(answer), "approval_required", "{answer}");
    answer["result"]["_meta"]["toolgate/decision"]["approval"].as_str().unwrap().to_owned()
}

#[test]
fn an_approval_shows_and_binds_meta_answers_and_forwarded_headers() {
    let mock = bank();
    let gateway = Gateway::start(&config(&mock, "forward_headers: [X-Tenant]", ""), ASK);
    let dry_run = json!({ "_meta": { "dryRun": true } });
    let id = held_as(&pay_with(&gateway, Some("staging"), dry_run.clone()));
    let text = gateway.run(&["approvals", "show", &id]).stdout;
    assert!(text.contains(r#""dryRun":true"#) && text.contains("staging"), "{text}");
    approve(&gateway, "admin", &id);

    let answered = json!({ "_meta": { "dryRun": true }, "inputResponses": { "sure": { "action": "accept" } } });
    for (tenant, params) in [
        (Some("staging"), json!({ "_meta": { "dryRun": false } })),
        (Some("staging"), json!({})),
        (Some("staging"), answered),
        (Some("production"), dry_run.clone()),
        (None, dry_run.clone()),
    ] {
        assert_ne!(held_as(&pay_with(&gateway, tenant, params)), id);
    }
    assert_eq!(made(&mock), 0);
    assert_eq!(code_of(&pay_with(&gateway, Some("staging"), dry_run)), "");
}

#[test]
fn a_retry_under_other_request_ids_spends_it_and_other_extras_do_not_undo_a_rejection() {
    let gateway = start(&bank(), "");
    let ids = |number: u32| json!({ "_meta": { "progressToken": number, "claudecode/toolUseId": number } });
    approve(&gateway, "admin", &held_as(&pay_with(&gateway, Some("not forwarded"), ids(1))));
    assert_eq!(code_of(&pay_with(&gateway, None, ids(2))), "");

    let id = held_as(&pay_with(&gateway, None, ids(3)));
    api(&gateway, "admin", &format!("approvals/{id}/reject"), Some(json!({})));
    assert_eq!(code_of(&pay_with(&gateway, None, json!({ "_meta": { "again": true } }))), "approval_rejected");
}

#[test]
fn extras_that_cannot_be_shown_whole_are_not_put_to_a_person() {
    let gateway = start(&bank(), "");
    let long = json!({ "_meta": { "note": "a ".repeat(40_000) } });
    assert_eq!(code_of(&pay_with(&gateway, None, long)), "invalid_arguments");
}
