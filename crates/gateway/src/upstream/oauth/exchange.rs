//! Token exchange (RFC 8693): the caller's own token is traded at the issuer for one that is meant for the server.

use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use toolgate_core::call::Caller;
use toolgate_core::digest;
use toolgate_core::json::Raw;

use super::store::SignIn;
use super::token::TokenPair;
use super::{OAuthError, TokenManager};
use crate::identity::Cache;

const GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
/// The claims in which two tokens differ even when they give the same rights. The last three are Entra ID's.
const INCIDENTAL_CLAIMS: [&str; 7] = ["iat", "nbf", "exp", "jti", "uti", "aio", "rh"];
const MAX_ACCOUNTS: usize = 40_000;

/// The tokens that callers have sent and those that they were traded for. They are kept only in memory.
pub(super) struct ExchangedTokens(Mutex<Cache<Arc<Mutex<ExchangeAccount>>>>);

#[derive(Default)]
struct ExchangeAccount {
    /// The latest token with this account's claims.
    subject: String,
    issued: Option<SignIn>,
}

impl Default for ExchangedTokens {
    fn default() -> Self {
        Self(Mutex::new(Cache::new(MAX_ACCOUNTS)))
    }
}

impl ExchangedTokens {
    /// Callers share an account only if their tokens say the same. One that has no token has none.
    pub(super) fn account_of(caller: &Caller) -> Option<String> {
        let claims = caller.claims.iter().filter(|(name, _)| !INCIDENTAL_CLAIMS.contains(&name.as_str()));
        (!caller.claims.is_empty()).then(|| digest::hex(Raw::of(&claims.collect::<Vec<_>>()).bytes()))
    }

    pub(super) fn held(&self, account: &str) -> Option<SignIn> {
        self.find(account)?.lock().issued.clone()
    }

    fn find(&self, account: &str) -> Option<Arc<Mutex<ExchangeAccount>>> {
        self.0.lock().get(&digest::bytes(account))
    }
}

impl TokenManager {
    /// Notes the token that a caller has authenticated with, before its call is sent.
    pub(crate) fn note_subject(&self, caller: &Caller, token: String) {
        let Some(key) = ExchangedTokens::account_of(caller).map(digest::bytes) else { return };
        let mut accounts = self.exchanged.0.lock();
        match accounts.get(&key) {
            Some(account) => account.lock().subject = token,
            None => accounts.insert(key, Arc::new(Mutex::new(ExchangeAccount { subject: token, issued: None })), 1),
        }
    }

    pub(super) async fn exchange(&self, account: &str) -> anyhow::Result<SignIn> {
        let account = self.exchanged.find(account).context("the caller's own token is not at hand")?;
        let subject = account.lock().subject.clone();
        let found = self.discovered().await?;
        let (id, secret) = self.configured_client()?.context("`oauth.client_id` is not set")?;
        let client = found.authority.client(id, secret, None);
        let audience = self.settings.audience.as_deref().unwrap_or_default();
        let form = [
            ("grant_type", GRANT),
            ("subject_token", subject.as_str()),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
            ("audience", audience),
            ("scope", found.scope.as_str()),
        ];
        // With neither parameter, the issuer might give a token that is good for this gateway too.
        let may_omit = |error: &OAuthError| !audience.is_empty() && error.blames_resource();
        let mut resource = found.resource.clone();
        let token = TokenPair::request_for(self, &client, &form, &mut resource, may_omit).await?;
        ensure!(token.access != subject, "the issuer gave back the caller's own token, which never goes upstream");
        let issued = SignIn { client, resource, token };
        account.lock().issued = Some(issued.clone());
        Ok(issued)
    }
}
