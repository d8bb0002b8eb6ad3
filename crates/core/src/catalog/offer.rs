//! The tools that a running server lists, compared with its pins.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use super::{Action, Catalog, ToolDefinition};
use crate::config::{OnChange, Server};
use crate::json::Raw;

/// One server's tools as it lists them now.
#[derive(Debug, Default)]
pub struct Offer {
    tools: Vec<(ToolDefinition, PinStatus)>,
    positions: HashMap<String, usize>,
}

/// How a tool that a server lists compares with its pin.
#[derive(Debug, Clone)]
pub enum PinStatus {
    /// It matches its pin. The action has the live defaults.
    Pinned(Arc<Action>),
    /// These members differ from the pin. With `on_change: keep`, the pinned action is still served.
    Changed { differences: Vec<String>, kept: Option<Arc<Action>> },
    /// It has no pin.
    New,
}

impl PinStatus {
    /// The action that calls are judged as, unless the tool is withheld.
    pub fn served(&self) -> Option<&Arc<Action>> {
        match self {
            Self::Pinned(action) => Some(action),
            Self::Changed { kept, .. } => kept.as_ref(),
            Self::New => None,
        }
    }
}

impl Offer {
    pub fn new(catalog: &Catalog, name: &str, server: &Server, listed: &[Raw]) -> Self {
        let mut offer = Self::default();
        for live in listed.iter().filter_map(|raw| ToolDefinition::parse(raw).ok()) {
            let Entry::Vacant(position) = offer.positions.entry(live.name().to_owned()) else { continue };
            position.insert(offer.tools.len());
            let pinned = catalog.tool(name, live.name()).and_then(|action| Some((action, action.definition.as_ref()?)));
            // Only the catalog knows a playbook's effect, so its definition is the one that is served.
            let live = pinned.filter(|(action, _)| action.is_playbook).map_or(live, |(_, pin)| pin.clone());
            let standing = match pinned.map(|(action, pin)| (action, pin, pin.differences(&live))) {
                None => PinStatus::New,
                Some((action, pin, _)) if *pin == live => PinStatus::Pinned(action.clone()),
                Some((action, _, differences)) if !differences.is_empty() => {
                    let kept = (server.on_change == OnChange::Keep).then(|| action.clone());
                    PinStatus::Changed { differences, kept }
                }
                Some(_) => PinStatus::Pinned(Arc::new(Action::tool(name, server, &live))),
            };
            offer.tools.push((live, standing));
        }
        offer
    }

    pub fn get(&self, tool: &str) -> Option<&(ToolDefinition, PinStatus)> {
        self.tools.get(*self.positions.get(tool)?)
    }

    /// In the server's own order.
    pub fn iter(&self) -> impl Iterator<Item = &(ToolDefinition, PinStatus)> {
        self.tools.iter()
    }
}
