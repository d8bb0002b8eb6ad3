//! Working out the sandbox's file system from the walls, and preparing the host for it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use toolgate_core::paths::ResolvedPath;
use toolgate_core::walls::FileAccess;

use super::mount_table::{AgentMount, MountTable};
use super::placeholders::Placeholders;
use super::protocol::{EMPTY_FILE, EMPTY_FOLDER, FILES_INSIDE, HiddenInWorkTree, PlaceholderKind};
use super::{host_watch, mount_points};
use crate::sandbox::view::MountAccess;
use crate::sandbox::{AgentSandbox, ExtraMount, TOOLGATE_INSIDE};

/// The sandbox's file system. Dropping it removes what was made on the host.
pub(super) struct SandboxLayout {
    pub table: MountTable,
    pub placeholders: Placeholders,
    /// Protected paths at which there must always be something for a mount to lie on.
    pub kept_present: BTreeMap<PathBuf, PlaceholderKind>,
    /// Protected paths that can have no placeholder, and are moved aside when they appear.
    pub kept_absent: Vec<PathBuf>,
    /// With those of submodules and work trees.
    pub git_folders: Vec<PathBuf>,
    /// What policies close inside git's folders.
    pub walled: Vec<PathBuf>,
    pub work_trees: Vec<HiddenInWorkTree>,
    /// The host's folder of generated files.
    pub generated: PathBuf,
    generated_count: usize,
}

impl SandboxLayout {
    /// It blocks.
    pub(super) fn new(sandbox: &AgentSandbox) -> anyhow::Result<Self> {
        let generated = sandbox.session_folder.join("files");
        let placeholders = Placeholders::open(&sandbox.session_folder)?;
        let _ = fs::remove_dir_all(&generated);
        let mut layout = Self {
            table: MountTable::default(),
            placeholders,
            kept_present: BTreeMap::new(),
            kept_absent: Vec::new(),
            git_folders: Vec::new(),
            walled: Vec::new(),
            work_trees: Vec::new(),
            generated,
            generated_count: 0,
        };
        make_private_folder(&layout.generated.join(EMPTY_FOLDER))?;
        File::create(layout.generated.join(EMPTY_FILE))?;

        layout.add_walls(sandbox)?;
        for mount in &sandbox.mounts {
            layout.add_extra(mount, sandbox).with_context(|| format!("cannot mount `{}`", mount.source.display()))?;
        }
        layout.add_protected(sandbox)?;
        layout.drop_needless();
        layout.keep_other_work_trees(&sandbox.home);
        layout.work_trees = layout.exclude_from_git()?;
        for (path, content) in &sandbox.files {
            let source = layout.generate(content)?;
            let target = layout.real_target(path, sandbox)?;
            layout.table.0.insert(target, AgentMount::Bound(source, MountAccess::Read));
        }
        for socket in host_watch::sockets_in_sight(&layout.table)? {
            layout.table.0.insert(socket, AgentMount::Hidden);
        }
        mount_points::prepare(&mut layout.table, sandbox, &layout.placeholders)?;
        Ok(layout)
    }

    fn add_walls(&mut self, sandbox: &AgentSandbox) -> anyhow::Result<()> {
        let table = &mut self.table;
        for wall in &sandbox.walls.walls {
            match wall.access {
                FileAccess::Write => table.show(&wall.path, MountAccess::Write),
                FileAccess::Read => table.show(&wall.path, MountAccess::Read),
                FileAccess::Hidden => drop(table.0.insert(wall.path.clone(), AgentMount::Hidden)),
            }
        }
        for (link, target) in &sandbox.walls.links {
            table.0.entry(link.clone()).or_insert(AgentMount::Link(target.clone()));
        }
        let program = std::env::current_exe().context("toolgate's own program cannot be found")?;
        table.0.extend([
            ("/tmp".into(), AgentMount::Scratch),
            ("/dev/shm".into(), AgentMount::Scratch),
            (TOOLGATE_INSIDE.into(), AgentMount::Bound(program, MountAccess::Read)),
            (FILES_INSIDE.into(), AgentMount::Bound(self.generated.clone(), MountAccess::Read)),
        ]);

        if table.at(Path::new("/var/tmp")).is_none() {
            table.0.insert("/var/tmp".into(), AgentMount::Scratch);
        }

        let (home, workspace) = (&sandbox.home, &sandbox.workspace);
        let workspace_access = table.host_access(workspace);
        ensure!(!home.starts_with(workspace), "the workspace `{}` holds the home folder", workspace.display());
        match table.host_access(home) {
            // The policy lets the agent write all of the real one.
            Some(MountAccess::Write) => {}
            access => {
                if access.is_some() {
                    table.show_entries(home, home, MountAccess::Read)?;
                }
                if home.parent().is_some() {
                    table.0.insert(home.clone(), AgentMount::Bound(sandbox.own_home.clone(), MountAccess::Write));
                }
            }
        }
        match workspace_access {
            Some(access) => table.show(workspace, access),
            None => drop(table.0.insert(workspace.clone(), AgentMount::Fixed)),
        }
        Ok(())
    }

    fn add_extra(&mut self, mount: &ExtraMount, sandbox: &AgentSandbox) -> anyhow::Result<()> {
        let route = ResolvedPath::of(&mount.source);
        if let Some(link) = route.link_within(&[sandbox.own_home.clone(), sandbox.workspace.clone()]) {
            bail!("`{}` is a link that an agent may have made; remove it", link.display());
        }
        if let Some(error) = route.broken {
            return Err(error.into());
        }
        let access = if mount.writable { MountAccess::Write } else { MountAccess::Read };
        let target = self.real_target(&mount.target, sandbox)?;
        self.table.0.insert(target, AgentMount::Bound(route.end, access));
        Ok(())
    }

