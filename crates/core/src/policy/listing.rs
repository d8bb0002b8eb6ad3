//! What a caller is shown. Only scopes count, so a list does not change with arguments, the run or the time.

use super::entities::entity_type;
use super::rules::Rule;
use super::{RequestEntity, Resource, Rulebook};
use crate::call::Caller;
use crate::catalog::Action;
use crate::cedar::Entity;

impl Rulebook {
    /// Whether each party has a permit whose scope fits, and no forbid without conditions covers every call.
    /// `resource` is the URI or prompt, when the list names one.
    pub fn lists(&self, caller: &Caller, action: &Action, resource: Option<&Resource>) -> bool {
        if !caller.was_given(&action.id) {
            return false;
        }
        let parties = self.parties(caller);
        let server = Resource::server(&action.server);
        let known = |type_name: &str| {
            let resource = resource.or((type_name == "Server").then_some(&server))?;
            Some(self.resource_on(&action.server, resource))
        };
        action.effects().filter_map(|effect| self.directory.action(action, effect)).any(|entity| {
            let is_open = |type_name: &&str| {
                let known = known(type_name);
                parties.iter().all(|party| self.is_open(party, entity, &action.server, type_name, known.as_ref()))
            };
            let required = action.required_types();
            if required.is_empty() { action.resource_types().iter().any(is_open) } else { required.iter().all(is_open) }
        })
    }

    fn is_open(
        &self,
        party: &RequestEntity,
        action: &Entity,
        server: &str,
        type_name: &str,
        known: Option<&RequestEntity>,
    ) -> bool {
        let bucket = self.index.bucket(action, party);
        let positions = known.map_or_else(|| bucket.all(), |resource| bucket.candidates(resource));
        let rules: Vec<_> =
            self.rules_at(&positions).filter(|rule| rule.fits_principal(party) && rule.fits_action(action)).collect();
        let name = entity_type(type_name);
        let schema = self.schema().as_ref();
        let can_be_in =
            |holder: &_| schema.get_entity_type(holder).is_some_and(|it| it.has_descendant_entity_type(&name));
        let may_fit = |rule: &Rule| {
            known.map_or_else(|| rule.may_fit_resource_type(&name, can_be_in), |resource| rule.fits_resource(resource))
        };
        let server = self.directory.server(server);
        let covers = |rule: &Rule| match known {
            Some(resource) => rule.fits_resource(resource),
            None => rule.covers_resource_type(&name) || server.is_some_and(|server| rule.covers_server(&name, server)),
        };
        rules.iter().any(|rule| !rule.is_forbid() && may_fit(rule))
            && !rules.iter().any(|rule| rule.is_forbid() && !rule.has_conditions() && covers(rule))
    }
}
