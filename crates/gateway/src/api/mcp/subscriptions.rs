//! The resources that one session or one listen has subscribed to, for as long as the caller may read them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use toolgate_core::call::{Call, CallId, Caller, Effect, GrantedGroup};
use toolgate_core::json::Raw;
use toolgate_core::policy::Rulebook;

use super::client::{EndpointScope, McpClient};
use super::methods::{about, invalid};
use super::{dialect, merge};
use crate::mcp::error;
use crate::pipeline::Gate;
use crate::telemetry::{InboundRequest, Span};
use crate::upstream::ResourceWatch;

pub(crate) const MAX_SUBSCRIPTIONS: usize = 256;
const SUBSCRIBE: &str = "resources/subscribe";

/// The resource subscriptions of one session or one `subscriptions/listen`.
#[derive(Default)]
pub(crate) struct Subscriptions {
    /// By the URI as the client wrote it.
    by_uri: Mutex<HashMap<String, Subscription>>,
    /// Becomes true when the gateway ends the last one.
    all_revoked: watch::Sender<bool>,
}

/// A client's subscription to one resource, with the call that allowed it.
struct Subscription {
    id: CallId,
    call: Call,
    /// The resource as its server names it.
    uri: String,
    /// The rules that last allowed it.
    judged_by: Weak<Rulebook>,
    /// The grants that its caller had then.
    grants: Vec<GrantedGroup>,
    _watch: ResourceWatch,
    _stop_listener: AbortOnDropHandle<()>,
}

impl Subscriptions {
    /// Subscribes to a resource, which is judged as reading it.
    pub(crate) async fn add(self: &Arc<Self>, client: &McpClient, asked: String, span: &Span) -> Result<(), Raw> {
        let (gate, caller) = (&client.api.gate, &client.requester.caller);
        let mut params = about(&asked);
        let server = match &client.scope {
            EndpointScope::One(server) => server.clone(),
            EndpointScope::All => merge::route(&client.api, caller, SUBSCRIBE, &mut params).await?,
        };
        let uri = params.string("uri").unwrap_or_default();
        let call = Call::new(caller.clone(), server, SUBSCRIBE, params).map_err(|cause| invalid(&cause.to_string()))?;
        let id = CallId::generate();
        let grants = gate.ledger().grants_for(caller, &gate.config());
        let judged_by = Arc::downgrade(&gate.rulebook());
        gate.note_subscriber(&call, &client.peer).await;
        let watch = gate.watch(id, call.clone(), client.peer.session.as_ref(), span).await.map_err(|answer| {
            let error = match &answer.body {
                Ok(reply) => reply.clone().err(),
                Err(refusal) => dialect::refusal(SUBSCRIBE, &answer, refusal).err(),
            };
            error.unwrap_or_else(|| error::new(error::INTERNAL_ERROR, "the server did not take the subscription"))
        })?;
        let mut by_uri = self.by_uri.lock();
        if by_uri.len() >= MAX_SUBSCRIPTIONS && !by_uri.contains_key(&asked) {
            return Err(too_many());
        }
        let _stop_listener = self.revoke_on_stop(gate, caller.clone(), id);
        by_uri.insert(asked, Subscription { id, call, uri, judged_by, grants, _watch: watch, _stop_listener });
        self.all_revoked.send_replace(false);
        Ok(())
    }

    pub(crate) fn remove(&self, asked: &str) {
        self.by_uri.lock().remove(asked);
    }

    /// Every URI, as the client wrote it.
    pub(crate) fn uris(&self) -> Vec<String> {
        self.by_uri.lock().keys().cloned().collect()
    }

    /// The URIs by which the client knows a server's resource.
    pub(crate) fn uris_of(&self, server: &str, uri: &str) -> Vec<String> {
        let by_uri = self.by_uri.lock();
        let own = by_uri.iter().filter(|(_, other)| other.call.server == server && other.uri == uri);
        own.map(|(asked, _)| asked.clone()).collect()
    }

    /// Ends those that are stopped, and judges again those that other rules or grants allowed.
    /// `caller` is the client as today's
    /// config describes it.
    pub(crate) async fn review(&self, gate: &Gate, caller: &Caller) {
        let rulebook = Arc::downgrade(&gate.rulebook());
        let grants = gate.ledger().grants_for(caller, &gate.config());
        let mut outdated = Vec::new();
        for subscription in self.by_uri.lock().values() {
            let stop = gate.ledger().until_stopped(&subscription.call.caller, Effect::Read).now_or_never();
            if stop.is_some() || !subscription.judged_by.ptr_eq(&rulebook) || subscription.grants != grants {
                outdated.push((subscription.id, subscription.renewal(caller)));
            }
        }
        let verdicts = outdated.into_iter().map(async |(id, call)| (id, is_allowed(gate, call).await));
        for (id, is_allowed) in join_all(verdicts).await {
            if !is_allowed {
                self.revoke(id);
            } else if let Some(subscription) = self.by_uri.lock().values_mut().find(|other| other.id == id) {
                subscription.judged_by = rulebook.clone();
                subscription.grants.clone_from(&grants);
            }
        }
    }

    pub(crate) async fn until_all_revoked(self: Arc<Self>) {
        // The sender is `self`, so it outlives this.
        let _ = self.all_revoked.subscribe().wait_for(|revoked| *revoked).await;
    }

    fn revoke_on_stop(self: &Arc<Self>, gate: &Gate, caller: Arc<Caller>, id: CallId) -> AbortOnDropHandle<()> {
        let subscriptions = Arc::downgrade(self);
        let ledger = gate.ledger().clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            ledger.until_stopped(&caller, Effect::Read).await;
            if let Some(subscriptions) = subscriptions.upgrade() {
                subscriptions.revoke(id);
            }
        }))
    }

    fn revoke(&self, id: CallId) {
        let mut by_uri = self.by_uri.lock();
        by_uri.retain(|_, subscription| subscription.id != id);
        self.all_revoked.send_replace(by_uri.is_empty());
    }
}

impl Subscription {
    /// The call that made it, in its own run. It continues that call, so it spends nothing.
    fn renewal(&self, caller: &Caller) -> Call {
        let mut call = self.call.clone();
        call.caller = Arc::new(Caller { run: call.caller.run.clone(), ..caller.clone() });
        call.continues = Some(self.id);
        call
    }
}

async fn is_allowed(gate: &Gate, call: Call) -> bool {
    let span = Span::inbound(gate.redactor(), InboundRequest::of(&call));
    let judged = gate.rejudge(call, &span).await;
    span.end(judged.as_ref().err().and_then(|answer| answer.code).map(|code| code.as_str()));
    judged.is_ok()
}

pub(crate) fn too_many() -> Raw {
    invalid(&format!("at most {MAX_SUBSCRIPTIONS} resources can be subscribed to at once"))
}
