//! Spellings and sizes that are meant to slip past the gateway, or to wear it out.

use super::*;

fn open_tool(name: &str, reads: bool) -> Value {
    let mut tool = tool(name, reads, json!({}));
    tool["inputSchema"]["additionalProperties"] = json!(true);
    tool
}

fn open_tools() -> Project {
    Project::new([open_tool("read", true), open_tool("write", false)])
}

#[test]
fn no_spelling_hides_an_own_file() {
    let (bound, unbound) = (Project::files().compile(PERMIT_ALL), open_tools().compile(PERMIT_ALL));
    let spellings = [
        format!("/project{}/toolgate.yaml", "/.".repeat(2100)),
        format!("{}toolgate.yaml", "./".repeat(2045)),
        format!("file:///project{}toolgate.yaml", "/".repeat(5000)),
        " file:///project/toolgate.yaml".to_owned(),
        "/project/a\\../../toolgate.yaml".to_owned(),
        "/project/a\nb/../toolgate.yaml".to_owned(),
        "/project/a\0b/../toolgate.yaml".to_owned(),
        "a b/../toolgate.yaml".to_owned(),
        "a://../toolgate.yaml".to_owned(),
        format!("/var/state/own{}", "/é".repeat(200)),
    ];
    for spelling in spellings {
        assert!(bound.shaped("read", json!({"path": spelling})).names_own_files, "{spelling}");
        for arguments in [json!({"target": spelling}), json!({"all": {spelling.as_str(): "text"}})] {
            assert!(unbound.shaped("read", &arguments).names_own_files, "{arguments}");
        }
    }
}

#[test]
fn a_folder_among_the_servers_arguments_is_where_a_path_may_start() {
    let top = tempfile::tempdir().unwrap();
    std::fs::create_dir(top.path().join("data")).unwrap();
    for argument in ["data", "--root=data"] {
        let text = format!("state: data/state\nservers:\n  s: {{ command: x, args: ['{argument}'] }}");
        let config = Config::parse(&text, &top.path().join("toolgate.yaml")).unwrap();
        let rulebook = Rulebook::compile(Arc::new(config), &Sources::default()).unwrap();
        assert!(rulebook.shaped("read", json!({"path": "state/admin.token"})).names_own_files, "{argument}");
    }
}

#[test]
fn contents_and_revisions_are_no_protected_paths() {
    let rulebook = open_tools().compile(PERMIT_ALL);
    let ordinary = [
        json!({"base_branch": "origin/HEAD"}),
        json!({"source_branch": "HEAD"}),
        json!({"content": "see ../../docs\nand repo/.git/config\n"}),
        json!({"file_text": "echo > repo/.git/config\n".repeat(1000)}),
        json!({"rows": vec!["1.5"; 60_000]}),
    ];
    for arguments in ordinary {
        assert_eq!(rulebook.code("write", &arguments), None);
    }
    for arguments in [json!({"target": "repo/HEAD"}), json!({"ref": "/repo/HEAD"}), json!({"ref": ".git/HEAD"})] {
        assert_eq!(rulebook.code("write", &arguments), Some(Code::ProtectedPath), "{arguments}");
    }
}

#[test]
fn what_would_cost_far_more_than_its_size_is_refused() {
    let says = |rulebook: &Rulebook, arguments: Value, cause: &str| {
        let message = rulebook.verdict("read", arguments).refusal().unwrap().message.clone();
        assert!(message.contains(cause), "{message}");
    };
    let unbound = open_tools().compile(PERMIT_ALL);
    says(&unbound, json!({"path": "a/../".repeat(60_000)}), "too many to check");

    let bound = open_tools().server("tools: { read: { resources: { '$.x.*[*]': Path } } }").compile(PERMIT_ALL);
    let deep: Vec<_> = (0..100).map(|n| format!("/{n}{}{}", "a".repeat(3000), "/b".repeat(100))).collect();
    says(&bound, json!({"x": {"paths": deep}}), "too many deep paths");
    says(&bound, json!({"x": {"k".repeat(5000): ["/a"]}}), "at most 4096 bytes");
    let mut wide: serde_json::Map<_, _> = (0..10_000).map(|n| (n.to_string(), json!(0))).collect();
    wide.insert("paths".to_owned(), json!(["/a", "/b"]));
    says(&bound, json!({"x": wide}), "at most 10000 keys");
}

