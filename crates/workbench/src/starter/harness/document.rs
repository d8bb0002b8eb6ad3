//! Reads a harness's config file, and finds which harness it belongs to and where its servers are listed.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toolgate_core::config::FileError;
use toolgate_core::config::yaml::read_text;

use super::{BaseFolders, Harness, SkippedServer};

const NESTINGS: [&[&str]; 6] = [
    &["mcpServers"],
    &["mcp_servers"],
    &["servers"],
    // VS Code's settings, workspace file and dev container.
    &["mcp", "servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
];

const NO_SERVERS: &str = "it has none of `mcpServers`, `servers` and `mcp_servers`, and no server at its top level";

/// A harness's config file, parsed as far as its servers' settings.
pub(crate) struct HarnessConfig {
    pub harness: Harness,
    /// The folder that the harness would start the servers in.
    pub workspace: PathBuf,
    /// The folder of the plugin or extension, if the file belongs to one.
    pub plugin_root: PathBuf,
    pub nesting: &'static [&'static str],
    pub servers: Map<String, Value>,
    /// Servers that are switched off somewhere other than in their own entry.
    pub disabled: Vec<String>,
    /// Servers of other projects in the same file.
    pub elsewhere: Vec<SkippedServer>,
}

impl HarnessConfig {
    pub(crate) fn read(file: &Path, harness: Option<Harness>, places: &BaseFolders<'_>) -> Result<Self, FileError> {
        let text = read_text(file)?;
        let is_toml = match (harness, file.extension().and_then(|extension| extension.to_str())) {
            (Some(harness), _) => harness == Harness::Codex,
            (None, Some("json" | "jsonc")) => false,
            (None, extension) => extension == Some("toml") || text.contains("[mcp_servers"),
        };
        let root = if is_toml { parse_toml(&text, file) } else { parse_json(&text, file) }?;
        let file = places.here.join(file);
        let at = |keys: &[&str]| keys.iter().try_fold(&root, |value, key| value.get(key));
        // A plugin's `.mcp.json` has its servers at the top level, where one may well be named `servers`.
        let is_flat = root.as_object().is_some_and(|members| members.values().any(is_server));
        let nesting = NESTINGS.into_iter().find(|keys| at(keys).is_some_and(|found| !is_server(found)));
        let nesting = nesting.or((is_flat && root.get("projects").is_none_or(is_server)).then_some(&[]));
        let harness = harness.unwrap_or_else(|| recognise(&file, &text, is_toml, nesting));
        let servers = match nesting.and_then(|keys| Some((keys, at(keys)?))) {
            Some(([], Value::Object(members))) => {
                members.clone().into_iter().filter(|(_, settings)| settings.is_object()).collect()
            }
            Some((_, Value::Object(servers))) => servers.clone(),
            Some((_, Value::String(_))) if file.ends_with("plugin.json") => {
                return Err(FileError::new(&file, "`mcpServers` names another file: give that one to `--from`"));
            }
            Some((keys, _)) => {
                return Err(FileError::new(&file, format!("`{}` must map names to servers", keys.join("."))));
            }
            None if root.get("projects").is_some() => Map::new(),
            None => return Err(FileError::new(&file, NO_SERVERS)),
        };
        let mut document = Self {
            harness,
            workspace: workspace_of(&file, places),
            plugin_root: plugin_root_of(&file),
            nesting: nesting.unwrap_or(harness.nesting()),
            servers,
            disabled: Vec::new(),
            elsewhere: Vec::new(),
        };
        match harness {
            Harness::ClaudeCode => document.apply_claude_settings(&root, places)?,
            Harness::Gemini => document.apply_gemini_settings(&root, places)?,
            _ => {}
        }
        Ok(document)
    }

    /// `~/.claude.json` keeps each project's own servers under its path, and they win over the user's.
    fn apply_claude_settings(&mut self, root: &Value, places: &BaseFolders<'_>) -> Result<(), FileError> {
        let Some(projects) = root.get("projects").filter(|found| !is_server(found)).and_then(Value::as_object) else {
            for name in [".claude/settings.json", ".claude/settings.local.json"] {
                self.disabled.extend(names(read_if_there(&self.workspace.join(name))?.get("disabledMcpjsonServers")));
            }
            return Ok(());
        };
        let folders = places.here.ancestors().filter(|folder| *folder == places.here || Some(*folder) != places.home);
        let ours = folders.filter_map(Path::to_str).find(|folder| projects.contains_key(*folder));
        for (folder, project) in projects {
            let servers = project.get("mcpServers").and_then(Value::as_object).cloned().unwrap_or_default();
            if Some(folder.as_str()) == ours {
                self.servers.extend(servers);
                self.disabled.extend(names(project.get("disabledMcpServers")));
                self.workspace = folder.into();
            } else {
                let reason = format!("it belongs to the project {folder}: run `toolgate init` there to import it");
                let skipped = servers.into_iter().map(|(name, _)| SkippedServer { name, reason: reason.clone() });
                self.elsewhere.extend(skipped);
            }
        }
        Ok(())
    }

