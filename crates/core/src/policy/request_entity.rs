//! The parties and resources of a call, as the entities that rules are evaluated on.

use std::collections::HashSet;
use std::sync::Arc;

use super::rules::{POSSIBLE_GROUPS, Rule, entity_literals};
use super::{EntityStore, Resource, Rulebook, entity_type, uid};
use crate::call::{Caller, Party};
use crate::cedar::{Entity, EntityUID, Value};
use crate::config::Config;
use crate::paths::ResourceFolders;

/// The type of the entity that stands in for a party whose groups are unknown. Its id is the issuer's prefix.
pub const ANY_MEMBER: &str = "MemberOfEveryGroup";

/// The Cedar entity of a call's party or resource.
#[derive(Clone)]
pub struct RequestEntity {
    pub entity: Arc<Entity>,
    /// What it also counts as where that is against the caller. For a resource it is the call's server. For a party
    /// whose groups are unknown it is a member of every group that its token could have named.
    pub stand_in: Option<Arc<Entity>>,
    /// For a resource, what portable paths start from. Absent when no policy has one.
    pub folders: Option<ResourceFolders>,
}

impl RequestEntity {
    /// The entity, and then its stand-in.
    pub fn entities(&self) -> impl Iterator<Item = &Arc<Entity>> {
        std::iter::once(&self.entity).chain(&self.stand_in)
    }
}

impl std::ops::Deref for RequestEntity {
    type Target = Entity;

    fn deref(&self) -> &Entity {
        &self.entity
    }
}

impl From<Arc<Entity>> for RequestEntity {
    fn from(entity: Arc<Entity>) -> Self {
        Self { entity, stand_in: None, folders: None }
    }
}

/// For each issuer in the config's order, a member of each of its groups that a rule or `entities.json` names.
pub(super) fn members_of_every_group(config: &Config, rules: &[Rule], directory: &EntityStore) -> Vec<Arc<Entity>> {
    let members = config.issuers.iter().map(|issuer| {
        let in_rules = rules.iter().flat_map(|rule| entity_literals(rule.policy.condition_ref())).map(|(uid, _)| uid);
        let is_its_group = |uid: &&EntityUID| {
            *uid.entity_type() == entity_type("Group") && uid.eid().as_ref().starts_with(&issuer.prefix)
        };
        let groups = in_rules.chain(directory.mentioned()).filter(is_its_group).cloned();
        directory.merged(uid(ANY_MEMBER, &issuer.prefix), groups, Vec::new())
    });
    members.collect()
}

impl Rulebook {
    /// The agent, those that delegated to it, and last its user.
    pub fn parties(&self, caller: &Caller) -> Vec<RequestEntity> {
        let agents =
            caller.agents().map(|agent| self.party("Agent", agent, self.config().agent(&agent.id).owner.as_deref()));
        agents.chain(caller.user.iter().map(|user| self.party("User", user, None))).collect()
    }

    fn party(&self, type_name: &'static str, party: &Party, owner: Option<&str>) -> RequestEntity {
        let entity = self.directory.party(type_name, party, owner);
        let mut issuers = self.config().issuers.iter().zip(&self.members_of_every_group);
        let unknown = issuers.find(|(issuer, _)| {
            party.no_groups_claim
                && party.id.starts_with(&issuer.prefix)
                && issuer.missing_groups.are_unknown(type_name == "User")
        });
        let Some((_, member)) = unknown.filter(|(_, member)| member.ancestors().next().is_some()) else {
            return entity.into();
        };
        let possible = (POSSIBLE_GROUPS.into(), Value::from(member.uid().clone()).into());
        let entity = Entity::new_with_attr_partial_value(
            entity.uid().clone(),
            entity.attrs().map(|(name, value)| (name.clone(), value.clone())).chain([possible]),
            HashSet::new(),
            entity.ancestors().cloned().collect(),
            entity.tags().map(|(name, value)| (name.clone(), value.clone())),
        );
        RequestEntity { entity: Arc::new(entity), stand_in: Some(member.clone()), folders: None }
    }

    /// A resource of a call to this server.
    pub fn resource_on(&self, server: &str, resource: &Resource) -> RequestEntity {
        RequestEntity { stand_in: self.directory.server(server).cloned(), ..self.directory.resource(resource).into() }
    }
}
