//! `shape` and `decide` as formulas.
//!
//! The model may admit calls that cannot be made, but leaves out none that can. So a formula that cannot be satisfied
//! is a proof, and one that can is only a lead until the real `decide` has confirmed it.

mod arguments;
mod context;
mod entities;
mod evaluate;
mod facts;
mod findings;
mod parties;
mod precheck;
mod resources;
mod spellings;
mod value;
mod variables;
mod wishes;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

pub use arguments::field_at;
use entities::{Listed, Own, Store, is_in_folder};
use evaluate::Evaluator;
pub use resources::Bound;
use resources::Touched;
use toolgate_core::call::Effect;
use toolgate_core::catalog::Action;
use toolgate_core::cedar::{Entity, Expr};
use toolgate_core::policy::rules::Rule;
use value::Reference;
pub use variables::{Choice, Key, Role, Variables, View};

use super::formula::{self, all, any, implies, no, not, yes};
use super::schema::InputSchema;
use super::side::{Side, Who};

/// A formula, or why there is none.
pub type Modelled<T> = Result<T, String>;

/// Labels that a run may lack under the new rules, or have only there.
#[derive(Default)]
pub struct Drift {
    pub lost: BTreeSet<String>,
    pub gained: BTreeSet<String>,
}

/// Any call of one action by one caller that the new side's `shape` accepts.
pub struct Call<'a> {
    pub new: &'a Side,
    pub action: &'a Action,
    pub who: &'a Who,
    pub schema: InputSchema,
    pub variables: Variables,
    old: Option<(&'a Side, &'a Action)>,
    drift: &'a Drift,
    /// Those of both sides.
    rules: Vec<&'a Rule>,
    unchecked: RefCell<Vec<Expr>>,
}

/// One side's view of the call.
struct Judge<'a> {
    call: &'a Call<'a>,
    side: &'a Side,
    action: &'a Action,
    is_old: bool,
}

/// What one side makes of the call, with or without an approval.
pub struct Standing {
    pub allowed: Expr,
    /// Some rule fails, so the call is denied and cannot be held.
    pub broken: Expr,
}

/// What rules are held against: one effect, one party and one resource.
struct Pair<'a> {
    action: &'a Entity,
    rules: &'a [&'a Rule],
    store: Store<'a>,
    party: &'a Own,
    resource: &'a Own,
}

impl<'a> Call<'a> {
    /// Without `old`, or where that lacks the tool or the caller, nothing was allowed before.
    pub fn new(new: &'a Side, action: &'a Action, who: &'a Who, old: Option<&'a Side>, drift: &'a Drift) -> Self {
        let old =
            old.filter(|old| old.callers().contains(who)).and_then(|old| Some((old, &**old.counterpart(action)?)));
        let rules = [(new, action)].into_iter().chain(old).flat_map(|(side, action)| side.rules_for(action)).collect();
        let (schema, variables) = (InputSchema::of(action), Variables::default());
        Self { new, action, who, schema, variables, old, drift, rules, unchecked: RefCell::default() }
    }

    pub fn old(&self) -> Option<&'a Side> {
        self.old.map(|(side, _)| side)
    }

    fn judges(&self) -> impl Iterator<Item = Judge<'_>> {
        let new = Judge { call: self, side: self.new, action: self.action, is_old: false };
        [new].into_iter().chain(self.old.map(|(side, action)| Judge { call: self, side, action, is_old: true }))
    }

    /// The new side's standing, and the old side's.
    pub fn standings(&self, approved: bool) -> Modelled<(Standing, Standing)> {
        let mut judges = self.judges();
        let mut next =
            || judges.next().map_or(Ok(Standing { allowed: no(), broken: no() }), |judge| judge.standing(approved));
        Ok((next()?, next()?))
    }

    pub fn reads_approval(&self) -> bool {
        self.rules.iter().any(|rule| rule.reads.needs(&["approved"]))
    }

    /// The resources of both sides, the new side's last.
    pub fn bound(&self) -> Vec<Bound<'_>> {
        let mut bound: Vec<_> = self.judges().flat_map(|judge| judge.bound()).collect();
        let mut seen = BTreeSet::new();
        bound.retain(|bound| seen.insert(bound.slot.clone()));
        bound.reverse();
        bound
    }

    /// True, unless one of the terms whose overflow is not spelled out overflows.
    pub fn unchecked(&self) -> Expr {
        all(self.unchecked.borrow().iter().map(|term| Expr::is_eq(term.clone(), term.clone())))
    }
}

