//! Tools, their pins, and the Cedar schema made from them. Nothing here does I/O.

mod action;
mod careful;
mod formats;
mod input;
mod net;
mod offer;
mod other;
mod pins;
mod playbook;
mod precheck_form;
mod renames;
mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use action::{Action, ActionKind};
pub(crate) use careful::CarefulSettings;
pub use formats::{ArgumentFormats, SchemaStep, is_other_end};
pub use input::{InputField, InputType, Record};
pub use offer::{Offer, PinStatus};
pub use other::{OTHER_TOOL, needs_named_permit};
pub use pins::{Pins, ServerPins, ToolDefinition};
pub(crate) use schema::record_text;
pub use schema::{ExtraTypes, quoted, schema_file_fits};

use crate::call::NET_SERVER;
use crate::config::{Config, Server};
use crate::http_tool::OPERATION_KEY;
use crate::json::Raw;
use crate::text::{did_you_mean, excerpt, matches_stars};

/// Every action that policies can name. It comes from the config and the pins alone.
#[derive(Debug)]
pub struct Catalog {
    servers: BTreeMap<String, ServerActions>,
    /// The names in `context.run.seen`, and whether each holds whole numbers.
    pub remembered: BTreeMap<String, bool>,
}

/// The actions of one server: its tools, and the reading of its resources and prompts.
#[derive(Debug)]
pub struct ServerActions {
    /// Absent until the server is pinned.
    pub tools: Option<BTreeMap<String, Arc<Action>>>,
    pub resources: Arc<Action>,
    pub prompts: Arc<Action>,
}

impl Catalog {
    pub fn new(config: &Config, pins: &Pins) -> Self {
        let servers = config.servers.iter().map(|(name, server)| {
            let name = name.as_str();
            let tool = |definition: &ToolDefinition| {
                (definition.name().to_owned(), Arc::new(Action::tool(name, server, definition)))
            };
            let declared = match server.is_sealed() {
                true => Some(ServerPins::sealed(server, pins.servers.get(name))),
                false => server.is_declared().then(|| ServerPins::declared(server)),
            };
            let pinned = declared.as_ref().or(pins.servers.get(name));
            let other = server.builtin.then(|| Action::other(name, server)).flatten();
            let other = other.map(|action| (action.name.clone(), Arc::new(action)));
            let actions = ServerActions {
                tools: pinned.map(|pinned| pinned.tools.values().map(tool).chain(other).collect()),
                resources: Arc::new(Action::reading(ActionKind::Resources, name, server)),
                prompts: Arc::new(Action::reading(ActionKind::Prompts, name, server)),
            };
            (name.to_owned(), actions)
        });
        let mut remembered = BTreeMap::new();
        let tools = config.servers.values().flat_map(|server| server.tools.values());
        for (name, remember) in tools.flat_map(|tool| &tool.remember) {
            *remembered.entry(name.clone()).or_default() |= remember.integer;
        }
        let mut catalog = Self { servers: servers.collect(), remembered };
        catalog.add_playbooks(config);
        catalog
    }

    pub fn server(&self, name: &str) -> Option<&ServerActions> {
        self.servers.get(name)
    }

    pub fn servers(&self) -> impl Iterator<Item = (&str, &ServerActions)> {
        self.servers.iter().map(|(name, actions)| (name.as_str(), actions))
    }

    pub fn tool(&self, server: &str, tool: &str) -> Option<&Arc<Action>> {
        if server == NET_SERVER {
            return self.net_actions().find(|action| action.name == tool);
        }
        self.server(server)?.tools.as_ref()?.get(tool)
    }

    /// The actions of the configured servers.
    pub fn actions(&self) -> impl Iterator<Item = &Arc<Action>> {
        self.servers.values().flat_map(ServerActions::all)
    }

    pub fn net_actions(&self) -> impl Iterator<Item = &Arc<Action>> {
        net::NET_ACTIONS.iter()
    }

    /// The actions of the servers and those of the network.
    pub fn all_actions(&self) -> impl Iterator<Item = &Arc<Action>> {
        self.actions().chain(self.net_actions())
    }

    /// The servers whose tools are not known yet.
    pub fn unpinned(&self) -> impl Iterator<Item = &str> {
        self.servers().filter(|(_, actions)| actions.tools.is_none()).map(|(name, _)| name)
    }

