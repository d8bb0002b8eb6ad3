//! One child or one session: requests to it, in the form that its era needs.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_core::json::{Object, Raw};

use super::audience::{Audience, CallOwner};
use super::calls::{PendingRequests, RequestResult};
use super::fault::Fault;
use super::http::{Exchange, OldSseTransport, StreamableTransport};
use super::setup::ServerSetup;
use crate::mcp::{Hello, Message, Revision, meta};

/// How long the gateway waits on a small message of its own.
pub(crate) const ERRAND_TIMEOUT: Duration = Duration::from_secs(5);

/// One connection to a server: a child process, or an HTTP session.
pub(crate) struct Connection {
    pub setup: Arc<ServerSetup>,
    pub transport: Transport,
    pub calls: Mutex<PendingRequests>,
    /// Whether one principal has it to itself, so that it may hold that principal's roots.
    pub is_private: bool,
    pub closed: CancellationToken,
    cause: OnceLock<Fault>,
    hello: OnceLock<Arc<Hello>>,
    next_id: AtomicU64,
    /// The least severe level that a legacy server was asked to log.
    severity: AtomicUsize,
    /// Whose roots a legacy server has had the chance to ask for.
    roots: Mutex<Option<CallOwner>>,
}

/// The channel on which a connection's messages travel.
pub(crate) enum Transport {
    /// Lines for the child's standard input.
    Child(mpsc::Sender<Bytes>),
    Streamable(StreamableTransport),
    OldSse(OldSseTransport),
}

/// A request to send to a server.
#[derive(Clone, Default)]
pub(crate) struct UpstreamRequest<'a> {
    pub method: &'a str,
    pub params: Object,
    /// Takes the place of `params._meta`.
    pub meta: Object,
    pub definition: Option<&'a Raw>,
    pub headers: HeaderMap,
}

impl<'a> UpstreamRequest<'a> {
    pub(crate) fn new(method: &'a str, params: Object) -> Self {
        Self { method, params, ..Self::default() }
    }
}

/// What is known of a connection before its transport is open.
pub(crate) struct ConnectionBuilder<'a> {
    pub setup: &'a Arc<ServerSetup>,
    pub is_private: bool,
    pub closed: CancellationToken,
}

impl ConnectionBuilder<'_> {
    pub(crate) fn build(self, transport: Transport) -> Arc<Connection> {
        Arc::new(Connection {
            setup: Arc::clone(self.setup),
            transport,
            calls: Mutex::default(),
            is_private: self.is_private,
            closed: self.closed,
            cause: OnceLock::new(),
            hello: OnceLock::new(),
            next_id: AtomicU64::new(1),
            severity: AtomicUsize::new(usize::MAX),
            roots: Mutex::default(),
        })
    }
}

impl Connection {
    pub(crate) fn hello(&self) -> Result<Arc<Hello>, Fault> {
        self.hello.get().cloned().ok_or_else(|| self.cause())
    }

    pub(crate) fn agree(&self, hello: Hello) {
        self.hello.get_or_init(|| Arc::new(hello));
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.hello.get().is_some_and(|hello| hello.revision.is_modern())
    }

    /// Whether the server declared the capability and, if one is named, that part of it.
    pub(crate) fn offers(&self, capability: &str, part: Option<&str>) -> bool {
        let declared = self.hello.get().and_then(|hello| hello.capabilities.object(capability));
        declared.is_some_and(|declared| part.is_none_or(|part| declared.is_true(part)))
    }

    pub(crate) fn close(&self, cause: Fault) {
        // Every call in flight is given this cause, and some of them have been sent.
        self.cause.get_or_init(|| cause.after_sending());
        self.closed.cancel();
    }

    pub(crate) fn cause(&self) -> Fault {
        self.cause.get().cloned().unwrap_or_else(|| Fault::failed("was stopped"))
    }

    /// A request of the gateway's own.
    pub(crate) async fn ask(self: &Arc<Self>, method: &str, params: Object) -> RequestResult {
        self.request(&UpstreamRequest::new(method, params), &Arc::default()).await
    }

