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
mod local_time;
mod origin;
mod parties;
mod playbook;
mod portable;
mod precheck;
mod preferences;
mod resources;
mod spellings;
mod sql;
mod value;
mod variables;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

pub(crate) use arguments::{field_at, prefixes};
use entities::{CallEntity, ListedEntities, ModelEntities};
use evaluate::SymbolicEvaluator;
pub(crate) use portable::ABOVE;
pub(crate) use resources::BoundResource;
use resources::TouchedResource;
pub(crate) use sql::ChosenUse;
use toolgate_core::call::Effect;
use toolgate_core::catalog::Action;
use toolgate_core::cedar::{Entity, Expr};
use toolgate_core::paths::BaseFolder;
use toolgate_core::policy::rules::Rule;
use value::{Symbolic, SymbolicUid};
pub(crate) use variables::{Choice, PartyRole, ResourceSlot, VariableKey, Variables, View};

use super::formula::{self, all, any, implies, no, not, yes};
use super::schema::InputSchema;
use super::side::{Side, SymbolicCaller};

/// A part of the model, or the reason why it cannot be built.
pub(crate) type Modelled<T> = Result<T, String>;

/// The labels that a run may lack under the new rules, or have only there.
#[derive(Default)]
pub(crate) struct LabelDrift {
    pub lost: BTreeSet<String>,
    pub gained: BTreeSet<String>,
}

impl LabelDrift {
    pub(crate) fn is_empty(&self) -> bool {
        self.lost.is_empty() && self.gained.is_empty()
    }
}

/// What a search asks about masks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MaskQuestion<'a> {
    /// Nothing: the gateway runs the call if it can, and a permit that masks counts like any other.
    None,
    /// The caller runs the tool itself, so no permit that masks applies.
    DecideOnly,
    /// Whether a call that both sides allow has this mask only on the old one.
    Lost(&'a str),
}

/// A call with variables, which stands for any call of one action by one caller
/// that the new side's `shape` accepts.
pub(crate) struct SymbolicCall<'a> {
    pub new: &'a Side,
    pub action: &'a Action,
    pub who: &'a SymbolicCaller,
    pub schema: InputSchema,
    pub variables: Variables,
    pub mask_question: MaskQuestion<'a>,
    old: Option<(&'a Side, &'a Action)>,
    drift: &'a LabelDrift,
    /// Those of both sides.
    rules: Vec<&'a Rule>,
    /// The caller's folders that those rules depend on.
    pub base_folders: BTreeSet<BaseFolder>,
    inner_paths: InnerPaths<'a>,
    nested: RefCell<Vec<portable::NestedPaths>>,
    unchecked: RefCell<Vec<Expr>>,
}

/// Which of the paths that rules name are judged when they are below a folder of the call.
#[derive(Clone, Copy)]
enum InnerPaths<'a> {
    All,
    Only(Option<&'a str>),
}

/// The model of how one side judges a symbolic call.
struct SideModel<'a> {
    call: &'a SymbolicCall<'a>,
    side: &'a Side,
    action: &'a Action,
    is_old: bool,
}

/// One side's decision on the call as formulas, with or without an approval.
pub(crate) struct SymbolicDecision {
    pub allowed: Expr,
    /// Some rule fails, so the call is denied and cannot be held.
    pub broken: Expr,
    /// A permit applies that has the mask in question.
    pub masked: Expr,
}

/// What rules are evaluated against: one effect, one party and one resource.
struct SymbolicRequest<'a> {
    action: &'a Entity,
    rules: &'a [&'a Rule],
    store: ModelEntities<'a>,
    party: &'a CallEntity,
    resource: &'a CallEntity,
}

impl<'a> SymbolicCall<'a> {
    /// Without `old`, or where that lacks the tool or the caller, nothing was allowed before.
    pub(crate) fn new(
        new: &'a Side,
        action: &'a Action,
        who: &'a SymbolicCaller,
        old: Option<&'a Side>,
        drift: &'a LabelDrift,
    ) -> Self {
        let old =
            old.filter(|old| old.callers().contains(who)).and_then(|old| Some((old, &**old.counterpart(action)?)));
        let rules: Vec<&Rule> =
            [(new, action)].into_iter().chain(old).flat_map(|(side, action)| side.rules_for(action)).collect();
        let (schema, variables) = (InputSchema::of(action), Variables::default());
        let base_folders = rules.iter().flat_map(|rule| rule.base_folders.iter().copied()).collect();
        let (inner_paths, (nested, unchecked)) = (InnerPaths::All, Default::default());
        Self {
            new,
            action,
            who,
            schema,
            variables,
            mask_question: MaskQuestion::None,
            old,
            drift,
            rules,
            base_folders,
            inner_paths,
            nested,
            unchecked,
        }
    }

