//! The files that a rulebook is compiled from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::catalog::Pins;
use crate::config::yaml::read_text;
use crate::config::{Config, FileError};

pub const LOCK_FILE: &str = "tools.lock.json";
pub const SCHEMA_FILE: &str = "toolgate.cedarschema";
const ENTITIES_FILE: &str = "entities.json";

/// The files that a rulebook is compiled from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sources {
    pub policies: Vec<SourceFile>,
    pub entities: Vec<SourceFile>,
    /// The user's own `*.cedarschema` files.
    pub schemas: Vec<SourceFile>,
    pub pins: Pins,
    /// Where the above really are, with links resolved. Agents cannot write to these.
    pub locations: Vec<PathBuf>,
}

/// One file of policies, entities or schema, with its text.
#[derive(Debug, Clone, PartialEq)]
pub struct SourceFile {
    /// The path for messages: relative to the working directory, when it is below it.
    pub path: PathBuf,
    /// The path below its folder, which is the same in every checkout.
    pub name: String,
    pub text: String,
}

impl Sources {
    pub fn read(config: &Config) -> Result<Self, FileError> {
        let (policies, schemas) = (config.policies_dir(), config.schemas_dir());
        if config.policies != Config::default().policies && !policies.exists() {
            return Err(FileError::new(&policies, "the policies folder does not exist"));
        }
        let mut sources = Self::default();
        let policy_files = SourceWalk::of(&policies)?;
        let schema_files = SourceWalk::of(&schemas)?;
        for file in &policy_files.files {
            if has_extension(file, "cedar") {
                sources.policies.push(SourceFile::read(file, &policies)?);
            } else if file.ends_with(ENTITIES_FILE) {
                sources.entities.push(SourceFile::read(file, &policies)?);
            }
        }
        for file in &schema_files.files {
            if *file == schemas.join(LOCK_FILE) {
                let lock = SourceFile::read(file, &schemas)?;
                sources.pins = Pins::parse(&lock.text, &lock.path)?;
            } else if has_extension(file, "cedarschema") && !file.ends_with(SCHEMA_FILE) {
                sources.schemas.push(SourceFile::read(file, &schemas)?);
            }
        }
        sources.locations = policy_files.visited.into_iter().chain(schema_files.visited).collect();
        // A rotation may turn a link to another file, which must then be protected in its turn.
        let apis = config.openapi_files().into_iter().chain(config.secret_files());
        sources.locations.extend(apis.flat_map(|file| [file.canonicalize().ok(), Some(file)]).flatten());
        sources.locations.sort();
        Ok(sources)
    }

    /// Every file and folder that loading this folder would pass. A folder comes before what is in it.
    pub fn paths_below(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
        let SourceWalk { files, visited } = SourceWalk::of(folder)?;
        let mut paths: Vec<_> = visited.into_iter().collect();
        paths.sort();
        Ok([paths, files].concat())
    }

    /// The files whose change may change the rules.
    pub fn files(config: &Config) -> Vec<PathBuf> {
        let walks =
            [config.policies_dir(), config.schemas_dir()].into_iter().filter_map(|folder| SourceWalk::of(&folder).ok());
        let named = config.file.clone().into_iter().chain(config.openapi_files()).chain(config.secret_files());
        let is_loaded = |file: &PathBuf| {
            ["cedar", "cedarschema"].iter().any(|extension| has_extension(file, extension))
                || file.ends_with(ENTITIES_FILE)
                || file.ends_with(LOCK_FILE)
        };
        walks.flat_map(|walk| walk.files).filter(is_loaded).chain(named).collect()
    }
}

impl SourceFile {
    pub fn read(file: &Path, folder: &Path) -> Result<Self, FileError> {
        let shown = std::env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok()).unwrap_or(file);
        let name = file.strip_prefix(folder).unwrap_or(file).to_string_lossy().into_owned();
        Ok(Self { path: shown.to_owned(), name, text: read_text(shown)? })
    }

    /// Every file below a folder that has one of these extensions. Links are followed and dot-entries skipped.
    pub fn read_all(folder: &Path, extensions: &[&str]) -> Result<Vec<Self>, FileError> {
        let files = SourceWalk::of(folder)?.files;
        let wanted = files.iter().filter(|file| extensions.iter().any(|extension| has_extension(file, extension)));
        wanted.map(|file| Self::read(file, folder)).collect()
    }
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Lists the files below a folder, following links.
#[derive(Default)]
struct SourceWalk {
    files: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

impl SourceWalk {
    /// A folder that does not exist has no files.
    fn of(folder: &Path) -> Result<Self, FileError> {
        let mut walk = Self::default();
        if folder.symlink_metadata().is_ok() {
            walk.visit(folder)?;
        }
        Ok(walk)
    }

    /// A link that leads nowhere is an error, since it may have stood for a `forbid`.
    fn visit(&mut self, path: &Path) -> Result<(), FileError> {
        let fault = |error| FileError::new(path, error);
        let real = path.canonicalize().map_err(fault)?;
        let is_folder = real.is_dir();
        if !is_folder {
            self.files.push(path.to_owned());
        }
        if self.visited.insert(real) && is_folder {
            let entries = path.read_dir().and_then(|entries| entries.collect::<Result<Vec<_>, _>>()).map_err(fault)?;
            let mut names: Vec<_> = entries.iter().map(std::fs::DirEntry::file_name).collect();
            names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
            names.sort();
            names.iter().try_for_each(|name| self.visit(&path.join(name)))?;
        }
        Ok(())
    }
}
