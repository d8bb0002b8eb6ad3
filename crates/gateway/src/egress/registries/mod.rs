//! The package registries that the user's own npm, pip, cargo and go are set to use: `context.input.registry`.
//!
//! The tools' files and variables are read at the start, which is quick and gives all that the sandbox needs. The tools
//! themselves are slow to start, so they are asked only when a request matches nothing that is known. They add their
//! built-in defaults, and settings from files that only they know.

mod ask;
mod cargo;
mod environment;
mod go;
mod learned;
mod npm;
mod pip;
mod prefix;
mod simple_index;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use environment::UserEnvironment;
use learned::LearnedUrls;
use parking_lot::Mutex;
use prefix::{Registry, RegistryKind};
use tokio::sync::OnceCell;
use toolgate_core::config;
use url::Url;

/// The folder of the generated settings inside the sandbox.
const SETTINGS_FOLDER: &str = "/run/toolgate/registries";

/// The user's package registries, and the URLs that those have since pointed to. Clones share what they learn.
#[derive(Clone, Default)]
pub struct Registries(Arc<RegistryState>);

#[derive(Default)]
struct RegistryState {
    settings: RegistrySettings,
    /// Without it, no tool is asked.
    environment: Option<UserEnvironment>,
    cache_folder: PathBuf,
    asked: OnceCell<Vec<Registry>>,
    learned: Mutex<LearnedUrls>,
}

/// What the tools' files and variables say.
#[derive(Default)]
struct RegistrySettings {
    registries: Vec<Registry>,
    /// The files that were looked for. A change to one makes the tools' cached answers stale.
    sources: Vec<PathBuf>,
    /// Whether npm has a credential and no `registry`, as after `npm login`.
    needs_npm_default: bool,
    secrets: Vec<String>,
    files: Vec<(PathBuf, Vec<u8>)>,
    variables: Vec<(String, String)>,
}

impl Registries {
    /// What npm and cargo have in place of a token inside the sandbox, since they do not try without one.
    pub const PLACEHOLDER: &str = "toolgate-registry-placeholder";
    /// The most of an answer that `learn_from_answer` needs.
    pub const MAX_ANSWER_BYTES: usize = 16 << 20;

    /// Reads the settings of this process's user. The tools are asked now only if a token may be for npm's default.
    pub async fn discover(cache_folder: &Path, workspace: &Path) -> Self {
        let (cache_folder, workspace) = (cache_folder.to_owned(), workspace.to_owned());
        let read = async |defaults: Vec<Registry>| {
            let (cache_folder, workspace) = (cache_folder.clone(), workspace.clone());
            let environment = move || UserEnvironment::new(std::env::vars_os(), &workspace);
            tokio::task::spawn_blocking(move || Self::read(environment(), cache_folder, &defaults)).await
        };
        let registries = read(Vec::new()).await.unwrap_or_default();
        if !registries.0.settings.needs_npm_default {
            return registries;
        }
        let defaults = registries.asked().await.to_vec();
        read(defaults).await.unwrap_or_default()
    }

    fn read(environment: UserEnvironment, cache_folder: PathBuf, defaults: &[Registry]) -> Self {
        let mut settings = RegistrySettings::default();
        npm::read(&environment, defaults, &mut settings);
        pip::read(&environment, &mut settings);
        cargo::read(&environment, &mut settings);
        go::read(&environment, &mut settings);
        let learned = Mutex::new(LearnedUrls::load(&cache_folder));
        let (environment, asked) = (Some(environment), OnceCell::new());
        Self(Arc::new(RegistryState { settings, environment, cache_folder, asked, learned }))
    }

    /// Whether the URL is a registry's. The first one that is not may wait a second while the tools are asked.
    pub async fn contains(&self, url: &Url) -> bool {
        if self.owner(url).is_some() {
            return true;
        }
        self.asked().await;
        self.owner(url).is_some()
    }

    async fn asked(&self) -> &[Registry] {
        let RegistryState { settings, environment: Some(environment), cache_folder, asked, .. } = &*self.0 else {
            return &[];
        };
        asked.get_or_init(|| ask::registries(environment, &settings.sources, cache_folder)).await
    }

    /// Whether the user's settings name this host and port. Such a registry may have a private address.
    pub fn is_configured_host(&self, url: &Url) -> bool {
        self.configured().any(|registry| {
            let own = registry.prefix.url();
            own.host() == url.host() && own.port_or_known_default() == url.port_or_known_default()
        })
    }

    /// The value of `Authorization` that the user's own tool would send with this request.
    /// It replaces the request's own, which holds at most the placeholder.
    pub fn credential_for(&self, url: &Url) -> Option<String> {
        let registry = self.owner(url).filter(|registry| registry.prefix.url().origin() == url.origin())?;
        registry.authorization.clone()
    }

    /// Every form of those credentials, for the redactor and for removing them from answers.
    pub fn secrets(&self) -> &[String] {
        &self.0.settings.secrets
    }

    /// The ports of the registries on this machine's loopback.
    pub fn loopback_ports(&self) -> Vec<u16> {
        let is_loopback = |url: &&Url| url.host().is_some_and(|host| config::is_loopback(&host.to_owned()));
        let urls = self.configured().map(|registry| registry.prefix.url());
        let mut ports: Vec<_> = urls.filter(is_loopback).filter_map(Url::port_or_known_default).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Read-only files for the sandbox: the tools' settings without credentials. Some cover a file that holds one.
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.0.settings.files.clone()
    }

