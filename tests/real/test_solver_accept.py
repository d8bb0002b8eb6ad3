"""`toolgate diff --accept`, with the real cvc5."""

import shutil

import pytest

from rig.gateway import BINARY
from rig.solver_projects import report, write

READS = '@id("reads") permit (principal, action == Action::"s/search", resource);'


def refunds(limit):
    scope = 'principal == Agent::"ann", action == Action::"s/refund", resource'
    return f'@id("refunds") permit ({scope}) when {{ context.input.amount <= {limit} }};'


class Change:
    """A base and a branch, on which the limit of 50 has become 500."""

    def __init__(self, processes, folder):
        self.processes, self.base, self.branch = processes, folder / "base", folder / "branch"
        write(self.base, refunds(50))
        write(self.branch, refunds(500))

    def diff(self, *options):
        status, found = report(
            self.processes, self.branch / "toolgate.yaml", "diff", self.base / "toolgate.yaml", *options
        )
        assert status == (found["verdict"] in ["widened", "unknown"])
        return {key: sorted({it["subject"] for it in found[key]}) for key in KINDS if found[key]}

    def run(self, *args, status=0):
        return self.processes.run([BINARY, *args, "--config", self.branch / "toolgate.yaml"], status=status)

    def merge(self):
        shutil.copytree(self.branch, self.base, dirs_exist_ok=True)


KINDS = ["widened", "unknown", "accepted", "stale"]
ACCEPTED = {"accepted": ["s/refund"]}
OUTDATED = {"widened": ["s/refund"], "stale": ["s/refund"]}


@pytest.fixture
def change(processes, tmp_path):
    change = Change(processes, tmp_path)
    assert change.diff("--accept", "Finance: up to 500 | @all") == ACCEPTED
    return change


def test_an_accepted_widening_passes_and_is_still_shown_to_the_reviewer(change):
    assert change.diff() == ACCEPTED
    assert change.diff("--accept", "again") == ACCEPTED
    (file,) = (change.branch / "widenings").iterdir()
    assert "is now allow by `refunds`" in file.read_text()
    comment = change.run("diff", change.base / "toolgate.yaml", "--format", "markdown").stdout
    assert "| Accepted |" in comment and "Finance: up to 500 \\| @all" in comment and "call: s/refund" in comment


def test_it_outlasts_formatting_comments_and_rules_for_other_tools(change):
    write(change.base, refunds(50) + READS)
    write(change.branch, f"{READS}\n// Agreed.\n{refunds(500)}")
    change.run("fmt")
    assert change.diff() == ACCEPTED


def test_it_accepts_no_further_widening_of_that_tool_or_another(change):
    write(change.branch, refunds(500) + READS)
    assert change.diff() == ACCEPTED | {"widened": ["s/search"]}
    write(change.branch, refunds(5000))
    assert change.diff() == OUTDATED
    write(change.branch, refunds(500), {"servers.s.tools.refund.effect": "write"})
    assert change.diff() == OUTDATED
    write(change.branch, refunds(500))
    write(change.base, refunds(5))
    assert change.diff() == OUTDATED


def test_once_merged_it_accepts_nothing_not_even_the_same_change_again(change):
    change.merge()
    assert change.diff() == {}
    write(change.base, refunds(50))
    (file,) = (change.branch / "widenings").iterdir()
    file.rename(file.with_name("renamed.yaml"))
    assert change.diff() == {"widened": ["s/refund"]}
    assert change.diff("--accept", "Once more") == ACCEPTED


def test_settings_unknowns_and_invariants_are_accepted_at_their_present_values(change):
    def invariant(limit):
        return {"invariants/a.cedar": refunds(limit).replace("permit", "forbid").replace("when", "unless")}

    write(change.base, refunds(500), {"agents.ann.rate": "1/s"}, files=invariant(600))
    settings = {"agents.ann.rate": "2/s", "servers.s.command": "a-secret-value"}
    write(change.branch, refunds(500), settings, files=invariant(700))
    shutil.rmtree(change.branch / "widenings")
    subjects = ["agents.ann.rate", "invariant refunds", "servers.s.command"]
    assert change.diff("--accept", "Meant") == {"accepted": subjects}
    assert "a-secret-value" not in next((change.branch / "widenings").iterdir()).read_text()
    write(change.branch, refunds(500), settings, files=invariant(800))
    assert change.diff()["widened"] == ["invariant refunds"]
    write(change.branch, refunds(500), settings | {"agents.ann.rate": "9/s"}, files=invariant(700))
    assert "agents.ann.rate" in change.diff()["widened"]


def test_a_reason_is_needed_and_a_broken_file_is_an_error(change):
    old = change.base / "toolgate.yaml"
    assert "needs a reason" in change.run("diff", old, "--accept", " ", status=2).stderr
    (file,) = (change.branch / "widenings").iterdir()
    file.write_text(file.read_text().replace("digest:", "digests:"))
    assert f"{file.name}:" in change.run("diff", old, status=2).stderr


def test_formatting_alone_asks_the_solver_nothing(change):
    change.merge()
    change.run("fmt")
    _, found = report(change.processes, change.branch / "toolgate.yaml", "diff", change.base / "toolgate.yaml")
    assert (found["verdict"], found["solver_questions"]) == ("nothing_new", 0)
