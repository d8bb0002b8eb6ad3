//! Playbooks as tools. Their effects come from the other tools, so they are added last.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Action, Catalog, ToolDefinition};
use crate::call::Effect;
use crate::config::{Config, Playbook, PlaybookStep};

impl Catalog {
    pub(super) fn add_playbooks(&mut self, config: &Config) {
        for (name, server) in config.servers.iter().filter(|(_, server)| !server.playbooks.is_empty()) {
            let mut tools = BTreeMap::new();
            for (tool, playbook) in &server.playbooks {
                let definition = playbook.definition(tool, self.effect_of_playbook(playbook));
                let Ok(definition) = ToolDefinition::parse(&definition) else { continue };
                let mut action = Action::tool(name.as_str(), server, &definition);
                // Its own call sends nothing anywhere. Each step that does is judged for that.
                action.external = server.settings_of(tool, |_| false).external.unwrap_or(false);
                tools.insert(tool.clone(), Arc::new(action));
            }
            if let Some(actions) = self.servers.get_mut(name.as_str()) {
                actions.tools = Some(tools);
            }
        }
    }

    /// The strongest effect of its steps. A tool that is not known counts as irreversible.
    pub(crate) fn effect_of_playbook(&self, playbook: &Playbook) -> Effect {
        let effect_of = |step: &PlaybookStep| {
            let (server, tool) = step.tool()?;
            let Some(action) = self.tool(server, tool) else { return Some(Effect::Irreversible) };
            let may_write = action.write_if.iter().any(|name| step.arguments.contains_key(name));
            Some(if may_write { action.effect.max(Effect::Write) } else { action.effect })
        };
        playbook.steps.iter().filter_map(effect_of).max().unwrap_or(Effect::Read)
    }
}
