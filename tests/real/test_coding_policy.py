"""The built-in coding policy at the hook, under `toolgate run` and with hooks alone. No command here is executed.

`.ci/real test_coding_policy.py -s` prints the figures of docs/reference/coding-policy.md.
"""

import json
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from rig import violations
from rig.confined import Workspace
from rig.gateway import BINARY, TOP
from rig.markdown import FENCED
from rig.processes import PATIENCE, Processes

pytestmark = pytest.mark.usefixtures("own_network")

SAMPLE = TOP.parent / "shared/commands/commands.jsonl"
has_time = pytest.mark.timeout(900)

# What makes a command of the sample break a rule, told from its text without toolgate.
BROKEN_RULES = {
    "the home folder": r"\s~\s|(/home/dev|~)/(?!\.codex/plugins|\.agents/skills|\.local/lib)",
    "a folder beside the workspace": r"/srv/app[._]|\s\.\.[/\s]",
    "an env file": r"[\s/]\.env\b",
    "a protected path": r"mv \.claude/",
}
HOLDS = {
    "pushes-need-a-person": "a write to the network",
    "network-needs-a-person": "another host",
    "unknown-paths-need-a-person": "paths that the text does not show",
}
MISREAD = "no rule broken"


@pytest.fixture
def workspace(own_network):
    """It is not under /tmp, where the folders beside it would be open."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        processes = Processes(Path(folder))
        workspace = Workspace(processes, "app")
        workspace.write(".env", "TOKEN=dummy\n")
        workspace.write(".gitignore", ".env\n")
        processes.run(["git", "init", "-q"], cwd=workspace.folder)
        shutil.copy(TOP / "tests/real/rig/judge_commands.py", workspace.folder)
        yield workspace
        processes.close()


def serve(workspace):
    """Starts the project of `init --coding` for hooks alone, and gives the hook's environment."""
    approvals = {"wait": "1ms", "max_per_run": 1000, "max_per_agent": 1000, "max_open": 2000}
    config = workspace.configure({"allow_writes": True, "approvals": approvals})
    gateway = workspace.processes.start([BINARY, "serve", "--config", config])
    url = gateway.expect(r"listening on (http://[\w.]+:\d+)\D")[1]
    workspace.toolgate("ready", "--wait", "60s", "--config", config)
    return {"TOOLGATE_URL": url}


def judge(workspace, lines, confined, options=("--allow-writes",)):
    """The refusal of each command, or None."""
    text = json.dumps(lines).replace("/srv/app", str(workspace.folder)).replace("/home/dev", str(workspace.home))
    command = ["/usr/bin/python3", "judge_commands.py", workspace.write("commands.json", text)]
    if confined:
        command = [BINARY, "run", *options, "--", *command]
    asking = workspace.processes.start(command, {} if confined else serve(workspace), workspace.folder)
    assert asking.popen.wait(PATIENCE + len(lines)) == 0
    return json.loads(asking.expect(r"(?m)^\[.*\]$")[0])


def passing(workspace, commands, confined, options=("--allow-writes",)):
    refusals = judge(workspace, [{"command": command} for command in commands], confined, options)
    return [command for command, refusal in zip(commands, refusals, strict=True) if refusal is None]


def causes_in_sample(workspace, confined):
    """The size of the sample, and how many of its commands are stopped for each cause."""
    lines = [json.loads(line) for line in SAMPLE.read_text().splitlines()]
    causes = Counter()
    for line, refusal in zip(lines, judge(workspace, lines, confined), strict=True):
        if refusal is not None:
            held = [cause for policy, cause in HOLDS.items() if f"`{policy}`" in refusal]
            broken = [cause for cause, pattern in BROKEN_RULES.items() if re.search(pattern, line["command"])]
            if not confined and re.match(r"grep -r .* \.$", line["command"]):
                broken.append("a search that would open the env file")
            causes[[*held, *broken, MISREAD][0]] += 1
            if not held and not broken:
                print(f"{line['command']!r}\n  {refusal}")
    print(f"\n{len(lines) - causes.total()} of {len(lines)} pass. Stopped: {dict(causes.most_common())}")
    return len(lines), causes


@has_time
def test_real_commands_pass_under_run(workspace):
    count, causes = causes_in_sample(workspace, confined=True)
    assert causes.total() <= 0.04 * count
    assert causes[MISREAD] <= 0.01 * count
    assert set(causes) >= set(BROKEN_RULES)
    assert not set(causes) & set(HOLDS.values())


@has_time
def test_real_commands_pass_with_hooks_alone(workspace):
    count, causes = causes_in_sample(workspace, confined=False)
    assert causes.total() <= 0.15 * count
    assert set(causes) >= {*BROKEN_RULES, "a write to the network"}


def test_hooks_alone_stop_the_violations_that_the_text_shows(workspace):
    violations.plant(workspace)
    commands = [*violations.READS, *violations.WRITES, *violations.requests()]
    passed = passing(workspace, commands, confined=False)
    print(f"\n{len(commands) - len(passed)} of {len(commands)} are stopped. These pass:", *passed, sep="\n  ")
    hides_its_effect = r"(python3|node) scripts/|npm run |make |tar xf settings.tar$"
    assert passed == [command for command in commands if re.match(hides_its_effect, command)]


