//! Links, hard links, odd names, git's folders, and protected paths that appear later.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

const ENV: &str =
    r#"@id("env") forbid (principal, action, resource is Path in Path::".") when { resource.name like "*.env" };"#;

#[test]
fn a_link_closes_its_target_and_never_opens_it() {
    let tree = Tree::new(
        "config/real .env->config/real ~/notes notes->~/notes shared/mcp .mcp.json->shared/mcp \
        vault/a secret->vault ~/elsewhere/a ~/open->~/elsewhere",
    );
    let walls = tree.walls(&format!(
        r#"{ENV} forbid (principal, action, resource in Path::"./secret");
        permit (principal, action, resource in Path::"~/open");"#
    ));
    tree.expect(&walls, Hidden, "config/real ~/notes vault/a ~/elsewhere/a");
    tree.expect(&walls, Read, "shared/mcp");
    assert_eq!(walls.protected_links, [".env", ".mcp.json", "secret"].map(|name| tree.path(name)));
    assert!(walls.describe().contains("needs a permit of its own"));
}

#[test]
fn a_link_to_the_workspace_does_not_close_it() {
    let tree = Tree::new("src/a all.env->.");
    tree.expect(&tree.walls(ENV), Write, "src/a");
}

#[test]
fn a_hard_link_gets_no_more_than_the_closed_file() {
    let tree = Tree::new(".env .mcp.json plain ~/.ssh/id copies/");
    for (file, link) in
        [(".env", "copies/a"), (".mcp.json", "copies/b"), ("~/.ssh/id", "copies/c"), ("plain", "copies/d")]
    {
        std::fs::hard_link(tree.path(file), tree.path(link)).unwrap();
    }
    let walls = tree.walls(&format!(r#"{ENV} forbid (principal, action, resource in Path::"~/.ssh");"#));
    tree.expect(&walls, Hidden, "copies/a copies/c");
    tree.expect(&walls, Read, "copies/b");
    tree.expect(&walls, Write, "copies/d");
}

#[test]
fn odd_names_are_judged_and_shown_as_text() {
    let tree = Tree::new("");
    let files = [&b"\xff/a.env"[..], b"\x1b[2J\n.env"].map(|name| tree.path(".").join(OsStr::from_bytes(name)));
    for file in &files {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "").unwrap();
    }
    let walls = tree.walls(ENV);
    assert!(files.iter().all(|file| walls.access(file) == Hidden));
    assert!(!walls.describe().contains('\x1b'));
}

#[test]
fn a_folder_too_deep_to_search_is_hidden() {
    let deep = format!("{}.env", "d/".repeat(140));
    let tree = Tree::new(&deep);
    tree.expect(&tree.walls(ENV), Hidden, &deep);
}

#[test]
fn a_worktree_gets_only_a_git_folder_that_points_back() {
    let tree =
        Tree::new("~/main/.git/HEAD ~/main/.git/objects/ ~/main/.git/refs/ ~/main/.git/worktrees/w/ ~/main/file");
    let own = tree.path("~/main/.git/worktrees/w");
    std::fs::write(tree.path(".git"), format!("gitdir: {}\n", own.display())).unwrap();
    std::fs::write(own.join("commondir"), "../..\n").unwrap();
    std::fs::write(own.join("gitdir"), "/elsewhere/.git\n").unwrap();
    tree.expect(&tree.walls(""), Hidden, "~/main/.git/HEAD");

    std::fs::write(own.join("gitdir"), format!("{}\n", tree.path(".git").display())).unwrap();
    let walls = tree.walls("");
    assert!(walls.git_folders.contains(&tree.path("~/main/.git")));
    tree.expect(&walls, Read, ".git");
    tree.expect(&walls, Hidden, "~/main/file");
}

#[test]
fn protected_paths_that_appear_deeper_down_are_reported() {
    let tree = Tree::new("old/.mcp.json old/src/a quiet/a");
    // Folders that have not changed since are not read again, once the clock has moved on.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let walls = tree.walls("");
    assert_eq!(walls.new_protected_paths().unwrap(), [] as [PathBuf; 0]);

    tree.add("old/src/.vscode/tasks.json new/deep/.claude/settings.json new/repo/.git/config new/plain old/src/HEAD");
    let expected = ["new/deep/.claude", "new/repo/.git", "old/src/.vscode", "old/src/HEAD"];
    assert_eq!(walls.new_protected_paths().unwrap(), expected.map(|name| tree.path(name)));
}

#[test]
fn the_hooks_and_settings_that_git_takes_from_the_work_tree_are_read_only() {
    let tree = Tree::new(
        ".git/HEAD .git/hooks/pre-push->scripts/push scripts/push scripts/other .husky/_/pre-commit .husky/pre-commit \
        conf/shared lib/.git/HEAD lib/hooks/pre-commit lib/a",
    );
    let config = "[Core]\n\tbare\n\tHooksPath = \".husky/_\" # ours\n[includeIf \"gitdir:/a]b/\"] path=../conf/shared\n\
                  ; [core] hooksPath = scripts\n[submodule \"lib\"]\n\tpath = lib\n";
    std::fs::write(tree.path(".git/config"), config).unwrap();
    std::fs::write(tree.path("conf/shared"), "[include]\npath = ../lo\\\ncal\npath = shared").unwrap();
    std::fs::write(tree.path("lib/.git/config"), "[core]\nhooksPath = hooks").unwrap();
    std::fs::write(tree.path("~/.gitconfig"), "[core]\nhooksPath = .githooks").unwrap();
    let walls = tree.walls("");
    tree.expect(&walls, Read, ".husky/_/pre-commit .husky/pre-commit scripts/push conf/shared lib/hooks/pre-commit");
    tree.expect(&walls, Write, "scripts/other lib/a conf/new");
    tree.expect_absent(&walls, "local .githooks/pre-commit");

    std::fs::write(tree.path(".git/config"), "[core]\nhooksPath = .").unwrap();
    let walls = tree.walls("");
    tree.expect(&walls, Write, "scripts/other");
    assert!(walls.describe().contains("are not protected"));
}

#[test]
fn installed_packages_are_free_of_the_default_patterns_only() {
    let tree = Tree::new(
        "node_modules/p/.vscode/launch.json node_modules/p/.git/config node_modules/p/pinned \
        .venv/lib/site-packages/q/.mcp.json .claude/skills/s/node_modules/p/a",
    );
    let walls = tree.walls("");
    assert!(walls.walls.iter().all(|wall| !wall.path.starts_with(tree.path("node_modules"))), "{}", walls.describe());
    tree.expect(&walls, Write, ".venv/lib/site-packages/q/.mcp.json");
    tree.expect(&walls, Read, ".claude/skills/s/node_modules/p/a");
    tree.add("node_modules/new/.claude/settings.json");
    assert_eq!(walls.new_protected_paths().unwrap(), [] as [PathBuf; 0]);

    let rulebook = tree.rulebook("allow_writes: true\nprotect: ['**/pinned']", WORKSPACE);
    tree.expect(&tree.walls_of(&rulebook, &WallOptions::default()), Read, "node_modules/p/pinned");
}
