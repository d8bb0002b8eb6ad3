//! The tools with which a harness manages its session: sub-agents, plans, worktrees and the like.

use serde_json::json;

use super::files::PathContext;
use super::input::ToolInput;
use super::tools::CommonCall;

/// They start or instruct an agent, whose own calls reach the hook.
const DELEGATING: &[&str] =
    &["Agent", "SendMessage", "Task", "Workflow", "invoke_agent", "resume_agent", "send_input", "spawn_agent"];

/// They touch no file, program or host that the model chooses.
const INTERNAL: &[&str] = &[
    "AskUserQuestion",
    "BashOutput",
    "CronCreate",
    "CronDelete",
    "CronList",
    "EnterPlanMode",
    "ExitPlanMode",
    "ExitWorktree",
    "KillShell",
    "ListAgents",
    "ListMcpResourcesTool",
    "ProposeGoal",
    "PushNotification",
    "ReadNotifications",
    "RefreshMcpTools",
    "ReportFindings",
    "ScheduleWakeup",
    "Skill",
    "StructuredOutput",
    "SubagentHandback",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
    "WaitForMcpServers",
    "activate_skill",
    "ask_user",
    "close_agent",
    "complete_task",
    "create_goal",
    "enter_plan_mode",
    "exit_plan_mode",
    "get_goal",
    "get_internal_docs",
    "list_agent_models",
    "list_background_processes",
    "list_mcp_resource_templates",
    "list_mcp_resources",
    "read_background_output",
    "request_user_input",
    "request_user_input_async",
    "send_message_to_user_async",
    "tracker_add_dependency",
    "tracker_create_task",
    "tracker_get_task",
    "tracker_list_tasks",
    "tracker_update_task",
    "tracker_visualize",
    "update_goal",
    "update_plan",
    "update_topic",
    "wait_agent",
    "write_todos",
];

/// Codex writes a tool's namespace directly before its name.
const NAMESPACES: [&str; 5] = ["clock", "collaboration", "goals", "message_user", "multi_agent_v1"];
/// These names are too common to be known without one of those namespaces.
const DELEGATING_IN_NAMESPACE: [&str; 2] = ["followup_task", "send_message"];
const INTERNAL_IN_NAMESPACE: [&str; 4] = ["curr_time", "interrupt_agent", "list_agents", "sleep"];

/// `None` for a tool that is not known, and for a use of one that no common tool describes.
pub(crate) fn translate(tool: &str, input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<Option<CommonCall>> {
    let on_path = |tool, path: String| CommonCall::on_paths(tool, vec![path], at);
    let call = match tool {
        "LSP" => {
            let file = input.take_text(if input.get("filePath").is_some() { &["filePath"] } else { &["file_path"] })?;
            CommonCall::on_paths("read", at.readings(file)?, at)
        }
        "EnterWorktree" => match input.take_optional(&["path"])? {
            Some(existing) if input.get("name").is_none() => CommonCall::on_paths("list", at.readings(existing)?, at),
            Some(_) => return Ok(None),
            None => on_path("write", at.new_worktree(input.get_text("name"))?),
        },
        "ExitWorktree" if input.get_text("action") != Some("keep") => on_path("delete", at.current_worktree()?),
        "CronCreate" if input.is_on("durable") => on_path("write", ".claude/scheduled_tasks.json".to_owned()),
        "Monitor" if input.get("command").is_none() => {
            let url = input.get("ws").and_then(|socket| socket.get("url")?.as_str()?.strip_prefix("ws"));
            let Some(url) = url else { return Ok(None) };
            CommonCall::new("fetch", json!({ "urls": [format!("http{url}")] }))
        }
        _ => return Ok(by_name(tool, input)),
    };
    Ok(Some(call.with_rest_of(input)))
}

fn by_name(tool: &str, input: &ToolInput<'_>) -> Option<CommonCall> {
    let in_namespace = NAMESPACES.iter().find_map(|namespace| tool.strip_prefix(namespace));
    let name = in_namespace.map_or(tool, |name| name.trim_start_matches(['_', '.']));
    let is_among = |anywhere: &[&str], namespaced: &[&str]| {
        anywhere.contains(&name) || (in_namespace.is_some() && namespaced.contains(&name))
    };
    if is_among(INTERNAL, &INTERNAL_IN_NAMESPACE) {
        return Some(CommonCall::new("internal", json!({ "name": name, "input": input.whole() })));
    }
    // Codex can attach files to a message, and Claude Code can start an agent on a machine where no hook may run.
    let attaches_files = input.get("items").is_some_and(|all| all.items().iter().any(|it| it.get("path").is_some()));
    let is_remote = input.get_text("isolation") == Some("remote");
    if !is_among(DELEGATING, &DELEGATING_IN_NAMESPACE) || attaches_files || is_remote {
        return None;
    }
    Some(CommonCall::new("delegate", json!({ "name": name, "input": input.rest().as_deref().unwrap_or("{}") })))
}

/// The harness's name for the server, and the URI, when a tool reads an MCP resource.
pub(crate) fn mcp_resource<'a>(tool: &str, input: &ToolInput<'a>) -> Option<(Option<&'a str>, &'a str)> {
    if !matches!(tool, "ReadMcpResourceTool" | "ReadMcpResourceDirTool" | "read_mcp_resource") {
        return None;
    }
    let uri = input.get_text("uri")?;
    // Gemini CLI has no key for the server, and takes `SERVER:URI`.
    let prefixed = uri.split_once(':').filter(|(_, rest)| !rest.starts_with('/') && rest.contains("://"));
    Some(match (input.get_text("server"), prefixed) {
        (None, Some((server, uri))) => (Some(server), uri),
        (server, _) => (server, uri),
    })
}
