//! Limiting memory and processes: by a cgroup where this user can make one, and otherwise by resource limits.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rustix::process::Pid;

use super::placeholders::Placeholders;
use super::protocol::PlaceholderKind;
use crate::sandbox::SandboxLimits;

/// The threads of the first process, which are counted with the command's. One more may watch the memory.
const INIT_THREADS: u64 = 3;
const CGROUPS: &str = "/sys/fs/cgroup";

/// How a session's limits are held.
#[derive(Default)]
pub(super) struct AppliedLimits {
    cgroups: Vec<PathBuf>,
    /// Those that the first process must hold.
    pub remaining: SandboxLimits,
}

impl AppliedLimits {
    /// The cgroups are removed with the placeholders.
    pub(super) fn new(limits: SandboxLimits, placeholders: &Placeholders) -> anyhow::Result<Self> {
        ensure!(limits.memory != Some(0) && limits.processes != Some(0), "a limit of 0 lets nothing run");
        let mut applied = Self::default();
        if limits == SandboxLimits::default() {
            return Ok(applied);
        }
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let name = format!("toolgate-{:016x}", rand::random::<u64>());
        let mut hold = |controller: &str, limit: u64| {
            let Some(parent) = parent_for(controller, &membership) else { return false };
            let cgroup = parent.join(&name);
            let is_new = !applied.cgroups.contains(&cgroup);
            if is_new && placeholders.create(&cgroup, PlaceholderKind::Folder).is_err() {
                return false;
            }
            if controller == "memory" {
                // The file is missing where there is no swap.
                let _ = fs::write(cgroup.join("memory.swap.max"), "0");
            }
            let holds = fs::write(cgroup.join(format!("{controller}.max")), limit.to_string()).is_ok();
            applied.cgroups.extend((is_new && holds).then_some(cgroup));
            holds
        };
        let memory = limits.memory.filter(|bytes| !hold("memory", *bytes));
        let threads = INIT_THREADS + u64::from(memory.is_some());
        let processes = limits.processes.map(|count| count.saturating_add(threads));
        let processes = processes.filter(|count| !hold("pids", *count));
        ensure!(
            processes.is_none() || !rustix::process::getuid().is_root(),
            "the number of processes cannot be limited: no cgroup can be made here, and root is exempt from the \
             resource limit; run as an ordinary user, or without the limit"
        );
        applied.remaining = SandboxLimits { memory, processes };
        Ok(applied)
    }

    /// Moves the first process into the cgroups, before it starts the command.
    pub(super) fn admit(&self, first: Pid) -> anyhow::Result<()> {
        for cgroup in &self.cgroups {
            fs::write(cgroup.join("cgroup.procs"), first.as_raw_nonzero().to_string())
                .with_context(|| format!("cannot join the cgroup `{}`", cgroup.display()))?;
        }
        Ok(())
    }
}

/// The cgroup whose children have this controller. A cgroup with processes can have no such children, so it is usually
/// the one above our own.
fn parent_for(controller: &str, membership: &str) -> Option<PathBuf> {
    let own = |hierarchy: &str| {
        let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        lines.find(|(controllers, _)| *controllers == hierarchy).map(|(_, path)| path)
    };
    let is_writable =
        |cgroup: &Path| rustix::fs::access(cgroup.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok();
    // Version 1 is used only for processes, which nothing else limits for root.
    if let Some(path) = own("pids").filter(|_| controller == "pids") {
        return Some(Path::new(CGROUPS).join("pids").join(path)).filter(|cgroup| is_writable(cgroup));
    }
    let passes_on = |cgroup: &&Path| {
        let enabled = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
        enabled.split_whitespace().any(|name| name == controller) && is_writable(cgroup)
    };
    let own = Path::new(CGROUPS).join(own("")?);
    // Beside our own cgroup, the sandbox would escape the limits on it.
    let is_limited = ["memory.max", "cpu.max"]
        .iter()
        .any(|name| fs::read_to_string(own.join(name)).is_ok_and(|limit| !limit.starts_with("max")));
    own.ancestors().take(if is_limited { 1 } else { 2 }).find(passes_on).map(Path::to_owned)
}
