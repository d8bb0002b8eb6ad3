"""What a person does beside `toolgate run`: they learn of holds, answer them, and look at what happened."""

import json
import re

import pytest

from rig.confined import Workspace
from rig.gateway import BINARY
from rig.keyboard import on_terminal
from rig.processes import wait_for

ID = r"[0-9A-Z]{26}"
NO_WAIT = {"approvals": {"wait": "0s"}}


def status_of(url):
    return f"curl -s -o /dev/null -w '%{{http_code}} ' {url}"


def test_a_hold_shows_at_once_and_is_answered_without_an_id(workspace, hosts):
    command = [BINARY, "run", "--allow-writes", "--", "curl", "-s", "http://docs.example/page"]
    with on_terminal(workspace.processes, command, workspace.folder) as session:
        session.expect("net:read GET docs.example/page is held. To answer, run `toolgate approvals approve`")
        status = workspace.toolgate("status").stdout
        assert f"session    running in {workspace.folder}" in status
        assert re.search(rf"waiting    1: .*\n +{ID} local net:read GET docs.example/page\n", status)
        assert hosts.seen() == []

        # The second terminal need not be in the workspace.
        with on_terminal(workspace.processes, [BINARY, "approvals", "approve"], workspace.home) as second:
            second.expect("Approve this call? [y/run/workspace/N]")
            second.type("y\n")
            assert second.wait() == 0

        assert session.wait() == 0
        session.expect("hello toolgate: 1 call: 1 approved by a person")
    assert hosts.seen() == ["GET docs.example/page"]
    assert f"session    ended in {workspace.folder}" in workspace.toolgate("status").stdout


def test_an_approval_for_the_run_covers_that_host_until_the_session_ends(workspace, hosts):
    urls = ["http://docs.example/1", "http://docs.example/2", "-d x http://docs.example/3", "http://other.example/"]
    session = workspace.start("; ".join(f"curl -s {url}" for url in urls))
    session.expect("GET docs.example/1 is held")
    workspace.toolgate("approvals", "approve", "--for", "run")

    session.expect("POST docs.example/3 is held")
    refused = workspace.toolgate("approvals", "approve", "--for", "workspace", status=2)
    assert "a workspace remembers only `net:read`" in refused.stderr
    workspace.toolgate("approvals", "reject", "--reason", "Not today.")
    session.expect(rf"approval_rejected, call {ID}.* Their reason: Not today\.")
    session.expect("GET other.example/ is held")
    workspace.toolgate("approvals", "reject")

    session.expect("4 calls: 2 refused, 2 approved by a person")
    session.popen.wait()
    assert hosts.seen() == ["GET docs.example/1", "GET docs.example/2"]
    assert "no approval stands" in workspace.toolgate("approvals", "standing").stdout
    workspace.start("curl -s http://docs.example/1").expect("GET docs.example/1 is held")


def test_parallel_requests_to_a_host_make_one_notice_and_take_one_answer(workspace, hosts):
    session = workspace.start("for i in 1 2 3; do curl -s http://docs.example/$i & done; wait")
    session.expect("is held")
    wait_for(lambda: "waiting    3" in workspace.toolgate("status").stdout, "three holds")

    assert "3 calls wait" in workspace.toolgate("approvals", "approve", status=2).stderr
    workspace.toolgate("approvals", "approve", "--for", "run")

    session.expect("3 calls: 3 approved by a person")
    assert session.output().count("is held") == 1
    assert sorted(hosts.seen()) == [f"GET docs.example/{number}" for number in "123"]


def test_requests_to_two_hosts_are_not_answered_together(workspace, hosts):
    session = workspace.start("curl -s http://docs.example/ & curl -s http://other.example/; wait")
    session.expect("(?s)is held.*is held")

    assert "2 calls wait" in workspace.toolgate("approvals", "approve", "--for", "run", status=2).stderr
    assert hosts.seen() == []


