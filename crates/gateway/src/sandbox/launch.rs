//! Passing bubblewrap its options, and reading its status. Both go through files in memory, since every user of the
//! machine can read a command line.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, mpsc};

use anyhow::Context;
use rustix::fs::Access as Permission;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use toolgate_core::paths::ResolvedPath;

/// `--unshare-all` alone would go on without a user namespace, and root would keep its capabilities.
const ALWAYS: &str = "--unshare-all --unshare-user --disable-userns --cap-drop ALL --new-session --die-with-parent";

/// The options that every sandbox starts with.
pub(super) fn isolation_options() -> Vec<OsString> {
    ALWAYS.split(' ').map(OsString::from).collect()
}

/// bubblewrap runs outside, so it must not be one that a sandbox has left in the way.
pub(super) fn find_bwrap(writable: &[PathBuf]) -> anyhow::Result<PathBuf> {
    on_path("bwrap".as_ref(), std::env::var_os("PATH").as_deref())
        .find(|found| !ResolvedPath::of(found).touches(writable))
        .context("`bwrap` is not on PATH, outside the writable folders; install bubblewrap 0.8 or later")
}

/// The programs of this name, in order. An absolute path stands for itself.
pub(super) fn on_path(name: &Path, path: Option<&OsStr>) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = std::env::split_paths(path.unwrap_or("/usr/bin:/bin".as_ref()));
    let candidates: Vec<_> = folders.map(|folder| folder.join(name)).collect();
    let may_run = |file: &PathBuf| rustix::fs::access(file, Permission::EXEC_OK).is_ok();
    candidates.into_iter().filter(move |file| file.is_absolute() && file.is_file() && may_run(file))
}

/// All children come from one thread that never ends. A sandbox dies with the thread that started it, and what one
/// child is to inherit must not reach another.
pub(crate) async fn on_spawning_thread<T: Send + 'static>(
    spawn: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        // What the gateway inherited, such as an open file or socket, would lead out of a sandbox.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let (jobs, queue) = mpsc::channel::<Job>();
        // Without the thread, every job is dropped and so fails.
        let _ = std::thread::Builder::new().name("spawner".into()).spawn(|| queue.into_iter().for_each(|job| job()));
        jobs
    });
    let (runtime, (answer, answered)) = (tokio::runtime::Handle::current(), oneshot::channel());
    let _ = JOBS.send(Box::new(move || {
        let _entered = runtime.enter();
        if !answer.is_closed() {
            let _ = answer.send(spawn());
        }
    }));
    answered.await.map_err(|_| io::Error::other("no thread could be made to start it"))?
}

/// The options and filter with which bubblewrap starts one program.
pub(crate) struct SandboxLaunch {
    bwrap: PathBuf,
    options: Vec<u8>,
    filter: Vec<u8>,
    program: PathBuf,
    /// The arguments that come before the caller's.
    pub(super) arguments: Vec<OsString>,
    /// Files that the options name by their descriptors. They can be read once.
    pub(super) files: Vec<File>,
}

impl SandboxLaunch {
    pub(super) fn new(bwrap: PathBuf, options: &[OsString], filter: Vec<u8>, program: PathBuf) -> anyhow::Result<Self> {
        let options = options.iter().map(|option| option.as_encoded_bytes());
        // It would end one option and start another.
        anyhow::ensure!(!options.clone().any(|option| option.contains(&0)), "a variable holds a NUL character");
        let options = options.flat_map(|option| [option, &[0]]).flatten().copied().collect();
        Ok(Self { bwrap, options, filter, program, arguments: Vec::new(), files: Vec::new() })
    }

    /// No other child may be started meanwhile, or it would inherit the files.
    pub(crate) fn spawn(self, start: impl FnOnce(Command) -> io::Result<Child>) -> io::Result<(Child, SandboxStatus)> {
        let (options, filter, status) = (inherited(&self.options)?, inherited(&self.filter)?, inherited(&[])?);
        let mut command = Command::new(&self.bwrap);
        for (option, file) in [("--args", &options), ("--seccomp", &filter), ("--json-status-fd", &status)] {
            command.arg(option).arg(file.as_raw_fd().to_string());
        }
        for file in &self.files {
            fcntl_setfd(file, FdFlags::empty())?;
        }
        command.arg("--").arg(&self.program).args(&self.arguments).env_clear().current_dir("/");
        let child = start(command)?;
        fcntl_setfd(&status, FdFlags::CLOEXEC)?;
        Ok((child, SandboxStatus(status)))
    }
}

fn inherited(content: &[u8]) -> io::Result<File> {
    let file = in_memory(content)?;
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file)
}

#[cfg(target_os = "linux")]
pub(super) fn in_memory(content: &[u8]) -> io::Result<File> {
    let file = File::from(rustix::fs::memfd_create("toolgate-sandbox", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all_at(content, 0)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn in_memory(_: &[u8]) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The file that bubblewrap writes its status to, by `--json-status-fd`.
pub(crate) struct SandboxStatus(File);

impl SandboxStatus {
    /// Whether the program has run and ended. bubblewrap reports no exit code for one that it could not start.
    pub(crate) fn has_run(&self) -> bool {
        self.number("exit-code").is_some()
    }

    /// The process group inside, while the program has not ended. Its leader's death ends all in the sandbox.
    pub(crate) fn group(&self) -> Option<Pid> {
        self.number("child-pid").filter(|pid| *pid > 1 && !self.has_run()).and_then(Pid::from_raw)
    }

    fn number(&self, key: &str) -> Option<i32> {
        let mut written = [0; 4096];
        let length = self.0.read_at(&mut written, 0).ok()?;
        let reports = serde_json::Deserializer::from_slice(written.get(..length)?).into_iter::<serde_json::Value>();
        reports.map_while(Result::ok).find_map(|report| report.get(key)?.as_i64()?.try_into().ok())
    }
}