impl Judge<'_> {
    fn standing(&self, approved: bool) -> Modelled<Standing> {
        let (parties, listed) = (self.parties(), Listed::new(&self.side.directory));
        let (touched, lacks_resource) = self.resources();
        let claims = Own::new(Reference::new(entities::CLAIMS, Expr::val("token")));
        let (mut allowed, mut broken) = (vec![not(lacks_resource), not(self.refuses_a_finding())], Vec::new());
        for (has_effect, effect) in self.effects() {
            let action = self.side.directory.action(self.action, effect).ok_or("the action is not in the schema")?;
            if effect != Effect::Read && !self.side.config().allow_writes {
                allowed.push(not(has_effect));
                continue;
            }
            let groups = self.action.groups(effect).into_iter();
            let groups = groups.map(|group| (yes(), Reference::new("Action", Expr::val(group)))).collect();
            let own_action = Own { parents: groups, ..Own::new(Reference::of(action.uid())) };
            let rules: Vec<_> = self.side.rulebook.rules().iter().filter(|rule| rule.fits_action(action)).collect();
            let store = |resource| {
                let own = parties.iter().chain([&own_action, &claims]).chain(resource).collect();
                Store { listed: &listed, own, token: (*self.call.who == Who::Token).then_some(&self.call.variables) }
            };
            let below = self.below(&rules, &touched)?;
            for party in &parties {
                let mut resources: Vec<_> =
                    touched.iter().map(|touched| (touched.entity.is_there.clone(), &touched.entity)).collect();
                for (path, forbids) in &below {
                    let bare = store(None);
                    let pair = Pair { action, rules: forbids, store: bare, party, resource: path };
                    let concerns = value::some(forbids, |rule| {
                        let [principal, _] = rule.scope_tests();
                        self.fits(&pair, principal)
                    })?;
                    resources.push((all([path.is_there.clone(), concerns]), path));
                }
                for (is_judged, resource) in resources {
                    let is_judged = all([has_effect.clone(), party.is_there.clone(), is_judged]);
                    if !formula::is(&is_judged, false) {
                        let pair = Pair { action, rules: &rules, store: store(Some(resource)), party, resource };
                        let standing = self.judge(&pair, &parties, approved)?;
                        allowed.push(implies(is_judged.clone(), standing.allowed));
                        broken.push(all([is_judged, standing.broken]));
                    }
                }
            }
        }
        Ok(Standing { allowed: all(allowed), broken: any(broken) })
    }

    /// Each effect that the call may have, with whether it does.
    fn effects(&self) -> Vec<(Expr, Effect)> {
        let switches = self.action.write_if.iter().filter(|_| self.action.effect == Effect::Read);
        let is_switched = any(switches.map(|name| self.call.given(&vec![name.clone()])));
        let effects = [(not(is_switched.clone()), self.action.effect), (is_switched, Effect::Write)];
        effects.into_iter().filter(|(has_it, _)| !formula::is(has_it, false)).collect()
    }

    /// The paths that a rule may hold back, each there when it is below a folder of the call, and those rules.
    fn below<'r>(&'r self, rules: &[&'r Rule], touched: &[Touched]) -> Modelled<Vec<(Own, Vec<&'r Rule>)>> {
        let folders: Vec<_> =
            touched.iter().filter(|touched| touched.is_folder).map(|touched| &touched.entity).collect();
        let mut named = BTreeMap::<&str, Vec<_>>::new();
        for rule in rules.iter().filter(|_| !folders.is_empty()) {
            for path in self.side.paths_named_by(rule) {
                named.entry(path).or_default().push(*rule);
            }
        }
        let below = named.into_iter().map(|(path, naming)| {
            let is_there = value::some(&folders, |folder| {
                Ok(all([folder.is_there.clone(), is_in_folder(&Expr::val(path), &folder.reference.id)?]))
            })?;
            Ok((Own { is_there, ..Own::path(path) }, naming))
        });
        below.collect()
    }

    fn judge(&self, pair: &Pair<'_>, parties: &[Own], approved: bool) -> Modelled<Standing> {
        let (mut permits, mut forbids, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for rule in pair.rules {
            let cannot = |cause| format!("policy `{}` cannot be modelled: {cause}", rule.id);
            let fits = value::every(rule.scope_tests(), |scope| self.fits(pair, scope)).map_err(cannot)?;
            let holds = match rule.conditions.as_ref().filter(|_| !formula::is(&fits, false)) {
                None => yes(),
                Some(conditions) => {
                    let (context, has_gap) = self.context(&rule.reads, parties, approved).map_err(cannot)?;
                    let (holds, fails) = self.evaluate(pair, &context, conditions).map_err(cannot)?;
                    // An invariant must hold whatever the value is, so there its variable stands for an inexact one too.
                    let has_gap = if self.side.is_invariant { no() } else { has_gap };
                    failures.push(all([fits.clone(), any([has_gap, fails])]));
                    holds
                }
            };
            if rule.is_forbid() { &mut forbids } else { &mut permits }.push(all([fits, holds]));
        }
        let broken = any(failures);
        Ok(Standing { allowed: all([not(broken.clone()), not(any(forbids)), any(permits)]), broken })
    }

    fn fits(&self, pair: &Pair<'_>, scope: Expr) -> Modelled<Expr> {
        Ok(self.evaluate(pair, &value::Symbolic::record([self.called_server()]), &scope)?.0)
    }

    fn evaluate(&self, pair: &Pair<'_>, context: &value::Symbolic, condition: &Expr) -> Modelled<(Expr, Expr)> {
        let evaluator = Evaluator {
            store: &pair.store,
            principal: &pair.party.reference,
            action: &Reference::of(pair.action.uid()),
            resource: &pair.resource.reference,
            context,
            unchecked: &self.call.unchecked,
        };
        evaluator.condition(condition)
    }
}
