//! What `init` knows about a server's tools: a profile for a popular server, and proposals for any other.

mod database;
mod propose;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use toolgate_core::catalog::{ServerPins, ToolDefinition};
use toolgate_core::config::{FileError, Selector, yaml};

macro_rules! known {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("known/", $name, ".yaml")))),*] };
}

/// Where two know the same tools of a server, the later one is taken.
const KNOWN: [(&str, &str); 25] = known![
    "atlassian",
    "aws-documentation",
    "aws-iam",
    "chrome-devtools",
    "context7",
    "dbhub",
    "everything",
    "fetch",
    "filesystem",
    "git",
    "github-reference",
    "github",
    "kubectl",
    "kubernetes",
    "memory",
    "mongodb",
    "mysql-node",
    "mysql-python",
    "notebook",
    "playwright",
    "postgres-mcp",
    "postgres-reference",
    "slack-reference",
    "slack",
    "sqlite"
];

/// How many of a profile's tools a server must offer to be recognised by them.
const FEWEST_TOOLS: usize = 3;

const READ_RESOURCE: &str = "resources/read";

const UNBOUND_QUERY: &str = "The database's dialect or schema is not known, so each query waits for a person. \
    Bind it, as in `{ sql: mysql, schema: shop }`.";

/// The config keys of a server or of a tool, with their values.
pub type Settings = Map<String, Value>;

/// The built-in settings and rules for one popular server.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// Parts of a command line or URL that mark the server when its tools cannot be listed.
    commands: Vec<String>,
    /// Whether its tools' names are too common to go by alone.
    #[serde(default)]
    needs_command: bool,
    /// In the place of `FEWEST_TOOLS`.
    fewest_tools: Option<usize>,
    /// The SQL dialect of a server that has only one.
    dialect: Option<String>,
    root: Option<RootSource>,
    server: Settings,
    /// Takes the place of the server's `resources` where no `root` can be set, as for a container or a URL.
    resources_without_root: Option<Value>,
    groups: Vec<ToolGroup>,
    #[serde(default)]
    rules: Vec<ProfileRule>,
}

/// Which folder a server resolves relative paths from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RootSource {
    /// The first folder among its arguments, and otherwise the one that it runs in.
    Argument,
    Cwd,
}

/// The tools of a profile that share the same settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolGroup {
    note: Option<String>,
    /// A name that ends in `*` stands for each tool that starts so.
    tools: Vec<String>,
    /// The arguments that hold SQL. They are bound once the database is known, with what `settings` adds.
    #[serde(default)]
    queries: Vec<String>,
    settings: Settings,
}

impl ToolGroup {
    /// Its tools among those that the server offers, or all of its names if they are not known.
    fn offered<'a>(&'a self, pins: Option<&'a ServerPins>) -> Vec<(&'a String, Option<&'a ToolDefinition>)> {
        let Some(pins) = pins else { return self.tools.iter().map(|name| (name, None)).collect() };
        let mut offered = Vec::new();
        for known in &self.tools {
            let is_it = |name: &str| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start));
            offered.extend(pins.tools.iter().filter(|(name, _)| is_it(name)).map(|(name, it)| (name, Some(it))));
        }
        offered
    }

    /// Its settings for one tool. `None` if the tool has a query that cannot be bound.
    fn settings_for(&self, tool: Option<&ToolDefinition>, connection: &str, dialect: Option<&str>) -> Option<Settings> {
        let mut settings = self.settings.clone();
        let declared = tool.map(arguments_of);
        for argument in &self.queries {
            // Another server may have a tool of this name, which takes its query elsewhere.
            if declared.as_ref().is_some_and(|declared| !declared.contains(argument)) {
                return None;
            }
            let mut binding = database::sql_binding(tool, connection, dialect)?;
            let resources = settings.entry("resources").or_insert_with(|| Settings::new().into()).as_object_mut()?;
            if let Some(Value::Object(more)) = resources.get(argument) {
                binding.as_object_mut()?.extend(more.clone());
            }
            resources.insert(argument.clone(), binding);
        }
        Some(match declared {
            Some(declared) => trimmed(&settings, &declared),
            None => settings,
        })
    }
}

/// A `forbid` in a profile, for what settings cannot express.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProfileRule {
    pub id: String,
    pub reason: String,
    /// Tools' names, or `resources/read`.
    pub tools: Vec<String>,
    /// An argument that the rule reads, and that older versions of the server do not have.
    needs: Option<String>,
    pub when: String,
    /// Arguments of the first tool that the rule refuses.
    pub example: Value,
}

