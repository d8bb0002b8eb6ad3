"""The network actions through the ways in and the offline commands. No request is sent: these only decide."""

import json

from rig.gateway import Gateway, Project
from rig.processes import wait_for

POLICIES = """
@id("docs") permit (principal, action == Action::"net:read", resource in Host::"example.com");
@id("push") permit (principal, action == Action::"net:write", resource) when { context.approved };
"""
SERVERS = {"net": {"declare": {"read": {"schema": {"type": "object"}}}}}
CONFIG = {"allow_writes": True, "approvals": {"wait": "0s"}, "servers": SERVERS}
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def ask(gateway: Gateway, action: str, host: str, **properties: object) -> dict:
    resource = {"type": "host", "id": host, "properties": properties}
    body = {"subject": {"type": "self", "id": "self"}, "action": {"name": action}, "resource": resource}
    return gateway.http.post("/access/v1/evaluation", json=body).raise_for_status().json()


def wait_for_decisions(project: Project, count: int) -> None:
    decisions = ("permitted", "denied", "held")
    wait_for(lambda: sum(record["event"] in decisions for record in project.journal()) == count, "the records")


def test_a_central_gateway_decides_and_records_no_content(project):
    project.write(CONFIG, POLICIES)
    gateway = project.serve()

    allowed = ask(gateway, "net:read", "docs.example.com", path="/guide", content=["a header's value"])
    assert gateway.http.post("/v1/outcome", json={"call": allowed["context"]["call"], "outcome": "ok"}).is_success
    assert ask(gateway, "net:read", "example.org")["context"]["code"] == "no_permit"
    leak = ask(gateway, "net:read", "example.com", content=[f"token {TOKEN}"])["context"]
    assert leak["code"] == "secret_found" and "`example.com`" in leak["message"]

    wait_for_decisions(project, 3)
    journal = json.dumps(project.journal())
    assert '"executed"' in journal and "header's" not in journal and TOKEN not in journal
    assert "net:read" in project.run("explain", allowed["context"]["call"]).stdout
    assert "net:read" in project.run("report").stdout
    replayed = json.loads(project.run("replay", "--format", "json").stdout)
    assert (replayed["calls"], replayed["allowed"], replayed["inexact"]) == (3, 1, 0)


def test_an_approval_lets_only_the_same_request_through(project):
    project.write(CONFIG, POLICIES)
    gateway = project.serve()
    held = ask(gateway, "net:write", "example.com", body_digest="1")["context"]
    project.run("approvals", "approve", held["approval"])

    assert not ask(gateway, "net:write", "example.com", body_digest="2")["decision"]
    assert ask(gateway, "net:write", "example.com", body_digest="1")["decision"]


def test_a_network_action_is_no_tool_and_a_server_may_be_called_net(project):
    project.write(CONFIG, POLICIES)
    gateway = project.serve()

    answer = gateway.call("Network", "net:read", {"host": "example.com"})
    assert not answer.is_success and "egress proxy" in answer.text
    assert "net:read" not in gateway.http.get("/v1/tools").text
    assert "no_permit" in project.run("explain", "net/read", "{}", status=None).stdout


def test_vectors_and_explain_need_only_a_host(project):
    project.write(CONFIG, POLICIES)
    steps = [
        {"call": "net:read", "arguments": {"host": "example.com"}, "expect": "allow", "policies": ["docs"]},
        {"call": "net:write", "arguments": {"host": "example.com", "refs": ["refs/heads/main"]}, "expect": "hold"},
        {"call": "net:tunnel", "arguments": {"host": "::1", "port": 22}, "expect": "deny", "code": "no_permit"},
    ]
    (project.folder / "test-vectors").mkdir()
    (project.folder / "test-vectors/net.yaml").write_text(json.dumps([{"name": "hosts", "steps": steps}]))

    project.run("test")
    project.run("check")
    assert "docs" in project.run("explain", "net:read", "{host: example.com}").stdout


def test_the_solver_proves_and_refutes_rules_on_hosts(project):
    secure = 'permit (principal, action == Action::"net:read", resource) when { context.input.port == 443 };'
    project.write({}, secure)
    (project.folder / "invariants").mkdir()
    invariant = project.folder / "invariants/main.cedar"
    invariant.write_text(
        '@id("i") forbid (principal, action == Action::"net:read", resource) when { resource.port != 443 };'
    )
    project.run("prove")

    invariant.write_text(
        '@id("i") forbid (principal, action == Action::"net:read", resource) when { resource.scheme == "http" };'
    )
    assert "scheme: http" in project.run("prove", status=1).stdout

    old = project.processes.folder / "old"
    project.processes.run(["cp", "-r", project.folder, old])
    project.write({}, secure + 'permit (principal, action == Action::"net:read", resource == Host::"example.org");')
    assert "example.org" in project.run("diff", old / "toolgate.yaml", status=1).stdout


def test_suggest_drafts_hosts_and_registries(project):
    project.write({"mode": "log-only"}, "")
    gateway = project.serve()
    for number in range(6):
        ask(gateway, "net:read", "mirror.example.net", path=f"/package-{number}", registry=True)
        ask(gateway, "net:read", f"{'ab'[number % 2]}.example.com", path=f"/page-{number}")
        ask(gateway, "net:write", "git.example.com", body_bytes=number)
    ask(gateway, "net:write", "once.example.com")
    wait_for_decisions(project, 19)

    draft = project.processes.folder / "draft"
    project.run("suggest", "--out", draft)
    project.run("test", "--config", draft / "toolgate.yaml")
    drafted = project.serve("--config", draft / "toolgate.yaml", "--state", project.processes.folder / "second")

    assert ask(drafted, "net:read", "b.example.com", path="/new", query="q=1")["decision"]
    assert ask(drafted, "net:read", "files.example.net", registry=True)["decision"]
    assert ask(drafted, "net:write", "git.example.com", body_bytes=9000)["decision"]
    assert not ask(drafted, "net:read", "mirror.example.net")["decision"]
    assert not ask(drafted, "net:write", "once.example.com")["decision"]
