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
    gateway.assert_verdicts(
        "`no-recursive-deletes`",
        &["find a -delete", "git rm -r a", "git clean -fd a", "npx rimraf a"],
    );
    gateway.assert_verdicts("`no-forced-pushes`", &["git send-pack --force origin", "/opt/tools/bin/git push -f"]);
    gateway.assert_verdicts("`dynamic-needs-a-person`", &["cat $A", "rm $A", "curl $A", "echo $A", "python3 -c 1"]);
    gateway.assert_verdicts("allow", &[&UNFORCED[..], &["rm a"]].concat());
}

#[test]
fn the_manuals_rules_for_paths_do_what_their_names_say() {
    let project = workshop("", "");
    let rules = cedar_in(include_str!("../../../../docs/reference/paths.md"));
    project.write("policies/main.cedar", &rules.replace("/app", &project.beside("project").to_string_lossy()));
    let gateway = project.serve();
    gateway.assert_verdicts("`no-env-files`", &["cat .env", "cat src/.env.local", "cat prod.env"]);
    gateway.assert_verdicts("No policy permits", &["cat keys/a", "cat /etc/passwd"]);
    gateway.assert_verdicts("allow", &["cat .env.example", "cat src/env.rs"]);
}

#[test]
fn a_rule_against_a_subcommand_holds_after_options() {
    let rules = r#"@id("verbs") forbid (principal, action == Action::"harness/shell", resource)
        when { ["delete", "rm", "publish"].contains(context.input.subcommand) };
        @id("get") forbid (principal, action == Action::"harness/shell", resource == Program::"oc")
        unless { context.input.subcommand == "get" };"#;
    let gateway = workspace("", rules);
    let refused = [
        "kubectl -n prod delete pod x",
        "kubectl --request-timeout 5s -n prod delete pod x",
        "kubectl --token -n delete pod x",
        "docker --context c rm a",
        "npm --prefix a publish",
        "npm --prefix a --tag next publish",
        "npm --prefix=a -w b publish",
        "cargo +nightly publish",
        "other --zone a -q delete",
        "npx other --zone a delete",
    ];
    gateway.assert_verdicts("`verbs`", &refused);
    gateway.assert_verdicts("`get`", &["oc -n get apply"]);
    let ordinary = [
        "kubectl -n delete get pods",
        "npm --silent run publish",
        "other --zone=a list delete",
        "grep -n a delete",
        "oc -n prod get pods",
        "oc --other get rm-me",
    ];
    gateway.assert_verdicts("allow", &ordinary);
}

#[test]
fn a_rule_against_a_program_holds_for_its_other_names() {
    let installs = [
        ".venv/bin/pip install a",
        "/home/linuxbrew/.linuxbrew/bin/pip install a",
        "python3 -m pip install a",
        ".venv/bin/python -mpip install a",
        "uv run pip install a",
        "uv run --other a pip install a",
        "uv run python -m pip install a",
        "npx pip@1 install a",
    ];
    let forbid = r#"@id("pip") forbid (principal, action == Action::"harness/shell", resource == Program::"pip")
        when { context.input.subcommand == "install" };"#;
    let gateway = workspace("", &format!("{PERMIT_ALL} {forbid}"));
    gateway.assert_verdicts("`pip`", &installs);
    gateway.assert_verdicts("allow", &["python3 -m pip list", "uv run pytest pip install"]);

    let project = workshop("", "");
    project
        .write("policies/main.cedar", r#"permit (principal, action, resource) unless { resource == Program::"pip" };"#);
    project.serve().assert_verdicts("on Program::\"pip\"", &installs);
}

#[test]
fn another_name_of_a_program_neither_gives_nor_needs_a_permit() {
    let project = workshop("", "");
    let rules = r#"
        permit (principal, action, resource) unless { resource is Program };
        permit (principal, action == Action::"harness/shell", resource)
        when { [Program::"git", Program::"npx"].contains(resource) };
        @id("fix") forbid (principal, action == Action::"harness/shell", resource == Program::"eslint")
        when { context.input.options.contains("--fix") };
        @id("listed") forbid (principal, action == Action::"harness/shell", resource)
        unless { context.input.line like "npx *" || context.input.line like "*git *" };"#;
    project.write("policies/main.cedar", rules);
    let gateway = project.serve();
    gateway.assert_verdicts("allow", &["git status", "npx eslint src"]);
    gateway.assert_verdicts("`fix`", &["npx eslint --fix src"]);
    gateway.assert_verdicts("No policy permits", &["./git status", "/opt/tools/bin/git status"]);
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
