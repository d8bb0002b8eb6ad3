//! The workspaces in which `toolgate run` has run, and how other commands find the one that a person means.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_core::call::Mode;
use toolgate_core::config::{Admin, Config, Text, default_state_dir, state_home};
use toolgate_core::text::visible;
use toolgate_store::is_in_use;

use super::Options;

const RECORD_FILE: &str = "session.json";
const LOCK_FILE: &str = "session.lock";
/// Another command holds the lock for a moment when it asks whether a session runs.
const LOCK_WAIT: Duration = Duration::from_millis(200);

/// The last session in one workspace.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionRecord {
    pub workspace: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
    pub agent: String,
    pub run: String,
    pub started: Timestamp,
    pub allow_writes: bool,
    pub log_only: bool,
}

/// The folder that toolgate keeps for a workspace, outside it.
pub fn folder_of(workspace: &Path) -> anyhow::Result<PathBuf> {
    let named = default_state_dir(workspace, workspace.as_os_str().as_encoded_bytes())?;
    Ok(all_folders()?.join(named.file_name().unwrap_or_default()))
}

/// Where a session without a config finds the built-in coding policy as a project.
pub fn built_in_config(workspace: &Path) -> anyhow::Result<PathBuf> {
    Ok(folder_of(workspace)?.join("built-in/toolgate.yaml"))
}

fn all_folders() -> anyhow::Result<PathBuf> {
    Ok(state_home()?.join("workspaces"))
}

/// Keeps other sessions out of the workspace for as long as the file stays open.
pub fn lock(workspace: &Path) -> anyhow::Result<File> {
    let folder = folder_of(workspace)?;
    let unusable = || format!("cannot use the state folder {}", folder.display());
    let file = File::create(folder.join(LOCK_FILE)).with_context(unusable)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_WAIT => std::thread::sleep(LOCK_WAIT / 20),
            Err(TryLockError::WouldBlock) => bail!(
                "another `toolgate run` is using the workspace {}. End it, or give this agent a copy of its own with \
                 `git worktree add`",
                workspace.display()
            ),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        }
    }
}

impl SessionRecord {
    /// Sets what the session's options and its sandbox decide, whatever the config says.
    pub fn apply(&self, config: &mut Config) {
        config.state = Some(Text::literal(self.state.to_string_lossy()));
        config.allow_writes |= self.allow_writes;
        if self.log_only {
            config.mode = Mode::LogOnly;
        }
        // Sessions run side by side, so none takes a fixed port.
        config.admin =
            Admin { listen: Some(Text::literal("127.0.0.1:0")), url: None, tls: None, ..config.admin.clone() };
        (config.url, config.tls) = (None, None);
    }

    pub fn has_built_in_rules(&self) -> bool {
        built_in_config(&self.workspace).and_then(|file| Ok(file.canonicalize()?)).is_ok_and(|file| file == self.config)
    }

    pub fn publish(&self) -> anyhow::Result<()> {
        super::replace_file(&folder_of(&self.workspace)?.join(RECORD_FILE), &serde_json::to_string(self)?)
    }

    pub fn is_running(&self) -> bool {
        let lock = folder_of(&self.workspace).ok().and_then(|folder| File::open(folder.join(LOCK_FILE)).ok());
        lock.is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The newest first.
    pub fn all() -> Vec<Self> {
        let folders = all_folders().ok().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let texts = folders.filter_map(|folder| std::fs::read(folder.path().join(RECORD_FILE)).ok());
        let mut records: Vec<Self> = texts.filter_map(|text| serde_json::from_slice(&text).ok()).collect();
        records.sort_by_key(|record| std::cmp::Reverse(record.started));
        records
    }
}

impl Options {
    /// Takes the rules and state of a session of `toolgate run`, if the options and the working folder point to one.
    pub(super) fn find_session(&mut self) -> anyhow::Result<()> {
        let Some(session) = self.session_meant()? else { return Ok(()) };
        if self.config.is_none() && self.config_file().canonicalize().is_ok_and(|found| found != session.config) {
            let workspace = session.workspace.to_string_lossy();
            eprintln!(
                "note: this is about the session in {}. For ./toolgate.yaml, name it with `--config`",
                visible(&workspace)
            );
        }
        self.config = Some(session.config.clone());
        self.state = Some(session.state.clone());
        self.session = Some(session);
        Ok(())
    }

    fn session_meant(&self) -> anyhow::Result<Option<SessionRecord>> {
        let is_same = |named: &Option<PathBuf>, used: &Path| {
            named.as_ref().is_none_or(|named| named.canonicalize().ok() == used.canonicalize().ok())
        };
        let mut sessions = SessionRecord::all();
        sessions.retain(|session| is_same(&self.config, &session.config) && is_same(&self.state, &session.state));
        if sessions.is_empty() || self.state.is_some() {
            return Ok(sessions.into_iter().next());
        }
        let own_state = Config::locating(&self.config_file()).ok().and_then(|config| config.state_dir().ok());
        let is_served = own_state.as_deref().is_some_and(is_in_use);
        let here = std::env::current_dir().and_then(|here| here.canonicalize()).unwrap_or_default();
        // The agent can write a `toolgate.yaml` anywhere in its workspace, so one that is merely found there yields.
        let around = sessions.iter().filter(|session| here.starts_with(&session.workspace));
        if let Some(session) = around.max_by_key(|session| session.workspace.as_os_str().len()) {
            let is_its_own = own_state.as_ref() == Some(&session.state);
            return Ok((session.is_running() || is_its_own || !is_served).then(|| session.clone()));
        }
        if is_served || (self.config.is_none() && self.config_file().exists()) {
            return Ok(None);
        }
        let running: Vec<_> = sessions.iter().filter(|session| session.is_running()).collect();
        let names: Vec<_> = running.iter().map(|session| session.workspace.display().to_string()).collect();
        ensure!(running.len() < 2, "several sessions are running, so go to one's workspace: {}", names.join(", "));
        let last = sessions.first().filter(|_| !own_state.is_some_and(|state| state.exists()));
        Ok(running.first().copied().or(last).cloned())
    }
}
