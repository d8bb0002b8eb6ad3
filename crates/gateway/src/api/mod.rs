//! The listener that agents call: MCP, plain HTTP, decisions and the probes.

mod agents;
mod body;
mod connections;
mod decide;
mod guard;
mod large_requests;
mod listen;
mod mcp;
mod metadata;
mod shares;
mod v1;

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Method, StatusCode, Uri};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::body::{Fault, Protocol};
use self::connections::Connection;
use self::decide::authzen;
use self::large_requests::LargeRequests;
use self::listen::Site;
pub use self::listen::listen;
use self::shares::Shares;
use crate::identity::resource::METADATA_PATH;
use crate::identity::tls::Listener;
use crate::pipeline::Gate;

const OPENAPI: &str = include_str!("openapi.json");
/// The answer to `/readyz` while the files on disk are not the rules in force.
pub const READY_WITH_OLD_RULES: &str = "ready, but the last reload was refused, so earlier rules are in force\n";

/// What the handlers share.
struct Api {
    gate: Arc<Gate>,
    /// Whether only this machine can reach the listener.
    on_loopback: bool,
    stopping: CancellationToken,
    /// Calls that may outlive their connection.
    tasks: TaskTracker,
    shares: Arc<Shares>,
    large_requests: LargeRequests,
    mcp: mcp::Shared,
    sightings: decide::sightings::Sightings,
}

/// Serves until `stopping` is cancelled and the calls in flight have ended. Idle streams are closed at once.
pub async fn serve(listener: impl Into<Listener>, gate: Arc<Gate>, stopping: CancellationToken) {
    let listener = listener.into();
    let api = Arc::new(Api {
        gate,
        on_loopback: listener.local_addr().map_or(true, |address| address.ip().to_canonical().is_loopback()),
        stopping: stopping.clone(),
        tasks: TaskTracker::new(),
        shares: Arc::default(),
        large_requests: LargeRequests::default(),
        mcp: mcp::Shared::default(),
        sightings: Default::default(),
    });
    api.tasks.spawn(mcp::keep_house(api.clone(), api.gate.changes()));
    let routes = Routes { rest: TowerToHyperService::new(router(api.clone())), api: api.clone() };
    listen::accept(listener, Arc::new(routes), stopping).await;
    api.tasks.close();
    api.tasks.wait().await;
    api.mcp.close(&api.gate);
}

struct Routes {
    api: Arc<Api>,
    rest: TowerToHyperService<Router>,
}

impl Routes {
    /// Calls pass the same guard as the rest, without the router's layers, which would be a tenth of their cost.
    fn dispatch(&self, mut request: Request, from: &Arc<Connection>) -> BoxFuture<'static, Response> {
        let (api, path) = (self.api.clone(), request.uri().path());
        let is_post = request.method() == Method::POST;
        if is_post && (path == "/mcp" || path.starts_with("/mcp/")) {
            return guard::around(api, from.clone(), request, mcp::post).boxed();
        }
        if is_post && path == "/v1/call" {
            return guard::around(api, from.clone(), request, v1::call).boxed();
        }
        request.extensions_mut().insert(from.clone());
        self.rest.call(request).map(|Ok(response)| response).boxed()
    }
}

impl Site for Routes {
    fn answer(self: &Arc<Self>, request: Request, from: &Arc<Connection>) -> BoxFuture<'static, Response> {
        let answer = self.dispatch(request, from);
        if !self.api.gate.is_leaving() {
            return answer;
        }
        // A client that kept its connection could send a request on it just as it is closed.
        answer.map(|response| ([(http::header::CONNECTION, "close")], response).into_response()).boxed()
    }

    fn max_connections(&self) -> NonZeroUsize {
        self.api.gate.config().limits.connections
    }
}

fn router(api: Arc<Api>) -> Router {
    let mcp = post(mcp::post).get(mcp::get).delete(mcp::delete);
    let guard = axum::middleware::from_fn_with_state(api.clone(), guard::guard);
    let deciding = Router::new()
        .route("/access/v1/evaluation", post(authzen::evaluation))
        .route("/access/v1/evaluations", post(authzen::evaluations))
        .route("/v1/outcome", post(decide::outcome::report))
        .route("/v1/hook", post(decide::hook::event))
        .route_layer(guard.clone())
        .route_layer(axum::middleware::from_fn(authzen::echo_request_id));
    Router::new()
        .route("/mcp", mcp.clone())
        .route("/mcp/", mcp.clone())
        .route("/mcp/{server}", mcp.clone())
        .route("/mcp/{server}/", mcp)
        .route("/v1/call", post(v1::call))
        .route("/v1/tools", get(v1::tools))
        .route("/v1/agents", post(agents::mint))
        .route_layer(guard)
        .merge(deciding)
        // Only routes below this line are open to anyone.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/openapi.json", get(async || body::json(StatusCode::OK, vec![OPENAPI.into()])))
        .route("/.well-known/authzen-configuration", get(authzen::configuration))
        .route(METADATA_PATH, metadata::route())
        .route(&format!("{METADATA_PATH}/{{*endpoint}}"), metadata::route())
        .fallback(async |uri: Uri| {
            let message =
                "there is nothing here; the paths are /mcp, /mcp/SERVER, /v1/call and the others in /openapi.json";
            Fault::new(StatusCode::NOT_FOUND, message).respond(Protocol::of(&uri))
        })
        .with_state(api)
}

async fn ready(State(api): State<Arc<Api>>) -> (StatusCode, &'static str) {
    if !api.gate.is_ready() || api.stopping.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    } else if api.gate.refused_reload().is_some() {
        // Every replica would refuse the same files, so failing the probe would take them all out of service.
        (StatusCode::OK, READY_WITH_OLD_RULES)
    } else {
        (StatusCode::OK, "ready\n")
    }
}
