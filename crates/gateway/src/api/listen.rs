//! The accept loop, and the limits on slow and idle connections.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::{ErrorFormat, RequestFault, closing, while_sending};
use super::connections::{ClientConnections, ConnectionGuard, RequestGuard};
use crate::identity::project::{OTHER_PROJECT, ProjectId};
use crate::identity::tls::{Listener, OptionalTls};
use crate::pipeline::Gate;
use crate::telemetry::metrics;

/// Longer than clients keep an idle connection, so that ours is never closed just as they reuse it.
const IDLE_CONNECTION: Duration = Duration::from_secs(10 * 60);
/// How long a new connection may take to send the head of its first request.
const FIRST_REQUEST: Duration = Duration::from_secs(30);
/// How long a client may read nothing of what waits for it, or leave probes unanswered.
const STALL: Duration = Duration::from_secs(60);
/// hyper's buffer for a request's head, and for each piece of a body.
const MAX_BUFFER_BYTES: usize = 128 << 10;

const MAX_LOCAL_CONNECTIONS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);
const MAX_DESCRIPTORS: u64 = 1 << 18;
/// How many connections are being told at once that there is no room. Any more are just closed.
const MAX_TURNED_AWAY: usize = 32;
const NO_ROOM: &str = concat!(
    "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n",
    r#"{"error":"Service Unavailable","message":"every connection is in use (`limits.connections`); try again"}"#
);

/// Whom a listener serves.
pub(crate) enum ListenerRole {
    Agents(Arc<Gate>),
    /// The admin listener, or one sandbox's way to a central gateway.
    Local,
}

impl ListenerRole {
    fn max_connections(&self) -> NonZeroUsize {
        match self {
            Self::Agents(gate) => gate.config().limits.connections,
            Self::Local => MAX_LOCAL_CONNECTIONS,
        }
    }

    fn is_draining(&self) -> bool {
        matches!(self, Self::Agents(gate) if gate.is_leaving())
    }
}

/// What answers a listener's requests.
struct ListenerService {
    router: TowerToHyperService<Router>,
    security: OptionalTls,
    project: ProjectId,
    role: ListenerRole,
}

impl ListenerService {
    /// Serves one connection until it ends.
    async fn serve(self: Arc<Self>, socket: TcpStream, entry: ConnectionGuard, stopping: CancellationToken) {
        let address = entry.connection.address;
        let _ = tune(&socket);
        let socket = match stopping.run_until_cancelled(self.security.open(socket)).await {
            Some(Ok(socket)) => socket,
            Some(Err(error)) => return tracing::debug!("the TLS handshake with {address} failed: {error}"),
            None => return,
        };
        let service = service_fn(|request: Request<Incoming>| self.respond(request, entry.begin_request()));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION).max_buf_size(MAX_BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
        let silence = async {
            sleep(FIRST_REQUEST).await;
            if entry.has_had_a_request() {
                std::future::pending::<()>().await;
            }
        };
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = stopping.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
            () = silence => Ok(()),
        };
        if let Err(error) = ended {
            tracing::debug!("the connection from {address} ended: {error}");
        }
    }

    /// Passes a request to the router. A client of another project is turned away before its credential is looked at.
    fn respond(
        &self,
        mut request: Request<Incoming>,
        in_use: RequestGuard,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let routed = if self.project.is_meant_by(request.headers()) {
            request.extensions_mut().insert(in_use.0.clone());
            self.router.call(request).left_future()
        } else {
            let refusal = RequestFault::new(StatusCode::MISDIRECTED_REQUEST, OTHER_PROJECT)
                .respond(ErrorFormat::of(request.uri()));
            // The client must connect anew, since its own gateway may come to listen here.
            std::future::ready(Ok(closing(refusal))).right_future()
        };
        let is_draining = self.role.is_draining();
        AssertUnwindSafe(routed).catch_unwind().map(move |outcome| {
            let Ok(Ok(response)) = outcome else { return Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response()) };
            // A client that kept its connection could send a request on it just as it is closed.
            let response = if is_draining { closing(response) } else { response };
            Ok(while_sending(response, in_use))
        })
    }
}

/// As many of the wanted connections as there are descriptors for, with one more for each to its server.
pub(crate) fn possible(wanted: NonZeroUsize) -> usize {
    static BY_DESCRIPTORS: LazyLock<usize> = LazyLock::new(|| {
        // The usual soft limit of 1,024 is there for programs that use `select`.
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = maximum.unwrap_or(u64::MAX).min(MAX_DESCRIPTORS).max(current.unwrap_or(u64::MAX));
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        usize::try_from(descriptors / 8 * 3).unwrap_or(usize::MAX)
    });
    wanted.get().min(*BY_DESCRIPTORS)
}

/// Starts serving `router` on a thread of its own, so that no amount of agents' work delays a stop. The future ends
/// when `stopping` is cancelled and the requests in flight are answered.
pub fn listen(listener: Listener, router: Router, stopping: CancellationToken) -> io::Result<impl Future<Output = ()>> {
    let tcp = listener.tcp.into_std()?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("admin").enable_all().build()?;
    let handle = runtime.handle().clone();
    // Connections to servers and to the store may come to live on it, so it ends with the process.
    std::mem::forget(runtime);
    let _entered = handle.enter();
    let listener = Listener { tcp: tokio::net::TcpListener::from_std(tcp)?, ..listener };
    Ok(handle.spawn(accept(listener, router, ListenerRole::Local, stopping)).map(drop))
}

/// Serves `router` until `stopping` is cancelled and the open connections have ended.
pub(crate) async fn accept(listener: Listener, router: Router, role: ListenerRole, stopping: CancellationToken) {
    let Listener { tcp, security, project } = listener;
    let service = Arc::new(ListenerService { router: TowerToHyperService::new(router), security, project, role });
    let (connections, tasks) = (Arc::new(ClientConnections::default()), TaskTracker::new());
    let reject_permits = Arc::new(Semaphore::new(MAX_TURNED_AWAY));
    while let Some(accepted) = stopping.run_until_cancelled(tcp.accept()).await {
        match accepted {
            Ok((socket, address)) => match connections.add(address, possible(service.role.max_connections())) {
                Some(entry) => {
                    let connection = entry.connection.clone();
                    let serving = service.clone().serve(socket, entry, stopping.child_token());
                    connection.served_by(tasks.spawn(serving).abort_handle());
                }
                None => reject_connection(socket, service.security.clone(), &reject_permits),
            },
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                // Most likely descriptors have run out, and trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(500)).await;
            }
        }
    }
    drop(tcp);
    tasks.close();
    tasks.wait().await;
}

fn reject_connection(socket: TcpStream, security: OptionalTls, reject_permits: &Arc<Semaphore>) {
    metrics::shed("connections");
    let Ok(permit) = reject_permits.clone().try_acquire_owned() else { return };
    tokio::spawn(timeout(Duration::from_secs(1), async move {
        let (mut socket, _permit) = (security.open(socket).await?, permit);
        // Clients take an answer that comes before their request for a fault.
        tokio::io::AsyncReadExt::read_u8(&mut socket).await?;
        socket.write_all(NO_ROOM.as_bytes()).await?;
        socket.shutdown().await?;
        // Closing a socket with unread data resets it, and the client would lose the answer.
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    }));
}

fn tune(socket: &TcpStream) -> io::Result<()> {
    // Without it, a small event waits for the acknowledgement of the one before.
    socket.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_user_timeout(Some(STALL))?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL))
}
