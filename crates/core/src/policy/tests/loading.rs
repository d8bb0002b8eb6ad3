use super::*;

#[test]
fn a_broken_policy_is_refused_at_its_line() {
    let on_read =
        |condition: &str| format!("forbid (principal, action == Action::\"s/read\", resource) when {{ {condition} }};");
    let cases = [
        ("permit (principal, action resource);".to_owned(), "unexpected token"),
        ("permit (principal, action == Action::\"s/raed\", resource);".to_owned(), "did you mean `Action::\"s/read\"`"),
        ("permit (principal in Team::\"a\", action, resource);".to_owned(), "unrecognized entity type"),
        ("permit (principal == ?principal, action, resource);".to_owned(), "templates are not supported"),
        ("@id(\"all\") forbid (principal, action, resource);".to_owned(), "taken by the policy at p.cedar:1"),
        ("forbid (principal, action, resource in Path::\"/etc/\");".to_owned(), "write it as Path::\"/etc\""),
        ("forbid (principal, action, resource in Path::\"etc\");".to_owned(), "must be absolute"),
        ("forbid (principal, action, resource in Path::\"/etc/*\");".to_owned(), "no pattern"),
        (
            "forbid (principal, action, resource in Host::\"Example.com\");".to_owned(),
            "write it as Host::\"example.com\"",
        ),
        (on_read("context.input.path == \"a\""), "optional attribute"),
        (on_read("context.input has path && context.input.path > 1"), "unexpected type"),
        (on_read("context.input has pth"), "did you mean `path`"),
        (on_read("context has input.pth"), "did you mean `path`"),
        (on_read("false && resource has extention"), "did you mean `extension`"),
    ];
    for (policy, cause) in cases {
        let faults = Project::files().try_compile(&format!("{PERMIT_ALL}\n{policy}")).err().unwrap_or_default();
        assert!(faults.starts_with("p.cedar:3:") && faults.contains(cause), "{policy}: {faults}");
    }
}

#[test]
fn has_needs_only_one_tool_in_scope_to_declare_the_argument() {
    let project =
        Project::new([tool("push", false, json!({"force": {"type": "boolean"}})), tool("commit", false, json!({}))]);
    let rulebook = project.compile(&format!(
        "{PERMIT_ALL} forbid (principal, action, resource) when {{ context.input has force && context.input.force }};"
    ));
    assert_eq!(
        (rulebook.code("push", r#"{"force":true}"#), rulebook.code("commit", "{}")),
        (Some(Code::Forbidden), None)
    );
}

#[test]
fn rules_about_a_server_without_pins_wait_for_them() {
    let policies = "permit (principal, action == Action::\"s/later\", resource) when { context.input.x };\n\
                    forbid (principal, action, resource) when { context.input has y };";
    assert_eq!(Project::new([]).compile(policies).code("later", "{}"), Some(Code::UnknownTool));
    assert!(Project::files().try_compile(policies).is_err());
    assert!(Project::new([]).try_compile("permit (principal, action == Action::\"other/later\", resource);").is_err());
}

#[test]
fn a_broken_entity_is_refused_at_its_line() {
    let group = json!({"uid": {"type": "Group", "id": "a"}});
    let cases = [
        (json!({"uid": {"type": "Repo", "id": "a"}, "attrs": {"open": true}}), ".cedarschema"),
        (json!({"uid": {"type": "Path", "id": "/a"}}), "cannot be listed"),
        (json!({"uid": {"type": "Group", "id": "b"}, "parent": []}), "unknown key `parent`"),
        (group.clone(), "listed twice"),
    ];
    for (entity, cause) in cases {
        let faults = Project::files().entities(json!([group, entity]), "").try_compile("").err().unwrap_or_default();
        assert!(faults.starts_with("entities.json:8:") && faults.contains(cause), "{entity}: {faults}");
    }
    let faults =
        Project::files().entities(json!([]), "\nentity Repo { team: Taem };").try_compile("").err().unwrap_or_default();
    assert!(faults.starts_with("own.cedarschema:2:") && faults.contains("Taem"), "{faults}");
}

#[test]
fn a_policy_without_an_id_is_named_by_its_place() {
    let rulebook =
        Project::files().compile("\npermit (principal, action, resource); permit (principal, action, resource);");
    assert_eq!(rulebook.verdict("read", r#"{"path":"/a"}"#).policies, ["p.cedar:2", "p.cedar:2#2"]);
}

#[test]
fn the_digest_follows_what_decides_and_nothing_else() {
    let digest = |project: Project, policies: &str| project.compile(policies).digest().to_owned();
    let first = digest(Project::files(), PERMIT_ALL);
    assert_eq!(first, digest(Project::files().config("allow_writes: true\nlisten: 127.0.0.1:1"), PERMIT_ALL));
    for other in [
        digest(Project::files(), ""),
        digest(Project::files().config(""), PERMIT_ALL),
        digest(Project::files().server(""), PERMIT_ALL),
    ] {
        assert_ne!(first, other);
    }
}

#[test]
fn settings_that_name_nothing_are_reported() {
    let rulebook =
        Project::files().server("resources: { pth: Path }, tools: { wrte: {}, read: { write_if: [out] } }").compile("");
    let expected = [
        "servers.s: no tool has the argument `pth` (did you mean `path`?)",
        "servers.s: no tool that matches `read` has the argument `out`",
        "servers.s: no tool matches `wrte` (did you mean `write`?)",
    ];
    assert_eq!(rulebook.catalog().idle_settings(rulebook.config()), expected);
}
