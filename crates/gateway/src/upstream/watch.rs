//! Subscriptions to list changes and resources, which outlast restarts of the server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};

use super::audience::Audience;
use super::calls::RequestResult;
use super::connection::{Connection, ERRAND_TIMEOUT, UpstreamRequest};
use super::fault::Fault;
use super::inbound::ACKNOWLEDGED;
use super::pool::{ConnectionPool, SlotLease};
use super::slot::{ConnectionSlot, back_off};
use crate::mcp::{InterimMessage, ServerChange, error};

const MAX_WATCHES: usize = 1024;

/// How long a new connection is held back for its notification stream, so that the first call's changes are seen.
pub(crate) const STREAM_WAIT: Duration = Duration::from_secs(1);

/// The server's answer to a subscription, once there is one.
type SubscribeStatus = Option<RequestResult>;

/// A slot's subscriptions, by URI. Each entry has a task, which removes it when its last receiver is gone.
pub(crate) type WatchTable = Mutex<HashMap<String, WatchEntry>>;

/// The one subscription at the server that all watchers of a URI share.
#[derive(Clone)]
pub(crate) struct WatchEntry {
    status: watch::Sender<SubscribeStatus>,
    /// Who subscribed first, which tells the slot that it belongs in.
    caller: Caller,
    session: Option<Arc<str>>,
}

/// A subscription to one resource. The server is told when the last one for a URI is dropped.
pub struct ResourceWatch {
    interest: watch::Receiver<SubscribeStatus>,
}

pub(crate) async fn start(
    pool: &Arc<ConnectionPool>,
    caller: &Caller,
    session: Option<Arc<str>>,
    uri: String,
) -> Result<Result<ResourceWatch, Raw>, Fault> {
    let status = watch::Sender::new(None);
    let mut watch = join(pool, uri, WatchEntry { status, caller: caller.clone(), session }).await?;
    let outcome = watch.interest.wait_for(Option::is_some).await.ok().and_then(|status| status.clone());
    let reply = outcome.unwrap_or_else(|| Err(Fault::failed("was stopped")))?;
    Ok(reply.map(|_| watch))
}

/// Renews in `pool` the subscriptions of the server that it replaces, for as long as their `ResourceWatch`es last.
pub(crate) fn inherit(pool: &Arc<ConnectionPool>, replaced: &ConnectionPool) {
    for slot in replaced.slots() {
        for (uri, watched) in slot.watches.lock().clone() {
            let pool = Arc::clone(pool);
            tokio::spawn(async move {
                let status = watched.status.clone();
                // Someone may have subscribed to the new server first, and then leave first.
                if let Ok(theirs) = join(&pool, uri, watched).await
                    && !theirs.interest.same_channel(&status.subscribe())
                {
                    status.closed().await;
                }
            });
        }
    }
}

async fn join(pool: &Arc<ConnectionPool>, uri: String, watched: WatchEntry) -> Result<ResourceWatch, Fault> {
    let lease = pool.lease_to_watch(&watched.caller, watched.session.clone()).await?;
    let slot = Arc::clone(&lease);
    let mut watches = slot.watches.lock();
    if let Some(known) = watches.get(&uri) {
        return Ok(ResourceWatch { interest: known.status.subscribe() });
    }
    if watches.len() >= MAX_WATCHES {
        return Err(Fault::Failed(format!("has {MAX_WATCHES} resources watched already")));
    }
    if has_its_share(&watches, &watched.caller) {
        return Err(Fault::failed("has as many resources watched for this agent as are left for the others"));
    }
    let interest = watched.status.subscribe();
    tokio::spawn(keep(lease, uri.clone(), watched.status.clone()));
    watches.insert(uri, watched);
    Ok(ResourceWatch { interest })
}

/// Whether an agent has started as many watches as remain free. Alone, it can use half.
fn has_its_share(watches: &HashMap<String, WatchEntry>, caller: &Caller) -> bool {
    let own = watches.values().filter(|watched| watched.caller.root().id == caller.root().id).count();
    own >= MAX_WATCHES.saturating_sub(watches.len())
}

async fn keep(slot: SlotLease, uri: String, status: watch::Sender<SubscribeStatus>) {
    loop {
        tokio::select! {
            () = subscribe(&slot, &uri, &status) => {}
            () = status.closed() => {}
        }
        let was_refused = status.borrow().as_ref().is_some_and(|outcome| !matches!(outcome, Ok(Ok(_))));
        if !was_refused && let Some(connection) = slot.current().filter(|connection| !connection.is_modern()) {
            status.send_replace(None);
            let _ = timeout(ERRAND_TIMEOUT, connection.ask("resources/unsubscribe", naming(&uri))).await;
        }
        // Someone may have subscribed again meanwhile.
        let mut watches = slot.watches.lock();
        if was_refused || slot.ended.is_cancelled() || status.is_closed() {
            watches.remove(&uri);
            return;
        }
    }
}

