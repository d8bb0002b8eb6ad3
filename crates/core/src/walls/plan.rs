//! The steps that compute the walls: the paths that are named, then a search for names, then the walls themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::access::{AccessRules, Allowance};
use super::listing::EntryKind;
use super::names::NameTests;
use super::protect::{PROTECT_CAUSE, ProtectRules};
use super::question::{GuardedPath, RuleOutline, WallJudge, WallQuestion};
use super::rulings::{ANY_NAME, Rulings};
use super::scan::{ScanJob, ScanResult, Scanner};
use super::system::{NETWORK_PATHS, SYSTEM_PATHS};
use super::watch::ProtectBaseline;
use super::{AbsentPath, FileAccess, WallOptions, Walls, git, git_programs};
use crate::call::Caller;
use crate::config::{OwnPath, Secrecy};
use crate::paths::links::on_disk;
use crate::paths::{Disk, ResolvedPath};

/// All that is known about the disk so far.
pub(super) struct WallPlan<'a> {
    pub outline: RuleOutline,
    pub access: AccessRules<'a>,
    pub protect: ProtectRules,
    /// The real entries whose access may differ from that of the folder around them.
    pub entries: BTreeMap<PathBuf, EntryKind>,
    /// The ways to what should be open, whose links the sandbox needs.
    pub routes: Vec<ResolvedPath>,
    /// The links on the ways to what is closed, which must keep leading there.
    pub kept_links: BTreeSet<PathBuf>,
    /// The paths that may not be written and do not exist, wherever they are.
    pub absent: BTreeMap<PathBuf, AbsentPath>,
    /// The git folders of a linked worktree or a submodule.
    pub outside_git: Vec<PathBuf>,
    pub notes: Vec<String>,
}

pub(super) fn compute(judge: &dyn WallJudge, caller: &Caller, options: &WallOptions) -> anyhow::Result<Walls> {
    ensure!(cfg!(target_os = "linux"), "a sandbox needs Linux");
    let workspace = real_folder(caller.workspace.as_deref().context("a confined caller needs a workspace")?)?;
    let home = caller.home.as_deref().and_then(|home| real_folder(home).ok());
    let answer = judge.answer(&WallQuestion { outline: true, ..WallQuestion::default() })?;
    let mut outline = answer.outline.context("the gateway's answer holds no outline of its rules")?;
    outline.named.extend([&workspace].into_iter().chain(&home).map(|folder| folder.to_string_lossy().into_owned()));
    let mut plan = WallPlan {
        access: AccessRules::new(Rulings::new(judge, answer.rules, &outline), workspace.clone()),
        protect: ProtectRules::new(&outline.protect, &workspace)?,
        notes: std::mem::take(&mut outline.notes),
        outline,
        entries: BTreeMap::new(),
        routes: Vec::new(),
        kept_links: BTreeSet::new(),
        absent: BTreeMap::new(),
        outside_git: Vec::new(),
    };

    plan.entries.extend(super::build::entries_of(Path::new("/")).context("`/` cannot be listed")?);
    plan.add_named()?;
    plan.add_own(options)?;
    for path in SYSTEM_PATHS.split(' ').chain(NETWORK_PATHS.split(' ')) {
        plan.grant(Path::new(path), "the system's programs and libraries")?;
    }
    for path in &options.needed {
        plan.grant(path, "the command's own installation")?;
    }
    let roots: Vec<_> = [workspace.as_path()].into_iter().chain(home.as_deref()).collect();
    for (path, is_folder) in plan.protect.literal_paths(&roots) {
        plan.guard_protected(GuardedPath { path, access: FileAccess::Read, is_folder, cause: PROTECT_CAUSE.into() });
    }

    let folders = plan.search()?;
    let git_files = plan.guard_git_programs(home.as_deref());
    let mut walls = plan.build()?;
    if plan.limit_hard_links(&walls, &folders)? {
        walls = plan.build()?;
    }
    walls.git_files = git_files;
    walls.baseline = Some(Arc::new(plan.into_baseline(folders)));
    Ok(walls)
}

fn real_folder(path: &str) -> anyhow::Result<PathBuf> {
    Path::new(path).canonicalize().with_context(|| format!("the folder {path:?} cannot be opened"))
}

