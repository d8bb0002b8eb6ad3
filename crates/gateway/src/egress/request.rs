//! From an HTTP request to the call that is judged.

use std::sync::Arc;

use axum::body::Body;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, USER_AGENT};
use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use toolgate_core::call::{Code, NetKind, NetRequest, Refusal};
use toolgate_core::digest;
use toolgate_core::policy::shape::host;
use url::Url;

use super::classify::{RequestClass, RequestFacts};
use super::credentials::CredentialTarget;
use super::destination::Destination;
use super::git::GitPush;
use super::inbound::ConnectionScope;
use super::judge::{NetProposal, path_and_query};
use super::origin::{Origin, normal_path};
use super::refusal::plain_text;
use super::upload::Upload;
use super::{EgressProxy, headers};
use crate::pipeline::EarlyRefusal;

const MISNAMED: &str = "Its `Host` header, its TLS name and the host that it connected to are not the same.";
const UNREADABLE_PUSH: &str = "It is a git push whose refs cannot be read from the first 1 MiB of its body.";

/// What is sent along with a cleared method, host and path, and what to do with the answer.
pub(super) struct OutgoingRequest {
    /// They may hold real credentials.
    pub headers: HeaderMap,
    /// The case of the headers' names.
    pub spelling: Extensions,
    /// Set for a WebSocket.
    pub upgrade: Option<OnUpgrade>,
    pub masks_answer: bool,
    /// Whether it goes to a host at which only the session's own credentials count.
    pub drops_cookies: bool,
    pub renews_sign_in: bool,
    /// Set when the answer says where a registry keeps its files.
    pub index_url: Option<Url>,
    /// Set for a request of git without a credential, which it sends again after a 401.
    pub retry_key: Option<[u8; 32]>,
    /// Set when git itself pushes.
    pub push: Option<GitPush>,
}

