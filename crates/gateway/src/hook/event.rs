//! Translating the event that a harness writes to its hook into a request for the gateway.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use toolgate_core::config::is_built_in;
use toolgate_core::digest;
use toolgate_core::json::{Json, Object, Raw};
use toolgate_core::paths::Platform;
use toolgate_core::text::excerpt;

use super::files::PathContext;
use super::input::ToolInput;
use super::{Harness, MAX_DEPTH, cursor, gemini, outcome, session_folders, session_tools, tools};

/// Whether a hook runs before or after its tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookPhase {
    Before,
    After,
}

/// One event from a harness, translated into a request for the gateway.
pub struct HookEvent {
    /// The harness that wrote it, and that reads the reply.
    pub harness: Harness,
    pub phase: HookPhase,
    /// The body for `POST /v1/hook`.
    pub request: Raw,
}

impl HookEvent {
    /// `installed_for` is the harness in whose settings the hook stands.
    pub fn parse(installed_for: Harness, input: Bytes, home: Option<String>) -> Result<Self> {
        let text = input.slice_ref(input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&input));
        let event = Raw::parse(text, MAX_DEPTH).and_then(|event| event.to_object());
        let mut event = event.map_err(|cause| anyhow!("its input is not one JSON object: {cause}"))?;
        let harness = if cursor::wrote(&event) { Harness::Cursor } else { installed_for };
        let name = required(&event, "hook_event_name")?;
        let general = (harness == Harness::Cursor).then(|| cursor::as_general_event(&name, &mut event)).flatten();
        let is_this = |known: &&str| known.eq_ignore_ascii_case(general.unwrap_or(&name));
        let Some(position) = harness.events().iter().position(is_this) else {
            bail!("`{}` is not one of this harness's tool events, `{}`", excerpt(&name), harness.events().join("`, `"));
        };
        let tool = required(&event, "tool_name")?;
        let given = event.get("tool_input").context("its input lacks `tool_input`")?;
        let arguments = Json::parse(given).map_err(|cause| anyhow!("`tool_input` cannot be read: {cause}"))?;
        ensure!(matches!(arguments, Json::Object(_)), "`tool_input` must be an object");
        let session = required(&event, if harness == Harness::Cursor { "conversation_id" } else { "session_id" })?;
        let transcript = event.string("transcript_path").filter(|_| harness == Harness::Gemini);
        let session = transcript.and_then(|file| gemini::first_session(&file, &session)).unwrap_or(session);
        // Without an id, a call is known by what it is.
        let by_content = || hex::encode(digest::of_parts([&tool, &arguments.canonical()]));
        let id = event.string("tool_use_id").unwrap_or_else(by_content);
        let mut request = Object::new().with("session", Raw::of(&session)).with("id", Raw::of(&id));
        if position > 0 {
            let request = outcome::report(request, harness, &event, position > 1).into();
            return Ok(Self { harness, phase: HookPhase::After, request });
        }

        let first_root = || event.get("workspace_roots")?.decode::<Vec<String>>().ok()?.into_iter().next();
        let cwd = event.string("cwd").filter(|cwd| !cwd.is_empty()).or_else(first_root);
        let at = PathContext { harness, cwd, home };
        let input = ToolInput::new(&arguments);
        request.set("phase", Raw::of("before"));
        request.set("folders", session_folders::report(&at, first_root()));
        if harness == Harness::ClaudeCode && has_prompt(&event) {
            request.set("can_prompt", Raw::of(&true));
        }
        if harness == Harness::Cursor {
            let source = format!("{} {name}", installed_for.settings_file());
            request.set("sighting", cursor::sighting(&source, general.is_some(), &tool, &input, &at));
        }
        let request = match mcp_tool(harness, &tool, &event) {
            Some((server, tool)) => {
                let request = request.with("mcp", Raw::of(&true)).with("server", Raw::of(&server));
                request.with("tool", Raw::of(&tool)).with("arguments", given.clone())
            }
            None => with_built_in(request, &tool, given, &input, &at)
                .with_context(|| format!("the input of `{}` cannot be judged", excerpt(&tool)))?,
        };
        Ok(Self { harness, phase: HookPhase::Before, request: request.into() })
    }
}

/// Whether Claude Code would put `ask` to a person. In its other modes and front ends, some versions just run the tool.
fn has_prompt(event: &Object) -> bool {
    let is_set = |name, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    is_set("CLAUDE_CODE_ENTRYPOINT", "cli")
        && is_set("CLAUDE_CODE_SESSION_ATTENDED", "1")
        && matches!(event.string("permission_mode").as_deref(), Some("default" | "acceptEdits" | "plan"))
}

fn with_built_in(mut request: Object, tool: &str, given: &Raw, input: &ToolInput, at: &PathContext) -> Result<Object> {
    let mut common = tools::translate(tool, input, at)?;
    if common.is_none() {
        common = session_tools::translate(tool, input, at)?;
        // The config may declare such a tool under its own name.
        if common.is_some() {
            request.set("original", Object::new().with("tool", Raw::of(tool)).with("arguments", given.clone()));
        }
    }
    if let Some(call) = common {
        let arguments = Platform::CURRENT.report(call.tool, call.arguments);
        return Ok(request.with("tool", Raw::of(call.tool)).with("arguments", Raw::of(&arguments)));
    }
    if let Some((server, uri)) = session_tools::mcp_resource(tool, input) {
        request = request.with("server", Raw::of(&server)).with("uri", Raw::of(uri));
    }
    // A tool that is not known keeps its own name, which must not pass for one of ours.
    let is_ours = is_built_in(tool) || tool == toolgate_core::catalog::OTHER_TOOL;
    let own_name = if is_ours { format!("other.{tool}") } else { tool.to_owned() };
    Ok(request.with("tool", Raw::of(&own_name)).with("arguments", given.clone()))
}

fn required(event: &Object, key: &str) -> Result<String> {
    event.string(key).filter(|text| !text.is_empty()).with_context(|| format!("its input lacks the text `{key}`"))
}

/// The harness's name for the server, and the tool's name there.
fn mcp_tool(harness: Harness, name: &str, event: &Object) -> Option<(Option<String>, String)> {
    match harness {
        Harness::Cursor => Some((None, name.strip_prefix("MCP:")?.to_owned())),
        Harness::Gemini => {
            let context = event.object("mcp_context")?;
            Some((context.string("server_name"), context.string("tool_name")?))
        }
        Harness::ClaudeCode | Harness::Codex => {
            let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
            Some((Some(server.to_owned()), tool.to_owned()))
        }
    }
}
