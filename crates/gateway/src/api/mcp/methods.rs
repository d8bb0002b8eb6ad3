//! What each method does.

use futures_util::{FutureExt, StreamExt, stream};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::client::{self, EndpointScope, McpRequest};
use super::{Messages, change_feed, dialect, hello, merge, relay};
use crate::mcp::{ListKind, Message, Reply, error};
use crate::telemetry::Span;

/// Methods that the gateway answers itself, if the client's era has them. Tasks belong to neither.
const OWN: [&str; 7] = [
    "initialize",
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
    "server/discover",
    "subscriptions/listen",
];

pub(crate) fn answer(request: McpRequest) -> Messages {
    let tracked = request.client.session.clone().map(|session| (session, request.id.clone()));
    let method = request.method.as_str();
    let messages = if method == "subscriptions/listen" && request.client.is_modern() {
        change_feed::listen(request).flatten_stream().boxed()
    } else if OWN.contains(&method) || list_of(method).is_some() || is_never_forwarded(method) {
        stream::once(answer_here(request)).boxed()
    } else {
        relay::start(request)
    };
    match tracked {
        Some((session, id)) => session.track(Some(id), messages),
        None => messages,
    }
}

fn list_of(method: &str) -> Option<ListKind> {
    ListKind::ALL.into_iter().find(|list| list.method() == method)
}

/// A task's result would reach the client unjudged, and a notification would be spoken in the gateway's name.
fn is_never_forwarded(method: &str) -> bool {
    method.starts_with("tasks/") || method.starts_with("notifications/")
}

async fn answer_here(request: McpRequest) -> Message {
    let span = request.span(None);
    let reply = reply_to(&request, &span).await;
    conclude(request.id, reply, span)
}

/// The response, with the request's span ended.
pub(crate) fn conclude(id: Raw, reply: Reply, span: Span) -> Message {
    let code = reply.as_ref().err().map(|error| error::code_of(error).unwrap_or(error::INTERNAL_ERROR).to_string());
    span.end(code.as_deref());
    Message::Response { id, reply }
}

async fn reply_to(request: &McpRequest, span: &Span) -> Reply {
    let McpRequest { client, method, params, .. } = request;
    if let Some(list) = list_of(method) {
        return answer_list(request, list).await;
    }
    let uri = || params.string("uri").ok_or_else(|| invalid("`uri` must be a string"));
    match (method.as_str(), &client.session) {
        ("server/discover", None) => return Ok(hello::discover(&client.api, &client.scope).await),
        ("ping", Some(_)) => {}
        ("logging/setLevel", Some(session)) => {
            session.set_log_level(client::log_level(params.string("level")).map_err(|message| invalid(&message))?);
        }
        ("resources/subscribe", Some(session)) => session.interest.subscriptions.add(client, uri()?, span).await?,
        ("resources/unsubscribe", Some(session)) => session.interest.subscriptions.remove(&uri()?),
        _ => return Err(not_found(method, client.api.gate.redactor())),
    }
    Ok(Raw::EMPTY_OBJECT)
}

/// A list comes whole, in one page, so a page that the policy empties cannot end it early.
async fn answer_list(request: &McpRequest, list: ListKind) -> Reply {
    let McpRequest { client, params, .. } = request;
    if params.get("cursor").is_some_and(|cursor| !cursor.is_null() && cursor.as_str() != r#""""#) {
        return Err(invalid("the cursor is unknown: every list comes in one page"));
    }
    let (gate, caller) = (&client.api.gate, &client.requester.caller);
    let listing = match &client.scope {
        EndpointScope::All => merge::list(&client.api, caller, list).await,
        EndpointScope::One(server) => {
            let listing = gate.list(caller, server, list).await.map_err(|refusal| dialect::unavailable(&refusal))?;
            // A legacy client may have been offered the list while the server was down.
            let capability = if list == ListKind::ResourceTemplates { ListKind::Resources.key() } else { list.key() };
            if listing.items.is_empty()
                && client.is_modern()
                && let Some(Ok(hello)) = gate.hello(server).now_or_never()
                && hello.capabilities.get(capability).is_none()
            {
                return Err(not_found(list.method(), gate.redactor()));
            }
            listing
        }
    };
    Ok(dialect::listing(client.is_modern(), list, listing))
}

pub(crate) fn invalid(message: &str) -> Raw {
    error::new(error::INVALID_PARAMS, message)
}

pub(crate) fn not_found(method: &str, redactor: &Redactor) -> Raw {
    error::new(error::METHOD_NOT_FOUND, &format!("the method `{}` is not served here", redactor.excerpt(method)))
}

/// Params that hold only a URI.
pub(crate) fn about(uri: &str) -> Object {
    Object::new().with("uri", Raw::of(uri))
}
