//! `POST /v1/hook`: what `toolgate hook` sends. A hook remembers nothing, so the gateway pairs its two calls.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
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
use crate::pipeline::Reference;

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
            let decide = async || super::decide(&request, call, Some(alias)).await.into();
            ok(answer.unwrap_or_default().get_or_init(decide).await.clone())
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
