//! Legacy sessions: whose they are, what is in flight in them, and when they end.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, AbortHandle, Abortable, Stream};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use toolgate_core::call::{CallId, Caller};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::state::PoolUsage;

use super::change_feed::{ChangeFilter, FeedReader};
use super::client::{EndpointScope, McpClient};
use super::{Messages, SessionOwner, dialect};
use crate::mcp::{ListKind, Message, Reply, Revision, error, masked_params};
use crate::pipeline::Gate;
use crate::telemetry::metrics;

/// Calls go on when their connection is cut, so connections alone do not bound them.
const MAX_IN_FLIGHT: usize = 1024;
const MAX_QUESTIONS: usize = 256;
const ASIDES_BUFFER: usize = 64;

/// The open legacy sessions, by id.
#[derive(Default)]
pub(crate) struct Sessions(RwLock<HashMap<Arc<str>, Arc<Session>>>);

impl Sessions {
    /// Adds the session, in place of another when there is no room. It gives nothing when none has to give way.
    pub(crate) fn open(&self, gate: &Gate, session: Session) -> Option<Arc<Session>> {
        let (session, limit) = (Arc::new(session), gate.config().limits.sessions.get());
        let mut open = self.0.write();
        let mut evicted = None;
        if open.len() >= limit {
            let holdings = super::holdings_of(open.values().map(|old| &old.holder));
            let candidates = open.values().filter_map(|old| {
                let since = old.evictable_for(&session.holder.owner, &holdings, limit)?;
                Some((&old.id, &old.holder, since))
            });
            let id = super::to_evict(&holdings, candidates)?.clone();
            evicted = open.remove(&id);
        }
        open.insert(session.id.clone(), session.clone());
        drop(open);
        evicted.inspect(|evicted| evicted.end(gate));
        Some(session)
    }

    pub(crate) fn find(&self, id: &str, caller: &Caller, scope: &EndpointScope) -> Option<Arc<Session>> {
        let session = self.0.read().get(id).cloned()?;
        (session.interest.scope == *scope && session.holder.principal == caller.principal()).then_some(session)
    }

    /// Passes on what a server said to one session between its calls.
    pub(crate) fn tell(&self, gate: &Gate, id: &str, server: &str, method: String, params: Object) {
        let Some(session) = self.0.read().get(id).cloned() else { return };
        let (masks, redactor) = (gate.rulebook().possible_masks_on(&session.caller, server), gate.redactor());
        let Some(params) = masked_params(params, &masks, redactor) else { return };
        if let Some(notice) = dialect::notice(method, params, Some(&session.log_level()), redactor) {
            session.tell(notice);
        }
    }

    pub(crate) fn end(&self, gate: &Gate, id: &str) {
        let session = self.0.write().remove(id);
        session.inspect(|session| session.end(gate));
    }

    pub(crate) fn end_where(&self, gate: &Gate, is_over: impl Fn(&Session) -> bool) {
        let over: Vec<_> = self.0.read().values().filter(|session| is_over(session)).cloned().collect();
        over.iter().for_each(|session| self.end(gate, &session.id));
    }
}

/// One legacy client's session, from `initialize` until it is deleted or expires.
pub(crate) struct Session {
    pub id: Arc<str>,
    pub revision: Revision,
    pub capabilities: Object,
    pub interest: ChangeFilter,
    /// Held by the one open GET stream. Changes wait here while there is none.
    pub news: Arc<tokio::sync::Mutex<FeedReader>>,
    holder: SessionOwner,
    caller: Arc<Caller>,
    opened: Instant,
    state: Mutex<SessionState>,
}

/// The part of a session that changes.
#[derive(Default)]
struct SessionState {
    /// Absent until its first use.
    last_used: Option<Instant>,
    log_level: Option<String>,
    has_ended: bool,
    /// Requests by their id, and the GET stream without one. A careless client may use an id twice.
    in_flight: HashMap<u64, (Option<Raw>, AbortHandle)>,
    serial: u64,
    /// Servers' requests that the client has yet to answer, by the id that it knows.
    questions: HashMap<Raw, oneshot::Sender<Reply>>,
    session_messages: Option<mpsc::Sender<Message>>,
}

impl Session {
    /// `lists` are those whose changes the client is told of.
    pub(crate) fn new(client: &McpClient, revision: Revision, capabilities: Object, lists: Vec<ListKind>) -> Self {
        Self {
            id: hex::encode(rand::random::<[u8; 16]>()).into(),
            revision,
            capabilities,
            interest: ChangeFilter::new(client.scope.clone(), lists),
            news: Arc::new(client.api.mcp.news.subscribe().into()),
            holder: SessionOwner::of(&client.requester.caller),
            caller: client.requester.caller.clone(),
            opened: Instant::now(),
            state: Mutex::default(),
        }
    }

