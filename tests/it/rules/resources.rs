//! Which resources a rule reaches: all those of a server that it bars, and ids in another case.

use super::*;

const ZONES: &str = r#"[
  { "uid": { "type": "Server", "id": "files" }, "parents": [{ "type": "Zone", "id": "prod" }], "attrs": { "frozen": true } },
  { "uid": { "type": "Server", "id": "other" }, "attrs": { "frozen": false } }
]"#;

/// The servers `files` and `other`, each with the bound `read` and the unbound `echo`.
fn two_servers(mock: &Mock, policy: &str) -> Project {
    let server = format!("{{ {}, tools: {{ read: {{ resources: {{ path: Path }} }} }} }}", mock.reach());
    let project = Project::new(&format!("servers:\n  files: {server}\n  other: {server}"), policy);
    project.write("policies/entities.json", ZONES);
    project.write("schemas/own.cedarschema", "entity Server in [Zone] { frozen: Bool };");
    project
}

fn files() -> Mock {
    let mock = Mock::http(Era::Modern).tool(read_tool("read"), |_| text("read"));
    mock.on("resources/read", |_| Reply::Result(json!({ "contents": [] })))
        .on("resources/list", |_| Reply::Result(json!({ "resources": [{ "uri": "note:///a", "name": "a" }] })))
        .on("prompts/get", |_| Reply::Result(json!({ "messages": [] })))
}

fn read(gateway: &Gateway, server: &str, path: &str) -> String {
    gateway.call(server, "read", json!({ "path": path })).outcome()
}

#[test]
fn a_forbid_on_a_server_covers_its_bound_tools_resources_and_prompts() {
    let mock = files();
    for rest in [
        r#"resource in Server::"files")"#,
        r#"resource == Server::"files")"#,
        r#"resource in Zone::"prod")"#,
        r#"resource is Server in Zone::"prod")"#,
        r#"resource is Server) when { resource.frozen }"#,
        r#"resource) when { resource in Server::"files" }"#,
        r#"resource) when { resource is Server in Zone::"prod" }"#,
        r#"resource) when { resource in [Server::"files"] }"#,
        r#"resource) when { resource is Server && [Server::"files"].contains(resource) }"#,
        r#"resource) when { resource is Server && context.run.calls >= 0 && resource.frozen }"#,
        r#"resource is Server) when { resource in [Server::"files"] }"#,
        r#"resource) unless { resource != Server::"files" }"#,
    ] {
        let gateway = two_servers(&mock, &format!("{PERMIT_ALL} forbid (principal, action, {rest};")).serve();
        for (server, code) in [("files", "forbidden"), ("other", "")] {
            let client = gateway.client(Era::Modern, server);
            let answers = [
                client.call("read", json!({ "path": "/a" })),
                client.call("echo", json!({})),
                client.request("resources/read", json!({ "uri": "note:///a" })),
                client.request("prompts/get", json!({ "name": "a" })),
            ];
            assert_eq!(answers.each_ref().map(code_of), [code; 4], "{rest} on {server}");
        }
    }
}

#[test]
fn a_forbidden_server_lists_nothing_and_the_offline_commands_agree() {
    let mock = files();
    let policy = format!(
        r#"{PERMIT_ALL} @id("closed") forbid (principal, action, resource in Server::"files");
        forbid (principal, action == Action::"files/read", resource == Server::"files");"#
    );
    let project = two_servers(&mock, &policy);
    assert_eq!(project.run(&["sync"]).code, 0);
    let checked = project.run(&["check"]);
    assert_eq!(checked.code, 0, "{checked:?}");
    let explained = project.run(&["explain", "files/read", "{ path: /a }"]);
    assert!(explained.stdout.contains("forbidden by") && explained.stdout.contains("closed"), "{explained:?}");
    let table = project.run(&["explain"]).stdout;
    assert!(table.lines().any(|row| row.contains("files/read") && row.contains("denied")), "{table}");
    let gateway = project.serve();
    for (server, tools, resources) in [("files", 0, 0), ("other", 3, 1)] {
        let client = gateway.client(Era::Modern, server);
        let listed = client.request("resources/list", json!({}))["result"]["resources"].as_array().unwrap().len();
        assert_eq!((client.tool_names().len(), listed), (tools, resources));
    }
}

