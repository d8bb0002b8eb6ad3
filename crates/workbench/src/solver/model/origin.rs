//! `context.origin` of a symbolic resource.

use toolgate_core::call::ValueOrigin;
use toolgate_core::cedar::Expr;
use toolgate_core::policy::TRUSTED_DESTINATIONS;

use super::entities::{CallEntity, ModelEntities};
use super::value::{Symbolic, SymbolicUid};
use super::variables::{Choice, ResourceSlot, VariableKey, View};
use super::{Modelled, SideModel};
use crate::solver::formula::{all, any, implies, no, not, yes};

impl SideModel<'_> {
    pub(super) fn origin(&self, store: &ModelEntities<'_>, resource: &CallEntity) -> Modelled<Symbolic> {
        let (mut cases, mut is_higher) = (Vec::new(), no());
        for origin in ValueOrigin::ALL.into_iter().rev() {
            let reaches = self.reaches(store, resource, origin)?;
            cases.push((all([reaches.clone(), not(is_higher)]), Symbolic::Term(Expr::val(origin.as_str()))));
            is_higher = reaches;
        }
        Ok(Symbolic::Cases(cases))
    }

    /// Whether the resource has this origin or a more trusted one.
    fn reaches(&self, store: &ModelEntities<'_>, resource: &CallEntity, least: ValueOrigin) -> Modelled<Expr> {
        if least == ValueOrigin::None {
            return Ok(yes());
        }
        let slot = resource.slot.clone();
        let slot =
            slot.unwrap_or_else(|| ResourceSlot { selector: resource.reference.id.to_string(), view: View::Below });
        let origins = ValueOrigin::ALL.into_iter().filter(|origin| *origin >= least);
        let mut by_run = any(origins.map(|origin| self.call.variables.flag(VariableKey::Origin(slot.clone(), origin))));
        if resource.access.is_some() {
            // What a query touches is never looked up in the run.
            by_run = Expr::val(false);
        }
        if resource.reference.type_name == "Server" {
            // It has the weakest origin of what the call names. Its own variables stand for the other items of lists.
            let (mut named, mut weakest) = (Vec::new(), vec![by_run]);
            for bound in self.bound().iter().filter(|it| it.binding.is_some_and(|(_, it)| !it.is_additional())) {
                let entity = self.entity(bound, &bound.slot, self.call.named(&bound.slot));
                let own = store.own.iter().copied().chain([&entity]).collect();
                weakest.push(implies(
                    entity.is_there.clone(),
                    self.reaches(&ModelEntities { own, ..*store }, &entity, least)?,
                ));
                named.push(entity.is_there);
            }
            by_run = all(weakest.into_iter().chain([any(named)]));
        }
        if least == ValueOrigin::User || resource.reference.type_name == "Path" {
            return Ok(by_run);
        }
        let (type_name, id) = TRUSTED_DESTINATIONS;
        let is_listed = store.is_in(&resource.reference, &SymbolicUid::new(type_name, Expr::val(id)))?;
        // A listed address that comes with a display name has only what the run gives it.
        let is_email = resource.reference.type_name == "Email";
        let is_respelled = is_email.then(|| self.call.variables.flag(VariableKey::Origin(slot, ValueOrigin::None)));
        Ok(any([by_run, all([is_listed, not(any(is_respelled))])]))
    }
}

impl Choice {
    /// The origin that the run gives the value of a binding.
    pub(crate) fn origin(&self, slot: &ResourceSlot) -> ValueOrigin {
        let is_set = |origin: &ValueOrigin| self.flag(&VariableKey::Origin(slot.clone(), *origin)) == Some(true);
        ValueOrigin::ALL.into_iter().rfind(is_set).unwrap_or_default()
    }
}
