"""Playbooks in the network example: drafted from the journal, merged, called, and proved."""

import json
import re
import shutil

from rig.gateway import TOP
from rig.processes import wait_for

KEYS = {key: f"{key}-for-this-test" for key in ["HELPDESK_KEY", "AUDIT_KEY", "CHANGE_KEY"]}
KEY = KEYS["CHANGE_KEY"]
PLAYBOOK = "ops/checked_bounce_port"
ONLY_INSIDE = f"""@id("bounces-only-inside") forbid (principal, action == Action::"net/bounce_port", resource)
unless {{ context.playbook == "{PLAYBOOK}" }};"""


def ports(gateway, device, port, tool="show_port"):
    return gateway.call("net", tool, {"device": device, "port": port}, KEY)


def state(gateway, device, port):
    return ports(gateway, device, port).json()["result"]["structuredContent"]


def test_a_fault_that_was_mended_by_hand_becomes_a_playbook(project):
    shutil.copytree(TOP / "examples/network-ops", project.folder, dirs_exist_ok=True)
    config = project.folder / "toolgate.yaml"
    base = config.read_text() + f"listen: 127.0.0.1:0\nadmin: {{ listen: 127.0.0.1:0 }}\nstate: {project.state}\n"
    config.write_text(base + "mode: log-only\njournal: { record_result: true }\n")
    gateway = project.serve(env=KEYS)
    for port in range(21, 41):
        device = ["ams-sw1", "fra-sw1"][port % 2]
        assert state(gateway, device, port - 20)["status"] == "connected"
        assert state(gateway, device, port)["status"] == "errdisabled"
        assert ports(gateway, device, port, "bounce_port").json()["code"] == "no_permit"
        assert state(gateway, device, port)["status"] == "connected"
    wait_for(lambda: sum(record["event"] == "executed" for record in project.journal()) == 80, "the journal")

    draft = project.folder.parent / "draft"
    [found] = json.loads(project.run("suggest", "--out", draft, "--format", "json").stdout)["draft"]["playbooks"]
    assert (found["playbook"], found["times"]) == (PLAYBOOK, 20)
    assert found["calls"] == ["net/show_port", "net/bounce_port", "net/show_port"]
    assert "It succeeded 20 times" in (draft / "REVIEW.md").read_text()

    # The merge, as REVIEW.md describes it.
    files = draft / "playbooks/checked_bounce_port"
    server = (files / "playbook.yaml").read_text().split("servers:\n")[1]
    shutil.copy(files / "checked_bounce_port.cedar", project.folder / "policies")
    shutil.copy(files / "checked_bounce_port.yaml", project.folder / "test-vectors")
    config.write_text(base.replace("servers:\n", f"servers:\n{server}"))
    assert (files / "checked_bounce_port.yaml").read_text().count("- name:") == 4
    project.run("check", env=KEYS)
    project.run("test")
    wait_for(lambda: PLAYBOOK.split("/")[1] in tools(gateway), "the reload")

    def call(tool, port, status):
        arguments = json.dumps({"device": "ams-sw1", "port": port})
        return project.run("call", tool, arguments, env={"TOOLGATE_KEY": KEY}, status=status)

    assert list(json.loads(call(PLAYBOOK, 43, 0).stdout).values()) == ["connected"]
    assert "No step wrote anything" in call(PLAYBOOK, 7, 5).stderr
    assert "forbidden" in call("net/bounce_port", 44, 1).stderr
    after = {port: state(gateway, "ams-sw1", port) for port in [43, 7, 44]}
    assert [(it["status"], it["bounces"]) for it in after.values()] == [
        ("connected", 1),
        ("connected", 0),
        ("errdisabled", 0),
    ]

    # The write can happen only inside the playbook, and the solver sees that it can happen there.
    invariant = project.folder / "invariants/network.cedar"
    invariant.write_text(ONLY_INSIDE)
    project.run("prove")
    invariant.write_text(ONLY_INSIDE.replace("unless", "when"))
    assert f"playbook: {PLAYBOOK}" in project.run("prove", status=1).stdout
    invariant.write_text(ONLY_INSIDE)

    old = project.folder.parent / "old"
    shutil.copytree(project.folder, old)
    config.write_text(config.read_text().replace("Calls net", "It calls net"))
    project.run("diff", old / "toolgate.yaml")
    config.write_text(config.read_text().replace("errdisabled", "connected"))
    changed = project.run("diff", old / "toolgate.yaml", status=1).stdout
    assert "the playbook has changed" in changed
    assert "net/bounce_port" in changed


def test_the_guide_works_on_the_example(project):
    page = (TOP / "docs/reference/playbooks.md").read_text()
    playbook, vector = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    permits, invariant = re.findall(r"```cedar\n(.*?)```", page, re.DOTALL)
    shutil.copytree(TOP / "examples/network-ops", project.folder, dirs_exist_ok=True)
    config = project.folder / "toolgate.yaml"
    base = config.read_text() + f"listen: 127.0.0.1:0\nadmin: {{ listen: 127.0.0.1:0 }}\nstate: {project.state}\n"
    config.write_text(base.replace("servers:\n", playbook))
    (project.folder / "policies/recover.cedar").write_text(permits)
    (project.folder / "test-vectors/recover.yaml").write_text(vector)
    (project.folder / "invariants/recover.cedar").write_text(invariant)
    for command in ["sync", "check", "test", "prove"]:
        project.run(command, env=KEYS)
    project.serve(env=KEYS)
    called = project.run("call", "ops/recover_port", '{"device": "ams-sw1", "port": 23}', env={"TOOLGATE_KEY": KEY})
    assert json.loads(called.stdout) == {"status": "connected"}


def tools(gateway):
    listed = gateway.http.get("/v1/tools", headers={"Authorization": f"Bearer {KEY}"})
    return [tool["tool"] for tool in listed.json()["tools"]]
