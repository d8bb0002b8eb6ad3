//! What a server sends besides answers. Nothing reaches a caller unless it is certain to be theirs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use toolgate_core::json::{Object, Raw};

use super::audience::{Audience, capability_for};
use super::calls::{Recipient, UnknownOwner};
use super::connection::{Connection, with_meta};
use super::fault::Fault;
use super::setup::ServerSetup;
use crate::mcp::{InterimMessage, ListKind, Message, Reply, ServerChange, error, masked_params, meta};

/// As deep as any part of the gateway will walk.
const MAX_DEPTH: usize = 256;
const MAX_QUESTIONS: usize = 1024;

pub(crate) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// The messages in one line, event or body. Only 2025-03-26 has more than one.
pub(crate) fn parse(text: Bytes) -> Result<Vec<Message>, Fault> {
    let raw = Raw::parse(text, MAX_DEPTH).map_err(Fault::broken)?;
    let items = if raw.bytes().starts_with(b"[") { raw.to_array().map_err(Fault::broken)? } else { vec![raw] };
    items.iter().map(|item| Message::parse(item).map_err(Fault::broken)).collect()
}

/// One of our request ids or progress tokens. Some servers hand them back as strings.
pub(crate) fn own_id(id: &Raw) -> Option<u64> {
    id.as_str().trim_matches('"').parse().ok()
}

impl Connection {
    /// Takes a message from the stream of the request made for `via`, or from a stream that all share.
    pub(crate) async fn receive(self: &Arc<Self>, message: Message, via: Option<&Arc<Audience>>) {
        let via = via.map(|audience| Recipient { audience: Arc::clone(audience), sharing_as: None });
        match message {
            Message::Response { id, reply } => {
                if let Some(id) = own_id(&id) {
                    self.calls.lock().answer(id, reply);
                }
            }
            Message::Request { id, method, params } => self.take_request(id, method, params, via).await,
            Message::Notification { method, params } => self.take_notification(method, params, via).await,
        }
    }

    async fn take_notification(&self, method: String, mut params: Object, via: Option<Recipient>) {
        let call_named = |id: Option<&Raw>| self.calls.lock().recipient(own_id(id?)?);
        let list_changed = |list| self.setup.announce(ServerChange::List(list));
        let recipient = match method.as_str() {
            "notifications/tools/list_changed" => return list_changed(ListKind::Tools),
            "notifications/prompts/list_changed" => return list_changed(ListKind::Prompts),
            "notifications/resources/list_changed" => return list_changed(ListKind::Resources),
            "notifications/resources/updated" => {
                return self.announce_small(without_subscription(params), ServerChange::ResourceUpdated);
            }
            "notifications/cancelled" => return self.take_cancellation(&params),
            "notifications/progress" => {
                let has_own_token = self.is_modern() && self.setup.is_http();
                let recipient = if has_own_token { via } else { call_named(params.get(meta::PROGRESS_TOKEN)) };
                let Some(token) = recipient.as_ref().and_then(|to| to.audience.progress_token.clone()) else { return };
                params.set(meta::PROGRESS_TOKEN, token);
                recipient
            }
            ACKNOWLEDGED => via
                .or_else(|| call_named(params.object(meta::KEY)?.get(meta::SUBSCRIPTION_ID)))
                .filter(|to| to.audience.owner.is_none()),
            "notifications/elicitation/complete" => {
                let owner = params.string("elicitationId").and_then(|id| self.calls.lock().take_elicitation(&id));
                return self.tell_session(owner.and_then(|owner| owner.session), method, params);
            }
            "notifications/message" => {
                let Some(recipient) = via.or_else(|| self.calls.lock().call_to_log(self.is_modern())) else {
                    let ServerSetup { name, redactor, .. } = &*self.setup;
                    tracing::debug!("server `{name}` logged {}", redactor.excerpt(params.to_raw().as_str()));
                    let session = self.calls.lock().only_session();
                    return self.tell_session(session, method, params);
                };
                Some(recipient).filter(|to| to.audience.wants_log(&params))
            }
            // An extension's notification goes only where the server itself has said that it belongs.
            _ => via.filter(|to| to.audience.owner.is_some()),
        };
        if let Some(recipient) = recipient {
            self.deliver(recipient, InterimMessage::Notification { method, params }).await;
        }
    }

    /// A legacy server withdraws a request of its own, and a modern one ends a subscription of ours.
    fn take_cancellation(&self, params: &Object) {
        let Some(id) = params.get("requestId") else { return };
        let mut calls = self.calls.lock();
        match own_id(id).filter(|_| self.is_modern()) {
            Some(id) => calls.fail(Some(id), &Fault::failed("cancelled the request")),
            None => drop(calls.questions.remove(id.as_str())),
        }
    }

    fn tell_session(&self, session: Option<Arc<str>>, method: String, params: Object) {
        if let Some(session) = session {
            self.announce_small(params, |params| ServerChange::ForSession { session, method, params });
        }
    }

    /// The queue of changes is bounded by count, so the size of each needs a bound of its own.
    fn announce_small(&self, params: Object, change: impl FnOnce(Object) -> ServerChange) {
        if params.size_hint() <= 64 << 10
            && let Ok(detached) = params.to_raw().to_object()
        {
            self.setup.announce(change(detached));
        }
    }

