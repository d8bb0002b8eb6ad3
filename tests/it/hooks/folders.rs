//! A call on a folder is judged for what is in it.

use std::os::unix::fs::symlink;

use super::*;

const NO_ENV: &str = r#"@id("no-env") forbid (principal, action, resource is Path) when { resource.name == ".env" };"#;
const CODER: &str = "allow_writes: true\nagents: { coder: { key: key-of-the-coder, names_runs: true } }";

/// A project with these policies alone, in which `WORK` is the folder that holds these files.
fn tree(policies: &str, files: &[&str]) -> Project {
    let project = Project::empty().env("TOOLGATE_KEY", KEY);
    project.write_config(&format!("{CODER}\nservers: {{ harness: {{ builtin: true }} }}"));
    project.write("policies/main.cedar", &policies.replace("WORK", project.beside("work").to_str().unwrap()));
    for file in files {
        project.write(&format!("../work/{file}"), "");
    }
    project
}

fn shell(gateway: &Gateway, command: &str) -> String {
    gateway.before("codex", "Bash", json!({"command": command}))
}

fn search(gateway: &Gateway, path: &str, filter: Value) -> String {
    built_in(gateway, "read", json!({"paths": [path], "cwd": gateway.beside("work"), "filter": filter}))
}

#[test]
fn a_rule_on_a_name_holds_for_the_files_in_a_folder() {
    let exception =
        r#"permit (principal, action, resource) unless { resource is Path && resource.extension == "pem" };"#;
    let forbid = |test: &str| format!("{PERMIT_ALL} forbid (principal, action, resource is Path) when {{ {test} }};");
    let policies = [
        forbid(r#"resource.name == "id.PEM""#),
        forbid(r#"["key", "pem"].contains(resource.extension)"#),
        forbid(r#"resource.name like "id.*""#),
        forbid(r#"resource.path like "*/deep/*""#),
        forbid(r#"resource.name == "deep""#),
        exception.to_owned(),
    ];
    for policies in policies {
        let gateway = tree(&policies, &["app/a/deep/id.PEM", "app/main.rs", "docs/a.md"]).serve();
        for command in ["grep -r KEY .", "cp -r app copy", "mv app moved", "rm -r app", "cat $FILE"] {
            assert!(shell(&gateway, command).contains("which is inside"), "{policies}: {command}");
        }
        for command in
            ["grep -r KEY docs", "wc -l **/*.rs", "ls -R app", "cp docs/a.md app", "mkdir -p app", "cat app/main.rs"]
        {
            assert_eq!(shell(&gateway, command), "allow", "{policies}: {command}");
        }
        assert_eq!(gateway.before("claude-code", "Glob", json!({"pattern": "**/*"})), "allow");
    }
}

#[test]
fn a_copied_folder_is_judged_for_the_files_that_it_creates() {
    let forbid = r#"forbid (principal, action in Action::"write", resource in Path::"WORK/deploy") when { resource.extension == "sh" };"#;
    let gateway = tree(&format!("{PERMIT_ALL} {forbid}"), &["scripts/a/run.sh", "docs/a.md", "deploy/old.sh"]).serve();
    assert!(shell(&gateway, "cp -r scripts deploy").contains("deploy/scripts/a/run.sh"));
    assert_eq!(shell(&gateway, "cp -r docs deploy"), "allow");
    assert_eq!(shell(&gateway, "cp -r scripts docs"), "allow");
}

#[test]
fn one_file_that_is_allowed_does_not_stand_for_another() {
    let policies = r#"permit (principal, action, resource) unless { resource is Path && resource.name == ".env" };
        permit (principal, action, resource in Path::"WORK/a"); permit (principal, action, resource in Path::"WORK/z");"#;
    let gateway = tree(policies, &["a/.env", "m/.env", "z/.env"]).serve();
    assert_eq!(shell(&gateway, "grep -r KEY a z"), "allow");
    assert!(shell(&gateway, "grep -r KEY .").contains("m/.env"));
}

#[test]
fn a_search_is_judged_for_the_files_that_its_filter_opens() {
    let policies = format!(
        r#"{PERMIT_ALL} {NO_ENV} forbid (principal, action, resource is Path) when {{ resource.extension == "pem" }};"#
    );
    let project = tree(&policies, &["src/main.rs", "app/.env", "app/main.py", "certs/a.pem", ".git/HEAD"]);
    project.write("../work/.gitignore", "*.pem\n");
    let gateway = project.serve();
    let rg = |more: Value| {
        let mut filter = json!({"skip_hidden": true, "ignore_files": true});
        filter.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        filter
    };
    let cases = [
        (".", rg(json!({})), "allow"),
        ("certs", rg(json!({})), "allow"),
        (".", rg(json!({"globs": ["*.rs", "src/**"]})), "allow"),
        (".", rg(json!({"globs": [".env"]})), "--exclude=.env"),
        (".", rg(json!({"globs": [".ENV"], "ignore_case": true})), "--exclude=.env"),
        (".", rg(json!({"globs": ["app/*"]})), "app/.env"),
        (".", rg(json!({"globs": ["*.{pem,rs}"]})), "a.pem"),
        (".", rg(json!({"ignore_files": false})), "a.pem"),
        (".", rg(json!({"skip_hidden": false})), "app/.env"),
        (".", rg(json!({"skip_hidden": false, "types": ["rust"]})), "allow"),
        (".", rg(json!({"skip_hidden": false, "types": ["no-such-type"]})), "which is inside"),
        (".", rg(json!({"skip_hidden": false, "globs": ["!app/.env"]})), "allow"),
        ("../work", rg(json!({"skip_hidden": false, "globs": ["!app/.env"]})), "app/.env"),
        ("app", json!({"globs": ["!.env", ".e*"]}), "app/.env"),
        ("app", json!({"exclude": [".env"]}), "allow"),
        ("app", json!({"exclude_folders": [".env"]}), "app/.env"),
        (".", json!({"exclude": ["app", "*.pem"]}), "app/.env"),
        (".", json!({"exclude_folders": ["app", "certs"]}), "allow"),
        (".", json!({"include": ["*.py"]}), "allow"),
        (".", json!({"max_depth": 1}), "allow"),
        ("app", json!({"max_depth": 1}), "app/.env"),
    ];
    for (path, filter, wanted) in cases {
        let verdict = search(&gateway, path, filter.clone());
        assert!(verdict.contains(wanted), "{path} {filter}: {verdict}");
    }
    gateway.write("../work/app/.ignore", "!.env\n");
    assert!(search(&gateway, ".", rg(json!({}))).contains("app/.env"));
}

#[test]
fn each_search_tool_is_judged_for_the_files_that_it_opens() {
    let project = tree(&format!("{PERMIT_ALL} {NO_ENV}"), &["app/.env", "app/main.rs", ".git/HEAD"]);
    project.write("../work/.gitignore", ".env\n");
    let gateway = project.serve();
    let cases = [
        ("claude-code", "Grep", json!({"pattern": "KEY", "glob": ".env"}), "no-env"),
        ("claude-code", "Grep", json!({"pattern": "KEY", "glob": "*.rs app/.e*"}), "no-env"),
        ("claude-code", "Grep", json!({"pattern": "KEY"}), "allow"),
        ("cursor", "Grep", json!({"pattern": "KEY", "type": "rust"}), "allow"),
        ("gemini", "grep_search", json!({"pattern": "KEY"}), "no-env"),
        ("gemini", "grep_search", json!({"pattern": "KEY", "include_pattern": "*.rs"}), "allow"),
        ("gemini", "read_many_files", json!({"include": ["app"]}), "no-env"),
        ("gemini", "read_many_files", json!({"include": ["app/**/*.rs"]}), "allow"),
    ];
    for (harness, tool, input, wanted) in cases {
        let verdict = gateway.before(harness, tool, input.clone());
        assert!(verdict.contains(wanted), "{tool} {input}: {verdict}");
    }
}

#[test]
fn a_link_in_a_folder_counts_when_the_search_follows_it() {
    let gateway = workshop("", "").serve();
    assert_eq!(search(&gateway, "src", json!({})), "allow");
    assert!(search(&gateway, "src", json!({"follow_links": true})).contains("Keep out."));
    std::fs::remove_file(gateway.beside("work/src/link")).unwrap();
    for (target, link) in [(".", "here"), ("loop", "loop"), ("../notes.md", "notes")] {
        symlink(target, gateway.beside("work/src").join(link)).unwrap();
    }
    assert_eq!(search(&gateway, "src", json!({"follow_links": true})), "allow");
    symlink(gateway.path("toolgate.yaml"), gateway.beside("work/src/config")).unwrap();
    assert!(search(&gateway, "src", json!({"follow_links": true})).contains("toolgate's own config"));
}

#[test]
fn a_servers_tool_is_judged_for_the_files_in_a_folder_unless_it_only_lists() {
    let mock = Mock::stdio(Era::Modern);
    for tool in [read_tool("grep"), read_tool("list_directory"), read_tool("directory_tree"), write_tool("move")] {
        mock.tool(tool, |_| text("done"));
    }
    let project = tree(&format!("{PERMIT_ALL} {NO_ENV}"), &["app/deep/.env", "docs/a.md"]);
    project.write_config(&format!(
        "allow_writes: true\nservers: {{ files: {{ {}, resources: {{ path: Path }} }} }}",
        mock.reach()
    ));
    let gateway = project.serve();
    let is_refused = |tool, folder: &str| {
        let answer = gateway.call("files", tool, json!({"path": gateway.beside("work").join(folder)}));
        answer.text.contains("no-env")
    };
    assert!(is_refused("grep", "app") && is_refused("move", "app"));
    assert!(
        !is_refused("grep", "docs") && !is_refused("list_directory", "app") && !is_refused("directory_tree", "app")
    );
}

#[test]
fn a_search_does_not_open_toolgates_own_keys() {
    let project = tree(PERMIT_ALL, &["src/main.rs", ".git/HEAD"]);
    project.write("../work/conf/token", "token-of-the-api");
    let api = "{ http: { url: 'http://127.0.0.1:9', credential: { file: ../work/conf/token }, tools: { get: { path: /a } } } }";
    project.write_config(&format!("{CODER}\nservers: {{ harness: {{ builtin: true }}, api: {api} }}"));
    let gateway = project.serve();
    for filter in [Value::Null, json!({"ignore_files": true})] {
        assert!(search(&gateway, ".", filter).contains("toolgate's own keys"));
    }
    gateway.write("../work/.gitignore", "conf/\n");
    for filter in [json!({"ignore_files": true}), json!({"include": ["*.rs"]}), json!({"max_depth": 1})] {
        assert_eq!(search(&gateway, ".", filter), "allow");
    }
}

#[test]
fn a_refusal_names_no_file_in_a_folder_that_is_itself_not_permitted() {
    let gateway = tree(NO_ENV, &["app/hidden-name/.env"]).serve();
    let verdict = search(&gateway, "app", Value::Null);
    assert!(verdict.contains("No policy permits") && !verdict.contains("hidden-name"), "{verdict}");
}

#[test]
fn a_log_only_rule_on_a_name_is_foreseen_and_refuses_nothing() {
    let gateway = tree(&format!("{PERMIT_ALL} @mode(\"log-only\") {NO_ENV}"), &["app/.env"]).serve();
    assert_eq!(shell(&gateway, "grep -r KEY ."), "allow");
    assert_eq!(last(&gateway.records_after(1, "permitted"), "permitted")["log_only"][0]["policy"], "no-env");
}

#[test]
fn the_journal_keeps_the_files_that_were_judged() {
    let gateway = tree(&format!("{PERMIT_ALL} {NO_ENV}"), &["app/.env"]).serve();
    shell(&gateway, "grep -r KEY .");
    let records = gateway.records_after(1, "denied");
    std::fs::remove_file(gateway.beside("work/app/.env")).unwrap();
    let told = gateway.run(&["explain", last(&records, "denied")["call"].as_str().unwrap()]);
    assert!(told.stdout.contains("app/.env") && told.stdout.contains("no-env"), "{told:?}");
    let replayed = gateway.run(&["replay"]);
    assert!(replayed.code == 0 && !replayed.stdout.contains("disk"), "{replayed:?}");
    gateway.write("policies/main.cedar", &format!("{PERMIT_ALL} {}", NO_ENV.replace(".env", ".npmrc")));
    let replayed = gateway.run(&["replay"]);
    assert!(replayed.stdout.contains("disk"), "{replayed:?}");
}

#[test]
fn without_a_disk_a_search_for_a_forbidden_name_is_refused() {
    let project = tree(&format!("{PERMIT_ALL} {NO_ENV}"), &[]);
    project.write_config(&format!("{CODER}\nservers: {{ harness: {{ builtin: true, local: false }} }}"));
    let gateway = project.serve();
    for glob in [".env", "**/.e*"] {
        assert!(search(&gateway, ".", json!({"globs": [glob]})).contains("no-env"), "{glob}");
    }
    assert_eq!(search(&gateway, ".", json!({"globs": ["*.rs"]})), "allow");
}

#[test]
fn on_another_machine_a_search_of_every_file_must_exclude_a_forbidden_name() {
    let project = tree(&format!("{PERMIT_ALL} {NO_ENV}"), &["a.txt"]);
    project.write_config(&format!("{CODER}\nservers: {{ harness: {{ builtin: true, local: false }} }}"));
    let gateway = project.serve();
    for command in ["grep -r KEY .", "grep -rn --exclude=a.log KEY src"] {
        let verdict = shell(&gateway, command);
        assert!(verdict.contains("no-env") && verdict.contains("--exclude=.env"), "{command}: {verdict}");
    }
    for command in ["grep -r --exclude=.env KEY .", "rg KEY", "grep KEY a.txt", "cat a.txt", "diff a.txt b.txt"] {
        assert_eq!(shell(&gateway, command), "allow", "{command}");
    }
}

#[test]
fn an_exception_in_a_permit_holds_back_the_folder_above_it() {
    let exceptions = [
        r#"unless { resource in Path::"/app/keys" }"#,
        r#"when { !(resource in Path::"/app/keys") }"#,
        r#"when { resource != Path::"/app/keys" }"#,
        r#"unless { [Path::"/x", Path::"/app/keys"].contains(resource) }"#,
        r#"unless { resource in Vault::"main".folders }"#,
        r#"unless { Vault::"main".texts.contains(resource.path) }"#,
        r#"unless { resource.path == "/app/keys" }"#,
        r#"unless { resource.path like "/app/keys*" }"#,
        r#"unless { resource.path like "/app/keys/*" }"#,
    ];
    for exception in exceptions {
        let policies = format!(
            r#"permit (principal, action, resource is Program); permit (principal, action, resource in Path::"/out");
            permit (principal, action, resource is Path in Path::"/app") {exception};"#
        );
        let project = tree(&policies, &[]);
        let attributes = json!({"folders": [{"type": "Path", "id": "/app/keys"}], "texts": ["/app/keys"]});
        project.write(
            "policies/entities.json",
            &json!([{"uid": {"type": "Vault", "id": "main"}, "attrs": attributes}]).to_string(),
        );
        project.write("schemas/own.cedarschema", "entity Vault { folders: Set<Path>, texts: Set<String> };");
        let step = |command, expect| json!({"call": "harness/shell", "arguments": {"command": command, "cwd": "/out"}, "expect": expect});
        let steps = [step("cp -r /app/ x", "deny"), step("cp -r /app/src x", "allow"), step("ls /app", "allow")];
        project
            .write("test-vectors/copy.json", &json!([{"name": "copy", "agent": "coder", "steps": steps}]).to_string());
        let tested = project.run(&["test"]);
        assert_eq!(tested.code, 0, "{exception}: {tested:?}");
        let verdict = shell(&project.serve(), "cp -r /app/ /out/x");
        assert!(verdict.contains("/app/keys") && verdict.contains("which is inside"), "{exception}: {verdict}");
    }
}
