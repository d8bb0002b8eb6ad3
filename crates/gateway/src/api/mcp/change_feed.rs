//! Notifications that belong to no call: changed lists and updated resources.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, join_all};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::timeout;
use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};

use super::client::{EndpointScope, McpClient, McpRequest};
use super::methods::{conclude, invalid};
use super::session::Session;
use super::subscriptions::{MAX_SUBSCRIPTIONS, Subscriptions, too_many};
use super::{Messages, dialect, edit_meta};
use crate::mcp::{ListKind, Message, ServerChange, error, masked_params, meta};
use crate::telemetry::Span;

/// How long one server may hold up the acknowledgement of a listen.
const SUBSCRIBE_WAIT: Duration = Duration::from_secs(10);
const RESOURCE_UPDATED: &str = "notifications/resources/updated";
const RESOURCES: &str = "resourceSubscriptions";

/// One entry of the broadcast of servers' changes.
#[derive(Clone)]
pub(crate) enum FeedItem {
    From(Arc<str>, ServerChange),
    /// The reader fell behind, so anything may have changed.
    Missed,
}

/// One client's position in that broadcast.
pub(crate) type FeedReader = broadcast::Receiver<FeedItem>;

/// The changes that one session or one `subscriptions/listen` wants to be told of.
#[derive(Clone)]
pub(crate) struct ChangeFilter {
    pub scope: EndpointScope,
    lists: Vec<ListKind>,
    pub subscriptions: Arc<Subscriptions>,
}

impl ChangeFilter {
    pub(crate) fn new(scope: EndpointScope, lists: Vec<ListKind>) -> Self {
        Self { scope, lists, subscriptions: Arc::default() }
    }

    /// The notifications that an item means to this client.
    fn notices(&self, item: &FeedItem, client: &McpClient) -> Vec<(String, Object)> {
        let changed = |list: &ListKind| (format!("notifications/{}/list_changed", list.key()), Object::new());
        let updated = |uri: &String, params: Object| (RESOURCE_UPDATED.to_owned(), params.with("uri", Raw::of(uri)));
        let is_wanted = |server: &str, list| self.scope.covers(server) && self.lists.contains(list);
        match item {
            FeedItem::From(server, ServerChange::List(list)) if is_wanted(server, list) => vec![changed(list)],
            // A shared server also tells of what others subscribed to, which this caller may have no right to know.
            FeedItem::From(server, ServerChange::ResourceUpdated(params)) => {
                let own = params.string("uri").map(|uri| self.subscriptions.uris_of(server, &uri)).unwrap_or_default();
                let gate = &client.api.gate;
                let clean = || {
                    let masks = gate.rulebook().possible_masks_on(&client.requester.caller, server);
                    let masked = masked_params(params.clone(), &masks, gate.redactor()).unwrap_or_default();
                    dialect::redacted(masked, gate.redactor())
                };
                own.iter().filter_map(|asked| Some(updated(asked, clean()?))).collect()
            }
            FeedItem::From(..) => Vec::new(),
            FeedItem::Missed => {
                let uris = self.subscriptions.uris();
                self.lists.iter().map(changed).chain(uris.iter().map(|uri| updated(uri, Object::new()))).collect()
            }
        }
    }

    /// The notifications for an item, tagged with the listen that they belong to. A reload is an item too.
    async fn messages(&self, client: &McpClient, item: FeedItem, listen: Option<&Raw>) -> Vec<Message> {
        let is_reload = matches!(item, FeedItem::From(_, ServerChange::List(ListKind::Resources)));
        if (is_reload || !self.notices(&item, client).is_empty())
            && let Some(caller) = current_caller(client).await
        {
            self.subscriptions.review(&client.api.gate, &caller).await;
        }
        let tagged = self.notices(&item, client).into_iter().map(|(method, mut params)| {
            if let Some(id) = listen {
                edit_meta(&mut params, |meta| meta.set(meta::SUBSCRIPTION_ID, id.clone()));
            }
            Message::Notification { method, params }
        });
        tagged.collect()
    }

    fn follow(self, client: Arc<McpClient>, items: BoxStream<'static, FeedItem>, listen: Option<Raw>) -> Messages {
        let shared = Arc::new((self, client, listen));
        let messages = move |item| {
            let shared = shared.clone();
            async move {
                let (interest, client, listen) = &*shared;
                stream::iter(interest.messages(client, item, listen.as_ref()).await)
            }
        };
        items.then(messages).flatten().boxed()
    }
}

