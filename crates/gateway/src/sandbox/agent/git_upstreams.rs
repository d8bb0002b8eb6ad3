//! Setting a branch's upstream for git inside, which cannot write its `config`.
//!
//! What git wanted to write is gone at once. So after each attempt, a branch of this session that has no settings gets
//! the remote branch of the same name. So does one that was made from that branch. Only the names come from the agent.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};

use super::git_folders::{entries, is_real_folder, read_git_file};

const MAX_REFS: usize = 10_000;
const MAX_CONFIG_BYTES: usize = 1 << 20;

/// Appends to the `config` in place, which keeps the mount over it. `has_tried` says that git has failed to write it.
pub(super) fn set_missing(git_folder: &Path, since: SystemTime, has_tried: bool) -> std::io::Result<()> {
    let file = git_folder.join("config");
    let config = read_git_file(&file);
    let config = String::from_utf8_lossy(&config);
    let remotes = config.lines().filter_map(|line| line.trim().strip_prefix("[remote \"")?.strip_suffix("\"]"));
    let remotes: Vec<_> = remotes.filter(|remote| is_plain_name(remote)).collect();
    let packed = read_git_file(&git_folder.join("packed-refs"));
    let packed = String::from_utf8_lossy(&packed);
    let changed = |name: &str| git_folder.join(name).symlink_metadata().and_then(|found| found.modified()).ok();

    let mut added = String::new();
    for branch in branches(git_folder, &packed) {
        if !is_plain_name(&branch) || config.contains(&format!("[branch \"{branch}\"]")) {
            continue;
        }
        let tracking = |remote: &&&str| changed(&format!("refs/remotes/{remote}/{branch}"));
        let is_new = |time: Option<SystemTime>| time.is_some_and(|time| time >= since);
        let has_branch = |remote: &&&str| {
            tracking(remote).is_some() || packed.contains(&format!(" refs/remotes/{remote}/{branch}\n"))
        };
        let is_branch_new = is_new(changed(&format!("refs/heads/{branch}")));
        let is_made_from = |remote: &&&str| {
            let log = read_git_file(&git_folder.join("logs/refs/heads").join(&branch));
            let log = String::from_utf8_lossy(&log).replace("refs/remotes/", "");
            log.contains(&format!("\tbranch: Created from {remote}/{branch}\n"))
        };
        let is_wanted = |remote: &&&str| {
            if has_tried { is_branch_new || is_new(tracking(remote)) } else { is_branch_new && is_made_from(remote) }
        };
        let candidates = remotes.iter().filter(|remote| is_wanted(remote) && has_branch(remote));
        if let Some(remote) = candidates.max_by_key(tracking) {
            added += &format!("[branch \"{branch}\"]\n\tremote = {remote}\n\tmerge = refs/heads/{branch}\n");
        }
    }
    if added.is_empty() || config.len() + added.len() > MAX_CONFIG_BYTES {
        return Ok(());
    }
    if !config.ends_with('\n') {
        added.insert(0, '\n');
    }
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    File::from(rustix::fs::open(&file, flags, Mode::empty())?).write_all(added.as_bytes())
}

fn branches(git_folder: &Path, packed: &str) -> std::collections::BTreeSet<String> {
    let heads = git_folder.join("refs/heads");
    let mut found = vec![heads.clone()];
    let mut next = 0;
    while let Some(path) = found.get(next).cloned() {
        next += 1;
        if is_real_folder(&path) {
            found.extend(entries(&path).take(MAX_REFS - found.len()));
        }
    }
    let loose = found.iter().filter(|path| path.is_file()).filter_map(|path| path.strip_prefix(&heads).ok()?.to_str());
    let packed = packed.lines().filter_map(|line| Some(line.split_once(" refs/heads/")?.1)).take(MAX_REFS);
    loose.chain(packed).map(str::to_owned).collect()
}

/// Whether it can stand in a `config` without quotes, and in a path without leaving its folder.
fn is_plain_name(name: &str) -> bool {
    let is_plain = |character: char| character.is_alphanumeric() || "._-/+@".contains(character);
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(is_plain)
        && !name.contains("..")
        && !name.ends_with(".lock")
}
