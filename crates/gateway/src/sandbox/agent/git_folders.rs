//! git's exception to `protect`: its data is writable, and what makes it run a program is not.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use rustix::fs::{Mode, OFlags};

use super::layout::SandboxLayout;
use super::mount_table::AgentMount;
use super::protocol::{EMPTY_FILE, HiddenInWorkTree, PlaceholderKind};
use crate::sandbox::view::MountAccess;

const CLOSED: [(&str, PlaceholderKind); 7] = [
    ("config", PlaceholderKind::File),
    ("config.worktree", PlaceholderKind::File),
    ("commondir", PlaceholderKind::CommonDir),
    ("hooks", PlaceholderKind::Folder),
    ("info/attributes", PlaceholderKind::File),
    ("modules", PlaceholderKind::Folder),
    ("worktrees", PlaceholderKind::Folder),
];
/// A rebase that is continued later runs the programs that these name.
const REBASE_FILES: [&str; 3] = ["rebase-merge/git-rebase-todo", "rebase-merge/strategy", "rebase-apply/strategy"];
const MAX_GIT_FILE_BYTES: u64 = 16 << 20;
const MAX_NESTING: usize = 32;

impl SandboxLayout {
    /// Opens the data in a git folder, and in those of its submodules and work trees.
    pub(super) fn open_git_folder(&mut self, folder: &Path, depth: usize) -> anyhow::Result<()> {
        if self.git_folders.iter().any(|known| known == folder) {
            return Ok(());
        }
        self.git_folders.push(folder.to_owned());
        self.table.0.remove(folder);
        if self.table.host_access(folder) != Some(MountAccess::Write) {
            self.table.show(folder, MountAccess::Write);
        }
        let is_shared = self.placeholders.share(folder);
        for (name, kind) in CLOSED {
            if is_shared && name != "config" {
                // The other session's placeholders are removed by the one that ends last.
                self.placeholders.adopt(&folder.join(name))?;
            }
            self.protect(&folder.join(name), kind)?;
        }
        for entry in entries(folder) {
            let name = entry.file_name().unwrap_or_default().as_bytes();
            // `gitdir` says which folder `git worktree remove` deletes.
            if name == b"gitdir" || (name.starts_with(b"config") && name != b"config.lock") {
                self.protect_existing(&entry);
            }
        }
        self.open_git_folders_in(&folder.join("modules"), depth + 1)?;
        self.open_git_folders_in(&folder.join("worktrees"), depth + 1)
    }

