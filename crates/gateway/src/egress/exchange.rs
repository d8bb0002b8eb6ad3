//! Sending a cleared request, and streaming its answer back.

use std::sync::Arc;

use axum::body::Body;
use http::header::{LOCATION, SET_COOKIE};
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body as _, Incoming};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use toolgate_core::call::{NetKind, Outcome, Refusal};
use toolgate_core::redact::Redactor;
use url::Url;

use super::answer::{answer_parts, body_channel, pass_on, read_ahead};
use super::inbound::ConnectionScope;
use super::judge::{NetClearance, path_and_query};
use super::pool::HostConnection;
use super::progress::Progress;
use super::refusal::{RefusedRequest, host_failed, plain_text};
use super::relay::relay;
use super::request::OutgoingRequest;
use super::upload::Upload;
use super::{EgressProxy, Registries, headers, sign_in};

const MAX_RENEWAL_BYTES: usize = 256 << 10;

/// Hands the head of an answer to the client's connection, once.
pub(super) struct Responder(Option<oneshot::Sender<Response<Body>>>);

impl Responder {
    pub(super) fn new() -> (Self, impl Future<Output = Response<Body>>) {
        let (sender, receiver) = oneshot::channel();
        let ended = |_| plain_text(StatusCode::SERVICE_UNAVAILABLE, "toolgate: the session has ended.");
        (Self(Some(sender)), async move { receiver.await.unwrap_or_else(ended) })
    }

    pub(super) fn send(&mut self, response: Response<Body>) {
        if let Some(sender) = self.0.take() {
            // It fails only when the client has gone.
            let _ = sender.send(response);
        }
    }

    /// Tells a client that has had no answer why.
    pub(super) fn finish(mut self, clearance: &NetClearance, ended: &Result<Outcome, Refusal>, redactor: &Redactor) {
        if let Err(refusal) = ended {
            self.send(RefusedRequest { call: clearance.id(), refusal: refusal.clone().redacted(redactor) }.response());
        }
    }

    async fn until_client_leaves(&mut self) {
        if let Some(sender) = &mut self.0 {
            sender.closed().await;
        }
    }
}

/// Does the work of a call until an operator stops it, it falls silent, or the session ends.
pub(super) async fn watch(
    clearance: &NetClearance,
    progress: &Progress,
    scope: &ConnectionScope,
    work: impl Future<Output = Result<Outcome, Refusal>>,
) -> Result<Outcome, Refusal> {
    tokio::select! {
        biased;
        refusal = clearance.until_stopped() => Err(refusal),
        ended = Box::pin(work) => progress.take_refusal().map_or(ended, Err),
        () = scope.stopping.cancelled() => Ok(Outcome::Cancelled),
        refusal = progress.until_idle() => Err(refusal),
    }
}

impl EgressProxy {
    /// Gives the head of the answer. A task of its own carries the body, and then settles the call.
    pub(super) async fn exchange(
        self: Arc<Self>,
        clearance: NetClearance,
        request: OutgoingRequest,
        upload: Upload,
        scope: ConnectionScope,
    ) -> Response<Body> {
        let (mut responder, response) = Responder::new();
        scope.tasks.clone().spawn(async move {
            let progress = Arc::new(Progress::default());
            let work = self.execute(&clearance, request, upload, &mut responder, &progress);
            let ended = watch(&clearance, &progress, &scope, work).await;
            responder.finish(&clearance, &ended, &self.redactor);
            clearance.settle(&ended, progress.received()).await;
        });
        response.await
    }

