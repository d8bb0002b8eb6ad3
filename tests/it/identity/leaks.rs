//! A credential that an agent puts into a call is not kept.

use sha2::{Digest, Sha256};

use super::*;

#[test]
fn no_kind_of_credential_reaches_the_state_folder_or_the_log() {
    const KEY: &str = "known-only-by-its-digest";
    let issuer = Issuer::start();
    let mock =
        Mock::http(Era::Modern).tool(read_tool("parrot"), |call| text(call.arguments()["text"].as_str().unwrap()));
    let tools =
        "local: false, tools: { parrot: { resources: { path: Path }, remember: { said: { argument: text } } } }";
    let config = format!(
        "servers: {{ mock: {{ {}, {tools} }} }}\nissuers: [{}]\nagents: {{ a: {{ key_sha256: '{}' }} }}",
        mock.reach(),
        issuer.entry(""),
        hex::encode(Sha256::digest(KEY)),
    );
    let mut gateway = Gateway::start(&config, PERMIT_ALL);
    let child = post(&gateway, "/v1/agents", KEY, &[], json!({ "name": "c" })).json["key"].as_str().unwrap().to_owned();
    let token = issuer.token(json!({}));
    for (credential, is_returned) in [(KEY, false), (&*child, false), (&*token, true)] {
        let arguments = json!({ "path": format!("/{credential}"), "text": format!("use {credential}") });
        let answer = gateway.call_as(credential, "mock", "parrot", arguments);
        assert_eq!((answer.status, answer.text.contains(credential)), (200, is_returned), "{answer:?}");
        assert_eq!(record_of(&gateway, &answer)["redacted"], true);
    }
    gateway.terminate();
    let kept = gateway.stored_text() + &gateway.stderr();
    assert!(kept.contains("use tgs_[redacted]"));
    assert_eq!([KEY, &*child, &*token].map(|credential| kept.contains(credential)), [false; 3]);
}