#[test]
fn a_forbid_on_a_server_keeps_its_own_exceptions() {
    let policy = r#"forbid (principal, action, resource in Server::"files") unless { resource in Path::"/open" };"#;
    let mock = files();
    let gateway = two_servers(&mock, &format!("{PERMIT_ALL} {policy}")).serve();
    assert_eq!([read(&gateway, "files", "/open/a"), read(&gateway, "files", "/a")], ["allow", "forbidden"]);
}

#[test]
fn naming_a_server_permits_no_bound_tool() {
    let mock = files();
    let forbid = |rest: &str| format!("{PERMIT_ALL} forbid (principal, action, {rest};");
    for (policy, bound, unbound) in [
        (r#"permit (principal, action, resource in Server::"files");"#.to_owned(), "no_permit", "allow"),
        (r#"permit (principal, action, resource) when { resource in Zone::"prod" };"#.into(), "no_permit", "allow"),
        (forbid(r#"resource) unless { resource in Server::"files" }"#), "forbidden", "allow"),
        (
            r#"permit (principal, action, resource) unless { resource in Zone::"prod" };"#.into(),
            "no_permit",
            "no_permit",
        ),
        (forbid("resource is Server)"), "allow", "forbidden"),
    ] {
        let gateway = two_servers(&mock, &policy).serve();
        let outcomes = [read(&gateway, "files", "/a"), gateway.call("files", "echo", json!({})).outcome()];
        assert_eq!(outcomes, [bound, unbound], "{policy}");
    }
}

#[test]
fn an_id_in_another_case_does_not_escape_a_forbid() {
    let mock = files();
    let policy = r#"permit (principal, action, resource) unless { resource == Repo::"acme/old" };
        forbid (principal, action, resource == Repo::"acme/secret");
        forbid (principal, action, resource in Org::"rival");
        forbid (principal, action, resource in Tier::"closed");"#;
    let ids = ["ACME/Secret", "Rival/api", "acme/vault", "acme/OLD", "Acme/API"];
    for (option, outcomes) in
        [("", ["forbidden", "forbidden", "forbidden", "no_permit", "allow"]), ("case_sensitive: true,", ["allow"; 5])]
    {
        let binding = format!("{{ type: Repo, {option} parent: {{ type: Org, pattern: '^([^/]+)/' }} }}");
        let project = Project::new(
            &format!("servers:\n  mock: {{ {}, resources: {{ path: {binding} }} }}", mock.reach()),
            policy,
        );
        let vault =
            json!([{ "uid": { "type": "Repo", "id": "acme/Vault" }, "parents": [{ "type": "Tier", "id": "closed" }] }]);
        project.write("policies/entities.json", &vault.to_string());
        let gateway = project.serve();
        assert_eq!(ids.map(|id| read(&gateway, "mock", id)), outcomes, "{option}");
    }
}

#[test]
fn a_uri_in_another_case_does_not_escape_a_forbid() {
    let mock = files();
    let policy = format!(r#"{PERMIT_ALL} forbid (principal, action, resource == Uri::"note://team/pay");"#);
    let gateway = Gateway::start(&mock.config(), &policy);
    let client = gateway.client(Era::Modern, "mock");
    let answers =
        ["note://TEAM/pay", "note://TEAM/rota"].map(|uri| client.request("resources/read", json!({ "uri": uri })));
    assert_eq!(answers.each_ref().map(code_of), ["forbidden", ""]);
}

#[test]
fn a_rule_against_all_of_a_servers_tools_covers_its_resources_and_prompts() {
    let mock = files();
    let all = r#"action in Action::"files/*""#;
    let forbid = |rest: &str| format!("{PERMIT_ALL} forbid (principal, {rest};");
    for (policy, on_files, on_other) in [
        (forbid(&format!("{all}, resource)")), "forbidden", ""),
        (forbid(&format!("action, resource) when {{ {all} }}")), "forbidden", ""),
        (format!("permit (principal, action, resource) unless {{ {all} }};"), "no_permit", ""),
        // These two are about tools.
        (forbid(&format!(r#"{all}, resource) unless {{ action == Action::"files/echo" }}"#)), "", ""),
        (forbid(&format!("{all}, resource) when {{ context.input has text }}")), "", ""),
        // Nothing is permitted through the group.
        (format!("permit (principal, {all}, resource);"), "no_permit", "no_permit"),
        (forbid(&format!("action, resource) unless {{ {all} }}")), "forbidden", "forbidden"),
    ] {
        let gateway = two_servers(&mock, &policy).serve();
        for (server, code) in [("files", on_files), ("other", on_other)] {
            let client = gateway.client(Era::Modern, server);
            let answers = [
                client.request("resources/read", json!({ "uri": "note:///a" })),
                client.request("prompts/get", json!({ "name": "a" })),
            ];
            assert_eq!(answers.each_ref().map(code_of), [code; 2], "{policy} on {server}");
        }
    }
}

#[test]
fn a_rule_against_a_path_covers_its_file_uri() {
    let mock = files();
    let forbid = |rest: &str| format!("{PERMIT_ALL} forbid (principal, action, {rest};");
    let uris =
        r#"permit (principal, action == Action::"files:resources/read", resource) when { resource.scheme != "x" };"#;
    for (policy, inside, outside) in [
        (forbid(r#"resource in Path::"/closed")"#), "forbidden", ""),
        (forbid(r#"resource is Path) when { resource.name == ".env" }"#), "forbidden", ""),
        (format!(r#"{uris} forbid (principal, action, resource in Path::"/closed");"#), "forbidden", ""),
        (r#"permit (principal, action, resource) unless { resource in Path::"/closed" };"#.into(), "no_permit", ""),
        (r#"permit (principal, action, resource in Path::"/");"#.into(), "no_permit", "no_permit"),
    ] {
        let gateway = two_servers(&mock, &policy).serve();
        let client = gateway.client(Era::Modern, "files");
        let read = |uri: &str| code_of(&client.request("resources/read", json!({ "uri": uri }))).to_owned();
        let asked = ["file:///closed/.env", "FILE://localhost//%63losed/.env", "file:///open/a", "note:///closed/.env"];
        assert_eq!(asked.map(read), [inside, inside, outside, outside], "{policy}");
    }
}

#[test]
fn the_other_end_of_a_move_is_judged_like_the_bound_one() {
    let policy = r#"permit (principal, action, resource in Path::"/open");"#;
    for (bound, other, settings, expected) in [
        ("source", "destination", "", "no_permit"),
        ("dest", "src", "", "no_permit"),
        ("path", "newPath", "", "no_permit"),
        ("source", "destination", "unbound: [destination]", "allow"),
        ("path", "source", "", "allow"),
        ("path", "to", "", "allow"),
    ] {
        let properties = json!({ bound: { "type": "string" }, other: { "type": "string" } });
        let mut tool = read_tool("copy");
        tool["inputSchema"] = json!({ "type": "object", "properties": properties });
        let mock = Mock::http(Era::Modern).tool(tool, |_| text("copied"));
        let tools = format!("copy: {{ resources: {{ {bound}: Path }}, {settings} }}");
        let gateway =
            Gateway::start(&format!("servers:\n  mock: {{ {}, tools: {{ {tools} }} }}", mock.reach()), policy);
        let copy = |path: &str| outcome(&gateway, "copy", json!({ bound: "/open/a", other: path }));
        assert_eq!(["/open/b", "/closed/b"].map(copy), ["allow", expected], "{other} beside {bound}");
    }
}
