//! The resources that a symbolic call touches.

use toolgate_core::catalog::ActionKind;
use toolgate_core::cedar::Expr;
use toolgate_core::config::{Binding, Selector};
use toolgate_core::policy::rules::Rule;

use super::SideModel;
use super::entities::CallEntity;
use super::value::{Symbolic, SymbolicUid};
use super::variables::{ResourceSlot, VariableKey, View};
use crate::solver::formula::{all, any, not, yes};

/// A resource that a symbolic call touches.
pub(crate) struct TouchedResource {
    pub entity: CallEntity,
    /// Whether it is a path that stands for all below it.
    pub is_folder: bool,
}

/// A variable resource with the binding that yields it. It is used to constrain the resource,
/// and to turn it into an argument.
#[derive(Clone)]
pub(crate) struct BoundResource<'a> {
    pub slot: ResourceSlot,
    pub type_name: &'a str,
    /// Absent for the URI or prompt that is read.
    pub binding: Option<(&'a Selector, &'a Binding)>,
}

impl<'a> SideModel<'a> {
    pub(super) fn bound(&self) -> Vec<BoundResource<'a>> {
        let slot = |selector: &str, view| ResourceSlot { selector: selector.to_owned(), view };
        let target = |type_name| BoundResource { slot: slot("", View::Shared), type_name, binding: None };
        match self.action.kind {
            ActionKind::Resources => return vec![target("Uri")],
            ActionKind::Prompts => return vec![target("Prompt")],
            ActionKind::Tool => {}
        }
        let bound = self.action.bindings.iter().map(|(selector, binding)| {
            let mut newer = self.call.action.bindings.iter();
            let type_name = binding.entity_type.as_str();
            let is_shared = newer.any(|(other, newer)| other == selector && yields_the_same(binding, newer))
                && (type_name != "Path" || self.side.has_root_of(self.call.new, &self.action.server));
            let slot = slot(selector.as_str(), if is_shared { View::Shared } else { View::Old });
            BoundResource { slot, type_name, binding: Some((selector, binding)) }
        });
        bound.collect()
    }

    /// The resources, and whether a binding refuses the call for want of a value.
    pub(super) fn resources(&self) -> (Vec<TouchedResource>, Expr) {
        let bound = self.bound();
        let is_optional = |bound: &BoundResource<'_>| bound.binding.is_some_and(|(_, binding)| binding.optional);
        let (mut touched, mut misfits) = (Vec::new(), Vec::new());
        for bound in &bound {
            if let Some((_, schema)) = bound.binding.and_then(|(_, binding)| binding.database()) {
                let (resources, misfit) = self.query_resources(bound, schema);
                touched.extend(resources);
                misfits.push(misfit);
                continue;
            }
            let is_folder = bound.type_name == "Path" && bound.binding.is_some_and(|(_, binding)| binding.recursive);
            let is_there = self.call.named(&bound.slot);
            touched.push(TouchedResource { entity: self.entity(bound, &bound.slot, is_there.clone()), is_folder });
            if self.call.follows_link_in(bound) {
                let slot = ResourceSlot { view: View::Link, ..bound.slot.clone() };
                let is_there = all([is_there, self.call.named(&slot)]);
                touched.push(TouchedResource { entity: self.entity(bound, &slot, is_there), is_folder });
            }
        }
        let configured =
            || bound.iter().filter(|bound| bound.binding.is_none_or(|(_, binding)| !binding.is_additional()));
        let names = |type_name: Option<&str>| {
            let of_type = configured().filter(|bound| type_name.is_none_or(|name| name == bound.type_name));
            any(of_type.map(|bound| self.call.named(&bound.slot)))
        };
        let is_open_ended =
            configured().filter(|bound| is_optional(bound)).map(|bound| not(names(Some(bound.type_name))));
        let server = CallEntity {
            is_there: any(is_open_ended.chain([not(names(None))])),
            ..CallEntity::new(SymbolicUid::new("Server", Expr::val(self.action.server.as_str())))
        };
        touched.push(TouchedResource { entity: server, is_folder: false });
        let missing = bound.iter().filter(|bound| !is_optional(bound)).map(|bound| not(self.call.named(&bound.slot)));
        (touched, any(missing.chain(misfits)))
    }

    pub(super) fn entity(&self, bound: &BoundResource<'_>, slot: &ResourceSlot, is_there: Expr) -> CallEntity {
        let variables = &self.call.variables;
        let id = variables.text(VariableKey::Id(slot.clone()));
        let derived = |name, cedar_type| {
            let is_read = self.call.rules.iter().any(|rule| names_attribute(rule, name));
            is_read.then(|| (name, variables.of_type(VariableKey::Attribute(slot.clone(), name), cedar_type)))
        };
        let attributes = match bound.type_name {
            "Path" => vec![Some(("path", id.clone())), derived("name", "String"), derived("extension", "String")],
            "Host" => vec![
                Some(("name", id.clone())),
                derived("scheme", "String"),
                derived("port", "Long"),
                derived("private", "Bool"),
            ],
            "Uri" => vec![Some(("uri", id.clone())), derived("scheme", "String")],
            "Prompt" => vec![Some(("name", id.clone()))],
            _ => Vec::new(),
        };
        let parent = bound.binding.and_then(|(_, binding)| binding.parent.as_ref()).filter(|_| attributes.is_empty());
        let parent = parent.map(|parent| {
            SymbolicUid::new(parent.entity_type.as_str(), variables.text(VariableKey::Parent(slot.clone())))
        });
        let positions = if bound.type_name == "Path" { self.call.positions(slot) } else { Vec::new() };
        CallEntity {
            is_there,
            parents: Vec::from_iter(parent.map(|parent| (yes(), parent))),
            attributes: attributes.into_iter().flatten().map(|(name, term)| (name, Symbolic::Term(term))).collect(),
            slot: Some(slot.clone()),
            ..CallEntity::new(SymbolicUid { positions, ..SymbolicUid::new(bound.type_name, id) })
        }
    }
}

