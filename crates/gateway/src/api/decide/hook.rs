//! `POST /v1/hook`: what `toolgate hook` sends. A hook remembers nothing, so the gateway pairs its two calls.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderValue, header};
use tokio::sync::oneshot;
use toolgate_core::call::{Call, Caller};
use toolgate_core::digest;
use toolgate_core::json::{Json, Object, Raw};
use toolgate_core::policy::shape::names_only_working_files;

use super::names;
use super::outcome::{recorded, report_in};
use super::shared_decisions::HookSighting;
use crate::api::Api;
use crate::api::body::{RequestFault, bad};
use crate::api::json_request::{HandlerResult, JsonRequest, given, name, ok, optional_name};
use crate::api::mcp::merge;
use crate::hook::JSON_LINES;
use crate::pipeline::{HoldNotice, Reference};

const READ_RESOURCE: &str = "resources/read";

pub(crate) async fn event(request: JsonRequest) -> HandlerResult {
    let JsonRequest { api, requester, body, .. } = &request;
    let session = name(body, "", "session")?;
    let alias = hex::encode(digest::of_parts([&session, &name(body, "", "id")?]));
    match name(body, "", "phase")?.as_str() {
        "before" => {
            let caller = in_session(&request, &session).await.unwrap_or_else(|| requester.caller.clone());
            let mut call = proposed(api, caller, body).await?;
            if let Some(folders) = given(body, "folders") {
                let folders = folders.decode().map_err(|cause| bad(format!("`folders` is not valid: {cause}")))?;
                api.gate.add_hook_folders(&mut call.caller, &session, folders).await;
            }
            let wait = given(body, "wait_ms").map(Raw::decode).transpose();
            call.max_wait = wait.map_err(|_| bad("`wait_ms` must be a whole number"))?.map(Duration::from_millis);
            let sighting = given(body, "sighting").map(Raw::decode::<HookSighting>).transpose();
            let sighting = sighting.map_err(|cause| bad(format!("`sighting` is not valid: {cause}")))?;
            let answer = sighting.map(|sighting| {
                let rulebook = api.gate.rulebook();
                api.sightings.answer_for(&call.caller, [&session, rulebook.digest()], &alias, &sighting)
            });
            // A confined harness's settings are the agent's to change, and `toolgate run` shows its holds itself.
            let is_confined = api.confined.is_some() || request.headers.contains_key("toolgate-confined");
            call.can_prompt = body.is_true("can_prompt") && !body.is_true("mcp") && !is_confined;
            let (watcher, notice) = oneshot::channel();
            let watcher = (body.is_true("wants_notice") && api.confined.is_none()).then_some(watcher);
            let decided = async move {
                let decide = async || super::decide_watched(&request, call, Some(alias), watcher).await.into();
                answer.unwrap_or_default().get_or_init(decide).await.clone()
            };
            with_notice(decided.boxed(), notice).await
        }
        "after" => {
            api.sightings.end(&requester.caller, &alias);
            let caller = in_session(&request, &session).await.unwrap_or_else(|| requester.caller.clone());
            // The proxy may have settled the call already.
            let settled = api.gate.report(&caller, Reference::Alias(alias), report_in(body)?).await;
            settled.map_or_else(|| ok(Raw::EMPTY_OBJECT), recorded)
        }
        _ => Err(bad("`phase` must be `before` or `after`")),
    }
}

/// If the call begins to wait, the body is two lines of JSON: one at once that says so, and then the decision.
async fn with_notice(mut decided: BoxFuture<'static, Raw>, notice: oneshot::Receiver<HoldNotice>) -> HandlerResult {
    let notice = tokio::select! {
        decision = &mut decided => return ok(decision),
        Ok(notice) = notice => Raw::from(Object::new().with("held", Raw::of(&notice))),
    };
    let line = |value: Raw| Ok::<_, Infallible>(format!("{}\n", value.as_str()));
    let lines = stream::iter([notice]).chain(stream::once(decided)).map(line);
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], Body::from_stream(lines)).into_response())
}

async fn proposed(api: &Arc<Api>, caller: Arc<Caller>, body: &Object) -> Result<Call, RequestFault> {
    let (tool, server_alias) = (name(body, "", "tool")?, optional_name(body, "", "server")?);
    let arguments = given(body, "arguments").cloned();
    if body.is_true("mcp") {
        let (server, tool) = names::resolve(&api.gate, server_alias.as_deref(), &tool);
        return Ok(Call::tool(caller, server, tool, arguments));
    }
    let config = api.gate.config();
    let server = config.built_in_server().to_owned();
    // The policies of a tool that the operator has declared hold for it, whatever the hook makes of it.
    let is_declared =
        |tool: &String| config.servers.get(server.as_str()).is_some_and(|it| it.declare.contains_key(tool));
    if let Some(original) = body.object("original")
        && let Some(tool) = original.string("tool").filter(is_declared)
    {
        return Ok(Call::tool(caller, server, tool, given(&original, "arguments").cloned()));
    }
    if let Some(uri) = given(body, "uri").filter(|_| !is_declared(&tool)) {
        let mut params = Object::new().with("uri", uri.clone());
        let owner = match server_alias.and_then(|alias| names::server(&config, &alias).map(str::to_owned)) {
            Some(owner) => Some(owner),
            None => Box::pin(merge::route(api, &caller, READ_RESOURCE, &mut params)).await.ok(),
        };
        if let Some(owner) = owner {
            return Call::new(caller, owner, READ_RESOURCE, params).map_err(|cause| bad(cause.to_string()));
        }
    }
    let parsed = arguments.as_ref().filter(|_| caller.confined).and_then(|arguments| Json::parse(arguments).ok());
    if let Some(input) = parsed.filter(|input| names_only_working_files(&caller, &tool, input)) {
        let arguments = Object::new().with("name", Raw::of(&tool)).with("input", Raw::of(&input.canonical()));
        return Ok(Call::tool(caller, server, "internal".to_owned(), Some(arguments.into())));
    }
    Ok(Call::tool(caller, server, tool, arguments))
}

/// A session names a run on the same terms as the `Toolgate-Run` header.
async fn in_session(JsonRequest { api, headers, .. }: &JsonRequest, session: &str) -> Option<Arc<Caller>> {
    // A sandbox is one run, so that its hooks and its network requests share labels and budgets.
    if api.confined.is_some() {
        return None;
    }
    let is_name = Caller::default().name_run(session, api.gate.redactor()).is_ok();
    let run = if is_name { session.to_owned() } else { digest::hex(session) };
    let mut headers = headers.clone();
    headers.entry("toolgate-run").or_insert(HeaderValue::try_from(run).ok()?);
    api.gate.credentials().caller(&headers, api.gate.seals()).await.ok()
}
