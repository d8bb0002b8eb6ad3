use super::*;
use crate::call::Caller;

const CODING: &str = r#"
    @id("workspace") permit (principal, action, resource in Path::".");
    @id("home") permit (principal, action == Action::"s/read", resource in Path::"~");
    @id("tmp") permit (principal, action, resource in Path::"/tmp");
    @id("keys") forbid (principal, action, resource in Path::"~/.ssh");
    @id("lock") forbid (principal, action == Action::"s/write", resource == Path::"./Cargo.lock");"#;

fn caller(workspace: &str, home: &str) -> Caller {
    let known = |folder: &str| (!folder.is_empty()).then(|| folder.to_owned());
    Caller { workspace: known(workspace), home: known(home), ..Caller::local() }
}

fn judge(rulebook: &Rulebook, caller: &Caller, tool: &str, path: &str, links: Links<'_>) -> Verdict {
    let call = Call::tool(caller.clone().into(), "s".into(), tool.into(), Some(Raw::of(&json!({ "path": path }))));
    rulebook.decide(&rulebook.shape(&call, None, links), facts(&Run::default()))
}

fn code(rulebook: &Rulebook, caller: &Caller, tool: &str, path: &str) -> Option<Code> {
    judge(rulebook, caller, tool, path, Links::AsText).code()
}

#[test]
fn scopes_follow_each_caller_s_folders() {
    let rulebook = Project::files().compile(CODING);
    let (ann, bob) = (caller("/home/ann/app", "/home/ann"), caller("/ci", "/ci/.home"));
    for (caller, tool, path, expected) in [
        (&ann, "write", "/home/ann/app/src/a", None),
        (&ann, "write", "/home/ann/app2", Some(Code::NoPermit)),
        (&ann, "write", "/home/ann/app/Cargo.lock", Some(Code::Forbidden)),
        (&ann, "write", "/home/ann/app/src/Cargo.lock", None),
        (&ann, "read", "/home/ann/notes", None),
        (&ann, "read", "/home/ann/.ssh/id", Some(Code::Forbidden)),
        (&ann, "read", "/home/ann/.sshx", None),
        (&ann, "read", "/ci/a", Some(Code::NoPermit)),
        (&bob, "write", "/ci/a", None),
        (&bob, "write", "/ci/.home/.ssh/id", Some(Code::Forbidden)),
        // A folder counts as all that is in it.
        (&ann, "read", "/home/ann", Some(Code::Forbidden)),
        (&ann, "read", "/home", Some(Code::Forbidden)),
        (&ann, "read", "/home/ann/app", None),
        (&ann, "write", "/home/ann/app", Some(Code::Forbidden)),
        (&bob, "read", "/ci", Some(Code::Forbidden)),
    ] {
        assert_eq!(code(&rulebook, caller, tool, path), expected, "{tool} {path}");
    }
}

#[test]
fn a_portable_rule_decides_as_the_same_rule_with_absolute_paths() {
    let schema = "entity Team { closed: Set<Path>, own: { top: Path } } tags Path;";
    let reference = |id: &str| json!({"__entity": {"type": "Path", "id": id}});
    let entities = |ssh: &str, src: &str| {
        let attrs = json!({"closed": [reference(ssh)], "own": {"top": reference(src)}});
        json!([{"uid": {"type": "Team", "id": "t"}, "attrs": attrs, "tags": {"top": reference(src)}}])
    };
    let conditions = [
        r#"resource in Path::"./src""#,
        r#"resource == Path::"~/.ssh""#,
        r#"resource is Path in Path::"~" && !(resource in Path::".")"#,
        r#"resource in [Path::"./src", Path::"/tmp"]"#,
        r#"[Path::".", Path::"~/.ssh"].contains(resource)"#,
        r#"Path::"./src" in resource"#,
        r#"Path::"." in Path::"~""#,
        r#"resource is Path && resource.name == Path::".".name"#,
        r#"resource in Team::"t".closed"#,
        r#"Team::"t".closed.contains(resource)"#,
        r#"resource in Team::"t".own.top"#,
        r#"Team::"t".hasTag("top") && resource in Team::"t".getTag("top")"#,
    ];
    let paths = ["/", "/h", "/h/.ssh", "/h/.ssh/id", "/h/w", "/h/w/src", "/h/w/src/a", "/h/w/b", "/tmp/w", "/etc"];
    for condition in conditions {
        for form in [
            "permit (principal, action, resource) when { TEST };",
            "permit (principal, action, resource) unless { TEST };",
            "permit (principal, action, resource); forbid (principal, action, resource) when { TEST };",
        ] {
            let text = form.replace("TEST", condition).replace("action, resource)", "action, resource is Path)");
            let portable = Project::files().entities(entities("~/.ssh", "./src"), schema).compile(&text);
            let text = text.replace("Path::\".", "Path::\"/h/w").replace("Path::\"~", "Path::\"/h");
            let absolute = Project::files().entities(entities("/h/.ssh", "/h/w/src"), schema).compile(&text);
            for path in paths {
                let [got, wanted] = [&portable, &absolute].map(|it| code(it, &caller("/h/w", "/h"), "read", path));
                assert_eq!(got, wanted, "{text} {path}");
                assert_ne!(got, Some(Code::PolicyError), "{text} {path}");
            }
        }
    }
}

