//! The search for a call that the new side lets further than the old one.

use std::collections::BTreeMap;

use toolgate_core::catalog::Action;
use toolgate_core::cedar::Expr;
use toolgate_core::policy::Resource;

use super::cvc5::{Assignment, Solver};
use super::example::{self, Counterexample};
use super::formula::{self, all, any, equal, equals_text, implies, not};
use super::model::{Choice, MaskQuestion, Modelled, SymbolicCall, VariableKey, View};
use super::side::{Side, SymbolicCaller};
use crate::vector::Step;

/// How many of the solver's leads may prove false before the answer is "unknown".
const MAX_ROUNDS: usize = 12;

/// The result of a search for a counterexample.
pub(crate) enum SearchResult {
    Nothing,
    Example(Box<Counterexample>),
    Unknown(String),
}

/// A search for a call that the new side lets further than the old one.
pub(crate) struct Search<'a> {
    pub call: SymbolicCall<'a>,
    /// For each label that only one side adds, a call that shows this.
    pub labellers: &'a BTreeMap<String, Step>,
}

impl Search<'_> {
    /// Searches the model's parts if it has any, and the whole model only if one of them leaves a doubt.
    pub(crate) async fn run(&self, solver: &mut Solver) -> SearchResult {
        let parts = self.call.parts();
        let mut is_settled = !parts.is_empty();
        for call in parts {
            match (Search { call, labellers: self.labellers }).search_model(solver).await {
                SearchResult::Nothing => {}
                example @ SearchResult::Example(_) => return example,
                SearchResult::Unknown(_) => {
                    is_settled = false;
                    break;
                }
            }
        }
        if is_settled { SearchResult::Nothing } else { self.search_model(solver).await }
    }

    async fn search_model(&self, solver: &mut Solver) -> SearchResult {
        let goals = match self.goals() {
            Ok(goals) => goals,
            Err(cause) => return SearchResult::Unknown(cause),
        };
        let mut unknown = None;
        for goal in goals {
            match self.search_goal(solver, goal).await {
                Ok(Some(example)) => return SearchResult::Example(Box::new(example)),
                Ok(None) => {}
                Err(cause) => unknown = unknown.or(Some(cause)),
            }
        }
        if unknown.is_none() {
            unknown = self.rule_out_overflow(solver).await.err();
        }
        unknown.map_or(SearchResult::Nothing, SearchResult::Unknown)
    }

    /// The ways to a wider decision: allowed where it was not, allowed once approved where it was not, and held where
    /// an error denied it.
    fn goals(&self) -> Modelled<Vec<Expr>> {
        if matches!(self.call.mask_question, MaskQuestion::Lost(_)) {
            let approvals = [false].into_iter().chain(self.call.reads_approval().then_some(true));
            let decisions = approvals.map(|approved| self.call.decisions(approved));
            return decisions
                .map(|it| it.map(|(new, old)| all([new.allowed, not(new.masked), old.allowed, old.masked])))
                .collect();
        }
        let (new, old) = self.call.decisions(false)?;
        let mut goals = vec![all([new.allowed, not(old.allowed)])];
        if self.call.reads_approval() {
            let (approved, was_approved) = self.call.decisions(true)?;
            goals.push(all([approved.allowed.clone(), not(was_approved.allowed)]));
            let judges_holds = !self.call.old().is_some_and(|old| old.is_invariant);
            goals.extend(judges_holds.then(|| all([approved.allowed, not(new.broken), old.broken])));
        }
        Ok(goals)
    }

    async fn search_goal(&self, solver: &mut Solver, goal: Expr) -> Modelled<Option<Counterexample>> {
        if formula::is(&goal, false) {
            return Ok(None);
        }
        let goal = self.call.with_variables_for_parts_of_now(goal);
        let mut known = vec![self.call.facts(&goal), goal.clone()];
        let preferences = self.call.preferences(&goal);
        // Set once a lead has been put aside without proof that no real call is like it.
        let mut doubt = None;
        for _ in 0..MAX_ROUNDS {
            let Some(values) = self.satisfy(solver, &known, &[]).await? else { return doubt.map_or(Ok(None), Err) };
            let values = self.satisfy_preferences(solver, &known, &preferences).await.unwrap_or(values);
            let choice = self.call.variables.choice(&values);
            let mut resources = Vec::new();
            for case in example::cases(&self.call, &choice, self.labellers) {
                match super::masks::confirm(&self.call, case) {
                    Ok(example) => return Ok(Some(example)),
                    Err(touched) => resources.extend(touched),
                }
            }
            let corrections = self.corrections(&choice, &resources);
            if corrections.is_empty() {
                doubt = doubt.or_else(|| Some(why_unconfirmed(&choice)));
                known.extend([self.differs_from(&choice), self.call.has_a_real_time(&goal)]);
            }
            known.extend(corrections);
        }
        Err(doubt.unwrap_or_else(|| UNCONFIRMED.to_owned()))
    }

    async fn satisfy(&self, solver: &mut Solver, known: &[Expr], more: &[Expr]) -> Modelled<Option<Assignment>> {
        solver.satisfy(self.call.variables.declaration(), all(known.iter().chain(more).cloned())).await
    }

    /// Values that meet as many preferences as possible, in order. The list is halved until it fits.
    async fn satisfy_preferences(&self, solver: &mut Solver, known: &[Expr], wanted: &[Expr]) -> Option<Assignment> {
        let (mut known, mut pending, mut best) = (known.to_vec(), vec![wanted], None);
        while let Some(preferences) = pending.pop() {
            match self.satisfy(solver, &known, preferences).await {
                Ok(Some(values)) => {
                    known.extend_from_slice(preferences);
                    best = Some(values);
                }
                Ok(None) if preferences.len() > 1 => {
                    let (first, second) = preferences.split_at(preferences.len() / 2);
                    pending.extend([second, first]);
                }
                Ok(None) => {}
                Err(_) => break,
            }
        }
        best
    }

    /// Where the solver gave an id other attributes than `shape` does, the true ones.
    fn corrections(&self, choice: &Choice, resources: &[Resource]) -> Vec<Expr> {
        let mut corrections = Vec::new();
        for bound in self.call.bound() {
            let id_key = VariableKey::Id(bound.slot.clone());
            let is_it = |resource: &&Resource| {
                resource.type_name() == bound.type_name && Some(resource.id()) == choice.text(&id_key)
            };
            let Some((resource, id)) = resources.iter().find(is_it).zip(self.call.variables.used(&id_key)) else {
                continue;
            };
            // A host's scheme and port come from the URL, and not from its name.
            let attributes = resource.attributes().into_iter();
            for (name, value) in attributes.filter(|(name, _)| !matches!(*name, "scheme" | "port")) {
                let key = VariableKey::Attribute(bound.slot.clone(), name);
                if let Some(term) = self.call.variables.used(&key).filter(|_| choice.0.get(&key) != Some(&value)) {
                    corrections.push(implies(equals_text(&id, resource.id()), equal(&term, &value.into())));
                }
            }
        }
        corrections
    }

    fn differs_from(&self, choice: &Choice) -> Expr {
        let telling = self.call.variables.all().into_iter().filter(|(key, _)| {
            matches!(key, VariableKey::Id(slot) | VariableKey::Position(slot, _) if matches!(slot.view, View::Shared | View::Old))
                || matches!(key, VariableKey::Argument(..) | VariableKey::Given(_) | VariableKey::Named(_))
        });
        let chosen = telling.filter_map(|(key, term)| Some((term, Expr::val(choice.literal(&key)?.clone()))));
        any(chosen.map(|(term, value)| not(equal(&term, &value))))
    }

    async fn rule_out_overflow(&self, solver: &mut Solver) -> Modelled<()> {
        let unchecked = self.call.unchecked();
        if formula::is(&unchecked, true) {
            return Ok(());
        }
        let formula = Expr::and(self.call.facts(&unchecked), unchecked);
        match solver.may_fail(self.call.variables.declaration(), formula).await? {
            true => Err("a rule multiplies or shifts values that may overflow".to_owned()),
            false => Ok(()),
        }
    }
}

const UNCONFIRMED: &str = "the solver cannot rule a difference out, and no call that it proposed shows one";

fn why_unconfirmed(choice: &Choice) -> String {
    let mut causes = choice.0.keys().filter(|key| choice.flag(key) == Some(true)).filter_map(|key| match key {
        VariableKey::Named(slot) if slot.view == View::Link => Some(format!(
            "a call may get through when `{}` is a symbolic link: the rules read its text, and not where it leads",
            slot.selector
        )),
        VariableKey::Overfull(path) => {
            Some(format!("a call may get through when `context.{path}` is too large to be kept"))
        }
        VariableKey::SubAgent => Some("a sub-agent's call may get through, which no test vector can show".to_owned()),
        _ => None,
    });
    causes.next().unwrap_or_else(|| UNCONFIRMED.to_owned())
}

/// Some call that a side allows or holds.
pub(crate) async fn any_call(solver: &mut Solver, side: &Side, action: &Action, who: &SymbolicCaller) -> SearchResult {
    let (drift, labellers) = Default::default();
    Search { call: SymbolicCall::new(side, action, who, None, &drift), labellers: &labellers }.run(solver).await
}
