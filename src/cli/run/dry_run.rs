//! `toolgate run --dry-run`.

use std::io::Write;

use toolgate_core::text::visible;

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
    if !setup.notes.is_empty() {
        text += "\nThe command:\n";
        text.extend(setup.notes.iter().map(|note| format!("  {}\n", visible(note))));
    }
    std::io::stdout().write_all(plan.config.redactor.text(&text).as_bytes())?;
    Ok(0)
}
