use std::path::Path;

use super::*;

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

#[test]
fn every_recipe_in_the_cookbook_passes() {
    let mut sections = include_str!("../../../docs/guides/write-policies.md").split("\n## ");
    let config = blocks(sections.next().unwrap(), "yaml").concat();
    let recipes: Vec<_> = sections.collect();
    assert!(recipes.len() > 10);
    for recipe in recipes {
        assert_eq!(blocks(recipe, "").len(), 2, "{recipe}");
        let project = project(&config, &blocks(recipe, "cedar").concat(), &blocks(recipe, "yaml").concat());
        project.run(&["check", "--strict"]).says(0, &[]);
        project.run(&["test", "--require-coverage"]).says(0, &["0 failed"]);
    }
}

#[test]
fn the_rules_that_the_pages_show_do_what_their_names_say() {
    let config = r#"allow_writes: true
servers:
  pay: { declare: { refund: { schema: { type: object, required: [amount], properties: { amount: { type: number } } } } } }
  git: { declare: { push: { schema: { type: object, properties: { force: { type: boolean } } } } } }
  files:
    declare: { read: { schema: { type: object, required: [path], properties: { path: { type: string } } } } }
    tools: { read: { effect: read, resources: { path: Path } } }
agents: { support: { key: "${SUPPORT_KEY}" } }"#;
    let refunds = [("pay/refund", "amount: 50", "allow"), ("pay/refund", "amount: 50.01", "hold")];
    let pushes = [("git/push", "force: false", "allow"), ("git/push", "force: true", "deny")];
    let folder = [("files/read", "path: /work/api/a", "allow"), ("files/read", "path: /work/api/../b", "deny")];
    let keys = [("files/read", "path: /a/keys.md", "allow"), ("files/read", "path: /a/.ssh/id_rsa", "deny")];
    let shown = |page| blocks(page, "cedar")[0].replace("Group::\"soc\"", "Agent::\"support\"");
    let rules = [
        (shown(include_str!("../../../README.md")), refunds),
        (shown(include_str!("../../../docs/guides/approvals.md")), refunds),
        (shown(include_str!("../../../docs/reference/policies.md")), pushes),
        (shown(include_str!("../../../docs/reference/starting.md")), folder),
        (include_str!("../../../examples/shadow-audit/guardrails.cedar").to_owned(), keys),
    ];
    for (rule, calls) in rules {
        let steps = calls
            .map(|(call, arguments, expect)| format!("call: {call}, arguments: {{ {arguments} }}, expect: {expect}"));
        let policies = format!("permit (principal, action, resource);\n{rule}");
        let project = Project::new(config, &policies);
        project.write("test-vectors/a.yaml", &case(&[&steps[0], &steps[1]]));
        project.run(&["test"]).says(0, &["0 failed"]);
    }
}

#[test]
fn the_manuals_commands_and_vectors_pass_on_the_repositorys_own_project() {
    let (page, project) = (include_str!("../../../docs/guides/test-policies.md"), Project::empty());
    for file in ["toolgate.yaml", "policies/notes.cedar", "schemas/tools.lock.json", "test-vectors/notes.yaml"] {
        project.write(file, &std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap());
    }
    project.write("test-vectors/manual.yaml", &blocks(page, "yaml").concat());
    let script = format!("toolgate() {{ \"$TOOLGATE\" \"$@\"; }}\n{}", blocks(page, "sh").concat());
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", &script]).current_dir(project.path("")).env_clear().env("HOME", project.beside("home"));
    let output = shell.env("TOOLGATE", env!("CARGO_BIN_EXE_toolgate")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(std::fs::read_to_string(project.path("junit.xml")).unwrap().contains(r#"failures="0""#));
}

#[test]
fn the_repositorys_own_project_is_sound() {
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/toolgate.yaml");
    Project::empty().run(&["check", "--strict", "--config", config]).says(0, &["ok"]);
    Project::empty().run(&["test", "--config", config]).says(0, &["0 failed"]);
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        Project::empty().run(&["completions", shell]).says(0, &["explain", "require-coverage"]);
    }
}