#[test]
fn a_policy_just_below_the_limit_of_nesting_loads_on_a_small_stack() {
    let nested = format!("{}true{}", "(".repeat(390), ")".repeat(390));
    let rulebook = open_tools().compile(&format!("permit (principal, action, resource) when {{ {nested} }};"));
    assert_eq!(rulebook.code("read", "{}"), None);
}

/// Reading the long key once for each item would take hours.
#[test]
fn a_long_key_above_many_items_is_read_once() {
    let key = "k".repeat(400_000);
    let rulebook =
        open_tools().compile("permit (principal, action, resource) unless { context.keys.contains(\"b.c\") };");
    let items: Vec<_> = [json!("a"), json!({"a": 1})].into_iter().cycle().take(100_000).collect();
    assert_eq!(rulebook.code("read", json!({key: items, "b": {"d": 1}})), None);
    assert_eq!(rulebook.code("read", json!({"a": {"c": 1}, "b": [{"d": 1}, {"c": 1}]})), Some(Code::NoPermit));
}

#[test]
fn a_null_that_is_judged_as_the_default_is_not_forwarded() {
    let dry_run = json!({"type": "boolean", "default": true});
    let steps = json!({"type": "array", "items": {"type": "object", "properties": {"dry_run": dry_run}}});
    let project =
        Project::new([tool("t", true, json!({"dry_run": dry_run, "steps": steps, "n": {"type": "integer"}}))]);
    let rulebook =
        project.compile("permit (principal, action == Action::\"s/t\", resource) when { context.input.dry_run };");
    let arguments = r#"{"dry_run":null,"steps":[{"dry_run":null},{"dry_run":null}],"n":null}"#;
    assert_eq!(rulebook.code("t", arguments), None);
    let forwarded = rulebook.shaped("t", arguments).rewritten_arguments().unwrap();
    assert_eq!(forwarded.as_str(), r#"{"steps":[{},{}],"n":null}"#);
}

const REPOS: &str =
    "resources: { repo: { type: Repo, template: '{owner}/{repo}', parent: { type: Org, template: '{owner}' } } }";
const IN_ACME: &str = "permit (principal, action, resource in Org::\"acme\");";

#[test]
fn an_id_cannot_climb_out_of_a_url() {
    let text = json!({"type": "string"});
    let rulebook = Project::new([tool("t", true, json!({"owner": text, "repo": text}))]).server(REPOS).compile(IN_ACME);
    let code = |repo: &str| rulebook.code("t", json!({"owner": "acme", "repo": repo}));
    for repo in ["%2e%2E/other/api", ".\t./other/api", "..%2Fother", "..?x", "..#"] {
        assert_eq!(code(repo), Some(Code::InvalidArguments), "{repo}");
    }
    assert_eq!(code("a..b"), None);
}

#[test]
fn a_part_cannot_run_into_a_separator_of_several_characters() {
    let text = json!({"type": "string"});
    let project = Project::new([tool("t", true, json!({"owner": text, "repo": text}))]);
    let rulebook = project.server(&REPOS.replace("}/{", "}--{")).compile(PERMIT_ALL);
    assert_eq!(rulebook.code("t", json!({"owner": "a-b", "repo": "-c"})), None);
    assert_eq!(rulebook.code("t", json!({"owner": "a-b-", "repo": "c"})), Some(Code::InvalidArguments));
}

#[test]
fn a_policy_may_name_the_types_of_a_server_without_pins() {
    for settings in [REPOS.to_owned(), format!("tools: {{ t: {{ {REPOS} }} }}")] {
        assert_eq!(Project::new([]).server(&settings).try_compile(IN_ACME).err(), None);
    }
    assert!(Project::new([]).try_compile(IN_ACME).is_err());
}
