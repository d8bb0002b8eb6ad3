//! Each harness's config. The command `absent` does not exist, so nothing is started.

use serde_json::json;

use super::{read, start, start_in};
use crate::support::Project;

#[test]
fn claude_code_with_comments_odd_names_and_defaults() {
    let text = "\u{feff}{ // team servers\r\n \"mcpServers\": {\r\n\
        \"My_Files\": {\"command\": \"absent\", \"args\": [\"${DIR:-/srv}\", \"${LEVEL:-low}\", \"$PLAIN\", 8, \"// kept\",],},\r\n\
        /* \"gone\": {}, */ \"my-files\": {\"command\": \"absent\", \"env\": {\"A\": \"${B}\", \"PORT\": 80}},\r\n\
        \"日本\": {\"command\": \"absent\"}, \"no\": {\"command\": \"absent\"}, \"off\": {\"command\": \"absent\"},\r\n\
        \"socket\": {\"type\": \"ws\", \"url\": \"ws://127.0.0.1:1\"}, \"broken\": {\"command\": [\"absent\"]},},}";
    let project = Project::empty().env("LEVEL", "high");
    project.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["off"]}"#);
    let started = start_in(project, ".mcp.json", text);
    let servers = json!({
        "my-files-2": { "command": "absent", "args": ["/srv", "${LEVEL}", "$PLAIN", "8", "// kept"] },
        "my-files": { "command": "absent", "env": { "A": "${B}", "PORT": "80" } },
        "server": { "command": "absent" },
        "no": { "command": "absent" },
    });
    assert_eq!(started.config["servers"], servers);
    assert_eq!(started.skipped(), ["off", "socket", "broken"]);
    assert_eq!(started.pasted()["mcpServers"]["My_Files"], json!({ "type": "http", "url": started.url("my-files-2") }));
}

#[test]
fn claude_codes_user_file_gives_this_projects_servers_over_the_users() {
    let project = Project::empty();
    let server = |argument| json!({ "type": "stdio", "command": "absent", "args": [argument], "env": {} });
    let file = json!({
        "mcpServers": { "a": server("user"), "b": server("user"), "c": server("user") },
        "projects": {
            project.beside("project").to_str().unwrap(): { "mcpServers": { "a": server("local") }, "disabledMcpServers": ["c"] },
            "/elsewhere": { "mcpServers": { "d": server("other") } },
        },
    });
    let started = start_in(project, "../home/.claude.json", &file.to_string());
    let args = |name| started.config["servers"][name]["args"].clone();
    assert_eq!([args("a"), args("b")], [json!(["local"]), json!(["user"])]);
    assert_eq!(started.skipped(), ["c", "d"]);
}

#[test]
fn claude_desktop_expands_nothing_and_gets_the_bridge() {
    let started = start(
        "claude_desktop_config.json",
        r#"{"mcpServers": {"a": {"command": "absent", "args": ["Authorization:${AUTH}"]}}}"#,
    );
    assert_eq!(started.config["servers"]["a"]["args"], json!(["Authorization:$${AUTH}"]));
    let bridge = &started.pasted()["mcpServers"]["a"];
    assert_eq!(bridge["command"], env!("CARGO_BIN_EXE_toolgate"));
    assert_eq!(bridge["args"], json!(["stdio", "a", "--config", started.project.path("toolgate.yaml")]));
}

#[test]
fn cursor_starts_servers_in_its_workspace() {
    let project = Project::empty();
    project.write("app/.env", "# keys\nexport DB='two\nlines=x'\nMODE=fast # quick\n");
    let text = r#"{"mcpServers": {"a": {"command": "./absent -y ${workspaceFolder}/src", "args": ["${userHome}", "${env:A}"], "envFile": ".env"},
        "b": {"command": "absent", "disabled": true}}}"#;
    let started = start_in(project, "app/.cursor/mcp.json", text);
    let path = |name| started.project.path(name);
    let server = json!({
        "command": path("app/absent"),
        "args": ["-y", path("app/src"), "${HOME}", "${A}"],
        "env": { "DB": "${DB}", "MODE": "${MODE}" },
        "cwd": path("app"),
    });
    assert_eq!(started.config["servers"], json!({ "a": server }));
    assert_eq!(started.pasted(), json!({ "mcpServers": { "a": { "url": started.url("a") } } }));
}

#[test]
fn vs_code_inputs_become_variables_and_settings_keep_their_nesting() {
    let text = r#"{"editor.tabSize": 2, "mcp": {"inputs": [{"id": "api-key", "password": true}], "servers": {
        "a": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer ${input:api-key}"}},
        "b": {"command": "${config:python.path}"}, "c": {"command": "absent", "sandboxEnabled": true}}}}"#;
    let started = start(".vscode/settings.json", text);
    assert_eq!(started.config["servers"]["a"]["headers"], json!({ "Authorization": "Bearer ${API_KEY}" }));
    assert_eq!(started.report["variables"][0]["name"], "API_KEY");
    assert_eq!(started.skipped(), ["b", "c"]);
    assert_eq!(started.pasted(), json!({ "mcp": { "servers": { "a": { "type": "http", "url": started.url("a") } } } }));
}

