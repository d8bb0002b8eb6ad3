//! A person's sign-in: the authorization code flow with PKCE (RFC 7636), on a loopback redirect (RFC 8252).

use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::response::{IntoResponse, Redirect};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::LOCATION;
use serde::Deserialize;
use serde_json::json;
use toolgate_core::config::{Config, Grant};
use toolgate_core::redact::Redactor;
use url::Url;

use super::callback::{CallbackListener, CallbackParameters};
use super::discovery::{self, Discovered};
use super::store::SignIn;
use super::token::{OAuthClient, OAuthError, TIMEOUT, TokenPair, fetch};
use super::{CodeFlow, TokenManager};
use crate::upstream::http::{HttpServer, read_body};

/// A sign-in that waits for the person to visit its address.
pub struct Login {
    tokens: Arc<TokenManager>,
    found: Discovered,
    client: OAuthClient,
    endpoint: Url,
    callback: CallbackListener,
    flow: CodeFlow,
}

impl Login {
    /// Under `grant: client_credentials` there is no one to wait for: it checks the credentials, and gives none.
    pub async fn begin(config: &Config, server: &str) -> anyhow::Result<Option<Self>> {
        let tokens = tokens_of(config, server)?;
        if tokens.settings.grant == Grant::ClientCredentials {
            return tokens.sign_in_as_client().await.map(|_| None);
        }
        let mut found = discovery::discover(&tokens).await?;
        let authority = &found.authority;
        let lists = |list: &Option<Vec<String>>, wanted| list.iter().flatten().any(|item| item == wanted);
        // Entra ID and Cognito check PKCE without listing it. It is sent in any case.
        let methods = &authority.code_challenge_methods_supported;
        let lists_pkce = methods.is_some();
        ensure!(!lists_pkce || lists(methods, "S256"), "the issuer does not offer PKCE with S256");
        let endpoint = authority.authorization_endpoint.as_ref().context("the issuer has no authorization endpoint")?;
        let endpoint = Url::parse(endpoint)?;
        // OpenID providers issue a refresh token only when asked in this way.
        if lists(&authority.scopes_supported, "offline_access")
            && tokens.settings.scopes.is_empty()
            && !found.scope.is_empty()
            && !found.scope.contains("offline_access")
        {
            found.scope.push_str(" offline_access");
        }

        let [state, verifier] = [(); 2].map(|()| URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
        let callback = CallbackListener::listen(&tokens.settings, &state).await?;
        let client = match tokens.configured_client()? {
            Some((id, secret)) => authority.client(id, secret, None),
            None => register(&tokens, &found, &callback.address).await?,
        };
        let flow = CodeFlow { redirect_uri: callback.address.clone(), state, verifier };
        let mut login = Self { tokens, found, client, endpoint, callback, flow };
        // Such an issuer was not made for MCP, and may refuse `resource` on a page that never leads back here.
        if !lists_pkce
            && !login.found.resource.is_empty()
            && let Some(error) = login.refusal_of_address().await
        {
            login.omit_resource_after(&error);
        }
        Ok(Some(login))
    }

    /// Where the person signs in.
    pub fn address(&self) -> Url {
        let more = [("resource", self.found.resource.as_str()), ("scope", self.found.scope.as_str())];
        self.flow.authorization_url(self.endpoint.clone(), &self.client.id, &more)
    }

    /// What the issuer says if it refuses the address before anyone has signed in.
    async fn refusal_of_address(&self) -> Option<OAuthError> {
        let request = self.tokens.http.get(self.address()).timeout(TIMEOUT);
        let response = request.send().await.ok()?;
        if response.status().is_client_error() {
            let page = read_body(response, 1 << 20).await.ok()?;
            let description = String::from_utf8_lossy(&page).into_owned();
            return Some(OAuthError::new(String::new(), description, &self.tokens.redactor));
        }
        let next = Url::parse(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
        error_in(&next.query_pairs().into_owned().collect(), &self.tokens.redactor)
    }

    /// Says whether the address has changed.
    fn omit_resource_after(&mut self, error: &OAuthError) -> bool {
        self.tokens.may_omit_resource(error) && !std::mem::take(&mut self.found.resource).is_empty()
    }

    /// Waits for the browser, or for the address that it ended at to be `pasted`, and keeps the tokens for `user`.
    /// If the person has to start again, the browser is sent on, and `show` is given the new address.
    pub async fn finish(
        mut self,
        user: Option<&str>,
        mut pasted: impl AsyncFnMut() -> Url,
        show: impl Fn(&Url),
    ) -> anyhow::Result<()> {
        let answer = loop {
            let (answer, browser): (CallbackParameters, _) = tokio::select! {
                visit = self.callback.next_visit() => visit.map(|(answer, browser)| (answer, Some(browser)))?,
                address = pasted() => (address.query_pairs().into_owned().collect(), None),
            };
            let is_ours = answer.get("state").is_some_and(|state| self.flow.has_state(state));
            ensure!(is_ours, "that address is not the answer to this sign-in");
            let starts_again =
                error_in(&answer, &self.tokens.redactor).is_some_and(|error| self.omit_resource_after(&error));
            let page = match starts_again {
                true => Redirect::to(self.address().as_str()).into_response(),
                false => "toolgate has the answer. Close this page, and return to the terminal.".into_response(),
            };
            if let Some(browser) = browser {
                let _ = browser.send(page);
            }
            if !starts_again {
                break answer;
            }
            show(&self.address());
        };
        let Self { tokens, mut found, mut client, callback, flow, .. } = self;
        callback.close().await;

        let field = |name| answer.get(name).map(String::as_str);
        // RFC 9207: a code from one authorization server is never shown to another.
        let authority = &found.authority;
        let is_named = authority.authorization_response_iss_parameter_supported == Some(true);
        ensure!(field("iss").map_or(!is_named, |issuer| issuer == authority.issuer), "the answer is another issuer's");
        if let Some(error) = field("error") {
            let cause = tokens.redactor.excerpt(field("error_description").unwrap_or(error));
            anyhow::bail!("the sign-in was refused: {cause}");
        }
        let form = flow.token_form(field("code").context("the answer holds no code")?);
        let may_omit = |error: &OAuthError| tokens.may_omit_resource(error);
        let token = TokenPair::request_for(&tokens, &client, &form, &mut found.resource, may_omit).await?;
        // A configured secret stays where the operator keeps it.
        if tokens.settings.client_id.is_some() {
            client.secret = None;
        }
        let _lock = tokens.store.lock(user).await?;
        tokens.store.write(user, &SignIn { client, resource: found.resource, token }).await
    }
}

fn error_in(answer: &CallbackParameters, redactor: &Redactor) -> Option<OAuthError> {
    let description = answer.get("error_description").cloned().unwrap_or_default();
    Some(OAuthError::new(answer.get("error")?.clone(), description, redactor))
}

/// Forgets a sign-in, and says whether there was one.
pub async fn logout(config: &Config, server: &str, user: Option<&str>) -> anyhow::Result<bool> {
    let tokens = tokens_of(config, server)?;
    let _lock = tokens.store.lock(user).await?;
    tokens.store.remove(user).await
}

fn tokens_of(config: &Config, name: &str) -> anyhow::Result<Arc<TokenManager>> {
    let server = config.servers.get(name).with_context(|| format!("the config has no server `{name}`"))?;
    let lacks_auth = || format!("the server `{name}` does not have `auth: oauth`");
    server.auth.with_context(lacks_auth)?;
    HttpServer::new(name, server, config)?.tokens.with_context(lacks_auth)
}

/// RFC 7591.
async fn register(tokens: &TokenManager, found: &Discovered, redirect: &str) -> anyhow::Result<OAuthClient> {
    /// The answer to a dynamic client registration (RFC 7591).
    #[derive(Deserialize)]
    struct RegistrationResponse {
        client_id: String,
        client_secret: Option<String>,
        token_endpoint_auth_method: Option<String>,
    }

    let authority = &found.authority;
    let endpoint = authority.registration_endpoint.as_ref();
    let endpoint = endpoint.context("the issuer does not let clients register, so set `oauth.client_id`")?;
    let offered = authority.token_endpoint_auth_methods_supported.as_deref().unwrap_or_default();
    let mut methods = ["none", "client_secret_basic", "client_secret_post"].into_iter();
    let method = methods.find(|method| offered.iter().any(|its| its == method)).unwrap_or("none");
    let mut metadata = json!({
        "client_name": "toolgate",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    if let Some(metadata) = metadata.as_object_mut().filter(|_| !found.scope.is_empty()) {
        metadata.insert("scope".to_owned(), found.scope.clone().into());
    }
    let client: RegistrationResponse =
        fetch(tokens.http.post(endpoint).json(&metadata), &tokens.redactor).await.context("registration")?;
    let method = client.token_endpoint_auth_method.as_deref().or(Some(method).filter(|method| *method != "none"));
    Ok(authority.client(client.client_id, client.client_secret, method))
}
