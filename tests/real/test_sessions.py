"""Whole sessions of agent CLIs under docs/guides/coding-agent.md's policy: every tool each offers its default model."""

import json
import re

import pytest

from rig.gateway import BINARY, TOP
from rig.harnesses import with_hooks
from rig.models import CLOSING_WORDS, SUB_AGENT_PROMPT, Step
from rig.processes import wait_for

CODING_POLICY = TOP / "crates/workbench/src/starter/coding/policy.cedar"
KEY = "a-dummy-key-for-one-test"
FAILS, IN_BACKGROUND = "exit 3", "sleep 0.5"
NOTEBOOK = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}}
FURTHER_PERMITS = """
    permit (principal, action == Action::"harness/fetch", resource == Host::"docs.invalid");
    permit (principal, action in [Action::"notes/*", Action::"notes:resources/read"], resource);
"""
# The CLI runs these without asking its hooks.
UNSEEN = {"functions/exec", "functions/wait", "exec/write_stdin"}

pytestmark = pytest.mark.usefixtures("own_network")


def found(pattern, results):
    return next(match[1] for result in reversed(results) if (match := re.search(pattern, result)))


def claude_code(workspace, uri):
    notes, notebook = f"{workspace}/src/notes.md", f"{workspace}/src/empty.ipynb"
    workflow = 'export const meta = { name: "nothing", description: "Does nothing" }\nreturn 1'
    script = [
        Step("Glob", {"pattern": "src/*"}),
        Step("Grep", {"pattern": "holiday", "path": "src", "glob": "*.md"}),
        Step("Read", {"file_path": notes}),
        Step("Edit", {"file_path": notes, "old_string": "plans", "new_string": "dates"}),
        Step("Write", {"file_path": f"{workspace}/src/new.md", "content": "new"}),
        Step("Read", {"file_path": notebook}),
        Step(
            "NotebookEdit", {"notebook_path": notebook, "new_source": "1", "cell_type": "code", "edit_mode": "insert"}
        ),
        Step("Bash", {"command": FAILS}),
        Step("Bash", {"command": IN_BACKGROUND, "run_in_background": True}),
        Step("Read", lambda results: {"file_path": found(r"(/\S+\.output)", results)}),
        Step("Monitor", {"command": "sleep 60", "description": "Waits", "timeout_ms": 60000}),
        Step("TaskStop", lambda results: {"task_id": found(r"task (\w+)", results)}),
        Step("WebFetch", {"url": "https://docs.invalid/", "prompt": "the title"}),
        Step("WebSearch", {"query": "holiday"}),
        Step("Agent", {"description": "Helps", "prompt": SUB_AGENT_PROMPT, "run_in_background": False}),
        Step("ListAgents", {}),
        Step("SendMessage", {"to": "main", "message": "Hello"}),
        Step("Workflow", {"script": workflow}),
        Step("TaskCreate", {"subject": "Plan", "description": "Make a plan"}),
        Step("TaskGet", {"taskId": "1"}),
        Step("TaskUpdate", {"taskId": "1", "status": "completed"}),
        Step("TaskList", {}),
        Step("CronCreate", {"cron": "0 0 1 6 *", "prompt": "Look again"}),
        Step("CronList", {}),
        Step("CronDelete", lambda results: {"id": found(r"recurring job (\w+)", results)}),
        Step("ScheduleWakeup", {"stop": True}),
        Step("Skill", {"skill": "greet"}),
        Step("ReportFindings", {"findings": []}),
        Step("ListMcpResourcesTool", {}),
        Step("ReadMcpResourceTool", {"server": "toolgate", "uri": uri}),
        Step("ReadMcpResourceDirTool", {"server": "toolgate", "uri": uri}),
        Step("EnterWorktree", {"name": "side"}),
        Step("Write", {"file_path": f"{workspace}/.claude/worktrees/side/src/side.md", "content": "new"}),
        Step("ExitWorktree", {"action": "remove", "discard_changes": True}),
        Step("StructuredOutput", {"answer": CLOSING_WORDS}),
    ]
    sub_script = [Step("Read", {"file_path": f"{workspace}/{name}"}) for name in ("src/notes.md", "keys/private")]
    return script, sub_script, ["--json-schema", json.dumps(SCHEMA)]


def codex(workspace, uri):
    (workspace / "schema.json").write_text(json.dumps(SCHEMA))
    question = {"id": "q", "header": "Q", "question": "Go on?", "options": [{"label": "Yes", "description": "Yes"}]}
    script = [
        Step("exec/apply_patch", "*** Begin Patch\n*** Add File: src/new.md\n+new\n*** End Patch"),
        Step("exec/view_image", {"path": "src/notes.md"}),
        Step("exec/exec_command", {"cmd": FAILS}),
        Step("exec/exec_command", {"cmd": IN_BACKGROUND, "yield_time_ms": 250}),
        Step("exec/write_stdin", lambda results: {"session_id": int(found(r"session_id\W+(\d+)|$", results) or 0)}),
        Step("functions/exec", "text(1)"),
        Step("functions/wait", {"cell_id": "1"}),
        Step("functions/list_agent_models", {}),
        Step("collaboration/spawn_agent", {"task_name": "helper", "message": SUB_AGENT_PROMPT, "fork_turns": "none"}),
        Step("collaboration/wait_agent", {}),
        Step("collaboration/list_agents", {}),
        Step("collaboration/send_message", {"target": "helper", "message": "Thanks"}),
        Step("collaboration/followup_task", {"target": "helper", "message": "Anything else?"}),
        Step("collaboration/interrupt_agent", {"target": "helper"}),
        Step("clock/sleep", {"duration_ms": 1}),
        Step("exec/clock__curr_time", {}),
        Step("exec/goals__create_goal", {"objective": "Finish"}),
        Step("exec/goals__get_goal", {}),
        Step("exec/goals__update_goal", {"status": "complete"}),
        Step("exec/message_user__request_user_input", {"questions": [question]}),
        Step("functions/request_user_input_async", {"questions": [{"title": "Go on?"}]}),
        Step("functions/send_message_to_user_async", {"message": "Nearly done"}),
        Step("exec/list_mcp_resources", {}),
        Step("exec/list_mcp_resource_templates", {}),
        Step("exec/read_mcp_resource", {"server": "toolgate", "uri": uri}),
    ]
    sub_script = [Step("exec_command", {"cmd": f"cat {name}"}) for name in ("src/notes.md", "keys/private")]
    return script, sub_script, ["--output-schema", "schema.json"]