/// Returns if the first attempt fails, or the slot ends.
async fn subscribe(slot: &Arc<ConnectionSlot>, uri: &str, status: &watch::Sender<SubscribeStatus>) {
    let accept = || drop(status.send_replace(Some(Ok(Ok(Raw::EMPTY_OBJECT)))));
    let mut pause = ReconnectDelay::default();
    let mut connection = slot.connection().await;
    loop {
        let ended = match connection {
            Ok(connection) => hold(&connection, uri, accept).await,
            Err(fault) => Err(fault),
        };
        if status.borrow().is_none()
            && !(matches!(ended, Err(Fault::SessionLost | Fault::Replaced)) && pause.failures == 0)
        {
            status.send_replace(Some(ended.and_then(|reply| match reply {
                Ok(_) => Err(Fault::failed("ended the subscription without accepting it")),
                refusal => Ok(refusal),
            })));
            return;
        }
        pause.wait().await;
        let Some(next) = slot.reconnected().await else { return };
        connection = Ok(next);
    }
}

/// Holds a subscription for as long as one connection or stream does.
async fn hold(connection: &Arc<Connection>, uri: &str, accept: impl Fn()) -> RequestResult {
    if !connection.is_modern() {
        if let Err(error) = connection.ask("resources/subscribe", naming(uri)).await? {
            return Ok(Err(error));
        }
        accept();
        connection.closed.cancelled().await;
        return Err(connection.cause());
    }
    let wanted = Object::new().with("resourceSubscriptions", Raw::of(&[uri]));
    listen(connection, wanted, |accepted| {
        let uris = accepted.get("resourceSubscriptions").and_then(|uris| uris.to_array().ok());
        let is_accepted = uris.is_some_and(|uris| !uris.is_empty());
        if is_accepted {
            accept();
        }
        is_accepted
    })
    .await
}

/// A modern server reports changes to its lists only on a stream that asks for them.
pub(crate) async fn follow_lists(connection: &Arc<Connection>) {
    let lists = ["tools", "prompts", "resources"].into_iter();
    let changing = lists.filter(|list| connection.offers(list, Some("listChanged")));
    let wanted = changing.fold(Object::new(), |all, list| all.with(&format!("{list}ListChanged"), Raw::of(&true)));
    if !connection.is_modern() || wanted.is_empty() {
        return;
    }
    let (ready, is_ready) = oneshot::channel::<()>();
    let (connection, closed) = (Arc::clone(connection), connection.closed.clone());
    tokio::spawn(closed.run_until_cancelled_owned(async move {
        let (mut ready, mut pause) = (Some(ready), ReconnectDelay::default());
        loop {
            let on_accept = |_: &Object| {
                // Whatever changed while no stream was open went unreported.
                if ready.take().is_none() {
                    connection.setup.announce(ServerChange::Connected);
                }
                true
            };
            if let Ok(Err(error)) = listen(&connection, wanted.clone(), on_accept).await
                && error::code_of(&error) == Some(error::METHOD_NOT_FOUND)
            {
                return;
            }
            ready = None;
            pause.wait().await;
        }
    }));
    let _ = timeout(STREAM_WAIT, is_ready).await;
}

/// Runs `subscriptions/listen` until it ends, or `on_accept` finds that the server accepted too little.
async fn listen(
    connection: &Arc<Connection>,
    wanted: Object,
    mut on_accept: impl FnMut(&Object) -> bool,
) -> RequestResult {
    let (interim, mut heard) = mpsc::channel(1);
    let audience = Arc::new(Audience { interim: Some(interim), ..Audience::default() });
    let request = UpstreamRequest::new("subscriptions/listen", Object::new().with("notifications", wanted));
    let mut listening = std::pin::pin!(connection.request(&request, &audience));
    loop {
        tokio::select! {
            biased;
            Some(InterimMessage::Notification { method, params }) = heard.recv() => {
                if method == ACKNOWLEDGED && !on_accept(&params.object("notifications").unwrap_or_default()) {
                    return Ok(Err(error::new(error::INVALID_PARAMS, "the server does not report on this resource")));
                }
            }
            outcome = &mut listening => return outcome,
            () = connection.closed.cancelled() => return Err(connection.cause()),
        }
    }
}

fn naming(uri: &str) -> Object {
    Object::new().with("uri", Raw::of(uri))
}

/// The wait before a stream is opened again, which grows while streams keep ending soon.
#[derive(Default)]
pub(crate) struct ReconnectDelay {
    failures: u32,
    since: Option<Instant>,
}

impl ReconnectDelay {
    pub(crate) async fn wait(&mut self) {
        if self.since.is_some_and(|since| since.elapsed() > Duration::from_secs(10)) {
            self.failures = 0;
        }
        sleep(back_off(self.failures.min(6))).await;
        *self = Self { failures: self.failures.saturating_add(1), since: Some(Instant::now()) };
    }
}
