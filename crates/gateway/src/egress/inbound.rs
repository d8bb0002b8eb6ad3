//! The proxy's side towards the sandbox: connections, `CONNECT` and TLS.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::FutureExt;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::server::Acceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::EgressProxy;
use super::destination::Destination;
use super::origin::Origin;
use super::refusal::plain_text;
use super::relay::Duplex;

/// How long a connection may be silent before and between its requests.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);
const MAX_HEADER_BYTES: usize = 64 << 10;
const TLS_HANDSHAKE: u8 = 0x16;

/// What each task of one connection from the sandbox holds.
#[derive(Clone)]
pub(super) struct ConnectionScope {
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl ConnectionScope {
    fn spawn_until_stopped(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}

impl EgressProxy {
    /// Serves as an HTTP proxy until `stopping` is cancelled. By its return every call has been recorded.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, stopping: CancellationToken) {
        self.accept(listener, stopping, |socket, scope| self.clone().serve_as_proxy(socket, scope)).await;
    }

    /// The same for connections that mean `port` on the host's loopback.
    pub async fn serve_port(self: Arc<Self>, listener: TcpListener, port: u16, stopping: CancellationToken) {
        let Some(host) = self.loopback_services.get(&port) else { return };
        let origin = Origin { host: host.clone(), port, tls: true };
        let serve = |socket, scope| {
            let (proxy, origin) = (self.clone(), origin.clone());
            async move {
                if proxy.is_tunnelled(&origin) {
                    proxy.tunnel(origin, Box::new(socket), scope).await;
                } else {
                    proxy.serve_for(Destination::Loopback(origin), Box::new(socket), scope).await;
                }
            }
        };
        self.accept(listener, stopping, serve).await;
    }

    async fn accept<F: Future<Output = ()> + Send + 'static>(
        &self,
        listener: TcpListener,
        stopping: CancellationToken,
        serve: impl Fn(TcpStream, ConnectionScope) -> F,
    ) {
        let tasks = TaskTracker::new();
        let accepting = async {
            loop {
                let socket = match listener.accept().await {
                    Ok((socket, _)) => socket,
                    Err(error) => {
                        // Most likely descriptors have run out, and trying again at once would spin.
                        tracing::warn!("the egress proxy cannot accept a connection: {error}");
                        sleep(Duration::from_millis(500)).await;
                        continue;
                    }
                };
                // At the limit, further connections wait in the kernel's queue.
                let Ok(permit) = self.connections.clone().acquire_owned().await else { return };
                let _ = socket.set_nodelay(true);
                let scope =
                    ConnectionScope { tasks: tasks.clone(), stopping: stopping.clone(), _permit: Arc::new(permit) };
                scope.spawn_until_stopped(serve(socket, scope.clone()));
            }
        };
        stopping.run_until_cancelled(accepting).await;
        drop(listener);
        tasks.close();
        tasks.wait().await;
    }

    async fn serve_as_proxy(self: Arc<Self>, socket: TcpStream, scope: ConnectionScope) {
        let respond = move |request: Request<Incoming>| match *request.method() {
            Method::CONNECT => self.clone().connect(request, scope.clone()).boxed(),
            _ => self.clone().respond(request, Destination::InUrl, scope.clone()).boxed(),
        };
        serve_http(Box::new(socket), respond).await;
    }

    /// Unless it is a tunnel, nothing is judged, resolved or connected to before a request comes inside it.
    async fn connect(self: Arc<Self>, mut request: Request<Incoming>, scope: ConnectionScope) -> Response<Body> {
        let Some(origin) = request.uri().authority().and_then(|target| Origin::parse(target.as_str(), true)) else {
            return plain_text(StatusCode::BAD_REQUEST, "toolgate: CONNECT needs a host and a port.");
        };
        let upgrade = hyper::upgrade::on(&mut request);
        if self.is_tunnelled(&origin) {
            return self.connect_tunnel(origin, upgrade, scope).await;
        }
        scope.clone().spawn_until_stopped(async move {
            if let Ok(client) = upgrade.await {
                self.serve_for(Destination::Connected(origin), Box::new(TokioIo::new(client)), scope).await;
            }
        });
        Response::new(Body::empty())
    }

    /// Serves a connection that means one host. Its first bytes tell what it speaks.
    async fn serve_for(self: Arc<Self>, destination: Destination, client: Box<dyn Duplex>, scope: ConnectionScope) {
        let Some(origin) = destination.origin().cloned() else { return };
        let mut client = BufReader::new(client);
        let Ok(Ok(start @ [first, ..])) = timeout(IDLE_CONNECTION, client.fill_buf()).await else { return };
        let is_http = start.iter().take_while(|byte| **byte != b' ').all(u8::is_ascii_alphabetic);
        let (client, destination): (Box<dyn Duplex>, _) = if *first == TLS_HANDSHAKE {
            match timeout(IDLE_CONNECTION, self.accept_tls(client, &origin)).await {
                Ok(Ok((client, name))) => (client, destination.with_tls_name(name)),
                Ok(Err(error)) => return tracing::debug!("TLS for {} failed: {error:#}", origin.authority()),
                Err(_) => return,
            }
        } else if is_http {
            (Box::new(client), destination.without_tls())
        } else {
            return self.tunnel(origin, Box::new(client), scope).await;
        };
        serve_http(client, move |request| self.clone().respond(request, destination.clone(), scope.clone()).boxed())
            .await;
    }

    /// Answers to whatever name the client asks for, so that it can be told why a wrong one is refused.
    async fn accept_tls(
        &self,
        client: impl Duplex,
        origin: &Origin,
    ) -> anyhow::Result<(Box<dyn Duplex>, Option<String>)> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), client).await?;
        let name = handshake.client_hello().server_name().map(str::to_owned);
        let config = self.authority.server_config(&name.clone().unwrap_or_else(|| origin.name()))?;
        Ok((Box::new(handshake.into_stream(config).await?), name))
    }
}

type PendingResponse = futures_util::future::BoxFuture<'static, Response<Body>>;

async fn serve_http(client: Box<dyn Duplex>, respond: impl Fn(Request<Incoming>) -> PendingResponse + Send) {
    let service = service_fn(move |request| respond(request).map(Ok::<_, Infallible>));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION).max_header_size(MAX_HEADER_BYTES);
    builder.preserve_header_case(true).title_case_headers(true).auto_date_header(false);
    if let Err(error) = builder.serve_connection(TokioIo::new(client), service).with_upgrades().await {
        tracing::debug!("a connection to the egress proxy ended: {error}");
    }
}