#[test]
fn gemini_has_bare_variables_and_lists_of_servers() {
    let project = Project::empty();
    project.write("../home/.gemini/mcp-server-enablement.json", r#"{"d": {"enabled": false}}"#);
    let text = r#"{"mcp": {"excluded": ["c"]}, "mcpServers": {
        "a": {"httpUrl": "http://127.0.0.1:1/$TENANT/mcp", "timeout": 900000, "oauth": {"clientId": "me", "scopes": ["read"]}},
        "b": {"command": "absent", "args": ["$5", "a$"]}, "c": {"command": "absent"}, "D": {"command": "absent"}}}"#;
    let started = start_in(project, ".gemini/settings.json", text);
    let oauth = json!({ "client_id": "me", "scopes": ["read"], "callback_host": "localhost" });
    let servers = json!({
        "a": { "url": "http://127.0.0.1:1/${TENANT}/mcp", "auth": "oauth", "oauth": oauth, "timeout": "900s" },
        "b": { "command": "absent", "args": ["$5", "a$"] },
    });
    assert_eq!(started.config["servers"], servers);
    assert_eq!(started.pasted()["mcpServers"]["a"], json!({ "httpUrl": started.url("a") }));
}

#[test]
fn codex_names_its_variables_and_gets_toml() {
    let text = r#"model = "m" # a comment
        started = 2026-01-01T00:00:00Z
        [mcp_servers.a]
        url = "http://127.0.0.1:1/mcp"
        bearer_token_env_var = "A_TOKEN"
        http_headers = { X-Region = "eu" }
        env_http_headers = { X-Team = "TEAM" }
        [mcp_servers."b.2"]
        command = 'absent'
        args = ["${kept}",]
        env_vars = ["ONE", { name = "TWO" }]
        startup_timeout_sec = 90.5
        disabled_tools = ["drop"]
        [mcp_servers.c]
        command = "absent"
        enabled = false
    "#;
    let started = start(".codex/config.toml", text);
    let headers = json!({ "X-Region": "eu", "X-Team": "${TEAM}", "Authorization": "Bearer ${A_TOKEN}" });
    let servers = json!({
        "a": { "url": "http://127.0.0.1:1/mcp", "headers": headers },
        "b-2": { "command": "absent", "args": ["$${kept}"], "env": { "ONE": "${ONE}", "TWO": "${TWO}" }, "start_timeout": "91s" },
    });
    assert_eq!(started.config["servers"], servers);
    assert!(read(&started.project, "policies/starter.cedar").contains(r#"action in [Action::"b-2/drop"]"#));
    let pasted: serde_json::Value = toml::from_str(started.report["paste"].as_str().unwrap()).unwrap();
    assert_eq!(pasted["mcp_servers"]["b.2"], json!({ "url": started.url("b-2") }));
}

#[test]
fn a_file_that_cannot_be_used_names_the_cause_and_shows_no_value() {
    let deep = "[".repeat(100_000);
    let cases = [
        ("a.json", "{\"mcpServers\": {\n\"a\": {\"env\": {\"K\": \"hunter2hunter2\" ]}}}", "a.json:2:"),
        ("a.toml", "[mcp_servers.a]\nenv = { K = hunter2hunter2 }", "a.toml:2:"),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"command": "absent", "env": "K=hunter2hunter2"}}}"#,
            "`env` must map names",
        ),
        ("a.json", r#"{"mcpServers": ["hunter2hunter2"]}"#, "must map names to servers"),
        ("a.json", r#"{"mcpServers": {"a": {"url": "http://127.0.0.1:8420/mcp/a"}}}"#, "toolgate already"),
        ("a.json", r#"{"mcpServers": {}}"#, "no server to import"),
        ("a.json", "", "none of `mcpServers`"),
        ("a.json", &deep, "a.json:1:"),
    ];
    for (name, text, cause) in cases {
        let project = Project::empty();
        project.write(name, text);
        let output = project.run(&["init", "--from", name]);
        assert_eq!(output.code, 2, "{cause}");
        assert!(output.stderr.contains(cause) && !output.stderr.contains("hunter2"), "{}", output.stderr);
        assert_eq!(project.path("").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_plugin_has_its_servers_at_the_top_level_and_its_own_folder_in_a_variable() {
    let project = Project::empty();
    project.write("plugin/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    let text = r#"{"$schema": "x", "a": {"command": "${CLAUDE_PLUGIN_ROOT}/absent", "args": ["${user_config.region}"]},
        "servers": {"type": "http", "url": "http://127.0.0.1:1/mcp"}, "projects": {"command": "absent"}, "b": {}}"#;
    let started = start_in(project, "plugin/.mcp.json", text);
    let servers = json!({
        "a": { "command": started.project.path("plugin/absent"), "args": ["${REGION}"] },
        "servers": { "url": "http://127.0.0.1:1/mcp" },
        "projects": { "command": "absent" },
    });
    assert_eq!((&started.config["servers"], started.skipped()), (&servers, vec!["b"]));
    assert_eq!(started.pasted()["a"]["type"], "http");

    let manifests =
        [("p/.claude-plugin/plugin.json", "CLAUDE_PLUGIN_ROOT"), ("p/gemini-extension.json", "extensionPath")];
    for (name, variable) in manifests {
        let server = json!({ "command": "absent", "args": [format!("${{{variable}}}/main.js")] });
        let started = start(name, &json!({ "name": "p", "mcpServers": { "a": server } }).to_string());
        assert_eq!(started.config["servers"]["a"]["args"], json!([started.project.path("p/main.js")]));
    }
}

#[test]
fn a_number_or_a_boolean_in_quotes_keeps_its_meaning() {
    let text = r#"{"mcpServers": {"a": {"command": "absent", "timeout": "900000"},
        "b": {"command": "absent", "disabled": "true"}, "c": {"command": "absent", "enabled": "False"}}}"#;
    let started = start(".mcp.json", text);
    assert_eq!(started.config["servers"], json!({ "a": { "command": "absent", "timeout": "900s" } }));
}
