"""Real bubblewrap, around the real filesystem server and around a shell that tries each door of its sandbox."""

import base64
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig.accounts import processes_of
from rig.gateway import BINARY, Project
from rig.processes import wait_for

HERE = Path(__file__).parent
NODE = [(HERE / ".node").resolve(), (HERE / "node_modules").resolve()]
PYTHON = [sys.prefix, sys.base_prefix]
SECRET = "Zq81-not-for-the-sandbox"
SHELL = {"command": "/bin/sh", "args": ["-c", "{script}"], "parameters": {"script": {"type": "string"}}}


@pytest.fixture(params=["root", "user"])
def anyone(request):
    """A project whose gateway runs as root, or as an ordinary user."""
    with processes_of(request.param) as processes:
        yield Project(processes)


def folders(project, *names):
    made = [project.folder.parent / name for name in names]
    for folder in made:
        folder.mkdir(parents=True)
        (folder / "note").write_text(f"note of {folder.name}")
    return made


def replace(file, text):
    """As an editor or a rotation does."""
    draft = file.with_name("draft")
    draft.write_text(text)
    draft.replace(file)


class Shell:
    """A sandboxed `sh`. The script is encoded, so that the gateway's own check of paths does not stop it."""

    def __init__(self, project, sandbox, env=None, tool=None, settings=None, **server):
        self.project = project
        run = SHELL | {"args": ["-c", 'eval "$(echo "$0" | base64 -d)"', "{script}"]} | (tool or {})
        box = {"run": {"sh": run}, "sandbox": sandbox, **server}
        project.write({"allow_writes": True, "servers": {"box": box}} | (settings or {}))
        self.gateway = project.serve(env=env)

    def answer(self, script):
        encoded = base64.b64encode(script.encode()).decode()
        return self.gateway.call("box", "sh", {"script": encoded}).json()

    def __call__(self, script):
        """What the script prints, or None if it fails."""
        answer = self.answer(script)
        print(script, answer)
        return None if answer["result"]["isError"] else answer["result"]["content"][0]["text"]


