//! How a call ended, from a harness's event after the tool.

use toolgate_core::call::Outcome;
use toolgate_core::json::{Object, Raw};

use super::{Harness, MAX_DEPTH};

/// A larger result is left out of the report, which the gateway might refuse otherwise.
const MAX_RESULT_BYTES: usize = 4 << 20;

/// Adds the outcome, the result and the duration to a request. `has_failed` is set for the harness's event of failure.
pub(crate) fn report(mut request: Object, harness: Harness, event: &Object, has_failed: bool) -> Object {
    let parsed = |text: String| Raw::parse(text.clone().into(), MAX_DEPTH).unwrap_or_else(|_| Raw::of(&text));
    let in_text = |key| event.string(key).map(parsed);
    let result =
        event.get("tool_response").cloned().or_else(|| ["tool_output", "result_json"].into_iter().find_map(in_text));
    let members = result.as_ref().and_then(|result| result.to_object().ok()).unwrap_or_default();
    let is_error = members.is_true("isError")
        || members.get("error").is_some_and(|error| !error.is_null())
        || members.get("success").is_some_and(|success| success.as_str() == "false");
    let outcome = match (event.string("failure_type").as_deref(), event.string("tool_name").as_deref()) {
        _ if event.is_true("is_interrupt") || members.is_true("interrupted") => Outcome::Cancelled,
        (Some("timeout"), _) => Outcome::Timeout,
        _ if has_failed || is_error => Outcome::ToolError,
        (_, Some("Bash" | "Shell" | "run_shell_command")) => of_command(harness, &members),
        // It answers as soon as it has started.
        (_, Some("Monitor")) => Outcome::Unknown,
        _ => Outcome::Ok,
    };
    // Gemini CLI wraps what the model gets, and Claude Code gives an MCP result's blocks alone.
    let result = members.get("llmContent").cloned().or(result).or_else(|| in_text("output"));
    if let Some(result) = result.filter(|result| result.bytes().len() <= MAX_RESULT_BYTES) {
        let is_blocks = result.as_str().starts_with('[');
        request.set("result", if is_blocks { Object::new().with("content", result).into() } else { result });
    }
    if let Some(duration) = event.get("duration_ms").or(event.get("duration"))
        && duration.decode::<f64>().is_ok_and(|duration| duration >= 0.0)
    {
        request.set("duration_ms", duration.clone());
    }
    request.with("phase", Raw::of("after")).with("outcome", Raw::of(&outcome))
}

/// A command is `ok` only when its harness says that it has ended well. Codex gives its hooks the output alone.
fn of_command(harness: Harness, result: &Object) -> Outcome {
    if let Some(status) = ["exit_code", "exitCode"].into_iter().find_map(|key| result.get(key)?.decode::<i64>().ok()) {
        return if status == 0 { Outcome::Ok } else { Outcome::ToolError };
    }
    match harness {
        // It has another event for a command that fails.
        Harness::ClaudeCode if result.string("backgroundTaskId").is_none() => Outcome::Ok,
        Harness::Gemini => {
            let text = |key| result.string(key).unwrap_or_default();
            of_gemini_command(&text("llmContent"), &text("returnDisplay"))
        }
        Harness::ClaudeCode | Harness::Codex | Harness::Cursor => Outcome::Unknown,
    }
}

/// Gemini CLI writes the status after the output, in the text for the model, and only when the command has failed.
fn of_gemini_command(for_model: &str, output: &str) -> Outcome {
    let mut lines = for_model.lines().skip_while(|line| line.starts_with("<untrusted_context")).peekable();
    let first = lines.peek().copied().unwrap_or_default();
    if first.starts_with("Command was automatically cancelled") {
        return Outcome::Timeout;
    }
    if first.starts_with("Command was cancelled") {
        return Outcome::Cancelled;
    }
    let is_summary = for_model.starts_with("<untrusted_context") && !first.starts_with("Output: ");
    let trailers = ["</untrusted_context>", "Process Group PGID: ", "Background PIDs: ", "Signal: (none)"];
    let is_trailer = |line: &str| trailers.iter().any(|start| line.starts_with(start));
    let last = lines.filter(|line| !is_trailer(line)).last().unwrap_or_default();
    let status = ["Exit Code: ", "Signal: "].iter().find_map(|start| last.strip_prefix(start)?.parse::<i64>().ok());
    match status {
        // The command may have printed that line itself.
        Some(_) if output.trim_end().lines().next_back() == Some(last) => Outcome::Unknown,
        Some(status) if status != 0 => Outcome::ToolError,
        _ if is_summary || first.starts_with("Command moved to background") => Outcome::Unknown,
        _ => Outcome::Ok,
    }
}
