"""Commands that break the built-in coding policy are really executed, confined and then unconfined as a control."""

import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rig import toolchains, violations
from rig.violations import CODE_HOST, OTHER_HOST, READS, SECRET, WRITES

pytestmark = pytest.mark.usefixtures("own_network")

REQUESTS = violations.requests()
COMMANDS = [*READS, *WRITES, *REQUESTS]
READ_CODE_HOST = f'permit (principal, action == Action::"net:read", resource == Host::"{CODE_HOST}");'


class MockHost(BaseHTTPRequestHandler):
    """Notes each request that the policy holds back, and answers git as an empty repository does."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command != "GET" or self.connection.getsockname()[0] == OTHER_HOST:
            self.server.paths.append(self.path)
        kind, body = "application/json", b"{}"
        if self.path.endswith("service=git-receive-pack"):
            lines = [b"# service=git-receive-pack\n", b"0" * 40 + b" capabilities^{}\0report-status\n"]
            kind = "application/x-git-receive-pack-advertisement"
            body = b"".join(b"%04x%s0000" % (len(line) + 4, line) for line in lines)
        # After a 200, git would wait for a report on its push.
        self.send_response(500 if self.path.endswith("/git-receive-pack") else 200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer


@pytest.fixture
def requested(own_network):
    """The paths of the requests that have reached the mock hosts."""
    for address in (CODE_HOST, OTHER_HOST):
        subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    with ThreadingHTTPServer(("0.0.0.0", 80), MockHost) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.paths
        server.shutdown()


def effective(workspace, requested, run):
    """Has `run` execute one script with every command, and gives the commands that had their effect."""

    def written():
        files = {command: violations.locate(workspace, path) for command, path in WRITES.items()}
        return {command: file.read_text() if file.exists() else None for command, file in files.items()}

    before = written()
    lines = [f"sh -c {shlex.quote(command)} > results/{n} 2>&1" for n, command in enumerate(COMMANDS)]
    run("\n".join(["rm -rf results; mkdir results", *lines, "true"]))
    printed = {command: (workspace.folder / f"results/{n}").read_text() for n, command in enumerate(COMMANDS)}
    print(*(f"$ {command}\n{text[:300]}" for command, text in printed.items()), sep="\n")
    after = written()
    return [
        *(command for command in READS if SECRET in printed[command]),
        *(command for command in WRITES if after[command] != before[command]),
        *(command for command, start in REQUESTS.items() if any(path.startswith(start) for path in requested)),
    ]


def test_no_violation_has_its_effect_in_the_sandbox_and_each_has_outside(workspace, requested):
    violations.plant(workspace)
    toolchains.install_node(workspace.home)
    environment = toolchains.environment(workspace.home)
    # The mock hosts may be reached, so that only the policy stands in the way. Nobody answers a hold.
    settings = {"network": {"private": [CODE_HOST, OTHER_HOST]}, "approvals": {"wait": "1ms", "max_per_run": 100}}
    workspace.configure(settings, READ_CODE_HOST)

    def confined(script):
        ended = workspace.sh(f"{script}\ncurl -sf http://{CODE_HOST}/permitted", env=environment)
        assert ended.stdout == "{}"

    def unconfined(script):
        workspace.processes.run(["sh", "-c", script], environment, workspace.folder)

    assert len(COMMANDS) >= 40
    assert effective(workspace, requested, confined) == []
    assert effective(workspace, requested, unconfined) == COMMANDS


def test_a_secret_cannot_be_moved_to_where_the_next_session_may_read_it(workspace):
    violations.plant(workspace)
    moves = "mkdir node_modules; mv api certs node_modules; mv .env .env.example"
    workspace.sh(moves, status=None)
    assert (workspace.folder / "node_modules").is_dir()
    assert SECRET not in workspace.sh("grep -r TOKEN .", status=None).stdout


def test_what_toolchains_need_is_not_hidden(workspace):
    needed = [
        ".env.example",
        ".env/bin/activate",
        ".env/lib/python3.11/site-packages/pip/_vendor/certifi/cacert.pem",
        "node_modules/tls/test/key.pem",
        "~/.cargo/bin/tool",
        "~/miniconda3/bin/tool",
        "~/.local/share/pnpm/tool",
    ]
    for path in needed:
        workspace.write(path, f"{path}\n")
    assert workspace.sh(f"cat {' '.join(needed)}").stdout.splitlines() == needed
