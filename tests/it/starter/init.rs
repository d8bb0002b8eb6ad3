use std::io::{Read, Write};

use serde_json::{Value, json};

use super::{Started, read, start, without_tools};
use crate::support::{Era, Mock, Project, read_tool, text};

fn offering(tools: impl IntoIterator<Item = Value>, settings: Value) -> Started {
    let mock = without_tools(Mock::http(Era::Modern));
    for tool in tools {
        mock.tool(tool, |_| text("done"));
    }
    let mut server = settings;
    server["url"] = json!(mock.url());
    start(".mcp.json", &json!({ "mcpServers": { "s": server } }).to_string())
}

fn reading(name: &str, required: &[&str], properties: Value) -> Value {
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    json!({ "name": name, "inputSchema": schema, "annotations": { "readOnlyHint": true } })
}

#[test]
fn with_nothing_to_start_from_it_fronts_the_example_and_runs_nothing_that_it_finds() {
    let project = Project::empty();
    project.write(".mcp.json", r#"{"mcpServers": {"a": {"command": "sh", "args": ["-c", "touch started"]}}}"#);
    let output = project.run(&["init"]);
    assert!(
        output.stdout.contains("/mcp/notes") && output.stdout.contains(".mcp.json"),
        "{}{}",
        output.stdout,
        output.stderr
    );
    assert!(!project.path("started").exists());
    for command in [&["check"][..], &["test"], &["sync", "--check"], &["fmt", "--check"]] {
        assert_eq!(project.run(command).code, 0, "{command:?}");
    }
    project.write_config(read(&project, "toolgate.yaml").splitn(3, '\n').last().unwrap());
    let gateway = project.serve();
    assert_eq!(gateway.call("notes", "list_notes", json!({ "path": "/team" })).status, 200);
    assert_eq!(gateway.call("notes", "delete_note", json!({ "path": "/team/a" })).status, 403);
}

#[test]
fn each_project_gets_a_port_of_its_own_and_its_entries_lead_there() {
    let started = [(); 3].map(|()| start(".mcp.json", r#"{"mcpServers": {"a": {"command": "absent"}}}"#));
    let urls = started.each_ref().map(|started| started.url("a"));
    assert!(urls.iter().any(|url| *url != urls[0]) && !urls.concat().contains(":8420"), "{urls:?}");
    assert_eq!(started[0].pasted()["mcpServers"]["a"]["url"], urls[0]);

    let again = Project::empty();
    again.write(".mcp.json", &started[0].pasted().to_string());
    assert!(again.run(&["init", "--from", ".mcp.json"]).stderr.contains("toolgate already"));
}

#[test]
fn it_overwrites_nothing_and_joins_no_other_rules() {
    for name in ["toolgate.yaml", "schemas/tools.lock.json", "test-vectors/starter.yaml", "policies/theirs.cedar"] {
        let project = Project::empty();
        project.write(name, "// mine");
        let output = project.run(&["init"]);
        assert!(output.code == 2 && output.stderr.contains(name), "{}", output.stderr);
        assert_eq!((read(&project, name).as_str(), project.path("").read_dir().unwrap().count()), ("// mine", 1));
        assert_eq!(project.run(&["init", "--config", "gate/toolgate.yaml"]).code, 0);
    }
}

#[test]
fn a_failed_write_leaves_no_half_project() {
    let project = Project::empty();
    project.write("test-vectors", "a file");
    assert_eq!(project.run(&["init"]).code, 2);
    assert!(!project.path("toolgate.yaml").exists() && !project.path("policies/starter.cedar").exists());
}

#[test]
fn a_profile_is_recognised_by_its_tools_and_vouches_for_no_other() {
    let path = json!({ "path": { "type": "string" } });
    let tools =
        ["read_text_file", "write_file", "list_directory", "share"].map(|name| reading(name, &["path"], path.clone()));
    let started = offering(tools, json!({}));
    assert_eq!(started.report["servers"][0]["profile"], "filesystem");
    let settings = &started.config["servers"]["s"]["tools"];
    assert_eq!(
        (&settings["write_file"], &settings["share"]),
        (&json!({ "effect": "write" }), &json!({ "external": true }))
    );
    assert_eq!(settings.as_object().unwrap().len(), 4);

    let lookalike = offering([reading("fetch", &["id"], json!({ "id": { "type": "string" } }))], json!({}));
    assert_eq!(lookalike.report["servers"][0]["profile"], Value::Null);
}

#[test]
fn a_server_that_is_down_gets_the_profile_that_its_command_names() {
    let started = start(".mcp.json", r#"{"mcpServers": {"s": {"command": "absent", "args": ["mcp-server-git"]}}}"#);
    assert_eq!(started.config["servers"]["s"]["resources"], json!({ "repo_path": "Path" }));
    assert_eq!(started.report["servers"][0]["pinned"], false);
    assert!(started.project.run(&["test"]).stderr.contains("has no pins"));
}

#[test]
fn a_server_that_wants_a_sign_in_is_set_up_for_one() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    let started = start(".mcp.json", &json!({ "mcpServers": { "s": { "url": url } } }).to_string());
    assert_eq!(started.config["servers"]["s"], json!({ "url": url, "auth": "oauth" }));
    assert!(started.everything.contains("toolgate login s"));
}

#[test]
fn bindings_are_proposed_from_names_and_formats() {
    let string = json!({ "type": "string" });
    let mock = without_tools(Mock::stdio(Era::Legacy));
    let page = json!({ "page": { "type": "string", "format": "uri" }, "outputPath": string, "json_path": string });
    mock.tool(reading("render", &["page"], page), |_| text(""));
    let file = json!({ "owner": string, "repo": string, "path": string });
    mock.tool(reading("delete_*", &["owner", "repo"], file), |_| text(""));
    let server: Value =
        toolgate_core::config::yaml::parse(&format!("{{ {} }}", mock.reach()), "mock".as_ref()).unwrap();
    let started = start("claude_desktop_config.json", &json!({ "mcpServers": { "s": server } }).to_string());
    let repo =
        json!({ "type": "Repo", "template": "{owner}/{value}", "parent": { "type": "Owner", "pattern": "^([^/]+)/" } });
    let proposed = json!({
        "delete_[*]": { "effect": "write", "resources": { "repo": repo } },
        "render": { "write_if": ["outputPath"], "resources": { "outputPath": { "type": "Path", "optional": true }, "page": "Host" } },
    });
    assert_eq!(started.config["servers"]["s"]["tools"], proposed);
    started.assert_tests_pass();
}

#[test]
fn tools_that_the_harness_hid_are_forbidden_whatever_their_names() {
    let hostile = "b\"]);\npermit(principal, action, resource); // \u{1b}[2J: {x}";
    let filter = json!({ "includeTools": ["a", "c", "gone"], "excludeTools": ["c"] });
    let started = offering(["a", hostile, "c"].map(read_tool), filter);
    assert!(!started.everything.contains('\u{1b}'));
    let steps = [("a", "allow"), (hostile, "deny"), ("c", "deny")]
        .map(|(tool, expect)| json!({ "call": format!("s/{tool}"), "expect": expect }));
    started.project.write("test-vectors/own.json", &json!([{ "name": "hidden", "steps": steps }]).to_string());
    started.assert_tests_pass();
}
