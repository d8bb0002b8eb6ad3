"""How the person at an agent CLI's terminal learns of a hold by a plain hook, and answers it."""

import json
import time
from contextlib import contextmanager

import pytest

from rig.harnesses import ClaudeCode, Codex, Gemini, with_hooks
from rig.keyboard import on_terminal
from rig.models import Step, scripted_model
from rig.processes import wait_for

KEY = "a-dummy-key-for-one-test"
REASON = "Each change needs a look"
POLICIES = f"""
    @id("all") permit (principal, action, resource);
    @id("ask") @reason("{REASON}")
    forbid (principal, action in Action::"write", resource) unless {{ context.approved }};
"""
TOUCH = {
    "claude-code": Step("Bash", {"command": "touch made"}),
    "codex": Step("exec_command", {"cmd": "touch made"}),
    "gemini": Step("run_shell_command", {"command": "touch made"}),
}
NOTICE = "toolgate: a call waits for your approval. Answer with `toolgate approvals approve --config"

pytestmark = pytest.mark.usefixtures("own_network")


@contextmanager
def session(project, name, script, approvals, mode="default", is_interactive=True):
    """Starts the CLI on a terminal, with its own questions switched off. Only Claude Code is run interactively."""
    config = {"listen": "127.0.0.1:8420", "allow_writes": True, "approvals": approvals}
    project.write(config | {"servers": {"harness": {"builtin": True}}, "agents": {"coder": {"key": KEY}}}, POLICIES)
    with_hooks(project, name, KEY)
    project.serve()
    harness = {"claude-code": ClaudeCode, "codex": Codex, "gemini": Gemini}[name](project.processes)
    with scripted_model(harness.api, script) as seen:
        command, env = harness.invocation(seen.url)
        if name == "claude-code":
            (harness.workspace / ".mcp.json").unlink()
            answered = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
            trusted = {"projects": {str(harness.workspace): {"hasTrustDialogAccepted": True}}}
            harness.write("~/.claude.json", json.dumps(answered | trusted))
            harness.write("~/.claude/settings.json", json.dumps({"skipDangerousModePermissionPrompt": True}))
            command = [mode if word == "default" else word for word in command] + ["Bash", "Write"]
            command = [word for word in command if word != "--print" or not is_interactive]
            # The first lets root choose any mode. A session that another one starts inherits the others.
            env |= {"IS_SANDBOX": "1", "CLAUDE_CODE_ENTRYPOINT": "cli", "CLAUDE_CODE_SESSION_ATTENDED": "1"}
        elif name == "codex":
            command += ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
        with on_terminal(project.processes, command, harness.workspace, env | {"TOOLGATE_KEY": KEY}) as terminal:
            yield terminal, seen, harness.workspace / "made"


def calls(project, last_event):
    def found():
        records = [record for record in project.journal() if "resources" in record]
        return records if records and records[-1]["event"] == last_event else None

    return wait_for(found, f"a `{last_event}` record")


def answer_prompt(terminal, keys, is_done):
    """Claude Code ignores the keys that come just after it has asked."""
    terminal.expect(REASON)

    def press():
        terminal.type(keys)
        time.sleep(0.5)
        return is_done()

    wait_for(press, "the prompt to take the answer")


@pytest.mark.parametrize("name", TOUCH)
def test_a_hold_shows_on_the_terminal_while_the_call_still_waits(project, name):
    with session(project, name, [TOUCH[name]], {}) as (terminal, seen, made):
        terminal.expect(NOTICE)
        terminal.expect("harness/shell touch made")
        assert not made.exists()

        project.run("approvals", "approve")

        wait_for(lambda: seen.results, "the tool's result")
        assert made.exists()
        assert b"\x07\x1b]9;toolgate: a call waits" in terminal.output
        assert [record["event"] for record in calls(project, "executed")] == [
            "requested",
            "held",
            "permitted",
            "executed",
        ]


@pytest.mark.parametrize(("mode", "tool"), [("default", "Bash"), ("acceptEdits", "Write")])
def test_claude_codes_own_prompt_answers_although_the_tool_is_allowed_there(project, tmp_path, mode, tool):
    write = Step("Write", {"file_path": f"{tmp_path}/workspace/made", "content": "text"})
    script = [write if tool == "Write" else TOUCH["claude-code"]]
    with session(project, "claude-code", script, {"harness_prompt": True}, mode) as (terminal, seen, made):
        terminal.expect("Do you want to")
        assert not made.exists()

        answer_prompt(terminal, "\r", lambda: seen.results)

        assert made.exists()
        _, permitted, executed = calls(project, "executed")
        assert (permitted["prompted"], permitted.get("approval"), executed["outcome"]) == (["ask"], None, "ok")


def test_a_no_at_that_prompt_leaves_the_call_without_an_outcome(project):
    with session(project, "claude-code", [TOUCH["claude-code"]], {"harness_prompt": True}) as (terminal, _, made):
        terminal.expect("Do you want to")

        answer_prompt(terminal, "\x1b", lambda: "Interrupted" in terminal.text())

        assert not made.exists()
        assert [record.get("prompted") for record in calls(project, "permitted")] == [None, ["ask"]]


@pytest.mark.parametrize(
    ("mode", "is_interactive"),
    [("default", False), ("bypassPermissions", False), ("bypassPermissions", True), ("dontAsk", True)],
)
def test_where_nobody_may_be_asked_the_call_is_held_as_usual(project, mode, is_interactive):
    approvals = {"harness_prompt": True, "wait": "0s"}
    with session(project, "claude-code", [TOUCH["claude-code"]], approvals, mode, is_interactive) as (_, seen, made):
        wait_for(lambda: seen.results, "the refusal")

        assert "waits as the approval" in seen.results[0]
        assert not made.exists()
        assert [record["event"] for record in calls(project, "held")] == ["requested", "held"]
