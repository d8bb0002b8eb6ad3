"""`toolgate run`: each request through the egress proxy is a call, and ordinary programs work through it."""

import hashlib
import json
import re
import shutil
from pathlib import Path

from rig.hosts import permit, requests_in
from rig.processes import wait_for

NO_WAIT = {"approvals": {"wait": "0s"}}
# It has the form of a GitHub token, and is none.
TOKEN = "ghp_" + hashlib.sha256(b"not a token").hexdigest()[:36]
NODE = Path(shutil.which("node") or "node").resolve()
SHOW_NODE = f"""@id("node") permit (principal, action in [Action::"harness/read", Action::"harness/list"],
    resource in Path::"{NODE.parents[1]}");"""


def test_a_request_is_a_call_and_a_refusal_says_why(workspace, hosts):
    forbid = '@id("no-admin") @reason("Stay out of the admin pages.") forbid (principal, action == Action::"net:read", '
    forbid += 'resource) when { context.input.path like "/admin*" };'
    workspace.configure(hosts.network() | NO_WAIT, permit("read", "docs.example") + forbid)

    ran = workspace.sh("""
        curl -sS https://docs.example/page?a=1 http://docs.example/plain
        curl -sS -i --suppress-connect-headers https://docs.example/admin
        curl -sS -d text https://docs.example/page
        curl -sS -L https://docs.example/redirect/other.example
    """)

    assert hosts.seen() == [
        "GET docs.example/page?a=1",
        "GET docs.example/plain",
        "GET docs.example/redirect/other.example",
    ]
    journal = workspace.journal()
    assert requests_in(journal) == [
        "net:read GET docs.example/page: permitted ok",
        "net:read GET docs.example/plain: permitted ok",
        "net:read GET docs.example/admin: forbidden",
        "net:write POST docs.example/page: held approval_closed",
        "net:read GET docs.example/redirect/other.example: permitted ok",
        "net:read GET other.example/moved: held approval_closed",
    ]
    refused = next(record for record in journal if record.get("event") == "denied")
    assert ran.stdout.startswith("hello\nhello\nHTTP/1.1 403 Forbidden")
    assert re.search(rf"^toolgate refused .*{refused['call']}.*Stay out of the admin pages", ran.stdout, re.M)
    assert next(record for record in journal if record.get("event") == "executed")["result_bytes"] == 6


def test_programs_use_the_proxy_and_trust_it_with_no_setup(workspace, hosts):
    workspace.configure(hosts.network(), permit("read", "docs.example") + SHOW_NODE)

    ran = workspace.sh(f"""set -e
        /usr/bin/python3 -c 'import urllib.request as r; r.urlopen("https://docs.example/python")'
        {NODE} -e 'fetch("https://docs.example/fetch").then(() => require("https").get("https://docs.example/node").end())
            .then(request => request.on("response", answer => answer.resume()))'
        env -i curl -fsS -x "$HTTPS_PROXY" https://docs.example/system-bundle
        {NODE} -e 'require("http").createServer((_, answer) => answer.end("own", process.exit)).listen(3000)' &
        curl -fs --retry 60 --retry-delay 1 --retry-connrefused http://localhost:3000/
    """)

    assert hosts.seen() == [f"GET docs.example/{path}" for path in ["python", "fetch", "node", "system-bundle"]]
    assert ran.stdout == "hello\nown"
    assert "Warning" not in ran.stderr


def test_a_program_that_ignores_the_proxy_has_no_network(workspace, hosts):
    workspace.configure(hosts.network(), permit("read", "docs.example"))
    assert workspace.sh("curl -s --noproxy '*' https://docs.example/", status=None).returncode == 7
    assert hosts.seen() == []


def test_bodies_stream_in_both_directions(workspace, hosts):
    workspace.configure(hosts.network(), permit("read write", "docs.example"))
    text = "".join(f"line {number}\n" for number in range(300_000))
    workspace.write("large.txt", text)

    # The host sends its second event only once the first has been read.
    ran = workspace.sh("""
        curl -sSN https://docs.example/events | { read first; curl -sS https://docs.example/release; echo $first; cat; }
        curl -sS https://docs.example/bytes/20000000 | wc -c
        curl -sS -T large.txt https://docs.example/sized
        curl -sS -T - https://docs.example/chunked <large.txt
        curl -sI https://docs.example/bytes/123 | grep -i -o 'content-length: 123'
        curl -s -o /dev/null https://docs.example/broken || echo broke off
    """)

    assert ran.stdout.lower() == "first\nsecond\n20000000\nhello\nhello\ncontent-length: 123\nbroke off\n"
    assert [it.body == text.encode() for it in hosts.received if it.method == "PUT"] == [True, True]
    assert requests_in(workspace.journal())[-1] == "net:read GET docs.example/broken: permitted upstream_failed"