    fn apply_gemini_settings(&mut self, root: &Value, places: &BaseFolders<'_>) -> Result<(), FileError> {
        let switches = places.home.map(|home| read_if_there(&home.join(".gemini/mcp-server-enablement.json")));
        let switches = switches.transpose()?.unwrap_or_default();
        let allowed = names(root.pointer("/mcp/allowed").or(root.get("allowMCPServers")));
        let is_off = |name: &&String| {
            let switch = switches.get(name.to_lowercase()).and_then(|switch| switch.get("enabled"));
            switch == Some(&Value::Bool(false)) || !(allowed.is_empty() || allowed.contains(name))
        };
        self.disabled = names(root.pointer("/mcp/excluded").or(root.get("excludeMCPServers")));
        self.disabled.extend(self.servers.keys().filter(is_off).cloned());
        Ok(())
    }
}

fn is_server(settings: &Value) -> bool {
    ["command", "url", "httpUrl", "serverUrl"].iter().any(|key| settings.get(key).is_some_and(Value::is_string))
}

fn names(list: Option<&Value>) -> Vec<String> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn read_if_there(file: &Path) -> Result<Value, FileError> {
    if file.exists() { parse_json(&read_text(file)?, file) } else { Ok(Value::Null) }
}

// Neither parser's own rendering is used: it would quote a line, which may hold a secret.
fn parse_json(text: &str, file: &Path) -> Result<Value, FileError> {
    jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default())
        .map_err(|error| FileError::new(file, error.kind()).at(error.line_display(), error.column_display()))
}

fn parse_toml(text: &str, file: &Path) -> Result<Value, FileError> {
    toml::from_str(text)
        .map_err(|error| FileError::new(file, error.message()).spanning(text, error.span().unwrap_or(0..0)))
}

/// By the file's place, and for a copy kept elsewhere by what only one harness would write.
fn recognise(file: &Path, text: &str, is_toml: bool, nesting: Option<&[&str]>) -> Harness {
    let is_in = |folder: &str| file.parent().is_some_and(|parent| parent.ends_with(folder));
    let holds = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
    match file.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        _ if is_toml => Harness::Codex,
        _ if nesting.is_some_and(|keys| keys.ends_with(&["servers"])) => Harness::Vscode,
        _ if is_in(".cursor") => Harness::Cursor,
        _ if is_in(".gemini") => Harness::Gemini,
        ".mcp.json" | ".claude.json" => Harness::ClaudeCode,
        "claude_desktop_config.json" => Harness::ClaudeDesktop,
        "settings.json" | "gemini-extension.json" => Harness::Gemini,
        _ if holds(&["\"httpUrl\"", "\"includeTools\"", "\"excludeTools\""]) => Harness::Gemini,
        _ if holds(&["${env:", "${workspaceFolder", "${userHome}"]) => Harness::Cursor,
        _ => Harness::ClaudeCode,
    }
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default()
}

fn plugin_root_of(file: &Path) -> PathBuf {
    let mut folder = folder_of(file);
    if folder.ends_with(".claude-plugin") {
        folder.pop();
    }
    folder
}

fn workspace_of(file: &Path, places: &BaseFolders<'_>) -> PathBuf {
    let folder = folder_of(file);
    let workspace = match folder.file_name().and_then(|name| name.to_str()) {
        // A plugin's servers run in the user's project, and not in the plugin.
        _ if folder.join(".claude-plugin/plugin.json").exists() => None,
        _ if file.ends_with(".mcp.json") || file.extension().is_some_and(|kind| kind == "code-workspace") => {
            Some(&*folder)
        }
        Some(".cursor" | ".vscode" | ".gemini" | ".codex" | ".devcontainer") => {
            folder.parent().filter(|parent| Some(*parent) != places.home)
        }
        _ => None,
    };
    workspace.unwrap_or(places.here).to_owned()
}
