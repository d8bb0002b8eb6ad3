//! Signing operators in, with a token, a one-time link or an identity provider.

mod oidc;
mod sessions;

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::header::{AUTHORIZATION, SET_COOKIE};
use http::{HeaderMap, StatusCode};
pub(super) use oidc::check as check_settings;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sessions::Sessions;
use subtle::ConstantTimeEq;
use toolgate_core::call::EventKind;
use toolgate_core::config::Config;
use toolgate_core::digest;
use toolgate_gateway::identity::bearer;
use toolgate_gateway::pipeline::Gate;
use toolgate_store::{Entry, Note, NoteSpace, Notes};

use super::{ACCOUNT_HEADER, ApiError, ApiResult, Operator};

const LINKS: NoteSpace = NoteSpace { name: "link", max_per_owner: 256, max_weight: 256 };
const LINK_LASTS: Duration = Duration::from_secs(15 * 60);
const MAX_BODY_BYTES: usize = 16 << 10;

/// A link that signs the first person who opens it in as `admin`.
pub struct OneTimeLink(String);

impl OneTimeLink {
    pub fn generate() -> Self {
        Self(secret())
    }

    /// The code is in the fragment, which no browser sends.
    pub fn url(&self, console: &url::Url) -> String {
        format!("{}/#/link/{}", console.as_str().trim_end_matches('/'), self.0)
    }
}

/// The credential that a session was opened with.
/// It is checked against the config on each request, so a reload can end or demote the session.
#[derive(Clone, Serialize, Deserialize)]
enum SessionCredential {
    Token([u8; 32]),
    Identity(Arc<oidc::Identity>),
}

/// The address under which the sender of a request reaches this listener, with no final slash.
#[derive(Clone)]
pub(super) struct Base(pub String);

/// The hash of each operator's token, with the operator's name.
type TokenHashes = Vec<([u8; 32], String)>;

/// Signs operators in and out, and finds the operator behind a request's token or session.
pub(super) struct Authenticator {
    gate: Arc<Gate>,
    admin_token: [u8; 32],
    /// The operators' tokens, and the config that they are from.
    tokens: Mutex<(Weak<Config>, TokenHashes)>,
    /// The one-time links that have not been used.
    links: Notes,
    pub sessions: Sessions,
    oidc: oidc::OperatorSignIn,
}

impl Authenticator {
    pub(crate) fn new(admin_token: &str, gate: &Arc<Gate>, link: Option<OneTimeLink>) -> anyhow::Result<Arc<Self>> {
        oidc::check(&gate.config())?;
        let store = gate.ledger().store();
        let links: Notes = store.notes(LINKS);
        if let Some(OneTimeLink(code)) = link {
            let (links, note) = (links.clone(), Note::new(LINKS.name, digest::hex(code), Vec::new(), LINK_LASTS));
            tokio::spawn(async move {
                if links.put(note).await.is_err() {
                    tracing::warn!("the link to the console could not be stored, so sign in with a token");
                }
            });
        }
        Ok(Arc::new(Self {
            gate: gate.clone(),
            admin_token: digest::bytes(admin_token),
            tokens: Mutex::default(),
            links,
            sessions: Sessions::new(store),
            oidc: oidc::OperatorSignIn::new(gate.ledger().clone()),
        }))
    }

    pub(crate) fn operator(&self, headers: &HeaderMap) -> Option<Operator> {
        if !headers.contains_key(AUTHORIZATION) {
            return self.named_by(&self.sessions.find(headers)?, None);
        }
        let account = headers.get(ACCOUNT_HEADER).and_then(|account| std::str::from_utf8(account.as_bytes()).ok());
        self.named_by(&SessionCredential::Token(digest::bytes(bearer(headers)?)), account)
    }

    fn named_by(&self, proof: &SessionCredential, account: Option<&str>) -> Option<Operator> {
        let config = self.gate.config();
        match proof {
            SessionCredential::Identity(identity) => identity.operator(&config),
            SessionCredential::Token(token) if token.ct_eq(&self.admin_token).into() => {
                Some(Operator::with_token(account, &config.redactor))
            }
            SessionCredential::Token(token) => {
                let name = self.holder_of(token, &config)?;
                let entry = config.operators.get(&name)?;
                Some(Operator::new(name, entry.groups.clone(), entry.role))
            }
        }
    }