def test_many_requests_at_once_are_all_answered_and_recorded(workspace, hosts):
    workspace.configure(hosts.network(), permit("read", "docs.example"))
    ran = workspace.sh("curl -sS --parallel --parallel-immediate --parallel-max 40 'https://docs.example/[1-200]'")
    assert ran.stdout == "hello\n" * 200
    assert sorted(requests_in(workspace.journal())) == sorted(
        f"net:read GET docs.example/{number}: permitted ok" for number in range(1, 201)
    )


def test_a_secret_does_not_leave(workspace, hosts):
    workspace.configure(hosts.network(), permit("read write", "docs.example"))
    workspace.write("late.txt", "filler\n" * 400_000 + f"{TOKEN}\n")

    ran = workspace.sh(f"""
        curl -sS https://docs.example/?q={TOKEN}
        curl -sS -H 'X-Note: {TOKEN}' https://docs.example/
        curl -sS -u me:{TOKEN} https://docs.example/
        curl -sS -d {TOKEN} https://docs.example/
        echo {TOKEN} | gzip | curl -sS -H 'Content-Encoding: gzip' --data-binary @- https://docs.example/
        curl -sS -T late.txt https://docs.example/late
    """)

    assert hosts.seen() == []
    assert ran.stdout.count("[secret_found, call ") == 6
    assert TOKEN not in str(workspace.journal())


def test_requests_count_against_the_budget(workspace, hosts):
    budget = {"other_agents": {"names_runs": True, "budget": {"calls": 2}}}
    workspace.configure(hosts.network() | budget, permit("read", "docs.example"))
    ran = workspace.sh("curl -sS 'https://docs.example/[1-3]'")
    assert hosts.seen() == ["GET docs.example/1", "GET docs.example/2"]
    assert "budget_exhausted" in ran.stdout


def test_a_held_request_waits_for_a_person(workspace, hosts):
    workspace.configure(hosts.network())
    session = workspace.start("curl -sS -d one https://other.example/; curl -sS -d two https://other.example/")

    first = workspace.held()
    assert hosts.seen() == []
    workspace.toolgate("approvals", "approve", first["id"])
    session.expect("hello")
    workspace.toolgate("approvals", "reject", workspace.held()["id"])

    session.expect("toolgate refused this request")
    assert session.popen.wait() == 0
    assert [it.body for it in hosts.received] == [b"one"]


def test_a_stop_ends_a_download_that_is_under_way(workspace, hosts):
    workspace.configure(hosts.network(), permit("read", "docs.example"))
    session = workspace.start("curl -sSN https://docs.example/events; curl -sS https://docs.example/")
    session.expect("first")
    workspace.toolgate("stop")
    session.expect(r"(?s)curl: \(\d+\).*\[stopped, call ")
    assert hosts.seen() == ["GET docs.example/events"]


def test_without_the_write_switch_only_reads_go_out(workspace, hosts):
    workspace.configure(hosts.network(), permit("read write", "code.example"))
    post = "curl -sS -H 'Content-Type: application/json' https://code.example/graphql -d"

    workspace.sh(
        f"""
        {post} '{{"query": "{{ viewer {{ login }} }}"}}'
        {post} '{{"query": "mutation {{ addStar {{ id }} }}"}}'
        curl -sS -H 'X-HTTP-Method-Override: DELETE' https://code.example/repository
        """,
        options=(),
    )

    assert [it.body for it in hosts.received] == [b'{"query": "{ viewer { login } }"}']
    assert requests_in(workspace.journal()) == [
        "net:read POST code.example/graphql: permitted ok",
        "net:write POST code.example/graphql: writes_off",
        "net:write GET code.example/repository: writes_off",
    ]