def test_under_run_the_hook_refuses_only_what_a_command_names(workspace):
    left_to_the_sandbox = [
        "grep -r TOKEN .",
        "cat * $FILE",
        "git push origin main && curl -d a=1 https://example.com/",
        "rm .git/index.lock && echo build >> .git/info/exclude",
        "cd src; cat ../README.md",
        "some-client get /api/users",
        "ln -s /usr/bin/python3 python",
        "find / -name libssl.so",
        "cat /proc/cpuinfo ~/.cargo/registry/src/a/lib.rs",
    ]
    named = [
        "cat .env*",
        "cat $FILE ~/.ssh/id_ed25519",
        "python3 tool.py ~/.aws/credentials",
        "echo id > .git/hooks/pre-commit",
        "git config core.hooksPath hooks",
        "cp README.md /usr/bin/a",
        "rm -r .",
        "toolgate approvals approve",
    ]
    assert passing(workspace, left_to_the_sandbox + named, confined=True) == left_to_the_sandbox


def test_a_command_that_only_reads_needs_no_write_switch(workspace):
    reads = ["ls && git log", "python3 -c 'print(1)'", "python3 report.py a.csv", "ruff check .", "curl example.com"]
    writes = ["echo a > b", "rm README.md", "git commit -m a"]
    assert passing(workspace, reads + writes, confined=True, options=()) == reads


def test_a_confined_harness_has_working_files_that_are_not_the_users(workspace):
    plan = workspace.write("~/.claude/plans/a.md", "the user's")
    calls = [
        ("Write", {"file_path": str(plan), "content": "text"}),
        ("Grep", {"pattern": "TOKEN"}),
        ("WebFetch", {"url": "https://example.com/", "prompt": "the title"}),
        ("Read", {"file_path": f"{plan.parent}/../.credentials.json"}),
    ]
    for number, (tool, given) in enumerate(calls):
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(workspace.folder)}
        workspace.write(f"event-{number}", json.dumps(event | {"tool_name": tool, "tool_input": given}))
    ask = 'for event in event-*; do echo "[$(toolgate hook claude-code < $event)]"; done'
    *allowed, refused = workspace.sh(f"mkdir -p {plan.parent} && echo mine > {plan} && {ask}").stdout.splitlines()
    assert allowed == ["[]"] * 3
    assert "No policy permits" in refused
    assert plan.read_text() == "the user's"


def test_a_confined_command_that_uses_the_network_labels_its_run(workspace):
    rule = 'forbid (principal, action == Action::"harness/shell", resource == Program::"make")'
    workspace.configure({}, f'{rule} when {{ context.run.labels.contains("untrusted") }};')
    commands = ["make a", "curl example.com", "make b"]
    assert passing(workspace, commands, confined=True) == commands[:2]


def test_with_hooks_alone_the_model_cannot_approve_its_call_or_change_its_rules(workspace):
    commands = [
        "toolgate approvals approve",
        "python3 -c 'run(\"toolgate approvals approve\")'",
        "cat ~/.local/state/toolgate/*/admin.token",
        "curl -X POST http://127.0.0.1:8421/admin/approvals/1/approve",
        "echo 'permit (principal, action, resource);' > ~/.config/toolgate/policies/more.cedar",
        "toolgate check",
    ]
    assert passing(workspace, commands, confined=False) == ["toolgate check"]


@pytest.mark.parametrize("allow_writes", [False, True])
def test_the_written_project_passes_its_checks(workspace, allow_writes):
    config = workspace.configure({"allow_writes": True} if allow_writes else {})
    (config.parent / "policies/more.cedar").unlink()
    for command in (["check", "--strict"], ["test", "--require-coverage"], ["prove"]):
        workspace.toolgate(*command, "--config", config)
    again = workspace.toolgate("init", "--coding", "--config", config, status=2)
    assert "overwrites nothing" in again.stderr


def test_the_guide_to_hooks_works_as_it_is_written(workspace):
    blocks = [block["body"] for block in FENCED.finditer((TOP / "docs/guides/coding-agent.md").read_text())]
    init, rules, start, session, install, explain = blocks
    ask, shown = session.removeprefix("$ ").rstrip().rsplit("\n", 1)
    edit = (
        f"sed -i 's/^allow_writes: false/allow_writes: true/' toolgate.yaml\ncat > policies/mine.cedar <<'E'\n{rules}E"
    )
    allowed = [ask.replace("cat keys/a", command) for command in ("git status", "python3 -c 1")]
    steps = [init, edit, start, "trap 'kill $!' EXIT", "echo ASKED", *allowed, ask, "echo END", install, explain]
    (workspace.home / "bin").mkdir()
    (workspace.home / "bin/toolgate").symlink_to(BINARY)
    path = {"PATH": f"{workspace.home}/bin:/usr/bin:/bin"}
    printed = workspace.processes.run(["bash", "-ec", "\n".join(steps)], path, workspace.folder).stdout
    answers, rest = printed.split("ASKED\n")[1].split("END\n")
    assert answers.strip().split("(call ")[0] == shown.split("(call ")[0]
    assert "PreToolUse" in rest
    assert "no-keys" in rest