    /// Smaller models, which each judge at most one path below a folder. With portable paths the whole one is slow,
    /// since each such path has variables of its own.
    ///
    /// What the old side refuses, it refuses for a resource of the call or for one path below. And a side that judges
    /// fewer paths allows more. So a difference that is in none of these models does not exist.
    pub(crate) fn parts(&self) -> Vec<Self> {
        let Some((old, action)) =
            self.old.filter(|_| !self.base_folders.is_empty() && self.mask_question == MaskQuestion::None)
        else {
            return Vec::new();
        };
        let named: BTreeSet<_> = old.rules_for(action).into_iter().flat_map(|rule| old.paths_named_by(rule)).collect();
        let part = |path| Self {
            inner_paths: InnerPaths::Only(path),
            ..Self::new(self.new, self.action, self.who, Some(old), self.drift)
        };
        [None].into_iter().chain(named.into_iter().map(Some)).map(part).collect()
    }

    pub(crate) fn old(&self) -> Option<&'a Side> {
        self.old.map(|(side, _)| side)
    }

    fn judges(&self) -> impl Iterator<Item = SideModel<'_>> {
        let new = SideModel { call: self, side: self.new, action: self.action, is_old: false };
        [new].into_iter().chain(self.old.map(|(side, action)| SideModel { call: self, side, action, is_old: true }))
    }

    /// The new side's decision, and the old side's.
    pub(crate) fn decisions(&self, approved: bool) -> Modelled<(SymbolicDecision, SymbolicDecision)> {
        let mut judges = self.judges();
        let mut next = || {
            judges.next().map_or(Ok(SymbolicDecision { allowed: no(), broken: no(), masked: no() }), |judge| {
                judge.decision(approved)
            })
        };
        Ok((next()?, next()?))
    }

    pub(crate) fn reads_approval(&self) -> bool {
        self.rules.iter().any(|rule| rule.reads.needs(&["approved"]))
    }

    /// The resources of both sides, the new side's last.
    pub(crate) fn bound(&self) -> Vec<BoundResource<'_>> {
        let mut bound: Vec<_> = self.judges().flat_map(|judge| judge.bound()).collect();
        let mut seen = BTreeSet::new();
        bound.retain(|bound| seen.insert(bound.slot.clone()));
        bound.reverse();
        bound
    }

    /// True, unless one of the terms whose overflow is not spelled out overflows.
    pub(crate) fn unchecked(&self) -> Expr {
        all(self.unchecked.borrow().iter().map(|term| Expr::is_eq(term.clone(), term.clone())))
    }
}