/// The client as today's config describes it, unless its credential no longer holds.
async fn current_caller(client: &McpClient) -> Option<Arc<Caller>> {
    let caller = client.api.identify(&client.peer.headers).await.ok()?;
    (caller.principal() == client.requester.caller.principal()).then_some(caller)
}

/// Ends a stream of notifications when the gateway stops, or when its credential is no longer valid.
fn while_authenticated(client: Arc<McpClient>, news: impl Stream<Item = Message> + Send + 'static) -> Messages {
    let stopping = client.api.stopping.clone();
    let is_welcome = move |_: &Message| {
        let client = client.clone();
        async move { current_caller(&client).await.is_some() }
    };
    news.take_while(is_welcome).take_until(stopping.cancelled_owned()).boxed()
}

fn items(reader: impl std::ops::DerefMut<Target = FeedReader>) -> impl Stream<Item = FeedItem> {
    stream::unfold(reader, |mut reader| async {
        match reader.recv().await {
            Ok(item) => Some((item, reader)),
            Err(RecvError::Lagged(_)) => Some((FeedItem::Missed, reader)),
            Err(RecvError::Closed) => None,
        }
    })
}

/// A legacy session's GET stream.
pub(crate) fn for_session(client: McpClient, session: Arc<Session>) -> Messages {
    let client = Arc::new(client);
    let items = session.news.clone().lock_owned().map(items).flatten_stream().boxed();
    let news = session.interest.clone().follow(client.clone(), items, None);
    let session_messages = session.session_messages();
    session.track(None, while_authenticated(client, stream::select(news, session_messages)))
}

/// A modern client's `subscriptions/listen`.
pub(crate) async fn listen(request: McpRequest) -> Messages {
    let (span, reader) = (request.span(None), Box::new(request.client.api.mcp.news.subscribe()));
    let (interest, accepted) = match accept(&request, &span).await {
        Ok(accepted) => accepted,
        Err(error) => return stream::iter([conclude(request.id, Err(error), span)]).boxed(),
    };
    span.end(None);
    let id = request.id.detached();
    let tag = Object::new().with(meta::KEY, Object::new().with(meta::SUBSCRIPTION_ID, id.clone()));
    let first =
        Message::notification("notifications/subscriptions/acknowledged", tag.clone().with("notifications", accepted));
    let last = Message::Response { id: id.clone(), reply: Ok(tag.with("resultType", Raw::of("complete")).into()) };
    let nothing_left = if interest.lists.is_empty() {
        interest.subscriptions.clone().until_all_revoked().boxed()
    } else {
        future::pending().boxed()
    };
    let client = Arc::new(request.client);
    let news = while_authenticated(client.clone(), interest.follow(client, items(reader).boxed(), Some(id)));
    stream::iter([first]).chain(news.take_until(nothing_left)).chain(stream::iter([last])).boxed()
}

/// Subscribes to what may be had of what is asked for, and says what that is.
async fn accept(McpRequest { client, params, .. }: &McpRequest, span: &Span) -> Result<(ChangeFilter, Object), Raw> {
    if !client.accept.events {
        return Err(error::new(error::INVALID_REQUEST, "`Accept` must allow text/event-stream"));
    }
    let asked = params.object("notifications").ok_or_else(|| invalid("`notifications` must be an object"))?;
    let key = |list: &ListKind| format!("{}ListChanged", list.key());
    let lists =
        [ListKind::Tools, ListKind::Prompts, ListKind::Resources].into_iter().filter(|list| asked.is_true(&key(list)));
    let interest = ChangeFilter::new(client.scope.clone(), lists.collect());
    let mut accepted = interest.lists.iter().fold(Object::new(), |all, list| all.with(&key(list), Raw::of(&true)));

    let uris = asked.get(RESOURCES).map_or(Ok(None), Raw::decode::<Option<Vec<String>>>);
    let mut uris = uris.map_err(|_| invalid("`resourceSubscriptions` must be a list of URIs"))?.unwrap_or_default();
    if uris.len() > MAX_SUBSCRIPTIONS {
        return Err(too_many());
    }
    let subscribe = |uri: &String| timeout(SUBSCRIBE_WAIT, interest.subscriptions.add(client, uri.clone(), span));
    join_all(uris.iter().map(subscribe)).await;
    let subscribed = interest.subscriptions.uris();
    uris.retain(|uri| subscribed.contains(uri));
    if !uris.is_empty() {
        accepted.set(RESOURCES, Raw::of(&uris));
    }
    Ok((interest, accepted))
}
