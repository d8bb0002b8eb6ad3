//! MCP over Streamable HTTP, towards clients of either era.
//!
//! `client` finds out who is speaking and in which era, `methods` turns each request into a stream of messages
//! that ends with its response, and `respond` sends that stream as JSON or as events.

mod change_feed;
mod client;
mod conform;
mod dialect;
mod hello;
pub(crate) mod merge;
mod methods;
mod relay;
mod remote_call;
mod respond;
mod rounds;
mod running;
mod session;
mod subscriptions;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use tokio::sync::broadcast;
use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::state::PoolUsage;
use toolgate_store::Notes;

use self::change_feed::FeedItem;
use self::client::McpClient;
use self::respond::Responder;
use super::Api;
use super::body::{self, ErrorFormat, RequestFault, bad};
use super::guard::Requester;
use crate::mcp::{Message, Revision, ServerChange, meta, mirror};
use crate::pipeline::Gate;

const MAX_BATCH: usize = 100;

/// The messages that go to the client for one request. A response ends them, unless the request was cancelled.
type Messages = BoxStream<'static, Message>;

/// The state of the MCP endpoints that outlives a request.
pub(crate) struct McpState {
    sessions: session::Sessions,
    rounds: rounds::Rounds,
    /// What replicas tell each other about parked calls.
    letters: Notes,
    lookups: merge::ListLookups,
    /// The broadcast of servers' changes to clients. All readers share one ring, so a slow one costs no memory.
    news: broadcast::Sender<FeedItem>,
}

impl McpState {
    pub(crate) fn new(gate: &Gate) -> Self {
        Self {
            sessions: session::Sessions::default(),
            rounds: rounds::Rounds::new(gate.ledger()),
            letters: gate.ledger().store().notes(remote_call::SPACE),
            lookups: merge::ListLookups::default(),
            news: broadcast::Sender::new(256),
        }
    }

    pub(crate) fn close(&self, gate: &Gate) {
        self.rounds.clear();
        self.sessions.end_where(gate, |_| true);
    }
}

/// Passes the gate's changes on to clients, and removes what has expired.
pub(crate) async fn run_maintenance(api: Arc<Api>, mut changes: broadcast::Receiver<(Arc<str>, ServerChange)>) {
    api.tasks.spawn(remote_call::serve_resume_messages(api.clone()));
    let mut sweeps = tokio::time::interval(Duration::from_secs(1));
    sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = api.stopping.cancelled() => return,
            change = changes.recv() => {
                let item = match change {
                    Ok((server, ServerChange::ForSession { session, method, params })) => {
                        api.mcp.sessions.tell(&api.gate, &session, &server, method, params);
                        continue;
                    }
                    Ok((server, change)) => FeedItem::From(server, change),
                    Err(broadcast::error::RecvError::Lagged(_)) => FeedItem::Missed,
                    Err(broadcast::error::RecvError::Closed) => return,
                };
                api.mcp.lookups.forget(&item);
                // Nobody may be listening.
                let _ = api.mcp.news.send(item);
            }
            _ = sweeps.tick() => {
                let idle = api.gate.config().limits.session_idle.0;
                api.mcp.sessions.end_where(&api.gate, |session| session.idle_since().is_some_and(|since| since.elapsed() > idle));
                api.mcp.rounds.sweep();
                api.mcp.lookups.sweep();
            }
        }
    }
}

/// The caller that a session or a round belongs to.
pub(crate) struct SessionOwner {
    /// The agent and user, for whom their sub-agents' entries count too.
    owner: String,
    principal: String,
}

impl SessionOwner {
    fn of(caller: &Caller) -> Self {
        Self { owner: caller.own_run(), principal: caller.principal() }
    }
}

fn holdings_of<'a>(holders: impl Iterator<Item = &'a SessionOwner>) -> PoolUsage {
    let mut holdings = PoolUsage::default();
    for holder in holders {
        holdings.add(&holder.owner, 1);
    }
    holdings
}

/// Which entry of a full table is evicted: the oldest of whoever holds most, so that no one evicts others.
fn to_evict<'a, K>(
    holdings: &PoolUsage,
    entries: impl Iterator<Item = (K, &'a SessionOwner, Instant)> + Clone,
) -> Option<K> {
    let mut counts = HashMap::<&str, usize>::new();
    for (_, holder, _) in entries.clone() {
        *counts.entry(&holder.principal).or_default() += 1;
    }
    let greediest = entries.max_by_key(|(_, holder, since)| {
        (holdings.held_by(&holder.owner), counts.get(holder.principal.as_str()), std::cmp::Reverse(*since))
    });
    greediest.map(|(key, ..)| key)
}

pub(crate) async fn post(State(api): State<Arc<Api>>, requester: Requester, request: Request) -> Response {
    receive(api, requester, request).await.unwrap_or_else(|fault| fault.respond(ErrorFormat::Mcp))
}

