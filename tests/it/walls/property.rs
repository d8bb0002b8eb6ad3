//! The walls of random policies over random folders, against `decide`.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config as Trials, RngSeed};
use serde_json::json;
use toolgate_core::call::{Call, Decision};
use toolgate_core::json::Raw;
use toolgate_core::paths::{Disk, Links};
use toolgate_core::policy::{Facts, Run};

use super::*;

const FOLDERS: [&str; 9] = [".", "./a", "./a/b", "./ab", "./a/x.key", "./.vscode", "~", "~/a", "~/a/b"];
const FILES: [&str; 6] = ["f", "g.md", ".env", "y.key", "secret-1", ".mcp.json"];
/// No rule tests it, so it stands for the files that an agent makes.
const NEW_FILE: &str = "new";

const READS: &str = r#"action in [Action::"harness/read", Action::"harness/list"]"#;
const CHANGES: &str = r#"action in [Action::"harness/write", Action::"harness/delete"]"#;
const ALL: &str =
    r#"action in [Action::"harness/read", Action::"harness/list", Action::"harness/write", Action::"harness/delete"]"#;
const NAME_TESTS: [&str; 9] = [
    r#"resource.name == ".env""#,
    r#"resource.name like "secret*""#,
    r#"resource.name like "*cre*""#,
    r#"resource.extension == "key""#,
    r#"["md", "key"].contains(resource.extension)"#,
    r#"resource.path like "*/a/*""#,
    r#"resource.path like "*/b/*.md""#,
    r#"resource.path like "*/ab*""#,
    r#"resource.name == resource.extension"#,
];
const CHANGING_TESTS: [&str; 6] = [
    "context.approved",
    "context.confined",
    "context.input.dynamic",
    "context.run.calls > 5",
    r#"context.run.labels.contains("untrusted")"#,
    r#"context.now > datetime("2100-01-01")"#,
];

fn file() -> impl Strategy<Value = String> {
    (select(&FOLDERS[..]), select(&FILES[..])).prop_map(|(folder, name)| format!("{folder}/{name}"))
}

fn path() -> impl Strategy<Value = String> {
    prop_oneof![3 => select(&FOLDERS[..]).prop_map(String::from), 1 => file()]
}

fn condition(is_ordinary: bool) -> impl Strategy<Value = String> {
    let mut tests = NAME_TESTS.to_vec();
    tests.extend(CHANGING_TESTS.iter().filter(|_| !is_ordinary));
    let test = prop_oneof![
        4 => select(tests).prop_map(String::from),
        1 => (select(&["in", "=="][..]), path()).prop_map(|(operator, path)| format!("resource {operator} Path::{path:?}")),
        1 => path().prop_map(|path| format!("Path::{path:?} in resource")),
        1 => (path(), path()).prop_map(|(one, other)| format!("resource in [Path::{one:?}, Path::{other:?}]")),
    ];
    test.prop_recursive(2, 5, 2, |part| {
        prop_oneof![
            part.clone().prop_map(|part| format!("!({part})")),
            (part.clone(), select(&["&&", "||"][..]), part.clone())
                .prop_map(|(a, operator, b)| format!("({a} {operator} {b})")),
            (part.clone(), part.clone(), part).prop_map(|(a, b, c)| format!("(if {a} then {b} else {c})")),
        ]
    })
}

