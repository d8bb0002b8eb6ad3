//! The MCP configs of agent harnesses: reading one, and writing its replacement.

mod document;
mod entry;
mod paste;
mod secrets;
mod template;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use document::HarnessConfig;
pub use entry::{ImportedServer, ToolFilter};
pub use secrets::RequiredVariable;
use serde::Serialize;
pub(crate) use template::SettingTemplate;
use toolgate_core::config::FileError;
use toolgate_core::redact::Redactor;

/// Each server is started at once to be listed.
const MAX_SERVERS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Harness {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Gemini,
    Codex,
}

/// The servers of one harness's config, in toolgate's terms.
pub struct Import {
    pub harness: Harness,
    pub entries: Vec<ImportedServer>,
    pub skipped: Vec<SkippedServer>,
    /// What the gateway's environment must hold.
    pub variables: Vec<RequiredVariable>,
    /// The keys that lead to the servers in the file.
    nesting: &'static [&'static str],
}

/// A server that was not imported, with the reason.
#[derive(Debug, Serialize)]
pub struct SkippedServer {
    pub name: String,
    pub reason: String,
}

/// The folders that a config's relative paths start from.
pub struct BaseFolders<'a> {
    /// The working directory, which stands for the workspace of a user-wide config.
    pub here: &'a Path,
    pub home: Option<&'a Path>,
    /// The folder of the new toolgate config.
    pub project: &'a Path,
}

impl Import {
    pub fn read(
        file: &Path,
        harness: Option<Harness>,
        places: &BaseFolders<'_>,
        redactor: &Redactor,
    ) -> Result<Self, FileError> {
        let document = HarnessConfig::read(file, harness, places)?;
        if document.servers.len() > MAX_SERVERS {
            return Err(FileError::new(file, format!("it has more than {MAX_SERVERS} servers")));
        }
        let (mut entries, mut skipped) = (Vec::new(), Vec::new());
        for (name, settings) in &document.servers {
            match ImportedServer::read(name, settings, &document, places.project) {
                Ok(entry) => entries.push(entry),
                Err(reason) => skipped.push(SkippedServer { name: name.clone(), reason }),
            }
        }
        skipped.extend(document.elsewhere);
        if entries.is_empty() {
            let reasons = skipped.iter().map(|SkippedServer { name, reason }| format!("\n  `{name}`: {reason}"));
            return Err(FileError::new(file, format!("it has no server to import{}", reasons.collect::<String>())));
        }
        give_unique_names(&mut entries);
        let variables = secrets::move_out(&mut entries, redactor);
        Ok(Self { harness: document.harness, entries, skipped, variables, nesting: document.nesting })
    }

    /// toolgate's own example server, for a start from nothing.
    pub fn example(harness: Harness) -> Self {
        let entries = vec![ImportedServer::example()];
        Self { harness, entries, skipped: Vec::new(), variables: Vec::new(), nesting: harness.nesting() }
    }
}

/// A name that toolgate accepts as it is stays with its server.
fn give_unique_names(entries: &mut [ImportedServer]) {
    let (fitting, renamed): (Vec<_>, Vec<_>) = entries.iter_mut().partition(|entry| entry.name == entry.original);
    let mut taken: BTreeSet<_> = fitting.iter().map(|entry| entry.name.clone()).collect();
    for entry in renamed {
        let numbered = (2..).map(|number| format!("{}-{number}", entry.name));
        let free = [entry.name.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name));
        entry.name = free.unwrap_or_default();
        taken.insert(entry.name.clone());
    }
}

impl Harness {
    fn nesting(self) -> &'static [&'static str] {
        match self {
            Self::Vscode => &["servers"],
            Self::Codex => &["mcp_servers"],
            _ => &["mcpServers"],
        }
    }
}

/// The configs in the usual places that name a server. None of their commands is run.
pub fn find_configs(places: &BaseFolders<'_>) -> Vec<PathBuf> {
    const SHARED: [&str; 3] = [".cursor/mcp.json", ".gemini/settings.json", ".codex/config.toml"];
    const IN_WORKSPACE: [&str; 2] = [".mcp.json", ".vscode/mcp.json"];
    const IN_HOME: [&str; 5] = [
        ".claude.json",
        ".config/Claude/claude_desktop_config.json",
        "Library/Application Support/Claude/claude_desktop_config.json",
        ".config/Code/User/mcp.json",
        "Library/Application Support/Code/User/mcp.json",
    ];
    let in_workspace = IN_WORKSPACE.iter().chain(&SHARED).map(|name| places.here.join(name));
    let in_home = IN_HOME.iter().chain(&SHARED).filter_map(|name| Some(places.home?.join(name)));
    let files: BTreeSet<_> = in_workspace.chain(in_home).collect();
    let has_servers = |file: &PathBuf| HarnessConfig::read(file, None, places).is_ok_and(|it| !it.servers.is_empty());
    files.into_iter().filter(has_servers).collect()
}
