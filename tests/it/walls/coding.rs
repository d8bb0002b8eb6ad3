//! The walls of the built-in coding policy.

use toolgate_core::walls::{RulebookJudge, describe_network};
use toolgate_workbench::starter::coding;

use super::*;

const PROJECT: &str = "src/main.rs .env .env.example api/.env.local api/tls.pem node_modules/a/test.key \
    .git/HEAD .git/config .git/objects/ .claude/settings.json api/.mcp.json ~/notes ~/.ssh/id_rsa ~/.cargo/bin/cargo \
    ~/.cargo/credentials.toml ~/.cargo/registry/a ~/.claude/projects/p/memory/a";

fn built_in(allow_writes: bool) -> Rulebook {
    let (config, sources) = coding::built_in().unwrap();
    Rulebook::compile(Arc::new(Config { allow_writes, ..config }), &sources).unwrap()
}

#[test]
fn the_workspace_is_open_and_secrets_are_not() {
    let tree = Tree::new(PROJECT);
    let walls = tree.walls_of(&built_in(true), &WallOptions::default());
    tree.expect(&walls, Write, ". src/main.rs src/new .env.example node_modules/a/test.key");
    tree.expect(
        &walls,
        Read,
        "/usr/bin /etc/passwd ~/.cargo/bin/cargo .git/config .claude/settings.json api/.mcp.json",
    );
    tree.expect(&walls, Hidden, ".env api/.env.local api/tls.pem /etc/shadow /var /tmp/other /proc/1");
    tree.expect(&walls, Hidden, "~/notes ~/.ssh/id_rsa ~/.cargo/credentials.toml ~/.cargo/registry/a");
    tree.expect(&walls, Hidden, "~/.claude/projects/p/memory/a");
    tree.expect_absent(&walls, ".mcp.json .vscode/tasks.json .codex/config.toml .gemini .cursor HEAD");
    assert_eq!(walls.git_folders, [tree.path(".git")]);
}

#[test]
fn nothing_is_writable_until_writes_are_switched_on() {
    let tree = Tree::new(PROJECT);
    let walls = tree.walls_of(&built_in(false), &WallOptions::default());
    assert!(walls.walls.iter().all(|wall| wall.access < Write) && walls.git_folders.is_empty());
    tree.expect(&walls, Read, "src/main.rs");
    tree.expect(&walls, Hidden, ".env");
    assert!(walls.describe().contains("writes are switched off"));
}

#[test]
fn each_line_names_its_policy() {
    let tree = Tree::new(PROJECT);
    let rulebook = built_in(true);
    let walls = tree.walls_of(&rulebook, &WallOptions::default());
    let network = describe_network(&RulebookJudge::new(&rulebook, Arc::new(tree.caller()))).unwrap();
    let text = walls.describe() + &network;
    let shown = |name| tree.path(name).display().to_string();
    for (label, subject, cause) in [
        ("write", shown("."), "`workspace`"),
        ("hidden", shown(".env"), "`env-files-and-keys`"),
        ("read", shown("~/.cargo/bin"), "`toolchains-and-skills`"),
        ("absent", shown(".mcp.json"), "`protect`"),
        ("read", "the model's provider, your package registries".to_owned(), "`registries-and-provider`"),
        ("read", "any other host".to_owned(), "needs approval by policy `network-needs-a-person`"),
        ("write", "any host".to_owned(), "needs approval by policy `network-needs-a-person`"),
    ] {
        let start = format!("  {label:<6}  {subject}  ");
        assert!(text.lines().any(|line| line.starts_with(&start) && line.contains(cause)), "{start} in\n{text}");
    }
    assert!(text.lines().any(|line| line.contains(", github.com, ") && line.ends_with("`code-and-documentation`")));
    assert!(matches!(&walls.notes[..], [note] if note.contains("`env-files-and-keys` tests names")), "{text}");
}

#[test]
fn a_folder_with_a_forbidden_name_keeps_what_the_policy_allows_in_it() {
    let tree = Tree::new(".env/bin/python .env/secret.pem");
    let walls = tree.walls_of(&built_in(true), &WallOptions::default());
    tree.expect(&walls, Write, ".env/bin/python");
    tree.expect(&walls, Hidden, ".env/secret.pem");
}

#[test]
fn the_command_s_installation_is_readable_unless_a_forbid_or_a_planted_link_is_in_the_way() {
    let tree = Tree::new("~/tool/bin/agent ~/.ssh/agent ~/private/notes planted->~/private");
    let needed = ["~/tool", "~/.ssh/agent", "planted"].map(|name| tree.path(name)).to_vec();
    let walls = tree.walls_of(&built_in(true), &WallOptions { needed, ..WallOptions::default() });
    tree.expect(&walls, Read, "~/tool/bin/agent");
    tree.expect(&walls, Hidden, "~/.ssh/agent ~/private/notes");
}