    async fn take_request(self: &Arc<Self>, id: Raw, method: String, params: Object, via: Option<Recipient>) {
        let Some(reply) = self.await_reply(id) else { return };
        match self.whom_to_ask(&method, &params, via) {
            Ok(recipient) => {
                self.remember_elicitation(&params, &recipient.audience);
                self.deliver(recipient, InterimMessage::Request { method, params, reply }).await;
            }
            Err(answer) => drop(reply.send(answer)),
        }
    }

    /// The call to put a request through, or else the gateway's own answer to it.
    fn whom_to_ask(&self, method: &str, params: &Object, via: Option<Recipient>) -> Result<Recipient, Reply> {
        let unsupported = |why: &str| Err(Err(error::new(error::METHOD_NOT_FOUND, why)));
        match capability_for(method) {
            None if method == "ping" => return Err(Ok(Raw::EMPTY_OBJECT)),
            None => return unsupported("Method not found"),
            Some(name) if self.setup.switched_off.contains(&name) => {
                return unsupported(&format!("toolgate has {name} switched off for this server"));
            }
            Some("roots") if !self.is_private => return unsupported("toolgate gives no roots to a shared server"),
            Some(_) => {}
        }
        let can_answer = |audience: &Audience| audience.can_answer(method, params);
        let why = match via.map_or_else(|| self.calls.lock().call_to_ask(can_answer), Ok) {
            Ok(recipient) if can_answer(&recipient.audience) => return Ok(recipient),
            Ok(_) => return unsupported(&format!("the client does not support this {method} request")),
            Err(UnknownOwner::NoCall) => "toolgate has no call in flight whose client it could ask",
            Err(UnknownOwner::SeveralCallers) => {
                tracing::warn!(
                    "server `{}` sent {method} while it served several callers, so none was asked; \
                     `isolation: session` gives each their own",
                    self.setup.name
                );
                "toolgate cannot tell which of several callers this request is for; try again when the others are done"
            }
        };
        Err(Err(error::new(error::INTERNAL_ERROR, why)))
    }

    /// Sends the server whatever is put into the result, or an error if nothing is.
    /// It is a task of its own because the call that carries a request may end before the one that caused it.
    fn await_reply(self: &Arc<Self>, id: Raw) -> Option<oneshot::Sender<Reply>> {
        let (id, (reply, replied), (standing, withdrawn)) = (id.detached(), oneshot::channel(), oneshot::channel());
        {
            let questions = &mut self.calls.lock().questions;
            if self.is_modern() || questions.len() >= MAX_QUESTIONS || questions.contains_key(id.as_str()) {
                return None;
            }
            questions.insert(id.as_str().to_owned(), standing);
        }
        let connection = Arc::clone(self);
        tokio::spawn(async move {
            let reply = tokio::select! {
                reply = replied => reply.ok(),
                () = sleep(connection.setup.timeout) => None,
                _ = withdrawn => return,
                () = connection.closed.cancelled() => return,
            };
            let reply = reply.unwrap_or_else(|| Err(error::new(error::INTERNAL_ERROR, "the client did not answer")));
            let _ = connection.send(&Message::Response { id: id.clone(), reply }).await;
            connection.calls.lock().questions.remove(id.as_str());
        });
        Some(reply)
    }

    /// Notes who is sent a URL elicitation, since the notice of its end names no call.
    pub(crate) fn remember_elicitation(&self, params: &Object, audience: &Audience) {
        if let Some((id, owner)) = params.string("elicitationId").zip(audience.owner.as_ref()) {
            self.calls.lock().remember_elicitation(id, owner);
        }
    }

    /// Waits for a slow reader, so that the server feels it, but not for long while others wait too.
    async fn deliver(&self, recipient: Recipient, mut interim: InterimMessage) {
        const STEP: Duration = Duration::from_millis(100);

        let Some(sender) = &recipient.audience.interim else { return };
        let (InterimMessage::Notification { method, params } | InterimMessage::Request { method, params, .. }) =
            &mut interim;
        // On a stream that calls share, only progress names the call that it is about.
        let is_of_call = recipient.sharing_as.is_none() || method == "notifications/progress";
        let masks = if is_of_call { &recipient.audience.masks.of_call } else { &recipient.audience.masks.of_server };
        let Some(masked) = masked_params(std::mem::take(params), masks, &self.setup.redactor) else { return };
        *params = masked;
        let Some(id) = recipient.sharing_as else { return drop(sender.send(interim).await) };
        let Err(mpsc::error::TrySendError::Full(interim)) = sender.try_send(interim) else { return };
        let mut waited = Duration::ZERO;
        while self.calls.lock().may_keep_waiting(id, waited) {
            let start = Instant::now();
            let room = timeout(STEP, sender.reserve()).await;
            waited = start.elapsed();
            if let Ok(room) = room {
                self.calls.lock().may_keep_waiting(id, waited);
                return room.map_or((), |room| room.send(interim));
            }
        }
    }
}

/// The id of our own subscription means nothing to a client.
fn without_subscription(params: Object) -> Object {
    let Some(mut meta) = params.object(meta::KEY) else { return params };
    meta.remove(meta::SUBSCRIPTION_ID);
    with_meta(params, meta)
}
