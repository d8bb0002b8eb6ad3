use super::*;

fn check(config: &str, policy: &str) -> Output {
    project(config, policy, "").run(&["check"])
}

#[test]
fn a_sound_project_has_no_findings() {
    check(CONFIG, REFUNDS).says(0, &["ok: no findings"]);
}

#[test]
fn a_misspelt_argument_is_underlined() {
    check(CONFIG, &REFUNDS.replace("amount", "ammount")).says(1, &["main.cedar:3:", "^^^", "did you mean `amount`?"]);
}

#[test]
fn a_broken_config_is_a_finding_and_is_not_quoted() {
    let output = check("agents:\n  a: { key: hunter2hunter2, gropus: [x] }", "");
    output.says(1, &["toolgate.yaml:2:", "gropus"]);
    assert!(!output.stdout.contains("hunter2"));
    Project::empty().run(&["check"]).says(2, &["toolgate init"]);
}

#[test]
fn a_group_may_have_members_by_the_config_the_entities_or_tokens() {
    let policy = REFUNDS.replace("staff", "staf");
    let project = project(CONFIG, &policy, "");
    project.run(&["check"]).says(1, &[r#"nobody is in `Group::"staf"`"#, r#"did you mean `Group::"staff"`?"#]);
    let nested = json!([{"uid": {"type": "Group", "id": "staff"}, "parents": [{"type": "Group", "id": "staf"}]}]);
    project.write("policies/entities.json", &nested.to_string());
    project.run(&["check"]).says(0, &["no findings"]);
    let issuer = "issuers: [{ issuer: 'https://id.invalid', audience: gate }]";
    check(&format!("{CONFIG}\n{issuer}"), &policy.replace("principal in", "principal is Agent in"))
        .says(0, &["no findings"]);
}

#[test]
fn an_exception_that_nobody_has_yet_only_warns() {
    let project =
        project(CONFIG, r#"forbid (principal, action, resource) unless { principal in Group::"rescue" };"#, "");
    project.run(&["check"]).says(0, &["warning", "rescue"]);
    project.run(&["check", "--strict"]).says(1, &[]);
}

#[test]
fn rules_that_can_never_apply_are_errors() {
    let rules = [
        r#"forbid (principal, action == Action::"shop/order", resource in Path::"/a");"#,
        r#"forbid (principal == Agent::"suport", action, resource);"#,
        r#"forbid (principal, action, resource == Server::"shops");"#,
        "forbid (principal, action, resource) when { false };",
        "forbid (principal, action, resource) when { context.run.calls > 10 && context.run.calls <= 10 };",
        "forbid (principal, action, resource) when { context.approved } unless { context.approved };",
        r#"forbid (principal, action, resource) when { context.run.id == "a" && context.run.id == "b" };"#,
    ];
    rules.iter().for_each(|rule| check(CONFIG, rule).says(1, &["can never apply"]));
    let narrow = "forbid (principal, action, resource) when { context.run.calls >= 10 && context.run.calls <= 10 };";
    let either = "forbid (principal, action, resource) when { context.run.calls > 10 || context.run.calls < 5 };";
    check(CONFIG, &format!("{narrow}\n{either}")).says(0, &["no findings"]);
    let ban = r#"@id("ban") forbid (principal, action in Action::"write", resource);"#;
    check(CONFIG, &format!("{REFUNDS}{ban}")).says(0, &["`ban` forbids all that it permits"]);
}

#[test]
fn an_unbound_sibling_escapes_a_folder_rule() {
    let config = CONFIG.replace("resources: { path: Path }", "tools: { read: { resources: { path: Path } } }");
    let policy = r#"@id("keys") forbid (principal, action, resource in Path::"/keys");"#;
    check(&config, policy).says(1, &["`files/write` leaves `path` unbound", "escapes policy `keys`"]);
    check(&config, REFUNDS).says(0, &["warning", "files/write"]);
}

#[test]
fn idle_settings_a_stale_schema_and_missing_pins_are_found() {
    let config = CONFIG.replace(
        "shop: { command: absent }",
        "shop: { command: absent, tools: { refnd: {} } }\n  new: { command: absent }",
    );
    let project = project(&config, REFUNDS, "");
    project.write("schemas/toolgate.cedarschema", "entity Old;");
    let report = project.run(&["check", "--format", "json"]).report();
    let kinds: Vec<_> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["kind"]).collect();
    assert_eq!(kinds, ["unpinned", "idle_setting", "stale_schema"]);
    for (command, code) in [("check", 1), ("test", 2), ("explain", 2)] {
        project.run(&[command]).says(code, &["`new` has no pins", "run `toolgate sync`"]);
    }
}

#[test]
fn what_the_gateway_would_refuse_is_an_error_even_where_its_secrets_are_not_set() {
    let with = |more: &str| format!("{CONFIG}\n{more}");
    let cases = [
        (CONFIG.replace("INTERN_KEY", "SUPPORT_KEY"), "have the same key"),
        (CONFIG.replace("groups: [staff]", "groups: [staff], key_sha256: '${DIGEST}'"), "not both"),
        (with("  third: { key_sha256: abc }"), "64 hexadecimal digits"),
        (with("operators: { ann: { token: '${INTERN_KEY}' } }"), "also the key of the agent `intern`"),
        (with("admin: { token: '${INTERN_KEY}' }"), "admin token"),
        (with("admin: { url: nowhere }"), "`admin.url` must be a URL"),
        (with("store: mysql://db/toolgate"), "cannot use `store`"),
        (with("issuers: [{ issuer: '${A}', audience: a }, { issuer: '${B}', audience: b }]"), "needs a `prefix`"),
        (with("approvals: { webhook: { url: 'http://chat.invalid', secret: '${SECRET}' } }"), "must be HTTPS"),
        (CONFIG.replace("resources: { url: Host }", "proxy: 'no proxy'"), "`proxy` is not a URL"),
        (format!("listen: 0.0.0.0:8420\n{}", CONFIG.split("agents:").next().unwrap()), "must be a loopback address"),
    ];
    for (config, cause) in cases {
        check(&config, REFUNDS).says(1, &["error: toolgate.yaml", cause]);
    }
}

#[test]
fn what_only_the_gateways_machine_has_is_named_and_is_no_finding() {
    let config = CONFIG.replace("resources: { url: Host }", "ca: /absent/ca.pem, resources: { url: Host }");
    let config = format!("{config}\nstore: ${{DATABASE_URL}}\ndetection: {{ canaries: {{ bait: '${{BAIT}}' }} }}");
    let parts = ["not checked on this machine", "ca.pem", "DATABASE_URL", "ok: no findings"];
    project(&config, REFUNDS, "").run(&["check", "--strict"]).says(0, &parts);
}

#[test]
fn check_asks_no_issuer_for_its_keys() {
    let issuer = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config =
        format!("{CONFIG}\nissuers: [{{ issuer: 'http://{}', audience: gate }}]", issuer.local_addr().unwrap());
    check(&config, REFUNDS).says(0, &["no findings"]);
    issuer.set_nonblocking(true).unwrap();
    assert!(issuer.accept().is_err());
}

#[test]
fn an_openapi_document_that_was_edited_without_sync_is_an_error() {
    let document = |summary: &str, more: &str| {
        let list = format!("/a: {{ get: {{ operationId: list, summary: {summary} }} }}");
        format!("openapi: 3.0.3\ninfo: {{ title: t, version: '1' }}\npaths:\n  {list}\n  {more}\n")
    };
    let http = "url: 'https://api.invalid', openapi: api.yaml, operations: ['*']";
    let project = Project::new(&format!("servers: {{ api: {{ http: {{ {http} }} }} }}"), crate::support::PERMIT_ALL);
    project.write("api.yaml", &document("Lists", ""));
    project.run(&["sync"]).says(0, &[]);
    project.run(&["check", "--strict"]).says(0, &["no findings"]);
    project.write("api.yaml", &document("Shows", "/b: { get: { operationId: more } }"));
    project.run(&["check"]).says(1, &["`api/list` differs from its pin in description", "`api/more` has no pin"]);
}
