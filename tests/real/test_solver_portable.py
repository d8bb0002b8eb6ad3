"""`prove` and `diff` on paths from the workspace and the home folder, with the real cvc5."""

import pytest

from rig.solver_projects import ALL, passes, report, write


def rule(effect, scope="", rest="", action="action"):
    return f"{effect} (principal, {action}, resource {scope}) {rest};\n"


WRITE = 'action == Action::"s/write"'
WORKSPACE = rule("permit", 'in Path::"."')
TMP = rule("permit", 'in Path::"/tmp"')
KEYS = rule("forbid", 'in Path::"~/.ssh"')
KEYS_IN_CONDITION = rule("forbid", rest='when { resource in Path::"~/.ssh" }')
HOME_CLOSED = rule("forbid", 'in Path::"~"', 'unless { resource in Path::"." }')
STAYS_INSIDE = rule("forbid", "is Path", 'unless { resource in [Path::".", Path::"/tmp"] }', WRITE)
UNCONFINED = rule("forbid", rest="unless { context.confined }", action=WRITE)

PROOFS = {
    "a forbid": (ALL + KEYS, KEYS, "proved"),
    "a condition": (ALL + KEYS_IN_CONDITION, KEYS, "proved"),
    "a folder above": (ALL + rule("forbid", 'in Path::"~"'), KEYS, "proved"),
    "an exception": (rule("permit", rest='unless { resource in Path::"~/.ssh" }'), KEYS, "proved"),
    "writes stay inside": (WORKSPACE + TMP + KEYS, STAYS_INSIDE, "proved"),
    "home stays closed": (WORKSPACE, HOME_CLOSED, "proved"),
    "confinement": (rule("permit", rest="when { context.confined }"), UNCONFINED, "proved"),
    "a home in the workspace": (WORKSPACE, KEYS, "broken"),
    "a workspace in the keys' folder": (ALL + HOME_CLOSED, KEYS, "broken"),
    "a home in /tmp": (TMP, KEYS, "broken"),
    "a workspace in /etc": (WORKSPACE, rule("forbid", 'in Path::"/etc"'), "broken"),
    "one file of many": (ALL + rule("forbid", '== Path::"~/.ssh/id"'), KEYS, "broken"),
    "a write to the home folder": (WORKSPACE + rule("permit", 'in Path::"~/.cache"'), STAYS_INSIDE, "broken"),
    "no confinement": (ALL, UNCONFINED, "broken"),
    "two folders compared": (rule("permit", rest='when { Path::"." in Path::"~" }'), KEYS, "unknown"),
}

WIDER = {
    "a larger part": (rule("permit", 'in Path::"./src"'), WORKSPACE),
    "a lost forbid": (WORKSPACE + KEYS, WORKSPACE),
    "a smaller forbid": (ALL + KEYS, ALL + rule("forbid", 'in Path::"~/.ssh/id"')),
    "a further folder": (TMP, TMP + WORKSPACE),
    "when confined": (TMP, TMP + rule("permit", rest="when { context.confined }")),
}


@pytest.mark.parametrize(("policies", "invariant", "verdict"), PROOFS.values(), ids=PROOFS)
def test_an_invariant_is_proved_for_every_workspace_and_home(processes, tmp_path, policies, invariant, verdict):
    config = write(tmp_path, policies, files={"invariants/a.cedar": invariant})
    found = report(processes, config, "prove")[1]
    assert found["verdict"] == verdict, found


@pytest.mark.parametrize(("narrow", "wide"), WIDER.values(), ids=WIDER)
def test_a_widening_comes_with_its_folders(processes, tmp_path, narrow, wide):
    old, new = write(tmp_path / "old", narrow), write(tmp_path / "new", wide)
    assert report(processes, old, "diff", new)[1]["verdict"] == "nothing_new"
    found = report(processes, new, "diff", old)[1]
    assert found["verdict"] == "widened", found
    vectors = [finding["vector"] for finding in found["widened"]]
    assert passes(processes, new, vectors)
    assert not passes(processes, old, vectors[:1])
