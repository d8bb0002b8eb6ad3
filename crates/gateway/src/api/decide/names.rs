//! Resolving the name that a harness or a proxy uses for a tool to its server and its own name.

use toolgate_core::config::Config;

use crate::api::mcp::merge::merged;
use crate::pipeline::Gate;

/// The configured server that a caller knows by this name.
pub(crate) fn server<'a>(config: &'a Config, alias: &str) -> Option<&'a str> {
    servers(config).find(|server| loose(alias) == loose(server))
}

fn servers(config: &Config) -> impl Iterator<Item = &str> {
    config.servers.iter().filter(|(_, server)| !server.builtin).map(|(name, _)| name.as_str())
}

/// Harnesses replace the characters that a model's API does not take.
fn loose(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// `alias` is the caller's own name for the server. What cannot be placed keeps its names, and is judged as unknown.
pub(crate) fn resolve(gate: &Gate, alias: Option<&str>, tool: &str) -> (String, String) {
    let config = gate.config();
    let by_alias = alias.and_then(|alias| server(&config, alias));
    let (loose_tool, mut found) = (loose(tool), Vec::new());
    for server in servers(&config) {
        for own in gate.tool_names(server) {
            let (is_alias, merged) = (by_alias == Some(server), merged(server, &own));
            let ways = [
                is_alias && own == tool,
                merged == tool,
                is_alias && loose(&own) == loose_tool,
                loose(&merged) == loose_tool,
                by_alias.is_none() && own == tool,
            ];
            found.extend(ways.iter().position(|fits| *fits).map(|rank| (rank, server, own)));
        }
    }
    found.sort();
    let unmerged = tool.split_once("__").filter(|(server, _)| servers(&config).any(|known| known == *server));
    match (found.as_slice(), unmerged, by_alias) {
        ([(_, server, own)], ..) => ((*server).to_owned(), own.clone()),
        ([(rank, server, own), (next, ..), ..], ..) if rank < next => ((*server).to_owned(), own.clone()),
        (_, Some((server, own)), _) => (server.to_owned(), own.to_owned()),
        (_, _, Some(server)) => (server.to_owned(), tool.to_owned()),
        // No configured server has such a name.
        _ => (alias.map_or_else(|| "?".to_owned(), |alias| format!("mcp:{alias}")), tool.to_owned()),
    }
}
