//! The net effect of several changes of state.

use std::collections::{BTreeMap, BTreeSet};

use toolgate_core::json::Raw;

use super::StateChange;

/// The net effect of a series of state changes. A value of `None` is a deletion.
#[derive(Default)]
pub(super) struct Changes {
    /// These are applied before `values`.
    pub deleted_prefixes: BTreeSet<(&'static str, String)>,
    pub values: BTreeMap<(&'static str, String), Option<Raw>>,
}

impl Changes {
    pub(crate) fn add(&mut self, change: StateChange) {
        match change {
            StateChange::Put { space, key, value } => drop(self.values.insert((space, key), Some(value))),
            StateChange::Delete { space, key } => drop(self.values.insert((space, key), None)),
            StateChange::DeletePrefix { space, prefix } => {
                self.values.retain(|(other, key), _| *other != space || !key.starts_with(&prefix));
                self.deleted_prefixes.insert((space, prefix));
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.deleted_prefixes.is_empty() && self.values.is_empty()
    }
}
