//! The bindings that `init` proposes let ordinary calls through, with their arguments intact.

use serde_json::{Value, json};

use super::{read, start, without_tools};
use crate::support::{Era, Gateway, Mock, text, text_of};

fn described(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

/// Serves the project that `init` makes for a server `s` whose tools return their arguments.
fn serve(mock: Mock, tools: &[(&str, Value, Value)], policy: &str) -> Gateway {
    let mock = without_tools(mock);
    for (name, properties, _) in tools {
        let schema = json!({ "type": "object", "properties": properties });
        let tool = json!({ "name": name, "inputSchema": schema, "annotations": { "readOnlyHint": true } });
        mock.tool(tool, |call| text(call.arguments().to_string()));
    }
    let server: Value =
        toolgate_core::config::yaml::parse(&format!("{{ {} }}", mock.reach()), "mock".as_ref()).unwrap();
    let project = start("claude_desktop_config.json", &json!({ "mcpServers": { "s": server } }).to_string()).project;
    let config = read(&project, "toolgate.yaml").replace("allow_writes: false", "allow_writes: true");
    project.write_config(&config.lines().filter(|line| !line.starts_with("listen:")).collect::<Vec<_>>().join("\n"));
    project.write("policies/own.cedar", policy);
    project.serve()
}

#[track_caller]
fn received(gateway: &Gateway, tool: &str, arguments: &Value) -> Value {
    let response = gateway.call("s", tool, arguments.clone());
    assert_eq!(response.status, 200, "{tool}: {}", response.text);
    serde_json::from_str(text_of(&response.json)).unwrap()
}

#[test]
fn what_names_no_local_file_or_single_host_reaches_the_server_as_it_was_given() {
    let string = json!({ "type": "string" });
    let tools = [
        ("attach", json!({ "filename": string, "content": string }), json!({ "filename": "report.pdf" })),
        ("title", json!({ "file_name": described("Name of the attachment") }), json!({ "file_name": "a.txt" })),
        ("mail", json!({ "folder": described("The mailbox to search") }), json!({ "folder": "INBOX" })),
        ("object", json!({ "bucket": string, "path": string }), json!({ "bucket": "b", "path": "logs/" })),
        ("blob", json!({ "project_id": string, "file_path": string }), json!({ "file_path": "src/main.rs" })),
        ("note", json!({ "filepath": described("Relative to the notebook") }), json!({ "filepath": "daily/a.md" })),
        ("user", json!({ "path": described("The path for the user") }), json!({ "path": "/division/" })),
        ("log", json!({ "url": described("A substring of the URL") }), json!({ "url": "/api/" })),
        ("image", json!({ "url": described("An https: or data: URI") }), json!({ "url": "data:text/plain,a" })),
        ("ticket", json!({ "issue_key": described("The issue's key or ID") }), json!({ "issue_key": "10023" })),
        ("search", json!({ "owner": string, "repo": string }), json!({ "repo": "api" })),
    ];
    let gateway = serve(Mock::stdio(Era::Modern), &tools, "");
    for (tool, _, arguments) in &tools {
        assert_eq!(received(&gateway, tool, arguments), *arguments);
    }
}

#[test]
fn a_local_path_is_judged_and_may_be_relative() {
    let tools = [
        ("open", json!({ "path": { "type": "string" } }), json!("path")),
        ("upload", json!({ "bucket": { "type": "string" }, "file_path": { "type": "string" } }), json!("file_path")),
        ("grep", json!({ "path": described("A full path, or a path in which to find the pattern") }), json!("path")),
        ("shot", json!({ "filename": described("An absolute or relative path") }), json!("filename")),
    ];
    let policy = r#"forbid (principal, action, resource in Path::"/private");"#;
    let gateway = serve(Mock::stdio(Era::Modern), &tools, policy);
    for (tool, _, argument) in &tools {
        let argument = argument.as_str().unwrap();
        assert_eq!(received(&gateway, tool, &json!({ argument: "a.txt" })), json!({ argument: gateway.path("a.txt") }));
        assert_eq!(gateway.call("s", tool, json!({ argument: "/private/a" })).outcome(), "forbidden");
    }
}

#[test]
fn a_browser_that_runs_elsewhere_takes_a_bare_file_name_and_a_blank_page() {
    let filename = json!({ "filename": { "type": "string" } });
    let tools = [
        ("browser_snapshot", filename.clone(), json!({ "filename": "page.md" })),
        ("browser_take_screenshot", filename, json!({ "filename": "/tmp/page.png" })),
        ("browser_navigate", json!({ "url": { "type": "string" } }), json!({ "url": "about:blank" })),
    ];
    let policy = r#"forbid (principal, action, resource in Path::"/private");
        forbid (principal, action, resource in Host::"example.org");"#;
    let gateway = serve(Mock::http(Era::Modern), &tools, policy);
    for (tool, _, arguments) in &tools {
        assert_eq!(received(&gateway, tool, arguments), *arguments);
    }
    assert_eq!(gateway.call("s", "browser_snapshot", json!({ "filename": "/private/a" })).outcome(), "forbidden");
    assert_eq!(gateway.call("s", "browser_navigate", json!({ "url": "https://example.org/" })).outcome(), "forbidden");
}

#[test]
fn a_query_is_bound_where_its_dialect_can_be_told() {
    let schema = json!({ "type": "object", "properties": { "query": { "type": "string" } }, "required": ["query"] });
    let mock = without_tools(Mock::stdio(Era::Modern));
    for (name, description) in [("ask", "Runs SQL on SQLite"), ("any", "Runs SQL"), ("find", "Searches the wiki")] {
        let hints = json!({ "readOnlyHint": true });
        let tool = json!({ "name": name, "description": description, "inputSchema": schema, "annotations": hints });
        mock.tool(tool, |_| text("rows"));
    }
    let server: Value =
        toolgate_core::config::yaml::parse(&format!("{{ {} }}", mock.reach()), "mock".as_ref()).unwrap();
    let project = start("claude_desktop_config.json", &json!({ "mcpServers": { "s": server } }).to_string()).project;
    let config = read(&project, "toolgate.yaml");
    project.write_config(&config.lines().filter(|line| !line.starts_with("listen:")).collect::<Vec<_>>().join("\n"));
    let gateway = project.serve();
    for (tool, query, expected) in [
        ("ask", "SELECT a FROM t", "allow"),
        ("ask", "DROP TABLE t", "writes_off"),
        ("any", "SELECT a FROM t", "writes_off"),
        ("find", "drop in prices", "allow"),
    ] {
        assert_eq!(gateway.call("s", tool, json!({ "query": query })).outcome(), expected, "{tool} {query}\n{config}");
    }
}
