//! The workspace of each session of a hook. The first one that a session reports stays, so `cd` does not move it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolgate_core::call::Caller;
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_core::paths::{BaseFolder, path};
use toolgate_store::{Entry, Note, NoteSpace, NoteTable, StateChange, Unavailable};

use super::Gate;

/// A row's key is a digest of the caller, and then one of the session.
const ROWS: &str = "workspace";
/// How many sessions of one caller the store keeps. The oldest makes room for a new one.
const MAX_SESSIONS: usize = 1000;
const CACHE: NoteSpace = NoteSpace { name: ROWS, max_per_owner: MAX_SESSIONS, max_weight: 8192 };
const CACHE_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// The `folders` in a hook's request.
#[derive(Deserialize)]
pub(crate) struct ReportedFolders {
    workspace: Option<String>,
    real_workspace: Option<String>,
    /// Whether `workspace` is the harness's project folder, and not just its present `cwd`.
    #[serde(default)]
    is_project: bool,
    home: Option<String>,
    real_home: Option<String>,
}

/// The workspaces of recent sessions.
pub(super) struct HookWorkspaces(Mutex<NoteTable<SessionWorkspace>>);

#[derive(Clone, Serialize, Deserialize)]
struct SessionWorkspace {
    path: String,
    /// Fixed too, or an agent could put a link to any folder in the workspace's place.
    real: String,
    since: Timestamp,
    #[serde(skip)]
    is_stored: bool,
}

impl Default for HookWorkspaces {
    fn default() -> Self {
        Self(Mutex::new(NoteTable::new(CACHE)))
    }
}

impl Gate {
    /// Gives the caller the folders of its hook's session, where it has none of its own.
    pub(crate) async fn add_hook_folders(&self, caller: &mut Arc<Caller>, session: &str, reported: ReportedFolders) {
        let normal = |folder: Option<String>| path::absolute(&folder?, None).ok();
        let mut folders =
            Caller { home: normal(reported.home), real_home: normal(reported.real_home), ..Caller::default() };
        if let Some(path) = normal(reported.workspace).filter(|_| caller.workspace.is_none()) {
            let key = digest::of_parts([session, if reported.is_project { path.as_str() } else { "" }]);
            let real = normal(reported.real_workspace).unwrap_or_else(|| path.clone());
            let present = SessionWorkspace { path, real, since: Timestamp::now(), is_stored: false };
            // Without the store, the first workspace cannot be told, so it stays unknown.
            if let Ok(first) = self.first_workspace(caller, &hex::encode(key), present).await {
                (folders.workspace, folders.real_workspace) = (Some(first.path), Some(first.real));
            }
        }
        Arc::make_mut(caller).adopt_folders(&folders);
    }

    async fn first_workspace(
        &self,
        caller: &Caller,
        session: &str,
        present: SessionWorkspace,
    ) -> Result<SessionWorkspace, Unavailable> {
        let owner = digest::hex(caller.principal().as_str());
        let key = format!("{owner}\n{session}");
        let cached = self.hook_workspaces.0.lock().renew(&key, CACHE_LIFETIME, Instant::now());
        // While no policy depends on it, the workspace is only recorded, and is not worth a wait for the disk.
        let must_store = self.rulebook().depends_on(BaseFolder::Workspace);
        let first = match cached {
            Some(cached) if cached.is_stored || !must_store => return Ok(cached),
            _ if must_store => Box::pin(self.stored_workspace(&owner, &key, cached.unwrap_or(present))).await?,
            _ => present,
        };
        let mut cache = self.hook_workspaces.0.lock();
        cache.take(&key, Instant::now());
        cache.put(Note::of_caller(caller, vec![key], first.clone(), CACHE_LIFETIME), Instant::now());
        Ok(first)
    }

    /// The workspace that the store has for a session. If it has none, `present` is stored.
    async fn stored_workspace(
        &self,
        owner: &str,
        key: &str,
        present: SessionWorkspace,
    ) -> Result<SessionWorkspace, Unavailable> {
        let rows = self.store.state(ROWS, owner).await?.into_iter();
        let mut sessions: Vec<(String, SessionWorkspace)> =
            rows.filter_map(|(key, value)| Some((key, value.decode().ok()?))).collect();
        if let Some((_, stored)) = sessions.iter().find(|(other, _)| other == key) {
            return Ok(SessionWorkspace { is_stored: true, ..stored.clone() });
        }
        sessions.sort_by_key(|(_, workspace)| std::cmp::Reverse(workspace.since));
        let oldest = sessions.into_iter().skip(MAX_SESSIONS - 1);
        let mut state: Vec<_> = oldest.map(|(key, _)| StateChange::Delete { space: ROWS, key }).collect();
        state.push(StateChange::Put { space: ROWS, key: key.to_owned(), value: Raw::of(&present) });
        self.store.reserve().await?.write(Entry { state, durable: true, ..Entry::default() }).on_disk().await?;
        Ok(SessionWorkspace { is_stored: true, ..present })
    }
}
