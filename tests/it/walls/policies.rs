//! How rules that a mount cannot follow exactly are read, and toolgate's own files.

use super::*;

#[test]
fn a_rule_on_the_run_the_time_or_an_approval_gets_the_stricter_reading() {
    let tree = Tree::new("src/a late/a never/a ~/always/a ask/a tainted/a ~/early/a ~/asked/a ~/either/a");
    let walls = tree.walls(
        r#"@id("late") forbid (principal, action, resource in Path::"./late") when { context.now > datetime("2999-01-01") };
        @id("never") forbid (principal, action, resource in Path::"./never") when { context.local.date == "2999-01-01" };
        @id("always") permit (principal, action, resource in Path::"~/always") when { context.local.date != "2999-01-01" };
        @id("ask") forbid (principal, action in Action::"write", resource in Path::"./ask") unless { context.approved };
        @id("tainted") forbid (principal, action == Action::"harness/write", resource in Path::"./tainted")
        when { context.run.labels.contains("untrusted") };
        @id("early") permit (principal, action, resource in Path::"~/early") when { context.run.calls < 100 };
        @id("asked") permit (principal, action, resource in Path::"~/asked") when { context.approved };
        @id("either") permit (principal, action, resource in Path::"~/either") when { context.run.calls < 9 || context.confined };"#,
    );
    tree.expect(&walls, Write, "src/a ~/either/a");
    tree.expect(&walls, Read, "ask/a tainted/a");
    tree.expect(&walls, Hidden, "late/a never/a ~/always/a ~/early/a ~/asked/a");
    let text = walls.describe();
    for note in [
        "`late` depends on the time",
        "`never` depends on the time",
        "`early` depends on the run",
        "`ask` asks for an approval",
    ] {
        assert!(text.contains(note), "{note} in\n{text}");
    }
}

#[test]
fn a_mount_needs_every_action_that_it_allows() {
    let tree = Tree::new("kept/a unlisted/a ~/inbox/a");
    let walls = tree.walls(
        r#"forbid (principal, action == Action::"harness/delete", resource in Path::"./kept");
        forbid (principal, action == Action::"harness/list", resource in Path::"./unlisted");
        permit (principal, action == Action::"harness/write", resource in Path::"~/inbox");"#,
    );
    tree.expect(&walls, Read, "kept/a");
    tree.expect(&walls, Hidden, "unlisted/a ~/inbox/a");
    assert!(walls.describe().contains("written but not deleted") && walls.describe().contains("written but not read"));
}

#[test]
fn a_forbidden_path_that_does_not_exist_cannot_be_created() {
    let tree = Tree::new("src/");
    let walls = tree.walls(
        r#"forbid (principal, action in Action::"write", resource in Path::"./deploy/prod");
        forbid (principal, action in Action::"write", resource == Path::"./src/LOCK");
        permit (principal, action, resource in Path::"~/out");"#,
    );
    tree.expect_absent(&walls, "deploy/prod/a src/LOCK");
    assert!(!is_kept_absent(&walls, &tree.path("deploy/test")));
    assert!(walls.describe().contains("out` may be written, but does not exist"));
}

#[test]
fn a_permit_on_a_name_opens_only_those_files() {
    let tree = Tree::new("~/docs/a.md ~/docs/deep/b.md ~/docs/c.txt ~/d.md");
    let walls = tree.walls(
        r#"permit (principal, action == Action::"harness/read", resource is Path in Path::"~/docs") when { resource.extension == "md" };"#,
    );
    tree.expect(&walls, Read, "~/docs/a.md ~/docs/deep/b.md");
    tree.expect(&walls, Hidden, "~/docs/c.txt ~/docs/new.md ~/d.md");
}

#[test]
fn toolgate_s_own_files_are_closed_in_both_modes() {
    let tree = Tree::new(".env .mcp.json ~/notes ~/rules/toolgate.yaml ~/rules/policies/p.cedar ~/state/toolgate.db");
    let policy = r#"permit (principal, action, resource in Path::"~");
        forbid (principal, action, resource == Path::"./.env");"#;
    for (mode, log_only) in [("enforce", false), ("log-only", true)] {
        let rulebook = tree.rulebook(&format!("allow_writes: true\nmode: {mode}"), &format!("{WORKSPACE}{policy}"));
        let walls = tree.walls_of(&rulebook, &WallOptions::default());
        tree.expect(&walls, Write, "~/notes");
        tree.expect(&walls, Read, "~/rules/policies/p.cedar");
        tree.expect(&walls, Hidden, "~/rules/toolgate.yaml ~/state/toolgate.db");
        tree.expect_absent(&walls, "~/rules/schemas");
        tree.expect(&walls, if log_only { Write } else { Hidden }, ".env");
        tree.expect(&walls, if log_only { Write } else { Read }, ".mcp.json");
    }
}

#[test]
fn too_many_mounts_are_an_error_that_names_the_rule() {
    let tree = Tree::new(&(0..2001).map(|number| format!("{number}.key ")).collect::<String>());
    let policy = r#"@id("keys") forbid (principal, action, resource is Path in Path::".") when { resource.extension == "key" };"#;
    let rulebook = tree.rulebook("", &format!("{WORKSPACE}{policy}"));
    let error = Walls::compute(&rulebook, &tree.caller(), &WallOptions::default()).unwrap_err().to_string();
    assert!(error.contains("more than 2000 mounts") && error.contains("`keys`"), "{error}");
}

#[test]
fn a_permit_that_masks_opens_no_folder() {
    let tree = Tree::new("~/plain/a ~/masked/a");
    let walls = tree.walls(
        r#"permit (principal, action, resource in Path::"~/plain");
        @mask("email") permit (principal, action, resource in Path::"~/masked");"#,
    );
    tree.expect(&walls, Write, "~/plain/a");
    tree.expect(&walls, Hidden, "~/masked/a");
}
