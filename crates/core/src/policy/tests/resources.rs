use super::*;

const IN_SOC: &str = "@id(\"soc\") permit (principal, action, resource in Path::\"/soc\");\n";

fn path(path: &str) -> Value {
    json!({"path": path})
}

fn resources(rulebook: &Rulebook, arguments: Value) -> Vec<String> {
    let shaped = rulebook.shaped("t", arguments);
    shaped
        .resources
        .iter()
        .map(ToString::to_string)
        .chain(shaped.faults.iter().map(|fault| fault.code.to_string()))
        .collect()
}

#[test]
fn a_rule_on_a_folder_covers_it_and_nothing_beside_it() {
    let rulebook = Project::files().compile(IN_SOC);
    for inside in ["/soc", "/soc/", "/soc/a/b.md", "/other/../soc//a"] {
        assert_eq!(rulebook.code("read", path(inside)), None, "{inside}");
    }
    for outside in ["/soc-2", "/soc/../etc", "/SOC/a", "/soc/a/../../soc2"] {
        assert_eq!(rulebook.code("read", path(outside)), Some(Code::NoPermit), "{outside}");
    }
    for unplaced in [path("soc/a"), path("~/a"), path(""), json!({})] {
        assert_eq!(rulebook.code("read", &unplaced), Some(Code::InvalidArguments), "{unplaced}");
    }
}

