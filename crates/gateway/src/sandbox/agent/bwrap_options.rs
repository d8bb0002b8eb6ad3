//! Turning the layout into bubblewrap's options, and into guards for the first process.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::layout::SandboxLayout;
use super::mount_table::AgentMount;
use super::protocol::{EMPTY_FILE, FILES_INSIDE, MountCover, MountGuard};
use crate::sandbox::launch::isolation_options;
use crate::sandbox::view::MountAccess;

/// bubblewrap reads the table of mounts again for each mount, so further guards are left to the first process.
const MAX_GUARDS_BY_BWRAP: usize = 128;
/// The first process keeps these from the command. They count only in the sandbox's own namespaces.
const FIRST_PROCESS: &str = "--as-pid-1 --cap-add CAP_SYS_ADMIN --cap-add CAP_DAC_READ_SEARCH --cap-add CAP_SETPCAP \
    --proc /proc --dev /dev";

/// `scratch_bytes` bounds each folder in memory, which otherwise may take half of the machine's.
pub(super) fn of(
    layout: &SandboxLayout,
    workspace: &Path,
    scratch_bytes: Option<u64>,
) -> (Vec<OsString>, Vec<MountGuard>) {
    let mut options = isolation_options();
    options.extend(FIRST_PROCESS.split(' ').map(OsString::from));
    let mut add = |words: &[&str], paths: &[&Path]| {
        options.extend(words.iter().map(OsString::from).chain(paths.iter().map(OsString::from)));
    };
    let size = scratch_bytes.map(|bytes| bytes.to_string());
    let scratch = size.as_deref().map_or(vec!["--tmpfs"], |size| vec!["--size", size, "--tmpfs"]);
    let pins = pins(layout);
    let empty = layout.generated.join(EMPTY_FILE);
    let mut guards = Vec::new();
    let mut read_only = vec![Path::new("/dev"), Path::new("/")];

    for (path, mount) in &layout.table.0 {
        if let Some(cover) = cover(layout, path, mount) {
            let is_leaf = !layout.table.has_mounts_below(path);
            // bubblewrap would follow a link.
            let is_mounted = !path.is_symlink() && (guards.len() < MAX_GUARDS_BY_BWRAP || !is_leaf);
            let placeholder = layout.kept_present.get(path).copied();
            guards.push(MountGuard { path: path.into(), cover, is_mounted, placeholder });
            if !is_mounted {
                continue;
            }
        }
        let pinned = pins.get(path).into_iter().flatten();
        match mount {
            AgentMount::Bound(source, MountAccess::Read) => add(&["--ro-bind"], &[source, path]),
            AgentMount::Bound(source, MountAccess::Write) => {
                add(&["--bind"], &[source, path]);
                if pins.contains_key(path) {
                    // A folder with a mount on it cannot be renamed, even if that mount is covered. Covered, it is no
                    // border between file systems, across which `git mv` and hard links would fail.
                    for folder in pinned.rev() {
                        add(&["--tmpfs"], &[folder]);
                    }
                    add(&["--bind"], &[source, path]);
                }
            }
            AgentMount::Hidden if !path.is_dir() => add(&["--ro-bind"], &[&empty, path]),
            AgentMount::Hidden | AgentMount::Fixed => {
                add(&["--tmpfs"], &[path]);
                read_only.push(path);
            }
            AgentMount::Scratch => {
                for folder in std::iter::once(path).chain(pinned) {
                    add(&scratch, &[folder]);
                }
            }
            // In a folder of the host it has been made already.
            AgentMount::Link(_) if matches!(layout.table.around(path), Some((_, AgentMount::Bound(..)))) => {}
            AgentMount::Link(target) => add(&["--symlink"], &[target, path]),
        }
    }
    // Root needs no capability to change the kernel's settings through a writable `/proc`.
    read_only.extend(rustix::process::geteuid().is_root().then_some(Path::new("/proc")));
    for path in read_only {
        add(&["--remount-ro"], &[path]);
    }
    add(&["--chdir"], &[workspace]);
    (options, guards)
}

/// For each writable mount, the folders in it that lead to other mounts, and so must keep their names.
fn pins(layout: &SandboxLayout) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let mut pins: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for path in layout.table.0.keys() {
        if let Some((above, AgentMount::Bound(_, MountAccess::Write) | AgentMount::Scratch)) = layout.table.around(path)
        {
            for folder in path.ancestors().skip(1).take_while(|folder| folder != above) {
                pins.entry(above.clone()).or_default().insert(folder.to_owned());
            }
        }
    }
    pins
}

/// What must be mounted again if this mount is lost. `None` if its loss would open nothing.
fn cover(layout: &SandboxLayout, path: &Path, mount: &AgentMount) -> Option<MountCover> {
    let around = layout.table.host_access_around(path)?;
    match mount {
        AgentMount::Hidden => Some(MountCover::Empty),
        AgentMount::Bound(source, MountAccess::Read) if source == path => {
            (around == MountAccess::Write).then_some(MountCover::ReadOnly)
        }
        AgentMount::Bound(source, MountAccess::Read) => {
            let name = source.strip_prefix(&layout.generated).ok()?;
            Some(MountCover::File(Path::new(FILES_INSIDE).join(name).into()))
        }
        _ => None,
    }
}