/// An ordinary rule depends on the path alone, and treats reading and listing alike.
fn rule(is_ordinary: bool) -> impl Strategy<Value = String> {
    let mut actions = vec![ALL, ALL, READS, CHANGES, r#"action == Action::"harness/delete""#];
    actions.extend(
        [r#"action == Action::"harness/read""#, r#"action == Action::"harness/list""#].iter().filter(|_| !is_ordinary),
    );
    let clause = prop::option::weighted(0.7, (select(&["when", "unless"][..]), condition(is_ordinary)));
    (select(&["permit", "forbid"][..]), select(actions), path(), clause).prop_map(|(effect, action, path, clause)| {
        let clause = clause.map(|(word, condition)| format!("{word} {{ {condition} }}")).unwrap_or_default();
        format!("{effect} (principal, {action}, resource is Path in Path::{path:?}) {clause};\n")
    })
}

fn policy(is_ordinary: bool) -> impl Strategy<Value = String> {
    (prop::bool::weighted(0.7), prop::collection::vec(rule(is_ordinary), 1..6))
        .prop_map(|(has_workspace, rules)| if has_workspace { WORKSPACE } else { "" }.to_owned() + &rules.concat())
}

fn allows(rulebook: &Rulebook, tree: &Tree, tool: &str, path: &Path, facts: Facts<'_>) -> bool {
    let arguments = Raw::of(&json!({ "paths": [path], "recursive": false }));
    let call = Call::tool(Arc::new(tree.caller()), "harness".to_owned(), tool.to_owned(), Some(arguments));
    rulebook.decide(&rulebook.shape(&call, None, Links::OnDisk(&Disk::blocking())), facts).decision == Decision::Allow
}

fn allowed_access(rulebook: &Rulebook, tree: &Tree, path: &Path, facts: Facts<'_>) -> FileAccess {
    let allows = |tool| allows(rulebook, tree, tool, path, facts);
    match allows("read") {
        true if allows("write") && allows("delete") => Write,
        true => Read,
        false => Hidden,
    }
}

fn early(run: &Run) -> Facts<'_> {
    Facts { run, now: "2030-01-01T00:00:00Z".parse().unwrap(), approved: false }
}

proptest! {
    #![proptest_config(Trials { cases: 64, rng_seed: RngSeed::Fixed(15), failure_persistence: None, max_shrink_iters: 300, ..Trials::default() })]

    #[test]
    fn the_walls_never_allow_more_than_the_policy(
        policy in policy(false),
        files in prop::collection::vec(file(), 4..16),
        links in prop::collection::btree_map(file(), path(), 0..3),
        allow_writes in prop::bool::weighted(0.85),
    ) {
        let tree = Tree::new(&files.join(" "));
        for (link, target) in links.iter().filter(|(link, _)| !files.contains(link)) {
            tree.add(&format!("{link}->{target}"));
        }
        let rulebook = tree.rulebook(&format!("allow_writes: {allow_writes}"), &policy);
        let walls = tree.walls_of(&rulebook, &WallOptions::default());

        let (fresh, used) = (Run::default(), Run { calls: 9, labels: ["untrusted".to_owned()].into(), ..Run::default() });
        let later = "2200-01-01T00:00:00Z".parse().unwrap();
        let moments = [early(&fresh), early(&used), Facts { now: later, ..early(&fresh) }, Facts { now: later, ..early(&used) }];
        let new_files = FOLDERS.map(|folder| format!("{folder}/{NEW_FILE}"));
        for name in files.iter().chain(&new_files) {
            let path = tree.path(name);
            let access = walls.access(&path);
            // A new file matters only where it can be made.
            // A rule on names does not hold for a new folder.
            let is_judged = path.parent().unwrap().exists() || !policy.contains("resource.path like");
            let can_exist = path.exists() || (access == Write && is_judged && !is_kept_absent(&walls, &path));
            if access > Hidden && can_exist {
                for facts in moments {
                    let allowed = allowed_access(&rulebook, &tree, &path, facts);
                    prop_assert!(access <= allowed, "{name} is {access:?}, and may be {allowed:?}:\n{}", walls.describe());
                }
            }
        }
    }

    #[test]
    fn an_ordinary_policy_gives_each_file_all_that_it_allows(policy in policy(true), files in prop::collection::vec(file(), 4..16)) {
        let tree = Tree::new(&files.join(" "));
        let rulebook = tree.rulebook("allow_writes: true", &policy);
        let walls = tree.walls_of(&rulebook, &WallOptions::default());
        for name in &files {
            let allowed = allowed_access(&rulebook, &tree, &tree.path(name), early(&Run::default()));
            prop_assert_eq!(walls.access(&tree.path(name)), allowed, "{} in\n{}", name, walls.describe());
        }
    }
}