#[test]
fn the_judged_form_of_a_path_is_what_is_forwarded() {
    let properties = json!({"repo": {"type": "string", "default": "."}, "files": {"type": "array", "items": {"type": "string"}}, "n": {}});
    let bindings = "root: /soc, resources: { repo: Path, files: { type: Path, relative_to: repo } }";
    let rulebook = Project::new([tool("t", true, properties)]).server(bindings).compile(IN_SOC);
    let forwarded =
        |arguments| rulebook.shaped("t", arguments).rewritten_arguments().map(|raw| raw.as_str().to_owned());
    assert_eq!(
        forwarded(r#"{"repo":"api","files":["a","/soc/b/../c"],"n":1.50}"#).unwrap(),
        r#"{"repo":"/soc/api","files":["/soc/api/a","/soc/c"],"n":1.50}"#
    );
    assert_eq!(forwarded(r#"{"files":["/soc/a"]}"#).unwrap(), r#"{"files":["/soc/a"],"repo":"/soc"}"#);
    assert_eq!(forwarded(r#"{"repo":"/soc","files":["/soc/a"]}"#), None);
    assert_eq!(rulebook.code("t", r#"{"files":["a","../b"]}"#), Some(Code::NoPermit));
}

#[test]
fn a_folder_stands_for_what_a_forbid_names_below_it() {
    let forbids = [
        "forbid (principal, action, resource in Path::\"/soc/a/keys\");",
        "forbid (principal, action, resource) when { resource in [Path::\"/x\", Path::\"/soc/a/keys\"] };",
    ];
    for forbid in forbids {
        let policies = format!("{IN_SOC} {forbid}");
        let rulebook = Project::files().compile(&policies);
        let message = rulebook.verdict("read", path("/soc")).refusal().unwrap().message.clone();
        assert!(message.contains(r#"Path::"/soc/a/keys", which is inside Path::"/soc""#), "{message}");
        assert_eq!(rulebook.code("read", path("/soc/a/key")), None);
        let shallow =
            Project::files().server("resources: { path: { type: Path, recursive: false } }").compile(&policies);
        assert_eq!(
            (shallow.code("read", path("/soc")), shallow.code("read", path("/soc/a/keys/k"))),
            (None, Some(Code::Forbidden))
        );
    }
}

#[test]
fn no_policy_opens_a_protected_path() {
    let (bound, unbound) = (Project::files().compile(PERMIT_ALL), Project::files().server("").compile(PERMIT_ALL));
    let cases = [
        ("read", "/project/toolgate.yaml", true),
        ("read", "/var/state/own/journal.db", true),
        ("read", "/var/state", true),
        ("read", "/proc/self/environ", true),
        ("read", "/project", false),
        ("read", "/project/policies/p.cedar", false),
        ("read", "/repo/.git/config", false),
        ("write", "/project/x/../policies/new.cedar", true),
        ("write", "/project/schemas/tools.lock.json", true),
        ("write", "/project", true),
        ("write", "/repo/.git/hooks/pre-commit", true),
        ("write", "/repo/.GIT/hooks", true),
        ("write", "/repo/.claude/settings.local.json", true),
        ("write", "/repo/.codex/config.toml", true),
        ("write", "/repo/.claude/worktrees/fix/main.rs", false),
        ("write", "/project/notes.md", false),
    ];
    for (tool, place, is_protected) in cases {
        for rulebook in [&bound, &unbound] {
            assert_eq!(rulebook.code(tool, path(place)), is_protected.then_some(Code::ProtectedPath), "{tool} {place}");
        }
    }
    for spelling in ["toolgate.yaml", "./toolgate.yaml", "file:///project/tool%67ate.yaml"] {
        assert_eq!(unbound.code("read", path(spelling)), Some(Code::ProtectedPath), "{spelling}");
    }
    let shallow = Project::files().server("resources: { path: { type: Path, recursive: false } }").compile(PERMIT_ALL);
    assert_eq!((shallow.code("write", path("/project")), shallow.code("read", path("/var/state"))), (None, None));
    assert_eq!(
        Project::files().server("local: false").compile(PERMIT_ALL).code("read", path("/project/toolgate.yaml")),
        None
    );
}

#[test]
fn own_files_are_seen_even_in_arguments_that_are_refused() {
    let rulebook = Project::files().compile(PERMIT_ALL);
    for arguments in [
        r#"{"path":"/a","path":"/project/toolgate.yaml"}"#,
        r#"{"path":"toolgate.yaml"}"#,
        r#"{"x":"\ud800","path":"/project/toolgate.yaml"}"#,
    ] {
        assert!(rulebook.shaped("read", arguments).names_own_files, "{arguments}");
    }
    assert!(rulebook.shaped("unknown", path("/project/toolgate.yaml")).names_own_files);
}

#[test]
fn a_host_is_in_its_domains() {
    let project =
        Project::new([tool("t", true, json!({"url": {"type": "string"}}))]).server("resources: { url: Host }");
    let rulebook = project.compile(
        "permit (principal, action, resource in Host::\"example.com\") when { resource.scheme == \"https\" };",
    );
    let code = |url: &str| rulebook.code("t", json!({"url": url}));
    assert_eq!(code("https://API.example.com/a"), None);
    for outside in [
        "https://example.com.evil.test",
        "https://notexample.com",
        "https://example.com@evil.test",
        "http://example.com",
    ] {
        assert_eq!(code(outside), Some(Code::NoPermit), "{outside}");
    }
}

#[test]
fn the_long_form_builds_ids_and_parents() {
    let text = json!({"type": "string"});
    let tools = [tool("t", true, json!({"owner": text, "repo": text, "issues": text, "edits": {"type": "array"}}))];
    let with = |bindings: &str| Project::new(tools.clone()).server(&format!("resources: {{ {bindings} }}"));

    let repos = with("repo: { type: Repo, template: '{owner}/{repo}', parent: { type: Org, template: '{owner}' } }");
    let repos = repos.compile("permit (principal, action, resource in Org::\"acme\");");
    assert_eq!(resources(&repos, json!({"owner": "acme", "repo": "api"})), [r#"Repo::"acme/api""#]);
    assert_eq!(repos.code("t", json!({"owner": "acme", "repo": "api"})), None);
    for (owner, repo) in [("acme/api", "x"), ("acme", "../other/api")] {
        assert_eq!(resources(&repos, json!({"owner": owner, "repo": repo})), ["invalid_arguments"]);
    }

    let issues = with(
        "issues: { type: Issue, split: ',', pattern: '[A-Z]+-[0-9]+', parent: { type: Project, pattern: '^([A-Z]+)-' } }",
    );
    let issues = issues.compile("permit (principal, action, resource in Project::\"SOC\");");
    let code = |keys: &str| issues.code("t", json!({"issues": keys}));
    assert_eq!(
        [code("SOC-1, SOC-2"), code("SOC-1,HR-2"), code("SOC-1 OR x")],
        [None, Some(Code::NoPermit), Some(Code::InvalidArguments)]
    );

    let edits = with("'$.edits[*].file': { type: Path, optional: true }").compile(PERMIT_ALL);
    assert_eq!(
        resources(&edits, json!({"edits": [{"file": "/a"}, {"file": "/b"}]})),
        [r#"Path::"/a""#, r#"Path::"/b""#]
    );
    assert_eq!(resources(&edits, json!({"edits": []})), [r#"Server::"s""#]);
    assert_eq!(resources(&edits, json!({"edits": [{"file": "/a", "File": "/b"}]})), ["invalid_arguments"]);
    assert_eq!(resources(&edits, json!({"edits": vec![json!({"file": "/a"}); 1001]})), ["invalid_arguments"]);
}
