//! The access to one path: what the policies allow, what is granted besides, and what limits both.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::FileAccess;
use super::question::RulingOutcome;
use super::rulings::{ANY_NAME, Rulings};
use super::system::{PRIVATE_FOLDERS, is_in_kernel_folder, private_folder_above};

/// An access with its cause.
#[derive(Debug, Clone)]
pub(super) struct Allowance {
    pub access: FileAccess,
    pub cause: String,
    /// Whether a forbid or a limit stands against more, and not only the lack of a permit.
    pub is_barred: bool,
}

impl Allowance {
    pub(super) fn open(access: FileAccess, cause: impl Into<String>) -> Self {
        Self { access, cause: cause.into(), is_barred: false }
    }

    pub(super) fn barred(access: FileAccess, cause: impl Into<String>) -> Self {
        Self { access, cause: cause.into(), is_barred: true }
    }
}

/// The most that a real path and all below it can get.
struct AccessLimit {
    allowance: Allowance,
    /// Set for a limit that comes from a link. A link to the workspace, or to a folder above it, does not close it.
    spares_workspace: bool,
}

/// All that decides the access to a path, apart from `protect`.
pub(super) struct AccessRules<'a> {
    pub rulings: Rulings<'a>,
    pub workspace: PathBuf,
    /// The host's paths below `/tmp` and `/run` at and below which permits count.
    pub named_private: BTreeSet<PathBuf>,
    /// What is open without a permit, unless a forbid applies.
    pub grants: BTreeMap<PathBuf, Allowance>,
    limits: BTreeMap<PathBuf, Vec<AccessLimit>>,
}

impl<'a> AccessRules<'a> {
    pub(super) fn new(rulings: Rulings<'a>, workspace: PathBuf) -> Self {
        Self { rulings, workspace, named_private: BTreeSet::new(), grants: BTreeMap::new(), limits: BTreeMap::new() }
    }

    pub(super) fn limit(&mut self, path: PathBuf, allowance: Allowance, spares_workspace: bool) {
        let spares_workspace = spares_workspace && self.workspace.starts_with(&path);
        self.limits.entry(path).or_default().push(AccessLimit { allowance, spares_workspace });
    }

    /// The access to the files in a folder whose names no rule asks for.
    pub(super) fn inside(&mut self, folder: &Path) -> anyhow::Result<Allowance> {
        self.at(&folder.join(ANY_NAME))
    }

    pub(super) fn at(&mut self, path: &Path) -> anyhow::Result<Allowance> {
        if is_in_kernel_folder(path) || PRIVATE_FOLDERS.iter().any(|folder| path == Path::new(folder)) {
            return Ok(Allowance::open(FileAccess::Hidden, "the sandbox has its own"));
        }
        let allowance = self.without_limits(path)?;
        let limit = self.limit_on(path).filter(|limit| limit.access <= allowance.access);
        Ok(limit.cloned().unwrap_or(allowance))
    }

    /// Whether a name could make a file in this folder readable.
    pub(super) fn may_open_below(&self, folder: &Path) -> bool {
        let is_hidden = self.limit_on(folder).is_some_and(|limit| limit.access == FileAccess::Hidden);
        !is_hidden && !is_in_kernel_folder(folder) && self.permits_count(folder)
    }

    /// Whether a session could have made this link, with writes switched on.
    pub(super) fn may_be_planted(&mut self, link: &Path, log_only: bool) -> anyhow::Result<bool> {
        if link.starts_with(&self.workspace) {
            return Ok(true);
        }
        let ruling = self.rulings.get(link)?;
        let is_writable =
            ruling.read.outcome == RulingOutcome::Allowed && ruling.change().outcome >= RulingOutcome::WritesOff;
        Ok(!log_only && is_writable && self.permits_count(link))
    }

    fn permits_count(&self, path: &Path) -> bool {
        private_folder_above(path).is_none() || path.ancestors().any(|above| self.named_private.contains(above))
    }

    fn limit_on(&self, path: &Path) -> Option<&Allowance> {
        let limits = path.ancestors().filter_map(|above| self.limits.get(above)).flatten();
        let limits = limits.filter(|limit| !(limit.spares_workspace && path.starts_with(&self.workspace)));
        limits.map(|limit| &limit.allowance).min_by_key(|allowance| allowance.access)
    }

    fn without_limits(&mut self, path: &Path) -> anyhow::Result<Allowance> {
        let ruling = self.rulings.get(path)?;
        let (read, change) = (&ruling.read, ruling.change());
        if read.outcome == RulingOutcome::Forbidden {
            return Ok(Allowance::barred(FileAccess::Hidden, &read.cause));
        }
        let is_permitted = read.outcome == RulingOutcome::Allowed && self.permits_count(path);
        if is_permitted && change.outcome == RulingOutcome::Allowed {
            return Ok(Allowance::open(FileAccess::Write, &change.cause));
        }
        let grants = path.ancestors().filter_map(|above| self.grants.get(above));
        let grant = grants.max_by_key(|grant| grant.access);
        let is_change_barred = matches!(change.outcome, RulingOutcome::Forbidden | RulingOutcome::WritesOff);
        let reader = match grant {
            Some(grant) if grant.access == FileAccess::Write && !is_change_barred => return Ok(grant.clone()),
            _ if is_permitted => &read.cause,
            Some(grant) => &grant.cause,
            None if read.outcome == RulingOutcome::Allowed => {
                return Ok(Allowance::open(FileAccess::Hidden, "the sandbox has its own"));
            }
            None => return Ok(Allowance::open(FileAccess::Hidden, &read.cause)),
        };
        let wants_writing = is_change_barred || ruling.write.outcome >= RulingOutcome::WritesOff;
        let cause = match is_permitted && wants_writing {
            true => format!("{reader}; not writable: {}", change.cause),
            false => reader.clone(),
        };
        Ok(Allowance { access: FileAccess::Read, cause, is_barred: change.outcome == RulingOutcome::Forbidden })
    }
}
