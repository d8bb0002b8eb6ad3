"""`diff` over the tools of real servers. With `-s`, it prints the times in docs/reference/performance.md."""

import json
import time

from rig.gateway import TOP
from rig.solver_projects import ALL, passes, report, write

CATALOGUES = {
    file.stem: json.loads(file.read_text())["tools"] for file in (TOP.parent / "shared/catalogues").glob("*.json")
}
TOOLS = {f"{server}/{tool['name']}": tool for server, tools in sorted(CATALOGUES.items()) for tool in tools}


def project(folder, policies):
    lock = {"version": 1, "servers": {server: {"tools": tools} for server, tools in CATALOGUES.items()}}
    config = {"allow_writes": True, "servers": {server: {"command": "absent"} for server in CATALOGUES}}
    return write(
        folder, policies, files={"toolgate.yaml": json.dumps(config), "schemas/tools.lock.json": json.dumps(lock)}
    )


def limits(comparison, extra):
    """A limit of its own for each tool, so that no answer serves twice."""
    return "\n".join(
        f'permit (principal, action == Action::"{name}", resource) '
        f"when {{ context.run.calls {comparison} {n + extra} }};"
        for n, name in enumerate(TOOLS, 1)
    )


def timed_diff(processes, tmp_path, what, old, new):
    configs = project(tmp_path / "old", old), project(tmp_path / "new", new)
    started = time.monotonic()
    found = report(processes, configs[1], "diff", configs[0])[1]
    print(f"{what}: {len(TOOLS)} tools, {found['solver_questions']} questions, {time.monotonic() - started:.2f} s")
    return found


def test_each_tool_that_is_newly_permitted_gets_a_call_that_its_schema_accepts(processes, tmp_path):
    found = timed_diff(processes, tmp_path, "nothing to everything", "", ALL)
    assert len(TOOLS) > 250
    assert found["unknown"] == []
    assert set(TOOLS) <= {finding["subject"] for finding in found["widened"]}
    assert passes(processes, tmp_path / "new/toolgate.yaml", [finding["vector"] for finding in found["widened"]])


def test_rewriting_every_tools_rule_is_nothing_new(processes, tmp_path):
    found = timed_diff(processes, tmp_path, "every rule rewritten", limits("<=", 0), limits("<", 1))
    assert (found["verdict"], found["solver_questions"]) == ("nothing_new", len(TOOLS))


def test_one_changed_rule_leaves_the_other_tools_unasked(processes, tmp_path):
    old = limits("<=", 0)
    found = timed_diff(processes, tmp_path, "one rule widened", old, old.replace("<= 50 ", "<= 500 "))
    assert (len(found["widened"]), found["actions"] - found["unchanged"]) == (1, 1)