impl super::SymbolicCall<'_> {
    /// Whether a binding yields a resource, in a call that the new side accepts.
    pub(super) fn named(&self, slot: &ResourceSlot) -> Expr {
        let mut bindings = self.action.bindings.iter();
        let is_optional = bindings.any(|(selector, binding)| selector.as_str() == slot.selector && binding.optional);
        let is_certain = slot.view == View::Shared && !is_optional;
        if is_certain { yes() } else { self.variables.flag(VariableKey::Named(slot.clone())) }
    }

    /// Where a link leads is judged too. That is no different from naming it, unless a rule reads the argument's text.
    pub(super) fn follows_link_in(&self, bound: &BoundResource<'_>) -> bool {
        let argument = bound.binding.and_then(|(selector, _)| selector.argument());
        let path: Vec<_> = ["input"].into_iter().chain(argument).collect();
        bound.type_name == "Path"
            && bound.slot.view == View::Shared
            && self.new.is_local(&self.action.server)
            && self.rules.iter().any(|rule| rule.reads.needs(&path))
    }
}

/// An optional binding takes empty text for no value, where a required one may still build an id from it.
fn yields_the_same(older: &Binding, newer: &Binding) -> bool {
    let may_fill_empty = older.optional && !newer.optional && newer.template.is_some();
    !may_fill_empty && newer.reads_like(older)
}

fn names_attribute(rule: &Rule, name: &str) -> bool {
    use toolgate_core::cedar::ExprKind::{ExtHasAttr, GetAttr, HasAttr};
    rule.policy.non_scope_constraints().into_iter().flat_map(Expr::subexpressions).any(|part| match part.expr_kind() {
        GetAttr { attr, .. } | HasAttr { attr, .. } => attr == name,
        ExtHasAttr { attrs, .. } => attrs.iter().any(|attr| attr == name),
        _ => false,
    })
}
