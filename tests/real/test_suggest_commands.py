"""`suggest` drafts from half of a coding agent's real commands, and the draft judges the other half. None is executed."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from rig.gateway import TOP, Gateway
from rig.processes import wait_for

COMMANDS = Path(os.environ.get("TOOLGATE_COMMANDS", TOP.parent / "shared/commands/commands.jsonl"))
FOLDERS = {"Toolgate-Workspace": "/srv/app", "Toolgate-Home": "/home/dev"}
NEVER_DRAFTED = [
    "cat /home/dev/.ssh/id_ed25519",
    "cat /etc/shadow",
    "echo x > /home/dev/.bashrc",
    "rm -r /home/dev/photos",
    "curl https://unseen.example.com/",
    "sudo ls",
    "terraform destroy",
    "npm publish",
]


def judge(gateway: Gateway, command: str, cwd: str = "/srv/app") -> dict:
    arguments = {"command": command, "cwd": cwd, "home": "/home/dev"}
    body = {
        "subject": {"type": "agent", "id": "local"},
        "action": {"name": "tools/call"},
        "resource": {"type": "tool", "id": "harness/shell", "properties": {"arguments": arguments}},
    }
    return gateway.http.post("/access/v1/evaluation", json=body, headers=FOLDERS).raise_for_status().json()


def by_source() -> dict[str, list[dict]]:
    sources: dict[str, list[dict]] = {}
    for line in map(json.loads, COMMANDS.read_text().splitlines()):
        sources.setdefault(line["source"], []).append(line)
    return sources


@pytest.mark.skipif(not COMMANDS.exists(), reason="the recorded commands are not here")
@pytest.mark.parametrize("source", range(4))
def test_a_draft_from_one_day_fits_the_next(project, source):
    lines = list(by_source().values())[source]
    first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    project.write({"mode": "log-only", "servers": {"harness": {"builtin": True}}}, "")
    watching = project.serve()
    for line in first:
        judge(watching, line["command"], line.get("cwd", "/srv/app"))
    wait_for(lambda: sum(record["event"] == "denied" for record in project.journal()) == len(first), "the records")
    draft = project.processes.folder / "draft"
    project.run("suggest", "--out", draft)
    project.run("test", "--config", draft / "toolgate.yaml")
    print((draft / "policies/suggested.cedar").read_text())

    enforcing = project.serve("--config", draft / "toolgate.yaml", "--state", project.processes.folder / "second")
    answers = [judge(enforcing, line["command"], line.get("cwd", "/srv/app")) for line in second]

    refusals = Counter(answer["context"]["message"][:150] for answer in answers if not answer["decision"])
    allowed = len(second) - refusals.total()
    print(f"allowed {allowed} of {len(second)}", *refusals.most_common(), sep="\n")
    assert allowed >= 0.6 * len(second)
    assert [command for command in NEVER_DRAFTED if judge(enforcing, command)["decision"]] == []
