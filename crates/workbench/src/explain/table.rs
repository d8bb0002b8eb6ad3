//! What one caller may do with each tool, before any arguments, run or time are known.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use toolgate_core::call::{Caller, Effect};
use toolgate_core::catalog::Action;
use toolgate_core::cedar::{
    Context, Entity, EntityUIDEntry, Evaluator, Expr, ExprKind, Extensions, Request, SlotEnv, Value, Var,
};
use toolgate_core::policy::rules::Rule;
use toolgate_core::policy::{RequestEntity, Resource, Rulebook, entity_type};

use crate::condition::{self, ConditionNode, joined};

/// Whether a caller may use a tool, as far as that is known before a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolAccess {
    /// The policies allow every call.
    Allowed,
    /// It depends on the resource, the arguments, the run or the time.
    Conditional,
    /// No call goes ahead without a person's approval.
    Held,
    Denied,
}

/// One tool in the table of what a caller may do.
#[derive(Debug, Serialize)]
pub struct AccessRow {
    pub tool: String,
    pub effect: Effect,
    pub external: bool,
    pub access: ToolAccess,
    /// The policies that apply, or may.
    pub policies: Vec<String>,
    /// Whether `allow_writes` is what denies it.
    pub writes_off: bool,
}

/// A truth value, or `None` if it is not known before the call.
type MaybeBool = Option<bool>;

pub fn table(rulebook: &Rulebook, caller: &Caller) -> Vec<AccessRow> {
    let parties = rulebook.parties(caller);
    let tools = rulebook.catalog().servers().flat_map(|(_, server)| server.tools());
    let tools = tools.chain(rulebook.actions_in_use().filter(|action| action.is_net()));
    let rows = tools.map(|tool| {
        let mut asking = AccessEvaluator { rulebook, caller, parties: &parties, tool, policies: BTreeSet::new() };
        let access =
            match [false, true].map(|approved| agreed(tool.effects().map(|effect| asking.allows(effect, approved)))) {
                [Some(true), _] => ToolAccess::Allowed,
                [None, _] => ToolAccess::Conditional,
                [Some(false), Some(false)] => ToolAccess::Denied,
                [Some(false), _] => ToolAccess::Held,
            };
        let writes_off = tool.effect != Effect::Read && !rulebook.config().allow_writes;
        let policies = asking.policies.into_iter().map(str::to_owned).collect();
        AccessRow { tool: tool.id.clone(), effect: tool.effect, external: tool.external, access, policies, writes_off }
    });
    rows.collect()
}

/// Evaluates the rules for one caller and one tool, without arguments, run or time.
struct AccessEvaluator<'a> {
    rulebook: &'a Rulebook,
    caller: &'a Caller,
    parties: &'a [RequestEntity],
    tool: &'a Action,
    policies: BTreeSet<&'a str>,
}

