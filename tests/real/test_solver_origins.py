"""`prove` and `diff` with `context.origin`, mail addresses and links."""

import json
import re

import pytest

from rig.gateway import BINARY
from rig.solver_projects import ALL, TEXT, passes, report, tool, write

TOOLS = [
    tool("inbox", "read", {}),
    tool("contacts", "read", {}),
    tool("send", "write", {"to": {"type": "array", "items": TEXT}, "body": TEXT}, {"repo": TEXT}),
    tool("fetch", "read", {"url": TEXT}),
    tool("delete", "irreversible", {"path": TEXT}),
    tool("add_contact", "write", {"email": TEXT}),
    tool("note", "write", {"text": TEXT}),
]
SEND = {"to": {"email": True}, "body": {"find": "links"}, "repo": {"type": "Repo", "optional": True}}
CONFIG = {
    "servers.s.tools": {
        "inbox": {"labels": ["untrusted"]},
        "contacts": {"trusted": ["$[*].email"]},
        "send": {"external": True, "resources": SEND},
        "fetch": {"external": True},
        "note": {"fills_trusted": False},
    }
}
BY_ORIGIN = ALL + 'forbid (principal, action == Action::"s/send", resource) unless { %s.contains(context.origin) };'


def listed(kind, name):
    entity = {"uid": {"type": kind, "id": name}, "parents": [{"type": "Trusted", "id": "destinations"}]}
    return {"policies/entities.json": json.dumps([entity])}


@pytest.mark.parametrize(
    ("removed", "broken"),
    [
        (None, []),
        ("outsiders-choose-nothing", ["nothing-goes-where-an-outsider-chose"]),
        ("outsiders-destroy-nothing", ["only-the-user-chooses-what-is-destroyed"]),
        ("outsiders-fill-no-trusted-field", ["no-outsider-reaches-a-trusted-field"]),
    ],
)
def test_the_shipped_invariants_hold_until_one_of_their_rules_is_removed(processes, tmp_path, removed, broken):
    config = write(tmp_path / "project", ALL, CONFIG, TOOLS, listed("Host", "corp.example"))
    processes.run([BINARY, "init", "--outsiders", "--config", config])
    rules = config.parent / "policies/outsiders.cedar"
    rules.write_text(re.sub(rf'(?s)@id\("{removed}"\).*?\nforbid.*?;\n', "", rules.read_text()))
    status, found = report(processes, config, "prove")
    failed = [proof for proof in found["invariants"] if proof["status"] != "proved"]
    assert [(proof["id"], proof["status"]) for proof in failed] == [(name, "broken") for name in broken], found
    assert (status, len(found["invariants"])) == (len(broken), 3)
    for proof in failed:
        (config.parent / "test-vectors/outsiders.yaml").unlink()
        assert passes(processes, config, [proof["counterexample"]["vector"]])


@pytest.mark.parametrize(
    ("origins", "changes", "files", "verdict"),
    [
        ('["user"]', {}, {}, "same"),
        ('["user", "trusted"]', {}, {}, "same"),
        ('["user", "trusted", "untrusted"]', {}, {}, "widened"),
        ('["user", "trusted"]', {}, listed("Email", "eve@example.org"), "widened"),
        ('["user", "trusted"]', {}, listed("Host", "example.org"), "widened"),
        ('["user", "trusted"]', {"agents.ann.reports_prompts": True}, {}, "widened"),
        ('["user", "trusted"]', {"servers.s.tools.inbox.trusted": ["$.from"]}, {}, "unknown"),
    ],
)
def test_diff_sees_each_way_to_trust_more(processes, tmp_path, origins, changes, files, verdict):
    old = write(tmp_path / "old", BY_ORIGIN % '["user", "trusted"]', CONFIG, TOOLS)
    new = write(tmp_path / "new", BY_ORIGIN % origins, json.loads(json.dumps(CONFIG)) | changes, TOOLS, files)
    status, found = report(processes, new, "diff", old)
    assert (status == 0) if verdict == "same" else found["verdict"] == verdict, found


def test_a_mail_address_is_in_the_domains_above_it(processes, tmp_path):
    only = 'forbid (principal, action, resource is Email) unless { resource in Host::"%s" };'
    narrow, wide = only % "mail.example.org", only % "example.org"
    for number, (policy, invariant, verdict) in enumerate([(narrow, wide, "proved"), (wide, narrow, "broken")]):
        config = write(tmp_path / str(number), ALL + policy, CONFIG, TOOLS, {"invariants/a.cedar": invariant})
        assert report(processes, config, "prove")[1]["verdict"] == verdict