def test_an_approval_for_the_workspace_lasts_there_until_it_is_forgotten(workspace, hosts, tmp_path):
    # With one store for both workspaces, only the approval's own terms keep them apart.
    workspace.configure({"state": tmp_path / "state", "approvals": {"wait": "1m"}} | hosts.network())
    first = workspace.start("curl -s https://docs.example/1")
    first.expect("is held")
    workspace.toolgate("approvals", "approve", "--for", "workspace")
    first.expect("hello")
    first.popen.wait()
    config = workspace.home / ".config/toolgate/toolgate.yaml"
    config.write_text(config.read_text().replace('"1m"', '"0s"'))

    urls = ["https://docs.example/2", "-d x https://docs.example/3", "https://other.example/"]
    assert workspace.sh("; ".join(map(status_of, urls))).stdout == "200 403 403 "
    assert Workspace(workspace.processes, "another").sh(status_of(urls[0])).stdout == "403 "

    standing = workspace.toolgate("approvals", "standing").stdout
    assert re.search(rf'workspace {workspace.folder} .* net:read +Host::"docs.example"', standing)
    workspace.toolgate("approvals", "forget", "docs.example")
    assert workspace.sh(status_of(urls[0])).stdout == "403 "
    assert hosts.seen() == ["GET docs.example/1", "GET docs.example/2"]


def test_the_log_follows_a_session_and_the_next_one(workspace, hosts):
    session = workspace.start("curl -s http://docs.example/1")
    session.expect("is held")
    log = workspace.processes.start([BINARY, "log", "--follow"], cwd=workspace.folder)
    call = log.expect(rf"({ID}) hold  local net:read GET docs.example/1 \(approval_required")[1]

    workspace.toolgate("approvals", "approve", "--for", "workspace")
    log.expect(rf"{call} allow local net:read GET docs.example/1 \(with approval")
    session.popen.wait()
    workspace.sh("curl -s http://docs.example/2")
    log.expect("allow local net:read GET docs.example/2")

    logged = [json.loads(line) for line in workspace.toolgate("log", "--format", "json").stdout.splitlines()]
    assert [(it["decision"], it["subject"]) for it in logged] == [("allow", f"GET docs.example/{n}") for n in "12"]
    assert len(hosts.seen()) == 2


@pytest.mark.parametrize(("options", "request_line"), [("", "GET"), ("-d x", "POST")])
def test_the_closing_lines_lead_to_a_permit_that_works(workspace, hosts, options, request_line):
    config = workspace.configure(NO_WAIT)
    fetch = f"curl -s {options} http://docs.example/page"

    ended = workspace.sh(f"{fetch}; {fetch}")

    assert "2 calls: 2 held and not approved" in ended.stderr
    [call] = re.findall(rf"({ID}) hold  local net:\w+ {request_line} docs.example/page .*, 2 times", ended.stderr)
    assert f"call {call}]" in ended.stdout
    explained = workspace.toolgate("explain", "last").stdout
    assert explained.startswith(f"call {call} ") and "is unknown" not in explained
    (config.parent / "policies/more.cedar").write_text(explained.split("add this to a policy file:")[1])

    again = workspace.sh(fetch)
    assert (again.stdout, again.stderr) == ("hello\n", "")
    assert workspace.sh(status_of(f"{options} http://other.example/page")).stdout == "403 "
    assert hosts.seen() == [f"{request_line} docs.example/page"]


def test_the_advice_for_the_built_in_rules_can_be_followed(workspace, hosts):
    session = workspace.start("curl -s http://docs.example/page")
    session.expect("is held")
    session.stop()
    assert "1 call: 1 held and not approved" in session.output()
    explained = workspace.toolgate("explain", "last").stdout

    [command] = re.findall(r"`toolgate (init [^`]+)`", explained)
    workspace.processes.run(["sh", "-c", f"{BINARY} {command}"], cwd=workspace.folder)
    workspace.write("~/.config/toolgate/policies/mine.cedar", explained.split("add this to a policy file:")[1])

    assert workspace.sh("curl -s http://docs.example/page").stdout == "hello\n"
    assert hosts.seen() == ["GET docs.example/page"]