    fn holder_of(&self, token: &[u8; 32], config: &Arc<Config>) -> Option<String> {
        let mut tokens = self.tokens.lock();
        if !tokens.0.ptr_eq(&Arc::downgrade(config)) {
            let fresh = config.operator_tokens().unwrap_or_else(|error| {
                tracing::error!("no operator's token is accepted: {error:#}");
                Vec::new()
            });
            *tokens =
                (Arc::downgrade(config), fresh.into_iter().map(|(token, name)| (token, name.to_owned())).collect());
        }
        tokens.1.iter().find(|(known, _)| known.ct_eq(token).into()).map(|(_, name)| name.clone())
    }

    async fn spend_link(&self, code: &str) -> ApiResult<SessionCredential> {
        let _permit = self.sessions.lookups.acquire().await;
        match self.links.take(&digest::hex(code)).await {
            Ok(Some(_)) => Ok(SessionCredential::Token(self.admin_token)),
            _ => Err(refused("This link has been used, or has expired. Sign in with a token.")),
        }
    }
}

pub(super) fn routes(authenticator: Arc<Authenticator>) -> Router {
    Router::new()
        .route("/api/sign-in", get(sign_in_methods).post(sign_in))
        .route("/api/sign-in/oidc", post(start_oidc))
        .route("/api/sign-out", post(sign_out))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(authenticator)
}

/// The body of a sign-in request: a token, a one-time link's code, or an identity provider's response.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SignInRequest {
    Token(String),
    Link(String),
    Oidc(oidc::CallbackParams),
}

async fn sign_in_methods(State(authenticator): State<Arc<Authenticator>>) -> Json<Value> {
    Json(json!({ "oidc": authenticator.gate.config().admin.oidc.is_some() }))
}

async fn start_oidc(State(authenticator): State<Arc<Authenticator>>, Extension(base): Extension<Base>) -> ApiResult {
    let (url, flow) = authenticator.oidc.start(&authenticator.gate.config(), &base).await?;
    Ok(Json(json!({ "url": url.as_str(), "flow": flow })))
}

async fn sign_in(
    State(authenticator): State<Arc<Authenticator>>,
    Extension(base): Extension<Base>,
    headers: HeaderMap,
    Json(offer): Json<SignInRequest>,
) -> ApiResult<Response> {
    let Authenticator { gate, oidc, .. } = &*authenticator;
    let (config, store) = (gate.config(), gate.ledger().store());
    let (proof, way) = match offer {
        SignInRequest::Token(token) => (SessionCredential::Token(digest::bytes(token.trim())), "token"),
        SignInRequest::Link(code) => (authenticator.spend_link(&code).await?, "link"),
        SignInRequest::Oidc(back) => (SessionCredential::Identity(oidc.finish(&config, &base, back).await?), "oidc"),
    };
    let operator = authenticator.named_by(&proof, None).ok_or_else(|| refused("No operator has this token."))?;
    let fields = json!({ "role": operator.role, "with": way });
    let notice = operator.act(None).notice(gate.redactor(), EventKind::SignedIn, &fields);
    // It does not wait for the disk: a full one must not keep anyone from the stop button.
    if store.is_healthy() {
        store.settle(Entry { notices: vec![notice], ..Entry::default() });
    }
    let (cookie, key) = authenticator.sessions.open(&operator.name, proof).await;
    let cookie = sessions::set_cookie(Some(&cookie), &headers, &base);
    Ok(([(SET_COOKIE, cookie)], Json(json!({ "operator": operator, "session": key }))).into_response())
}

async fn sign_out(
    State(authenticator): State<Arc<Authenticator>>,
    Extension(base): Extension<Base>,
    headers: HeaderMap,
) -> Response {
    if !authenticator.sessions.close(&headers).await {
        let message = "The store cannot be reached, so the session could not be ended on every replica. Try again.";
        return ApiError(StatusCode::SERVICE_UNAVAILABLE, message.to_owned()).into_response();
    }
    ([(SET_COOKIE, sessions::set_cookie(None, &headers, &base))], Json(json!({}))).into_response()
}

fn refused(message: impl Into<String>) -> ApiError {
    ApiError(StatusCode::UNAUTHORIZED, message.into())
}

fn secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
