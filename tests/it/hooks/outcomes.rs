//! The outcome that is recorded for a command.

use super::*;

#[test]
fn a_command_is_ok_only_when_its_harness_says_that_it_ended_well() {
    let gateway = workshop("", "").serve();
    let gemini = |text: &str, output: &str| {
        let text = format!("<untrusted_context>\n{text}\nProcess Group PGID: 7\n</untrusted_context>");
        json!({"llmContent": text, "returnDisplay": output})
    };
    let cases = [
        ("gemini", gemini("Output: hi", "hi"), "ok"),
        ("gemini", gemini("Output: hi\nExit Code: 3", "hi"), "tool_error"),
        ("gemini", gemini("Output: (empty)\nExit Code: 3", "Command exited with code: 3"), "tool_error"),
        ("gemini", gemini("Output: (empty)\nSignal: 9", ""), "tool_error"),
        ("gemini", gemini("Output: hi\nExit Code: 3", "hi\nExit Code: 3"), "unknown"),
        ("gemini", json!({"llmContent": "Command moved to background (PID: 7)."}), "unknown"),
        ("codex", json!("hi\n"), "unknown"),
        ("codex", json!(r#"{"exit_code": 0}"#), "unknown"),
        ("claude-code", json!({"stdout": "hi"}), "ok"),
        ("claude-code", json!({"stdout": "", "backgroundTaskId": "b1"}), "unknown"),
        ("cursor", json!(r#"{"exitCode": 3}"#), "tool_error"),
        ("cursor", json!(r#"{"exitCode": 0}"#), "ok"),
    ];
    for (number, (harness, response, outcome)) in cases.into_iter().enumerate() {
        let (tool, after, key) = match harness {
            "gemini" => ("run_shell_command", "AfterTool", "tool_response"),
            "cursor" => ("Shell", "postToolUse", "tool_output"),
            _ => ("Bash", "PostToolUse", "tool_response"),
        };
        let mut event = gateway.event(harness, tool, json!({"command": "true"}));
        assert_eq!(gateway.verdict(harness, &event), "allow");
        (event["hook_event_name"], event[key]) = (json!(after), response);
        gateway.verdict(harness, &event);
        assert_eq!(last(&gateway.records_after(number + 1, "executed"), "executed")["outcome"], outcome, "{event}");
    }
}