#[test]
fn an_unknown_folder_opens_nothing_and_closes_every_path() {
    let project =
        Project::new([tool("read", true, json!({"path": {"type": "string"}})), tool("ping", true, json!({}))]);
    let project = project.server("resources: { path: Path }");
    for (policy, expected) in [
        (r#"permit (principal, action, resource in Path::"~");"#, Code::NoPermit),
        (r#"permit (principal, action, resource) when { resource in Path::"~" };"#, Code::NoPermit),
        (r#"permit (principal, action, resource) unless { resource in Path::"~/.ssh" };"#, Code::NoPermit),
        (
            r#"permit (principal, action, resource); forbid (principal, action, resource == Path::"~/a");"#,
            Code::Forbidden,
        ),
        (
            r#"permit (principal, action, resource); forbid (principal, action, resource) when { resource in Path::"~/a" };"#,
            Code::Forbidden,
        ),
    ] {
        let rulebook = project.compile(policy);
        let verdict = judge(&rulebook, &caller("/w", ""), "read", "/w/a", Links::AsText);
        assert_eq!(verdict.code(), Some(expected), "{policy}");
        assert!(verdict.refusal().unwrap().message.contains("Toolgate-Home"), "{verdict:?}");
        let is_for_paths_only = policy.contains("Path::\"~\"");
        assert_eq!(rulebook.code("ping", json!({})).is_some(), is_for_paths_only, "{policy}");
    }
}

#[test]
fn the_root_and_the_home_folder_are_no_workspace() {
    let rulebook = Project::files().compile(r#"permit (principal, action, resource in Path::".");"#);
    for workspace in ["/", "/h", "/h/", "relative", ""] {
        assert_eq!(code(&rulebook, &caller(workspace, "/h"), "read", "/h/a"), Some(Code::NoPermit), "{workspace}");
    }
    let linked = Caller { real_workspace: Some("/h".into()), ..caller("/link", "/h") };
    assert_eq!(code(&rulebook, &linked, "read", "/h/a"), Some(Code::NoPermit));
}

#[test]
fn a_folder_behind_a_link_is_covered_under_both_names() {
    let rulebook = Project::files().compile(CODING);
    let links = [("/h", "/data/h"), ("/h/app/a", "/data/h/app/a"), ("/h/app/out", "/etc/passwd")];
    let links = links.map(|(from, to)| (from.to_owned(), to.to_owned()));
    let code = |tool, path| judge(&rulebook, &caller("/data/h/app", "/h"), tool, path, Links::Recorded(&links)).code();
    assert_eq!(code("write", "/h/app/a"), None);
    assert_eq!(code("write", "/h/app/out"), Some(Code::NoPermit));
    for closed in ["/h/.ssh/id", "/data/h/.ssh/id", "/data"] {
        assert_eq!(code("read", closed), Some(Code::Forbidden), "{closed}");
    }
}

#[test]
fn named_paths_are_absolute() {
    let rulebook = Project::files().compile(CODING);
    let named = rulebook.named_paths(&caller("/w", "/h").folders(Links::AsText));
    assert_eq!(Vec::from_iter(named), ["/h", "/h/.ssh", "/tmp", "/w", "/w/Cargo.lock"]);
}

#[test]
fn a_portable_path_has_one_spelling() {
    for (id, cause) in [
        ("./", "write it as Path::\".\""),
        ("~//a/", "write it as Path::\"~/a\""),
        ("./../a", "cannot hold `..`"),
        ("../a", "must be absolute"),
        (".env", "must be absolute"),
        ("~root", "must be absolute"),
        ("./*", "no pattern"),
    ] {
        let faults = Project::files().try_compile(&format!("forbid (principal, action, resource in Path::\"{id}\");"));
        assert!(faults.as_ref().is_err_and(|faults| faults.contains(cause)), "{id}: {:?}", faults.err());
    }
}
