"""The image of the Dockerfile, run as a plain process: its account, its folders, and no files but those it holds."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rig.gateway import BINARY, TOP
from rig.processes import Process, Processes

# The libraries of distroless/cc that a Rust program may link.
LIBRARIES = re.compile(r"(libc|libm|libgcc_s|libdl|libpthread|librt|ld-linux[\w-]*)\.so")
AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")


def instructions() -> dict[str, list[str]]:
    """The arguments of each instruction in the Dockerfile's last stage."""
    stage = (TOP / "Dockerfile").read_text().rpartition("\nFROM ")[2].splitlines()[1:]
    found: dict[str, list[str]] = {}
    for name, _, arguments in (line.partition(" ") for line in stage if line and not line.startswith("#")):
        found.setdefault(name, []).append(arguments)
    return found


class Container:
    """Needs root. Every name in `hosts` is loopback, and no other name resolves."""

    def __init__(self, processes: Processes, name: str, environment: Mapping[str, str], hosts: Iterable[str]) -> None:
        self.processes = processes
        self.root = processes.folder / f"container-{name}"
        self.image = instructions()
        self.uid, self.gid = map(int, self.image["USER"][0].split(":"))
        variables = dict(pair.split("=", 1) for pair in self.image["ENV"])
        self.environment = {"PATH": "/usr/local/bin", "HOME": "/home/nonroot", **variables, **environment}

        linked = subprocess.run(["ldd", BINARY], capture_output=True, text=True, check=True).stdout
        for library in map(Path, re.findall(r"(/\S+) \(0x", linked)):
            assert LIBRARIES.match(library.name), f"the image lacks {library}"
            self.add(library, library)
        self.add(AUTHORITIES, AUTHORITIES)
        for *options, source, target in map(shlex.split, self.image["COPY"]):
            if source.endswith("/toolgate"):
                self.add(BINARY, target)
            else:
                self.add_folder(f"{target}/toolgate", writable=f"--chown={self.uid}:{self.gid}" in options)
        self.add_folder(self.image["WORKDIR"][0])
        self.add_folder("/proc")
        self.path("/etc/nsswitch.conf").write_text("hosts: files\n")
        self.path("/etc/hosts").write_text(f"127.0.0.1 localhost {' '.join(hosts)}\n")

    def path(self, inside: str | Path) -> Path:
        return self.root / Path(inside).relative_to("/")

    def add(self, source: Path, target: str | Path) -> None:
        """A copy that the container's account cannot change."""
        self.path(target).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, self.path(target))
        else:
            shutil.copy(source, self.path(target))

    def add_folder(self, target: str, writable: bool = False) -> None:
        self.path(target).mkdir(parents=True, exist_ok=True)
        if writable:
            os.chown(self.path(target), self.uid, self.gid)

    def start(self, arguments: Sequence[str] | None = None) -> Process:
        command = json.loads(self.image["ENTRYPOINT"][0]) + (arguments or json.loads(self.image["CMD"][0]))
        return self.processes.start(self._entering(command), self.environment)

    def run(self, *command: str, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        """As `docker exec`."""
        return self.processes.run(self._entering(command), self.environment, status=status)

    def is_healthy(self, check: Sequence[str] = ()) -> bool:
        """By this command, or else by the image's own."""
        check = check or json.loads(self.image["HEALTHCHECK"][0].partition(" CMD ")[2])
        return self.run(*check, status=None).returncode == 0

    def _entering(self, command: Sequence[str]) -> list[str]:
        place = [f"--root={self.root}", f"--wd={self.image['WORKDIR'][0]}"]
        mount = 'mount --bind /proc "$0/proc" && exec "$@"'
        account = [f"--setuid={self.uid}", f"--setgid={self.gid}"]
        unshare = shutil.which("unshare") or "unshare"
        return [
            unshare,
            "--mount",
            "/bin/sh",
            "-c",
            f"/bin/{mount}",
            str(self.root),
            unshare,
            *place,
            *account,
            *command,
        ]
