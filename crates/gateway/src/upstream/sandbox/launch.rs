//! Passing bubblewrap its options, and reading its status. Both go through files in memory, since every user of the
//! machine can read a command line.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;
use tokio::process::{Child, Command};

/// The options and filter with which bubblewrap starts one program.
pub(crate) struct SandboxLaunch {
    bwrap: PathBuf,
    options: Vec<u8>,
    filter: Vec<u8>,
    program: PathBuf,
}

impl SandboxLaunch {
    pub(super) fn new(bwrap: PathBuf, options: &[OsString], filter: Vec<u8>, program: PathBuf) -> anyhow::Result<Self> {
        let options = options.iter().map(|option| option.as_encoded_bytes());
        // It would end one option and start another.
        anyhow::ensure!(!options.clone().any(|option| option.contains(&0)), "a variable holds a NUL character");
        let options = options.flat_map(|option| [option, &[0]]).flatten().copied().collect();
        Ok(Self { bwrap, options, filter, program })
    }

    /// No other child may be started meanwhile, or it would inherit the files.
    pub(crate) fn spawn(&self, start: impl FnOnce(Command) -> io::Result<Child>) -> io::Result<(Child, SandboxStatus)> {
        let (options, filter, status) = (inherited(&self.options)?, inherited(&self.filter)?, inherited(&[])?);
        let mut command = Command::new(&self.bwrap);
        for (option, file) in [("--args", &options), ("--seccomp", &filter), ("--json-status-fd", &status)] {
            command.arg(option).arg(file.as_raw_fd().to_string());
        }
        command.arg("--").arg(&self.program).env_clear().current_dir("/");
        let child = start(command)?;
        fcntl_setfd(&status, FdFlags::CLOEXEC)?;
        Ok((child, SandboxStatus(status)))
    }
}

#[cfg(target_os = "linux")]
fn inherited(content: &[u8]) -> io::Result<File> {
    let file = File::from(rustix::fs::memfd_create("toolgate-sandbox", rustix::fs::MemfdFlags::empty())?);
    file.write_all_at(content, 0)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
fn inherited(_: &[u8]) -> io::Result<File> {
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
