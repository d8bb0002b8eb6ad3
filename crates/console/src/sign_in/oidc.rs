//! OpenID Connect's code flow, with PKCE, state and nonce.
//!
//! All three derive from a secret that the browser's tab keeps, and a key of the gateway. So the answer works only in
//! the tab that asked, and sign-ins that are never finished take no memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::timeout;
use toolgate_core::approval::UserClaims;
use toolgate_core::config::{ADMIN, ClaimNames, Config, Issuer, OneOrMany, SignIn, Text};
use toolgate_core::json::Raw;
use toolgate_core::redact::Redactor;
use toolgate_core::text::visible;
use toolgate_gateway::identity::find_claim;
use toolgate_gateway::identity::oidc::{Claims, Jwt, Provider, ProviderSource, same_url};
use toolgate_gateway::ledger::{AGREED, Ledger};
use toolgate_gateway::upstream::oauth::{CodeFlow, OAuthClient, OAuthError};
use url::Url;

use super::{ApiError, ApiResult, Base, Operator, refused, secret};

const FLOW_SECONDS: i64 = 10 * 60;
const METADATA_LASTS: Duration = Duration::from_secs(5 * 60);
/// Anyone can make the gateway ask the provider, so only this many do at once.
const MAX_AT_ONCE: usize = 16;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_NAME_BYTES: usize = 256;

/// The OpenID Connect client that signs operators in to the console.
pub(super) struct OidcClient {
    ledger: Arc<Ledger>,
    key: OnceCell<[u8; 32]>,
    known: Mutex<Option<DiscoveredProvider>>,
    permits: Semaphore,
}

#[derive(Clone)]
struct DiscoveredProvider {
    provider: Arc<Provider>,
    metadata: Arc<Claims>,
    fetched: Instant,
}

/// The parameters that the provider sent the browser back with, and the tab's own secret.
#[derive(Deserialize)]
pub(super) struct CallbackParams {
    code: String,
    state: String,
    flow: String,
}

/// A signed-in person, as the identity provider described them.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    issuer: Option<String>,
    name: String,
    groups: Vec<String>,
    roles: Vec<String>,
    #[serde(default)]
    claims: UserClaims,
}

/// Finds at the start what would otherwise fail at the first sign-in.
pub(crate) fn check(config: &Config) -> anyhow::Result<()> {
    let Some(settings) = &config.admin.oidc else { return Ok(()) };
    ensure!(settings.roles != Default::default(), "`admin.oidc.roles` gives no role, so nobody could sign in");
    source(settings, config).and_then(|_| credentials(settings)).map(drop).context("admin.oidc")
}

impl OidcClient {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, key: OnceCell::new(), known: Mutex::default(), permits: Semaphore::new(MAX_AT_ONCE) }
    }

    /// Where to send the browser, and the secret that it keeps meanwhile.
    pub(crate) async fn start(&self, config: &Config, base: &Base) -> ApiResult<(Url, String)> {
        let (settings, _turn) = (settings(config)?, self.permits.try_acquire().map_err(busy)?);
        let failed = |error| failed(error, config);
        let DiscoveredProvider { provider, metadata, .. } = self.known(settings, config).await.map_err(failed)?;
        let endpoint = provider.remote.endpoint(&metadata, "authorization_endpoint").map_err(failed)?;
        let key = self.key().await?;
        let flow = format!("{}.{}", Timestamp::now().as_second(), secret());
        let scopes = settings.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let scope = ["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ");
        let nonce = derive(key, "nonce", &flow);
        let (client, _) = credentials(settings).map_err(failed)?;
        let url =
            code_flow(key, base, &flow).authorization_url(endpoint, &client, &[("scope", &scope), ("nonce", &nonce)]);
        Ok((url, flow))
    }

    pub(crate) async fn finish(&self, config: &Config, base: &Base, back: CallbackParams) -> ApiResult<Arc<Identity>> {
        let (settings, key) = (settings(config)?, self.key().await?);
        let started = back.flow.split_once('.').and_then(|(second, _)| second.parse::<i64>().ok());
        let is_fresh = started.is_some_and(|second| Timestamp::now().as_second().saturating_sub(second) < FLOW_SECONDS);
        let flow = code_flow(key, base, &back.flow);
        if !(is_fresh && flow.has_state(&back.state)) {
            return Err(refused("This sign-in was not started in this tab, or took too long. Try again."));
        }
        let _turn = self.permits.try_acquire().map_err(busy)?;
        let failed = |error| failed(error, config);
        let known = self.known(settings, config).await.map_err(failed)?;
        let (client, _) = credentials(settings).map_err(failed)?;
        let form = flow.token_form(&back.code);
        let token = known.id_token(settings, &form, &config.redactor).await.map_err(failed)?;
        let token =
            Jwt::parse(&token).map_err(|_| refused("The provider's ID token is not signed with a public key."))?;
        known.provider.verify(&token).await.map_err(|_| refused("The ID token is not signed by the provider."))?;
        let issuer = &known.provider.remote.source.issuer;
        check_token(&token, issuer, &client, &derive(key, "nonce", &back.flow)).map_err(refused)?;
        let is_pairwise = texts(known.metadata.get("subject_types_supported")) == ["pairwise"];
        let identity = Identity::of(&token.claims, issuer, is_pairwise, settings, config).map_err(refused)?;
        if identity.operator(config).is_none() {
            let message = format!("`admin.oidc.roles` gives {} no role.", config.redactor.excerpt(&identity.name));
            return Err(ApiError(StatusCode::FORBIDDEN, message));
        }
        Ok(Arc::new(identity))
    }

    async fn known(&self, settings: &SignIn, config: &Config) -> anyhow::Result<DiscoveredProvider> {
        let source = source(settings, config)?;
        let mut known = self.known.lock().await;
        let provider = match known.as_ref().filter(|known| known.provider.remote.source == source) {
            Some(known) if known.fetched.elapsed() < METADATA_LASTS => return Ok(known.clone()),
            Some(known) => known.provider.clone(),
            None => Provider::start(source)?,
        };
        let metadata = Arc::new(provider.remote.discover().await?);
        Ok(known.insert(DiscoveredProvider { provider, metadata, fetched: Instant::now() }).clone())
    }

    /// The key for deriving a flow's values. Replicas share it, since the browser may return to another.
    async fn key(&self) -> ApiResult<&[u8; 32]> {
        let agree = || async {
            let own: [u8; 32] = rand::random();
            if self.ledger.replica_id().is_none() {
                return Ok(own);
            }
            let agreed = self.ledger.agree(AGREED, "sign-in", Raw::of(&own)).await;
            let message = "The store cannot be reached. Sign in with a token.";
            let key = agreed.ok().and_then(|key| key.decode().ok());
            key.ok_or_else(|| ApiError(StatusCode::SERVICE_UNAVAILABLE, message.to_owned()))
        };
        self.key.get_or_try_init(agree).await
    }
}

