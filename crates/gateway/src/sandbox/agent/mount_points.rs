//! Giving every mount something to lie on. bubblewrap would follow links, and cannot write to a read-only folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::mount_table::{AgentMount, MountTable};
use super::placeholders::Placeholders;
use super::protocol::PlaceholderKind;
use crate::sandbox::AgentSandbox;
use crate::sandbox::view::MountAccess;

/// Makes the mount points that are missing in folders of the host.
pub(super) fn prepare(table: &mut MountTable, sandbox: &AgentSandbox, made: &Placeholders) -> anyhow::Result<()> {
    for (target, mount) in table.0.clone() {
        prepare_one(table, &target, &mount, sandbox, made)
            .with_context(|| format!("cannot mount `{}`", target.display()))?;
    }
    Ok(())
}

fn prepare_one(
    table: &mut MountTable,
    target: &Path,
    mount: &AgentMount,
    sandbox: &AgentSandbox,
    made: &Placeholders,
) -> anyhow::Result<()> {
    let Some((above, AgentMount::Bound(source, access))) = table.around(target) else { return Ok(()) };
    let (mut inside, mut outside, access) = (above.clone(), source.clone(), *access);
    let is_own = outside.starts_with(&sandbox.own_home);
    let is_same_path = inside == outside;
    match mount {
        AgentMount::Hidden if is_same_path => return Ok(()),
        AgentMount::Bound(source, _) if is_same_path && source == target => return Ok(()),
        _ => {}
    }
    for name in target.strip_prefix(&inside)? {
        let is_last = inside.join(name) == target;
        let needs_folder = !is_last || !matches!(mount, AgentMount::Bound(source, _) if !source.is_dir());
        let link = if let (AgentMount::Link(link), true) = (mount, is_last) { Some(link) } else { None };
        let entry = outside.join(name);
        if is_own {
            // An earlier session may have taken its owner's rights away.
            let mode = outside.symlink_metadata()?.permissions().mode();
            fs::set_permissions(&outside, fs::Permissions::from_mode(mode | 0o700))?;
        }
        let found = entry.symlink_metadata().ok();
        let fits = found.as_ref().is_some_and(|found| match link {
            Some(link) => entry.read_link().is_ok_and(|found| found == *link),
            None => !found.is_symlink() && found.is_dir() == needs_folder,
        });
        if !fits {
            let is_in_workspace = inside.starts_with(&sandbox.workspace);
            let is_users = is_in_workspace || inside.starts_with(&sandbox.home);
            if is_own {
                clear(&entry)?;
            } else if found.is_some() || access == MountAccess::Read || !is_users {
                // A folder that is built anew takes no new files.
                ensure!(!is_in_workspace || access == MountAccess::Read, "`{}` is in the way", entry.display());
                table.show_entries(&outside, &inside, access)?;
                if !is_last {
                    table.0.insert(inside.join(name), AgentMount::Fixed);
                }
                table.0.insert(inside, AgentMount::Fixed);
                return Ok(());
            }
            match link {
                Some(link) => made.create_link(&entry, link)?,
                None if needs_folder => made.create(&entry, PlaceholderKind::Folder)?,
                None => made.create(&entry, PlaceholderKind::File)?,
            }
        }
        inside.push(name);
        outside = entry;
    }
    Ok(())
}

/// Frees a name in the workspace's own home. Anything but a link is kept under another name.
fn clear(entry: &Path) -> std::io::Result<()> {
    match entry.symlink_metadata() {
        Ok(found) if found.is_symlink() => fs::remove_file(entry),
        Ok(_) => move_aside(entry).map(drop),
        Err(_) => Ok(()),
    }
}

/// Renames an entry within its folder, and returns the new path.
pub(super) fn move_aside(entry: &Path) -> std::io::Result<PathBuf> {
    let aside = entry.with_added_extension(format!("moved-{:08x}", rand::random::<u32>()));
    fs::rename(entry, &aside).map(|()| aside)
}
