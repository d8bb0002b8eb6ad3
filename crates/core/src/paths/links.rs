//! Resolving the symbolic links in a path.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::disk::{Disk, PathProbe, has_other_forms};

const MAX_LINKS: usize = 40;
const MAX_NAME_BYTES: usize = 255;

/// The source from which shaping learns where a path leads through symbolic links.
#[derive(Clone, Copy)]
pub enum Links<'a> {
    /// Offline, a path is what it says.
    AsText,
    /// When serving, the file system is asked.
    OnDisk(&'a Disk),
    /// What the journal kept of an earlier call.
    Recorded(&'a [(String, String)]),
}

impl Links<'_> {
    /// Whether one of this call's lookups on disk was skipped.
    pub(crate) fn is_exhausted(self) -> bool {
        matches!(self, Self::OnDisk(disk) if disk.is_exhausted())
    }

    /// Whether the call will be shaped again, on a thread that may block.
    pub(crate) fn would_block(self) -> bool {
        matches!(self, Self::OnDisk(disk) if disk.would_block())
    }

    /// Where an absolute path leads, if that is elsewhere.
    pub fn resolve(self, path: &str) -> Result<Option<String>, String> {
        match self {
            Self::AsText => Ok(None),
            Self::Recorded(links) => Ok(links.iter().find(|(from, _)| from == path).map(|(_, to)| to.clone())),
            Self::OnDisk(disk) => {
                match disk.probe(path, false) {
                    PathProbe::Found => return Ok(None),
                    PathProbe::Missing if !has_other_forms(path) => return Ok(None),
                    _ => {}
                }
                let real = on_disk(disk, Path::new(path))
                    .map_err(|error| format!("where it leads cannot be told ({})", error.kind()))?;
                let real = real.into_os_string().into_string().map_err(|_| "it leads to a name that is not UTF-8")?;
                Ok((real != path).then_some(real))
            }
        }
    }
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet, as a write would.
pub(crate) fn on_disk(disk: &Disk, path: &Path) -> std::io::Result<PathBuf> {
    let steps = |path: &Path| -> Vec<OsString> {
        let steps = path.components().rev().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
        steps.map(|step| step.as_os_str().to_owned()).collect()
    };
    let (mut real, mut pending) = (PathBuf::from("/"), steps(path));
    let (mut links, mut missing) = (0, 0usize);
    while let Some(name) = pending.pop() {
        if name == ".." {
            real.pop();
            missing = missing.saturating_sub(1);
            continue;
        }
        real.push(&name);
        disk.spend(usize::from(missing == 0))?;
        // These lead to one place for the gateway and to another for the server. They are protected as they stand.
        if real == Path::new("/proc/self") || real == Path::new("/proc/thread-self") {
            return Ok(real);
        }
        // Each of the gateway's threads has a folder of its own there, which no listing shows.
        if real.parent() == Some(Path::new("/proc")) && Path::new("/proc/self/task").join(&name).exists() {
            return Ok(PathBuf::from("/proc/self"));
        }
        if missing > 0 {
            missing += 1;
            continue;
        }
        match real.read_link() {
            Ok(_) if links == MAX_LINKS => return Err(rustix::io::Errno::LOOP.into()),
            Ok(target) => {
                links += 1;
                real.pop();
                if target.is_absolute() {
                    real = PathBuf::from("/");
                }
                pending.extend(steps(&target));
            }
            // Elsewhere than on Linux, names usually ignore case, and only the file system knows the real one.
            Err(error) if error.kind() == ErrorKind::InvalidInput && !cfg!(target_os = "linux") => {
                real = real.canonicalize()?
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {}
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                // The reference filesystem server takes a missing name for an entry in another Unicode form.
                match disk.equivalent_entry(real.parent().unwrap_or(&real), &name)? {
                    Some(entry) => {
                        real.pop();
                        pending.push(entry);
                    }
                    None => missing = 1,
                }
            }
            // Too long a name is a missing one. Too long a path may still exist.
            Err(error) if error.kind() == ErrorKind::InvalidFilename && name.len() > MAX_NAME_BYTES => missing = 1,
            Err(error) => return Err(error),
        }
    }
    Ok(real)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_as_a_server_would_follow_them() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("secret/deep")).unwrap();
        symlink("secret/deep", top.join("relative")).unwrap();
        symlink(top.join("secret/not-yet"), top.join("dangling")).unwrap();
        symlink("secret", top.join("caf\u{e9}")).unwrap();
        symlink("loop", top.join("loop")).unwrap();
        let cases = [
            ("relative/new/file", "secret/deep/new/file"),
            ("relative/../key", "secret/key"),
            ("missing/../relative", "secret/deep"),
            ("dangling", "secret/not-yet"),
            ("cafe\u{301}/key", "secret/key"),
        ];
        for (path, real) in cases {
            assert_eq!(on_disk(&Disk::blocking(), &top.join(path)).unwrap(), top.join(real), "{path}");
        }
        assert!(on_disk(&Disk::blocking(), &top.join("loop")).is_err());

        let leads_to = |path: &str| {
            Links::OnDisk(&Disk::blocking()).resolve(&format!("{}/{path}", top.display())).unwrap().map(PathBuf::from)
        };
        assert_eq!(leads_to("secret/deep"), None);
        for other_spelling in ["relative", "secret/./deep", "secret//deep", "secret/deep/", "secret/deep/../deep"] {
            assert_eq!(leads_to(other_spelling), Some(top.join("secret/deep")), "{other_spelling}");
        }
        let past_a_long_name = top.join("n".repeat(300)).join("../relative");
        assert_eq!(on_disk(&Disk::blocking(), &past_a_long_name).unwrap(), top.join("secret/deep"));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_thread_of_the_gateway_is_the_gateway() {
        let resolved = std::thread::spawn(|| {
            let thread = std::fs::read_link("/proc/thread-self").unwrap();
            Links::OnDisk(&Disk::blocking())
                .resolve(&format!("/proc/{}/environ", thread.file_name().unwrap().display()))
        });
        assert_eq!(resolved.join().unwrap(), Ok(Some("/proc/self".to_owned())));
    }
}