impl ProfileRule {
    /// The ids of its actions on this server.
    pub(crate) fn actions(&self, server: &str) -> Vec<String> {
        let id = |tool: &String| format!("{server}{}{tool}", if tool == READ_RESOURCE { ':' } else { '/' });
        self.tools.iter().map(id).collect()
    }
}

/// The settings and rules that `init` writes for one server.
#[derive(Debug, Default)]
pub struct ServerProposal {
    pub profile: Option<String>,
    pub root: Option<RootSource>,
    pub server: Settings,
    pub tools: Vec<ToolProposal>,
    pub rules: Vec<ProfileRule>,
    /// The tools that no profile knows.
    pub unreviewed: Vec<String>,
}

/// The settings that `init` writes for one tool.
#[derive(Debug)]
pub struct ToolProposal {
    pub name: String,
    /// A comment for this tool and those after it.
    pub note: Option<String>,
    pub settings: Settings,
}

/// All built-in profiles.
pub struct Profiles(Vec<Profile>);

impl Profiles {
    pub fn load() -> Result<Self, FileError> {
        KNOWN.iter().map(|(name, text)| yaml::parse(text, Path::new(name))).collect::<Result<_, _>>().map(Self)
    }

    /// `pins` is absent for a server that could not be listed. `runs_here` says whether it runs in a known folder of
    /// this machine. `variables` are its own, each as `NAME=VALUE`.
    pub fn review(
        &self,
        command_line: &str,
        variables: &str,
        pins: Option<&ServerPins>,
        runs_here: bool,
    ) -> ServerProposal {
        let connection = format!("{command_line} {variables}");
        let by_command = self.0.iter().filter(|profile| profile.is_named_in(command_line));
        let Some(pins) = pins else {
            return by_command.map(|profile| profile.apply(None, &connection, runs_here)).next().unwrap_or_default();
        };
        let fitting = self.0.iter().filter(|profile| profile.fits(pins, profile.is_named_in(command_line)));
        let best = fitting.max_by_key(|profile| profile.known_among(pins));
        let mut review = best.map(|profile| profile.apply(Some(pins), &connection, runs_here)).unwrap_or_default();

        let reviewed: BTreeSet<_> = review.tools.iter().map(|tool| tool.name.clone()).collect();
        let mut note =
            Some("Not reviewed: proposed from the names of tools and arguments. Check each line.".to_owned());
        for (name, definition) in pins.tools.iter().filter(|(name, _)| !reviewed.contains(*name)) {
            review.unreviewed.push(name.clone());
            let mut settings = propose::settings(definition, &connection, runs_here);
            if runs_here && propose::binds_a_path(&settings) {
                // Without a root, every relative path would be refused.
                review.root.get_or_insert(RootSource::Argument);
            }
            // What the profile says of the whole server does not vouch for a tool that it has not seen.
            let hint = definition.json().to_value().pointer("/annotations/openWorldHint").and_then(Value::as_bool);
            if review.server.get("external") == Some(&Value::Bool(false)) && hint != Some(false) {
                settings.insert("external".to_owned(), true.into());
            }
            if !settings.is_empty() {
                review.tools.push(ToolProposal { name: name.clone(), note: note.take(), settings });
            }
        }
        review
    }
}

impl Profile {
    fn is_named_in(&self, command_line: &str) -> bool {
        let ends_there = |rest: &str| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        self.commands.iter().any(|command| command_line.split(command.as_str()).skip(1).any(ends_there))
    }

    fn known_among(&self, pins: &ServerPins) -> usize {
        self.groups.iter().map(|group| group.offered(Some(pins)).len()).sum()
    }

    /// Servers can be told to offer only some tools, and newer versions have more. So most of those offered
    /// must be known, and they must take the arguments that the profile binds.
    fn fits(&self, pins: &ServerPins, is_named: bool) -> bool {
        let (known, all) = (self.known_among(pins), self.groups.iter().map(|group| group.tools.len()).sum::<usize>());
        let declared = pins.tools.values().flat_map(arguments_of).collect();
        let is_bound =
            !self.server.contains_key("resources") || trimmed(&self.server, &declared).contains_key("resources");
        let fewest = all.min(self.fewest_tools.unwrap_or(FEWEST_TOOLS));
        let by_tools = !self.needs_command && known >= fewest && known * 3 >= pins.tools.len() * 2 && is_bound;
        by_tools || (is_named && known > 0)
    }

