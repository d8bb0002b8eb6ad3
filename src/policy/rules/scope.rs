//! Whether a rule's scope fits, which needs no arguments and no run.

use cedar_policy_core::ast::{
    ActionConstraint, Entity, EntityReference, EntityType, EntityUID, PrincipalOrResourceConstraint as Constraint,
};

use super::Rule;
use crate::catalog::needs_named_permit;

impl Rule {
    pub fn fits_principal(&self, principal: &Entity) -> bool {
        fits(self.principal_scope(), principal)
    }

    pub fn fits_resource(&self, resource: &Entity) -> bool {
        fits(self.resource_scope(), resource)
    }

    /// Whether the rule was written with this action in mind. Most actions need not be named for that.
    pub fn was_written_for(&self, action: &EntityUID) -> bool {
        !needs_named_permit(action.eid().as_ref())
            || self.policy.action_constraint().iter_euids().chain(&self.literals).any(|named| named == action)
    }

    pub fn fits_action(&self, action: &Entity) -> bool {
        if !self.is_forbid() && !self.was_written_for(action.uid()) {
            return false;
        }
        match self.policy.action_constraint() {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(uid) => action.uid() == &**uid,
            ActionConstraint::In(uids) => uids.iter().any(|uid| is_in(action, uid)),
        }
    }

    pub fn principal_scope(&self) -> &Constraint {
        self.policy.template().principal_constraint().as_inner()
    }

    pub fn resource_scope(&self) -> &Constraint {
        self.policy.template().resource_constraint().as_inner()
    }

    /// Whether some resource of this type fits. `can_be_in` says which types may hold it.
    pub fn may_fit_resource_type(&self, name: &EntityType, can_be_in: impl Fn(&EntityType) -> bool) -> bool {
        let may_hold = |uid: &EntityUID| uid.entity_type() == name || can_be_in(uid.entity_type());
        let named = self.resource_scope().get_euid();
        match self.resource_scope() {
            Constraint::Any => true,
            Constraint::Is(only) => **only == *name,
            Constraint::Eq(_) => named.is_some_and(|uid| uid.entity_type() == name),
            Constraint::In(_) => named.is_some_and(|uid| may_hold(uid)),
            Constraint::IsIn(only, _) => **only == *name && named.is_some_and(|uid| may_hold(uid)),
        }
    }

    /// Whether every resource of this type fits.
    pub fn covers_resource_type(&self, name: &EntityType) -> bool {
        let is_root =
            |uid: &EntityUID| uid.entity_type() == name && name.to_string() == "Path" && uid.eid().as_ref() == "/";
        match self.resource_scope() {
            Constraint::Any => true,
            Constraint::Is(only) => **only == *name,
            Constraint::In(EntityReference::EUID(uid)) => is_root(uid),
            Constraint::IsIn(only, EntityReference::EUID(uid)) => **only == *name && is_root(uid),
            _ => false,
        }
    }
}

fn fits(constraint: &Constraint, entity: &Entity) -> bool {
    let named = constraint.get_euid();
    match constraint {
        Constraint::Any => true,
        Constraint::Is(only) => entity.uid().entity_type() == &**only,
        Constraint::Eq(_) => named.is_some_and(|uid| entity.uid() == &**uid),
        Constraint::In(_) => named.is_some_and(|uid| is_in(entity, uid)),
        Constraint::IsIn(only, _) => {
            entity.uid().entity_type() == &**only && named.is_some_and(|uid| is_in(entity, uid))
        }
    }
}

fn is_in(entity: &Entity, uid: &EntityUID) -> bool {
    entity.uid() == uid || entity.is_descendant_of(uid)
}