impl SideModel<'_> {
    fn decision(&self, approved: bool) -> Modelled<SymbolicDecision> {
        let (parties, listed) = (self.parties(), ListedEntities::new(&self.side.directory));
        let (touched, lacks_resource) = self.resources();
        let known_folders = self.known_folders();
        let claims = CallEntity::new(SymbolicUid::new(entities::CLAIMS, Expr::val("token")));
        let token = (*self.call.who == SymbolicCaller::Token).then_some(&self.call.variables);
        let (mut allowed, mut broken) = (vec![not(lacks_resource), not(self.refuses_a_finding())], Vec::new());
        let mut masked = Vec::new();
        let can_mask =
            self.call.mask_question != MaskQuestion::DecideOnly && self.side.rulebook.can_mask_results_of(self.action);
        for (has_effect, effect) in self.effects() {
            let action = self.side.directory.action(self.action, effect).ok_or("the action is not in the schema")?;
            if effect != Effect::Read && !self.side.config().allow_writes {
                allowed.push(not(has_effect));
                continue;
            }
            let groups = self.action.groups(effect).into_iter();
            let groups = groups.map(|group| (yes(), SymbolicUid::new("Action", Expr::val(group)))).collect();
            let own_action = CallEntity { parents: groups, ..CallEntity::new(SymbolicUid::of(action.uid())) };
            let rules: Vec<_> = self
                .side
                .rulebook
                .rules()
                .iter()
                .filter(|rule| rule.fits_action(action) && (can_mask || rule.masks.is_empty()))
                .collect();
            let store = |resource| {
                let own = parties.iter().chain([&own_action, &claims]).chain(resource).collect();
                ModelEntities { listed: &listed, own, token, known_folders: &known_folders }
            };
            let below = self.below(&rules, &touched)?;
            for party in &parties {
                let mut resources: Vec<_> =
                    touched.iter().map(|touched| (touched.entity.is_there.clone(), &touched.entity)).collect();
                for (path, forbids) in &below {
                    let pair = SymbolicRequest { action, rules: forbids, store: store(None), party, resource: path };
                    let concerns = value::some(forbids, |rule| {
                        let [principal, _] = rule.scope_tests();
                        self.fits(&pair, principal)
                    })?;
                    resources.push((all([path.is_there.clone(), concerns]), path));
                }
                for (is_judged, resource) in resources {
                    let is_judged = all([has_effect.clone(), party.is_there.clone(), is_judged]);
                    if !formula::is(&is_judged, false) {
                        let pair =
                            SymbolicRequest { action, rules: &rules, store: store(Some(resource)), party, resource };
                        let decision = self.judge(&pair, &parties, approved)?;
                        allowed.push(implies(is_judged.clone(), decision.allowed));
                        masked.push(all([is_judged.clone(), decision.masked]));
                        broken.push(all([is_judged, decision.broken]));
                    }
                }
            }
        }
        Ok(SymbolicDecision { allowed: all(allowed), broken: any(broken), masked: any(masked) })
    }

    /// Each effect that the call may have, with whether it does.
    fn effects(&self) -> Vec<(Expr, Effect)> {
        let switches = self.action.write_if.iter().filter(|_| self.action.effect == Effect::Read);
        let is_switched = any(switches.map(|name| self.call.given(&vec![name.clone()])));
        let reaches = |effect| match effect {
            _ if effect <= self.action.effect => yes(),
            Effect::Write => any([is_switched.clone(), self.queries_reach(effect)]),
            _ => self.queries_reach(effect),
        };
        let (writes, destroys) = (reaches(Effect::Write), reaches(Effect::Irreversible));
        let only_writes = all([writes.clone(), not(destroys.clone())]);
        let effects = [(not(writes), Effect::Read), (only_writes, Effect::Write), (destroys, Effect::Irreversible)];
        effects.into_iter().filter(|(has_it, _)| !formula::is(has_it, false)).collect()
    }

    /// The paths that a rule may hold back, each there when it is below a folder of the call, and those rules.
    fn below<'r>(
        &'r self,
        rules: &[&'r Rule],
        touched: &[TouchedResource],
    ) -> Modelled<Vec<(CallEntity, Vec<&'r Rule>)>> {
        let folders: Vec<_> =
            touched.iter().filter(|touched| touched.is_folder).map(|touched| &touched.entity).collect();
        let mut named = BTreeMap::<&str, Vec<_>>::new();
        for rule in rules.iter().filter(|_| !folders.is_empty()) {
            for path in self.side.paths_named_by(rule) {
                named.entry(path).or_default().push(*rule);
            }
        }
        if let InnerPaths::Only(only) = self.call.inner_paths {
            named.retain(|path, _| only == Some(*path));
        }
        let mut below = Vec::new();
        for (path, naming) in named {
            below.extend(self.named_below(path, &folders)?.into_iter().map(|entity| (entity, naming.clone())));
        }
        Ok(below)
    }

    fn judge(&self, pair: &SymbolicRequest<'_>, parties: &[CallEntity], approved: bool) -> Modelled<SymbolicDecision> {
        let (mut permits, mut forbids, mut failures, mut masking) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for rule in pair.rules {
            let cannot = |cause| format!("policy `{}` cannot be modelled: {cause}", rule.id);
            let fits = value::every(rule.scope_tests(), |scope| self.fits(pair, scope)).map_err(cannot)?;
            let holds = match rule.conditions.as_ref().filter(|_| !formula::is(&fits, false)) {
                None => yes(),
                Some(conditions) => {
                    let (context, has_gap) = self.context(&rule.reads, pair, parties, approved).map_err(cannot)?;
                    let (mut holds, mut fails) = self.evaluate(pair, &context, conditions).map_err(cannot)?;
                    if let Some(test) = &rule.lacks_folder {
                        let lacks = self.fits(pair, Expr::clone(test)).map_err(cannot)?;
                        fails = all([not(lacks.clone()), fails]);
                        holds = if rule.is_forbid() { any([lacks, holds]) } else { all([not(lacks), holds]) };
                    }
                    // An invariant must hold whatever the value is, so there its variable stands for an inexact one too.
                    let has_gap = if self.side.is_invariant { no() } else { has_gap };
                    failures.push(all([fits.clone(), any([has_gap, fails])]));
                    holds
                }
            };
            if rule.masks.iter().any(|mask| self.call.mask_question == MaskQuestion::Lost(mask.as_str())) {
                masking.push(all([fits.clone(), holds.clone()]));
            }
            if rule.is_forbid() { &mut forbids } else { &mut permits }.push(all([fits, holds]));
        }
        let broken = any(failures);
        Ok(SymbolicDecision {
            allowed: all([not(broken.clone()), not(any(forbids)), any(permits)]),
            broken,
            masked: any(masking),
        })
    }

    fn fits(&self, pair: &SymbolicRequest<'_>, scope: Expr) -> Modelled<Expr> {
        Ok(self.evaluate(pair, &Symbolic::record([self.called_server()]), &scope)?.0)
    }

    fn evaluate(&self, pair: &SymbolicRequest<'_>, context: &Symbolic, condition: &Expr) -> Modelled<(Expr, Expr)> {
        let evaluator = SymbolicEvaluator {
            store: &pair.store,
            principal: &pair.party.reference,
            action: &SymbolicUid::of(pair.action.uid()),
            resource: &pair.resource.reference,
            context,
            unchecked: &self.call.unchecked,
        };
        evaluator.condition(condition)
    }
}
