//! Cursor's dialect. It also runs the hooks in Claude Code's settings, and has several events for one call.

use serde_json::json;
use toolgate_core::digest;
use toolgate_core::json::{Object, Raw};
use toolgate_core::paths::path;

use super::MAX_DEPTH;
use super::files::PathContext;
use super::input::ToolInput;

/// The one event that Cursor's `ReadFile` is known to fire.
pub(crate) const BEFORE_READ_FILE: &str = "beforeReadFile";

/// Whether Cursor wrote this event. These keys are the harness's own, and the model sets none of them.
pub(crate) fn wrote(event: &Object) -> bool {
    event.get("cursor_version").is_some()
        || (event.get("conversation_id").is_some() && event.get("workspace_roots").is_some())
}

/// Rewrites an event for a single kind of tool as the general one, and gives that one's name.
pub(crate) fn as_general_event(name: &str, event: &mut Object) -> Option<&'static str> {
    let only = |key: &str| Object::new().with(key, event.get(key).cloned().unwrap_or(Raw::NULL)).to_raw();
    let (tool, arguments) = match name {
        "beforeShellExecution" | "afterShellExecution" => ("Shell".to_owned(), only("command")),
        BEFORE_READ_FILE => ("Read".to_owned(), only("file_path")),
        "beforeMCPExecution" | "afterMCPExecution" => {
            let in_text = event.string("tool_input").and_then(|text| Raw::parse(text.into(), MAX_DEPTH).ok());
            let arguments = in_text.or_else(|| event.get("tool_input").cloned()).unwrap_or(Raw::NULL);
            (format!("MCP:{}", event.string("tool_name").unwrap_or_default()), arguments)
        }
        _ => return None,
    };
    event.set("tool_name", Raw::of(&tool));
    event.set("tool_input", arguments);
    Some(if name.starts_with("after") { "postToolUse" } else { "preToolUse" })
}

/// What lets the gateway tell that several events are about one call. `source` names the settings and the event.
/// An event for a single kind of tool follows the general one, and has no id and only a part of the input.
pub(crate) fn sighting(source: &str, follows: bool, tool: &str, input: &ToolInput<'_>, at: &PathContext) -> Raw {
    let subject = match tool {
        "Read" | "ReadFile" => {
            let file = input.get_text("file_path").or(input.get_text("path")).unwrap_or_default();
            ["Read".to_owned(), path::absolute(file, at.cwd.as_deref()).unwrap_or_else(|_| file.to_owned())]
        }
        "Shell" => [tool.to_owned(), input.get_text("command").unwrap_or_default().to_owned()],
        _ => [tool.to_owned(), input.whole()],
    };
    Raw::of(&json!({ "source": source, "subject": hex::encode(digest::of_parts(subject)), "follows": follows }))
}