def test_a_websocket_is_one_write_and_its_messages_hold_no_credential(workspace, hosts):
    credentials = {"CODE_TOKEN": {"value": "the-real-value", "hosts": ["code.example"]}}
    workspace.configure(
        hosts.network(credentials=credentials), permit("write", "code.example", "docs.example") + SHOW_NODE
    )
    workspace.write(
        "socket.js",
        """const headers = process.argv[3] ? { Authorization: `Bearer ${process.argv[3]}` } : {};
        const socket = new WebSocket(process.argv[2], { headers });
        socket.onopen = () => socket.send("ping");
        socket.onmessage = (message) => console.log(message.data);""",
    )

    ran = workspace.sh(
        f"{NODE} socket.js ws://docs.example/socket; {NODE} socket.js wss://code.example/socket $CODE_TOKEN"
    )

    assert ran.stdout == "ping \nping Bearer **************\n"
    assert hosts.received[1].headers["authorization"] == "Bearer the-real-value"
    assert [line.split(": ")[0] for line in requests_in(workspace.journal())] == [
        "net:write GET docs.example/socket",
        "net:write GET code.example/socket",
    ]


def test_a_tunnel_shows_the_hosts_own_certificate(workspace, hosts):
    settings = hosts.network(tunnel=["pinned.example", "other.example"]) | NO_WAIT
    workspace.configure(settings, permit("tunnel", "pinned.example", "docs.example"))
    workspace.write("own-ca.crt", hosts.certificates.ca.read_text())

    ran = workspace.sh("""
        curl -sS --cacert own-ca.crt --capath /none https://pinned.example/pinned
        curl -sS https://pinned.example/by-bundle
        curl -sS https://other.example/ 2>&1 | grep -o 403
        echo SSH-2.0-client | curl -s -p -x "$HTTPS_PROXY" telnet://docs.example:80; true
    """)

    assert ran.stdout == "hello\nhello\n403\n"
    assert hosts.seen() == ["GET pinned.example/pinned", "GET pinned.example/by-bundle"]
    assert requests_in(workspace.journal()) == [
        *["net:tunnel CONNECT pinned.example: permitted ok"] * 2,
        "net:tunnel CONNECT other.example: held approval_closed",
        "net:tunnel CONNECT docs.example: forbidden",
    ]


def test_log_only_refuses_nothing_and_records_each_host(workspace, hosts):
    workspace.configure(hosts.network())
    ran = workspace.sh("curl -sS -d x https://other.example/ http://intranet.example/", options=["--log-only"])
    assert ran.stdout == "hello\nhello\n"
    executed = [record for record in workspace.journal() if record.get("event") == "executed"]
    assert [record["resources"] for record in executed] == [['Host::"other.example"'], ['Host::"intranet.example"']]
    assert not any(record["enforced"] for record in executed)


def test_a_central_gateway_judges_and_records_each_request(workspace, hosts, project):
    key = {"TOOLGATE_KEY": "a-dummy-key-for-one-test"}
    agents = {"coder": {"key": "${TOOLGATE_KEY}", "names_runs": True}}
    files = """@id("files") permit (principal, action in [Action::"harness/read", Action::"harness/list"], resource)
        when { resource in [Path::".", Path::"/usr", Path::"/bin", Path::"/lib", Path::"/lib64", Path::"/etc"] };"""
    writes = permit("write", "docs.example", when="context.approved")
    config = {"allow_writes": True, "agents": agents, "servers": {"harness": {"builtin": True}}}
    project.write(config | {"approvals": {"wait": "1m"}}, files + permit("read", "docs.example") + writes)
    central = project.serve(env=key)
    # The user's own policies have no say.
    workspace.configure(hosts.network(), permit("read", "other.example"))

    session = workspace.start(
        f"""curl -sS https://docs.example/ https://other.example/ -: -sS -H 'X-Note: {TOKEN}' https://docs.example/
        curl -sS -d text https://docs.example/held
        until [ -e gone ]; do sleep 0.1; done; curl -sS https://docs.example/late""",
        options=["--url", central.url, "--log-only"],
        env=key,
    )
    held = wait_for(
        lambda: json.loads(project.run("approvals", "list", "--format", "json", env=key).stdout)["approvals"], "a hold"
    )
    project.run("approvals", "approve", held[0]["id"], env=key)
    expected = [
        "net:read GET docs.example/: permitted ok",
        "net:read GET other.example/: no_permit",
        "net:read GET docs.example/: secret_found",
        "net:write POST docs.example/held: held approved permitted ok",
    ]
    wait_for(lambda: requests_in(project.journal()) == expected, "the outcomes to be recorded")
    central.process.stop()
    workspace.write("gone", "")

    session.expect("gave no decision")
    assert hosts.seen() == ["GET docs.example/", "POST docs.example/held"]
