//! Where a session's rules come from, and which agent it runs as.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use toolgate_core::config::Config;
use toolgate_workbench::starter::coding;

use super::folders::SessionFolders;
use crate::cli::{Options, replace_file, workspace};

/// The config that the person has chosen. One in the working folder is never taken, since a repository can bring it.
pub fn chosen_config(options: &Options, folders: &SessionFolders) -> anyhow::Result<Option<PathBuf>> {
    if let Some(named) = &options.config {
        return Ok(Some(std::path::absolute(named)?));
    }
    // A link that leads nowhere is still the user's choice, and must not give way to other rules.
    match folders.user_config.symlink_metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        _ => Ok(Some(folders.user_config.clone())),
    }
}

/// Writes the built-in policy as a project, so that `explain` and `replay` find the session's rules like any others.
pub fn write_built_in(folders: &SessionFolders) -> anyhow::Result<PathBuf> {
    let config = workspace::built_in_config(&folders.workspace)?;
    for (file, text) in coding::rule_files(&config) {
        if !std::fs::read_to_string(&file).is_ok_and(|written| written == text) {
            replace_file(&file, &text)?;
        }
    }
    Ok(config)
}

pub fn agent_name(named: Option<&str>, config: &Config) -> anyhow::Result<String> {
    let listed: Vec<_> = config.agents.keys().map(String::as_str).collect();
    let name = match (named, listed.as_slice()) {
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, all) if all.is_empty() || all.contains(&"local") => "local",
        (None, all) => bail!("the config has several agents, so choose one with `--agent`: {}", all.join(", ")),
    };
    ensure!(listed.is_empty() || listed.contains(&name), "the config has no agent `{name}`: {}", listed.join(", "));
    Ok(name.to_owned())
}
