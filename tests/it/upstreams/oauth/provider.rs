//! A hosted server with its authorization server, which has the rule of a real provider that a test gives it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::{Mutex, MutexGuard};
use toolgate_core::digest;
use url::Url;

use crate::support::{Value, json, read_tool};

/// A request's path, headers, and the parameters in its query or form.
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub parameters: HashMap<String, String>,
}

impl Request {
    pub fn has(&self, name: &str) -> bool {
        self.parameters.contains_key(name)
    }

    /// A refusal as this endpoint gives one.
    pub fn refuse(&self, code: &str, description: &str) -> Response {
        if self.path.ends_with("/authorize") {
            return self.back(&[("error", code), ("error_description", description)]);
        }
        (StatusCode::BAD_REQUEST, axum::Json(json!({ "error": code, "error_description": description })))
            .into_response()
    }

    fn back(&self, answer: &[(&str, &str)]) -> Response {
        let mut url = Url::parse_with_params(&self.parameters["redirect_uri"], answer).unwrap();
        url.query_pairs_mut().append_pair("state", &self.parameters["state"]);
        Redirect::to(url.as_str()).into_response()
    }
}

type Rule = Box<dyn Fn(&Request) -> Option<Response> + Send>;

pub struct ProviderState {
    pub metadata: Value,
    /// The only access token that the server takes.
    pub access: String,
    pub issued: usize,
    /// Whether a token is good for one call only.
    pub spends_tokens: bool,
    origin: String,
    rule: Rule,
}

pub struct Provider {
    pub origin: String,
    state: Arc<Mutex<ProviderState>>,
}

impl Provider {
    /// `rule` may answer any request in the provider's place.
    pub fn start(rule: impl Fn(&Request) -> Option<Response> + Send + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let metadata = json!({
            "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        });
        let (access, rule) = (String::new(), Box::new(rule));
        let state = ProviderState { metadata, access, issued: 0, spends_tokens: false, origin: origin.clone(), rule };
        let state = Arc::new(Mutex::new(state));
        let routes = axum::Router::new().fallback(answer).with_state(state.clone());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await })
        });
        Self { origin, state }
    }

    pub fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.state.lock()
    }

    /// A server's settings, with these under `oauth`. `CLIENT` stands for a client that was registered beforehand.
    pub fn server(&self, oauth: &str) -> String {
        let client = format!("client_id: known, client_secret: its-client-secret, issuer: '{}'", self.origin);
        format!(
            "{{ url: '{}/mcp', protocol: legacy, auth: oauth, oauth: {{ {} }} }}",
            self.origin,
            oauth.replace("CLIENT", &client)
        )
    }
}

async fn answer(
    State(state): State<Arc<Mutex<ProviderState>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let encoded = uri.query().unwrap_or(&body);
    let parameters = url::form_urlencoded::parse(encoded.as_bytes()).into_owned().collect();
    let request = Request { path: uri.path().to_owned(), headers, parameters };
    let mut state = state.lock();
    if let Some(response) = (state.rule)(&request) {
        return response;
    }
    let json = match request.path.rsplit('/').next().unwrap() {
        "mcp" if request.path == "/mcp" => return state.serve(&request, &body),
        "mcp" => json!({ "resource": format!("{}/mcp", state.origin), "authorization_servers": [state.origin] }),
        "oauth-authorization-server" => state.metadata.clone(),
        "register" => json!({ "client_id": "registered" }),
        // The code is the challenge, so that the token endpoint can check the verifier.
        "authorize" => return request.back(&[("code", &request.parameters["code_challenge"])]),
        "token" => {
            if let Some(code) = request.parameters.get("code") {
                assert_eq!(*code, URL_SAFE_NO_PAD.encode(digest::bytes(&request.parameters["code_verifier"])));
            }
            state.issued += 1;
            state.access = hex::encode(digest::bytes(format!("{} {}", state.origin, state.issued)));
            json!({ "access_token": state.access, "refresh_token": format!("refresh-{}", state.issued) })
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    axum::Json(json).into_response()
}

impl ProviderState {
    /// Its one tool, `whoami`, answers with the caller's token.
    fn serve(&mut self, request: &Request, body: &str) -> Response {
        let Ok(message) = serde_json::from_str::<Value>(body) else {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        };
        if request.headers.get("authorization").is_none_or(|given| *given != format!("Bearer {}", self.access)) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let result = match message["method"].as_str().unwrap() {
            "initialize" => json!({
                "protocolVersion": "2025-11-25", "capabilities": { "tools": {} },
                "serverInfo": { "name": "hosted", "version": "1" },
            }),
            "tools/list" => json!({ "tools": [read_tool("whoami")] }),
            "tools/call" => {
                let said = format!("you are {}", self.access);
                if self.spends_tokens {
                    self.access.clear();
                }
                json!({ "content": [{ "type": "text", "text": said }] })
            }
            _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
            _ => json!({}),
        };
        axum::Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).into_response()
    }
}
