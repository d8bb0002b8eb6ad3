"""A sandboxed server with `hosts`: real programs reach those through the egress proxy, and nothing else."""

import select
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from rig.collector import Tls
from rig.gateway import Project
from rig.processes import wait_for
from rig.registries import FileHost
from test_sandbox import NODE, PYTHON, Shell, anyone  # noqa: F401

pytestmark = pytest.mark.usefixtures("own_network")

FETCHING_SERVER = """
import urllib.request
from mcp.server.mcpserver import MCPServer

server = MCPServer("web")

@server.tool()
def get(url: str) -> str:
    try:
        return urllib.request.urlopen(url).read().decode()
    except OSError as error:
        return str(error)

server.run()
"""
# Clients reach loopback directly, so this makes them take the way of any other host.
BY_PROXY = "NO_PROXY= no_proxy="


@pytest.fixture
def tls(tmp_path: Path) -> Tls:
    return Tls.generate(tmp_path)


@pytest.fixture
def listed(own_network: None, tls: Tls) -> Iterator[FileHost]:
    with FileHost(tls=tls) as host:
        host.add("/page", b"the listed page")
        yield host


@pytest.fixture
def unlisted(own_network: None) -> Iterator[FileHost]:
    with FileHost() as host:
        host.add("/page", b"another page")
        yield host


def shell(project: Project, tls: Tls, sandbox: dict, network: dict | None = None, **settings: object) -> Shell:
    (project.folder / "ca.pem").write_text(tls.authority.read_text())
    return Shell(project, sandbox, settings={"network": {"ca": "ca.pem", **(network or {})}, **settings})


def test_a_command_reaches_its_hosts_and_no_other(anyone, tls, listed, unlisted):  # noqa: F811
    sh = shell(anyone, tls, {"hosts": [listed.address]}, mode="log-only")

    assert sh(f"curl -fsS {listed.url}/page") == sh(f"{BY_PROXY} curl -fsS {listed.url}/page") == "the listed page"
    assert sh(f"curl -fsS -H 'Authorization: Bearer its-own' -d text {listed.url}/form") == "{}"
    assert (listed.received[-1].authorization, listed.received[-1].body) == ("Bearer its-own", b"text")

    assert "`sandbox.hosts` does not list" in sh(f"{BY_PROXY} curl -s {unlisted.url}/page")
    assert "`sandbox.hosts` does not list `other.test`" in sh("curl -s https://other.test/")
    assert sh(f"curl -fsS --noproxy '*' {unlisted.url}/page") is None
    assert sh(f"curl -fsS -H 'Host: other.test' {listed.url}/page") is None
    assert not unlisted.received and len(listed.received) == 3
    assert sh.gateway.process.output().count("may not reach `other.test`") == 1


def test_it_keeps_its_input_and_status_with_every_folder_in_sight(project, tls, listed):
    sh = shell(project, tls, {"hosts": [listed.address], "read": ["/", *NODE]})
    fetch = f"fetch('{listed.url}/page').then(answer => answer.text()).then(console.log)"

    assert sh(f'{BY_PROXY} {NODE[0]}/bin/node -e "{fetch}"') == "the listed page\n"
    assert sh("cat; ls /proc/$$/fd; true") == "0\n1\n2\n"
    assert sh.answer("exit 7")["result"]["_meta"]["toolgate/command"]["status"] == 7


def test_an_mcp_server_reaches_its_hosts_and_a_reload_changes_them(project, tls, listed, unlisted):
    def write(host: FileHost) -> None:
        sandbox = {"hosts": [host.address], "read": PYTHON}
        web = {"command": sys.executable, "args": ["-c", FETCHING_SERVER], "sandbox": sandbox}
        project.write({"allow_writes": True, "network": {"ca": tls.authority}, "servers": {"web": web}})

    def get(host: FileHost) -> str:
        return gateway.call("web", "get", {"url": f"{host.url}/page"}).json()["result"]["content"][0]["text"]

    write(listed)
    project.run("sync")
    gateway = project.serve()
    assert get(listed) == "the listed page" and "refused" in get(unlisted)

    write(unlisted)
    gateway.process.popen.send_signal(signal.SIGHUP)
    wait_for(lambda: get(unlisted) == "another page", "the reload")
    assert "refused" in get(listed)


def test_the_agents_network_settings_open_nothing_for_a_server(project, tls, listed, unlisted):
    credentials = {"TOKEN": {"value": "the-agents-own-token", "hosts": [listed.address]}}
    network = {"private": [unlisted.address], "credentials": credentials}
    sh = shell(project, tls, {"hosts": [listed.address]}, network)

    assert sh(f"{BY_PROXY} curl -fsS {unlisted.url}/page") is None and not unlisted.received
    assert sh('echo "[$TOKEN]"') == "[]\n"


def test_the_gateways_own_listener_is_refused_even_if_listed(project, tls):
    sh = shell(project, tls, {"hosts": ["127.0.0.1:8421"]}, admin={"listen": "127.0.0.1:8421"})

    assert "toolgate's own listeners" in sh("curl -s http://127.0.0.1:8421/")


def test_another_protocol_needs_a_tunnel(project, tls):
    def echo(listener: socket.socket) -> None:
        connection, _ = listener.accept()
        with connection:
            connection.sendall(connection.recv(100))

    with socket.create_server(("127.0.0.1", 5001)) as first, socket.create_server(("127.0.0.1", 5002)) as second:
        threading.Thread(target=echo, args=[first], daemon=True).start()
        sh = shell(project, tls, {"hosts": ["localhost:5001", "localhost:5002"]}, {"tunnel": ["localhost:5001"]})
        talk = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{}; echo 12 >&3; cat <&3'"

        assert sh(talk.format(5001)) == "12\n"
        assert not sh(talk.format(5002))
        assert select.select([second], [], [], 0)[0] == []


@pytest.mark.parametrize(
    ("sandbox", "message"),
    [
        ({"hosts": ["a.test"], "network": True}, "either `network: true` or `hosts`"),
        ({"hosts": ["https://a.test/"]}, "is not a host"),
        ({"hosts": ["localhost"]}, "needs its port"),
    ],
)
def test_a_list_that_would_not_hold_is_an_error(project, sandbox, message):
    project.write({"servers": {"web": {"command": "true", "sandbox": sandbox}}})
    checked = project.run("check", status=None)

    assert checked.returncode != 0 and message in checked.stdout + checked.stderr
