//! MCP over Streamable HTTP, towards clients of either era.
//!
//! `client` finds out who is speaking and in which era, `methods` turns each request into a stream of messages
//! that ends with its response, and `respond` sends that stream as JSON or as events.

mod client;
mod conform;
mod dialect;
mod elsewhere;
mod hello;
pub mod merge;
mod methods;
mod news;
mod relay;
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
use http::{HeaderValue, StatusCode, header};
use tokio::sync::broadcast;
use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::state::Holdings;
use toolgate_store::Notes;

use self::client::{Client, Scope};
use self::respond::{Accept, Delivery};
use super::Api;
use super::body::{self, Fault, Protocol};
use super::guard::Visitor;
use crate::mcp::{Change, Message, Revision, error, mirror};
use crate::pipeline::Gate;

const MAX_BATCH: usize = 100;

/// What goes to the client for one request. A response ends it, unless the request was cancelled.
type Messages = BoxStream<'static, Message>;

/// What outlives a request.
pub struct Shared {
    sessions: session::Sessions,
    rounds: rounds::Rounds,
    /// What replicas tell each other about parked calls.
    letters: Notes,
    lookups: merge::Lookups,
    news: news::News,
}

impl Shared {
    pub fn new(gate: &Gate) -> Self {
        Self {
            sessions: session::Sessions::default(),
            rounds: rounds::Rounds::new(gate.ledger()),
            letters: gate.ledger().store().notes(elsewhere::SPACE),
            lookups: merge::Lookups::default(),
            news: news::News::default(),
        }
    }

    pub fn close(&self, gate: &Gate) {
        self.rounds.clear();
        self.sessions.end_where(gate, |_| true);
    }
}

/// Passes on the gate's news, and clears away what has expired.
pub async fn keep_house(api: Arc<Api>, mut changes: broadcast::Receiver<(Arc<str>, Change)>) {
    api.tasks.spawn(elsewhere::read_letters(api.clone()));
    let mut sweeps = tokio::time::interval(Duration::from_secs(1));
    sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = api.stopping.cancelled() => return,
            change = changes.recv() => {
                let item = match change {
                    Ok((_, Change::ForSession { session, method, params })) => {
                        api.mcp.sessions.tell(&session, method, params, api.gate.redactor());
                        continue;
                    }
                    Ok((server, change)) => news::Item::From(server, change),
                    Err(broadcast::error::RecvError::Lagged(_)) => news::Item::Missed,
                    Err(broadcast::error::RecvError::Closed) => return,
                };
                api.mcp.lookups.forget(&item);
                api.mcp.news.announce(item);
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

/// Whom a session belongs to.
pub struct Holder {
    /// The agent and user, for whom their sub-agents' entries count too.
    owner: String,
    principal: String,
}

impl Holder {
    fn of(caller: &Caller) -> Self {
        Self { owner: caller.own_run(), principal: caller.principal() }
    }
}

fn holdings_of<'a>(holders: impl Iterator<Item = &'a Holder>) -> Holdings {
    let mut holdings = Holdings::default();
    for holder in holders {
        holdings.add(&holder.owner, 1);
    }
    holdings
}

/// Which entry of a full table gives way: the oldest of whoever holds most, so that no one evicts others.
fn to_evict<'a, K>(holdings: &Holdings, entries: impl Iterator<Item = (K, &'a Holder, Instant)> + Clone) -> Option<K> {
    let mut counts = HashMap::<&str, usize>::new();
    for (_, holder, _) in entries.clone() {
        *counts.entry(&holder.principal).or_default() += 1;
    }
    let greediest = entries.max_by_key(|(_, holder, since)| {
        (holdings.held_by(&holder.owner), counts.get(holder.principal.as_str()), std::cmp::Reverse(*since))
    });
    greediest.map(|(key, ..)| key)
}

pub async fn post(State(api): State<Arc<Api>>, visitor: Visitor, request: Request) -> Response {
    receive(api, visitor, request).await.unwrap_or_else(|fault| fault.respond(Protocol::Mcp))
}

async fn receive(api: Arc<Api>, visitor: Visitor, request: Request) -> Result<Response, Box<Fault>> {
    let (parts, body) = request.into_parts();
    let config = api.gate.config();
    let body = body::read(body, &config.limits).await?;
    let (scope, accept) = (Scope::of(&config, &parts.uri)?, Accept::of(&parts.headers)?);
    let client = Client::new(api, visitor, scope, parts.headers, accept);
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
                let stream = request.client.visitor.place.become_stream(&config.limits);
                stream.map_err(|crowded| Box::<Fault>::from(crowded).with_id(request.id.clone()))?;
            }
            let delivery = Delivery::to(&request.client);
            Ok(delivery.one(methods::answer(request)).await)
        }
        // Modern clients have no session, and nothing to say outside requests.
        _ if !client.names_session() => Ok(StatusCode::ACCEPTED.into_response()),
        message => {
            client.find_session()?.hear(&client.api.gate, message);
            Ok(StatusCode::ACCEPTED.into_response())
        }
    }
}

