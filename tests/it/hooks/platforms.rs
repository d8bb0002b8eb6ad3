//! A harness on another machine, or on macOS.

use toolgate_core::paths::path::PathAttribute;
use toolgate_core::paths::{PathTest, Platform, TextPattern, macos};

use super::*;

const REMOTE: &str = "servers: { harness: { builtin: true, local: false } }";

fn on(platform: &str, gateway: &Gateway, tool: &str, path: &str) -> String {
    built_in(gateway, tool, json!({"paths": [path], "platform": platform}))
}

#[test]
fn protect_holds_for_a_harness_on_another_machine() {
    let gateway = workshop(REMOTE, "").serve();
    let write = |file| gateway.before("claude-code", "Write", json!({"file_path": file, "content": "x"}));
    for file in [".claude/settings.json", "/srv/app/.git/hooks/pre-commit", "src/../.mcp.json"] {
        assert!(write(file).contains("`protect`"), "{file}");
    }
    for command in ["echo x > .claude/settings.json", "rm -r .claude", "cp a .codex/config.toml"] {
        assert!(gateway.before("codex", "Bash", json!({"command": command})).contains("`protect`"), "{command}");
    }
    // The gateway's own files are not on that machine.
    for file in ["notes.md", "../project/toolgate.yaml"] {
        assert_eq!(write(file), "allow");
    }
    assert_eq!(gateway.before("claude-code", "Read", json!({"file_path": ".claude/settings.json"})), "allow");

    let gateway = workshop(&format!("protect: ['~/bin/**', '*.lock']\n{REMOTE}"), "").serve();
    let write = |file| gateway.before("claude-code", "Write", json!({"file_path": file, "content": "x"}));
    for file in ["/home/ann/bin/tool", "/Users/ann/bin/tool", "/data/ann/bin/tool", "/srv/Cargo.lock"] {
        assert!(write(file).contains("`protect`"), "{file}");
    }
    assert_eq!(write("/home/ann/app/bin/tool"), "allow");
}

#[test]
fn forbids_and_protect_cover_every_spelling_of_macos() {
    let more = "forbid (principal, action, resource is Path) when { resource.name == \".env\" || resource.name like \"Secret*.TXT\" };
        forbid (principal, action, resource in Path::\"/etc/ssh\");
        forbid (principal, action, resource in Path::\"/private/var/db\");
        forbid (principal, action, resource in Path::\"/Users/ann/caf\u{e9}\");
        forbid (principal, action, resource in Path::\"/Users/ann/Keys\") when { resource.name == \"id\" };
        forbid (principal, action, resource is Path) when { resource.path like \"/tmp/*.sock\" };";
    let gateway = workshop(&format!("protect: ['/opt/caf\u{e9}/**', '/tmp/x', '.vscode']\n{REMOTE}"), more).serve();
    let refused = [
        "/app/.ENV",
        "/app/secret-1.txt",
        "/private/etc/ssh/config",
        "/ETC/SSH",
        "/private/etc",
        "/var/db/x",
        "/System/Volumes/Data/private/etc/ssh/x",
        "/System/Volumes",
        "/users/ann/cafe\u{301}/menu",
        "/System/Volumes/Data/Users/ann/CAF\u{c9}",
        "/Users/ann/\u{212a}eys/ID",
        "/private/tmp/a.SOCK",
        "/.vol/1/2",
        "/opt/CAF\u{c9}/x",
        "/private/tmp/x",
        "/app/.v\u{17f}code",
    ];
    for path in refused {
        assert_ne!(on("macos", &gateway, "write", path), "allow", "{path}");
        assert_eq!(on("linux", &gateway, "write", path), "allow", "{path}");
    }
    for path in ["/app/.ENVRC", "/private/etc/hosts", "/Users/ann/cafe", "/Users/ann/KEYS/other", "/tmp/a"] {
        assert_eq!(on("macos", &gateway, "write", path), "allow", "{path}");
    }
    let command = json!({"command": "cat .ENV", "cwd": "/app", "platform": "macos"});
    assert!(built_in(&gateway, "shell", command).contains("forbidden"));
}

#[test]
fn a_permit_covers_only_its_own_spelling_and_its_exception_covers_all() {
    let project = workshop(REMOTE, "");
    let permit =
        r#"permit (principal, action, resource in Path::"/tmp/app") unless { resource in Path::"/tmp/app/keys" };"#;
    project.write("policies/main.cedar", permit);
    let gateway = project.serve();
    assert_eq!(on("macos", &gateway, "read", "/tmp/app/README"), "allow");
    for path in ["/tmp/APP/README", "/private/tmp/app/README", "/tmp/app/KEYS/a"] {
        assert!(on("macos", &gateway, "read", path).contains("No policy permits"), "{path}");
    }
}

#[test]
fn on_macos_a_folder_and_toolgates_own_files_are_found_in_any_case() {
    let gateway =
        workshop("", r#"forbid (principal, action, resource is Path) when { resource.name == ".env" };"#).serve();
    gateway.write("../work/src/.Env", "");
    let (folder, config) = (gateway.beside("work/src"), gateway.path("TOOLGATE.yaml"));
    for path in [folder.to_str().unwrap(), config.to_str().unwrap()] {
        assert_eq!(on("linux", &gateway, "read", path), "allow", "{path}");
        assert_ne!(on("macos", &gateway, "read", path), "allow", "{path}");
    }
}

#[test]
fn the_spellings_of_one_path_have_one_key() {
    for path in
        ["/etc/STRA\u{1e9e}E", "/PRIVATE/etc/stra\u{df}e", "/System/Volumes/Data/System/Volumes/Data/etc/strasse"]
    {
        assert_eq!(macos::key(path), "/private/etc/strasse", "{path}");
    }
    assert_eq!(macos::key("/System/Volumes/Data"), "/");
    assert_eq!(macos::key("/etcetera"), "/etcetera");
    assert_eq!(macos::respell("/private/TMP/App/New", "/tmp/app").as_deref(), Some("/tmp/app/New"));
    assert_eq!(macos::respell("/tmp/apple", "/tmp/app"), None);
    assert!(macos::holds("/PRIVATE", "/etc/ssh") && !macos::holds("/etc/ssh", "/private/etc/ssh"));
    let name = PathTest { attribute: PathAttribute::Name, pattern: Some(TextPattern::exact("Caf\u{e9}")) };
    assert_eq!(
        macos::spellings("/A/CAFE\u{301}", &["/a"], &[&name]).unwrap(),
        ["/a/CAFE\u{301}", "/A/Caf\u{e9}", "/a/Caf\u{e9}"]
    );
}

#[test]
fn the_platform_comes_from_the_hook_and_never_from_the_model() {
    assert_eq!(Platform::Macos.report("shell", json!({})), json!({"platform": "macos"}));
    assert_eq!(Platform::Macos.report("fetch", json!({})), json!({}));
    let gateway = workshop("", "").serve();
    gateway.before(
        "claude-code",
        "Read",
        json!({"file_path": "notes.md", "platform": "macos", "filter": {"max_depth": 0}}),
    );
    let arguments = last(&gateway.records_after(1, "requested"), "requested")["arguments"].clone();
    assert_eq!(arguments["platform"], Platform::CURRENT.report("read", json!({}))["platform"]);
    assert!(arguments["filter"].is_null(), "{arguments}");
}
