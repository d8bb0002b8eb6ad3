//! What `toolgate run` looks after on the host while the agent works: new sockets, a stray `HEAD`, git's upstreams.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::PipeReader;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::layout::SandboxLayout;
use super::mount_points::move_aside;
use super::mount_table::MountTable;
use super::protocol::{InitChannel, InitRequest};
use super::terminal::wait_readable;
use super::{git_folders, git_upstreams};

const SOCKET_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SOCKETS: usize = 4096;
const MAX_REMARKS: usize = 20;
/// git tries to set the upstream just before it writes the remote's branch, so the search is repeated.
const UPSTREAM_RETRIES: [Duration; 4] =
    [Duration::from_millis(2), Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

/// The watch on the host's side of one session.
pub(super) struct HostWatch {
    layout: Arc<SandboxLayout>,
    inotify: OwnedFd,
    git_folders: BTreeMap<i32, PathBuf>,
    /// Those in which git has switched branches, or (`true`) has failed to write its `config`.
    wanting_upstream: BTreeMap<PathBuf, bool>,
    hidden_sockets: BTreeSet<PathBuf>,
    rebases_before: Vec<(PathBuf, Vec<u8>)>,
    started: SystemTime,
    remarks: Vec<String>,
}

impl HostWatch {
    pub(super) fn new(layout: Arc<SandboxLayout>) -> anyhow::Result<Self> {
        let inotify = new_inotify()?;
        let watch = |folder: &Path, flags| {
            inotify::add_watch(&inotify, folder, flags | WatchFlags::MASK_ADD)
                .with_context(|| format!("cannot watch `{}`", folder.display()))
        };
        let mut git_folders = BTreeMap::new();
        for folder in &layout.git_folders {
            git_folders.insert(watch(folder, WatchFlags::DELETE | WatchFlags::MOVED_TO)?, folder.clone());
        }
        for folder in layout.kept_absent.iter().filter_map(|path| path.parent()).filter(|folder| folder.is_dir()) {
            watch(folder, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
        }
        Ok(Self {
            rebases_before: git_folders::rebase_programs(&layout.git_folders),
            layout,
            inotify,
            git_folders,
            wanting_upstream: BTreeMap::new(),
            hidden_sockets: BTreeSet::new(),
            // Files are stamped by a coarser clock.
            started: SystemTime::now() - Duration::from_millis(20),
            remarks: Vec::new(),
        })
    }

    /// Watches until the sandbox is gone and the pipe is closed. Returns what the person should know.
    pub(super) fn run(mut self, stop: &PipeReader, requests: &Mutex<InitChannel>) -> Vec<String> {
        let mut retries: &[Duration] = &[];
        let mut sockets_listed = Instant::now();
        loop {
            let pause = retries.first().copied().unwrap_or(SOCKET_INTERVAL);
            let [has_events, is_over] = wait_readable([self.inotify.as_fd(), stop.as_fd()], pause);
            if self.read_events() {
                retries = &UPSTREAM_RETRIES;
            } else if is_over || (!has_events && !retries.is_empty()) {
                retries = retries.get(1..).unwrap_or_default();
                self.set_upstreams();
            }
            self.move_strays_aside();
            if is_over {
                break;
            }
            if sockets_listed.elapsed() >= SOCKET_INTERVAL {
                sockets_listed = Instant::now();
                self.hide_new_sockets(requests);
            }
        }
        self.set_upstreams();
        for rebase in git_folders::rebase_programs(&self.layout.git_folders) {
            if !self.rebases_before.contains(&rebase) {
                self.remarks.push(format!(
                    "`git rebase --continue` would run a program that the agent named in `{}`. Read that file first, or \
                     use `git rebase --abort`.",
                    rebase.0.display()
                ));
            }
        }
        self.remarks
    }

    /// Whether a branch may want an upstream.
    fn read_events(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut is_wanted = false;
        while let Ok(event) = events.next() {
            let is_lock = event.events().contains(ReadFlags::DELETE) && event.file_name() == Some(c"config.lock");
            let is_switch = event.events().contains(ReadFlags::MOVED_TO) && event.file_name() == Some(c"HEAD");
            if let Some(folder) = self.git_folders.get(&event.wd()).filter(|_| is_lock || is_switch) {
                // A work tree's branches are in the common folder.
                let common = folder.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
                let common = common.filter(|common| self.git_folders.values().any(|known| known == common));
                *self.wanting_upstream.entry(common.unwrap_or(folder).to_owned()).or_default() |= is_lock;
                is_wanted = true;
            }
            if events.is_buffer_empty() {
                break;
            }
        }
        is_wanted
    }

    fn set_upstreams(&self) {
        for (folder, has_tried) in &self.wanting_upstream {
            // Without it, a plain `git push` inside still works.
            let _ = git_upstreams::set_missing(folder, self.started, *has_tried);
        }
    }

    fn move_strays_aside(&mut self) {
        for path in self.layout.kept_absent.iter().filter(|path| path.symlink_metadata().is_ok()) {
            let remark = match move_aside(path) {
                Ok(aside) => format!("`{}` is protected, and was renamed to `{}`.", path.display(), aside.display()),
                Err(error) => {
                    format!("`{}` is protected, and could not be renamed ({error}). Remove it.", path.display())
                }
            };
            if self.remarks.len() < MAX_REMARKS && !self.remarks.contains(&remark) {
                self.remarks.push(remark);
            }
        }
    }

    fn hide_new_sockets(&mut self, requests: &Mutex<InitChannel>) {
        for socket in sockets_in_sight(&self.layout.table).unwrap_or_default() {
            if self.hidden_sockets.len() < MAX_SOCKETS && self.hidden_sockets.insert(socket.clone()) {
                let _ = requests.lock().send(&InitRequest::Hide(socket.into()), &[]);
            }
        }
    }
}

pub(super) fn new_inotify() -> anyhow::Result<OwnedFd> {
    inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
        .context("cannot watch the protected files; raise `fs.inotify.max_user_instances`")
}

/// The host's Unix sockets that lie in shown folders. A read-only mount does not keep a program from connecting.
pub(super) fn sockets_in_sight(table: &MountTable) -> anyhow::Result<BTreeSet<PathBuf>> {
    let list = std::fs::read("/proc/thread-self/net/unix").context("cannot list the host's sockets")?;
    // The path is the last column, and no other has a slash.
    let paths = list
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.get(line.windows(2).position(|pair| pair == b" /")? + 1..));
    let paths: BTreeSet<_> = paths.map(|path| Path::new(OsStr::from_bytes(path))).collect();
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|found| found.file_type().is_socket());
    let real = paths.into_iter().filter_map(|path| path.canonicalize().ok());
    let sockets: BTreeSet<_> = real.filter(|path| table.host_access(path).is_some() && is_socket(path)).collect();
    ensure!(sockets.len() <= MAX_SOCKETS, "more than {MAX_SOCKETS} of the host's sockets would be in sight");
    Ok(sockets)
}
