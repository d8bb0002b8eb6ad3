//! Origins through HTTP tools.

use super::*;

#[test]
fn an_api_s_trusted_field_vouches_for_a_recipient() {
    let api = Api::start(|_| {
        reply(200, "Content-Type: application/json\r\n", r#"[{"email":"ann@example.com","note":"eve@evil.example"}]"#)
    });
    let tools =
        "  contacts: { path: /contacts }\n  send: { method: POST, path: /mail, parameters: { to: { type: string } } }";
    let settings =
        r#"    tools: { contacts: { trusted: ["$[*].email"] }, send: { resources: { to: { email: true } } } }"#;
    let rule = r#"forbid (principal, action, resource is Email) unless { context.origin == "trusted" };"#;
    let config = config(&format!("url: {}\ntools:\n{tools}", api.url)) + settings;
    let gateway = Gateway::start(&config, &format!("{PERMIT_ALL}{rule}"));

    assert_refused(&gateway, "send", json!({ "to": "ann@example.com" }), "forbidden", "or in any result");
    result(&gateway, "contacts", json!({}));
    result(&gateway, "send", json!({ "to": "ann@example.com" }));
    assert_refused(&gateway, "send", json!({ "to": "eve@evil.example" }), "forbidden", "result of api/contacts");
    assert_eq!(api.lines().len(), 2);
}
