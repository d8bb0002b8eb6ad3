//! Signing in to the console by OpenID Connect.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Role, Text};

/// The identity provider that operators sign in with.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub issuer: Text,
    pub client_id: Text,
    /// A public client has none.
    pub client_secret: Option<Text>,
    /// A PEM file of further authorities to trust.
    pub ca: Option<Text>,
    /// The scopes to ask for besides `openid`.
    #[serde(default)]
    pub scopes: Vec<String>,
    #[serde(default)]
    pub claims: OperatorClaims,
    /// For each role, the values of the roles claim that give it. A person with none cannot sign in.
    pub roles: RoleValues,
}

/// Which claim of the ID token says what. A nested claim has a dotted name.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OperatorClaims {
    /// By default the claim that names users in this provider's entry of `issuers`, or else `sub`.
    pub name: Option<String>,
    /// By default `groups`.
    pub groups: Option<String>,
    /// By default the claim of the groups.
    pub roles: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RoleValues {
    pub viewer: Vec<String>,
    pub approver: Vec<String>,
    pub admin: Vec<String>,
}

impl RoleValues {
    /// The highest role that any of these values gives.
    pub fn role_of(&self, values: &[String]) -> Option<Role> {
        let roles = [(Role::Admin, &self.admin), (Role::Approver, &self.approver), (Role::Viewer, &self.viewer)];
        roles.into_iter().find(|(_, giving)| giving.iter().any(|value| values.contains(value))).map(|(role, _)| role)
    }
}
