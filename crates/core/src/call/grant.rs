//! Groups that an operator has given to a user or an agent for a limited time.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{CallId, Caller, Party};

/// The space of stored state that holds the grants, by their ids.
pub const GRANT_SPACE: &str = "grant";
/// How far the clocks of two replicas can be apart.
const MAX_SKEW: SignedDuration = SignedDuration::from_secs(2);

/// Who gets a group. It is written as one member, `user` or `agent`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grantee {
    User(String),
    Agent(String),
}

/// A grant as it is stored, and as operators are shown it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub id: CallId,
    #[serde(flatten)]
    pub to: Grantee,
    pub group: String,
    pub since: Timestamp,
    pub expires: Timestamp,
    pub by: String,
    pub reason: String,
}

/// A group that one party of a call is in only through a grant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantedGroup {
    /// This and `expires` are absent for a grant that a test vector supposes.
    #[serde(rename = "grant", default, skip_serializing_if = "Option::is_none")]
    pub id: Option<CallId>,
    #[serde(flatten)]
    pub to: Grantee,
    pub group: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl Grantee {
    pub fn from_either(user: Option<String>, agent: Option<String>) -> Result<Self, &'static str> {
        match (user, agent) {
            (Some(user), None) => Ok(Self::User(user)),
            (None, Some(agent)) => Ok(Self::Agent(agent)),
            _ => Err("a grant names either a `user` or an `agent`"),
        }
    }

    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::Agent(name)) = self;
        name
    }
}

impl Grant {
    /// A clock that is set back to before its start ends it, since it would otherwise last that much longer.
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.since.duration_since(now) <= MAX_SKEW && now < self.expires
    }

    pub fn granted_group(&self) -> GrantedGroup {
        GrantedGroup { id: Some(self.id), to: self.to.clone(), group: self.group.clone(), expires: Some(self.expires) }
    }
}

impl Caller {
    /// Each of its parties, as a grant names it.
    pub fn grantees(&self) -> impl Iterator<Item = Grantee> {
        let user = self.user.iter().map(|user| Grantee::User(user.id.clone()));
        self.agents().map(|agent| Grantee::Agent(agent.id.clone())).chain(user)
    }

    /// Replaces its grants. One for another party, or for a group that the party is in already, is left out.
    pub fn set_grants(&mut self, grants: impl IntoIterator<Item = GrantedGroup>) {
        for ended in std::mem::take(&mut self.grants) {
            for party in self.parties_named(&ended.to) {
                party.groups.retain(|group| *group != ended.group);
            }
        }
        for grant in grants {
            let mut parties = self.parties_named(&grant.to);
            if !parties.is_empty() && parties.iter().all(|party| !party.groups.contains(&grant.group)) {
                parties.iter_mut().for_each(|party| party.groups.push(grant.group.clone()));
                self.grants.push(grant);
            }
        }
    }

    /// An agent can be in a chain more than once.
    fn parties_named(&mut self, name: &Grantee) -> Vec<&mut Party> {
        match name {
            Grantee::User(id) => self.user.iter_mut().filter(|user| user.id == *id).collect(),
            Grantee::Agent(id) => {
                std::iter::once(&mut self.agent).chain(&mut self.chain).filter(|agent| agent.id == *id).collect()
            }
        }
    }
}

impl std::fmt::Display for Grantee {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::User(name) => write!(f, "the user {name}"),
            Self::Agent(name) => write!(f, "the agent {name}"),
        }
    }
}

impl std::fmt::Display for GrantedGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the group {} for {}", self.group, self.to)?;
        match self.id.zip(self.expires) {
            Some((id, expires)) => write!(f, " until {expires:.0} (grant {id})"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_grant_takes_only_the_groups_that_it_gave() {
        let plain = Caller::new(Party::new("ann", vec![]), Some(Party::new("ann", vec!["staff".into()])));
        let grant = |user: &str, group: &str| GrantedGroup {
            id: None,
            to: Grantee::User(user.into()),
            group: group.into(),
            expires: None,
        };
        let mut caller = plain.clone();
        caller.set_grants([grant("ann", "staff"), grant("ann", "ops"), grant("ann", "ops"), grant("bob", "root")]);
        assert_eq!(caller.user.as_ref().unwrap().groups, ["staff", "ops"]);
        assert_eq!((caller.agent.groups.len(), &caller.grants), (0, &vec![grant("ann", "ops")]));
        caller.set_grants([]);
        assert_eq!(caller, plain);
    }

    #[test]
    fn a_grant_holds_from_its_start_to_just_before_its_end() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let (id, to) = (CallId::generate(), Grantee::Agent("a".into()));
        let grant =
            Grant { id, to, group: "g".into(), since: at(100), expires: at(200), by: "".into(), reason: "".into() };
        assert_eq!([90, 99, 199, 200].map(|second| grant.is_in_force(at(second))), [false, true, true, false]);
    }
}
