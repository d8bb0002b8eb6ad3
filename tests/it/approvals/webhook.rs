use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

#[test]
fn it_is_signed_holds_no_arguments_and_is_tried_again() {
    let receiver = Receiver::start();
    let (url, next) = (&receiver.url, || receiver.next());
    let secret = format!("whsec_{}", STANDARD.encode("the signing key"));
    let gateway =
        start(&bank(), &format!("approvals: {{ wait: 0s, webhook: {{ url: '{url}', secret: '{secret}' }} }}"));
    let id = id_of(&pay(&gateway, json!({ "to": "a-private-name" })));
    next().answer(500);
    let mut delivery = next();
    assert!(delivery.headers["webhook-id"] == id && delivery.is_signed_with("the signing key"));
    let body: Value = serde_json::from_str(&delivery.body).unwrap();
    let summary = body["text"].as_str().unwrap();
    assert!(summary.contains("bot for ann wants to call mock/pay") && summary.ends_with(&format!("/#/approvals/{id}")));
    assert!(!delivery.body.contains("a-private-name"));

    // Calls go on while the receiver is silent, and a retry is not announced again.
    assert_eq!(id_of(&pay(&gateway, json!({ "to": "a-private-name" }))), id);
    let second = id_of(&pay(&gateway, json!({ "note": url })));
    delivery.answer(200);
    assert_eq!(next().headers["webhook-id"], second);
    gateway.wait_for_log("it answered 500");
    assert!(!format!("{}{:?}", gateway.stderr(), gateway.records()).contains("a-secret-path"));
}

#[test]
fn arguments_that_are_asked_for_stay_text_and_are_never_cut() {
    let receiver = Receiver::start();
    let (url, next) = (&receiver.url, || receiver.next());
    let gateway = start(&bank(), &format!("approvals: {{ wait: 0s, webhook: {{ url: '{url}', arguments: true }} }}"));
    let block = |arguments: Value| {
        id_of(&pay(&gateway, arguments));
        let mut delivery = next();
        delivery.answer(200);
        serde_json::from_str::<Value>(&delivery.body).unwrap()["blocks"][1]["text"].take()
    };
    let shown = block(json!({ "to": "<!channel>\u{202e}", "password": "hunter2" }));
    assert_eq!(shown["type"], "plain_text");
    assert_eq!(shown["text"], r#"{"to":"&lt;!channel&gt;\u202e","password":"[redacted]"}"#);
    let token = crate::secrets::samples::github();
    assert_eq!(block(json!({ "to": token }))["text"], r#"{"to":"[redacted]"}"#);
    assert_eq!(block(json!({ "to": "x".repeat(5000) }))["text"], "The arguments are too long to show here.");
}

#[test]
fn a_url_that_would_travel_in_clear_ends_serve() {
    let settings = config(&bank(), "", "approvals: { webhook: { url: 'http://chat.invalid/hook' } }");
    let output = Project::new(&settings, ASK).run(&["serve"]);
    assert!(output.code == 2 && output.stderr.contains("approvals.webhook: `url` must be HTTPS"), "{output:?}");
}
