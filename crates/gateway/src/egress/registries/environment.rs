//! The user's variables, files and programs, without any that the workspace could have supplied.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) struct UserEnvironment {
    variables: BTreeMap<String, String>,
    /// With its links resolved.
    workspace: PathBuf,
}

impl UserEnvironment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>, workspace: &Path) -> Self {
        let texts =
            variables.into_iter().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned());
        Self { variables: texts.collect(), workspace }
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// An empty variable counts as unset, as it does for the tools.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(Path::new(self.get("HOME")?).join(path))
    }

    /// The path that a variable names, or else its default in the home folder.
    pub(crate) fn path_or_in_home(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| self.in_home(default))
    }

    pub(crate) fn read(&self, file: &Path) -> Option<String> {
        let mut text = String::new();
        let opened = std::fs::File::open(self.file_outside(file)?).ok()?;
        opened.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
        Some(text)
    }

    /// The real path of the first such program on `PATH` that is outside the workspace.
    pub(crate) fn program(&self, name: &str) -> Option<PathBuf> {
        std::env::split_paths(self.get("PATH")?).find_map(|folder| self.file_outside(&folder.join(name)))
    }

    /// The real path of a plain file. Neither it nor a folder on the way to it may be in the workspace.
    pub(crate) fn file_outside(&self, file: &Path) -> Option<PathBuf> {
        let real = file.canonicalize().ok().filter(|real| file.is_absolute() && real.is_file())?;
        let is_inside = |path: &Path| path.canonicalize().map_or(true, |real| real.starts_with(&self.workspace));
        (!file.ancestors().any(is_inside)).then_some(real)
    }
}
