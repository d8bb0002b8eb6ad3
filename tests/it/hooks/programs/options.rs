//! Rules on a program's options, the manual's rules, and the programs that a config declares.

use super::*;

const FORCED: [&str; 13] = [
    "git push --force",
    "git push -f",
    "git push -uf origin main",
    "git push origin main -f",
    "git push --forc",
    "git push --force-with-lease=main:abc origin",
    "git push origin +main",
    "git push origin -- +HEAD:main",
    "git push --mirror",
    "git push --no-force -f",
    "git -C . --no-pager push -f",
    "git -c color.ui=never --git-dir=.git push -f",
    "env git push -o --no-force -f",
];
const UNFORCED: [&str; 5] =
    ["git push", "git push -u origin fix-f", "git push --follow-tags", "git push -o f", "git fetch -f"];

fn cedar_in(page: &str) -> String {
    page.split("```").filter_map(|block| block.strip_prefix("cedar\n")).collect()
}

#[test]
fn a_rule_against_one_spelling_of_an_option_covers_them_all() {
    let push = r#"forbid (principal, action == Action::"harness/shell", resource == Program::"git")
        when { context.input.subcommand == "push" && TEST };"#;
    for test in [r#"context.input.args.contains("--force")"#, r#"["-f"].containsAny(context.input.args)"#] {
        let gateway = workspace("", &format!("@id(\"forced\") {}", push.replace("TEST", test)));
        gateway.assert_verdicts("`forced`", &FORCED);
        gateway.assert_verdicts("allow", &UNFORCED);
    }
    let gateway = workspace(
        "",
        r#"@id("rf") forbid (principal, action == Action::"harness/shell", resource == Program::"rm")
        when { context.input.args.contains("-rf") };"#,
    );
    gateway
        .assert_verdicts("`rf`", &["rm -rf a", "rm -fR a", "rm -r a -f", "rm --recursive --force a", "rm --rec -f a"]);
    gateway.assert_verdicts("allow", &["rm -r a", "rm -f a", "rm -- -r -f"]);
}

#[test]
fn other_spellings_neither_widen_nor_break_a_permit() {
    let project = workshop("", "");
    let rules = r#"
        permit (principal, action, resource) unless { resource is Program };
        permit (principal, action == Action::"harness/shell", resource == Program::"git")
        when { ["status", "-s"].containsAll(context.input.args) || context.input.args.contains("--dry-run") };
        permit (principal, action == Action::"harness/shell", resource == Program::"rm")
        unless { context.input.args.contains("--recursive") };
        @id("dry") forbid (principal, action == Action::"harness/shell", resource == Program::"git")
        when { context.input.subcommand == "push" } unless { context.input.args.contains("--dry-run") };"#;
    project.write("policies/main.cedar", rules);
    let gateway = project.serve();
    gateway.assert_verdicts("allow", &["git status -s", "git push --dry-run", "rm -f a"]);
    gateway.assert_verdicts("No policy permits", &["git status --short", "git clean -n", "rm -R a"]);
    gateway.assert_verdicts("`dry`", &["git push -n"]);
    let told = gateway.run(&["explain", "harness/shell", "{command: rm -R /a}"]);
    assert!(told.stdout.contains(r#"context.input.args.contains("--recursive")"#), "{told:?}");
    assert_eq!(gateway.run(&["check"]).code, 0);
}

#[test]
fn the_manuals_rules_for_the_shell_do_what_their_names_say() {
    let with_rules = |rules: String| {
        let project = workshop("", "");
        project.write("policies/main.cedar", &rules.replace("/srv/app", &project.beside("project").to_string_lossy()));
        project.serve()
    };
    let fetches = r#"permit (principal, action == Action::"harness/fetch", resource);"#;
    let guide = cedar_in(include_str!("../../../../docs/guides/coding-agent.md"));
    let reference = cedar_in(include_str!("../../../../docs/reference/hooks.md"));
    let gateway = with_rules(format!("{guide}{reference}{fetches}"));
    gateway.assert_verdicts("`no-forced-pushes`", &FORCED);
    gateway.assert_verdicts("`no-keys`", &["cat keys/a", "rg x", "git show HEAD:keys/a", "git log -p"]);
    gateway.assert_verdicts("No policy permits", &["make", "cat /etc/passwd", "git -C .. commit"]);
    gateway.assert_verdicts("allow", &[&UNFORCED[..], &["git commit -am a", "git diff", "rg x src"]].concat());

    let gateway =
        with_rules(format!("{PERMIT_ALL}\n{}", cedar_in(include_str!("../../../../docs/reference/shell.md"))));
    gateway.assert_verdicts("`no-forced-pushes`", &FORCED);
    gateway.assert_verdicts("`no-recursive-deletes`", &["rm -rf a", "rm -R a", "rm a --recursive"]);
    gateway.assert_verdicts("`dynamic-needs-a-person`", &["cat $A", "rm $A", "curl $A", "echo $A", "python3 -c 1"]);
    gateway.assert_verdicts("allow", &[&UNFORCED[..], &["rm a"]].concat());
}

#[test]
fn the_config_declares_further_programs_and_wrappers() {
    let page = include_str!("../../../../docs/reference/shell.md");
    let config = page.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    let keys = r#"@id("keys") forbid (principal, action, resource in Path::"{top}/keys");"#;
    let gateway = workspace(config, keys);
    let ordinary =
        ["with-profile -q dev cat src/main.rs", "op run -- git status", "tickets show /a/b", "bat -l rs toolgate.md"];
    gateway.assert_verdicts("allow", &ordinary);
    let reads_keys = [
        "with-profile dev sh -c 'cat keys/key'",
        "with-profile --other dev cat a",
        "op run --env-file keys/key -- true",
        "tickets new --attach=keys/key",
        "bat keys/key",
    ];
    gateway.assert_verdicts("`keys`", &reads_keys);
    gateway.assert_verdicts("operators", &["with-profile dev toolgate resume"]);

    for (server, cause) in [
        ("builtin: true, programs: { a: { operands: read, options: { -long: text } } }", "one letter after `-`"),
        ("builtin: true, programs: { a: { operands: delete, read_only: true } }", "cannot be `read_only`"),
        ("command: a, programs: { a: { operands: read } }", "goes with `builtin: true`"),
    ] {
        let output = workshop(&format!("servers: {{ harness: {{ {server} }} }}"), "").run(&["check"]);
        assert!(output.code != 0 && (output.stdout.clone() + &output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn on_macos_a_program_is_judged_as_policies_spell_it() {
    let project = workshop("", r#"forbid (principal, action, resource == Program::"Rscript");"#);
    let step = |command, platform, expect| json!({"call": "harness/shell", "arguments": {"command": command, "cwd": "/w", "platform": platform}, "expect": expect});
    let steps =
        [step("RSCRIPT a", "macos", "deny"), step("Rscript a", "macos", "deny"), step("RSCRIPT a", "linux", "allow")];
    project.write("test-vectors/a.json", &json!([{"name": "case", "agent": "coder", "steps": steps}]).to_string());
    let output = project.run(&["test"]);
    assert_eq!(output.code, 0, "{output:?}");
}
