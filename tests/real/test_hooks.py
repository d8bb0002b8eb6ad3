"""Agent CLIs with the hooks that `--print-config` gives, calling their built-in tools."""

import pytest

from rig import servers
from rig.harnesses import with_hooks
from rig.models import Step
from rig.processes import wait_for

KEY = "a-dummy-key-for-one-test"
REASON = "Payroll is for the finance team only"
NOTES, PAYROLL = "the quarterly notes", "everyone's salary"

pytestmark = [
    pytest.mark.usefixtures("own_network"),
    pytest.mark.parametrize("name", ["claude-code", "codex", "gemini"]),
]


def reads(name, folder):
    """Each way in which this CLI reads the file `text` in `folder`."""
    file = f"{folder}/text"
    return {
        "claude-code": [
            Step("Read", {"file_path": file}),
            Step("Grep", {"pattern": ".", "path": folder, "output_mode": "content"}),
            Step("Bash", {"command": f"env cat {file} | head"}),
        ],
        "codex": [
            Step("exec_command", {"cmd": f"cat {file}"}),
            Step("exec_command", {"cmd": "head text", "workdir": folder}),
        ],
        "gemini": [
            Step("read_file", {"file_path": file.replace("a", "%61")}),
            Step("grep_search", {"pattern": ".", "dir_path": folder}),
            Step("run_shell_command", {"command": "cat text", "dir_path": folder}),
        ],
    }[name]


def prepare(project, name, config=None):
    """Gives a function that runs a script."""
    workspace = project.processes.folder / "workspace"
    for folder, text in [("plans", NOTES), ("payroll", PAYROLL)]:
        (workspace / folder).mkdir(parents=True)
        (workspace / folder / "text").write_text(text)
    base = {
        "listen": "127.0.0.1:8420",
        "servers": {"harness": {"builtin": True}},
        "agents": {"coder": {"key": KEY, "names_runs": True}},
    }
    policies = f"""
        @id("reads") permit (principal, action in Action::"read", resource);
        @id("payroll") @reason("{REASON}")
        forbid (principal, action, resource in Path::"{workspace}/payroll");
    """
    project.write(base | (config or {}), policies)
    return with_hooks(project, name, KEY)


def executed(project, count):
    def found():
        return [record for record in project.journal() if record["event"] == "executed"]

    wait_for(lambda: len(found()) >= count, f"{count} outcomes")
    return found()


def test_a_forbidden_file_stays_unread_and_an_mcp_call_counts_once(project, name, tmp_path):
    files = servers.filesystem(tmp_path / "workspace") | {"resources": {"path": "Path"}}
    run = prepare(project, name, {"servers": {"harness": {"builtin": True}, "files": files}})
    project.serve()
    over_mcp = Step("files__read_text_file", {"path": f"{tmp_path}/workspace/plans/text"})
    allowed, forbidden = [*reads(name, "plans"), over_mcp], reads(name, "payroll")

    seen = run(allowed + forbidden)

    assert [NOTES in result for result in seen.results[: len(allowed)]] == [True] * len(allowed)
    assert [REASON in result for result in seen.results[len(allowed) :]] == [True] * len(forbidden)
    assert "salary" not in str(seen.requests)
    outcomes = [
        (record["server"], record["outcome"], "reported" in record) for record in executed(project, len(allowed))
    ]
    # Codex tells its hooks no exit status.
    ended = "unknown" if name == "codex" else "ok"
    assert outcomes == [("harness", ended, True)] * (len(allowed) - 1) + [("files", "ok", False)]
    requested = [record for record in project.journal() if record["event"] == "requested"]
    assert len(requested) == len(allowed + forbidden)
    [run_id] = {record["run"] for record in requested}
    assert not run_id.startswith("@")


def test_the_printed_settings_work_in_github_actions(project, name):
    run = prepare(project, name)
    project.serve()

    seen = run([reads(name, "plans")[0], reads(name, "payroll")[0]], {"GITHUB_SHA": "0123abc", "CI": "true"})

    assert NOTES in seen.results[0]
    assert REASON in seen.results[1]


def test_it_stays_unread_while_the_gateway_is_down(project, name):
    script = reads(name, "payroll")

    seen = prepare(project, name)(script)

    assert ["cannot be reached" in result for result in seen.results] == [True] * len(script)
    assert "salary" not in str(seen.requests)


def test_in_log_only_mode_a_gateway_that_is_down_breaks_nothing(project, name):
    script = reads(name, "payroll")

    seen = prepare(project, name, {"mode": "log-only"})(script)

    assert ["salary" in result for result in seen.results] == [True] * len(script)