    /// Where a path inside leads, through the links of the host that the sandbox shows and the agent cannot have made.
    fn real_target(&self, path: &Path, sandbox: &AgentSandbox) -> anyhow::Result<PathBuf> {
        let is_plain = path.is_absolute() && !path.components().any(|step| step == Component::ParentDir);
        let (Some(parent), Some(name), true) = (path.parent(), path.file_name(), is_plain) else {
            bail!("`{}` is not a full path", path.display());
        };
        let is_shown = |link: &PathBuf| {
            matches!(self.table.0.get(link), Some(AgentMount::Link(_)))
                || (self.table.host_access(link).is_some() && !link.starts_with(&sandbox.workspace))
        };
        for folder in parent.ancestors() {
            let route = ResolvedPath::of(folder);
            if route.exists() && route.links.iter().all(|(link, _)| is_shown(link)) {
                return Ok(route.end.join(parent.strip_prefix(folder)?).join(name));
            }
        }
        Ok(path.to_owned())
    }

    fn add_protected(&mut self, sandbox: &AgentSandbox) -> anyhow::Result<()> {
        let walls = &sandbox.walls;
        let closed = walls.walls.iter().filter(|wall| wall.access != FileAccess::Write).map(|wall| &wall.path);
        for path in closed {
            if walls.git_folders.contains(path) {
                continue;
            }
            if walls.git_folders.iter().any(|folder| path.starts_with(folder)) {
                self.walled.push(path.clone());
            } else if path.parent() == Some(&sandbox.workspace) && walls.access(path) == FileAccess::Read {
                self.kept_present.insert(path.clone(), PlaceholderKind::Folder);
            }
        }
        for folder in &walls.git_folders {
            self.open_git_folder(folder, 0)?;
        }
        for file in walls.git_files.iter().filter(|file| file.symlink_metadata().is_err()) {
            self.protect(file, PlaceholderKind::File)?;
        }
        for link in &walls.protected_links {
            self.protect_existing(link);
        }
        let mut absent: Vec<_> = walls.absent_protected.iter().map(|absent| &absent.path).collect();
        absent.sort();
        for path in absent {
            if path.ends_with("HEAD") {
                // With anything of this name in the folder, git finds `git diff HEAD` ambiguous.
                self.kept_absent.push(path.clone());
            } else {
                // Git lists no empty folder, so the user's own `git status` stays as it was.
                self.protect(path, PlaceholderKind::Folder)?;
            }
        }
        Ok(())
    }

    /// Keeps a path in a writable folder from being changed or created.
    pub(super) fn protect(&mut self, path: &Path, kind: PlaceholderKind) -> anyhow::Result<()> {
        let mut steps: Vec<_> = path.ancestors().collect();
        while let Some(step) = steps.pop() {
            if self.table.host_access(path) != Some(MountAccess::Write) {
                return Ok(());
            }
            match step.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) if step == path => {}
                // The path goes through a link or a file, which must then stay.
                Ok(_) => self.protect_existing(step),
                Err(_) => {
                    let made =
                        self.placeholders.create(step, if step == path { kind } else { PlaceholderKind::Folder });
                    if let (Err(error), Some(folder)) = (made, step.parent()) {
                        // The agent is this user without privileges, but could change the mode of a folder that it owns.
                        return if can_become_writable(folder) { Err(error) } else { Ok(()) };
                    }
                }
            }
        }
        self.kept_present.entry(path.to_owned()).or_insert(kind);
        self.protect_existing(path);
        Ok(())
    }

    /// For a link, what it leads to is protected too.
    pub(super) fn protect_existing(&mut self, path: &Path) {
        let route = ResolvedPath::of(path);
        let links = route.links.iter().map(|(link, _)| link);
        for path in links.chain(route.exists().then_some(&route.end)) {
            if self.table.host_access(path) == Some(MountAccess::Write) {
                self.table.show(path, MountAccess::Read);
            }
        }
    }

    /// What is hidden where the host's files are not shown is absent anyway. A link among those files is there anyway.
    fn drop_needless(&mut self) {
        for (path, mount) in self.table.0.clone() {
            let is_among_hosts = self.table.host_access_around(&path).is_some();
            if matches!((mount, is_among_hosts), (AgentMount::Hidden, false) | (AgentMount::Link(_), true)) {
                self.table.0.remove(&path);
            }
        }
    }

    /// Writes a generated file, and returns its path on the host.
    pub(super) fn generate(&mut self, content: &[u8]) -> anyhow::Result<PathBuf> {
        self.generated_count += 1;
        let path = self.generated.join(self.generated_count.to_string());
        let mode = if content.starts_with(b"#!") { 0o700 } else { 0o600 };
        let file = File::options().write(true).create_new(true).mode(mode).open(&path);
        file.and_then(|mut file| file.write_all(content))
            .with_context(|| format!("cannot write `{}`", path.display()))?;
        Ok(path)
    }
}

impl Drop for SandboxLayout {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.generated);
    }
}

pub(super) fn make_private_folder(path: &Path) -> anyhow::Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| path.canonicalize());
    made.with_context(|| format!("cannot make `{}`", path.display()))
}

/// Whether this user can write to a folder, now or after changing its mode.
fn can_become_writable(folder: &Path) -> bool {
    match rustix::fs::access(folder, rustix::fs::Access::WRITE_OK) {
        Ok(()) => true,
        Err(rustix::io::Errno::ROFS) => false,
        Err(_) => rustix::fs::stat(folder).is_ok_and(|found| found.st_uid == rustix::process::geteuid().as_raw()),
    }
}
