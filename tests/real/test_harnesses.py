"""Agent CLIs, set up with the very text that docs/reference/harnesses.md gives users to paste."""

import json
import re

import pytest

from rig import servers
from rig.gateway import BINARY, TOP
from rig.harnesses import ClaudeCode, Codex, Gemini
from rig.models import Step

KEY = "a-dummy-key-for-one-test"
REASON = "Payroll is for the finance team only."
HARNESSES = {"Claude Code": ClaudeCode, "Codex CLI": Codex, "Gemini CLI": Gemini}

pytestmark = pytest.mark.usefixtures("own_network")


def pasted(title):
    """The file's name and text under one heading of the manual."""
    section = (TOP / "docs/reference/harnesses.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    return re.search(r"`([^`\n]+)`:\n\n```\w+\n(.*?)```", section, re.S).groups()


@pytest.fixture
def data(project, tmp_path):
    """A folder behind a gateway on the default port."""
    data = tmp_path / "data"
    data.mkdir()
    (data / "notes.txt").write_text("the quarterly notes")
    (data / "payroll.txt").write_text("everyone's salary")
    config = {
        "listen": "127.0.0.1:8420",
        "servers": {"files": servers.filesystem(data) | {"resources": {"path": "Path"}}},
        "agents": {"coder": {"key": KEY}},
    }
    policies = f"""
        @id("reads") permit (principal == Agent::"coder", action in Action::"read", resource in Path::"{data}");
        @id("payroll") @reason("{REASON}") forbid (principal, action, resource == Path::"{data}/payroll.txt");
    """
    project.write(config, policies)
    project.serve()
    return data


def check_turn(harness, data, env):
    script = [Step("files__read_text_file", {"path": f"{data}/{name}"}) for name in ("notes.txt", "payroll.txt")]

    seen = harness.run(script, {"TOOLGATE_KEY": KEY, **env})

    offered = {name.split("files__")[1] for name in seen.tools if "files__" in name}
    assert {"read_text_file", "list_directory"} <= offered
    assert "write_file" not in offered
    allowed, denied = seen.results
    assert "the quarterly notes" in allowed
    assert REASON in denied
    assert "salary" not in str(seen.requests)


@pytest.mark.parametrize("title", HARNESSES)
def test_a_harness_lists_calls_and_shows_the_reason(processes, data, title):
    harness = HARNESSES[title](processes)
    harness.write(*pasted(title))
    check_turn(harness, data, {})


@pytest.mark.parametrize("title", HARNESSES)
def test_a_retry_spends_an_approval_whatever_ids_its_harness_adds(project, processes, title):
    config = {
        "listen": "127.0.0.1:8420",
        "servers": {"notes": {"command": BINARY, "args": ["example-server"]}},
        "agents": {"coder": {"key": KEY}},
        "approvals": {"wait": "0s"},
    }
    project.write(config, "permit (principal, action, resource) when { context.approved };")
    project.serve()
    harness = HARNESSES[title](processes)
    harness.write(*pasted(title))
    arguments = {"path": "/team"}

    def once_approved(_):
        [approval] = json.loads(project.run("approvals", "--format", "json").stdout)["approvals"]
        assert approval.get("extras") is None
        project.run("approvals", "approve", approval["id"])
        return arguments

    script = [Step("notes__list_notes", arguments), Step("notes__list_notes", once_approved)]
    held, retried = harness.run(script, {"TOOLGATE_KEY": KEY}).results

    assert "plan.md" not in held
    assert "plan.md" in retried


def test_a_harness_does_the_same_through_the_stdio_bridge(processes, data, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/toolgate").symlink_to(BINARY)
    harness = ClaudeCode(processes)
    harness.write(*pasted("Harnesses that only start commands"))
    check_turn(harness, data, {"PATH": f"{tmp_path}/bin:{processes.environment()['PATH']}"})
