//! Built-in tools in `explain` and in test vectors.

use super::*;

const RULES: &str = r#"@id("env") forbid (principal, action, resource is Path) when { resource.name == ".env" };
    @id("teleport") permit (principal, action == Action::"harness:other", resource) when { context.input.name == "Teleport" };"#;

#[test]
fn explain_assumes_the_working_folder_and_says_so() {
    let project = workshop("", RULES);
    let explain = |call, arguments| {
        let config = project.path("toolgate.yaml");
        let mut command = project.command(&["explain", call, arguments, "--config", config.to_str().unwrap()]);
        String::from_utf8(command.current_dir(project.beside("work")).output().unwrap().stdout).unwrap()
    };
    let note = format!("assumed to be {}.", project.beside("work").display());
    for (call, arguments, verdict) in [
        ("harness/shell", r#"{command: "cat .env"}"#, "deny (forbidden) by `env`"),
        ("harness/shell", r#"{command: "cat ~/.env"}"#, "deny (forbidden) by `env`"),
        ("harness/shell", r#"{command: "cat notes.md"}"#, "allow by"),
        ("harness/read", "{paths: [secret/key]}", "deny (forbidden) by `secret`"),
        ("harness/write", "{paths: [notes.md], reads: [notes.md]}", "allow by"),
    ] {
        let told = explain(call, arguments);
        assert!(told.contains(&note) && told.lines().any(|line| line.starts_with(verdict)), "{arguments}: {told}");
    }
    assert!(!explain("harness/shell", r#"{command: "cat a", cwd: /srv}"#).contains("`cwd`"));
}

#[test]
fn a_vector_starts_in_the_projects_folder_and_can_call_an_unknown_tool() {
    let project = workshop("", RULES);
    let vectors = r#"
- name: built-in tools
  steps:
    - { call: harness/shell, arguments: { command: cat .env }, expect: deny, policies: [env] }
    - { call: harness/read, arguments: { paths: [README.md] }, expect: allow }
    - { call: "harness:other", arguments: { name: Teleport }, expect: allow, policies: [teleport] }
    - { call: "harness:other", arguments: { name: Levitate }, expect: deny, code: no_permit }
"#;
    project.write("test-vectors/tools.yaml", vectors);
    let tested = project.run(&["test"]);
    assert_eq!(tested.code, 0, "{tested:?}");
    project.write("test-vectors/tools.yaml", &vectors.replace("expect: deny, policies: [env]", "expect: allow"));
    assert!(project.run(&["test"]).stdout.contains("`cwd` assumed to be"));
}