    async fn execute(
        &self,
        clearance: &NetClearance,
        mut request: OutgoingRequest,
        mut upload: Upload,
        responder: &mut Responder,
        progress: &Arc<Progress>,
    ) -> Result<Outcome, Refusal> {
        let failed = |error: anyhow::Error| host_failed(&clearance.origin().authority(), error);
        let mut providers =
            self.providers.iter().filter(|(own, _)| request.renews_sign_in && own == clearance.origin());
        let store = providers.find_map(|(_, provider)| provider.sign_in_store.clone());
        // Another session may have used up the token that this one began with.
        if let Some(token) = store.as_ref().and_then(|store| store.refresh_token()) {
            upload = sign_in::renewal_with(token, &mut request.headers, upload);
        }
        // A long upload may still be under way when its answer has ended.
        let keeps_connection = upload.is_whole();
        let (connection, mut response) = tokio::select! {
            sent = self.send(clearance, &request, upload, progress) => sent?,
            () = responder.until_client_leaves(), if store.is_none() => return Ok(Outcome::Cancelled),
        };
        let status = response.status();
        let outcome = if status.as_u16() < 400 { Outcome::Ok } else { Outcome::ToolError };
        clearance.begin_answer(outcome).await?;
        if let Some((key, call)) = request.retry_key.filter(|_| status == StatusCode::UNAUTHORIZED).zip(clearance.id())
        {
            self.challenged.put(key, call);
        }
        let mask = request.masks_answer.then_some(&self.credentials.mask);
        let is_upgrade = status == StatusCode::SWITCHING_PROTOCOLS;
        if is_upgrade && (request.upgrade.is_none() || !headers::names_websocket(response.headers())) {
            return Err(failed(anyhow::anyhow!("it switched to a protocol that was not asked for")));
        }
        let server_upgrade = hyper::upgrade::on(&mut response);
        let (mut head, mut body) = answer_parts(clearance, response, mask, is_upgrade).map_err(failed)?;
        if request.drops_cookies {
            // A cookie that is given for a real credential is a credential too.
            head.headers_mut().remove(SET_COOKIE);
        }
        if status.is_redirection() && clearance.request().kind == NetKind::Read {
            self.note_redirect(clearance, head.headers());
        }

        if let Some(client_upgrade) = request.upgrade.filter(|_| is_upgrade) {
            let server = server_upgrade.await.map_err(|error| failed(error.into()))?;
            responder.send(head);
            let Ok(client) = client_upgrade.await else { return Ok(Outcome::Cancelled) };
            let relayed = relay(TokioIo::new(client), TokioIo::new(server), mask, progress).await;
            return relayed.map(|()| outcome).map_err(|error| failed(error.into()));
        }
        if request.renews_sign_in && status.is_success() {
            let answer;
            (answer, body) = read_ahead(body, MAX_RENEWAL_BYTES).await.map_err(failed)?;
            self.credentials.sign_in.learn(answer.clone());
            if let Some(store) = store {
                let _ = tokio::task::spawn_blocking(move || store.save(&answer)).await;
            }
        }
        if let Some(url) = request.index_url.filter(|_| status == StatusCode::OK) {
            let page;
            (page, body) = read_ahead(body, Registries::MAX_ANSWER_BYTES).await.map_err(failed)?;
            let registries = self.registries.clone();
            let _ = tokio::task::spawn_blocking(move || registries.learn_from_answer(&url, &page)).await;
        }
        if body.is_end_stream() {
            responder.send(head);
        } else {
            let (sender, streamed) = body_channel();
            responder.send(head.map(|_| streamed));
            if !pass_on(body, &sender, mask, progress).await.map_err(failed)? {
                return Ok(Outcome::Cancelled);
            }
        }
        if keeps_connection {
            self.idle.put(connection);
        }
        Ok(outcome)
    }

    /// A kept connection may have been closed meanwhile, so only a read, which can be sent again, takes one.
    async fn send(
        &self,
        clearance: &NetClearance,
        request: &OutgoingRequest,
        upload: Upload,
        progress: &Arc<Progress>,
    ) -> Result<(HostConnection, Response<Incoming>), Refusal> {
        let failed = |error: anyhow::Error| host_failed(&clearance.origin().authority(), error);
        let OutgoingRequest { headers, spelling, .. } = request;
        let can_repeat = clearance.request().kind == NetKind::Read && upload.is_whole() && !request.renews_sign_in;
        if let Some(mut kept) = can_repeat.then(|| self.idle.take(clearance)).flatten()
            && let Ok(response) = kept.send(clearance, headers, spelling, upload.start().clone().into()).await
        {
            return Ok((kept, response));
        }
        let stream = self.connector.open_for_http(clearance).await?;
        let mut connection = HostConnection::start(clearance, stream).await.map_err(|error| failed(error.into()))?;
        let body = upload.into_body(clearance.upload_scanner(), progress.clone());
        let response = connection.send(clearance, headers, spelling, body).await.map_err(failed)?;
        Ok((connection, response))
    }

    /// The proxy follows no redirect. It notes where one leads, since the client's next request is judged by that.
    fn note_redirect(&self, clearance: &NetClearance, headers: &HeaderMap) {
        let Ok(from) = Url::parse(&clearance.origin().url(&path_and_query(clearance.request()))) else { return };
        let Some(mut to) = headers.get(LOCATION).and_then(|to| from.join(&headers::text(to)).ok()) else { return };
        to.set_fragment(None);
        self.registries.learn_redirect(&from, &to);
    }
}