def running(mark):
    """The command lines on this machine that hold the mark."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            line = (process / "cmdline").read_bytes().decode(errors="replace").split("\0")
        except OSError:
            continue
        found += [line] if any(mark in word for word in line) else []
    return found


def filesystem(sandbox, node_options=()):
    server = (HERE / "node_modules/.bin/mcp-server-filesystem").resolve()
    sandbox = sandbox | {"read": [*NODE, *sandbox.get("read", [])]}
    return {"command": NODE[0] / "bin/node", "args": [*node_options, server, "/"], "sandbox": sandbox}


def file_tool(gateway, tool, server="files", **arguments):
    """What the server itself answered, and whether that is an error."""
    answer = gateway.call(server, tool, {name: os.fspath(value) for name, value in arguments.items()}).json()
    assert answer["decision"] == "allow" and "content" in answer["result"], answer
    return answer["result"]["content"][0]["text"], answer["result"].get("isError", False)


def test_a_filesystem_server_told_to_serve_everything_has_only_its_folders(project):
    shown, drafts, outside = folders(project, "shown", "drafts", "outside")
    (shown / "link").symlink_to(outside / "note")
    confined = filesystem({"read": [shown], "write": [drafts]})
    free = {"command": confined["command"], "args": confined["args"]}
    project.write({"allow_writes": True, "servers": {"files": confined, "free": free}})
    project.run("sync")
    gateway = project.serve()

    assert file_tool(gateway, "read_text_file", path=shown / "note") == ("note of shown", False)
    for path in [outside / "note", shown / "link", shown / "../outside/note", Path("/etc/shadow")]:
        assert not file_tool(gateway, "read_text_file", "free", path=path)[1]
        text, is_error = file_tool(gateway, "read_text_file", path=path)
        assert is_error and "note of" not in text

    assert not file_tool(gateway, "write_file", path=drafts / "new", content="a draft")[1]
    assert (drafts / "new").read_text() == "a draft"
    for path in [shown / "new", outside / "new"]:
        assert file_tool(gateway, "write_file", path=path, content="x")[1]
        assert not path.exists()


@pytest.mark.parametrize("network", [False, True])
def test_the_filesystem_server_connects_only_when_it_has_the_network(project, network):
    (shown,) = folders(project, "shown")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # The server's own process makes the attempt, as one with a poisoned dependency would.
        (shown / "dial.cjs").write_text(f"""
            require("net").connect({listener.getsockname()[1]}, "127.0.0.1")
                .on("connect", () => console.error("dialled: connected"))
                .on("error", (error) => console.error("dialled: " + error.code));
        """)
        files = filesystem({"read": [shown], "network": network}, ["--require", shown / "dial.cjs"])
        project.write({"servers": {"files": files}})
        gateway = project.serve()
        assert gateway.process.expect(r"dialled: (\w+)\s")[1] == ("connected" if network else "ECONNREFUSED")
        assert file_tool(gateway, "read_text_file", path=shown / "note") == ("note of shown", False)
        if not network:
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_folders_are_readable_writable_or_absent(anyone):
    shown, work, kept, private, outside = folders(anyone, "shown", "work", "work/a/kept", "shown/private", "outside")
    (shown.parent / "short").symlink_to("shown")
    (shown / ".env").write_text(SECRET)
    sh = Shell(anyone, {"read": ["../short", kept], "write": [work], "hide": [private, shown / ".env"]})

    assert sh(f"cat {shown}/note {shown.parent}/short/note") == "note of shown" * 2
    assert sh(f"echo new > {work}/new && mv {work}/new {work}/moved") == ""
    assert (work / "moved").read_text() == "new\n"
    refused = [f"cat {file}" for file in (outside / "note", private / "note", shown / ".env", "/etc/shadow")]
    refused += [f"touch {folder}/new" for folder in (shown, kept, private, "", "/etc", "/dev")]
    refused += [f"mv {work}/a {work}/b", f"umount {private}", f"mount -o remount,rw {shown}", "unshare --user true"]
    assert [script for script in refused if sh(script) is not None] == []
    assert sh("echo x > /tmp/scratch && echo x > /dev/shm/scratch && pwd") == f"{anyone.folder}\n"
    assert sh("cat /tmp/scratch") is None


def test_toolgates_own_files_are_guarded_within_a_writable_folder(anyone):
    top = anyone.folder.parent
    keys, team = folders(anyone, "keys", "rules/team")
    (keys / "token").write_text(SECRET)
    (team / "team.cedar").write_text("")
    (anyone.folder / "policies").mkdir()
    (anyone.folder / "policies/team").symlink_to(team)
    (anyone.folder / "notes").mkdir()
    sh = Shell(anyone, {"write": [top]}, tool={"credentials": {"TOKEN": {"file": keys / "token"}}})

    assert (anyone.state / "admin.token").exists()
    assert sh(f"ls -A {anyone.state}; ls -A {keys}; ls -A") == "note\nnotes\npolicies\n"
    assert sh(f"touch notes/new {top}/new && head -c 10 policies/main.cedar") == '@id("all")'
    refused = [
        "cat toolgate.yaml",
        "echo > toolgate.yaml",
        "echo >> policies/main.cedar",
        "touch policies/new.cedar",
        "mv policies old",
        "mkdir schemas",
        f"touch {team}/new.cedar",
        f"mv {top}/rules {top}/old",
        f"mv {anyone.folder} {top}/old",
        f"mv {anyone.state} {top}/old",
        f"touch {anyone.state}/new",
        f"echo > {keys}/token",
        "mkdir -p ~/.local/state/toolgate/oauth",
        "mv ~/.local ~/old",
    ]
    assert [script for script in refused if sh(script) is not None] == []


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_file_that_is_replaced_from_outside_stays_hidden(project, access):
    top = project.folder.parent
    keys, signals = folders(project, "keys/..v1", "signals")
    (keys / "token").write_text(SECRET)
    (top / "keys/..data").symlink_to("..v1")
    (top / "keys/token").symlink_to("..data/token")
    sh = Shell(project, {"write": [signals]} | {access: [top]}, tool={"credentials": {"T": {"file": "../keys/token"}}})

    script = f"""
        touch {signals}/started; until [ -e {signals}/replaced ]; do sleep 0.1; done
        find {top}/keys -type f -name token; ls toolgate.yaml; echo looked
    """
    with ThreadPoolExecutor() as pool:
        seen = pool.submit(sh, script)
        wait_for((signals / "started").exists, "the script to start")
        replace(project.folder / "toolgate.yaml", (project.folder / "toolgate.yaml").read_text())
        replace(keys / "token", SECRET)
        # How Kubernetes rotates a mounted secret.
        shutil.copytree(keys, top / "keys/..v2")
        (top / "keys/..new").symlink_to("..v2")
        (top / "keys/..new").replace(top / "keys/..data")
        (signals / "replaced").touch()
        assert seen.result() == "looked\n"


def test_the_whole_machine_can_be_named_without_toolgates_files(anyone):
    (shown,) = folders(anyone, "shown")
    sh = Shell(anyone, {"read": ["/"]})
    assert sh(f"cat {shown}/note; ls -A {anyone.state}; ls") == "note of shownpolicies\n"
    assert sh(f"ls /sys || ls /proc/{sh.gateway.process.popen.pid}") is None


def test_nothing_of_the_gateways_process_is_in_sight(anyone):
    sh = Shell(anyone, {}, env={"OF_THE_GATEWAY": "1", "HTTPS_PROXY": "http://127.0.0.1:1"})
    assert "PATH=" in (environments := sh("cat /proc/[0-9]*/environ; true"))
    assert "OF_THE_GATEWAY" not in environments and "PROXY" not in environments
    assert sh("cat /proc/[0-9]*/comm; true").split()[:2] == ["bwrap", "sh"]
    assert sh("exec ls /proc/self/fd").split() == ["0", "1", "2", "3"]
    status = dict(line.split(":", 1) for line in sh("cat /proc/self/status").splitlines())
    assert [int(status[key]) for key in ("CapEff", "CapBnd", "NoNewPrivs", "Seccomp")] == [0, 0, 1, 2]
    assert sh("find /proc/sys -type f -writable; true") == ""
    # A session that began inside has no terminal.
    assert sh("cut -d ' ' -f 6,7 /proc/self/stat") == "1 0\n"


def test_variables_are_on_no_command_line_and_do_not_act_on_bubblewrap(project):
    (work,) = folders(project, "work")
    secret, debug = uuid.uuid4().hex, project.folder.parent / "loader"
    env = {"API_TOKEN": secret, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": debug}
    server = {"command": "/bin/sh", "args": ["-c", f'echo "$API_TOKEN" > {work}/token; cat > /dev/null'], "env": env}
    project.write({"servers": {"box": server | {"sandbox": {"write": [work]}}}})
    project.processes.start([BINARY, "serve"], cwd=project.folder)

    wait_for(lambda: (work / "token").exists() and secret in (work / "token").read_text(), "the server to start")
    assert any(line[0].endswith("/bwrap") for line in running(str(work)))
    assert running(secret) == []
    assert list(debug.parent.glob("loader*")) == []


@pytest.mark.parametrize("sockets", [False, True])
def test_a_socket_in_a_named_folder_is_reached_only_when_asked_for(project, sockets):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as stream:
        stream.bind(f"{folder}/stream")
        stream.listen()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
            datagrams.bind(f"{folder}/datagrams")
            sh = Shell(project, {"read": [folder, *PYTHON], "network": True, "sockets": sockets})

            def works(code):
                return sh(f"{sys.executable} -c 'from socket import *; {code}'") is not None

            assert works("socketpair()")
            assert works(f'socket(AF_UNIX).connect("{folder}/stream")') == sockets
            assert works(f'socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "{folder}/datagrams")') == sockets


def test_the_filter_refuses_calls_that_work_outside(project):
    sh = Shell(project, {"read": PYTHON})
    # PTRACE_TRACEME, which touches no other process.
    probe = f"{sys.executable} -c 'import ctypes; print(ctypes.CDLL(None).ptrace(0, 0, 0, 0))'"
    assert (project.processes.run(["sh", "-c", probe]).stdout, sh(probe)) == ("0\n", "-1\n")


@pytest.mark.parametrize("end", ["exit", "timeout", "gateway killed"])
def test_no_process_survives(anyone, end):
    (work,) = folders(anyone, "work")
    mark = f"600.{uuid.uuid4().int % 10**9}"
    sh = Shell(anyone, {"write": [work]}, tool={"timeout": "10s"} if end == "timeout" else {})
    script = f"trap '' TERM; (setsid sleep {mark} &); until [ -e {work}/go ]; do sleep 0.1; done"
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(sh.answer, script)
        wait_for(lambda: running(mark), "the straggler to start")
        if end == "gateway killed":
            sh.gateway.process.popen.send_signal(signal.SIGKILL)
        elif end == "exit":
            (work / "go").touch()
        else:
            assert answer.result()["code"] == "upstream_timeout"
        wait_for(lambda: not running(mark), "the straggler to end")


def test_a_server_hears_sigterm_in_its_sandbox(project):
    (work,) = folders(project, "work")
    script = f"trap ': > {work}/heard; exit' TERM; : > {work}/ready; sleep 600 & wait"
    project.write({"servers": {"box": {"command": "/bin/sh", "args": ["-c", script], "sandbox": {"write": [work]}}}})
    gateway = project.processes.start([BINARY, "serve"], cwd=project.folder)
    wait_for((work / "ready").exists, "the server to start")
    gateway.stop()
    assert (work / "heard").exists()


def test_a_sandbox_that_cannot_be_made_names_the_cause(project):
    (work,) = folders(project, "work")
    (work / "link").symlink_to(project.folder.parent)
    (project.folder / "script").write_text(f"#!{NODE[0]}/bin/node\n")
    (project.folder / "script").chmod(0o755)
    causes = {
        "missing": ({"read": ["../not-there"]}, "not-there`: No such file"),
        "state": ({"read": [project.state]}, "part of toolgate's own state"),
        "policies": ({"write": ["policies"]}, "part of toolgate's own policies"),
        "link": ({"write": [work], "read": [work / "link"]}, "a link that a sandbox can change"),
        "kernel": ({"read": ["/proc/1"]}, "nothing in `/proc`"),
        "interpreter": ({}, "its interpreter must be within `read`"),
    }
    servers = {name: {"command": "./script", "sandbox": sandbox} for name, (sandbox, _) in causes.items()}
    servers["tool"] = {"run": {"t": {"command": "./script"}}, "sandbox": {}}
    servers["notes"] = {"command": "toolgate", "args": ["example-server"], "sandbox": {}}
    project.write({"allow_writes": True, "servers": servers})
    gateway = project.serve()

    for name, (_, cause) in causes.items():
        assert cause in gateway.process.expect(f"`{name}` could not be started in its sandbox (.*)\n")[1]
    assert "its interpreter must be within `read`" in gateway.call("tool", "t", {}).json()["message"]
    wait_for(lambda: '"notes"' in gateway.http.get("/v1/tools").text, "the sound server's tools")


def test_where_namespaces_are_forbidden_the_program_does_not_run(project):
    project.write({"allow_writes": True, "servers": {"box": {"command": "/bin/touch", "args": ["ran"], "sandbox": {}}}})
    forbidding = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    ended = project.processes.run([*forbidding, BINARY, "sync"], cwd=project.folder, status=None)
    assert ended.returncode != 0
    assert "in its sandbox (bwrap: " in ended.stdout + ended.stderr and "namespace" in ended.stdout + ended.stderr
    assert not (project.folder / "ran").exists()


def test_a_reload_that_adds_a_credential_hides_it_from_a_running_server(project):
    (shown,) = folders(project, "shown")
    config = {"servers": {"files": filesystem({"read": [shown]})}}
    project.write(config)
    gateway = project.serve()
    assert "note" in file_tool(gateway, "list_directory", path=shown)[0]

    config["servers"]["cli"] = {"run": {"t": {"command": "true", "credentials": {"T": {"file": shown / "note"}}}}}
    project.write(config)

    def is_hidden():
        answer = gateway.call("files", "list_directory", {"path": str(shown)}).json()
        return answer["decision"] == "allow" and answer.get("result") and "note" not in json.dumps(answer["result"])

    wait_for(is_hidden, "the server to be started again")
