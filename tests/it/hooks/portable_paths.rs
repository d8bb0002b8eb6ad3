//! `Path::"."`, `Path::"~"` and `context.confined`, from a hook or a header to the journal.

use super::*;

const POLICY: &str = r#"
    @id("workspace") permit (principal, action, resource in Path::".");
    @id("programs") permit (principal, action == Action::"harness/shell", resource);
    @id("home") permit (principal, action in Action::"read", resource in Path::"~");
    @id("confined") permit (principal, action, resource in Path::"/opt") when { context.confined };
    @id("keys") forbid (principal, action, resource in Path::"~/.ssh");"#;
const HARNESS: &str = "allow_writes: true\nservers: { harness: { builtin: true } }";

fn project(config: &str, policy: &str) -> Project {
    let project = Project::new(config, policy);
    for folder in ["work/src", "other", "home/.ssh"] {
        std::fs::create_dir_all(project.beside(folder)).unwrap();
    }
    project
}

/// What the hook answers to a command in a session. `cwd` is beside the project.
fn bash(project: &Project, session: &str, cwd: &str, command: &str) -> String {
    let mut event = project.event("claude-code", "Bash", json!({ "command": command }));
    (event["session_id"], event["cwd"]) = (json!(session), json!(project.beside(cwd)));
    project.verdict("claude-code", &event)
}

fn ask(gateway: &Gateway, key: &str, headers: &[(&str, &str)], path: &str, folders: Value) -> Response {
    let body = json!({
        "phase": "before", "session": "s", "id": "c", "tool": "write", "arguments": { "paths": [path] }, "folders": folders,
    });
    let request = http().post(format!("{}/v1/hook", gateway.url)).bearer_auth(key);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    Response::of(request.header("content-type", "application/json").body(body.to_string()))
}

#[test]
fn a_session_keeps_its_first_folder_and_the_journal_knows_it() {
    // With toolgate's state in it, the home folder could not be read as a whole under any policy.
    let project = project(HARNESS, POLICY);
    let state_home = project.beside("state-home");
    let mut gateway = project.env("XDG_STATE_HOME", state_home.to_str().unwrap()).serve();
    assert_eq!(bash(&gateway, "one", "work", "touch a"), "allow");
    assert_eq!(bash(&gateway, "two", "other", "touch a"), "allow");
    for _ in 0..2 {
        assert!(bash(&gateway, "one", "other", "touch a").contains("No policy permits"));
        assert_eq!(bash(&gateway, "one", "work/src", "touch ../b"), "allow");
        gateway.restart();
    }
    assert_eq!(bash(&gateway, "one", "work", "cat ~/notes"), "allow");
    for command in ["cat ~/.ssh/id", "cp -r ~ x", "cat $(cat list)"] {
        assert!(bash(&gateway, "one", "work", command).contains("`keys`"), "{command}");
    }
    assert!(bash(&gateway, "three", "home", "touch a").contains("Start the agent in a project's folder"));

    let records = gateway.records_after(6, "denied");
    let explained =
        gateway.run(&["explain", last(&records, "permitted")["call"].as_str().unwrap(), "--format", "json"]);
    assert_eq!(serde_json::from_str::<Value>(&explained.stdout).unwrap()["decision"], "allow", "{explained:?}");
    let replayed = gateway.run(&["replay", "--format", "json"]);
    assert_eq!(serde_json::from_str::<Value>(&replayed.stdout).unwrap()["flipped"], 0, "{replayed:?}");
}

#[test]
fn the_project_folder_comes_first_and_may_be_behind_a_link() {
    let project = project(HARNESS, POLICY);
    let link = project.beside("link");
    std::os::unix::fs::symlink("work", &link).unwrap();
    let gateway = project.env("CLAUDE_PROJECT_DIR", link.to_str().unwrap()).serve();
    assert_ne!(bash(&gateway, "one", "other", "touch a"), "allow");
    for cwd in ["link", "work"] {
        assert_eq!(bash(&gateway, "one", cwd, "touch a"), "allow", "{cwd}");
    }
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink("other", &link).unwrap();
    assert_ne!(bash(&gateway, "one", "link", "touch a"), "allow");
}

#[test]
fn macos_spellings_and_rules_on_names_follow_the_folders() {
    let names = r#"@id("env") forbid (principal, action, resource in Path::"./src") when { resource.name == ".env" };"#;
    let gateway = project(HARNESS, &format!("{POLICY}{names}")).serve();
    assert_eq!(bash(&gateway, "one", "work", "grep -r KEY ."), "allow");
    std::fs::write(gateway.beside("work/src/.env"), "KEY=1").unwrap();
    assert!(bash(&gateway, "one", "work", "grep -r KEY .").contains("`env`"));

    let arguments = json!({ "paths": ["/Users/ann/.SSH/id"], "platform": "macos" });
    let folders = json!({ "workspace": "/Users/ann/app", "home": "/Users/ann" });
    let body = json!({"phase": "before", "session": "mac", "id": "c", "tool": "read", "arguments": arguments, "folders": folders});
    assert_eq!(gateway.post("/v1/hook", None, body.to_string()).json["context"]["code"], "forbidden");
}

