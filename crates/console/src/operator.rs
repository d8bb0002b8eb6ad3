//! The identity of an authenticated admin request.

use axum::Extension;
use axum::extract::FromRequestParts;
use axum::extract::rejection::ExtensionRejection;
use http::request::Parts;
use serde::Serialize;
use toolgate_core::approval::UserClaims;
use toolgate_core::config::{ADMIN, Role};
use toolgate_core::redact::Redactor;
use toolgate_core::text::prefix;
use toolgate_gateway::ledger::OperatorAction;

/// The header in which a command names the account that it runs under. It is not verified.
pub const ACCOUNT_HEADER: &str = "toolgate-account";

/// The authenticated person or token holder behind an admin request.
#[derive(Debug, Clone, Serialize)]
pub struct Operator {
    /// The name that was proved.
    pub name: String,
    pub groups: Vec<String>,
    pub role: Role,
    /// What the identity provider said about them, if they signed in through one.
    #[serde(skip)]
    pub claims: Option<UserClaims>,
    #[serde(skip)]
    account: Option<String>,
}

/// A route gets the operator whom the guard, or a command in this process, has put in the request.
impl<S: Send + Sync> FromRequestParts<S> for Operator {
    type Rejection = ExtensionRejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
        Ok(Extension::<Self>::from_request_parts(parts, state).await?.0)
    }
}

impl Operator {
    pub(super) fn new(name: String, groups: Vec<String>, role: Role) -> Self {
        Self { name, groups, role, claims: None, account: None }
    }

    /// Whoever holds the admin token, or the state folder.
    pub fn with_token(account: Option<&str>, redactor: &Redactor) -> Self {
        let account = account.map(|account| redactor.excerpt(account));
        Self { account, ..Self::new(ADMIN.to_owned(), Vec::new(), Role::Admin) }
    }

    pub(super) fn act(&self, reason: Option<String>) -> OperatorAction {
        let by =
            self.account.as_ref().map_or_else(|| self.name.clone(), |account| format!("{} ({account})", self.name));
        OperatorAction { by, reason: reason.map(|reason| prefix(&reason, 4096).to_owned()) }
    }
}
