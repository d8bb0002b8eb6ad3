"""Real npm, pip and cargo under `toolgate run`, with stand-ins for a mirror and its download host."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from rig.collector import Tls
from rig.confined import Workspace
from rig.hosts import PUBLIC, Certificates, named_hosts
from rig.registries import FileHost, Registry, npm_archive, wheel, wheel_name

TOKEN = "the-mirrors-own-token-71c4"
MANIFEST = '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\ndescription = "An app"\nlicense = "MIT"\n'
INSTALL = {
    "npm": "npm install --silent greeting && node -p 'require(\"greeting\")'",
    "pip": "pip install -q -t libs greeting && PYTHONPATH=libs python3 -c 'import greeting'",
    "cargo": "cargo add -q greeting && cargo run -q",
}


@cache
def toolchain() -> str:
    return subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=True).stdout.strip()


def tools() -> dict[str, str]:
    """The toolchain itself comes first, since rustup's own programs need the user's home folder."""
    return {"PATH": f"{toolchain()}/bin:{os.environ['PATH']}"}


@pytest.fixture
def tls(workspace: Workspace) -> Iterator[Tls]:
    certificates = Certificates(workspace.processes.folder)
    with named_hosts(workspace.processes.folder):
        yield Tls(certificates.ca, certificates.certificate, certificates.key)


@pytest.fixture
def mirror(workspace: Workspace, tls: Tls) -> Iterator[Registry]:
    """It has a private address, needs a token, and keeps its files on another host."""
    with (
        FileHost(None, tls, "docs.example") as downloads,
        Registry(TOKEN, tls, "intranet.example", downloads) as registry,
    ):
        registry.add_npm("greeting", {"index.js": "module.exports = 'hello'"})
        registry.add_python("greeting", "print('hello')")
        registry.add_crate("greeting", 'pub const TEXT: &str = "hello";')
        registry.configure(workspace.home)
        workspace.write("package.json", json.dumps({"name": "app", "version": "1.0.0", "files": []}))
        workspace.write("Cargo.toml", MANIFEST)
        workspace.write("src/main.rs", 'fn main() { println!("{}", greeting::TEXT); }')
        yield registry


@pytest.fixture
def stranger(workspace: Workspace, tls: Tls) -> Iterator[Registry]:
    """A host that the user's tools are not set to use."""
    with Registry(None, tls, "other.example") as registry:
        yield registry


def configure(workspace: Workspace, tls: Tls, wait: str = "1ms", readable: Sequence[Path] = ()) -> None:
    """The coding policy, which may also read the tools that are installed for the tests."""
    folders = ", ".join(f'Path::"{folder}"' for folder in [toolchain(), *readable])
    reads = '[Action::"harness/read", Action::"harness/list"]'
    policy = f"permit (principal, action in {reads}, resource) when {{ resource in [{folders}] }};"
    workspace.configure({"network": {"ca": tls.authority}, "approvals": {"wait": wait}}, policy)


def decisions(workspace: Workspace, host: FileHost) -> set[tuple[str, bool]]:
    """For the requests to a host, each decision with `context.input.registry`."""
    journal = workspace.journal()
    inputs = {record["call"]: record["arguments"] for record in journal if record["event"] == "requested"}
    decided = [record for record in journal if record["event"] in ("permitted", "denied", "held")]
    own = [record for record in decided if inputs[record["call"]].get("port") == host.server.server_port]
    return {(record["event"], inputs[record["call"]].get("registry", False)) for record in own}


@pytest.mark.parametrize("tool", INSTALL)
def test_a_package_installs_with_no_approval_and_is_cached_for_the_next_run(workspace, tls, mirror, tool):
    configure(workspace, tls)

    assert workspace.sh(INSTALL[tool], env=tools()).stdout == "hello\n"

    assert decisions(workspace, mirror) == decisions(workspace, mirror.downloads) == {("permitted", True)}
    assert len(mirror.downloads.received) == 1
    assert TOKEN not in json.dumps(workspace.journal())
    again = workspace.sh(f"rm -rf node_modules libs target; {INSTALL[tool]}", env=tools())
    assert again.stdout == "hello\n" and len(mirror.downloads.received) == 1
    assert not [name for name in (".npm", ".cache/pip", ".cargo/registry") if (workspace.home / name).exists()]


def test_the_token_is_nowhere_in_the_sandbox(workspace, tls, mirror):
    configure(workspace, tls)
    mirror.add("/npm/echo", f"your token is {TOKEN}".encode(), "text/plain")
    script = f"""env; npm config list; pip config list; cat ~/.npmrc ~/.config/pip/* ~/.cargo/*.toml
        grep -rh '' /run/toolgate/registries; curl -s {mirror.url}/npm/echo"""

    printed = workspace.sh(script, env=tools())

    assert "your token is" in printed.stdout and TOKEN not in printed.stdout + printed.stderr


def test_the_token_goes_only_below_the_registrys_own_url(workspace, tls, mirror):
    configure(workspace, tls)

    workspace.sh(f"curl -s {mirror.url}/admin; curl -s --path-as-is {mirror.url}/npm/../admin")

    assert not mirror.received and decisions(workspace, mirror) == {("held", False)}


