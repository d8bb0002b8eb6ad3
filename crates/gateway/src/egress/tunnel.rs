//! Connections that the proxy cannot see into. Each is one call of `net:tunnel`.

use std::sync::Arc;

use axum::body::Body;
use http::Response;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use toolgate_core::call::{Code, NetKind, NetRequest, Outcome, Refusal};

use super::EgressProxy;
use super::exchange::{Responder, watch};
use super::inbound::ConnectionScope;
use super::judge::{NetClearance, NetProposal};
use super::origin::Origin;
use super::progress::Progress;
use super::refusal::{RefusedRequest, host_failed};
use super::relay::{Duplex, relay};
use crate::pipeline::EarlyRefusal;

impl EgressProxy {
    pub(super) fn is_tunnelled(&self, origin: &Origin) -> bool {
        self.tunnelled.iter().any(|entry| entry.covers(origin))
    }

    /// Answers a `CONNECT` only once the tunnel is allowed and open.
    pub(super) async fn connect_tunnel(
        self: Arc<Self>,
        origin: Origin,
        upgrade: OnUpgrade,
        scope: ConnectionScope,
    ) -> Response<Body> {
        let clearance = match self.admit_tunnel(origin).await {
            Ok(clearance) => clearance,
            Err(refused) => return refused.response(),
        };
        let (mut responder, response) = Responder::new();
        scope.tasks.clone().spawn(async move {
            let progress = Progress::default();
            let carry = async {
                let server = self.connector.open_tunnel(&clearance).await?;
                responder.send(Response::new(Body::empty()));
                let Ok(client) = upgrade.await else { return Ok(Outcome::Cancelled) };
                carry(&clearance, Box::new(TokioIo::new(client)), server, &progress).await
            };
            let ended = watch(&clearance, &progress, &scope, carry).await;
            responder.finish(&clearance, &ended, &self.redactor);
            clearance.settle(&ended, progress.received()).await;
        });
        response.await
    }

    /// For a client that does not speak HTTP, to which a refusal can only be told by closing.
    pub(super) async fn tunnel(self: Arc<Self>, origin: Origin, client: Box<dyn Duplex>, scope: ConnectionScope) {
        let Ok(clearance) = self.admit_tunnel(origin).await else { return };
        scope.tasks.clone().spawn(async move {
            let progress = Progress::default();
            let carry =
                async { carry(&clearance, client, self.connector.open_tunnel(&clearance).await?, &progress).await };
            let ended = watch(&clearance, &progress, &scope, carry).await;
            clearance.settle(&ended, progress.received()).await;
        });
    }

    async fn admit_tunnel(&self, origin: Origin) -> Result<NetClearance, RefusedRequest> {
        let filter = &self.connector.filter;
        let may_be_private = filter.lists(&origin);
        let unlisted = (!self.is_tunnelled(&origin)).then(|| {
            let message = format!("This is not HTTP, and `network.tunnel` does not list `{}`.", origin.authority());
            EarlyRefusal { refusal: Refusal::new(Code::Forbidden, message), in_every_mode: !filter.log_only }
        });
        let early_refusal = filter.early_refusal(&origin, may_be_private).or(unlisted);
        let request = NetRequest { kind: NetKind::Tunnel, method: "CONNECT".to_owned(), ..NetRequest::default() };
        self.judge.admit(NetProposal { origin, request, may_be_private, early_refusal, continues: None }).await
    }
}

async fn carry(
    clearance: &NetClearance,
    client: Box<dyn Duplex>,
    server: Box<dyn Duplex>,
    progress: &Progress,
) -> Result<Outcome, Refusal> {
    clearance.begin_answer(Outcome::Ok).await?;
    relay(client, server, None, progress).await.map_err(|error| host_failed(&clearance.origin().authority(), error))?;
    Ok(Outcome::Ok)
}