fn parse(raw: &Raw) -> Result<Message, Box<Fault>> {
    Message::parse(raw).map_err(|fault| Fault::bad(error::INVALID_REQUEST, fault.cause).with_id(fault.id))
}

async fn initialize(request: client::Request) -> Result<Response, Box<Fault>> {
    let span = request.span(None);
    let opened = hello::initialize(&request).await.map_err(|fault| fault.with_id(request.id.clone()));
    span.end(opened.is_err().then_some("_OTHER"));
    let (session, result) = opened?;
    let answer = Message::Response { id: request.id, reply: Ok(result) };
    let mut response = Delivery::to(&request.client).one(stream::iter([answer]).boxed()).await;
    response.headers_mut().extend(HeaderValue::from_str(&session.id).ok().map(|id| (mirror::SESSION_ID, id)));
    Ok(response)
}

/// Each element takes the path of a request that came alone.
async fn batch(mut client: Client, body: &Raw) -> Result<Response, Box<Fault>> {
    let bad = |message: String| Fault::bad(error::INVALID_REQUEST, message);
    let session = client.names_session().then(|| client.find_session()).transpose()?;
    let session = session.filter(|session| session.revision == Revision::March2025);
    let session = session.ok_or_else(|| bad("only sessions of revision 2025-03-26 may send batches".to_owned()))?;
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
                session.hear(&client.api.gate, message);
                continue;
            }
            Err(fault) => Err(fault),
        };
        answers.push(request.map_or_else(|fault| stream::iter([fault.to_message()]).boxed(), methods::answer));
    }
    if answers.is_empty() {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    Ok(Delivery::to(&client).batch(stream::select_all(answers).boxed()).await)
}

/// The stream on which a legacy session gets news.
pub async fn get(State(api): State<Arc<Api>>, visitor: Visitor, parts: Parts) -> Response {
    in_session(api, visitor, parts, |client, session| {
        if !client.accept.events {
            return Fault::new(StatusCode::NOT_ACCEPTABLE, "GET gives only text/event-stream").respond(Protocol::Mcp);
        }
        if let Err(crowded) = client.visitor.place.become_stream(&client.api.gate.config().limits) {
            return Box::<Fault>::from(crowded).respond(Protocol::Mcp);
        }
        // It is no call, so nothing goes on when the client leaves.
        Delivery::to(&client).events(news::for_session(client, session))
    })
}

pub async fn delete(State(api): State<Arc<Api>>, visitor: Visitor, parts: Parts) -> Response {
    in_session(api, visitor, parts, |client, session| {
        client.api.mcp.sessions.end(&client.api.gate, &session.id);
        StatusCode::OK.into_response()
    })
}

fn in_session(
    api: Arc<Api>,
    visitor: Visitor,
    parts: Parts,
    then: impl FnOnce(Client, Arc<session::Session>) -> Response,
) -> Response {
    let found = Scope::of(&api.gate.config(), &parts.uri).and_then(|scope| {
        let accept = Accept::of(&parts.headers).unwrap_or_default();
        let client = Client::new(api, visitor, scope, parts.headers, accept);
        if !client.names_session() {
            let fault = Fault::new(StatusCode::METHOD_NOT_ALLOWED, "without an Mcp-Session-Id, only POST is served");
            return Ok(([(header::ALLOW, "POST")], fault.respond(Protocol::Mcp)).into_response());
        }
        let session = client.find_session()?;
        Ok(then(client, session))
    });
    found.unwrap_or_else(|fault| fault.respond(Protocol::Mcp))
}

/// Changes an object's `_meta`, and leaves none behind that is empty.
fn edit_meta(object: &mut Object, edit: impl FnOnce(&mut Object)) {
    let mut meta = object.object(crate::mcp::meta::KEY).unwrap_or_default();
    edit(&mut meta);
    if meta.is_empty() {
        object.remove(crate::mcp::meta::KEY);
    } else {
        object.set(crate::mcp::meta::KEY, meta);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_principal_that_holds_most_gives_way() {
        let at = |seconds| Instant::now() + Duration::from_secs(seconds);
        let [quiet, busy] = ["quiet", "busy"].map(|name| Holder { owner: name.to_owned(), principal: name.to_owned() });
        let entries = [(1, &quiet, at(0)), (2, &busy, at(200)), (3, &busy, at(100)), (4, &busy, at(300))];
        let holdings = holdings_of(entries.iter().map(|(_, holder, _)| *holder));
        assert_eq!(to_evict(&holdings, entries.into_iter()), Some(3));
    }
}
