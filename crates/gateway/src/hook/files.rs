//! The files that a harness could take a path or a pattern to mean.

use std::path::Path;

use anyhow::Context;
use percent_encoding::percent_decode_str;
use toolgate_core::paths::{glob, path};

use super::Harness;

/// The harness and the folders that a tool's paths are resolved against.
pub(crate) struct PathContext {
    pub harness: Harness,
    pub cwd: Option<String>,
    pub home: Option<String>,
}

impl PathContext {
    /// Harnesses mend the paths that models write, each in its own way. Every reading is judged.
    pub(crate) fn readings(&self, written: &str) -> anyhow::Result<Vec<String>> {
        let mut readings = vec![written.to_owned()];
        let mut also = |read: &dyn Fn(&str) -> Option<String>| {
            let more: Vec<_> = readings.iter().filter_map(|reading| read(reading)).collect();
            readings.extend(more);
        };
        also(&|text| Some(text.trim().to_owned()));
        also(&path::of_file_uri);
        if self.harness == Harness::Gemini {
            also(&|text| Some(text.strip_prefix('@')?.trim_start_matches(['/', '\\']).to_owned()));
            also(&|text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned()));
        }
        for reading in std::mem::take(&mut readings) {
            let Some(rest) = reading.strip_prefix('~') else {
                readings.push(reading);
                continue;
            };
            readings.push(format!("./{reading}"));
            if rest.is_empty() || rest.starts_with('/') {
                readings.push(format!("{}{rest}", self.home.as_ref().context("`~` needs HOME to be set")?));
            }
        }
        readings.sort();
        readings.dedup();
        Ok(readings)
    }

    /// The folders that a search for `pattern` in `folder` can reach.
    pub(crate) fn searched(&self, folder: Option<&str>, pattern: Option<&str>) -> anyhow::Result<Vec<String>> {
        let folders = self.readings(folder.filter(|folder| !folder.is_empty()).unwrap_or("."))?;
        let start = pattern.map_or("", |pattern| glob::folder_of(pattern).unwrap_or("/"));
        if matches!(start, "" | ".") {
            return Ok(folders);
        }
        let starts = self.readings(start)?;
        let joined = |folder: &String, start: &String| {
            if start.starts_with('/') { start.clone() } else { format!("{folder}/{start}") }
        };
        Ok(folders.iter().flat_map(|folder| starts.iter().map(move |start| joined(folder, start))).collect())
    }

    /// The absolute folder in which a command starts.
    pub(crate) fn folder(&self, given: Option<&str>) -> anyhow::Result<Option<String>> {
        let Some(given) = given.filter(|given| !given.is_empty()) else { return Ok(self.cwd.clone()) };
        let is_plain = self.readings(given)? == [given];
        anyhow::ensure!(is_plain, "the working folder can be read in several ways: give its plain path");
        path::absolute(given, self.cwd.as_deref()).map(Some).map_err(anyhow::Error::msg)
    }

    /// The top of the git repository that holds the working folder, or else that folder.
    pub(crate) fn repository(&self) -> anyhow::Result<String> {
        self.nearest(|git| git.is_dir()).or_else(|| self.cwd.clone()).context("the event gives no `cwd`")
    }

    /// Where Claude Code makes the worktree of this name. Without one it chooses a name itself.
    pub(crate) fn new_worktree(&self, name: Option<&str>) -> anyhow::Result<String> {
        let name = name.map(|name| format!("/{}", name.replace('/', "+"))).unwrap_or_default();
        Ok(format!("{}/.claude/worktrees{name}", self.repository()?))
    }

    /// The worktree that the session is in, or else the folder of all that Claude Code has made.
    pub(crate) fn current_worktree(&self) -> anyhow::Result<String> {
        let is_worktree = |path: &&str| Path::new(path).parent().is_some_and(|it| it.ends_with(".claude/worktrees"));
        let own = self.folders().find(is_worktree).map(str::to_owned);
        own.or_else(|| self.nearest(|git| git.is_file())).map_or_else(|| self.new_worktree(None), Ok)
    }

    /// The nearest folder whose `.git` passes the test.
    fn nearest(&self, fits: impl Fn(&Path) -> bool) -> Option<String> {
        self.folders().find(|folder| fits(&Path::new(folder).join(".git"))).map(str::to_owned)
    }

    /// The working folder and those above it.
    fn folders(&self) -> impl Iterator<Item = &str> {
        self.cwd.iter().flat_map(|cwd| Path::new(cwd).ancestors()).filter_map(Path::to_str)
    }

    /// Gemini CLI searches its workspace for a file to edit that is not where the model says.
    pub(crate) fn is_searched_for(&self, written: &str) -> bool {
        self.harness == Harness::Gemini
            && !written.starts_with('/')
            && !self.cwd.as_ref().is_some_and(|cwd| Path::new(cwd).join(written).exists())
    }
}
