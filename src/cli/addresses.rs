//! `addresses.json`, by which people and commands find the gateway that runs on a state folder.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use toolgate_core::config::{Config, state_home};
use toolgate_gateway::http_client::ClientOptions;
use toolgate_gateway::identity::project::ProjectId;
use toolgate_gateway::identity::tls::{self, ListenerKind};

use super::Options;
use super::workspace::SessionRecord;

const FILE: &str = "addresses.json";

/// The contents of `addresses.json`: the URLs of a running gateway's listeners, and its project.
#[derive(Serialize, Deserialize)]
pub struct Addresses {
    /// A session of `toolgate run` has none: only its sandbox reaches it.
    pub listen: Option<String>,
    pub admin: String,
    #[serde(default)]
    pub project: ProjectId,
}

impl Addresses {
    pub fn publish(&self, state: &Path) -> anyhow::Result<()> {
        super::replace_file(&state.join(FILE), &serde_json::to_string(self)?)
    }

    pub fn read(state: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read(state.join(FILE))
            .with_context(|| format!("no gateway has left its address in {}", state.display()))?;
        serde_json::from_slice(&text).with_context(|| format!("{FILE} is damaged"))
    }

    /// The listeners of this user's running gateways and sessions, as far as their state folders can be found.
    pub fn of_all_running(config: &Config) -> Vec<SocketAddr> {
        let entries = state_home().ok().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let of_sessions = SessionRecord::all().into_iter().map(|session| session.state);
        let folders = entries.map(|entry| entry.path()).chain(of_sessions).chain(config.state_dir());
        let running = folders.filter(|state| toolgate_store::is_in_use(state)).flat_map(|state| Self::read(&state));
        let urls = running.flat_map(|published| published.listen.into_iter().chain([published.admin]));
        urls.filter_map(|url| url.split_once("://")?.1.parse().ok()).collect()
    }
}

/// A listener on every interface is reached through loopback.
pub fn reachable(url: &str) -> String {
    url.replacen("//0.0.0.0:", "//127.0.0.1:", 1).replacen("//[::]:", "//[::1]:", 1)
}

/// The project whose gateway alone may answer an agent's client. `has_config` says whether the config is from a file.
pub fn project(options: &Options, config: &Config, has_config: bool) -> ProjectId {
    // `--state` alone names a gateway, whichever config lies in the working folder.
    let names_config = has_config && (options.config.is_some() || options.state.is_none());
    let state = config.state_dir().ok().filter(|_| has_config || options.state.is_some());
    ProjectId::new(config.file.as_deref().filter(|_| names_config), state.as_deref())
}

/// A client that talks to one listener of that gateway, and to nothing between or beyond.
pub fn client(state: &Path, side: ListenerKind, timeout: Duration) -> anyhow::Result<reqwest::Client> {
    // The gateway that holds the folder's lock may know it by another path, as in a container.
    let holder = toolgate_store::is_in_use(state).then(|| Addresses::read(state).ok()).flatten();
    let project = holder.map_or_else(|| ProjectId::new(None, Some(state)), |published| published.project);
    let roots = tls::trust_own_gateway(state, side)?;
    ClientOptions { roots, headers: project.headers(), timeout: Some(timeout), ..ClientOptions::default() }.build()
}