    /// Variables for the sandbox. They replace the user's own of the same names.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.0.settings.variables.clone()
    }

    /// The configured registries, for `--dry-run`.
    pub fn urls(&self) -> Vec<Url> {
        self.configured().map(|registry| registry.prefix.url().clone()).collect()
    }

    /// Notes a redirect in the answer to a read, from any host. Only a registry's own leads to a URL of that registry.
    pub fn learn_redirect(&self, from: &Url, to: &Url) {
        // A query that the agent chose could steer the redirect.
        let is_unsteered = from.query().is_none() || self.was_redirected_to(from);
        let owner = self.owner(from).filter(|_| is_unsteered);
        let is_index_page = owner.as_ref().is_some_and(|registry| self.is_index_page(registry, from));
        self.0.learned.lock().add_redirect(to, owner, is_index_page);
    }

    /// Whether a server has redirected to exactly this URL.
    pub fn was_redirected_to(&self, url: &Url) -> bool {
        self.0.learned.lock().exact(url).is_some_and(|exact| exact.is_redirect)
    }

    /// Whether the answer to a GET of this URL says where a registry's files are, and so goes to `learn_from_answer`.
    pub fn reads_answer(&self, url: &Url) -> bool {
        self.owner(url).is_some_and(|registry| is_cargo_config(&registry, url) || self.is_index_page(&registry, url))
    }

    /// Takes the body of a successful answer, plain or in gzip, before the client has all of it.
    pub fn learn_from_answer(&self, url: &Url, body: &[u8]) {
        let Some(registry) = self.owner(url) else { return };
        if is_cargo_config(&registry, url) {
            for prefix in cargo::prefixes_in_config(&text_of(body)) {
                self.0.learned.lock().add_prefix(&registry, prefix);
            }
        } else if self.is_index_page(&registry, url) {
            let files = simple_index::file_links(url, &text_of(body));
            self.0.learned.lock().add_file_links(&registry, url, &files);
        }
    }

    fn configured(&self) -> impl Iterator<Item = &Registry> {
        self.0.settings.registries.iter().chain(self.0.asked.get().into_iter().flatten())
    }

    /// The registry that the URL belongs to. Of two on one host, the one with the longer prefix wins.
    fn owner(&self, url: &Url) -> Option<Arc<Registry>> {
        let fitting = self.configured().filter(|registry| registry.prefix.covers(url));
        let rank = |registry: &&Registry| (registry.prefix.url().path().len(), registry.authorization.is_some());
        if let Some(registry) = fitting.max_by_key(rank) {
            return Some(Arc::new(registry.clone()));
        }
        let learned = self.0.learned.lock();
        if let Some(registry) = learned.exact(url).and_then(|exact| exact.registry.clone()) {
            return Some(registry);
        }
        self.configured().find(|registry| learned.has_prefix(registry, url)).cloned().map(Arc::new)
    }

    /// Whether it is a project's page in a simple index. Any other file may be one that an author uploaded.
    fn is_index_page(&self, registry: &Registry, url: &Url) -> bool {
        let project = registry.prefix.rest_of(url).and_then(|rest| rest.strip_suffix('/'));
        registry.kind == RegistryKind::SimpleIndex
            && (project.is_some_and(|project| !project.contains('/') && url.query().is_none())
                || self.0.learned.lock().exact(url).is_some_and(|exact| exact.is_index_page))
    }
}

impl RegistrySettings {
    /// The text of one of the user's own settings files.
    fn read(&mut self, environment: &UserEnvironment, file: &Path) -> Option<String> {
        self.sources.push(file.to_owned());
        environment.read(file)
    }

    /// Adds a registry, with the credential in its URL if it has one. Gives the URL without that.
    fn add(&mut self, kind: RegistryKind, url: &str, authorization: Option<String>) -> Option<Url> {
        let mut url = Url::parse(url.trim()).ok()?;
        let login = prefix::take_login(&mut url);
        self.secrets.extend(login.iter().map(|login| login.secret.clone()));
        let authorization = authorization.or(login.map(|login| login.authorization));
        self.secrets.extend(authorization.iter().filter_map(|value| value.split(' ').next_back()).map(str::to_owned));
        self.registries.push(Registry { authorization, ..Registry::new(kind, &url)? });
        Some(url)
    }

    /// Covers a file that holds a credential, since a policy may let the sandbox read its folder.
    fn cover(&mut self, file: &Path, text: &str) {
        self.files.push((file.canonicalize().unwrap_or_else(|_| file.to_owned()), text.as_bytes().to_vec()));
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }
}

fn is_cargo_config(registry: &Registry, url: &Url) -> bool {
    registry.kind == RegistryKind::CargoIndex
        && registry.prefix.rest_of(url) == Some("config.json")
        && url.query().is_none()
}

fn text_of(body: &[u8]) -> String {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return String::from_utf8_lossy(body).into_owned();
    }
    let mut plain = Vec::new();
    // What was read before an error is still a start of the page.
    let _ = flate2::read::GzDecoder::new(body).take(Registries::MAX_ANSWER_BYTES as u64).read_to_end(&mut plain);
    String::from_utf8_lossy(&plain).into_owned()
}
