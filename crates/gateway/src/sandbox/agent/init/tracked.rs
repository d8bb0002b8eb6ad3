//! Keeping git from recording a hidden file as emptied, and from going on when it cannot replace a read-only one.
//!
//! Such files are marked `skip-worktree` for the session. git runs inside for that, since a repository's settings can
//! name programs. The marked paths are listed in the git folder, so the next session can unmark them after a crash.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::fs::{Access, MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::sandbox::agent::git_folders::read_git_file;
use crate::sandbox::agent::protocol::{HiddenInWorkTree, InitSetup};
use crate::sandbox::agent::terminal::wait_readable;

const MARKED: &str = "toolgate-skip-worktree";
const MAX_LISTED_BYTES: u64 = 512 << 20;
/// It keeps git's command line within the system's limit.
const MAX_OPTIONS: usize = 2000;
/// How the id of the empty file starts, with SHA-1 and with SHA-256.
const EMPTY_BLOBS: [&[u8]; 2] = [b"e69de29bb2d1d643", b"473a0f4c3be8a936"];
const GIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Without git, or with a locked index, the hidden files show as changed.
pub(super) fn mark(setup: &InitSetup) {
    unmark(setup);
    for tree in setup.work_trees.iter().filter(|tree| !tree.hidden.is_empty()) {
        let hidden: BTreeSet<_> = tree.hidden.iter().map(Path::new).collect();
        // git compares each file with each of these, and takes no list but its arguments.
        let named = if hidden.len() <= 64 { tree.hidden.as_slice() } else { &[] };
        let words = ["ls-files", "-z", "-v", "--stage", "--"]
            .map(OsStr::new)
            .into_iter()
            .chain(named.iter().map(AsRef::as_ref));
        let Some(listed) = git(setup, tree, words, Stdio::null()) else { continue };
        let mut marked = Vec::new();
        let mut options = Vec::new();
        // One that the user has marked starts with `S` or `h`, and stays so.
        for line in listed.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"H ")) {
            let fields: Vec<_> = line.splitn(4, |byte| matches!(byte, b' ' | b'\t')).collect();
            let [mode, object, b"0", name] = fields[..] else { continue };
            let path = Path::new(OsStr::from_bytes(name));
            let is_closed = || rustix::fs::access(Path::new(&tree.work_tree).join(path), Access::WRITE_OK).is_err();
            if hidden.contains(path) || (path.ancestors().any(|folder| hidden.contains(folder)) && is_closed()) {
                marked.extend_from_slice(name);
                marked.push(0);
                // Entered anew, it has no times in the index. So git stops before a switch or merge that would change
                // it. An empty entry may be one of `git add -N`, which would lose that state.
                if !EMPTY_BLOBS.iter().any(|start| object.starts_with(start)) && options.len() < MAX_OPTIONS {
                    options.extend(["--cacheinfo".into(), OsString::from_vec([mode, object, name].join(&b','))]);
                }
            }
        }
        if !marked.is_empty() && fs::write(list_of(tree), marked).is_ok() {
            options.push("--skip-worktree".into());
            update_index(setup, tree, &options);
        }
    }
}

/// Returns a line for the person about each work tree where it fails.
pub(super) fn unmark(setup: &InitSetup) -> Vec<String> {
    let mut failures = Vec::new();
    for tree in setup.work_trees.iter().filter(|tree| list_of(tree).symlink_metadata().is_ok()) {
        // git refuses all of them if one is no longer in the index.
        let marked = read_git_file(&list_of(tree));
        let marked: BTreeSet<_> = marked.split(|byte| *byte == 0).collect();
        let listed = git(setup, tree, ["ls-files", "-z", "-t"].map(OsStr::new), Stdio::null());
        let is_done = listed.is_some_and(|listed| {
            let still = listed.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"S "));
            let still: Vec<_> = still.filter(|name| marked.contains(name)).flat_map(|name| [name, &[0]]).collect();
            fs::remove_file(list_of(tree)).and_then(|()| fs::write(list_of(tree), still.concat())).is_ok()
                && update_index(setup, tree, &["--no-skip-worktree".into()])
        });
        if is_done {
            let _ = fs::remove_file(list_of(tree));
        } else {
            failures.push(format!(
                "git still ignores changes to the closed files in `{}`. The next session undoes that, and so does \
                 `git update-index --no-skip-worktree FILE`.",
                tree.work_tree.display()
            ));
        }
    }
    failures
}

fn list_of(tree: &HiddenInWorkTree) -> PathBuf {
    Path::new(&tree.git_folder).join(MARKED)
}

fn update_index(setup: &InitSetup, tree: &HiddenInWorkTree, options: &[OsString]) -> bool {
    let words = std::iter::once(OsStr::new("update-index")).chain(options.iter().map(OsString::as_os_str));
    let words = words.chain(["-z", "--stdin"].map(OsStr::new));
    File::open(list_of(tree)).is_ok_and(|list| git(setup, tree, words, list.into()).is_some())
}

/// Its output, if it succeeds in time.
fn git<'a>(
    setup: &InitSetup,
    tree: &HiddenInWorkTree,
    words: impl IntoIterator<Item = &'a OsStr>,
    input: Stdio,
) -> Option<Vec<u8>> {
    let mut output = File::from(memfd_create("git", MemfdFlags::CLOEXEC).ok()?);
    let mut command = Command::new("git");
    command.args(["--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]).args(words);
    command.env_clear().envs(setup.environment.iter().filter(|(name, _)| name == "PATH").cloned());
    command.env("GIT_DIR", &tree.git_folder).env("GIT_WORK_TREE", &tree.work_tree).current_dir(&tree.work_tree);
    let mut child = command.stdin(input).stdout(output.try_clone().ok()?).stderr(Stdio::null()).spawn().ok()?;
    if let Ok(process) = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())
        && wait_readable([process.as_fd()], GIT_TIMEOUT) == [false]
    {
        let _ = child.kill();
    }
    child.wait().ok().filter(std::process::ExitStatus::success)?;
    let mut printed = Vec::new();
    output.rewind().and_then(|()| output.take(MAX_LISTED_BYTES).read_to_end(&mut printed)).ok()?;
    Some(printed)
}
