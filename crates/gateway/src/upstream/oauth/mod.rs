//! OAuth for hosted servers. Tokens go to the server that they were issued for, and nowhere else.

mod callback;
mod code_flow;
mod discovery;
mod login;
mod store;
mod token;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
pub use code_flow::CodeFlow;
use http::HeaderMap;
pub use login::{Login, logout};
use parking_lot::Mutex;
pub(crate) use store::AccessToken;
pub use token::{OAuthClient, OAuthError};
use tokio::sync::OwnedMutexGuard;
use toolgate_core::call::Caller;
use toolgate_core::config::{Grant, OAuth, Text};
use toolgate_core::redact::Redactor;
use url::Url;

use self::store::{SignIn, SignInStore};
use self::token::TokenPair;
use super::fault::Fault;
use super::http::HttpServer;

/// The source of one server's access tokens, which keeps and renews its sign-ins.
pub struct TokenManager {
    server: String,
    url: Url,
    http: reqwest::Client,
    /// The operator's headers, which only the server itself is sent.
    headers: HeaderMap,
    settings: OAuth,
    redactor: Redactor,
    store: SignInStore,
    /// The gateway's own sign-in under `grant: client_credentials`, which is kept nowhere else.
    own: Mutex<Option<SignIn>>,
    /// For each account, held while its token is renewed.
    renewing: Mutex<HashMap<Option<String>, Arc<tokio::sync::Mutex<()>>>>,
}

impl TokenManager {
    pub(super) fn new(name: &str, settings: &OAuth, remote: &HttpServer, redactor: &Redactor) -> anyhow::Result<Self> {
        let HttpServer { url, client, headers, .. } = remote;
        discovery::require_tls(url).context("`auth: oauth`")?;
        let tokens = Self {
            server: name.to_owned(),
            url: url.clone(),
            http: client.clone(),
            headers: headers.clone(),
            settings: settings.clone(),
            store: SignInStore::new(name, url, redactor.clone()),
            redactor: redactor.clone(),
            own: Mutex::default(),
            renewing: Mutex::default(),
        };
        tokens.configured_client()?;
        Ok(tokens)
    }

    /// The user whose own sign-in serves this caller, or none for the plain one.
    pub(super) async fn account_of(&self, caller: &Caller) -> Result<Option<String>, Fault> {
        let user = caller.user.as_ref().map(|user| user.id.as_str());
        match user {
            Some(user) if self.settings.grant == Grant::AuthorizationCode && self.store.has(user).await => {
                Ok(Some(user.to_owned()))
            }
            _ if !self.settings.per_user => Ok(None),
            Some(_) => Err(Fault::Failed(format!("needs this user's own sign-in: {}", self.command(user)))),
            None => Err(Fault::failed("takes only calls that are made for a user (`oauth.per_user`)")),
        }
    }

    /// An access token that has not expired, and is not the one that the server has just `rejected`.
    pub(super) async fn access(
        self: &Arc<Self>,
        account: Option<&str>,
        rejected: Option<String>,
    ) -> Result<AccessToken, Fault> {
        let failed = |error: anyhow::Error| match self.settings.grant {
            Grant::AuthorizationCode => {
                Fault::Failed(format!("needs a sign-in ({error:#}): {}", self.command(account)))
            }
            Grant::ClientCredentials => Fault::Failed(format!("could not be signed in to ({error:#})")),
        };
        let held = self.held(account).await.map_err(failed)?;
        if let Some(held) = held.filter(|held| held.token.serves(rejected.as_deref())) {
            return Ok(self.store.access_token(account, &held));
        }
        let owned = account.map(str::to_owned);
        let mutex = Arc::clone(self.renewing.lock().entry(owned.clone()).or_default());
        let guard = mutex.lock_owned().await;
        // A refresh token may be good for one use only, so a renewal is seen through even if its caller gives up.
        let renewal = tokio::spawn(Arc::clone(self).renew(owned, rejected, guard));
        renewal.await.context("it was stopped").flatten().map_err(failed)
    }

