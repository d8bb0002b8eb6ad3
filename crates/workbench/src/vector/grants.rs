//! The grants that a case supposes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_core::call::{GRANT_SPACE, Grant, GrantedGroup, Grantee};
use toolgate_core::config::Config;
use toolgate_store::Reader;

use super::Case;

/// A group that an operator has granted to a `user` or an `agent`. The config's `grantable` must allow that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseGrant {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    group: String,
    /// The real grant that it stands for, if there is one.
    #[serde(skip)]
    real: Option<GrantedGroup>,
}

impl CaseGrant {
    pub(crate) fn new(to: Grantee, group: String) -> Self {
        match to {
            Grantee::User(user) => Self { user: Some(user), agent: None, group, real: None },
            Grantee::Agent(agent) => Self { user: None, agent: Some(agent), group, real: None },
        }
    }

    fn grantee(&self) -> Result<Grantee, &'static str> {
        Grantee::from_either(self.user.clone(), self.agent.clone())
    }

    /// Why no operator could make this grant.
    pub(super) fn fault(&self, config: &Config) -> Option<String> {
        self.grantee().map_err(str::to_owned).and_then(|to| config.grantable_to(&self.group, &to).map(drop)).err()
    }
}

impl Case {
    pub(super) fn granted_groups(&self) -> impl Iterator<Item = GrantedGroup> {
        self.grants.iter().filter_map(|grant| {
            let supposed =
                GrantedGroup { id: None, to: grant.grantee().ok()?, group: grant.group.clone(), expires: None };
            Some(grant.real.clone().unwrap_or(supposed))
        })
    }

    /// Supposes those of these real grants that would count for its caller.
    pub fn suppose_grants(&mut self, config: &Config, grants: &[Grant], present: Timestamp) {
        let (mut caller, now) = (self.caller(config), self.now.unwrap_or(present));
        config.apply_grants(&mut caller, grants.iter().filter(|it| it.is_in_force(now)).map(Grant::granted_group));
        let supposed = caller.grants.into_iter();
        self.grants.extend(supposed.map(|it| CaseGrant { real: Some(it.clone()), ..CaseGrant::new(it.to, it.group) }));
    }
}

/// The grants in a gateway's store, whether or not it is running.
pub async fn stored_grants(reader: &Reader) -> anyhow::Result<Vec<Grant>> {
    reader.state(GRANT_SPACE, "").await?.iter().map(|(_, grant)| Ok(grant.decode()?)).collect()
}