impl DiscoveredProvider {
    /// Trades the code in `form` for an ID token.
    async fn id_token(&self, settings: &SignIn, form: &[(&str, &str)], redactor: &Redactor) -> anyhow::Result<String> {
        let (client, secret) = credentials(settings)?;
        let remote = &self.provider.remote;
        let endpoint = remote.endpoint(&self.metadata, "token_endpoint")?;
        let methods = texts(self.metadata.get("token_endpoint_auth_methods_supported"));
        let client = OAuthClient::new(client, secret, endpoint.into(), &methods);
        let posted = client.post::<Value>(&remote.http, form, redactor);
        let answer = timeout(TOKEN_TIMEOUT, posted).await.context("it is too slow")?;
        // Whoever reads this has not signed in, so the provider's description is left out.
        if let Some(refusal) = OAuthError::of(&answer) {
            bail!("it answered `{}`", redactor.excerpt(&refusal.code));
        }
        answer?.get("id_token").and_then(Value::as_str).map(str::to_owned).context("it answered without an ID token")
    }
}

/// The sign-in that a tab's secret stands for.
fn code_flow(key: &[u8; 32], base: &Base, flow: &str) -> CodeFlow {
    CodeFlow {
        redirect_uri: format!("{}/callback", base.0),
        state: derive(key, "state", flow),
        verifier: derive(key, "verifier", flow),
    }
}

fn derive(key: &[u8; 32], purpose: &str, flow: &str) -> String {
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, key);
    URL_SAFE_NO_PAD.encode(aws_lc_rs::hmac::sign(&key, format!("{purpose} {flow}").as_bytes()))
}

/// OpenID Connect Core, 3.1.3.7.
fn check_token(token: &Jwt<'_>, issuer: &str, client: &str, nonce: &str) -> Result<(), String> {
    token.check(&[client.to_owned()], None, Timestamp::now())?;
    let text = |name: &str| token.claims.get(name).and_then(Value::as_str);
    let has_one_audience = texts(token.claims.get("aud")).len() == 1;
    let checks = [
        (same_url(token.issuer(), issuer), "is another issuer's"),
        (text("azp").map_or(has_one_audience, |party| party == client), "was given to another client"),
        (text("nonce") == Some(nonce), "belongs to another sign-in"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, fault)| Err(format!("The ID token {fault}.")))
}

