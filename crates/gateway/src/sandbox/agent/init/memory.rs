//! Holding the memory limit for the sum of all processes, where no cgroup does.

use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::InitReporter;
use crate::sandbox::agent::git_folders::entries;
use crate::sandbox::agent::protocol::InitReport;

const INTERVAL: Duration = Duration::from_millis(100);

/// Kills the largest process whenever all together use more than the limit. It never returns.
pub(super) fn enforce(limit: u64, reporter: &InitReporter) {
    loop {
        std::thread::sleep(INTERVAL);
        let names = entries(Path::new("/proc"));
        let pids = names.filter_map(|path| Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?));
        let mut usage: Vec<_> = pids.filter(|pid| !pid.is_init()).map(|pid| (pid, resident_bytes(pid))).collect();
        let is_over = |usage: &[(Pid, u64)]| usage.iter().map(|(_, bytes)| bytes).sum::<u64>() > limit;
        if !is_over(&usage) {
            continue;
        }
        // The first figure counts shared pages once for each process. This one is exact, but slow to get.
        for (pid, bytes) in &mut usage {
            let exact = sum_of_fields(*pid, "smaps_rollup", &["Pss_Anon", "Pss_Shmem", "SwapPss"]);
            *bytes = exact.unwrap_or_else(|| resident_bytes(*pid));
        }
        if is_over(&usage)
            && let Some((pid, bytes)) = usage.into_iter().max_by_key(|(_, bytes)| *bytes)
            && kill_process(pid, Signal::KILL).is_ok()
        {
            let line = format!("the memory limit was passed, so a process that used {} MiB was killed.", bytes >> 20);
            reporter.send(&InitReport::Notice(line), &[]);
        }
    }
}

fn resident_bytes(pid: Pid) -> u64 {
    sum_of_fields(pid, "status", &["RssAnon", "RssShmem", "VmSwap"]).unwrap_or(0)
}

/// In bytes, from a file with lines such as `RssAnon:  12 kB`.
fn sum_of_fields(pid: Pid, file: &str, names: &[&str]) -> Option<u64> {
    // A process's name need not be UTF-8.
    let content = std::fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()?;
    let content = String::from_utf8_lossy(&content);
    let fields = content.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    let kibibytes = fields.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok());
    Some(kibibytes.sum::<u64>() << 10)
}
