//! The groups that operators may give out for a limited time.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ADMIN, Config, Period};
use crate::call::{Caller, GrantedGroup, Grantee};
use crate::text::did_you_mean;

/// Who may grant one group, to whom, and for how long. With neither `users` nor `agents`, anyone can get it.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grantable {
    /// The operators who may grant it, whatever their role. `admin` is whoever holds the admin token.
    pub operators: Vec<String>,
    /// The users who can get it.
    pub users: Option<Vec<String>>,
    /// The agents that can get it.
    pub agents: Option<Vec<String>>,
    /// The longest time of one grant.
    #[serde(default = "one_week")]
    pub max: Period,
}

fn one_week() -> Period {
    Period::seconds(7 * 24 * 60 * 60)
}

impl Grantable {
    /// The users, or else the agents, that can get the group. `None` stands for all of them.
    pub fn recipients(&self, users: bool) -> Option<&[String]> {
        let listed = if users { &self.users } else { &self.agents };
        (self.users.is_some() || self.agents.is_some()).then(|| listed.as_deref().unwrap_or_default())
    }

    pub fn admits(&self, to: &Grantee) -> bool {
        self.recipients(matches!(to, Grantee::User(_))).is_none_or(|names| names.iter().any(|name| name == to.name()))
    }
}

impl Config {
    /// A grant counts only while this holds, so taking a group out of `grantable` ends its grants at once.
    pub fn is_grantable(&self, group: &str, to: &Grantee) -> bool {
        self.grantable.get(group).is_some_and(|grantable| grantable.admits(to))
    }

    /// The entry for a group, or why this party cannot get it.
    pub fn grantable_to(&self, group: &str, to: &Grantee) -> Result<&Grantable, String> {
        let shown = self.redactor.excerpt(group);
        match self.grantable.get(group) {
            Some(grantable) if grantable.admits(to) => Ok(grantable),
            Some(_) => Err(format!("`grantable.{shown}` does not list {}", self.redactor.excerpt(&to.to_string()))),
            None => {
                let hint = did_you_mean(group, self.grantable.keys().map(String::as_str));
                Err(format!("the group `{shown}` is not under `grantable` in the config{hint}"))
            }
        }
    }

    /// Replaces a caller's grants with those of these that this config allows.
    pub fn apply_grants(&self, caller: &mut Caller, grants: impl IntoIterator<Item = GrantedGroup>) {
        caller.set_grants(grants.into_iter().filter(|grant| self.is_grantable(&grant.group, &grant.to)));
    }

    /// Every group that can be granted to this party.
    pub fn groups_grantable_to(&self, to: &Grantee) -> Vec<String> {
        self.grantable.iter().filter(|(_, it)| it.admits(to)).map(|(group, _)| group.clone()).collect()
    }

    /// Whether a call can have this party. A token can name anyone.
    pub fn can_call_as(&self, party: &Grantee) -> bool {
        !self.issuers.is_empty()
            || match party {
                Grantee::Agent(name) => self.agents.contains_key(name) || (self.agents.is_empty() && name == "local"),
                Grantee::User(name) => self.has_user(name),
            }
    }

    /// Whether the user has an entry, or is the `user` of an agent that has one.
    pub fn has_user(&self, name: &str) -> bool {
        self.users.contains_key(name) || self.agents.values().any(|agent| agent.user.as_deref() == Some(name))
    }

    pub(super) fn check_grantable(&self) -> Result<(), String> {
        for (group, grantable) in &self.grantable {
            if grantable.operators.is_empty() {
                return Err(format!("grantable.{group}.operators: name at least one, such as `{ADMIN}`"));
            }
            // One who signs in through an identity provider needs no entry.
            let is_operator =
                |name: &String| name == ADMIN || self.operators.contains_key(name) || self.admin.oidc.is_some();
            if let Some(name) = grantable.operators.iter().find(|name| !is_operator(name)) {
                let hint = did_you_mean(name, self.operators.keys().map(String::as_str).chain([ADMIN]));
                return Err(format!("grantable.{group}.operators: there is no operator `{name}`{hint}"));
            }
            let users = grantable.users.iter().flatten().cloned().map(Grantee::User);
            let agents = grantable.agents.iter().flatten().cloned().map(Grantee::Agent);
            if let Some(unknown) = users.chain(agents).find(|party| !self.can_call_as(party)) {
                return Err(format!("grantable.{group}: the config does not have {unknown}"));
            }
        }
        Ok(())
    }
}