#[test]
fn only_an_agent_that_reports_confinement_is_believed_and_its_children_inherit() {
    let agents = "agents: { boxed: { key: key-of-boxed, reports_confinement: true }, plain: { key: key-of-plain } }";
    let gateway = project(&format!("{HARNESS}\n{agents}"), POLICY).serve();
    let stated = [("toolgate-workspace", "/srv/my%20app"), ("toolgate-home", "/srv/h"), ("toolgate-confined", "true")];
    let elsewhere = json!({ "workspace": "/srv/other", "home": "/srv/other-home", "confined": true });
    let allows = |key: &str, headers: &[(&str, &str)], path| {
        ask(&gateway, key, headers, path, elsewhere.clone()).json["decision"] == true
    };
    assert!(allows("key-of-boxed", &stated, "/opt/a"));
    assert!(!allows("key-of-boxed", &[], "/opt/a"));
    assert!(!allows("key-of-plain", &stated, "/opt/a"));
    assert!(allows("key-of-plain", &stated, "/srv/my app/a"));
    assert!(!allows("key-of-boxed", &stated, "/srv/other/a"));
    assert_eq!(ask(&gateway, "key-of-plain", &[("toolgate-home", "h")], "/a", Value::Null).status, 400);

    let child = |headers: &[(&str, &str)]| {
        let request = http().post(format!("{}/v1/agents", gateway.url)).bearer_auth("key-of-boxed");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let minted = Response::of(request.header("content-type", "application/json").body(r#"{"name":"child"}"#));
        minted.json["key"].as_str().unwrap().to_owned()
    };
    for path in ["/opt/a", "/srv/my app/a"] {
        assert!(allows(&child(&stated), &[], path), "{path}");
        assert!(!allows(&child(&[]), &stated, path), "{path}");
    }
}

#[test]
fn an_announced_call_has_its_hook_s_folders() {
    let mut read = read_tool("read");
    read["inputSchema"] = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let mock = Mock::http(Era::Modern).tool(read, |_| text("text"));
    let servers =
        format!("{{ harness: {{ builtin: true }}, mock: {{ {}, resources: {{ path: Path }} }} }}", mock.reach());
    let gateway = project(&format!("servers: {servers}"), POLICY).serve();
    let arguments = json!({ "path": gateway.beside("work/a") });
    assert_eq!(gateway.before("claude-code", "mcp__mock__read", arguments.clone()), "allow");
    assert_eq!(gateway.call("mock", "read", arguments.clone()).outcome(), "allow");
    assert_eq!(gateway.call("mock", "read", arguments).outcome(), "forbidden");
}

#[test]
fn vectors_and_explain_take_the_folders() {
    let project = project(HARNESS, POLICY);
    project.write(
        "test-vectors/paths.yaml",
        r#"
workspace: /srv/app
home: /srv/ann
cases:
  - name: the file's folders
    steps:
      - { call: harness/shell, arguments: { command: touch a }, expect: allow }
      - { call: harness/shell, arguments: { command: cat ~/.ssh/id }, expect: deny, policies: [keys] }
      - { call: harness/write, arguments: { paths: [/opt/a] }, expect: deny }
  - name: a case's own
    workspace: unknown
    confined: true
    steps:
      - { call: harness/write, arguments: { paths: [/srv/app/a] }, expect: deny }
      - { call: harness/write, arguments: { paths: [/opt/a] }, expect: allow }
"#,
    );
    let tested = project.run(&["test"]);
    assert_eq!(tested.code, 0, "{tested:?}");
    assert_eq!(project.run(&["check"]).code, 0);
    let mutated = project.run(&["test", "--mutate"]).stdout;
    assert!(mutated.contains("home") && !mutated.contains("made always true"), "{mutated}");

    let explain = |path: &str, options: &[&str]| {
        let arguments = json!({ "paths": [path] }).to_string();
        let output = project.run(&[&["explain", "harness/read", &arguments, "--format", "json"], options].concat());
        serde_json::from_str::<Value>(&output.stdout).unwrap()["decision"].clone()
    };
    assert_eq!([explain("a", &[]), explain("/srv/app/a", &[])], ["allow", "deny"]);
    assert_eq!(explain("/srv/app/a", &["--workspace", "/srv/app"]), "allow");
    assert_eq!(explain("/opt/a", &["--confined"]), "allow");
    assert_eq!(explain("/opt/.ssh", &["--confined", "--home", "/opt"]), "deny");
}
