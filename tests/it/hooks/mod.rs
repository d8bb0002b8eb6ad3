//! Deciding only: AuthZEN, outcomes, hooks, and the OpenAPI document.

mod advice;
mod announced;
mod approvals;
mod authzen;
mod careful;
mod cursor;
mod disk;
mod failures;
mod folders;
mod harnesses;
mod offline;
mod openapi;
mod outcomes;
mod pasted_permits;
mod platforms;
mod portable_paths;
mod programs;
mod projects;
mod prompts;
mod proxy;
mod syntax;
mod tools;

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "key-of-the-coder";

/// A project with the built-in tools, a folder `work` with a forbidden `secret` in it, and `more` policies.
fn workshop(config: &str, more: &str) -> Project {
    let project = Project::empty().env("TOOLGATE_KEY", KEY);
    let work = project.beside("work");
    std::fs::create_dir_all(work.join("secret/deep")).unwrap();
    std::fs::create_dir(work.join("src")).unwrap();
    for file in ["secret/key", "src/main.rs", "notes.md"] {
        std::fs::write(work.join(file), "text").unwrap();
    }
    std::os::unix::fs::symlink("../secret/deep", work.join("src/link")).unwrap();
    let servers = if config.contains("servers:") { "" } else { "servers: { harness: { builtin: true } }" };
    project.write_config(&format!(
        "allow_writes: true\nagents: {{ coder: {{ key: {KEY}, names_runs: true }} }}\n{servers}\n{config}"
    ));
    let rules = format!(
        r#"@id("all") permit (principal, action, resource);
        @id("secret") @reason("Keep out.") forbid (principal, action in Action::"read", resource in Path::"{}/secret"); {more}"#,
        work.display()
    );
    project.write("policies/main.cedar", &rules);
    project
}

impl Project {
    fn hook_with(&self, args: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(&[&["hook"], args].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output { code: output.status.code().unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The event before a tool, as each harness writes it.
    fn event(&self, harness: &str, tool: &str, input: Value) -> Value {
        let name = match harness {
            "gemini" => "BeforeTool",
            "cursor" => "preToolUse",
            _ => "PreToolUse",
        };
        let session = if harness == "cursor" { "conversation_id" } else { "session_id" };
        json!({session: "session-1", "cwd": self.beside("work"), "hook_event_name": name, "tool_name": tool, "tool_input": input})
    }

    /// `allow`, or the reason that the harness is given.
    fn verdict(&self, harness: &str, event: &Value) -> String {
        let output = self.hook_with(&[harness, "--config", "toolgate.yaml"], event.to_string().as_bytes());
        if output.code != 0 {
            assert_eq!(output.code, 2, "{output:?}");
            return output.stderr;
        }
        let reply: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        let (decision, reason) = match harness {
            "gemini" => (&reply["decision"], &reply["reason"]),
            "cursor" => (&reply["permission"], &reply["agent_message"]),
            _ => (
                &reply["hookSpecificOutput"]["permissionDecision"],
                &reply["hookSpecificOutput"]["permissionDecisionReason"],
            ),
        };
        assert!(decision == "deny" || harness == "cursor" || output.stdout.is_empty(), "{output:?}");
        if decision == "deny" { reason.as_str().unwrap().to_owned() } else { "allow".to_owned() }
    }

    fn before(&self, harness: &str, tool: &str, input: Value) -> String {
        self.verdict(harness, &self.event(harness, tool, input))
    }
}

fn events(records: &[Value]) -> Vec<&str> {
    records.iter().filter(|record| record["call"].is_string()).map(|record| record["event"].as_str().unwrap()).collect()
}

fn last<'a>(records: &'a [Value], event: &str) -> &'a Value {
    records.iter().rfind(|record| record["event"] == event).unwrap()
}

/// Asks about a built-in tool as the hook would. Gives `allow`, or the reason.
fn built_in(gateway: &Gateway, tool: &str, arguments: Value) -> String {
    let request =
        json!({"session": "session-1", "id": "call", "phase": "before", "tool": tool, "arguments": arguments});
    let answer = gateway.post("/v1/hook", Some(KEY), request.to_string()).json;
    if answer["decision"] == true {
        "allow".to_owned()
    } else {
        answer["context"]["message"].as_str().unwrap().to_owned()
    }
}

/// The id of the approval that a hook's refusal names.
fn approval_in(refusal: &str) -> String {
    regex::Regex::new("[0-9A-Z]{26}").unwrap().find(refusal).expect(refusal).as_str().to_owned()
}
