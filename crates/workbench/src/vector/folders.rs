//! The folders that a hook always reports, and that a call written by hand may leave out.

use std::path::Path;

use toolgate_core::config::{Config, is_built_in};
use toolgate_core::json::Json;

use super::Step;
use super::run::split_action;

impl Step {
    /// Gives a call of a built-in tool the `cwd` and `home` that it needs and lacks, and says what was assumed.
    pub fn assume_folders(&mut self, config: &Config, cwd: &Path) -> Vec<String> {
        let (server, _, tool) = split_action(self.call.as_str());
        let server = config.servers.get(server).filter(|server| server.builtin && is_built_in(tool));
        let (Some(server), Some(arguments)) = (server, &mut self.arguments) else { return Vec::new() };
        let paths = ["paths", "reads", "deletes"].into_iter().filter_map(|list| arguments.json.get(list));
        let mut paths = paths.flat_map(Json::items).filter_map(Json::as_str);
        let is_command = tool == "shell" && arguments.json.get("program").is_none();
        let needs_cwd = server.root.is_none() && (is_command || paths.any(|path| !path.starts_with('/')));
        let home = std::env::home_dir().filter(|home| is_command && home.is_absolute());
        let Json::Object(members) = &mut arguments.json else { return Vec::new() };
        let mut notes = Vec::new();
        for (name, what, folder) in [("cwd", "working", needs_cwd.then_some(cwd)), ("home", "home", home.as_deref())] {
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
