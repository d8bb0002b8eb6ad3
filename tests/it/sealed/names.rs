//! The names of imported tools and arguments, and parameters that are not the agent's to give.

use super::*;

const ODD: &str = r#"
paths:
  /a:
    get:
      operationId: files.list
      parameters:
        - { name: "include[]", in: query, schema: { type: array, items: { type: string } } }
        - { name: "page[size]", in: query, schema: { type: integer } }
        - { name: $filter, in: query }
        - { name: filter, in: query }
        - { name: "date<", in: query }
        - { name: "date>", in: query }
        - { name: 名前, in: query }
  /b: { get: { operationId: a.b } }
  /c: { get: { operationId: a_b } }
  /d: { get: { operationId: actions/list-the-selected-repositories-that-are-enabled-for-an-organization } }
"#;

#[test]
fn every_name_is_one_that_model_apis_accept_and_the_api_gets_its_own() {
    let api = Api::ok();
    let gateway = importing(&api, "", ODD).serve();
    let accepted = regex::Regex::new("^[a-zA-Z0-9_-]{1,64}$").unwrap();
    assert!(names(&gateway).iter().all(|name| accepted.is_match(name)) && names(&gateway).len() == 4);
    let listed = tools(&gateway).into_iter().find(|tool| tool["name"] == "files_list").unwrap();
    let keys: Vec<_> = listed["inputSchema"]["properties"].as_object().unwrap().keys().collect();
    assert!(keys.iter().all(|key| accepted.is_match(key)), "{keys:?}");
    let arguments =
        json!({ "include": ["a", "b"], "page_size": 5, keys[2]: "x", "filter": "y", "date_lt": "2", keys[6]: "z" });
    result(&gateway, "files_list", arguments);
    let query = "include%5B%5D=a&include%5B%5D=b&page%5Bsize%5D=5&%24filter=x&filter=y&date%3C=2&%E5%90%8D%E5%89%8D=z";
    assert_eq!(api.last().line, format!("GET /v1/a?{query}"));
    result(&gateway, "a_b", json!({}));
    assert_eq!(api.last().line, "GET /v1/c");
}

#[test]
fn a_rule_that_uses_the_documents_name_is_an_error_that_gives_the_right_one() {
    let api = Api::ok();
    let forbid = |when: &str| format!("forbid (principal, action, resource) when {{ {when} }};");
    let cases = [
        (forbid(r#"context.keys.contains("include[]")"#), "", "`include`"),
        (forbid(r#"context.run.called.contains("api/files.list")"#), "", "`files_list`"),
        (String::new(), "resources: { 'include[]': Part }", "`include`"),
        (String::new(), "tools: { 'files.*': { effect: write } }", "`files_list`"),
    ];
    for (policy, settings, name) in cases {
        let project = importing(&api, "", ODD);
        project.write("policies/own.cedar", &policy);
        project.write_config(&format!(
            "{}    {settings}",
            config(&format!("url: {}\nopenapi: api.yaml\noperations: ['*']", api.url))
        ));
        let output = project.run(&["sync"]);
        assert!(output.code == 1 && output.stderr.contains(&format!("is named {name}")), "{output:?}");
    }
}

const TOKENS: &str = r#"
paths:
  /post:
    post:
      operationId: post
      parameters: [{ name: token, in: header, required: true, description: Authentication token. Requires a scope. }]
  /list:
    get:
      operationId: list
      parameters: [{ name: token, in: query, required: true, description: The token of the next page. }]
"#;

#[test]
fn a_required_token_gives_way_to_the_credential_or_to_a_fixed_null() {
    let api = Api::ok();
    let gateway = importing(&api, "credential: { value: a-stand-in-key }", TOKENS).serve();
    result(&gateway, "post", json!({}));
    assert_eq!((api.last().header("token"), api.last().header("authorization")), (None, Some("Bearer a-stand-in-key")));
    assert_refused(&gateway, "post", json!({ "token": "another" }), "invalid_arguments", "does not declare");
    result(&gateway, "list", json!({ "token": "2" }));

    let gateway = importing(&api, "fixed: { token: null }", TOKENS).serve();
    result(&gateway, "list", json!({}));
    assert_eq!(api.last().line, "GET /v1/list");
}