impl Identity {
    /// A person has the name that their agents' tokens give them, where the ID token has that claim too.
    fn of(
        claims: &Claims,
        issuer: &str,
        is_pairwise: bool,
        settings: &SignIn,
        config: &Config,
    ) -> Result<Self, String> {
        let entry = config.issuer_named(issuer);
        let names = &settings.claims;
        let claim = names.name.as_deref().or_else(|| entry?.claims.user.as_deref()).unwrap_or("sub");
        let name = find_claim(claims, claim).and_then(Value::as_str).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("The ID token has no `{claim}`."))?;
        if claim == "email" && !claims.get("email_verified").is_some_and(|it| *it == true || *it == "true") {
            return Err("The provider has not verified this mail address.".to_owned());
        }
        let name = format!("{}{name}", entry.map_or("", |entry| entry.prefix.as_str()));
        let is_reserved = name == ADMIN || name.starts_with(&format!("{ADMIN} (")) || name == "toolgate";
        if is_reserved || name.len() > MAX_NAME_BYTES || visible(&name) != name {
            return Err(format!("`{}` cannot be an operator's name.", config.redactor.excerpt(&name)));
        }
        let groups = names.groups.as_deref().unwrap_or("groups");
        let roles = texts(find_claim(claims, names.roles.as_deref().unwrap_or(groups)));
        Ok(Self {
            issuer: settings.issuer.resolve().ok(),
            name,
            groups: texts(find_claim(claims, groups)),
            roles,
            claims: UserClaims::new(config, claim, is_pairwise, |name| find_claim(claims, name)?.as_str()),
        })
    }

    pub(crate) fn operator(&self, config: &Config) -> Option<Operator> {
        let settings = config.admin.oidc.as_ref().filter(|settings| settings.issuer.resolve().ok() == self.issuer)?;
        let mut operator = Operator::new(self.name.clone(), self.groups.clone(), settings.roles.role_of(&self.roles)?);
        operator.claims = Some(self.claims.clone());
        Some(operator)
    }
}

fn texts(value: Option<&Value>) -> Vec<String> {
    let values = value.map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    values.unwrap_or_default().iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn settings(config: &Config) -> ApiResult<&SignIn> {
    config.admin.oidc.as_ref().ok_or_else(|| ApiError(StatusCode::CONFLICT, "`admin.oidc` is not set.".to_owned()))
}

fn source(settings: &SignIn, config: &Config) -> anyhow::Result<ProviderSource> {
    let issuer = Issuer {
        issuer: settings.issuer.clone(),
        audience: OneOrMany(Vec::new()),
        jwks_url: None,
        ca: settings.ca.clone(),
        refresh: None,
        prefix: String::new(),
        claims: ClaimNames::default(),
        missing_groups: Default::default(),
        required_claims: Vec::new(),
        required_values: Default::default(),
        required_scopes: Vec::new(),
        scopes: None,
    };
    ProviderSource::new(&issuer, config)
}

fn credentials(settings: &SignIn) -> anyhow::Result<(String, Option<String>)> {
    let resolved = |text: &Text| text.resolve().map(|text| text.trim().to_owned());
    Ok((resolved(&settings.client_id)?, settings.client_secret.as_ref().map(resolved).transpose()?))
}

fn failed(error: anyhow::Error, config: &Config) -> ApiError {
    let message = format!("The identity provider cannot be used: {error:#}");
    ApiError(StatusCode::BAD_GATEWAY, config.redactor.text(&message).into_owned())
}

fn busy(_: tokio::sync::TryAcquireError) -> ApiError {
    ApiError(StatusCode::TOO_MANY_REQUESTS, "Too many people are signing in. Try again.".to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claims(changes: &Value) -> Claims {
        let sound = json!({ "iss": "https://id.example", "aud": "console", "exp": 4e9, "nonce": "n", "sub": "ada" });
        sound.as_object().unwrap().clone().into_iter().chain(changes.as_object().unwrap().clone()).collect()
    }

    #[test]
    fn an_id_token_must_be_for_this_client_and_this_sign_in() {
        let accepts = |changes: &Value| {
            let [header, body] = [json!({ "alg": "ES256" }), claims(changes).into()];
            let token = [header, body].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".") + ".x";
            check_token(&Jwt::parse(&token).unwrap(), "https://id.example", "console", "n").is_ok()
        };
        assert!(accepts(&json!({})) && accepts(&json!({ "aud": ["console", "api"], "azp": "console" })));
        let wrong = json!([
            { "iss": "https://other.example" }, { "aud": "api" }, { "aud": ["console", "api"] }, { "azp": "agent" },
            { "exp": 1 }, { "nonce": "other" }, { "nonce": null },
        ]);
        wrong.as_array().unwrap().iter().for_each(|changes| assert!(!accepts(changes), "{changes}"));
    }

    #[test]
    fn a_person_is_named_as_in_their_agents_tokens_and_never_as_the_admin() {
        let name = |issuers: &str, changes: Value| {
            let oidc = "admin: { oidc: { issuer: 'https://id.example', client_id: console, roles: { viewer: [x] } } }";
            let config = Config::parse(&format!("{oidc}\nissuers: [{issuers}]"), "toolgate.yaml".as_ref()).unwrap();
            let identity =
                Identity::of(&claims(&changes), "https://id.example", false, settings(&config).ok()?, &config);
            identity.ok().map(|identity| identity.name)
        };
        let by_mail = "{ issuer: 'https://id.example/', audience: a, prefix: 'corp:', claims: { user: email } }";
        assert_eq!(name("", json!({})).unwrap(), "ada");
        assert_eq!(name(by_mail, json!({ "email": "a@b.c", "email_verified": true })).unwrap(), "corp:a@b.c");
        assert_eq!(name(by_mail, json!({ "email": "a@b.c" })), None);
        for taken in ["admin", "admin (root)", "ada\u{200b}", ""] {
            assert_eq!(name("", json!({ "sub": taken })), None, "{taken}");
        }
    }
}
