//! The text of a new `toolgate.yaml`.

use std::path::Path;

use serde_json::Value;

use super::{InspectedServer, root_of};
use crate::flow;
use crate::starter::harness::{ImportedServer, SettingTemplate};

const WIDTH: usize = 120;

const HEAD: &str = "\
mode: enforce # `log-only` records each decision and refuses nothing
allow_writes: false # while false, no policy can let a write through

# With no `agents`, every caller is Agent::\"local\", and only this machine can connect.
servers:
";

pub(crate) fn render(servers: &[(&ImportedServer, &InspectedServer)], base: &Path) -> String {
    let blocks: Vec<_> = servers.iter().map(|(entry, survey)| server(entry, survey, base)).collect();
    format!("listen: 127.0.0.1:{}\n{HEAD}{}", crate::starter::port::choose(), blocks.join("\n"))
}

fn server(entry: &ImportedServer, InspectedServer { review, .. }: &InspectedServer, base: &Path) -> String {
    let mut text = format!("  {}:\n", flow::text(&entry.name));
    text.extend(entry.connection(SettingTemplate::written).iter().map(|(key, value)| member(key, value, 4)));
    if let Some(profile) = &review.profile {
        text += &format!("    # From toolgate's {profile} profile. These lines are yours to change.\n");
    }
    if let Some(root) = root_of(entry, review, base) {
        // A project inside that folder keeps working when both are moved.
        let depth = base.strip_prefix(&root).map(|below| below.components().count());
        let root = match depth {
            Ok(0) => ".".to_owned(),
            Ok(depth) => vec![".."; depth].join("/"),
            Err(_) => SettingTemplate::literal(root.to_string_lossy()).written(),
        };
        text += &format!("    root: {} # where relative paths start\n", flow::text(&root));
    }
    text.extend(review.server.iter().map(|(key, value)| member(key, value, 4)));
    if !review.tools.is_empty() {
        text += "    tools:\n";
    }
    for tool in &review.tools {
        text.extend(tool.note.iter().map(|note| format!("      # {note}\n")));
        // A server chooses its tools' names, and one that reads as a glob must not speak for others.
        let name = if review.unreviewed.contains(&tool.name) { globset::escape(&tool.name) } else { tool.name.clone() };
        text += &member(&name, &tool.settings.clone().into(), 6);
    }
    text
}

/// On one line if it fits, and otherwise a line for each part.
fn member(key: &str, value: &Value, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let line = format!("{margin}{}\n", flow::member(key, &value.into()));
    let parts: String = match value {
        _ if line.len() <= WIDTH => return line,
        Value::Object(members) if !members.is_empty() => {
            members.iter().map(|(key, value)| member(key, value, indent + 2)).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("{margin}  - {}\n", flow::value(&item.into()))).collect()
        }
        _ => return line,
    };
    format!("{margin}{}:\n{parts}", flow::text(key))
}
