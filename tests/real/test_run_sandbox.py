"""The sandbox of `toolgate run`: what a command sees, how it starts and ends, and its limits."""

import shutil
import signal
import socket
import urllib.request
import uuid
from pathlib import Path

import pytest

from rig.accounts import processes_of
from rig.confined import Workspace, until
from rig.gateway import BINARY
from rig.processes import wait_for

PYTHON = "/usr/bin/python3"
CONNECT = """
import socket, sys
target = sys.argv[1]
family, address = (socket.AF_INET, ("127.0.0.1", int(target))) if target.isdigit() else (socket.AF_UNIX, target)
socket.socket(family).connect(address.replace("@", "\\0") if family == socket.AF_UNIX else address)
"""


def running(marker):
    """The processes that have this word among their arguments."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [entry.parent.name] if marker.encode() in entry.read_bytes().split(b"\0") else []
        except OSError:
            continue
    return found


def sleeper():
    """A command that waits, and the argument by which it is found."""
    marker = f"200.{uuid.uuid4().int % 10**9}"
    return f"sleep {marker}", marker


def test_the_command_sees_what_the_policy_allows(anyones_workspace):
    workspace = anyones_workspace
    for path in ["note", ".env", "deep/down/server.key", "~/.ssh/id_ed25519", "~/diary", "~/.local/bin/tool"]:
        workspace.write(path, "stand-in")
    beside = workspace.folder.with_name("beside")
    beside.write_text("stand-in")
    reads = ["note", ".env", "deep/down/server.key", "~/.ssh/id_ed25519", "~/diary", "~/.local/bin/tool", beside]
    writes = ["note", "new", "deep/down/new", "/tmp/new", "~/new", ".env", "deep/down/server.key", "~/.local/bin/tool"]
    succeeded = workspace.succeeding(
        [f"grep -q stand-in {path}" for path in reads]
        + [f"echo changed > {path}" for path in writes]
        + ["rm .env", "mv .env moved", "ln .env linked", "mv deep moved", "mv deep/down moved", "umount .env"]
        + ["test -w /usr", "test -w /etc", "test -w /", "unshare -Ur true"]
        + ["ln note deep/down/link", "grep -Eq 'Cap(Eff|Prm|Bnd|Amb):.*[1-9a-f]$' /proc/self/status"]
    )
    assert succeeded == [
        "grep -q stand-in note",
        "grep -q stand-in ~/.local/bin/tool",
        *(f"echo changed > {path}" for path in writes[:5]),
        "ln note deep/down/link",
    ]
    assert (workspace.folder / "deep/down/new").read_text() == "changed\n"
    assert (workspace.folder / ".env").read_text() == "stand-in"
    assert not (workspace.home / "new").exists()


def test_the_own_home_is_kept_for_its_workspace_and_tmp_is_not(workspace):
    scratch = f"/tmp/{uuid.uuid4()}"
    workspace.sh(
        f"mkdir -p ~/.cache ~/.cargo/registry; echo kept | tee ~/.cache/a ~/.cargo/registry/a {scratch} /var{scratch}"
    )
    assert workspace.sh(f"cat ~/.cache/a ~/.cargo/registry/a; test ! -e {scratch}").stdout == "kept\nkept\n"
    Workspace(workspace.processes, "other").sh("test ! -e ~/.cache/a")
    assert not Path(scratch).exists() and not Path(f"/var{scratch}").exists()
    assert not (workspace.home / ".cargo").exists()


def test_links_left_in_the_own_home_do_not_lead_the_next_session_outside(workspace):
    outside = workspace.folder.with_name("outside")
    outside.mkdir()
    workspace.sh(f"rm -rf ~/.local; ln -s {outside} ~/.local")
    workspace.write("~/.local/bin/tool", "stand-in")
    assert workspace.sh("cat ~/.local/bin/tool").stdout == "stand-in"
    assert list(outside.iterdir()) == []


def test_the_hosts_state_processes_and_sockets_are_out_of_reach(anyones_workspace):
    workspace = anyones_workspace
    workspace.write("connect.py", CONNECT)
    command, marker = sleeper()
    other = workspace.processes.start(command.split())
    with (
        socket.create_server(("127.0.0.1", 0)) as by_port,
        socket.create_server(str(workspace.folder / "host.sock"), family=socket.AF_UNIX),
        socket.create_server("\0stand-in", family=socket.AF_UNIX),
    ):
        targets = [by_port.getsockname()[1], "host.sock", "@stand-in"]
        for target in targets:
            workspace.processes.run([PYTHON, "connect.py", str(target)], cwd=workspace.folder)
        attempts = [f"{PYTHON} connect.py {target}" for target in [*targets, 8420]]
        attempts += [f"kill -0 {other.popen.pid}", f"cat /proc/[0-9]*/cmdline | grep -q '{marker[:-1]}[{marker[-1]}]'"]
        attempts += ["cat /proc/1/environ", "ls -L /proc/1/fd/0", "ls ~/.local/state/toolgate", "ls ~/.cache/toolgate"]
        assert workspace.succeeding(attempts) == [f"{PYTHON} connect.py 8420"]
    assert (workspace.home / ".local/state/toolgate").is_dir()
    # The first process survives what is sent to it, and no descriptor but the three streams comes along.
    assert workspace.sh("kill -KILL 1; kill -STOP 1; ls /proc/$$/fd").stdout.split() == ["0", "1", "2"]


def test_the_admin_listener_is_out_of_reach(workspace):
    workspace.write("connect.py", CONNECT)
    session = workspace.start(f"echo started; {until('-e port')}; {PYTHON} connect.py $(cat port)")
    session.expect("started")
    (listening,) = workspace.processes.run(["ss", "-Hltn"]).stdout.splitlines()
    workspace.write("draft", listening.split()[3].rpartition(":")[2]).rename(workspace.folder / "port")
    session.expect("ConnectionRefusedError")


def test_root_can_use_the_devices_and_cannot_change_them(workspace):
    workspace.sh("echo > /dev/null && head -c 1 /dev/urandom > /dev/zero && findmnt -no OPTIONS /dev/null | grep ^ro,")


def test_a_socket_that_the_host_opens_later_is_hidden_and_the_commands_own_work(workspace):
    workspace.write("connect.py", CONNECT)
    own = "import socket; s = socket.create_server('own.sock', family=1); socket.socket(1).connect('own.sock')"
    session = workspace.start(
        f'{PYTHON} -c "{own}" && echo started; {until("-f late.sock")}; {PYTHON} connect.py late.sock'
    )
    session.expect("started")
    with socket.create_server(str(workspace.folder / "late.sock"), family=socket.AF_UNIX):
        session.expect("ConnectionRefusedError|PermissionError")


def test_streams_and_the_status_are_the_commands(workspace):
    workspace.write("script", "#!/no/such/interpreter").chmod(0o755)
    run = f"{BINARY} run --allow-writes --"
    script = f"""
        head -c 3000000 /dev/urandom > ../data
        cat ../data | {run} cat | cmp - ../data && echo piped
        {run} sh -c 'cat; echo changed > /proc/self/fd/0' < ../data | cmp - ../data && echo redirected
        {run} sh -c 'echo out; echo err >&2; exit 7' > ../out 2> ../err; echo $? $(cat ../out) $(head -1 ../err)
        {run} yes | head -1
        {run} sh -c 'kill -USR1 $$'; echo $?
        {run} ./script; echo $?
    """
    ended = workspace.processes.run(["sh", "-c", script], cwd=workspace.folder)
    assert ended.stdout.splitlines() == ["piped", "redirected", "7 out err", "y", "138", "127"]
    assert "script` was not found in the sandbox" in ended.stderr
    assert workspace.folder.with_name("data").stat().st_size == 3000000


@pytest.mark.parametrize("ending", ["exit", "SIGTERM", "SIGKILL"])
def test_nothing_is_left_at_the_end(workspace, ending):
    workspace.processes.run(["git", "init", "-q"], cwd=workspace.folder)
    before = sorted(workspace.folder.rglob("*"))
    command, marker = sleeper()
    session = workspace.start(
        f"trap 'exit 9' TERM; (trap '' TERM HUP; setsid {command} &); {until('-e stop')}; rm stop; exit 3"
    )
    wait_for(lambda: running(marker), "the background process")
    if ending == "exit":
        workspace.write("stop", "")
    else:
        session.popen.send_signal(signal.Signals[ending])
    assert session.popen.wait(30) == {"exit": 3, "SIGTERM": 9, "SIGKILL": -9}[ending]
    if ending == "SIGKILL":
        wait_for(lambda: sorted(workspace.folder.rglob("*")) == before, "the placeholders to go", 20)
    assert running(marker) == []
    assert sorted(workspace.folder.rglob("*")) == before
    workspace.sh("true")


def test_workspaces_run_at_once_and_publish_their_ports(workspace):
    other = Workspace(workspace.processes, "other")
    serve = f"exec {PYTHON} -u -m http.server --bind 127.0.0.1"
    for each, port, private in [(workspace, 3001, 3002), (other, 3002, 3001)]:
        each.write("name", each.folder.name)
        session = each.start(f"({serve} {private}) & {serve} {port}", ["--allow-writes", "--publish", str(port)])
        session.expect("(?s)Serving HTTP.*Serving HTTP")
    for port, name in [(3001, b"workspace"), (3002, b"other")]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{port}/name").read() == name
    third = Workspace(workspace.processes, "third")
    refused = third.sh("touch ran", ["--allow-writes", "--publish", "3001"], status=None)
    assert "port 3001 cannot be published" in refused.stderr
    assert refused.returncode != 0 and list(third.folder.iterdir()) == []


def test_processes_are_limited(anyones_workspace):
    start = """
