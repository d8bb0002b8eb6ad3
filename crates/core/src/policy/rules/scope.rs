//! Whether a rule's scope fits, which needs no arguments and no run.

use super::portable::{is_known, portable_path, resource_is_path};
use super::{Rule, RuleReads, entity_literals, widen};
use crate::catalog::needs_named_permit;
use crate::cedar::{
    ActionConstraint, Effect, Entity, EntityReference, EntityType, EntityUID, Expr, Policy,
    PrincipalOrResourceConstraint as Constraint,
};
use crate::paths::PortablePath;
use crate::policy::{RequestEntity, entity_type, uid};

impl Rule {
    pub fn fits_principal(&self, principal: &RequestEntity) -> bool {
        let scope = self.principal_scope();
        let stand_in = principal.stand_in.as_ref().filter(|_| self.is_forbid());
        fits(scope, principal)
            || stand_in.is_some_and(|member| fits_through(scope, principal.uid().entity_type(), member))
    }

    pub fn fits_resource(&self, resource: &RequestEntity) -> bool {
        if let Some(portable) = self.portable_scope() {
            return self.fits_portable_scope(portable, resource);
        }
        let name = resource.uid().entity_type();
        fits(self.resource_scope(), resource)
            || resource.stand_in.as_ref().is_some_and(|server| self.covers_server(name, server))
    }

    pub(super) fn portable_scope(&self) -> Option<PortablePath<'_>> {
        portable_path(self.resource_scope().get_euid()?)
    }

    /// Where the folder is unknown, a forbid fits every path and a permit none.
    fn fits_portable_scope(&self, portable: PortablePath<'_>, resource: &RequestEntity) -> bool {
        let name = resource.uid().entity_type();
        if matches!(self.resource_scope(), Constraint::IsIn(only, _) if **only != *name) {
            return false;
        }
        let Some(path) = resource.folders.as_ref().and_then(|folders| folders.resolve(portable)) else {
            return self.is_forbid() && *name == entity_type("Path");
        };
        match self.resource_scope() {
            Constraint::Eq(_) => *resource.uid() == uid("Path", &path),
            _ => is_in(resource, &uid("Path", &path)),
        }
    }

    /// Whether it is a forbid whose scope fits every resource of this type in calls to this server.
    pub fn covers_server(&self, name: &EntityType, server: &Entity) -> bool {
        let scope = self.resource_scope();
        match scope {
            _ if !self.is_forbid() => false,
            Constraint::Is(_) => is_forbid_on_servers(&self.policy),
            _ => fits(scope, server) || fits_through(scope, name, server),
        }
    }

    /// `fits_principal` and `fits_resource` as expressions, for the solver.
    pub fn scope_tests(&self) -> [Expr; 2] {
        let resource = match self.resource_scope() {
            Constraint::Is(_) if is_forbid_on_servers(&self.policy) => Expr::val(true),
            _ => self.policy.resource_constraint().as_expr(),
        };
        let principal = widen::bound(&self.policy.principal_constraint().as_expr(), self.is_forbid());
        let Some(portable) = self.portable_scope() else {
            return [principal, widen::bound(&resource, self.is_forbid())];
        };
        let admits_paths = !matches!(self.resource_scope(), Constraint::IsIn(only, _) if **only != entity_type("Path"));
        let without_folder = if self.is_forbid() && admits_paths { resource_is_path() } else { Expr::val(false) };
        [principal, Expr::ite(is_known(portable.base), resource, without_folder)]
    }

    /// Whether the rule was written with this action in mind. Most actions need not be named for that.
    pub(crate) fn was_written_for(&self, action: &EntityUID) -> bool {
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
            ActionConstraint::In(uids) => {
                uids.iter().any(|uid| is_in(action, uid)) || self.readings.contains(action.uid())
            }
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

/// Whether a forbid's scope is about servers. `resource is Server` is that only if a condition then says which.
/// Otherwise it stands for the calls that name no resource.
pub(super) fn is_forbid_on_servers(policy: &Policy) -> bool {
    policy.effect() == Effect::Forbid
        && match policy.template().resource_constraint().as_inner() {
            Constraint::Is(only) => {
                is_server(only) && policy.non_scope_constraints().is_some_and(widen::picks_the_resource)
            }
            Constraint::IsIn(only, _) => is_server(only),
            scope => scope.get_euid().is_some_and(|uid| is_server(uid.entity_type())),
        }
}

/// For the group `SERVER/*`, the actions that read that server's resources and prompts.
pub(super) fn readings_beside(group: &EntityUID) -> Vec<EntityUID> {
    let Some(server) = group.eid().as_ref().strip_suffix("/*") else { return Vec::new() };
    ["resources/read", "prompts/get"].map(|method| uid("Action", &format!("{server}:{method}"))).into()
}

/// The readings that a forbid covers through its scope. One that names a tool or reads arguments is only about tools.
pub(super) fn forbidden_readings(policy: &Policy, reads: &RuleReads) -> Vec<EntityUID> {
    let is_tool = |named: &EntityUID| {
        let id: &str = named.eid().as_ref();
        *named.entity_type() == entity_type("Action") && id.contains('/') && !id.contains(['*', ':'])
    };
    let mut named = policy.non_scope_constraints().into_iter().flat_map(entity_literals);
    let is_about_tools =
        named.any(|(named, _)| is_tool(named)) || reads.needs(&["input"]) || reads.needs(&["precheck"]);
    if policy.effect() == Effect::Permit || is_about_tools {
        return Vec::new();
    }
    policy.action_constraint().iter_euids().flat_map(readings_beside).collect()
}

pub(super) fn is_server(name: &EntityType) -> bool {
    *name == entity_type("Server")
}

/// Whether an entity of this type is in the scope by way of its stand-in.
fn fits_through(constraint: &Constraint, name: &EntityType, stand_in: &Entity) -> bool {
    let is_inside = constraint.get_euid().is_some_and(|uid| is_in(stand_in, uid));
    match constraint {
        Constraint::In(_) => is_inside,
        Constraint::IsIn(only, _) => is_inside && **only == *name,
        _ => false,
    }
}

fn fits(constraint: &Constraint, entity: &Entity) -> bool {
    let (named, name) = (constraint.get_euid(), entity.uid().entity_type());
    match constraint {
        Constraint::Any => true,
        Constraint::Is(only) => **only == *name,
        Constraint::Eq(_) => named.is_some_and(|uid| entity.uid() == &**uid),
        Constraint::In(_) | Constraint::IsIn(..) => fits_through(constraint, name, entity),
    }
}

fn is_in(entity: &Entity, uid: &EntityUID) -> bool {
    entity.uid() == uid || entity.is_descendant_of(uid)
}