@pytest.mark.parametrize("command", ["npm publish", "cargo publish --registry mirror --no-verify"])
def test_a_publication_needs_a_person(workspace, tls, mirror, command):
    configure(workspace, tls, wait="60s")
    # cargo waits until its crate is in the index.
    entry = {"name": "app", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False, "cksum": "0" * 64}
    session = workspace.start(command, env=tools())

    held = workspace.held()
    assert json.loads(held["arguments"])["method"] == "PUT" and not mirror.paths("PUT")
    mirror.add_json("/cargo/3/a/app", entry)
    workspace.toolgate("approvals", "approve", held["id"])

    assert session.popen.wait(90) == 0
    (sent,) = [request for request in mirror.received if request.method == "PUT"]
    assert TOKEN in sent.authorization


def test_a_url_that_a_packages_author_chose_is_no_registry(workspace, tls, mirror, stranger):
    configure(workspace, tls)
    tarball = stranger.add("/extra.tgz", npm_archive("extra", {}))
    mirror.add_npm("by-url", {}, dependencies={"extra": tarball})
    mirror.add_npm("by-script", {}, scripts={"postinstall": f"curl -fsS {tarball}"})
    link = stranger.add(f"/{wheel_name('linked')}", wheel("linked", ""))
    mirror.add("/simple/linked/", f'<a href="{link}">{wheel_name("linked")}</a>'.encode(), "text/html")
    mirror.add_python("needing", "", requires=f"linked @ {link}")

    for command in [
        "npm install by-url",
        "npm install by-script",
        "pip install -t a linked",
        "pip install -t a needing",
    ]:
        failed = workspace.sh(command, env=tools(), status=None)
        assert failed.returncode != 0 and "403" in failed.stderr, command

    assert not stranger.received and decisions(workspace, stranger) == {("held", False)}


def test_a_registry_that_the_workspace_names_is_no_registry(workspace, tls, mirror, stranger):
    configure(workspace, tls)
    workspace.write(".npmrc", f"registry={stranger.url}/npm/\n")
    workspace.write("requirements.txt", f"--index-url {stranger.url}/simple/\ngreeting\n")
    workspace.write(".cargo/config.toml", f'[registries.mirror]\nindex = "sparse+{stranger.url}/cargo/"\n')

    for command in ["npm install greeting", "pip install -vv -t a -r requirements.txt", "cargo add greeting"]:
        failed = workspace.sh(command, env=tools(), status=None)
        assert failed.returncode != 0 and "403" in failed.stdout + failed.stderr, command

    assert not stranger.received and decisions(workspace, stranger) == {("held", False)}


def test_a_cargo_home_outside_the_home_folder_works_and_keeps_its_token(workspace, tls, mirror):
    shared = workspace.processes.folder / "shared"
    configure(workspace, tls, readable=[shared])
    (workspace.home / ".cargo").rename(shared)

    printed = workspace.sh(
        f"{INSTALL['cargo']}; cat {shared}/*; ls {shared}", env=tools() | {"CARGO_HOME": str(shared)}
    ).stdout

    assert printed.startswith("hello\n") and "credentials.toml" in printed and TOKEN not in printed


def test_the_tools_own_defaults_are_registries_and_npms_gets_the_users_token(workspace):
    folder = workspace.processes.folder
    env = tools() | {"NPM_CONFIG_GLOBALCONFIG": str(folder / "none"), "PIP_CONFIG_FILE": "/dev/null"}
    of_pip = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"
    commands = [["npm", "config", "get", "registry"], ["python3", "-c", of_pip]]
    npm, pip = (urlsplit(workspace.processes.run(command, env).stdout.strip()) for command in commands)
    names = dict.fromkeys([npm.netloc, pip.netloc], PUBLIC)
    certificates = Certificates(folder, names)
    tls = Tls(certificates.ca, certificates.certificate, certificates.key)
    workspace.write("~/.npmrc", f"//{npm.netloc}/:_authToken={TOKEN}\n")
    configure(workspace, tls)

    with named_hosts(folder, names), FileHost(None, tls, PUBLIC, 443) as host:
        host.add("/-/whoami", b'{"username": "dev"}', "application/json")
        host.add(f"{pip.path}/greeting/", b"a page")
        printed = workspace.sh(f"npm whoami && curl -fsS {pip.geturl()}/greeting/", env=env).stdout

    tokens = {request.path: request.authorization for request in host.received}
    assert printed == "dev\na page"
    assert (tokens["/-/whoami"], tokens[f"{pip.path}/greeting/"]) == (f"Bearer {TOKEN}", None)


def test_suggest_drafts_a_policy_under_which_the_next_session_installs(workspace, tls, mirror, stranger):
    configure(workspace, tls)
    page, other = stranger.add("/guide", b"a guide"), stranger.add("/other", b"another page")
    workspace.sh(f"{INSTALL['cargo']} && curl -fsS {page}", ["--log-only"], tools())
    draft = workspace.processes.folder / "draft"

    workspace.toolgate("suggest", "--out", draft)

    script = f"{INSTALL['npm']} && curl -fsS {other} && ! curl -fs -d text {other}"
    printed = workspace.sh(script, ["--allow-writes", "--config", draft / "toolgate.yaml"], tools()).stdout
    assert printed == "hello\nanother page"
