//! Goes through the files below a folder as a program with a filter would.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::filter::FilterMatcher;
use super::ignore_files::IgnoreFiles;
use super::links::on_disk;
use super::{Disk, path};

/// Receives the paths that a walk through a folder finds.
pub(crate) trait WalkVisitor {
    /// Asked first, since most files make no difference and the filter costs more.
    fn wants(&mut self, path: &str) -> bool;
    fn opens(&mut self, path: &str) -> io::Result<()>;
    /// A link that is followed leads here, outside the folder.
    fn leaves_for(&mut self, target: &str) -> io::Result<()>;
}

/// A folder that a walk has found and not yet read.
struct PendingFolder {
    /// The path by which the program comes to it.
    spelled: String,
    real: PathBuf,
    depth: usize,
    ignore_files: Option<Rc<IgnoreFiles>>,
}

/// The files are those of `source`. It differs from `folder` when it is to be copied there.
pub(crate) fn walk(
    disk: &Disk,
    folder: &str,
    source: &str,
    matcher: &FilterMatcher,
    visitor: &mut impl WalkVisitor,
) -> io::Result<()> {
    disk.spend(1)?;
    let root = on_disk(disk, Path::new(source))?;
    let ignore_files = if matcher.obeys_ignore_files { IgnoreFiles::above(disk, &root)? } else { None };
    let mut pending = vec![PendingFolder { spelled: folder.to_owned(), real: root.clone(), depth: 1, ignore_files }];
    let mut followed = HashSet::from([root.clone()]);
    while let Some(PendingFolder { spelled, real, depth, mut ignore_files }) = pending.pop() {
        let Some(entries) = entries_of(disk, &real, &root)? else { continue };
        if matcher.obeys_ignore_files {
            ignore_files = IgnoreFiles::inside(disk, &real, ignore_files)?;
        }
        let real_folder = real.to_str().filter(|real| source == folder && *real != spelled);
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let path = path::join(&spelled, &name);
            let mut real_path = real_folder.map(|folder| path::join(folder, &name));
            let kind = match entry.file_type() {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                kind => kind?,
            };
            let target = if kind.is_symlink() && matcher.follows_links { target_of(disk, &entry)? } else { None };
            let is_folder = target.as_ref().map_or(kind.is_dir(), |target| target.is_dir());
            let is_wanted = is_folder
                || target.is_some()
                || visitor.wants(&path)
                || real_path.iter().any(|real| visitor.wants(real));
            let is_opened = is_wanted
                && matcher.opens(&path, is_folder, ignore_files.as_deref().map(|files| (files, entry.path())));
            if !is_opened || (is_folder && depth >= matcher.max_depth) {
                continue;
            }
            if let Some(target) = &target {
                let shown = real_path.insert(target.to_string_lossy().into_owned());
                if !target.starts_with(&root) {
                    visitor.leaves_for(shown)?;
                }
            }
            for path in [&path].into_iter().chain(&real_path) {
                visitor.opens(path)?;
            }
            if is_folder && target.as_ref().is_none_or(|target| followed.insert(target.clone())) {
                // A folder that waits takes memory, and more of it the longer its path is.
                disk.spend(path.len() / 32)?;
                let real = target.unwrap_or_else(|| entry.path());
                let ignore_files = ignore_files.clone();
                pending.push(PendingFolder { spelled: path, real, depth: depth + 1, ignore_files });
            }
        }
    }
    Ok(())
}

/// Whether a walk would open one file, which is found without reading any folder. Both paths are real ones.
pub(crate) fn opens_file(disk: &Disk, folder: &str, file: &str, matcher: &FilterMatcher) -> io::Result<bool> {
    disk.spend(1)?;
    let mut steps: Vec<_> = path::ancestors(file).take_while(|above| *above != folder).collect();
    steps.reverse();
    steps.push(file);
    if steps.len() > matcher.max_depth || !Path::new(file).exists() {
        return Ok(false);
    }
    for step in steps {
        let ignore_files = if matcher.obeys_ignore_files { IgnoreFiles::above(disk, Path::new(step))? } else { None };
        if !matcher.opens(step, step != file, ignore_files.as_deref().map(|files| (files, PathBuf::from(step)))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `None` for a folder that has gone, or that someone other than the root's owner keeps closed, as `lost+found` is.
fn entries_of<'a>(
    disk: &'a Disk,
    folder: &Path,
    root: &Path,
) -> io::Result<Option<impl Iterator<Item = io::Result<DirEntry>> + use<'a>>> {
    let owner = |path: &Path| path.metadata().map(|metadata| metadata.uid());
    match disk.entries(folder) {
        Ok(entries) => Ok(Some(entries)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && owner(folder)? != owner(root)? => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` for a link in a loop, which no program can follow either.
fn target_of(disk: &Disk, link: &DirEntry) -> io::Result<Option<PathBuf>> {
    match on_disk(disk, &link.path()) {
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => Ok(None),
        target => target.map(Some),
    }
}