    pub(crate) fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.in_flight.is_empty().then_some(state.last_used.unwrap_or(self.opened))
    }

    /// When it was last used, if it may be ended to make room for a session of this owner.
    fn evictable_for(&self, owner: &str, holdings: &PoolUsage, limit: usize) -> Option<Instant> {
        let (ours, theirs) = (holdings.held_by(&self.holder.owner), holdings.held_by(owner));
        let is_same_agent = PoolUsage::agent_of(&self.holder.owner) == PoolUsage::agent_of(owner);
        let (ours, theirs) = if is_same_agent { (ours.1, theirs.1) } else { (ours.0, theirs.0) };
        match self.idle_since() {
            Some(since) => (theirs <= ours.max(limit / 2)).then_some(since),
            // Otherwise one agent could fill the table with sessions that each keep a stream open.
            None => (ours > theirs + 1).then_some(self.opened),
        }
    }

    pub(crate) fn log_level(&self) -> String {
        // Until a level is set, a legacy server logs what it likes.
        self.state.lock().log_level.clone().unwrap_or_else(|| "debug".to_owned())
    }

    pub(crate) fn set_log_level(&self, level: String) {
        self.state.lock().log_level = Some(level);
    }

    /// Lets a cancellation, or the session's end, stop the messages. Without an id they replace the GET stream.
    pub(crate) fn track(self: Arc<Self>, id: Option<Raw>, messages: Messages) -> Messages {
        let mut state = self.state.lock();
        if state.has_ended || state.in_flight.len() >= MAX_IN_FLIGHT {
            let message = format!("the session has ended, or has {MAX_IN_FLIGHT} requests in flight");
            let reply = Err(error::new(error::INTERNAL_ERROR, &message));
            return stream::iter(id.map(|id| Message::Response { id, reply })).boxed();
        }
        if id.is_none() {
            state.abort(None);
        }
        let (messages, handle) = stream::abortable(messages);
        state.serial += 1;
        let serial = state.serial;
        state.in_flight.insert(serial, (id, handle));
        drop(state);
        TrackedMessages { messages, session: self, serial }.boxed()
    }

    /// Takes what the client sends besides requests. Nothing of it is forwarded as it is.
    pub(crate) fn handle_message(&self, gate: &Gate, message: Message) {
        self.state.lock().last_used = Some(Instant::now());
        match message {
            Message::Response { id, reply } => self.answer(&id, reply),
            Message::Notification { method, params } => match (method.as_str(), params.get("requestId")) {
                ("notifications/cancelled", Some(id)) => self.state.lock().abort(Some(id)),
                ("notifications/roots/list_changed", _) => gate.roots_changed(&self.id),
                _ => {}
            },
            Message::Request { .. } => {}
        }
    }

    /// Makes ready for the answer to a server's request, if there is room.
    pub(crate) fn ask(self: Arc<Self>) -> Option<SessionQuestion> {
        // Unique beyond the session, since `toolgate stdio` shows its client several sessions as one.
        let id = Raw::of(&format!("toolgate-{}", CallId::generate()));
        let (sender, answer) = oneshot::channel();
        let mut state = self.state.lock();
        if state.has_ended || state.questions.len() >= MAX_QUESTIONS {
            return None;
        }
        state.questions.insert(id.clone(), sender);
        drop(state);
        Some(SessionQuestion { id, answer, session: self })
    }

    pub(crate) fn answer(&self, id: &Raw, reply: Reply) {
        let asker = self.state.lock().questions.remove(id);
        let _ = asker.map(|asker| asker.send(reply));
    }

    /// The messages for this session alone that belong to no call, from now on.
    pub(crate) fn session_messages(&self) -> Messages {
        let (sender, mut receiver) = mpsc::channel(ASIDES_BUFFER);
        self.state.lock().session_messages = Some(sender);
        stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }

    /// It is lost if no GET stream is open, or if that is not being read.
    pub(crate) fn tell(&self, message: Message) {
        let _ = self.state.lock().session_messages.as_ref().map(|session_messages| session_messages.try_send(message));
    }

    fn end(&self, gate: &Gate) {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.questions.clear();
        state.in_flight.values().for_each(|(_, handle)| handle.abort());
        drop(state);
        gate.end_session(&self.id);
        metrics::session_ended(metrics::ExchangeSide::Server, self.opened.elapsed());
    }
}

impl SessionState {
    fn abort(&self, id: Option<&Raw>) {
        self.in_flight.values().filter(|(other, _)| other.as_ref() == id).for_each(|(_, handle)| handle.abort());
    }
}

/// A stream of messages that keeps its session from being idle, and that the session can cancel.
struct TrackedMessages {
    messages: Abortable<Messages>,
    session: Arc<Session>,
    serial: u64,
}

impl Stream for TrackedMessages {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Message>> {
        self.messages.poll_next_unpin(context)
    }
}

impl Drop for TrackedMessages {
    fn drop(&mut self) {
        let mut state = self.session.state.lock();
        state.in_flight.remove(&self.serial);
        state.last_used = Some(Instant::now());
    }
}

/// A server's request that has been put to a session's client.
pub(crate) struct SessionQuestion {
    pub id: Raw,
    answer: oneshot::Receiver<Reply>,
    session: Arc<Session>,
}

impl SessionQuestion {
    /// Gives the server what `screen` makes of the client's answer. If the server stops waiting, the client is told:
    /// through `withdrawals` while the call lasts, and on the GET stream after that.
    pub(crate) async fn forward_answer(
        mut self,
        screen: impl FnOnce(Reply) -> BoxFuture<'static, Reply>,
        mut reply: oneshot::Sender<Reply>,
        withdrawals: oneshot::Sender<Message>,
        stopping: CancellationToken,
    ) {
        let answer = tokio::select! {
            answer = &mut self.answer => answer.ok(),
            () = reply.closed() => None,
            // The answer would need a new request, and none is taken any more.
            () = stopping.cancelled() => None,
        };
        if let Some(answer) = answer {
            let _ = reply.send(screen(answer).await);
            return;
        }
        let params = Object::new().with("requestId", self.id.clone());
        if let Err(withdrawal) = withdrawals.send(Message::notification("notifications/cancelled", params)) {
            self.session.tell(withdrawal);
        }
    }
}

impl Drop for SessionQuestion {
    fn drop(&mut self) {
        self.session.state.lock().questions.remove(&self.id);
    }
}
