//! The folders that a hook always reports, and that a call written by hand may leave out.

use std::path::{Path, PathBuf};

use toolgate_core::call::Caller;
use toolgate_core::config::{Config, is_built_in};
use toolgate_core::json::Json;
use toolgate_core::paths::BaseFolder;
use toolgate_core::policy::Rulebook;

use super::run::split_action;
use super::{Case, Step};

/// What a case gives for a workspace or a home that the gateway is not told.
pub const UNKNOWN_FOLDER: &str = "unknown";

impl Case {
    /// Gives a caller the case's workspace, home, confinement and grants.
    pub(super) fn place(&self, config: &Config, mut caller: Caller) -> Caller {
        config.apply_grants(&mut caller, self.granted_groups());
        let known = |folder: Option<String>| folder.filter(|folder| folder != UNKNOWN_FOLDER);
        Caller {
            workspace: known(self.workspace_or(config, &config.base)),
            home: known(self.home_or_own(config)),
            confined: self.confined.unwrap_or(false),
            ..caller
        }
    }

    /// Writes out the folders that the rules depend on, so that the case means the same on any machine.
    pub fn fix_folders(&mut self, rulebook: &Rulebook, cwd: &Path) {
        if rulebook.depends_on(BaseFolder::Workspace) {
            self.workspace = self.workspace_or(rulebook.config(), cwd);
        }
        if rulebook.depends_on(BaseFolder::Home) {
            self.home = self.home_or_own(rulebook.config());
        }
    }

    /// Takes a recorded caller's confinement, and those of its folders that the rules depend on.
    pub(crate) fn with_folders_of(self, caller: &Caller, rulebook: &Rulebook) -> Self {
        let folder = |base, folder: &Option<String>| {
            rulebook.depends_on(base).then(|| folder.as_deref().unwrap_or(UNKNOWN_FOLDER).to_owned())
        };
        Self {
            workspace: folder(BaseFolder::Workspace, &caller.workspace),
            home: folder(BaseFolder::Home, &caller.home),
            confined: caller.confined.then_some(true),
            ..self
        }
    }

    fn workspace_or(&self, config: &Config, cwd: &Path) -> Option<String> {
        self.workspace.as_deref().or_else(|| self.first_reported(config, "cwd")).or(cwd.to_str()).map(str::to_owned)
    }

    fn home_or_own(&self, config: &Config) -> Option<String> {
        let given = self.home.as_deref().or_else(|| self.first_reported(config, "home")).map(str::to_owned);
        given.or_else(|| std::env::home_dir()?.into_os_string().into_string().ok())
    }

    /// A folder in the arguments of the first step, if a hook would have put it there.
    fn first_reported(&self, config: &Config, name: &str) -> Option<&str> {
        let first = self.steps.first()?;
        let is_built_in = config.servers.get(split_action(first.call.as_str()).0)?.builtin;
        first.arguments.as_ref()?.json.get(name)?.as_str().filter(|folder| is_built_in && folder.starts_with('/'))
    }
}

impl Step {
    /// Gives a call of a built-in tool the `cwd` and `home` that it needs and lacks, and says what was assumed.
    /// The case's own workspace and home come before `cwd` and the user's.
    pub fn assume_folders(&mut self, config: &Config, case: &Case, cwd: &Path) -> Vec<String> {
        let (server, _, tool) = split_action(self.call.as_str());
        let server = config.servers.get(server).filter(|server| server.builtin && is_built_in(tool));
        let (Some(server), Some(arguments)) = (server, &mut self.arguments) else { return Vec::new() };
        let paths = ["paths", "reads", "deletes"].into_iter().filter_map(|list| arguments.json.get(list));
        let mut paths = paths.flat_map(Json::items).filter_map(Json::as_str);
        let is_command = tool == "shell" && arguments.json.get("program").is_none();
        let needs_cwd = server.root.is_none() && (is_command || paths.any(|path| !path.starts_with('/')));
        let given = |folder: &Option<String>| folder.as_ref().map(PathBuf::from).filter(|folder| folder.is_absolute());
        let cwd = given(&case.workspace).unwrap_or_else(|| cwd.to_owned());
        let home = given(&case.home).or_else(std::env::home_dir).filter(|home| is_command && home.is_absolute());
        let Json::Object(members) = &mut arguments.json else { return Vec::new() };
        let mut notes = Vec::new();
        for (name, what, folder) in
            [("cwd", "working", needs_cwd.then_some(cwd.as_path())), ("home", "home", home.as_deref())]
        {
            if let Some(folder) = folder.and_then(Path::to_str)
                && !members.iter().any(|(key, _)| key == name)
            {
                members.push((name.to_owned(), Json::String(folder.to_owned())));
                notes.push(format!("The call gives no `{name}`, so its {what} folder is assumed to be {folder}."));
            }
        }
        notes
    }
}
