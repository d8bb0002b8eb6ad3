//! Preferences among counterexamples. They are dropped where they cannot be met, so they decide nothing.

use toolgate_core::call::ValueOrigin;
use toolgate_core::catalog::InputType;
use toolgate_core::cedar::Expr;

use super::facts::ComparedLiterals;
use super::variables::{VariableKey, View};
use super::{ABOVE, SymbolicCall, field_at};
use crate::solver::formula::{
    self, all, any, between, decimal_at_least, decimal_at_most, ends_with, equal, equals_text, holds, not, starts_with,
};

/// From 2030 to 2031, in milliseconds.
pub(super) const PLAIN_TIMES: (i64, i64) = (1_893_456_000_000, 1_924_992_000_000);

impl SymbolicCall<'_> {
    /// The preferences, most important first: what a test vector cannot say, then what would read oddly.
    pub(crate) fn preferences(&self, goal: &Expr) -> Vec<Expr> {
        let mentions = ComparedLiterals::of(goal);
        let (mut weighty, mut light) = (Vec::new(), Vec::new());
        let only_mentioned = |set: &Expr| formula::is_subset(set, mentions.texts(set));
        let type_at = |place: &[String]| field_at(&self.action.input, place).map(|field| &field.value);
        for (key, term) in self.variables.all() {
            match key {
                VariableKey::Overfull(_) | VariableKey::SubAgent | VariableKey::Inexact(..) | VariableKey::Null(_) => {
                    weighty.push(not(term))
                }
                VariableKey::Named(slot) if slot.view == View::Link => weighty.push(not(term)),
                VariableKey::Named(slot) if self.given(&vec![slot.selector.clone()]) == formula::yes() => {
                    weighty.push(term)
                }
                VariableKey::UnknownFolder(_) => weighty.push(not(term)),
                VariableKey::Confined | VariableKey::Playbook(_) | VariableKey::Granted(..) => light.push(not(term)),
                // An example has one item in each list, so no other can lower the server's origin.
                VariableKey::Origin(slot, ValueOrigin::User) if slot.view == View::Below => weighty.push(term),
                VariableKey::Origin(slot, _) if slot.view != View::Below => light.push(not(term)),
                VariableKey::Position(slot, _) if slot.view != View::Below => {
                    // From a path above both folders, an example cannot tell how they lie to each other.
                    weighty.push(not(equals_text(&term, ABOVE)));
                    light.push(equals_text(&term, ""));
                }
                VariableKey::OldLabels => weighty.push(equal(&term, &self.variables.texts(VariableKey::Run("labels")))),
                VariableKey::Present(_) | VariableKey::HasClaim(_) | VariableKey::NoGroupsClaim(_) => {
                    light.push(not(term))
                }
                VariableKey::Name(_) | VariableKey::Run("id") => light.push(not(equals_text(&term, ""))),
                VariableKey::Run("labels" | "called")
                | VariableKey::Groups(_)
                | VariableKey::Scopes
                | VariableKey::Claim(_)
                | VariableKey::Keys => {
                    light.extend([only_mentioned(&term), Expr::is_empty(term)]);
                }
                VariableKey::Findings => light.extend([Expr::is_empty(term.clone()), only_mentioned(&term)]),
                VariableKey::Run(_) => {
                    light.extend([equal(&term, &Expr::val(0)), between(&term, 0, 10), between(&term, 0, 100_000)])
                }
                VariableKey::Instant => light.push(between(&term, PLAIN_TIMES.0, PLAIN_TIMES.1)),
                VariableKey::Argument(place, View::Shared) => match type_at(&place) {
                    Some(InputType::Long) => light.push(between(&term, 1, 1000)),
                    Some(InputType::Decimal) => {
                        light.push(all([decimal_at_least(&term, 10_000), decimal_at_most(&term, 10_000_000)]));
                    }
                    Some(InputType::String) => light.push(not(equals_text(&term, ""))),
                    _ => {}
                },
                _ => {}
            }
        }
        for bound in self.bound() {
            let Some(id) = self.variables.used(&VariableKey::Id(bound.slot.clone())) else { continue };
            let list = self.variables.used(&VariableKey::Argument(vec![bound.slot.selector.clone()], bound.slot.view));
            let field = self.action.input.fields.get(&bound.slot.selector);
            let is_list = field.is_some_and(|field| field.value == InputType::Set(Box::new(InputType::String)));
            let list = list.filter(|_| is_list && bound.slot.view == View::Shared && bound.type_name != "Host");
            weighty.extend(list.map(|list| equal(&list, &Expr::set([id.clone()]))));
            light.push(not(match bound.type_name {
                "Path" => equals_text(&id, "/"),
                "Host" => any([starts_with(&id, "."), holds(&id, "..")]),
                _ => any([starts_with(&id, "/"), ends_with(&id, "/")]),
            }));
        }
        if let Some(time) = self.local_time_model(goal, &mentions) {
            weighty.insert(0, time.is_real());
            light.extend(time.plain_times());
        }
        weighty.extend(light);
        weighty
    }
}