    fn open_git_folders_in(&mut self, folder: &Path, depth: usize) -> anyhow::Result<()> {
        ensure!(depth < MAX_NESTING, "the git folders in `{}` are nested too deeply", folder.display());
        let is_open = |path: &Path| is_real_folder(path) && !self.walled.iter().any(|wall| wall == path);
        if !is_open(folder) {
            return Ok(());
        }
        for entry in entries(folder).filter(|entry| is_open(entry)).collect::<Vec<_>>() {
            if entry.join("HEAD").is_file() {
                self.open_git_folder(&entry, depth)?;
            } else {
                // A submodule's name may have slashes.
                self.open_git_folders_in(&entry, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Shows an empty `.git` for each work tree that is out of sight. git would take it for deleted, and prune its data.
    pub(super) fn keep_other_work_trees(&mut self, home: &Path) {
        for folder in
            self.git_folders.iter().filter(|folder| folder.parent().is_some_and(|it| it.ends_with("worktrees")))
        {
            let pointer = follow(folder, &read_git_file(&folder.join("gitdir")));
            let Some(pointer) = pointer.filter(|path| path.ends_with(".git") && path.is_file()) else { continue };
            let is_free = match self.table.at(&pointer) {
                Some((above, AgentMount::Bound(source, _))) => above == home && source != home,
                Some((above, mount)) => *above != pointer && !matches!(mount, AgentMount::Link(_)),
                None => !pointer.starts_with("/dev"),
            };
            if is_free {
                self.table.0.insert(pointer, AgentMount::Bound(self.generated.join(EMPTY_FILE), MountAccess::Read));
            }
        }
    }

    /// Has git inside ignore the hidden paths and the placeholders, which it could neither add nor clean away.
    /// Returns the hidden and the read-only paths, for those that are tracked.
    pub(super) fn exclude_from_git(&mut self) -> anyhow::Result<Vec<HiddenInWorkTree>> {
        let mut trees = BTreeMap::new();
        let mut patterns: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
        for folder in self.git_folders.iter().filter(|folder| folder.ends_with(".git")) {
            // One without hidden paths may have marks left from a crash.
            trees.extend(folder.parent().map(|work_tree| ((work_tree.to_owned(), folder.clone()), Vec::new())));
        }
        for (path, mount) in &self.table.0 {
            let is_hidden = *mount == AgentMount::Hidden;
            let is_placeholder = match self.kept_present.get(path) {
                Some(PlaceholderKind::File) => true,
                Some(_) => entries(path).next().is_none() && path.is_dir(),
                None => false,
            };
            let is_read_only = matches!(mount, AgentMount::Bound(_, MountAccess::Read))
                && self.table.host_access_around(path) == Some(MountAccess::Write);
            if !(is_hidden || is_placeholder || is_read_only)
                || self.git_folders.iter().any(|folder| path.starts_with(folder))
            {
                continue;
            }
            let found = path.ancestors().skip(1).find_map(|tree| Some((tree, git_folder_of(tree)?)));
            let Some((work_tree, folder)) = found.filter(|(_, folder)| self.git_folders.contains(folder)) else {
                continue;
            };
            let relative = path.strip_prefix(work_tree)?;
            let common = follow(&folder, &read_git_file(&folder.join("commondir"))).unwrap_or_else(|| folder.clone());
            if is_hidden || is_placeholder {
                patterns.entry(common).or_default().extend(exclude_pattern(relative));
            }
            if !is_placeholder {
                trees.entry((work_tree.to_owned(), folder)).or_default().push(relative.as_os_str().to_owned());
            }
        }
        for (folder, patterns) in patterns {
            let file = folder.join("info/exclude");
            let is_plain = is_real_folder(&folder.join("info"))
                && file.symlink_metadata().ok().is_none_or(|found| found.is_file());
            if is_plain
                && self.git_folders.contains(&folder)
                && self.table.host_access(&file) == Some(MountAccess::Write)
            {
                let copy = self.generate(&[read_git_file(&file), b"\n".to_vec(), patterns].concat())?;
                self.table.0.insert(file, AgentMount::Bound(copy, MountAccess::Write));
            }
        }
        let trees = trees.into_iter().map(|((work_tree, git_folder), hidden)| HiddenInWorkTree {
            work_tree: work_tree.into(),
            git_folder: git_folder.into(),
            hidden,
        });
        Ok(trees.collect())
    }
}

/// The files of unfinished rebases that name a program, with their content.
pub(super) fn rebase_programs(git_folders: &[PathBuf]) -> Vec<(PathBuf, Vec<u8>)> {
    let is_exec =
        |line: &[u8]| matches!(line.trim_ascii_start(), [b'x', b' ' | b'\t', ..] | [b'e', b'x', b'e', b'c', ..]);
    let files = git_folders.iter().flat_map(|folder| REBASE_FILES.map(|name| folder.join(name)));
    let names_program = |(file, content): &(PathBuf, Vec<u8>)| {
        let is_unread = file.is_symlink() || content.len() as u64 == MAX_GIT_FILE_BYTES;
        let is_strategy = file.ends_with("strategy") && !matches!(content.trim_ascii(), b"" | b"ort" | b"recursive");
        is_unread || is_strategy || content.split(|byte| *byte == b'\n').any(is_exec)
    };
    files.map(|file| (file.clone(), read_git_file(&file))).filter(names_program).collect()
}

/// The start of a file that the agent may have replaced with a link or a pipe. It is empty for anything but a file.
pub(super) fn read_git_file(path: &Path) -> Vec<u8> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from);
    let mut content = Vec::new();
    if let Some(file) = file.filter(|file| file.metadata().is_ok_and(|found| found.is_file())) {
        let _ = file.take(MAX_GIT_FILE_BYTES).read_to_end(&mut content);
    }
    content
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn git_folder_of(work_tree: &Path) -> Option<PathBuf> {
    let entry = work_tree.join(".git");
    if is_real_folder(&entry) {
        return Some(entry);
    }
    follow(work_tree, read_git_file(&entry).strip_prefix(b"gitdir:")?)
}

fn follow(folder: &Path, path: &[u8]) -> Option<PathBuf> {
    folder.join(OsStr::from_bytes(path.trim_ascii())).canonicalize().ok()
}

fn exclude_pattern(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern.push(b'\n');
    pattern
}
