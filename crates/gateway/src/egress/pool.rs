//! HTTP connections to hosts, which are kept for later requests.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use axum::body::Body;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Extensions, HeaderMap, Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::connect::HostStream;
use super::judge::{NetClearance, path_and_query};
use super::origin::Origin;

const MAX_IDLE: usize = 64;
const KEEP_IDLE: Duration = Duration::from_secs(60);

/// One connection to a host. Dropping it closes the connection, also within a request.
pub(super) struct HostConnection {
    origin: Origin,
    /// What its address was checked against.
    may_be_private: bool,
    proxy: Option<Intercept>,
    sender: SendRequest<Body>,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

/// The connections that are not in use, each with the time since when. The newest is first.
#[derive(Default)]
pub(super) struct IdleConnections(Mutex<VecDeque<(Instant, HostConnection)>>);

impl HostConnection {
    pub(super) async fn start(
        clearance: &NetClearance,
        HostStream { stream, proxy }: HostStream,
    ) -> hyper::Result<Self> {
        let handshake = Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
        let (origin, may_be_private) = (clearance.origin().clone(), clearance.may_be_private());
        Ok(Self { origin, may_be_private, proxy, sender, _driver })
    }

    /// Sends the method, host and path that were judged. `spelling` holds the case of the headers' names.
    pub(super) async fn send(
        &mut self,
        clearance: &NetClearance,
        headers: &HeaderMap,
        spelling: &Extensions,
        body: Body,
    ) -> anyhow::Result<Response<Incoming>> {
        let target = path_and_query(clearance.request());
        let target = if self.proxy.is_some() { self.origin.url(&target) } else { target };
        let mut request = Request::builder().method(clearance.request().method.as_str()).uri(target).body(body)?;
        request.extensions_mut().clone_from(spelling);
        let sent = request.headers_mut();
        sent.insert(HOST, self.origin.authority().try_into()?);
        sent.extend(headers.clone());
        if let Some(credential) = self.proxy.as_ref().and_then(Intercept::basic_auth) {
            sent.insert(PROXY_AUTHORIZATION, credential.clone());
        }
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

impl IdleConnections {
    pub(super) fn take(&self, clearance: &NetClearance) -> Option<HostConnection> {
        let mut idle = self.0.lock();
        idle.retain(|(since, connection)| since.elapsed() < KEEP_IDLE && !connection.sender.is_closed());
        let fits =
            |it: &HostConnection| it.origin == *clearance.origin() && it.may_be_private == clearance.may_be_private();
        let position = idle.iter().position(|(_, connection)| fits(connection))?;
        idle.remove(position).map(|(_, connection)| connection)
    }

    pub(super) fn put(&self, connection: HostConnection) {
        let mut idle = self.0.lock();
        idle.push_front((Instant::now(), connection));
        idle.truncate(MAX_IDLE);
    }
}
