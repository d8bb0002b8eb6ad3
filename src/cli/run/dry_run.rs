//! `toolgate run --dry-run`.

use std::io::Write;
use std::path::PathBuf;

use toolgate_core::text::visible;
use toolgate_core::walls::FileAccess;

use super::confinement::Confinement;

/// `rules` are rows about where the rules come from, and `network` is what they let the agent reach.
pub fn print(confinement: &Confinement, rules: &[(&str, String)], network: &str) -> anyhow::Result<u8> {
    let Confinement { plan, setup, registries, walls } = confinement;
    let mut rows = vec![("workspace", plan.folders.workspace.display().to_string())];
    rows.extend_from_slice(rules);
    rows.extend(registries.urls().iter().map(|url| ("registry", url.to_string())));
    rows.extend(setup.providers.iter().map(|provider| ("provider", provider.url.origin().ascii_serialization())));
    for (variable, credential) in &plan.config.network.credentials {
        rows.push(("credential", format!("{variable}, put in towards {}", credential.hosts.join(", "))));
    }
    let mut text: String = rows.iter().map(|(name, value)| format!("{name:<10} {}\n", visible(value))).collect();
    text += &format!("\n{}\n{network}", walls.describe());
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_hidden =
        |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| walls.access(&real) == FileAccess::Hidden);
    let hidden = std::env::split_paths(&path).filter(is_hidden);
    let hidden =
        hidden.map(|folder| format!("`{}` is on your PATH, but no policy lets the agent read it.", folder.display()));
    let notes: Vec<_> = setup.notes.iter().cloned().chain(hidden).collect();
    if !notes.is_empty() {
        text += "\nThe command:\n";
        text.extend(notes.iter().map(|note| format!("  {}\n", visible(note))));
    }
    std::io::stdout().write_all(plan.config.redactor.text(&text).as_bytes())?;
    Ok(0)
}
