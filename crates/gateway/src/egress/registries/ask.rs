//! Asks the tools themselves which registries they use, and caches their answers.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use toolgate_core::digest;

use super::environment::UserEnvironment;
use super::prefix::Registry;
use super::{cargo, go, npm, pip};
use crate::sandbox::on_spawning_thread;

const CACHE_FILE: &str = "registries.json";
/// A tool may read a file that is not among those whose changes are noticed.
const CACHE_TIME: Duration = Duration::from_secs(24 * 3600);
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// An empty folder in the tools' sandbox, and the only one that they can write.
pub(super) const SCRATCH_FOLDER: &str = "/dev/shm";

#[derive(Serialize, Deserialize)]
struct CachedAnswers {
    key: String,
    registries: Vec<Registry>,
}

pub(super) async fn registries(
    environment: &UserEnvironment,
    sources: &[PathBuf],
    cache_folder: &Path,
) -> Vec<Registry> {
    let (file, key) = (cache_folder.join(CACHE_FILE), cache_key(environment, sources));
    if let Some(cached) = read_cache(&file).filter(|cached| cached.key == key) {
        return cached.registries;
    }
    let answers =
        tokio::join!(npm::ask(environment), pip::ask(environment), cargo::ask(environment), go::ask(environment));
    let answers = [answers.0, answers.1, answers.2, answers.3];
    let is_complete = answers.iter().all(Option::is_some);
    let cached = CachedAnswers { key, registries: answers.into_iter().flatten().flatten().collect() };
    if is_complete {
        write_cache(&file, &cached);
    }
    cached.registries
}

/// What a tool prints on both streams. It is empty if the tool is not installed, and absent if it could not be asked.
///
/// The tool runs without the network and without the workspace, since a tool that lies elsewhere can still load code
/// from there, as Python does after `pip install -e`.
pub(super) async fn output(
    environment: &UserEnvironment,
    program: &str,
    arguments: &[&str],
    variables: &[(&str, &str)],
) -> Option<String> {
    if environment.program(program).is_none() {
        return Some(String::new());
    }
    let mut command = Command::new(environment.program("bwrap")?);
    // The loader's variables would reach bubblewrap itself, which is not confined.
    command.env_clear().envs(environment.variables().filter(|(name, _)| !name.starts_with("LD_")));
    command.envs(variables.iter().copied()).env("PWD", SCRATCH_FOLDER).env("TMPDIR", SCRATCH_FOLDER);
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
    command.args(["--ro-bind", "/", "/", "--tmpfs"]).arg(environment.workspace());
    command.args(["--dev", "/dev", "--proc", "/proc", "--chdir", SCRATCH_FOLDER, "--", program]).args(arguments);
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let spawn = move || command.process_group(0).spawn().map(AskedTool);
    let mut tool = on_spawning_thread(spawn).await.ok()?;
    let child = &mut tool.0;
    let mut stdout = child.stdout.take()?.take(MAX_OUTPUT_BYTES);
    let mut stderr = child.stderr.take()?.take(MAX_OUTPUT_BYTES);
    let (mut printed, mut logged) = (String::new(), String::new());
    let finished = async {
        tokio::try_join!(stdout.read_to_string(&mut printed), stderr.read_to_string(&mut logged), child.wait())
    };
    let has_answered = matches!(tokio::time::timeout(TIME_LIMIT, finished).await, Ok(Ok(_)));
    if !has_answered || logged.starts_with("bwrap:") {
        tracing::warn!("`{program}` could not be asked for its registries, so only those in its settings count");
        return None;
    }
    Some(format!("{printed}\n{logged}"))
}

/// bubblewrap around a tool. If it alone were killed just after its start, its child would wait for it for ever.
struct AskedTool(Child);

impl Drop for AskedTool {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// The JSON value at the start of a tool's output.
pub(super) fn leading_json(output: &str) -> serde_json::Value {
    serde_json::Deserializer::from_str(output).into_iter().next().and_then(Result::ok).unwrap_or_default()
}

fn cache_key(environment: &UserEnvironment, sources: &[PathBuf]) -> String {
    const STARTS: [&str; 9] = ["NPM_", "PIP_", "CARGO_", "GO", "PYENV_", "RUSTUP_", "XDG_CONFIG_", "HOME", "PATH"];
    let is_setting = |name: &str| STARTS.iter().any(|start| name.to_ascii_uppercase().starts_with(start));
    let variables = environment.variables().filter(|(name, _)| is_setting(name));
    let programs =
        ["npm", "pip", "pip3", "python3", "cargo", "go"].into_iter().filter_map(|name| environment.program(name));
    let files = sources.iter().cloned().chain(programs).map(|file| {
        let version = file.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
        format!("{file:?} {version:?}")
    });
    hex::encode(digest::of_parts(variables.map(|(name, value)| format!("{name}={value}")).chain(files)))
}

fn read_cache(file: &Path) -> Option<CachedAnswers> {
    let age = file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
    serde_json::from_slice(&std::fs::read(file).ok().filter(|_| age < CACHE_TIME)?).ok()
}

/// Several sessions may write at once, so the file is replaced whole. Failing to costs only time.
pub(super) fn write_cache(file: &Path, value: &impl Serialize) {
    let draft = file.with_extension(format!("{}.tmp", std::process::id()));
    let write = || {
        std::fs::create_dir_all(file.parent().unwrap_or(file))?;
        std::fs::write(&draft, serde_json::to_vec(value)?)?;
        std::fs::rename(&draft, file)
    };
    if let Err(error) = write() {
        tracing::debug!("{} could not be written: {error}", file.display());
    }
}
