//! Who may approve a held call, and which of the approvals given count.

use std::collections::BTreeSet;
use std::num::NonZeroU8;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Approval;
use super::user_claims::{IdentityMatch, UserClaims};
use super::webauthn::SignedAssertion;
use crate::call::Effect;
use crate::config::{ADMIN, Approvers, Config, Role};
use crate::text::fold_case;

/// An operator who has signed in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    pub role: Role,
    /// Whether the role and groups are those of an entry in `operators`, and so change with it.
    pub listed: bool,
    /// What the identity provider said about them, if they signed in through one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claims: Option<UserClaims>,
}

/// One person's approval of a held call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GivenApproval {
    pub person: Person,
    pub time: Timestamp,
    pub signed: Option<SignedAssertion>,
}

/// What it takes to approve a call.
#[derive(Debug, Serialize)]
pub struct ApprovalRequirements {
    pub count: u8,
    pub passkey: bool,
    /// The name that must be typed.
    pub confirm: Option<String>,
}

impl Person {
    pub fn new(config: &Config, name: &str, groups: &[String], role: Role) -> Self {
        let entry = config.operators.get(name).filter(|_| name != ADMIN);
        let listed = entry.is_some_and(|entry| entry.role == role && entry.groups == groups);
        Self { name: name.to_owned(), groups: groups.to_vec(), role, listed, claims: None }
    }

    /// The same person as the config now has them. One who was taken out of it is no more than a viewer.
    fn now(&self, config: &Config) -> Self {
        if !self.listed {
            return self.clone();
        }
        let entry = config.operators.get(&self.name).cloned().unwrap_or_default();
        Self { groups: entry.groups, role: entry.role, ..self.clone() }
    }
}

impl Approval {
    fn rules(&self, config: &Config) -> Vec<Approvers> {
        let tools: BTreeSet<_> = self.tools.iter().chain([&self.subject.tool]).collect();
        tools.into_iter().map(|tool| config.approvers_of(&self.subject.server, tool)).collect()
    }

    pub fn needs(&self, config: &Config) -> ApprovalRequirements {
        let rules = self.rules(config);
        ApprovalRequirements {
            count: rules.iter().filter_map(|rule| rule.count).max().map_or(1, NonZeroU8::get),
            passkey: rules.iter().any(|rule| rule.passkey == Some(true)),
            confirm: (self.effect == Effect::Irreversible).then(|| self.subject.tool.clone()),
        }
    }

    /// Why this person is not among the call's approvers.
    pub fn bars(&self, config: &Config, person: &Person) -> Option<String> {
        let name = &person.name;
        if person.role < Role::Approver {
            return Some(format!("`{name}` is a viewer, and approving takes the role `approver`"));
        }
        self.rules(config).iter().find_map(|rule| {
            let (operators, groups) = (rule.operators.iter().flatten(), rule.groups.iter().flatten());
            let is_named = operators.clone().any(|operator| operator == name)
                || groups.clone().any(|group| person.groups.contains(group));
            let bars_user = rule.not_own_user == Some(true);
            if rule.names_anyone() && !is_named {
                let named = operators.map(|operator| format!("`{operator}`"));
                let named: Vec<_> = named.chain(groups.map(|group| format!("the group `{group}`"))).collect();
                let named = if named.is_empty() { "nobody".to_owned() } else { named.join(", ") };
                Some(format!("`{name}` is not among this tool's approvers: {named}"))
            } else if name == ADMIN && (bars_user || rule.count.is_some_and(|count| count.get() > 1)) {
                Some("it matters who approves this call, and the admin token does not say: sign in by name".to_owned())
            } else if bars_user {
                self.bars_as_own_user(person)
            } else {
                None
            }
        })
    }

    fn bars_as_own_user(&self, person: &Person) -> Option<String> {
        let (user, name) = (self.subject.user.as_deref()?, &person.name);
        let comparison = match (&self.user_claims, &person.claims) {
            _ if fold_case(user) == fold_case(name) => IdentityMatch::Same,
            (Some(of_user), Some(of_person)) => of_user.compare(of_person),
            (Some(of_user), None) => of_user.compare_name(name),
            (None, Some(of_person)) => of_person.compare_name(user),
            (None, None) => IdentityMatch::Different,
        };
        match comparison {
            IdentityMatch::Different => None,
            IdentityMatch::Same => Some(format!("the agent acts for `{name}`, so someone else must approve")),
            IdentityMatch::Unknown => Some(format!(
                "whether `{name}` is the agent's user `{user}` cannot be told, and `not_own_user` needs that: \
                 both must come with one claim, such as `oid` or `email` (see `admin.oidc.scopes`)"
            )),
        }
    }

    /// The approvals that count under this config. Signatures are checked again, so a stored one is not taken on trust.
    pub fn counted(&self, config: &Config) -> Vec<&GivenApproval> {
        if self.given.is_empty() {
            return Vec::new();
        }
        let digest = self.needs(config).passkey.then(|| self.digest());
        let mut keys = BTreeSet::new();
        let counts = |given: &&GivenApproval| {
            let person = given.person.now(config);
            let is_signed = |digest: &[u8; 32]| {
                given.signed.as_ref().is_some_and(|signed| {
                    config.passkeys_of(&person.name).iter().any(|passkey| passkey.as_str() == signed.key)
                        && signed.verify(digest).is_ok()
                        && keys.insert(signed.key.clone())
                })
            };
            self.bars(config, &person).is_none() && digest.as_ref().is_none_or(is_signed)
        };
        self.given.iter().filter(counts).collect()
    }

    pub(super) fn is_agreed(&self, config: &Config) -> bool {
        !self.given.is_empty() && self.counted(config).len() >= usize::from(self.needs(config).count)
    }
}