    fn apply(&self, pins: Option<&ServerPins>, connection: &str, runs_here: bool) -> ServerProposal {
        let declared: Option<BTreeMap<_, _>> =
            pins.map(|pins| pins.tools.iter().map(|(name, definition)| (name, arguments_of(definition))).collect());
        let mut tools = Vec::new();
        for group in &self.groups {
            let mut note = group.note.clone();
            for (name, definition) in group.offered(pins) {
                // A server chooses its tools' names, and one that reads as a glob must not speak for others.
                let name = if definition.is_some() { globset::escape(name) } else { name.clone() };
                let Some(settings) = group.settings_for(definition, connection, self.dialect.as_deref()) else {
                    let mut settings = group.settings.clone();
                    settings.retain(|key, _| key != "resources");
                    settings.insert("effect".to_owned(), "irreversible".into());
                    tools.push(ToolProposal { name, note: Some(UNBOUND_QUERY.to_owned()), settings });
                    continue;
                };
                // Only under a glob does a binding wait to see whether the tool has its argument.
                let needs_glob = pins.is_none() && group.tools.len() > 1 && settings.contains_key("resources");
                let name = if needs_glob { format!("{{{name}}}") } else { name };
                tools.push(ToolProposal { name, note: note.take(), settings });
            }
        }
        let mut rules = self.rules.clone();
        if let Some(declared) = &declared {
            for ProfileRule { tools, needs, .. } in &mut rules {
                let suits = |arguments: &BTreeSet<String>| needs.as_ref().is_none_or(|name| arguments.contains(name));
                tools.retain(|tool| tool == READ_RESOURCE || declared.get(tool).is_some_and(suits));
            }
            rules.retain(|rule| !rule.tools.is_empty());
        }
        let mut server = self.server.clone();
        if let Some(resources) = self.resources_without_root.as_ref().filter(|_| !runs_here) {
            server.insert("resources".to_owned(), resources.clone());
        }
        if let Some(declared) = &declared {
            server = trimmed(&server, &declared.values().flatten().cloned().collect());
        }
        let profile = Some(self.name.clone());
        ServerProposal { profile, root: self.root, server, tools, rules, unreviewed: Vec::new() }
    }
}

fn arguments_of(definition: &ToolDefinition) -> BTreeSet<String> {
    let json = definition.json();
    let properties = json.get("inputSchema").and_then(|schema| schema.get("properties"));
    properties.into_iter().flat_map(|properties| properties.members()).map(|(name, _)| name.clone()).collect()
}

/// The settings without those that name an argument which is not declared.
fn trimmed(settings: &Settings, declared: &BTreeSet<String>) -> Settings {
    let is_declared = |selector: &str| {
        selector.parse::<Selector>().is_ok_and(|it| it.argument().is_none_or(|name| declared.contains(name)))
    };
    let mut settings = settings.clone();
    settings.retain(|key, value| match (key.as_str(), value) {
        ("resources" | "types", Value::Object(by_argument)) => {
            by_argument.retain(|selector, _| is_declared(selector));
            !by_argument.is_empty()
        }
        ("write_if", Value::Array(names)) => {
            names.retain(|name| name.as_str().is_some_and(is_declared));
            !names.is_empty()
        }
        _ => true,
    });
    settings
}

#[cfg(test)]
mod tests {
    use toolgate_core::config::ToolSettings;

    use super::*;

    #[test]
    fn every_profile_gives_each_tool_one_effect() {
        for profile in Profiles::load().unwrap().0 {
            let mut seen = BTreeSet::new();
            for group in &profile.groups {
                let settings = group.settings_for(None, "", Some("sqlite")).unwrap();
                let settings: ToolSettings = serde_json::from_value(settings.into()).unwrap();
                assert!(settings.effect.is_some() && group.tools.iter().all(|tool| seen.insert(tool)), "{group:?}");
            }
            assert!(
                profile
                    .rules
                    .iter()
                    .flat_map(|rule| &rule.tools)
                    .all(|tool| seen.contains(tool) || tool == READ_RESOURCE)
            );
        }
    }

    #[test]
    fn a_longer_name_is_another_server() {
        let profile = |line| Profiles::load().unwrap().review(line, "", None, true).profile;
        assert_eq!(profile("uvx mcp-server-git@latest -r .").as_deref(), Some("git"));
        assert_eq!(profile("npx mcp-server-github"), None);
    }
}
