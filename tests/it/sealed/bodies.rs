//! What an imported operation sends as its body: null, patches and files.

use super::*;

const NULLABLE: &str = r##"
paths:
  /a:
    patch:
      operationId: edit
      parameters: [{ name: ids, in: query, schema: { type: array } }, { name: page, in: query, schema: { type: integer } }]
      requestBody: { content: { application/json: { schema: { nullable: true, allOf: [{ $ref: "#/x-body" }] } } } }
    put:
      operationId: replace
      requestBody: { content: { application/json: { schema: { type: array, nullable: true } } } }
    post:
      operationId: form
      requestBody: { content: { application/x-www-form-urlencoded: { schema: { $ref: "#/x-form" } } } }
x-user: { type: object, required: [id], properties: { id: { type: integer } } }
x-anyone: { type: object, nullable: true }
x-state: { type: string, default: open }
x-form: { properties: { note: { type: string, nullable: true }, tags: { type: array, items: { type: string } } } }
x-body:
  properties:
    all: { nullable: true, allOf: [{ $ref: "#/x-user" }] }
    one: { nullable: true, oneOf: [{ type: string }, { type: integer }] }
    any: { x-nullable: true, anyOf: [{ type: string }, { type: integer }] }
    ref: { nullable: true, $ref: "#/x-user" }
    part: { allOf: [{ $ref: "#/x-user" }, { nullable: true }] }
    inherited: { allOf: [{ $ref: "#/x-anyone" }] }
    choice: { nullable: true, enum: [a, b] }
    listed: { allOf: [{ type: [string, "null"] }] }
    untyped: {}
    state: { nullable: true, allOf: [{ $ref: "#/x-state" }] }
    nested:
      type: object
      required: [user]
      properties: { user: { nullable: true, allOf: [{ $ref: "#/x-user" }] }, flag: { type: boolean, default: true } }
    title: { type: string }
    active: { type: boolean, default: true }
"##;