impl AccessEvaluator<'_> {
    fn allows(&mut self, effect: Effect, approved: bool) -> MaybeBool {
        if effect != Effect::Read && !self.rulebook.config().allow_writes {
            return Some(false);
        }
        let action = self.rulebook.directory().action(self.tool, effect)?;
        let (required, mut by_type) = (self.tool.required_types(), Vec::new());
        for type_name in self.tool.resource_types() {
            let answers = self.parties.iter().map(|party| self.allows_party(party, action, type_name, approved));
            by_type.push((type_name, joined(answers, false)));
        }
        let is_barred = by_type.iter().any(|(name, answer)| required.contains(name) && *answer == Some(false));
        if is_barred { Some(false) } else { agreed(by_type.into_iter().map(|(_, answer)| answer)) }
    }

    fn allows_party(&mut self, party: &RequestEntity, action: &Arc<Entity>, kind: &str, approved: bool) -> MaybeBool {
        let (mut permits, mut forbids) = (Vec::new(), Vec::new());
        for rule in self.rulebook.rules().iter().filter(|rule| rule.fits_principal(party) && rule.fits_action(action)) {
            if !rule.masks.is_empty() && !self.rulebook.can_mask_results_of(self.tool) {
                continue;
            }
            let applies = joined([self.fits(rule, kind), self.holds(rule, party, action, approved)], false);
            self.policies.extend((applies != Some(false)).then_some(rule.id.as_str()));
            if rule.is_forbid() { &mut forbids } else { &mut permits }.push(applies);
        }
        joined([joined(permits, true), joined(forbids, true).map(|forbidden| !forbidden)], false)
    }

    fn fits(&self, rule: &Rule, type_name: &str) -> MaybeBool {
        if type_name == "Server" {
            return Some(rule.fits_resource(&self.server()));
        }
        let (name, schema) = (entity_type(type_name), self.rulebook.schema().as_ref());
        let can_be_in =
            |holder: &_| schema.get_entity_type(holder).is_some_and(|it| it.has_descendant_entity_type(&name));
        if rule.covers_server(&name, &self.server()) {
            Some(true)
        } else if rule.may_fit_resource_type(&name, can_be_in) {
            rule.covers_resource_type(&name).then_some(true)
        } else {
            Some(false)
        }
    }

    fn holds(&self, rule: &Rule, party: &Entity, action: &Arc<Entity>, approved: bool) -> MaybeBool {
        let Some(conditions) = &rule.conditions else { return Some(true) };
        let own: Vec<_> = self.parties.iter().flat_map(RequestEntity::entities).chain([action]).collect();
        let entities = self.rulebook.directory().slice(&own, rule.literals.iter(), rule.reads.hops, None).ok()?;
        let user = self.caller.user.as_ref().and(self.parties.last()).map(|user| ("user", user.uid().clone().into()));
        let members = [
            ("approved", approved.into()),
            ("agent", self.parties.first()?.uid().clone().into()),
            ("confined", self.caller.confined.into()),
        ];
        let context = members.into_iter().chain(user).map(|(name, value): (&str, Value)| (name.into(), value));
        let known = |entity: &Entity| EntityUIDEntry::known(entity.uid().clone(), None);
        let context = Context::Value(Arc::new(context.collect()));
        let request = Request::new_unchecked(known(party), known(action), known(&self.server()), Some(context));
        truth(conditions, &Evaluator::new(request, &entities, Extensions::all_available()))
    }

    fn server(&self) -> RequestEntity {
        self.rulebook.resource_on(&self.tool.server, &Resource::server(&self.tool.server))
    }
}

fn truth(expression: &Expr, evaluator: &Evaluator<'_>) -> MaybeBool {
    match condition::shape(expression) {
        ConditionNode::Not(inner) => truth(inner, evaluator).map(|value| !value),
        ConditionNode::Joined(sides, settling) => joined(sides.map(|side| truth(side, evaluator)), settling),
        ConditionNode::Test if is_known(expression) => {
            Some(evaluator.interpret(expression, &SlotEnv::new()).ok()? == Value::from(true))
        }
        ConditionNode::Test => None,
    }
}

/// Whether a test reads only the caller, the action and the approval.
fn is_known(test: &Expr) -> bool {
    let is_context = |object: &Expr| matches!(object.expr_kind(), ExprKind::Var(Var::Context));
    let unknowns = test.subexpressions().map(|part| match part.expr_kind() {
        ExprKind::Var(Var::Context | Var::Resource) => 1,
        ExprKind::GetAttr { expr, attr } | ExprKind::HasAttr { expr, attr } if is_context(expr) => {
            if matches!(attr.as_str(), "approved" | "agent" | "user" | "confined") { -1 } else { 0 }
        }
        _ => 0,
    });
    unknowns.sum::<i64>() == 0
}

fn agreed(values: impl Iterator<Item = MaybeBool>) -> MaybeBool {
    values.reduce(|first, second| first.filter(|_| first == second))?
}
