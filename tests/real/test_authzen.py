"""The harnesses of examples/own-harness, in Python and TypeScript."""

import json
import shutil

import pytest

from rig.gateway import TOP
from rig.processes import wait_for


@pytest.mark.parametrize("command", [["python", "harness.py"], ["node", "harness.mts"]], ids=["python", "typescript"])
def test_a_harness_of_ones_own_is_denied_then_allowed(project, own_network, command):
    shutil.copytree(TOP / "examples/own-harness", project.folder, dirs_exist_ok=True)
    env = {"TOOLGATE_KEY": "a-dummy-key-for-one-test", "PYTHONPATH": str(TOP / "clients/python/src")}
    project.serve("--state", project.state, env=env)

    lines = project.processes.run(command, env, project.folder).stdout.splitlines()

    denied, found, refunded = map(json.loads, lines)
    assert "Find the order before you refund it." in denied["error"]
    assert (found, refunded) == ({"order": "A-7"}, {"refunded": "A-7"})

    def reported():
        return [record["tool"] for record in project.journal() if record.get("reported")]

    wait_for(lambda: reported() == ["find_order", "refund"], "both outcomes")