    /// Dropping the future cancels the request.
    pub(crate) async fn request(
        self: &Arc<Self>,
        request: &UpstreamRequest<'_>,
        audience: &Arc<Audience>,
    ) -> RequestResult {
        let is_modern = self.is_modern() || (self.hello.get().is_none() && request.method == "server/discover");
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let params = self.params_for(id, request, audience, is_modern);
        let message = Message::Request { id: Raw::of(&id), method: request.method.to_owned(), params };
        let outgoing = Exchange { connection: self, id, request, audience };

        // Such a request has a stream to itself, and closing that is its cancellation.
        if is_modern && let Transport::Streamable(http) = &self.transport {
            return tokio::select! {
                biased;
                outcome = http.exchange(&outgoing, message, true) => outcome,
                () = self.setup.stopping.cancelled() => Err(self.cause()),
            };
        }
        let mut answer = self.calls.lock().open(id, audience)?;
        let mut in_flight = CancelGuard { connection: self, id, is_over: false };
        let exchange = async {
            // Such a call has its own stream, on which it may be answered even after its session is gone.
            if let Transport::Streamable(http) = &self.transport {
                return http.exchange(&outgoing, message, false).await;
            }
            if self.closed.is_cancelled()
                && self.hello.get().is_some()
                && let Fault::Closed(cause) = self.cause()
            {
                return Err(Fault::NotSent(cause));
            }
            let sent = self.closed.run_until_cancelled(self.send_with(&message, &request.headers)).await;
            drop(message);
            sent.transpose()?;
            self.closed.cancelled().await;
            Err(self.cause())
        };
        let outcome = tokio::select! {
            biased;
            Ok(outcome) = &mut answer => outcome,
            outcome = exchange => outcome,
            () = self.setup.stopping.cancelled() => Err(self.cause()),
        };
        in_flight.is_over = matches!(outcome, Ok(_) | Err(Fault::SessionLost));
        outcome
    }

    fn params_for(&self, id: u64, request: &UpstreamRequest<'_>, audience: &Audience, is_modern: bool) -> Object {
        let mut meta = request.meta.clone();
        if is_modern {
            static VERSION: LazyLock<Raw> = LazyLock::new(|| Raw::of(&Revision::July2026));
            meta.set(meta::PROTOCOL_VERSION, VERSION.clone());
            meta.set(meta::CLIENT_CAPABILITIES, audience.capabilities.to_raw());
            if meta.get(meta::CLIENT_INFO).is_none() {
                meta.set(meta::CLIENT_INFO, client_info());
            }
            match &audience.log_level {
                Some(level) => meta.set(meta::LOG_LEVEL, Raw::of(level)),
                None => drop(meta.remove(meta::LOG_LEVEL)),
            }
        } else {
            meta.retain(|key| !meta::ENVELOPE.contains(&key));
        }
        // Two callers may choose the same token, and only a modern HTTP server keeps their requests apart.
        if audience.progress_token.is_some() && !(is_modern && self.setup.is_http()) {
            meta.set(meta::PROGRESS_TOKEN, Raw::of(&id));
        }
        with_meta(request.params.clone(), meta)
    }

    /// Sends a notification or a response.
    pub(crate) async fn send(&self, message: &Message) -> Result<(), Fault> {
        let sent = timeout(ERRAND_TIMEOUT, self.send_with(message, &HeaderMap::new())).await;
        sent.unwrap_or(Err(Fault::Timeout(ERRAND_TIMEOUT)))
    }

    async fn send_with(&self, message: &Message, headers: &HeaderMap) -> Result<(), Fault> {
        match &self.transport {
            Transport::Child(input) => {
                if input.send(message.framed(b"", b"\n")).await.is_ok() {
                    return Ok(());
                }
                self.closed.cancelled().await;
                Err(self.cause())
            }
            Transport::Streamable(http) => http.post(message).await,
            Transport::OldSse(http) => http.post(self, message, headers).await,
        }
    }

