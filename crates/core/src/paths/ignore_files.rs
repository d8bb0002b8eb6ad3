//! The ignore files that ripgrep obeys in a folder.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::rc::Rc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{Mode, OFlags};

use super::Disk;

/// From the one that weighs most.
pub(crate) const NAMES: [&str; 3] = [".rgignore", ".ignore", ".gitignore"];
const MAX_BYTES: u64 = 256 << 10;
/// Compiling a pattern takes about as long as reading this many folder entries.
const STEPS_PER_LINE: usize = 5;

/// The ignore files of one folder, and those of the folders above it.
pub(crate) struct IgnoreFiles {
    /// In the order of `NAMES`.
    files: Vec<Option<Gitignore>>,
    is_repository: bool,
    is_in_repository: bool,
    above: Option<Rc<Self>>,
}

impl IgnoreFiles {
    pub(crate) fn above(disk: &Disk, folder: &Path) -> io::Result<Option<Rc<Self>>> {
        let ancestors: Vec<_> = folder.ancestors().skip(1).collect();
        ancestors.into_iter().rev().try_fold(None, |above, folder| Self::inside(disk, folder, above))
    }

    pub(crate) fn inside(disk: &Disk, folder: &Path, above: Option<Rc<Self>>) -> io::Result<Option<Rc<Self>>> {
        disk.spend(NAMES.len() + 1)?;
        let files = NAMES.iter().map(|name| read(disk, folder, name)).collect::<io::Result<Vec<_>>>()?;
        let is_repository = folder.join(".git").exists();
        if !is_repository && files.iter().all(Option::is_none) {
            return Ok(above);
        }
        let is_in_repository = is_repository || above.as_ref().is_some_and(|above| above.is_in_repository);
        Ok(Some(Rc::new(Self { files, is_repository, is_in_repository, above })))
    }

    pub(crate) fn matched(&self, path: &Path, is_folder: bool) -> Match<()> {
        for (position, name) in NAMES.into_iter().enumerate() {
            let is_of_git = name == ".gitignore";
            // Git's files count only inside a repository, and up to its top.
            let nearest = Some(self).filter(|_| !is_of_git || self.is_in_repository);
            let folders = std::iter::successors(nearest, |folder| {
                folder.above.as_deref().filter(|_| !(is_of_git && folder.is_repository))
            });
            let files = folders.filter_map(|folder| folder.files.get(position)?.as_ref());
            if let Some(found) = files.map(|file| file.matched(path, is_folder)).find(|found| !found.is_none()) {
                return found.map(|_| ());
            }
        }
        Match::None
    }
}

fn read(disk: &Disk, folder: &Path, name: &str) -> io::Result<Option<Gitignore>> {
    // Opening a named pipe would otherwise wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let Ok(file) = rustix::fs::open(folder.join(name), flags, Mode::empty()).map(File::from) else { return Ok(None) };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    if metadata.len() > MAX_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let mut builder = GitignoreBuilder::new(folder);
    // As ripgrep does, this stops at a line that is not UTF-8, and skips one that is no pattern.
    for line in io::BufRead::lines(bytes.as_slice()).map_while(Result::ok) {
        disk.spend(STEPS_PER_LINE + line.len() / 4)?;
        let _ = builder.add_line(None, &line);
    }
    Ok(builder.build().ok())
}
