//! What the agent sees at each path.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::sandbox::view::{MAX_FIXED_ENTRIES, MountAccess};

/// What is at one path of the agent's sandbox.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum AgentMount {
    /// A file or folder of the host.
    Bound(PathBuf, MountAccess),
    /// An empty file or folder over the host's.
    Hidden,
    Link(PathBuf),
    /// A read-only folder with only what is mounted in it.
    Fixed,
    /// Writable memory that ends with the sandbox.
    Scratch,
}

/// The mounts by their paths inside. The order of paths puts a folder before what is in it.
#[derive(Default)]
pub(super) struct MountTable(pub BTreeMap<PathBuf, AgentMount>);

impl MountTable {
    /// Shows the host's own `path`.
    pub(super) fn show(&mut self, path: &Path, access: MountAccess) {
        self.0.insert(path.to_owned(), AgentMount::Bound(path.to_owned(), access));
    }

    /// The mount that decides what is at a path.
    pub(super) fn at(&self, path: &Path) -> Option<(&PathBuf, &AgentMount)> {
        path.ancestors().find_map(|folder| self.0.get_key_value(folder))
    }

    /// The mount that a mount at this path lies on.
    pub(super) fn around(&self, path: &Path) -> Option<(&PathBuf, &AgentMount)> {
        self.at(path.parent()?)
    }

    /// The access to the host's own `path`. `None` if the sandbox has something else there.
    pub(super) fn host_access(&self, path: &Path) -> Option<MountAccess> {
        match self.at(path)? {
            (target, AgentMount::Bound(source, access)) if target == source => Some(*access),
            _ => None,
        }
    }

    /// The same for the folder that holds the path.
    pub(super) fn host_access_around(&self, path: &Path) -> Option<MountAccess> {
        self.host_access(path.parent()?)
    }

    pub(super) fn has_mounts_below(&self, path: &Path) -> bool {
        let mut later = self.0.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        later.next().is_some_and(|(next, _)| next.starts_with(path))
    }

    /// Shows each entry of the host's folder `source` in `target` by itself, unless something is there already.
    pub(super) fn show_entries(&mut self, source: &Path, target: &Path, access: MountAccess) -> anyhow::Result<()> {
        let entries = source.read_dir().and_then(|all| all.take(MAX_FIXED_ENTRIES + 1).collect::<Result<Vec<_>, _>>());
        let entries = entries.with_context(|| format!("`{}` cannot be listed", source.display()))?;
        ensure!(
            entries.len() <= MAX_FIXED_ENTRIES,
            "the sandbox must add to `{}`, which has more than {MAX_FIXED_ENTRIES} entries",
            source.display()
        );
        for entry in entries {
            let path = entry.path();
            let mount = path.read_link().map_or(AgentMount::Bound(path, access), AgentMount::Link);
            self.0.entry(target.join(entry.file_name())).or_insert(mount);
        }
        Ok(())
    }
}
