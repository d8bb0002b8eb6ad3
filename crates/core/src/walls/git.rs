//! Finds the git folders of a workspace that is a linked worktree or a submodule.

use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The folders outside the workspace that hold its git data, or else a note on why git will not find them.
///
/// An agent or a cloned repository may have written the `.git` file, so a folder counts only if it points back.
pub(super) fn outside_folders(workspace: &Path) -> Result<Vec<PathBuf>, String> {
    let pointer = workspace.join(".git");
    let Some(text) = read_small_file(&pointer) else { return Ok(Vec::new()) };
    let folder = text.strip_prefix("gitdir:").and_then(|target| workspace.join(target.trim()).canonicalize().ok());
    if folder.as_ref().is_some_and(|folder| folder.starts_with(workspace)) {
        return Ok(Vec::new());
    }
    let folders =
        folder.and_then(|folder| of_worktree(&folder, workspace).or_else(|| of_submodule(&folder, workspace)));
    folders.filter(|folders| !folders.iter().any(|folder| folder.starts_with(workspace))).ok_or_else(|| {
        format!("`{}` names no git folder that points back at this workspace, so none is opened.", pointer.display())
    })
}

/// The top of the repository that holds a workspace which is not the top of one itself.
pub(super) fn repository_above(workspace: &Path) -> Option<&Path> {
    repository_of(workspace).filter(|top| *top != workspace)
}

/// The top of the repository that a folder is in.
pub fn repository_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| is_repository(&folder.join(".git")))
}

fn is_repository(git: &Path) -> bool {
    git.join("HEAD").is_file() || git.is_file()
}

fn of_worktree(folder: &Path, workspace: &Path) -> Option<Vec<PathBuf>> {
    let back = folder.join(read_small_file(&folder.join("gitdir"))?.trim());
    let common = folder.join(read_small_file(&folder.join("commondir"))?.trim()).canonicalize().ok()?;
    let points_back = back.ends_with(".git") && back.parent()?.canonicalize().ok()? == workspace;
    let is_listed = folder.parent()? == common.join("worktrees");
    (points_back && is_listed && holds_data(&common)).then(|| vec![common, folder.to_owned()])
}

fn of_submodule(folder: &Path, workspace: &Path) -> Option<Vec<PathBuf>> {
    let config = read_small_file(&folder.join("config"))?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, worktree) = settings.rfind(|(key, _)| key.trim().eq_ignore_ascii_case("worktree"))?;
    let points_back = folder.join(worktree.trim().trim_matches('"')).canonicalize().ok()? == workspace;
    (points_back && holds_data(folder)).then(|| vec![folder.to_owned()])
}

fn holds_data(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

/// A link could lead anywhere, and opening a pipe would wait for ever.
pub(super) fn read_small_file(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    std::fs::read_to_string(path).ok()
}
