//! From what a harness writes to its hook, to the request for the gateway.

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;

use super::files::Whereabouts;
use super::{Harness, tools};
use crate::call::text::excerpt;
use crate::call::{Json, Object, Outcome, Raw, digest};
use crate::policy::shape::Platform;

const MAX_DEPTH: usize = 256;
/// A larger result is left out of the report, which the gateway might refuse otherwise.
const MAX_RESULT_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Before,
    After,
}

pub struct Event {
    pub phase: Phase,
    /// The body for `POST /v1/hook`.
    pub request: Raw,
}

impl Event {
    pub fn parse(harness: Harness, input: Bytes, home: Option<String>) -> anyhow::Result<Self> {
        let text = input.slice_ref(input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&input));
        let input = Raw::parse(text, MAX_DEPTH).and_then(|input| input.to_object());
        let mut input = input.map_err(|cause| anyhow!("its input is not one JSON object: {cause}"))?;
        let event = required(&input, "hook_event_name")?;
        let position = harness.events().iter().position(|known| *known == event);
        let Some(position) =
            position.or_else(|| (harness == Harness::Cursor).then(|| as_tool_use(&event, &mut input)).flatten())
        else {
            bail!(
                "`{}` is not one of this harness's tool events, `{}`",
                excerpt(&event),
                harness.events().join("`, `")
            );
        };
        let tool = required(&input, "tool_name")?;
        let given = input.get("tool_input").context("its input lacks `tool_input`")?;
        let arguments = Json::parse(given).map_err(|cause| anyhow!("`tool_input` cannot be read: {cause}"))?;
        ensure!(matches!(arguments, Json::Object(_)), "`tool_input` must be an object");
        let session = required(&input, if harness == Harness::Cursor { "conversation_id" } else { "session_id" })?;
        // Without an id, a call is known by what it is.
        let id = input
            .string("tool_use_id")
            .unwrap_or_else(|| hex::encode(digest::of_parts([&tool, &arguments.canonical()])));
        let request = Object::new().with("session", Raw::of(&session)).with("id", Raw::of(&id));
        if position > 0 {
            return Ok(Self { phase: Phase::After, request: report(request, &input, position > 1).into() });
        }
        let request = request.with("phase", Raw::of("before"));
        let request = match mcp_tool(harness, &tool, &input) {
            Some((server, tool)) => {
                let request = request.with("mcp", Raw::of(&true)).with("server", Raw::of(&server));
                request.with("tool", Raw::of(&tool)).with("arguments", given.clone())
            }
            None => {
                let first_root = || input.get("workspace_roots")?.decode::<Vec<String>>().ok()?.into_iter().next();
                let cwd = input.string("cwd").filter(|cwd| !cwd.is_empty()).or_else(first_root);
                let translated = tools::translate(&tool, &arguments, &Whereabouts { harness, cwd, home });
                let translated =
                    translated.with_context(|| format!("the input of `{}` cannot be judged", excerpt(&tool)))?;
                // A tool that is not known keeps its own name, which must not pass for one of ours.
                let own_name = if crate::config::is_built_in(&tool) { format!("other.{tool}") } else { tool.clone() };
                let (tool, arguments) = translated.map_or((own_name, given.clone()), |(tool, arguments)| {
                    (tool.to_owned(), Raw::of(&Platform::CURRENT.report(tool, arguments)))
                });
                request.with("tool", Raw::of(&tool)).with("arguments", arguments)
            }
        };
        Ok(Self { phase: Phase::Before, request: request.into() })
    }
}

fn required(input: &Object, key: &str) -> anyhow::Result<String> {
    input.string(key).filter(|text| !text.is_empty()).with_context(|| format!("its input lacks the text `{key}`"))
}

/// Rewrites one of Cursor's events for a single kind of tool as the general one, and gives that one's position.
fn as_tool_use(event: &str, input: &mut Object) -> Option<usize> {
    let only = |key: &str| Object::new().with(key, input.get(key).cloned().unwrap_or(Raw::NULL)).to_raw();
    let (tool, arguments) = match event {
        "beforeShellExecution" | "afterShellExecution" => ("Shell".to_owned(), only("command")),
        "beforeReadFile" => ("Read".to_owned(), only("file_path")),
        "beforeMCPExecution" | "afterMCPExecution" => {
            let in_text = input.string("tool_input").and_then(|text| Raw::parse(text.into(), MAX_DEPTH).ok());
            let arguments = in_text.or_else(|| input.get("tool_input").cloned()).unwrap_or(Raw::NULL);
            (format!("MCP:{}", input.string("tool_name").unwrap_or_default()), arguments)
        }
        _ => return None,
    };
    input.set("tool_name", Raw::of(&tool));
    input.set("tool_input", arguments);
    Some(usize::from(event.starts_with("after")))
}

/// The harness's name for the server, and the tool's name there.
fn mcp_tool(harness: Harness, name: &str, input: &Object) -> Option<(Option<String>, String)> {
    match harness {
        Harness::Cursor => Some((None, name.strip_prefix("MCP:")?.to_owned())),
        Harness::Gemini => {
            let context = input.object("mcp_context")?;
            Some((context.string("server_name"), context.string("tool_name")?))
        }
        Harness::ClaudeCode | Harness::Codex => {
            let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
            Some((Some(server.to_owned()), tool.to_owned()))
        }
    }
}

fn report(mut request: Object, input: &Object, has_failed: bool) -> Object {
    let in_text = |key| {
        input.string(key).map(|text| Raw::parse(text.clone().into(), MAX_DEPTH).unwrap_or_else(|_| Raw::of(&text)))
    };
    let result = input
        .get("tool_response")
        .cloned()
        .or_else(|| ["tool_output", "result_json", "output"].into_iter().find_map(in_text));
    let members = result.as_ref().and_then(|result| result.to_object().ok()).unwrap_or_default();
    let outcome = match input.string("failure_type").as_deref() {
        _ if input.is_true("is_interrupt") || members.is_true("interrupted") => Outcome::Cancelled,
        Some("timeout") => Outcome::Timeout,
        _ if has_failed || members.is_true("isError") || members.get("error").is_some_and(|error| !error.is_null()) => {
            Outcome::ToolError
        }
        _ => Outcome::Ok,
    };
    // Gemini CLI wraps what the model gets, and Claude Code gives an MCP result's blocks alone.
    let result =
        members.get("llmContent").cloned().or(result).filter(|result| result.bytes().len() <= MAX_RESULT_BYTES);
    let result = result.map(|result| {
        if result.as_str().starts_with('[') { Object::new().with("content", result).into() } else { result }
    });
    let duration = input
        .get("duration_ms")
        .or(input.get("duration"))
        .filter(|duration| duration.decode::<f64>().is_ok_and(|duration| duration >= 0.0));
    for (key, value) in [("result", result), ("duration_ms", duration.cloned())] {
        value.into_iter().for_each(|value| request.set(key, value));
    }
    request.with("phase", Raw::of("after")).with("outcome", Raw::of(&outcome))
}
