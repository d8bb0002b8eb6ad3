//! The walls that a policy gives a sandbox, computed over real folders. No sandbox is started.

mod coding;
mod disk;
mod policies;
mod property;
mod route;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolgate_core::call::Caller;
use toolgate_core::config::Config;
use toolgate_core::policy::{Rulebook, SourceFile, Sources};
use toolgate_core::walls::FileAccess::{self, Hidden, Read, Write};
use toolgate_core::walls::{WallOptions, Walls};

const WORKSPACE: &str = r#"@id("workspace") permit (principal, action in Action::"harness/*", resource in Path::".");"#;

/// A workspace and a home folder. Paths in tests start from the workspace, from the home with `~/`, or are absolute.
struct Tree {
    _folder: tempfile::TempDir,
    top: PathBuf,
}

impl Tree {
    fn new(entries: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tree = Self { top: folder.path().canonicalize().unwrap(), _folder: folder };
        tree.add("./ ~/");
        tree.add(entries);
        tree
    }

    /// Makes each of `file`, `folder/` and `link->target`.
    fn add(&self, entries: &str) {
        for entry in entries.split_whitespace() {
            let (name, target) = entry.split_once("->").map_or((entry, None), |(name, target)| (name, Some(target)));
            let path = self.path(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            match target {
                Some(target) => std::os::unix::fs::symlink(self.path(target), path).unwrap(),
                None if name.ends_with('/') => std::fs::create_dir_all(path).unwrap(),
                None => std::fs::write(path, "text").unwrap(),
            }
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = match name.strip_prefix("~/").or((name == "~").then_some("")) {
            Some(rest) => self.top.join("home").join(rest),
            None => self.top.join("work").join(name),
        };
        path.components().collect()
    }

    fn caller(&self) -> Caller {
        let folder = |name| Some(self.path(name).to_str().unwrap().to_owned());
        Caller { workspace: folder("."), home: folder("~/"), confined: true, ..Caller::local() }
    }

    /// The config is `~/rules/toolgate.yaml`, and the state is `~/state`.
    fn rulebook(&self, settings: &str, policy: &str) -> Rulebook {
        let state = self.path("~/state");
        let text = format!("servers: {{ harness: {{ builtin: true }} }}\nstate: {}\n{settings}", state.display());
        let config = Config::parse(&text, &self.path("~/rules/toolgate.yaml")).unwrap();
        let file = SourceFile { path: "p.cedar".into(), name: "p.cedar".to_owned(), text: policy.to_owned() };
        let sources = Sources { policies: vec![file], ..Sources::default() };
        Rulebook::compile(Arc::new(config), &sources).unwrap_or_else(|faults| panic!("{faults}\n{policy}"))
    }

    fn walls_of(&self, rulebook: &Rulebook, options: &WallOptions) -> Walls {
        Walls::compute(rulebook, &self.caller(), options).unwrap()
    }

    /// With writes on, the workspace permitted, and more policies.
    fn walls(&self, policy: &str) -> Walls {
        self.walls_of(&self.rulebook("allow_writes: true", &format!("{WORKSPACE}{policy}")), &WallOptions::default())
    }

    #[track_caller]
    fn expect(&self, walls: &Walls, access: FileAccess, names: &str) {
        for name in names.split_whitespace() {
            assert_eq!(walls.access(&self.path(name)), access, "{name} in\n{}", walls.describe());
        }
    }

    #[track_caller]
    fn expect_absent(&self, walls: &Walls, names: &str) {
        for name in names.split_whitespace() {
            assert!(is_kept_absent(walls, &self.path(name)), "{name} in\n{}", walls.describe());
        }
    }
}

fn is_kept_absent(walls: &Walls, path: &Path) -> bool {
    walls.absent_protected.iter().any(|absent| path.starts_with(&absent.path))
}
