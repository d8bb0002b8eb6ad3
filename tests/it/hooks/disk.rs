//! A call's work on the disk is bounded.

use std::os::unix::fs::symlink;

use super::*;

fn fill(project: &Project, folder: &str, files: usize) {
    let folder = project.beside("work").join(folder);
    std::fs::create_dir_all(&folder).unwrap();
    for number in 0..files {
        std::fs::write(folder.join(format!("file-{number}")), "").unwrap();
    }
}

#[test]
fn a_folder_is_read_once_for_all_the_names_that_are_missing_from_it() {
    let project = workshop("", "");
    // Read for each of the names, it would take more steps than a call has.
    fill(&project, "many", 2000);
    symlink("../secret", project.beside("work/many/caf\u{e9}")).unwrap();
    let gateway = project.serve();
    let mut paths: Vec<_> = (0..999).map(|number| format!("many/r\u{e9}sum\u{e9}-{number}.txt")).collect();
    let read = |paths: &[String]| built_in(&gateway, "read", json!({"paths": paths, "cwd": gateway.beside("work")}));
    assert_eq!(read(&paths), "allow");
    paths.push("many/cafe\u{301}/key".to_owned());
    assert!(read(&paths).contains("Keep out."));
}

#[test]
fn a_search_past_the_bound_is_refused_and_can_be_narrowed() {
    let more = r#"forbid (principal, action, resource is Path) when { resource.name == context.run.id };"#;
    let project = workshop("", more);
    fill(&project, "src/many", 1001);
    let gateway = project.serve();
    let search = |filter| built_in(&gateway, "read", json!({"paths": [gateway.beside("work/src")], "filter": filter}));
    assert!(search(json!({})).contains("name a smaller folder"));
    assert_eq!(search(json!({"exclude_folders": ["many"]})), "allow");
}

#[test]
fn a_stopped_agents_paths_are_not_looked_up() {
    let gateway = workshop("", "").serve();
    let links_seen = |count| {
        gateway.before("claude-code", "Read", json!({"file_path": "src/link/key"}));
        !last(&gateway.records_after(count, "requested"), "requested")["links"].is_null()
    };
    assert!(links_seen(1));
    assert_eq!(gateway.run(&["stop", "--agent", "coder"]).code, 0);
    assert!(!links_seen(2));
    assert_eq!(last(&gateway.records_after(2, "denied"), "denied")["code"], "stopped");
}

#[test]
fn an_ignore_file_that_is_a_pipe_holds_up_no_call() {
    let gateway =
        workshop("", r#"forbid (principal, action, resource is Path) when { resource.name == ".env" };"#).serve();
    let mode = rustix::fs::Mode::from_raw_mode(0o600);
    rustix::fs::mkfifoat(rustix::fs::CWD, gateway.beside("work/src/.ignore"), mode).unwrap();
    let arguments = json!({"paths": [gateway.beside("work/src")], "filter": {"ignore_files": true}});
    assert_eq!(built_in(&gateway, "read", arguments), "allow");
}
