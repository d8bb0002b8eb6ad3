//! The starter policies. They permit broadly, so that each `forbid` that the user adds narrows every server at once.

use std::path::Path;

use toolgate_core::catalog::quoted;

use super::{InspectedServer, root_of};
use crate::starter::harness::ImportedServer;

pub(crate) const READS: &str = "reads";

const GENERAL: &str = r#"// A call needs a permit, and any forbid wins over it. `toolgate test` checks these rules against test-vectors/.

@id("reads")
permit (principal, action in Action::"read", resource);

// This has no effect until toolgate.yaml says `allow_writes: true`.
@id("writes")
permit (principal, action in Action::"write", resource);

@id("irreversible-needs-a-person")
@reason("This cannot be undone, or its server does not say that it can.")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };
"#;

pub(crate) fn render(servers: &[(&ImportedServer, &InspectedServer)], base: &Path) -> String {
    let mut text = GENERAL.to_owned();
    for (entry, survey) in servers {
        for rule in &survey.review.rules {
            text += &format!(
                "\n@id({})\n@reason({})\nforbid (principal, action in {}, resource)\nwhen {{ {} }};\n",
                quoted(&format!("{}-{}", entry.name, rule.id)),
                quoted(&rule.reason),
                action_list(&rule.actions(&entry.name)),
                rule.when.replace('\n', "\n  "),
            );
        }
        text += &hidden_tools(entry, survey);
    }
    let root = servers.iter().find_map(|(entry, survey)| root_of(entry, &survey.review, base));
    let folder = quoted(&root.as_deref().unwrap_or(Path::new("/team")).to_string_lossy());
    text + &format!(
        "\n// This rule would keep every tool that takes a path inside one folder.\n//\n\
         // @id(\"stay-in-the-folder\")\n\
         // forbid (principal, action, resource is Path)\n\
         // unless {{ resource in Path::{folder} }};\n"
    )
}

/// What the harness kept from its model stays out of reach.
fn hidden_tools(entry: &ImportedServer, survey: &InspectedServer) -> String {
    let exists = |tool: &&String| survey.pins.as_ref().ok().is_none_or(|pins| pins.tools.contains_key(*tool));
    // Only a forbid without conditions takes a tool off the lists.
    let listed = survey.pins.iter().flat_map(|pins| pins.tools.keys());
    let mut hidden: Vec<_> = listed.filter(|tool| !entry.filter.offers(tool)).cloned().collect();
    hidden.extend(entry.filter.except.iter().filter(|_| survey.pins.is_err()).cloned());
    let mut text = String::new();
    if !hidden.is_empty() {
        text += &format!(
            "\n// The harness's config hid these tools.\n@id(\"{}-hidden-tools\")\nforbid (principal, action in {}, resource);\n",
            entry.name,
            actions(entry, &hidden)
        );
    }
    if let Some(only) = &entry.filter.only {
        let offered: Vec<_> = only.iter().filter(exists).filter(|tool| entry.filter.offers(tool)).cloned().collect();
        let reading = ["resources/read", "prompts/get"].map(|method| action(&format!("{}:{method}", entry.name)));
        let allowed = if offered.is_empty() { format!("[{}]", reading.join(", ")) } else { actions(entry, &offered) };
        let all = action(&format!("{}/*", entry.name));
        text += &format!(
            "\n// The harness's config offered only these, so tools that the server adds later are refused too.\n\
             @id(\"{}-only-listed-tools\")\nforbid (principal, action in {all}, resource)\n\
             unless {{ action in {allowed} }};\n",
            entry.name
        );
    }
    text
}

fn action(id: &str) -> String {
    format!("Action::{}", quoted(id))
}

fn actions(entry: &ImportedServer, tools: &[String]) -> String {
    action_list(&tools.iter().map(|tool| format!("{}/{tool}", entry.name)).collect::<Vec<_>>())
}

fn action_list(ids: &[String]) -> String {
    let ids: Vec<_> = ids.iter().map(|id| action(id)).collect();
    if ids.len() > 2 { format!("[\n  {}\n]", ids.join(",\n  ")) } else { format!("[{}]", ids.join(", ")) }
}
