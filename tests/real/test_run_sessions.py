"""Which rules and which workspace a session of `toolgate run` has, and how other commands find it."""

import json

import pytest

from rig.confined import Workspace
from rig.gateway import BINARY
from rig.processes import wait_for

pytestmark = pytest.mark.usefixtures("own_network")

OPEN_TO_ALL = "allow_writes: true\nmode: log-only\nservers: { harness: { builtin: true } }\n"


def test_a_config_in_the_workspace_counts_only_when_it_is_named(workspace):
    workspace.write("toolgate.yaml", OPEN_TO_ALL)
    workspace.write("policies/none.cedar", "")
    workspace.write(".env", "KEY=stand-in")
    assert "stand-in" not in workspace.sh("cat .env; touch made", (), status=None).stdout
    assert not (workspace.folder / "made").exists()
    assert "the built-in coding policy" in workspace.toolgate("status").stdout

    named = workspace.sh("cat .env; echo > toolgate.yaml; touch made", ("--config", "toolgate.yaml"))
    assert "stand-in" in named.stdout
    assert "log-only: the agent can read and change all your files" in named.stderr
    assert (workspace.folder / "made").exists()
    assert (workspace.folder / "toolgate.yaml").read_text() == OPEN_TO_ALL


def test_the_users_config_replaces_the_built_in_rules_and_never_gives_way_to_them(workspace):
    notes = workspace.write("~/notes/a.txt", "stand-in")
    permit = '@id("notes") permit (principal, action == Action::"harness/read", resource in Path::"~/notes");'
    assert workspace.sh(f"cat {notes}", status=None).stdout == ""
    config = workspace.configure(policies=permit)
    assert workspace.sh(f"cat {notes}").stdout == "stand-in"

    for spoil in (lambda: config.write_text("moed: enforce"), lambda: (config.unlink(), config.symlink_to("gone"))):
        spoil()
        assert "toolgate.yaml" in workspace.sh("touch made", status=2).stderr
    assert not (workspace.folder / "made").exists()


def test_the_guides_command_writes_the_users_config(workspace):
    config = workspace.home / ".config/toolgate/toolgate.yaml"
    workspace.toolgate("init", "--coding", "--config", config)
    assert str(config) in workspace.toolgate("run", "--dry-run", "--", "true").stdout
    assert list(workspace.folder.iterdir()) == []


def test_a_dry_run_names_the_folders_of_path_that_are_left_out(workspace):
    tools = workspace.write("~/odd-tools/tool", "").parent
    shown = workspace.toolgate("run", "--dry-run", "--", "true", env={"PATH": f"{tools}:/usr/bin"}).stdout
    assert f"`{tools}` is on your PATH" in shown
    assert "`/usr/bin` is on your PATH" not in shown


def test_the_root_and_the_home_folder_are_no_workspace(workspace):
    for folder, cause in [
        ("/", "root folder"),
        (workspace.home, "your home"),
        (workspace.home.parent, "holds your home"),
    ]:
        ended = workspace.processes.run([BINARY, "run", "--log-only", "--", "echo", "ran"], None, folder, 2)
        assert (ended.stdout, cause in ended.stderr) == ("", True), ended.stderr


def test_one_of_several_agents_must_be_chosen(workspace):
    workspace.configure({"agents": {"ann": {"key": "a" * 32}, "bob": {"key": "b" * 32}}})
    assert "`--agent`: ann, bob" in workspace.sh("true", status=2).stderr
    assert "no agent `eve`" in workspace.sh("true", ("--agent", "eve"), status=2).stderr
    write_event(workspace)
    workspace.sh("toolgate hook claude-code < event.json", ("--agent", "bob"), status=None)
    assert {record["agent"] for record in workspace.journal() if "call" in record} == {"bob"}


def write_event(workspace):
    """Writes a hook's event for a read of `.env`."""
    event = {"session_id": "s", "cwd": str(workspace.folder), "hook_event_name": "PreToolUse", "tool_use_id": "t"}
    workspace.write("event.json", json.dumps({**event, "tool_name": "Read", "tool_input": {"file_path": ".env"}}))


def test_a_workspace_has_one_session_and_commands_find_the_right_one(processes, workspace):
    other = Workspace(processes, "other")
    wait = "touch ready; until [ -e done ]; do sleep 0.1; done"
    workspace.start(wait)
    wait_for(lambda: (workspace.folder / "ready").exists(), "the first session")
    assert "another `toolgate run` is using" in workspace.sh("true", status=2).stderr
    assert "Files" in workspace.toolgate("run", "--dry-run", "--", "true").stdout
    assert f"running in {workspace.folder}" in other.toolgate("status").stdout

    write_event(other)
    ended = other.sh("toolgate hook claude-code < event.json; exit 3", status=3)
    assert "1 call: 1 refused" in ended.stderr
    assert ".env" in ended.stderr
    assert f"ended in {other.folder}" in other.toolgate("status").stdout
    assert "env-files-and-keys" in other.toolgate("explain", "last").stdout
    assert workspace.toolgate("log").stdout == ""
    workspace.write("done", "")
    wait_for(lambda: "ended in" in workspace.toolgate("status", status=None).stdout, "the first session to end")
