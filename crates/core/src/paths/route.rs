//! Every entry that opening a path passes. Whoever can replace one of them decides where the path leads.

use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

/// The folders and links that opening a path passes, and where it ends.
/// None of its paths has a link or `..` before its last name.
pub struct ResolvedPath {
    pub folders: Vec<PathBuf>,
    /// Each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Where the path leads, or else the first entry that is missing.
    pub end: PathBuf,
    /// Why the end was not reached.
    pub broken: Option<std::io::Error>,
}

impl ResolvedPath {
    pub fn of(path: &Path) -> Self {
        let mut route = Self { folders: Vec::new(), links: Vec::new(), end: "/".into(), broken: None };
        route.broken = route.follow(path).err();
        route
    }

    fn follow(&mut self, path: &Path) -> std::io::Result<()> {
        for step in path.components() {
            match step {
                Component::RootDir => self.end = "/".into(),
                Component::ParentDir => {
                    self.folders.push(self.end.clone());
                    self.end.pop();
                }
                Component::Normal(name) => {
                    self.folders.push(self.end.clone());
                    self.end.push(name);
                    if self.end.symlink_metadata()?.is_symlink() {
                        if self.links.len() == MAX_LINKS {
                            return Err(rustix::io::Errno::LOOP.into());
                        }
                        let target = self.end.read_link()?;
                        self.links.push((self.end.clone(), target.clone()));
                        self.end.pop();
                        self.follow(&target)?;
                    }
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    pub fn exists(&self) -> bool {
        self.broken.is_none()
    }

    /// The first of its links that lies in one of these folders.
    pub fn link_within(&self, folders: &[PathBuf]) -> Option<&Path> {
        self.links.iter().map(|(link, _)| link.as_path()).find(|link| is_within(link, folders))
    }

    pub fn touches(&self, folders: &[PathBuf]) -> bool {
        is_within(&self.end, folders) || self.link_within(folders).is_some()
    }
}

pub fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_route_has_every_link_and_ends_where_the_kernel_would() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("mounted/..v1")).unwrap();
        std::fs::write(top.join("mounted/..v1/token"), "").unwrap();
        symlink("..v1", top.join("mounted/..data")).unwrap();
        symlink("..data/token", top.join("mounted/token")).unwrap();
        symlink(top.join("mounted/..v1"), top.join("short")).unwrap();
        symlink("loop", top.join("loop")).unwrap();

        let route = ResolvedPath::of(&top.join("short/../token"));
        assert_eq!(route.end, top.join("short/../token").canonicalize().unwrap());
        let links: Vec<_> = route.links.iter().map(|(link, _)| link.strip_prefix(&top).unwrap()).collect();
        assert_eq!(links, ["short", "mounted/token", "mounted/..data"].map(Path::new));

        let missing = ResolvedPath::of(&top.join("short/new/deeper"));
        assert_eq!((missing.exists(), missing.end), (false, top.join("mounted/..v1/new")));
        assert!(!ResolvedPath::of(&top.join("loop")).exists());
    }
}
