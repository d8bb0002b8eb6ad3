//! Where a store is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use toolgate_core::config::Config;

use super::postgres::Server;

/// A state folder, and the PostgreSQL server that holds the store if the folder does not.
#[derive(Clone)]
pub struct StoreLocation {
    pub folder: PathBuf,
    pub(super) server: Option<Arc<Server>>,
}

impl StoreLocation {
    pub fn of(config: &Config) -> anyhow::Result<Self> {
        let server = config.store.as_ref().map(|url| Server::parse(&url.resolve()?, &config.base).map(Arc::new));
        Ok(Self { folder: config.state_dir()?, server: server.transpose().context("cannot use `store`")? })
    }

    /// Whether the folder holds a SQLite journal, in use or not.
    pub fn has_file(&self) -> bool {
        self.folder.join(super::sqlite::FILE).exists()
    }

    /// Whether there may be a store to read.
    pub fn may_exist(&self) -> bool {
        self.server.is_some() || self.has_file()
    }

    pub fn shared(folder: &Path, url: &str) -> anyhow::Result<Self> {
        Ok(Self { folder: folder.to_owned(), server: Some(Server::parse(url, folder)?.into()) })
    }
}

impl From<&StoreLocation> for StoreLocation {
    fn from(location: &StoreLocation) -> Self {
        location.clone()
    }
}

impl From<&Path> for StoreLocation {
    fn from(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), server: None }
    }
}

impl From<&PathBuf> for StoreLocation {
    fn from(folder: &PathBuf) -> Self {
        folder.as_path().into()
    }
}