    /// Brings the state that a legacy server keeps in line with the caller's.
    pub(crate) async fn prepare(self: &Arc<Self>, audience: &Arc<Audience>, check_session: bool) -> Result<(), Fault> {
        if self.is_modern() {
            return Ok(());
        }
        if let Some(wanted) = audience.severity()
            && wanted < self.severity.load(Ordering::Relaxed)
        {
            if self.offers("logging", None) {
                let params = Object::new().with("level", Raw::of(&audience.log_level));
                Box::pin(self.request_ignoring_reply("logging/setLevel", params)).await?;
            }
            self.severity.fetch_min(wanted, Ordering::Relaxed);
        }
        if self.is_private && audience.capabilities.get("roots").is_some() {
            Box::pin(self.offer_roots(audience)).await?;
        }
        if check_session && matches!(&self.transport, Transport::Streamable(http) if http.has_session()) {
            Box::pin(self.request_ignoring_reply("ping", Object::new())).await?;
        }
        Ok(())
    }

    /// A request whose answer does not matter, unless it is that the session is gone.
    async fn request_ignoring_reply(self: &Arc<Self>, method: &str, params: Object) -> Result<(), Fault> {
        match timeout(ERRAND_TIMEOUT, self.ask(method, params)).await {
            Ok(Err(lost @ Fault::SessionLost)) => Err(lost),
            _ => Ok(()),
        }
    }

    /// Servers ask for roots when they start or hear of a change, which is between calls. So that a client can be
    /// asked, and the call finds the roots in place, the change is announced while the caller has a request open.
    async fn offer_roots(self: &Arc<Self>, audience: &Arc<Audience>) -> Result<(), Fault> {
        // Neither the server's request nor its use of the answer is acknowledged, so each is given a moment.
        const MOMENT: Duration = Duration::from_millis(150);

        if *self.roots.lock() == audience.owner {
            return Ok(());
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.calls.lock().open(id, audience)?;
        let _open = CancelGuard { connection: self, id, is_over: true };
        self.send(&Message::notification("notifications/roots/list_changed", Object::new())).await?;
        self.request_ignoring_reply("ping", Object::new()).await?;
        loop {
            let was_waiting = !self.calls.lock().questions.is_empty();
            sleep(MOMENT).await;
            if !was_waiting && self.calls.lock().questions.is_empty() {
                self.roots.lock().clone_from(&audience.owner);
                return Ok(());
            }
        }
    }

    pub(crate) fn forget_roots_if(&self, is_theirs: impl Fn(&CallOwner) -> bool) {
        self.roots.lock().take_if(|owner| is_theirs(owner));
    }

    /// After a timeout: a server that answers nothing at all, and is not at work for anyone, is started afresh.
    pub(crate) fn close_if_hung(self: Arc<Self>) {
        if matches!(self.transport, Transport::Streamable(_)) {
            return;
        }
        tokio::spawn(async move {
            let method = if self.is_modern() { "server/discover" } else { "ping" };
            // Calls that began after the probe wait behind it, and show no sign of life.
            let was_busy = self.calls.lock().has_callers();
            if timeout(ERRAND_TIMEOUT, self.ask(method, Object::new())).await.is_err() && !was_busy {
                tracing::warn!("server `{}` has stopped answering, and is started afresh", self.setup.name);
                self.close(Fault::Closed("had stopped answering, and was restarted".to_owned()));
            }
        });
    }
}

/// The params with this `_meta`, or with none if it is empty.
pub(crate) fn with_meta(mut params: Object, meta: Object) -> Object {
    if meta.is_empty() {
        params.remove(meta::KEY);
        return params;
    }
    params.with(meta::KEY, meta)
}

pub(crate) fn client_info() -> Raw {
    Raw::constant(concat!(r#"{"name":"toolgate","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#))
}

/// A guard that tells the server when a request is given up.
struct CancelGuard<'a> {
    connection: &'a Arc<Connection>,
    id: u64,
    is_over: bool,
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        let Self { connection, id, is_over } = *self;
        if is_over {
            return connection.calls.lock().finish(id);
        }
        let was_open = connection.calls.lock().abandon(id);
        // The handshake cannot be cancelled.
        if was_open
            && connection.hello.get().is_some()
            && !connection.closed.is_cancelled()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let connection = Arc::clone(connection);
            let notice =
                Message::notification("notifications/cancelled", Object::new().with("requestId", Raw::of(&id)));
            runtime.spawn(async move { connection.send(&notice).await });
        }
    }
}
