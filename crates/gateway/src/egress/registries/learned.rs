//! The URLs that registries have pointed to: single ones for this session, and download hosts for later ones too.
//!
//! A tool that has an index in its own cache goes straight to the download host, so that host must be remembered.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolgate_core::digest;
use url::{Origin, Position, Url};

use super::prefix::{Registry, UrlPrefix};
use super::{ask, simple_index};

const CACHE_FILE: &str = "registry-downloads.json";
const MAX_EXACT_URLS: usize = 100_000;
const MAX_PREFIXES: usize = 256;
const MAX_INDEX_HOSTS: usize = 64;
/// How many projects must have all their files on another host before all of it counts as the index's own.
const PROJECTS_FOR_A_HOST: usize = 3;

#[derive(Default)]
pub(super) struct LearnedUrls {
    /// By the digest of the URL. The oldest is forgotten first.
    exact: HashMap<[u8; 32], ExactUrl>,
    order: VecDeque<[u8; 32]>,
    prefixes: Vec<DownloadPrefix>,
    /// By the host that served the pages.
    file_hosts: HashMap<Origin, FileHost>,
    file: Option<PathBuf>,
}

pub(super) struct ExactUrl {
    /// Absent for a redirect that is not a registry's.
    pub registry: Option<Arc<Registry>>,
    pub is_redirect: bool,
    pub is_index_page: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct DownloadPrefix {
    registry: UrlPrefix,
    files: UrlPrefix,
}

/// The one host on which an index keeps its files, and the projects that have shown it.
struct FileHost {
    origin: Origin,
    projects: BTreeSet<String>,
}

impl LearnedUrls {
    pub(super) fn load(cache_folder: &Path) -> Self {
        let file = cache_folder.join(CACHE_FILE);
        let prefixes = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { prefixes: prefixes.unwrap_or_default(), file: Some(file), ..Self::default() }
    }

    /// A file's metadata is at its URL with `.metadata` added.
    pub(super) fn exact(&self, url: &Url) -> Option<&ExactUrl> {
        let text = text_of(url);
        let of_file = || self.exact.get(&digest::bytes(text.strip_suffix(".metadata")?)).filter(|it| !it.is_redirect);
        self.exact.get(&digest::bytes(&text)).or_else(of_file)
    }

    pub(super) fn has_prefix(&self, registry: &Registry, url: &Url) -> bool {
        self.prefixes.iter().any(|known| known.registry == registry.prefix && known.files.covers(url))
    }

    pub(super) fn add_redirect(&mut self, to: &Url, registry: Option<Arc<Registry>>, is_index_page: bool) {
        if registry.is_some() || self.exact(to).is_none() {
            self.add_exact(to, ExactUrl { registry, is_redirect: true, is_index_page });
        }
    }

    pub(super) fn add_prefix(&mut self, registry: &Registry, files: UrlPrefix) {
        let learned = DownloadPrefix { registry: registry.prefix.clone(), files };
        if self.prefixes.contains(&learned) {
            return;
        }
        self.prefixes.push(learned);
        self.prefixes.drain(..self.prefixes.len().saturating_sub(MAX_PREFIXES));
        if let Some(file) = &self.file {
            ask::write_cache(file, &self.prefixes);
        }
    }

    /// An index keeps its files on one host: its own, or the first that a page shows. Any other link is an author's.
    pub(super) fn add_file_links(&mut self, registry: &Arc<Registry>, page: &Url, files: &[Url]) {
        let Some(first) = files.iter().find(|file| file.origin() == page.origin()).or(files.first()) else { return };
        let is_own_host = first.origin() == page.origin();
        let is_one_host = files.iter().all(|file| file.origin() == first.origin());
        let has_room = self.file_hosts.len() < MAX_INDEX_HOSTS || self.file_hosts.contains_key(&page.origin());
        if !has_room || !(is_own_host || is_one_host) {
            return;
        }
        let new_host = || FileHost { origin: first.origin(), projects: BTreeSet::new() };
        let host = self.file_hosts.entry(page.origin()).or_insert_with(new_host);
        if !is_own_host && host.origin != first.origin() {
            return;
        }
        if host.projects.len() < PROJECTS_FOR_A_HOST {
            host.projects.insert(simple_index::project_of(page).to_owned());
        }
        if (is_own_host || host.projects.len() >= PROJECTS_FOR_A_HOST)
            && let Some(prefix) = folder_of_files(page, first)
        {
            self.add_prefix(registry, prefix);
        }
        for file in files.iter().filter(|file| file.origin() == first.origin()) {
            self.add_exact(
                file,
                ExactUrl { registry: Some(registry.clone()), is_redirect: false, is_index_page: false },
            );
        }
    }

    fn add_exact(&mut self, url: &Url, exact: ExactUrl) {
        let key = digest::bytes(text_of(url));
        if self.exact.insert(key, exact).is_none() {
            self.order.push_back(key);
        }
        if self.order.len() > MAX_EXACT_URLS
            && let Some(oldest) = self.order.pop_front()
        {
            self.exact.remove(&oldest);
        }
    }
}

/// Without the login and the fragment, which a request does not have.
fn text_of(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), &url[Position::BeforePath..Position::AfterQuery])
}

/// The file's folders down to the first that the page does not share, as `/mirror/files/` beside `/mirror/simple/`.
fn folder_of_files(page: &Url, file: &Url) -> Option<UrlPrefix> {
    let mut folders: Vec<_> = file.path_segments()?.collect();
    folders.pop();
    let shared = folders.iter().zip(page.path_segments()?).take_while(|(ours, theirs)| **ours == *theirs).count();
    let mut folder = file.clone();
    folder.set_path(&folders.get(..=shared)?.join("/"));
    UrlPrefix::new(&folder)
}