    /// Files are read for each request, so that signing in or out needs no restart.
    async fn held(&self, account: Option<&str>) -> anyhow::Result<Option<SignIn>> {
        match self.settings.grant {
            Grant::AuthorizationCode => Ok(Some(self.store.read(account).await?.context("there is none")?)),
            Grant::ClientCredentials => Ok(self.own.lock().clone()),
        }
    }

    async fn renew(
        self: Arc<Self>,
        account: Option<String>,
        rejected: Option<String>,
        _renewing: OwnedMutexGuard<()>,
    ) -> anyhow::Result<AccessToken> {
        let account = account.as_deref();
        let is_stored = self.settings.grant == Grant::AuthorizationCode;
        // Other gateways and commands use the same file.
        let _lock = if is_stored { Some(self.store.lock(account).await?) } else { None };
        let sign_in = match self.held(account).await? {
            Some(held) if held.token.serves(rejected.as_deref()) => return Ok(self.store.access_token(account, &held)),
            Some(held) if is_stored => {
                // The issuer's refusal may quote the refresh token.
                let _old = self.store.access_token(account, &held);
                self.refresh(held).await?
            }
            _ => self.sign_in_as_client().await?,
        };
        let token = self.store.access_token(account, &sign_in);
        match is_stored {
            true => self.store.write(account, &sign_in).await?,
            false => *self.own.lock() = Some(sign_in),
        }
        Ok(token)
    }

    async fn refresh(&self, mut held: SignIn) -> anyhow::Result<SignIn> {
        let refresh = held.token.refresh.as_deref().context("the last one has expired")?;
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh)];
        let mut client = held.client.clone();
        if let Some((_, secret)) = self.configured_client()?.filter(|(id, _)| *id == client.id) {
            client.secret = secret;
        }
        // The grant already says whom its tokens are for.
        let may_omit = |error: &OAuthError| error.blames_resource() || error.code == "invalid_request";
        let mut token = TokenPair::request_for(self, &client, &form, &mut held.resource, may_omit).await?;
        token.refresh = token.refresh.or(held.token.refresh);
        Ok(SignIn { token, ..held })
    }

    async fn sign_in_as_client(&self) -> anyhow::Result<SignIn> {
        let mut found = discovery::discover(self).await?;
        let (id, secret) = self.configured_client()?.context("`oauth.client_id` is not set")?;
        let client = found.authority.client(id, secret, None);
        let form = [("grant_type", "client_credentials"), ("scope", found.scope.as_str())];
        let may_omit = |error: &OAuthError| self.may_omit_resource(error);
        let token = TokenPair::request_for(self, &client, &form, &mut found.resource, may_omit).await?;
        Ok(SignIn { client, resource: found.resource, token })
    }

    /// Whether a new grant that was refused so may be asked for without `resource`.
    ///
    /// An issuer that only does not know this server must be believed, unless the operator has registered a client with
    /// it. Otherwise a server could name any issuer, and be handed a token for that one's own API.
    fn may_omit_resource(&self, error: &OAuthError) -> bool {
        error.lacks_resource_support() || (error.blames_resource() && self.settings.client_id.is_some())
    }

    fn configured_client(&self) -> anyhow::Result<Option<(String, Option<String>)>> {
        let secret = self.settings.client_secret.as_ref().map(Text::resolve).transpose()?;
        Ok(self.settings.client_id.as_ref().map(Text::resolve).transpose()?.map(|id| (id, secret)))
    }

    /// What to do about a 401 or 403.
    pub(super) fn advice(&self, account: Option<&str>, headers: &HeaderMap) -> String {
        let then = match self.settings.grant {
            Grant::AuthorizationCode => self.command(account),
            Grant::ClientCredentials => "check the client in `oauth`".to_owned(),
        };
        match discovery::challenge(headers, "scope") {
            Some(scope) => format!("it wants `{}` in `oauth.scopes`; {then}", self.redactor.excerpt(&scope)),
            None => then,
        }
    }

    fn command(&self, account: Option<&str>) -> String {
        let user = account.map(|user| format!(" --user '{}'", self.redactor.excerpt(user).replace('\'', r"'\''")));
        format!("a person must run `toolgate login {}{}`", self.server, user.unwrap_or_default())
    }
}
