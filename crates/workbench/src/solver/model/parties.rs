//! The agent, an agent that delegated to it, and its user.

use toolgate_core::cedar::Expr;
use toolgate_core::policy::ANY_MEMBER;
use toolgate_core::policy::rules::POSSIBLE_GROUPS;

use super::entities::CallEntity;
use super::value::{Symbolic, SymbolicUid};
use super::variables::{PartyRole, VariableKey};
use super::{SideModel, SymbolicCall};
use crate::solver::formula::{self, all, any, equals_text, implies, not, starts_with, yes};
use crate::solver::side::SymbolicCaller;

impl SideModel<'_> {
    /// The agent comes first.
    pub(super) fn parties(&self) -> Vec<CallEntity> {
        let variables = &self.call.variables;
        match self.call.who {
            SymbolicCaller::Listed(agent) => {
                let user = self.side.config().caller(agent).user.map(|user| self.user(Expr::val(user.id)));
                [self.agent(PartyRole::Agent, Expr::val(agent.as_str()))].into_iter().chain(user).collect()
            }
            SymbolicCaller::Token => {
                let parties = [PartyRole::Agent, PartyRole::Delegator, PartyRole::User].map(|role| {
                    let name = variables.text(VariableKey::Name(role));
                    let mut party =
                        if role == PartyRole::User { self.user(name.clone()) } else { self.agent(role, name.clone()) };
                    if role != PartyRole::Delegator {
                        party.attributes.push(self.possible_groups(role, &name));
                    }
                    if role != PartyRole::Agent {
                        party.is_there = variables.flag(VariableKey::Present(role));
                    }
                    party.groups = (role != PartyRole::Delegator).then(|| variables.texts(VariableKey::Groups(role)));
                    party
                });
                parties.into()
            }
        }
    }

    /// The attribute that a party has when its groups are unknown. No issuer's prefix starts with another's.
    fn possible_groups(&self, role: PartyRole, name: &Expr) -> (&'static str, Symbolic) {
        let lacks_claim = self.call.variables.flag(VariableKey::NoGroupsClaim(role));
        let issuers = self.side.config().issuers.iter();
        let cases = issuers.filter(|issuer| issuer.missing_groups.are_unknown(role == PartyRole::User)).map(|issuer| {
            let is_its_own = if issuer.prefix.is_empty() { yes() } else { starts_with(name, &issuer.prefix) };
            let member = SymbolicUid::new(ANY_MEMBER, Expr::val(issuer.prefix.as_str()));
            (all([lacks_claim.clone(), is_its_own]), Symbolic::Entity(member))
        });
        (POSSIBLE_GROUPS, Symbolic::Cases(cases.collect()))
    }

    fn agent(&self, role: PartyRole, id: Expr) -> CallEntity {
        let config = self.side.config();
        let is_listed = any(config.agents.keys().map(|name| equals_text(&id, name)));
        let entries = config.agents.iter().map(|(name, agent)| (equals_text(&id, name), agent));
        let entries: Vec<_> = entries.chain([(not(is_listed), &config.other_agents)]).collect();
        let owners = entries
            .iter()
            .filter_map(|(is_it, agent)| Some((is_it.clone(), Symbolic::Term(Expr::val(agent.owner.as_deref()?)))));
        CallEntity {
            attributes: vec![("owner", Symbolic::Cases(owners.collect()))],
            parents: [
                memberships(entries.iter().map(|(is_it, agent)| (is_it.clone(), &agent.groups))),
                self.grants(role, &id),
            ]
            .concat(),
            ..CallEntity::new(SymbolicUid::new("Agent", id))
        }
    }

    fn user(&self, id: Expr) -> CallEntity {
        let entries = self.side.config().users.iter().map(|(name, user)| (equals_text(&id, name), &user.groups));
        let parents = [memberships(entries), self.grants(PartyRole::User, &id)].concat();
        CallEntity { parents, ..CallEntity::new(SymbolicUid::new("User", id)) }
    }

    /// Whoever can be granted a group may be in it, or may not.
    fn grants(&self, role: PartyRole, id: &Expr) -> Vec<(Expr, SymbolicUid)> {
        let mut groups = Vec::new();
        for (group, grantable) in &self.side.config().grantable {
            let recipients = grantable.recipients(role == PartyRole::User);
            let can_get = recipients.map_or_else(yes, |names| any(names.iter().map(|name| equals_text(id, name))));
            if !formula::is(&can_get, false) {
                let key = VariableKey::Granted(role, formula::text(id).map(str::to_owned), group.clone());
                let is_member = all([can_get, self.call.variables.flag(key)]);
                groups.push((is_member, SymbolicUid::new("Group", Expr::val(group.as_str()))));
            }
        }
        groups
    }
}

impl SymbolicCall<'_> {
    /// An agent with a `user` acts for no other, and a token's groups are its user's if it names one.
    pub(super) fn facts_of_token(&self) -> Expr {
        let variables = &self.variables;
        let (has_user, user) =
            (variables.flag(VariableKey::Present(PartyRole::User)), variables.text(VariableKey::Name(PartyRole::User)));
        let agent = variables.text(VariableKey::Name(PartyRole::Agent));
        let bound: Vec<_> =
            self.new.config().agents.iter().filter_map(|(name, agent)| Some((name, agent.user.as_ref()?))).collect();
        let acts_for = bound
            .iter()
            .map(|(name, own)| implies(equals_text(&agent, name), all([has_user.clone(), equals_text(&user, own)])));
        let is_in_token = all([has_user.clone(), not(any(bound.iter().map(|(_, own)| equals_text(&user, own))))]);
        let [of_agent, of_user] =
            [PartyRole::Agent, PartyRole::User].map(|role| variables.flag(VariableKey::NoGroupsClaim(role)));
        let has_no_groups = |role| Expr::is_empty(variables.texts(VariableKey::Groups(role)));
        all(acts_for.chain([
            implies(is_in_token, all([has_no_groups(PartyRole::Agent), not(of_agent.clone())])),
            implies(of_agent.clone(), has_no_groups(PartyRole::Agent)),
            implies(of_user, all([has_user.clone(), has_no_groups(PartyRole::User), not(of_agent)])),
        ]))
    }
}

fn memberships<'a>(entries: impl Iterator<Item = (Expr, &'a Vec<String>)>) -> Vec<(Expr, SymbolicUid)> {
    let possible = entries.filter(|(is_it, _)| !formula::is(is_it, false));
    let member = |is_it: &Expr, group: &String| (is_it.clone(), SymbolicUid::new("Group", Expr::val(group.as_str())));
    possible.flat_map(|(is_it, groups)| groups.iter().map(move |group| member(&is_it, group))).collect()
}