    /// A message for each part of a tool's schema that is not enforced.
    pub fn skipped_keywords(&self) -> Vec<String> {
        let skipped =
            self.actions().flat_map(|action| action.skipped_keywords().iter().map(move |skipped| (action, skipped)));
        let messages = skipped.map(|(action, skipped)| {
            let outcome = if skipped.pointer.is_empty() { "" } else { ". It is skipped, and the rest is enforced" };
            format!("in the input schema of {}, {skipped}{outcome}", excerpt(&action.id))
        });
        messages.collect()
    }

    /// Settings that name a tool or an argument that is not pinned, and so have no effect.
    pub fn idle_settings(&self, config: &Config) -> Vec<String> {
        let mut idle = Vec::new();
        for (name, server) in &config.servers {
            let Some(tools) = self.server(name.as_str()).and_then(|actions| actions.tools.as_ref()) else { continue };
            idle.extend(idle_settings(server, tools).iter().map(|setting| format!("servers.{name}: {setting}")));
        }
        let may_exist = |tools: &str| {
            self.all_actions().any(|action| matches_stars(tools, &action.id)) || self.unpinned().next().is_some()
        };
        for tools in budgeted_tools(config).into_iter().filter(|tools| !may_exist(tools)) {
            idle.push(format!("a budget names `{tools}`, and no tool is that `SERVER/TOOL`"));
        }
        idle
    }
}

impl ServerPins {
    /// The config's own tools as they stand, and a document's as they were pinned, once they have been.
    fn sealed(server: &Server, pinned: Option<&Self>) -> Self {
        let is_imported =
            |tool: &&ToolDefinition| tool.json().get("_meta").is_some_and(|meta| meta.get(OPERATION_KEY).is_some());
        let imported = match pinned.filter(|_| server.takes_pins()) {
            Some(pinned) => pinned.tools.values().filter(is_imported).map(|tool| tool.raw().clone()).collect(),
            None => server.imported_tools(),
        };
        Self::of(&[imported, server.own_tools()].concat())
    }

    /// The definitions that the config itself gives.
    fn declared(server: &Server) -> Self {
        let tools = server.declare.iter().map(|(name, tool)| {
            Raw::of(&serde_json::json!({ "name": name, "description": tool.description, "inputSchema": tool.schema }))
        });
        Self::of(&tools.collect::<Vec<_>>())
    }
}

impl ServerActions {
    pub fn tools(&self) -> impl Iterator<Item = &Arc<Action>> {
        self.tools.iter().flat_map(BTreeMap::values)
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Action>> {
        self.tools().chain([&self.resources, &self.prompts])
    }
}

/// Each `SERVER/TOOL` pattern that a budget names.
fn budgeted_tools(config: &Config) -> BTreeSet<&String> {
    let budgets = config.all_agents().filter_map(|agent| agent.budget.as_ref());
    budgets.flat_map(|budget| budget.except.keys().chain(budget.sums.values().flat_map(|sum| &sum.tools))).collect()
}

fn idle_settings(server: &Server, tools: &BTreeMap<String, Arc<Action>>) -> Vec<String> {
    let undeclared = |argument: &str, owners: &[&Arc<Action>], owner: &str| {
        let declared = || owners.iter().flat_map(|tool| tool.input.fields.keys().map(String::as_str));
        let exists = declared().any(|name| name == argument) || owners.iter().any(|tool| tool.input.open);
        (!exists).then(|| format!("{owner} has the argument `{argument}`{}", did_you_mean(argument, declared())))
    };
    let all: Vec<_> = tools.values().collect();
    let shared = server.resources.keys().filter_map(|selector| undeclared(selector.argument()?, &all, "no tool"));
    let mut idle: Vec<_> = shared.collect();
    for (pattern, settings) in &server.tools {
        let matching: Vec<_> = tools.values().filter(|tool| pattern.matches(&tool.name)).collect();
        let pattern = pattern.as_str();
        if matching.is_empty() {
            let hint = did_you_mean(pattern, tools.keys().map(String::as_str));
            idle.push(format!("no tool matches `{pattern}`{hint}"));
            continue;
        }
        let selectors = settings.resources.keys().chain(settings.unbound.iter().flatten());
        let bound = selectors.filter_map(|selector| selector.argument());
        let switches = settings.write_if.iter().flatten().map(String::as_str);
        let typed = settings.types.keys().filter_map(|path| path.split('.').next());
        let owner = format!("no tool that matches `{pattern}`");
        idle.extend(bound.chain(switches).chain(typed).filter_map(|argument| undeclared(argument, &matching, &owner)));
    }
    idle
}
