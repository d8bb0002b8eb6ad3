//! OpenID AuthZEN 1.0: evaluation, batches and discovery.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, HeaderName, StatusCode};
use serde_json::json;
use toolgate_core::call::{Call, Caller, Code, Decision, NetKind, NetRequest};
use toolgate_core::json::{Object, Raw};

use super::names;
use crate::api::Api;
use crate::api::body::{RequestFault, bad};
use crate::api::json_request::{HandlerResult, JsonRequest, given, name, ok, optional_name};
use crate::identity::resource;

const MAX_BATCH: usize = 100;
const ENTITIES: [&str; 4] = ["subject", "action", "resource", "context"];
const NET_PROPERTIES: &str = "the `resource.properties` of a host may be `port` and `body_bytes` (numbers), `method`, \
    `path`, `query` and `body_digest` (strings), `refs` and `content` (lists of strings), and `plain_http`, \
    `registry`, `provider` and `from_redirect` (booleans)";
const UNKNOWN_SEMANTIC: &str =
    "`options.evaluations_semantic` must be `execute_all`, `deny_on_first_deny` or `permit_on_first_permit`";

pub(crate) async fn evaluation(request: JsonRequest) -> HandlerResult {
    ok(evaluate(&request, &request.body, None).await?)
}

pub(crate) async fn configuration(State(api): State<Arc<Api>>, headers: HeaderMap) -> HandlerResult {
    let base = resource::address(&api.gate.config(), &headers, "");
    let base = base.ok_or_else(|| bad("the request needs a valid `Host` header"))?;
    let base = base.as_str().trim_end_matches('/');
    ok(Raw::of(&json!({
        "policy_decision_point": base,
        "access_evaluation_endpoint": format!("{base}/access/v1/evaluation"),
        "access_evaluations_endpoint": format!("{base}/access/v1/evaluations"),
    })))
}

pub(crate) async fn echo_request_id(request: Request, next: Next) -> Response {
    const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
    let id = request.headers().get(REQUEST_ID).cloned();
    let mut response = next.run(request).await;
    response.headers_mut().extend(id.map(|id| (REQUEST_ID, id)));
    response
}

