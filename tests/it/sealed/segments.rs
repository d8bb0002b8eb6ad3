//! Path parameters that a document lets hold slashes.

use super::*;

const REPOSITORY: &str = r##"
paths:
  /contents/{name}: { get: { operationId: read, parameters: [$ref: "#/x-name"] } }
  /{kind}/{id}/{part}: { get: {} }
  /branches/{name}: { get: { operationId: branch, parameters: [$ref: "#/x-name"] } }
  /branches/{name}/protection: { get: { operationId: protection, parameters: [$ref: "#/x-name"] } }
  /branches/{name}/protection/{rule}: { get: { parameters: [$ref: "#/x-name"] } }
  /files/{name}: { get: { operationId: file, parameters: [$ref: "#/x-name"] } }
  /files/{id}/{version}: { get: {} }
  /compare/{name}: { get: { operationId: compare, summary: Compares., parameters: [$ref: "#/x-name"] } }
  /compare/{base}...{head}: { get: { summary: Compares. } }
  /compare/{name}.{format}.zip: { get: { summary: Downloads. } }
x-name: { name: name, in: path, required: true, x-multi-segment: true, schema: { type: string } }
"##;

#[test]
fn a_multi_segment_value_may_hold_slashes_and_leads_to_no_other_operation() {
    let api = Api::ok();
    let gateway = importing(&api, "", REPOSITORY).serve();
    let call = |tool, name| assert_eq!(gateway.call("api", tool, json!({ "name": name })).status, 200, "{name}");
    call("read", "src/main.rs");
    call("branch", "feature/a b");
    call("protection", "release/1/2");
    assert_eq!(
        api.lines(),
        ["contents/src/main.rs", "branches/feature/a%20b", "branches/release/1/2/protection"]
            .map(|path| format!("GET /v1/{path}"))
    );

    for name in ["../a", "a/../../b", "a/%2e%2e/b", "/a", "a//b", "a\\..\\b"] {
        assert_refused(&gateway, "read", json!({ "name": name }), "invalid_arguments", "`name`");
    }
    let elsewhere = [
        ("branch", "main/protection"),
        ("branch", "feature/a/Protection"),
        ("branch", "feature/a/protection/admins"),
        ("protection", "feature/a/protection"),
        ("file", "a/1"),
        ("compare", "a.diff.zip"),
    ];
    for (tool, name) in elsewhere {
        assert_refused(&gateway, tool, json!({ "name": name }), "invalid_arguments", "another operation");
    }
    assert_eq!(api.asked().len(), 3);
    call("compare", "main...work");
}

#[test]
fn a_path_parameter_is_judged_as_a_path_through_a_template() {
    let api = Api::ok();
    let project = importing(&api, "", REPOSITORY);
    let http = config(&format!("url: {}\nopenapi: api.yaml\noperations: [read]", api.url));
    project.write_config(&format!(
        "{http}    local: false\n    resources: {{ name: {{ type: Path, template: '/{{value}}' }} }}"
    ));
    project.write("policies/own.cedar", r#"forbid (principal, action, resource in Path::"/keys");"#);
    let gateway = project.serve();
    result(&gateway, "read", json!({ "name": "src/main.rs" }));
    assert_refused(&gateway, "read", json!({ "name": "keys/a" }), "forbidden", "");
    assert_eq!(api.lines(), ["GET /contents/src/main.rs"]);
}

#[test]
fn a_document_that_begins_to_allow_slashes_is_withheld_until_it_is_synced() {
    let api = Api::ok();
    let project = importing(&api, "", &REPOSITORY.replace("segment: true", "segment: false"));
    assert_eq!(project.run(&["sync"]).code, 0);
    project.write("api.yaml", &format!("openapi: 3.0.3\n{REPOSITORY}"));
    assert_refused(&project.serve(), "read", json!({ "name": "a/b" }), "tool_changed", "");
}