async fn receive(api: Arc<Api>, requester: Requester, request: Request) -> Result<Response, RequestFault> {
    let (parts, body) = request.into_parts();
    let config = api.gate.config();
    let body = body::read(body, &config.limits).await?;
    let client = McpClient::new(api, requester, parts)?;
    if !client.accept.json && !client.accept.events {
        let message = "`Accept` must allow application/json or text/event-stream";
        return Err(RequestFault::new(StatusCode::NOT_ACCEPTABLE, message));
    }
    if body.bytes().starts_with(b"[") {
        return Box::pin(batch(client, &body)).await;
    }
    match parse(&body)? {
        Message::Request { id, method, params } => {
            let request = client.request(id, method, params)?;
            if request.opens_session() {
                return Box::pin(initialize(request)).await;
            }
            if request.method == "subscriptions/listen" {
                let stream = request.client.requester.permit.become_stream(&config.limits);
                stream.map_err(|over_capacity| RequestFault::from(over_capacity).with_id(request.id.clone()))?;
            }
            let delivery = Responder::to(&request.client);
            Ok(delivery.one(methods::answer(request)).await)
        }
        // Modern clients have no session, and nothing to say outside requests.
        _ if !client.names_session() => Ok(StatusCode::ACCEPTED.into_response()),
        message => {
            client.find_session()?.handle_message(&client.api.gate, message);
            Ok(StatusCode::ACCEPTED.into_response())
        }
    }
}

fn parse(raw: &Raw) -> Result<Message, RequestFault> {
    Message::parse(raw).map_err(|fault| bad(fault.cause).with_id(fault.id))
}

async fn initialize(request: client::McpRequest) -> Result<Response, RequestFault> {
    let span = request.span(None);
    let opened = hello::initialize(&request).await.map_err(|fault| fault.with_id(request.id.clone()));
    span.end(opened.is_err().then_some("_OTHER"));
    let (session, result) = opened?;
    let answer = Message::Response { id: request.id, reply: Ok(result) };
    let mut response = Responder::to(&request.client).one(stream::iter([answer]).boxed()).await;
    response.headers_mut().extend(HeaderValue::from_str(&session.id).ok().map(|id| (mirror::SESSION_ID, id)));
    Ok(response)
}

/// Each element takes the path of a request that came alone.
async fn batch(mut client: McpClient, body: &Raw) -> Result<Response, RequestFault> {
    let session = client.names_session().then(|| client.find_session()).transpose()?;
    let session = session.filter(|session| session.revision == Revision::March2025);
    let session = session.ok_or_else(|| bad("only sessions of revision 2025-03-26 may send batches"))?;
    client.join(session.clone());
    // Counting first keeps a body of millions of tiny elements from being split.
    let count = body.decode::<Vec<serde::de::IgnoredAny>>().map_or(0, |elements| elements.len());
    if !(1..=MAX_BATCH).contains(&count) {
        return Err(bad(format!("a batch holds from 1 to {MAX_BATCH} messages")));
    }
    let mut answers = Vec::new();
    for element in body.to_array().unwrap_or_default() {
        let request = match parse(&element) {
            Ok(Message::Request { id, method, params }) => client.clone().batched(id, method, params),
            Ok(message) => {
                session.handle_message(&client.api.gate, message);
                continue;
            }
            Err(fault) => Err(fault),
        };
        answers.push(request.map_or_else(|fault| stream::iter([fault.to_message()]).boxed(), methods::answer));
    }
    if answers.is_empty() {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    Ok(Responder::to(&client).batch(stream::select_all(answers).boxed()).await)
}

/// GET opens the stream on which a legacy session gets notifications, and DELETE ends the session.
pub(crate) async fn get_or_delete(State(api): State<Arc<Api>>, requester: Requester, parts: Parts) -> Response {
    in_session(api, requester, parts).unwrap_or_else(|fault| fault.respond(ErrorFormat::Mcp))
}

fn in_session(api: Arc<Api>, requester: Requester, parts: Parts) -> Result<Response, RequestFault> {
    let is_delete = parts.method == Method::DELETE;
    let client = McpClient::new(api, requester, parts)?;
    if !client.names_session() {
        let message = "without an Mcp-Session-Id, only POST is served";
        return Err(RequestFault::new(StatusCode::METHOD_NOT_ALLOWED, message));
    }
    let session = client.find_session()?;
    if is_delete {
        client.api.mcp.sessions.end(&client.api.gate, &session.id);
        return Ok(StatusCode::OK.into_response());
    }
    if !client.accept.events {
        return Err(RequestFault::new(StatusCode::NOT_ACCEPTABLE, "GET gives only text/event-stream"));
    }
    client.requester.permit.become_stream(&client.api.gate.config().limits)?;
    // It is no call, so nothing goes on when the client leaves.
    Ok(Responder::to(&client).events(change_feed::for_session(client, session)))
}

/// Changes an object's `_meta`, and leaves none behind that is empty.
fn edit_meta(object: &mut Object, edit: impl FnOnce(&mut Object)) {
    let mut meta = object.object(meta::KEY).unwrap_or_default();
    edit(&mut meta);
    if meta.is_empty() {
        object.remove(meta::KEY);
    } else {
        object.set(meta::KEY, meta);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_principal_that_holds_most_gives_way() {
        let at = |seconds| Instant::now() + Duration::from_secs(seconds);
        let [quiet, busy] =
            ["quiet", "busy"].map(|name| SessionOwner { owner: name.to_owned(), principal: name.to_owned() });
        let entries = [(1, &quiet, at(0)), (2, &busy, at(200)), (3, &busy, at(100)), (4, &busy, at(300))];
        let holdings = holdings_of(entries.iter().map(|(_, holder, _)| *holder));
        assert_eq!(to_evict(&holdings, entries.into_iter()), Some(3));
    }
}