/// Items are decided in order, so each sees what the earlier ones have spent.
pub(crate) async fn evaluations(request: JsonRequest) -> HandlerResult {
    let JsonRequest { api, body, .. } = &request;
    let items = given(body, "evaluations").map(Raw::to_array).transpose();
    let items = items.map_err(|_| bad("`evaluations` must be an array"))?.unwrap_or_default();
    let options = object(body, "", "options")?.unwrap_or_default();
    let last = match optional_name(&options, "options.", "evaluations_semantic")?.as_deref() {
        None | Some("execute_all") => None,
        Some("deny_on_first_deny") => Some(false),
        Some("permit_on_first_permit") => Some(true),
        Some(_) => return Err(bad(UNKNOWN_SEMANTIC)),
    };
    if items.is_empty() {
        return evaluation(request).await;
    }
    // Every item that takes the defaults costs their size again.
    let defaults: usize = ENTITIES.iter().filter_map(|key| body.get(key)).map(|entity| entity.bytes().len()).sum();
    if items.len() > MAX_BATCH || items.len() * defaults > api.gate.config().limits.body.0 {
        let message = format!("a batch may have {MAX_BATCH} items, which with its defaults fit in `limits.body`");
        return Err(RequestFault::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    let mut answers = Vec::new();
    for item in items {
        let answer = async {
            let mut item = item.to_object().map_err(|cause| bad(format!("an item must be an object: {cause}")))?;
            for key in ENTITIES {
                if let (None, Some(default)) = (given(&item, key), body.get(key)) {
                    item.set(key, default.clone());
                }
            }
            // No item waits, so that a person is asked about all of them at once.
            evaluate(&request, &item, Some(Duration::ZERO)).await
        };
        let answer = answer.await.unwrap_or_else(|fault| {
            let error = Raw::of(&json!({ "status": 400, "message": fault.message }));
            Object::new().with("decision", Raw::of(&false)).with("context", Object::new().with("error", error))
        });
        let is_last = last == Some(answer.is_true("decision"));
        answers.push(answer.to_raw());
        if is_last {
            break;
        }
    }
    ok(Object::new().with("evaluations", Raw::array(answers)))
}

async fn evaluate(request: &JsonRequest, item: &Object, max_wait: Option<Duration>) -> Result<Object, RequestFault> {
    let entity = |key| object(item, "", key)?.ok_or_else(|| bad(format!("`{key}` is missing")));
    let (subject, action, resource) = (entity("subject")?, entity("action")?, entity("resource")?);
    let context = object(item, "", "context")?.unwrap_or_default();
    let mut call = proposed(request, &action, &resource, &context)?;
    call.max_wait = max_wait;
    let (kind, id) = (name(&subject, "subject.", "type")?, name(&subject, "subject.", "id")?);
    let agent = optional_name(&context, "context.", "agent")?;
    let mut named = [(kind.as_str(), Some(id)), ("agent", agent)].into_iter();
    if let Some(stranger) = named.find_map(|(kind, id)| id.filter(|id| !is_caller(&call.caller, kind, id))) {
        let message = format!(
            "The request is about `{}`, and the credential is that of the agent `{}`. A caller can ask only for itself and its own user.",
            request.api.gate.redactor().excerpt(&stranger),
            call.caller.name()
        );
        tracing::warn!("{message}");
        let context = json!({ "decision": Decision::Deny, "code": Code::Forbidden, "message": message });
        return Ok(Object::new().with("decision", Raw::of(&false)).with("context", Raw::of(&context)));
    }
    Ok(super::decide(request, call, None).await)
}

/// The credential alone says who is judged. A subject can only agree with it.
fn is_caller(caller: &Caller, kind: &str, id: &str) -> bool {
    let is_agent = caller.agent.id == id || caller.name() == id;
    let is_user = caller.user.as_ref().is_some_and(|user| user.id == id);
    match kind.to_ascii_lowercase().as_str() {
        "agent" => is_agent,
        "user" => is_user,
        "self" => id == "self" || is_agent || is_user,
        _ => is_agent || is_user,
    }
}

fn proposed(request: &JsonRequest, action: &Object, resource: &Object, context: &Object) -> Result<Call, RequestFault> {
    let method = name(action, "action.", "name")?;
    let (kind, id) = (name(resource, "resource.", "type")?, name(resource, "resource.", "id")?);
    let properties = object(resource, "resource.", "properties")?.unwrap_or_default();
    if let Some(net_kind) = NetKind::of_action(&method) {
        if !kind.eq_ignore_ascii_case("host") {
            return Err(bad(format!("for `{method}`, `resource.type` must be `host`")));
        }
        // The parser's message could quote a value, and the content may hold secrets.
        let described: NetRequest = properties.to_raw().decode().map_err(|_| bad(NET_PROPERTIES))?;
        return Ok(Call::net(request.requester.caller.clone(), &NetRequest { kind: net_kind, host: id, ..described }));
    }
    let of_action = object(action, "action.", "properties")?.unwrap_or_default();
    let mut places = [&properties, &of_action, context].into_iter().filter_map(|place| given(place, "arguments"));
    let (arguments, None) = (places.next().cloned(), places.next()) else {
        return Err(bad("`arguments` is given twice; its place is `resource.properties`"));
    };
    let server = optional_name(&properties, "resource.properties.", "server")?;
    let (key, wanted) = match method.as_str() {
        "resources/read" => ("uri", "resource"),
        "prompts/get" => ("name", "prompt"),
        "tools/call" => ("name", "tool"),
        _ => return Err(bad("`action.name` must be `tools/call`, `resources/read`, `prompts/get` or a `net:` action")),
    };
    if !kind.eq_ignore_ascii_case(wanted) {
        return Err(bad(format!("for `{method}`, `resource.type` must be `{wanted}`")));
    }
    let (server, id) = match (server, id.split_once('/')) {
        (Some(server), _) => (server, id),
        _ if wanted != "tool" => return Err(bad("`resource.properties.server` is missing")),
        (None, Some((server, tool))) => (server.to_owned(), tool.to_owned()),
        (None, None) => names::resolve(&request.api.gate, None, &id),
    };
    let mut params = Object::new().with(key, Raw::of(&id));
    arguments.into_iter().for_each(|arguments| params.set("arguments", arguments));
    Call::new(request.requester.caller.clone(), server, &method, params).map_err(|cause| bad(cause.to_string()))
}

fn object(members: &Object, within: &str, key: &str) -> Result<Option<Object>, RequestFault> {
    let object = given(members, key).map(Raw::to_object).transpose();
    object.map_err(|cause| bad(format!("`{within}{key}` must be an object: {cause}")))
}
