//! Reloads the config, policies, entities and pins when they change on disk.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;
use toolgate_core::config::{Admin, Config, Journal};
use toolgate_core::policy::Sources;
use toolgate_gateway::pipeline::Gate;
use toolgate_gateway::telemetry;

use super::open_files::{WriteWatcher, open_for_writing};

/// Polling sees a rename, a swapped link and a network file system alike.
const POLL: Duration = Duration::from_millis(250);
/// How long a file may stay open for writing before the start fails, or the reload counts as refused.
const WRITE_TIME: Duration = Duration::from_secs(10);

/// Polls the project's files, and reloads the gateway when they change.
pub struct ConfigWatcher {
    config_file: PathBuf,
    read_project: Arc<ReadProject>,
    hangup: Signal,
    writes: Arc<Mutex<WriteWatcher>>,
    /// The files as they were when they were last read.
    tried: FileVersions,
}

/// Reads the files, and applies what the command line says on top of them.
type ReadProject = dyn Fn() -> anyhow::Result<(Config, Sources)> + Send + Sync;

/// A fingerprint of each watched file's metadata, which changes whenever the file does.
type FileVersions = BTreeMap<PathBuf, Option<(u64, u64, SystemTime, i64)>>;

/// The result of one attempt to read the project's files.
enum ReadOutcome {
    Whole(Box<anyhow::Result<(Config, Sources)>>),
    /// A file changed meanwhile.
    Overtaken,
    StillOpen(PathBuf),
}

impl ConfigWatcher {
    pub fn new(
        config_file: PathBuf,
        read_project: impl Fn() -> anyhow::Result<(Config, Sources)> + Send + Sync + 'static,
    ) -> std::io::Result<Self> {
        let (read_project, hangup) = (Arc::new(read_project), signal(SignalKind::hangup())?);
        Ok(Self { config_file, read_project, hangup, writes: Arc::default(), tried: FileVersions::new() })
    }

    /// Reads the files for the start, once nobody is writing them.
    pub async fn first_reading(&mut self) -> anyhow::Result<(Config, Sources)> {
        let started = Instant::now();
        // Which other files there are is known once the config has been read.
        let mut watched = Arc::new(Config::default());
        loop {
            let seen = self.versions(&watched).await?.0;
            match self.read(&mut watched, &seen).await? {
                ReadOutcome::Whole(read) => return *read,
                ReadOutcome::StillOpen(file) if started.elapsed() > WRITE_TIME => return Err(still_open(&file)),
                ReadOutcome::StillOpen(_) => tokio::time::sleep(POLL).await,
                ReadOutcome::Overtaken => {}
            }
        }
    }

    /// Reloads once the files have changed, stood still for one poll, and been closed. Then it calls `reloaded`.
    pub async fn follow(mut self, gate: &Arc<Gate>, reloaded: impl Fn()) -> anyhow::Result<()> {
        let mut watched = gate.config();
        if watched.file.is_none() {
            // With nothing to reload, a closed terminal ends the gateway.
            self.hangup.recv().await;
            anyhow::bail!("the terminal was closed");
        }
        let mut seen = self.tried.clone();
        let mut is_asked = false;
        // Since when a file is open for writing, and whether that was reported.
        let mut open: Option<(Instant, bool)> = None;
        loop {
            is_asked |= tokio::time::timeout(POLL, self.hangup.recv()).await.is_ok();
            let before = std::mem::replace(&mut seen, self.versions(&watched).await?.0);
            if !is_asked && (before != seen || (self.tried == seen && open.is_none())) {
                continue;
            }
            match self.read(&mut watched, &seen).await? {
                ReadOutcome::Overtaken => {}
                ReadOutcome::StillOpen(file) => {
                    let (since, is_reported) = open.get_or_insert((Instant::now(), false));
                    if since.elapsed() > WRITE_TIME && !std::mem::replace(is_reported, true) {
                        refuse(gate, &still_open(&file));
                    }
                }
                ReadOutcome::Whole(read) => {
                    is_asked = false;
                    open = None;
                    match async { apply(gate, (*read)?).await }.await {
                        Ok(false) if gate.refused_reload().is_none() => {}
                        Ok(_) => {
                            gate.record_reload();
                            tracing::info!("reloaded: the rulebook is {}", gate.rulebook().digest());
                            reloaded();
                        }
                        Err(error) => refuse(gate, &error),
                    }
                }
            }
        }
    }

    /// Reads the files, if they stay as `seen`. `watched` becomes the config that was read, even if the gateway refuses
    /// it, since it may name other folders in which the fault will be mended.
    async fn read(&mut self, watched: &mut Arc<Config>, seen: &FileVersions) -> anyhow::Result<ReadOutcome> {
        // A file that was closed before it is read, and is the same afterwards, was read whole.
        let changed: Vec<_> = seen.keys().filter(|file| self.tried.get(*file) != seen.get(*file)).cloned().collect();
        let open = self.versions(watched).await?.1;
        let open = spawn_blocking(move || open.or_else(|| open_for_writing(&changed).cloned())).await?;
        if let Some(file) = open {
            return Ok(ReadOutcome::StillOpen(file));
        }
        let read_project = self.read_project.clone();
        let read = spawn_blocking(move || read_project()).await?;
        if let Ok((config, _)) = &read {
            *watched = Arc::new(config.clone());
        }
        if self.versions(watched).await?.0 != *seen {
            return Ok(ReadOutcome::Overtaken);
        }
        self.tried = seen.clone();
        Ok(ReadOutcome::Whole(Box::new(read)))
    }

    /// The files that this config names, and one of them that was seen being written and not yet closed.
    async fn versions(&self, config: &Arc<Config>) -> anyhow::Result<(FileVersions, Option<PathBuf>)> {
        let (config, writes) = (config.clone(), self.writes.clone());
        let config_file = self.config_file.clone();
        let look = move || {
            let files = if config.file.is_some() { Sources::files(&config) } else { vec![config_file] };
            let open = writes.lock().being_written(&files);
            (files.into_iter().map(|file| (file.clone(), version_of(&file))).collect(), open)
        };
        Ok(spawn_blocking(look).await?)
    }
}

fn version_of(file: &Path) -> Option<(u64, u64, SystemTime, i64)> {
    let facts = file.metadata().ok()?;
    Some((facts.ino(), facts.len(), facts.modified().ok()?, facts.ctime_nsec()))
}

fn still_open(file: &Path) -> anyhow::Error {
    anyhow!("{} is still open for writing, so it may be incomplete", file.display())
}

fn refuse(gate: &Gate, error: &anyhow::Error) {
    gate.record_refused_reload(error);
    tracing::error!("not reloaded, so the last good rules stay: {error:#}");
}

async fn apply(gate: &Arc<Gate>, (read, sources): (Config, Sources)) -> anyhow::Result<bool> {
    let running = gate.config();
    let config = Config {
        listen: running.listen.clone(),
        tls: running.tls.clone(),
        // Who may sign in is held against the config at each request.
        admin: Admin { oidc: read.admin.oidc.clone(), ..running.admin.clone() },
        state: running.state.clone(),
        store: running.store.clone(),
        journal: Journal { record_result: read.journal.record_result, ..running.journal.clone() },
        ..read.clone()
    };
    if config != read {
        tracing::warn!(
            "`listen`, `tls`, `admin` (but for its `oidc`), `state`, `store` and `journal` change only with a restart"
        );
    }
    let changed = gate.reload(config, sources).await?;
    telemetry::configure(&gate.config());
    Ok(changed)
}