impl WallPlan<'_> {
    fn add_own(&mut self, options: &WallOptions) -> anyhow::Result<()> {
        let program = std::env::current_exe().map(|path| OwnPath { path, what: "program", secrecy: Secrecy::Public });
        let mut own = std::mem::take(&mut self.outline.own);
        own.extend(options.own.iter().chain(&program).map(GuardedPath::from));
        for guarded in own {
            let path = std::path::absolute(&guarded.path).with_context(|| guarded.cause.clone())?;
            let path = path.components().collect();
            self.guard(GuardedPath { path, ..guarded }, false);
        }
        Ok(())
    }

    pub(super) fn add_git(&mut self) -> anyhow::Result<()> {
        let workspace = self.access.workspace.clone();
        let access = self.access.inside(&workspace)?.access;
        match git::outside_folders(&workspace) {
            Ok(folders) if access > FileAccess::Hidden => self.outside_git = folders,
            Ok(_) => {}
            Err(note) => self.notes.push(note),
        }
        for folder in &self.outside_git {
            self.access.grants.insert(folder.clone(), Allowance::open(access, "the workspace's git folder"));
            self.entries.insert(folder.clone(), EntryKind::Folder);
        }
        if let Some(top) = git::repository_above(&workspace)
            && self.access.inside(&top.join(".git"))?.access == FileAccess::Hidden
        {
            let top = top.display();
            self.notes.push(format!("The workspace is part of the repository `{top}`. To use git, start there."));
        }
        Ok(())
    }

    /// Git's protected hooks and config would mean little if those that they lead to could be changed.
    /// Gives those of them that are files.
    fn guard_git_programs(&mut self, home: Option<&Path>) -> Vec<PathBuf> {
        let is_protected =
            |path: &&PathBuf| self.protect.covers_git && path.ends_with(".git") && self.protect.covers(path);
        let work_trees = self.entries.keys().filter(is_protected).filter_map(|path| path.parent());
        let named: Vec<_> = work_trees.flat_map(|work_tree| git_programs::named_in_config(work_tree, home)).collect();
        let mut files = BTreeSet::new();
        for guarded in named {
            let route = ResolvedPath::of(&guarded.path);
            if route.exists() && self.access.workspace.starts_with(&route.end) {
                let path = route.end.display();
                self.notes
                    .push(format!("Git's hooks in `{path}` are not protected, since the workspace is there too."));
                continue;
            }
            let real = on_disk(&Disk::blocking(), &guarded.path).unwrap_or(route.end);
            files.extend((!guarded.is_folder).then(|| real.clone()));
            let path = if route.links.is_empty() { real } else { guarded.path };
            self.guard(GuardedPath { path, ..guarded }, true);
        }
        files.into_iter().collect()
    }

    /// Searches below each folder that is known so far, as far as the next such folder. Gives the folders that it read.
    fn search(&mut self) -> anyhow::Result<Vec<(ScanJob, Vec<u64>)>> {
        let is_folder = |(_, kind): &(&PathBuf, &EntryKind)| **kind == EntryKind::Folder;
        let roots: Vec<_> = self.entries.iter().filter(is_folder).map(|(path, _)| path.clone()).collect();
        let mut jobs = Vec::new();
        for root in &roots {
            jobs.extend(self.job_for(root)?);
        }
        let tests = NameTests::new(&self.outline.tests);
        let skipped = roots.iter().map(|root| root.as_os_str()).collect();
        let ScanResult { mut entries, mut unreadable, folders } =
            Scanner { tests: &tests, protect: &self.protect, skipped }.scan(jobs)?;
        entries.sort_unstable_by(|(one, _), (other, _)| one.as_os_str().cmp(other.as_os_str()));
        self.prefetch(&entries)?;
        for (link, _) in entries.iter().filter(|(_, kind)| *kind == EntryKind::Link) {
            self.guard_link(link, false)?;
        }
        self.entries.extend(entries);
        unreadable.sort();
        for folder in unreadable.into_iter().filter(|folder| can_be_entered(folder)) {
            let cause = "it cannot be searched for protected and forbidden names";
            self.access.limit(folder.clone(), Allowance::barred(FileAccess::Hidden, cause), false);
            self.entries.insert(folder, EntryKind::Folder);
        }
        Ok(folders)
    }

    pub(super) fn prefetch(&mut self, entries: &[(PathBuf, EntryKind)]) -> anyhow::Result<()> {
        let insides = entries.iter().filter(|(_, kind)| *kind != EntryKind::File).map(|(path, _)| path.join(ANY_NAME));
        self.access.rulings.prefetch(entries.iter().map(|(path, _)| path.clone()).chain(insides))
    }

    fn job_for(&mut self, root: &Path) -> anyhow::Result<Option<ScanJob>> {
        let is_in = |area: &BTreeSet<String>| area.iter().any(|folder| root.starts_with(folder));
        let access = self.access.inside(root)?.access;
        let may_open = is_in(&self.outline.opening) && self.access.may_open_below(root);
        let tests_names = is_in(&self.outline.tested) && (access > FileAccess::Hidden || may_open);
        let is_writable = access == FileAccess::Write;
        let needs_protect = !self.protect.is_empty && (is_writable || tests_names);
        let is_git_data = self.protect.covers_git && self.outside_git.iter().any(|folder| root.starts_with(folder));
        let protect_levels = self.protect.levels_in(root).filter(|_| needs_protect && !is_git_data);
        let (path, depth) = (root.to_owned(), root.iter().count());
        let job = ScanJob { path, depth, tests_names, protect_levels, is_writable, version: None };
        Ok((tests_names || protect_levels.is_some()).then_some(job))
    }

    fn into_baseline(self, folders: Vec<(ScanJob, Vec<u64>)>) -> ProtectBaseline {
        let watched = folders.into_iter().filter(|(job, _)| job.is_writable && job.protect_levels.is_some());
        let known = self.entries.into_iter().map(|(path, kind)| {
            let target = if kind == EntryKind::Link { path.read_link().ok() } else { None };
            (path, (kind, target))
        });
        ProtectBaseline {
            protect: self.protect,
            folders: watched.map(|(job, _)| ScanJob { tests_names: false, ..job }).collect(),
            known: known.collect(),
        }
    }
}

/// Whether the agent could open files in a folder that cannot be listed. Its owner can change its mode.
fn can_be_entered(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())
        || rustix::fs::access(folder, rustix::fs::Access::EXEC_OK).is_ok()
}