impl EgressProxy {
    /// The whole way of one request. Dropping the future cancels the call.
    pub(super) async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        destination: Destination,
        scope: ConnectionScope,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        let Some((origin, names_agree)) = destination.resolve(&head) else {
            let message = "toolgate: a request to the proxy needs an absolute `http` or `https` URL, without a user.";
            return plain_text(StatusCode::BAD_REQUEST, message);
        };
        let Ok(upload) = Upload::read_start(body).await else {
            return plain_text(StatusCode::BAD_REQUEST, "toolgate: the request's body broke off, or came too slowly.");
        };
        let (proposal, outgoing) = self.propose(origin, names_agree, head, &upload).await;
        match self.judge.admit(proposal).await {
            Ok(clearance) => self.exchange(clearance, outgoing, upload, scope).await,
            Err(refused) => {
                upload.discard().await;
                outgoing.push.map_or_else(|| refused.response(), |push| refused.response_to_git(&push))
            }
        }
    }

    async fn propose(
        &self,
        origin: Origin,
        names_agree: bool,
        head: Parts,
        upload: &Upload,
    ) -> (NetProposal, OutgoingRequest) {
        let Parts { method, uri, mut headers, mut extensions, .. } = head;
        // Reasons for which the request cannot be judged, and so is refused in both modes.
        let mut unclear = (!names_agree).then(|| MISNAMED.to_owned());
        let path = normal_path(uri.path()).unwrap_or_else(|cause| {
            unclear.get_or_insert(format!("Its path could be read in more than one way: {cause}."));
            uri.path().to_owned()
        });
        if method == Method::CONNECT || method.as_str().contains(char::is_lowercase) {
            unclear.get_or_insert("Its method must be in capitals, and cannot be CONNECT.".to_owned());
        }
        let query = uri.query().unwrap_or_default().to_owned();
        let mut request = NetRequest { method: method.to_string(), path, query, ..NetRequest::default() };

        let is_websocket = method == Method::GET && headers::names_websocket(&headers);
        let upgrade = extensions.remove::<OnUpgrade>().filter(|_| is_websocket);
        prepare_headers(&mut headers, upgrade.is_some(), upload);
        let body = upload.text(&headers);

        let providers: Vec<_> = self.providers.iter().filter(|(own, _)| *own == origin).collect();
        request.provider = !providers.is_empty();
        let renews_sign_in = request.provider
            && request.query.is_empty()
            && request.path.ends_with("/token")
            && self.credentials.sign_in.is_renewal(&headers::media_type(&headers), &body);
        let is_inference = renews_sign_in || providers.iter().any(|(_, it)| it.is_inference(&request.path));
        // To ask about registries may take a second, which inference does not wait for.
        let url = Url::parse(&origin.url(&path_and_query(&request))).ok().filter(|_| !is_inference);
        if let Some(url) = &url {
            request.registry = self.registries.contains(url).await;
            request.from_redirect = self.registries.was_redirected_to(url);
        }
        let facts = RequestFacts {
            method: &method,
            path: &request.path,
            query: &request.query,
            headers: &headers,
            body: &body,
            is_websocket: upgrade.is_some(),
            is_registry: request.registry,
            is_inference,
        };
        let (mut push, mut forbidden) = (None, None);
        match facts.classify() {
            RequestClass::Read => request.kind = NetKind::Read,
            RequestClass::Write => {}
            RequestClass::Push(parsed) => {
                request.refs = parsed.refs.iter().cloned().collect();
                push = Some(parsed);
            }
            RequestClass::UnreadablePush => forbidden = Some(UNREADABLE_PUSH.to_owned()),
        }

        let is_own_registry = url.as_ref().is_some_and(|url| self.registries.is_configured_host(url));
        let registry_login = url.as_ref().and_then(|url| self.registries.credential_for(url));
        let target = CredentialTarget {
            origin: &origin,
            is_provider: request.provider,
            is_registry: is_own_registry && request.registry,
            registry_login: registry_login.as_deref(),
        };
        let checked = self.credentials.put_in(&target, &mut headers, &request.query);
        let masks_answer = self.credentials.may_be_known_to(&origin);
        let index_url = url.filter(|url| method == Method::GET && self.registries.reads_answer(url));
        if masks_answer || renews_sign_in {
            headers::ask_for_plain_answer(&mut headers);
        } else if index_url.is_some() {
            headers::accept_only_gzip(&mut headers);
        }
        request.content = checked.texts;
        request.content.push(String::from_utf8_lossy(upload.start()).into_owned());
        if body.bytes != upload.start() {
            request.content.push(String::from_utf8_lossy(&body.bytes).into_owned());
        }
        (request.body_bytes, request.body_digest) = (upload.known_bytes(), upload.digest());

        let filter = &self.connector.filter;
        let may_be_private = request.provider
            || is_own_registry
            || filter.lists(&origin)
            || (request.registry && self.has_private_registry());
        let early = |code, message, in_every_mode| EarlyRefusal { refusal: Refusal::new(code, message), in_every_mode };
        let early_refusal = unclear
            .map(|message| early(Code::InvalidArguments, message, true))
            .or_else(|| filter.early_refusal(&origin, may_be_private))
            .or_else(|| forbidden.or(checked.fault).map(|message| early(Code::Forbidden, message, !filter.log_only)));

        let is_git = headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git/"));
        let retry_key = (is_git && upload.is_whole()).then(|| {
            let url = origin.url(&path_and_query(&request));
            digest::of_parts([request.method.as_bytes(), url.as_bytes(), upload.start()])
        });
        let has_credential = headers.contains_key(AUTHORIZATION);
        let continues = retry_key.filter(|_| has_credential).and_then(|key| self.challenged.take(&key));
        let outgoing = OutgoingRequest {
            headers,
            spelling: extensions,
            upgrade,
            masks_answer,
            drops_cookies: masks_answer || request.provider,
            renews_sign_in,
            index_url,
            retry_key: retry_key.filter(|_| !has_credential),
            push: push.filter(|_| is_git),
        };
        (NetProposal { origin, request, may_be_private, early_refusal, continues }, outgoing)
    }

    /// Only a registry that is itself on a private network may keep its files there.
    fn has_private_registry(&self) -> bool {
        self.registries.urls().iter().any(|url| host::parse(url.as_str()).is_ok_and(|host| host.private))
    }
}

/// The proxy states the host and the body's length itself, so the server cannot read them in another way.
fn prepare_headers(headers: &mut HeaderMap, is_websocket: bool, upload: &Upload) {
    let was_chunked = headers.contains_key(TRANSFER_ENCODING);
    headers::remove_hop_by_hop(headers, is_websocket);
    headers::remove_rerouting(headers);
    headers.remove(HOST);
    let had_length = headers.remove(CONTENT_LENGTH).is_some();
    match upload.length {
        Some(0) if !had_length && !was_chunked => None,
        Some(length) => headers.insert(CONTENT_LENGTH, length.into()),
        None => headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
    };
}
