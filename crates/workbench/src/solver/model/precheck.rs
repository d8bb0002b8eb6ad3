//! `context.precheck`. A server may answer anything, so each value is free within its type.

use toolgate_core::catalog::{Action, InputType};
use toolgate_core::policy::rules::RuleReads;

use super::value::Symbolic;
use super::variables::{VariableKey, View};
use super::{SideModel, SymbolicCall};
use crate::solver::formula::yes;

impl SideModel<'_> {
    /// A precheck that fails denies the call whatever the rules say, so only those that succeed are modelled.
    pub(super) fn precheck(&self, reads: &RuleReads) -> Option<Symbolic> {
        let (variables, view) = (&self.call.variables, self.call.precheck_view(self.action));
        let needed = self.action.precheck_values()?.fields.iter().filter(|(name, _)| reads.needs(&["precheck", name]));
        let members = needed.map(|(name, field)| {
            let value = variables.symbolic(VariableKey::Precheck(name.clone(), view), &field.value);
            let is_there = if field.required { yes() } else { variables.flag(VariableKey::Found(name.clone(), view)) };
            (name.into(), (is_there, value))
        });
        Some(Symbolic::Record(members.collect()))
    }
}

impl SymbolicCall<'_> {
    fn precheck_view(&self, action: &Action) -> View {
        if action.precheck_digest() == self.action.precheck_digest() { View::Shared } else { View::Old }
    }

    /// The values that the two sides' prechecks give, the new side's last.
    pub(crate) fn precheck_fields(&self) -> Vec<(&String, &InputType, View)> {
        let actions = self.old.map(|(_, action)| action).into_iter().chain([self.action]);
        let fields = actions.flat_map(|action| {
            let view = self.precheck_view(action);
            let fields = action.precheck_values().into_iter().flat_map(|values| &values.fields);
            fields.map(move |(name, field)| (name, &field.value, view))
        });
        fields.collect()
    }

    pub(crate) fn has_precheck(&self) -> bool {
        self.action.precheck().is_some() || self.old.is_some_and(|(_, action)| action.precheck().is_some())
    }
}