#[test]
fn null_is_sent_however_the_document_allows_it() {
    let api = Api::ok();
    let gateway = importing(&api, "", NULLABLE).serve();
    for name in ["all", "one", "any", "ref", "part", "inherited", "choice", "listed", "untyped", "state"] {
        result(&gateway, "edit", json!({ name: null }));
        assert_eq!(api.last().body, json!({ name: null }).to_string());
    }
    result(&gateway, "edit", json!({ "nested": { "user": null }, "page": null }));
    assert_eq!((api.last().line, api.last().body), ("PATCH /v1/a".into(), r#"{"nested":{"user":null}}"#.into()));
    result(&gateway, "replace", json!({ "body": null }));
    assert_eq!(api.last().body, "null");
    assert_refused(&gateway, "edit", json!({ "all": { "id": "x" } }), "invalid_arguments", "`all");
}

#[test]
fn a_nullable_member_keeps_its_type_and_default_for_policies() {
    let api = Api::ok();
    let project = importing(&api, "", NULLABLE);
    let when = r#"(context.input has all && context.input.all.id == 1) || (context.input has state && context.input.state == "open")"#;
    project.write(
        "policies/own.cedar",
        &format!(r#"forbid (principal, action == Action::"api/edit", resource) when {{ {when} }};"#),
    );
    let gateway = project.serve();
    assert_refused(&gateway, "edit", json!({ "all": { "id": 1 }, "state": "closed" }), "forbidden", "");
    assert_refused(&gateway, "edit", json!({}), "forbidden", "");
    result(&gateway, "edit", json!({ "all": null, "state": "closed" }));
}

#[test]
fn what_cannot_be_sent_is_refused_and_not_left_out() {
    let api = Api::ok();
    let gateway = importing(&api, "", NULLABLE).serve();
    let cases = [
        ("edit", json!({ "title": null }), "`title` has null"),
        ("edit", json!({ "active": null }), "`active` has null"),
        ("edit", json!({ "nested": { "user": { "id": 1 }, "flag": null } }), "`nested` has null"),
        ("edit", json!({ "ids": [] }), "`ids` has an empty list"),
        ("form", json!({ "note": null }), "`note` has null"),
        ("form", json!({ "tags": [] }), "`tags` has an empty list"),
    ];
    for (tool, arguments, cause) in cases {
        assert_refused(&gateway, tool, arguments, "invalid_arguments", cause);
    }
    assert!(api.asked().is_empty());
}

#[test]
fn a_patch_is_sent_as_the_kind_that_its_value_is() {
    let (object, list) = (json!({ "type": "object" }), json!({ "type": "array" }));
    let typed = json!({ "properties": { "spec": { "properties": { "size": { "type": "integer", "default": 1 } } }, "name": { "type": "string" } } });
    let (removal, operations) = (json!({ "a": null }), json!([{ "op": "remove", "path": "/a" }]));
    let cases = [
        (vec!["json-patch", "merge-patch", "strategic-merge-patch"], &object, &removal),
        (vec!["json-patch", "merge-patch"], &object, &removal),
        (vec!["json-patch"], &object, &operations),
        (vec!["json-patch"], &list, &operations),
        (vec!["merge-patch"], &typed, &json!({ "name": null, "spec": { "size": null } })),
    ];
    let media_type = |kind: &str| format!("application/{kind}+json");
    let paths = cases.iter().enumerate().map(|(n, (kinds, schema, _))| {
        let content: Value = kinds.iter().map(|kind| (media_type(kind), json!({ "schema": schema }))).collect();
        (format!("/{n}"), json!({ "patch": { "requestBody": { "content": content } } }))
    });
    let api = Api::ok();
    let gateway = importing(&api, "", &format!("paths: {}", paths.collect::<Value>())).serve();
    for (n, (kinds, schema, patch)) in cases.into_iter().enumerate() {
        result(
            &gateway,
            &format!("PATCH_{n}"),
            if *schema == typed { patch.clone() } else { json!({ "body": patch }) },
        );
        assert_eq!(api.last().header("content-type"), Some(&*media_type(kinds.last().unwrap())));
        assert_eq!(api.last().body, patch.to_string());
    }
}

const UPLOADS: &str = r#"
paths:
  /form:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            encoding: { file: { contentType: text/csv } }
            schema:
              properties:
                title: { type: string }
                tags: { type: array, items: { type: string } }
                meta: { type: object }
                owner: { type: string }
                file: { type: string, format: binary }
                more: { type: array, items: { type: string, contentMediaType: image/png } }
  /raw:
    put:
      operationId: store
      requestBody: { content: { application/zip: { schema: { type: string, format: binary } } } }
"#;

#[test]
fn files_are_sent_in_a_form_or_as_the_body() {
    let api = Api::ok();
    let own = "fixed: { owner: ours }
tools: { own: { method: POST, path: /own, body: multipart, parameters: { file: { format: binary } } } }";
    let gateway = importing(&api, own, UPLOADS).serve();
    let more = json!([{ "filename": "é.png", "content_type": "image/png", "base64": "AAE=" }]);
    let arguments =
        json!({ "title": "a\r\n--b %41", "tags": ["x", "y"], "meta": { "n": null }, "file": "1,2", "more": more });
    result(&gateway, "upload", arguments);
    let asked = api.last();
    let boundary = asked.header("content-type").unwrap().strip_prefix("multipart/form-data; boundary=").unwrap();
    let parts = [
        "\"title\"\r\n\r\na\r\n--b %41",
        "\"tags\"\r\n\r\nx",
        "\"tags\"\r\n\r\ny",
        "\"meta\"\r\nContent-Type: application/json\r\n\r\n{\"n\":null}",
        "\"owner\"\r\n\r\nours",
        "\"file\"; filename=\"file\"\r\nContent-Type: text/csv\r\n\r\n1,2",
        "\"more\"; filename=\"é.png\"\r\nContent-Type: image/png\r\n\r\n\0\u{1}",
    ];
    let parts = parts.map(|part| format!("--{boundary}\r\nContent-Disposition: form-data; name={part}\r\n"));
    assert_eq!(asked.body, format!("{}--{boundary}--\r\n", parts.concat()));

    result(&gateway, "store", json!({ "body": { "base64": "UEs=" } }));
    assert_eq!((api.last().header("content-type"), api.last().body.as_str()), (Some("application/zip"), "PK"));
    result(&gateway, "own", json!({ "file": { "filename": "a.txt", "text": "words" } }));
    assert!(api.last().body.contains("filename=\"a.txt\""));

    let wrong = [
        json!({ "filename": "a\"; name=\"owner", "text": "" }),
        json!({ "filename": "../a", "text": "" }),
        json!({ "content_type": "a\r\nb: c", "text": "" }),
        json!({ "text": "a", "base64": "YQ==" }),
        json!({ "base64": "?" }),
        json!({ "filename": "a" }),
    ];
    for file in wrong {
        assert_refused(&gateway, "upload", json!({ "file": file }), "invalid_arguments", "`file`");
    }
    assert_eq!(api.asked().len(), 3);
}
