//! A careful write through HTTP tools.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

#[test]
fn a_deletion_is_checked_verified_and_made_once() {
    let is_gone = AtomicBool::new(false);
    let api = Api::start(move |asked| match asked.line.as_str() {
        "DELETE /tags/1" => {
            is_gone.store(true, SeqCst);
            reply(204, "", "")
        }
        "GET /tags/1" if is_gone.load(SeqCst) => reply(404, "", "no such tag"),
        "GET /tags/1" => reply(200, "Content-Type: application/json\r\n", r#"{"posts":[]}"#),
        _ => reply(200, "Content-Type: application/json\r\n", r#"{"posts":[{"id":7}]}"#),
    });
    let tag = r#"path: "/tags/{id}", parameters: { id: { type: integer } }"#;
    let http = format!("url: {}\ntools:\n  get: {{ {tag} }}\n  drop: {{ method: DELETE, {tag} }}", api.url);
    let careful = r#"    tools:
      drop:
        precheck: { call: get, arguments: { id: id }, values: { posts: { result: "$.posts[*].id", type: integers } } }
        verify: { call: get, arguments: { id: id }, error: HTTP 404 }
        idempotency: { window: 1h }"#;
    let unused =
        r#"forbid (principal, action == Action::"api/drop", resource) unless { context.precheck.posts.isEmpty() };"#;
    let gateway = Gateway::start(&(config(&http) + careful), &format!("{PERMIT_ALL}{unused}"));

    assert_refused(&gateway, "drop", json!({ "id": 2 }), "forbidden", "forbidden");
    let [first, again] = [(); 2].map(|()| gateway.call("api", "drop", json!({ "id": 1 })).json);
    assert_eq!((&first["verify"]["verdict"], &again["repeat_of"]), (&json!("match"), &first["call"]));
    assert_eq!(api.lines(), ["GET /tags/2", "GET /tags/1", "DELETE /tags/1", "GET /tags/1"]);
}