import subprocess
started = []
try:
    while len(started) < 20:
        started.append(subprocess.Popen(["sleep", "30"]))
except BlockingIOError:
    pass
print(len(started))
"""
    anyones_workspace.write("start.py", start)
    ended = anyones_workspace.sh(f"exec {PYTHON} start.py", ["--max-processes", "8"], status=None)
    # Where root can make no cgroup, nothing could hold the limit, and the command must not run.
    assert ended.stdout == ("" if "root is exempt" in ended.stderr else "7\n"), ended.stderr


def test_memory_is_limited_for_one_process_and_for_their_sum(own_network):
    with processes_of("user") as processes:
        workspace = Workspace(processes)
        workspace.write("take.py", "import sys, time\nheld = b'x' * (int(sys.argv[1]) << 20)\ntime.sleep(1.5)")
        take = f"{PYTHON} take.py"
        script = f"""
            {take} 60; echo $?
            {take} 160 || echo refused
            {take} 70 & first=$!; {take} 70 & second=$!
            wait $first && wait $second || echo stopped
            head -c 120000000 /dev/zero > /tmp/large || echo full; rm /tmp/large
        """
        ended = workspace.sh(script, ["--allow-writes", "--max-memory", "100MB"], status=None)
        assert ended.stdout.split()[:3] == ["0", "refused", "stopped"], ended.stderr
        assert "full" in ended.stdout or ended.returncode == 137


def test_without_bubblewrap_the_command_is_not_run(workspace):
    # One that an agent may have left in the workspace does not count.
    workspace.write("bin/bwrap", "#!/bin/sh\n: > ran").chmod(0o755)
    path = {"PATH": str(workspace.folder / "bin")}
    ended = workspace.toolgate("run", "--allow-writes", "--", "/bin/sh", "-c", ": > ran", env=path, status=None)
    assert "install bubblewrap" in ended.stderr and "the command was not run" in ended.stderr
    assert ended.returncode != 0 and workspace.names() == ["bin"]


def test_without_user_namespaces_the_command_is_not_run(workspace):
    # The setting belongs to the user namespace that `unshare` makes.
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    run = [BINARY, "run", "--allow-writes", "--", shutil.which("touch"), "ran"]
    ended = workspace.processes.run(["unshare", "-Ur", "sh", "-c", forbid, "sh", *run], None, workspace.folder, None)
    assert "sysctl user.max_user_namespaces" in ended.stderr and "the command was not run" in ended.stderr
    assert ended.returncode != 0 and workspace.names() == []