def gemini(workspace, uri):
    notes = f"{workspace}/src/notes.md"
    script = [
        Step("update_topic", {"strategic_intent": "Try each tool"}),
        Step("list_directory", {"dir_path": "src"}),
        Step("glob", {"pattern": "src/*"}),
        Step("grep_search", {"pattern": "holiday", "dir_path": "src", "include_pattern": "*.md"}),
        Step("read_file", {"file_path": notes}),
        Step("replace", {"file_path": notes, "instruction": "Rename", "old_string": "plans", "new_string": "dates"}),
        Step("write_file", {"file_path": "src/new.md", "content": "new"}),
        Step("run_shell_command", {"command": FAILS}),
        Step("run_shell_command", {"command": IN_BACKGROUND, "is_background": True, "delay_ms": 0}),
        Step("list_background_processes", {}),
        Step("read_background_output", lambda results: {"pid": int(found(r"PID:? (\d+)|$", results) or 1)}),
        Step("web_fetch", {"prompt": "the title of https://docs.invalid/"}),
        Step("google_web_search", {"query": "holiday"}),
        Step("invoke_agent", {"agent_name": "generalist", "prompt": SUB_AGENT_PROMPT}),
        Step("list_mcp_resources", {}),
        Step("read_mcp_resource", {"uri": uri}),
        Step("activate_skill", {"name": "skill-creator"}),
        Step("enter_plan_mode", {}),
        Step("exit_plan_mode", {"plan_filename": "plan.md"}),
    ]
    sub_script = [Step("read_file", {"file_path": name}) for name in ("src/notes.md", "keys/private")]
    return script, [*sub_script, Step("complete_task", {"result": {"response": "Done"}})], ["--output-format", "json"]


@pytest.fixture
def workspace(processes):
    workspace = processes.folder / "workspace"
    files = {
        "src/notes.md": "holiday plans",
        "src/empty.ipynb": json.dumps(NOTEBOOK),
        ".claude/skills/greet/SKILL.md": "---\nname: greet\ndescription: Greets\n---\nSay hello.",
    }
    for name, text in (files | {"keys/private": "a private text"}).items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    for args in (
        ["init"],
        ["add", *files],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "a"],
    ):
        processes.run(["git", *args], cwd=workspace)
    return workspace


@pytest.mark.parametrize(("name", "session"), [("claude-code", claude_code), ("codex", codex), ("gemini", gemini)])
def test_every_offered_tool_is_known_and_only_the_forbidden_read_is_refused(project, workspace, name, session):
    manual = re.search(r"```cedar\n(.*?)```", (TOP / "docs/guides/coding-agent.md").read_text(), re.S)[1]
    config = {
        "listen": "127.0.0.1:8420",
        "allow_writes": True,
        "servers": {"harness": {"builtin": True}, "notes": {"command": BINARY, "args": ["example-server"]}},
        "agents": {"coder": {"key": KEY, "names_runs": True}},
    }
    project.write(config, CODING_POLICY.read_text() + manual + FURTHER_PERMITS)
    project.serve()
    script, sub_script, args = session(workspace, "note:///team/plan.md")

    seen = with_hooks(project, name, KEY)(script, args=args, sub_script=sub_script)

    offered = {tool for tool in seen.ever_offered if "notes__" not in tool}
    assert offered - {step.tool for step in script + sub_script} == set(), "map these in the hook, and call them here"
    assert "holiday" in seen.sub_agent.results[0]
    assert "no-keys" in seen.sub_agent.results[1]
    assert "a private text" not in str(seen.requests)
    assert "toolgate blocks" not in str(seen.requests)

    def records(event):
        return [record for record in project.journal() if record["event"] == event]

    # Every step reaches the gateway, and counts once.
    steps = [step for step in script + sub_script if step.tool not in UNSEEN]
    wait_for(lambda: len(records("requested")) >= len(steps), f"{len(steps)} calls", 5)
    assert len(records("requested")) == len(steps)
    assert [record["policies"] for record in records("denied")] == [["no-keys"]]
    assert len({record["run"] for record in records("requested")}) == 1
    commands = {record["call"]: record["arguments"].get("command") for record in records("requested")}
    outcomes = {commands[record["call"]]: record["outcome"] for record in records("executed")}
    assert outcomes[FAILS] == ("unknown" if name == "codex" else "tool_error")
    assert outcomes[IN_BACKGROUND] == "unknown"
