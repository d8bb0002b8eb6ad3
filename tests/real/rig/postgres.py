"""Debian's PostgreSQL, with a data folder and a loopback port of its own.

`python -m rig.postgres COMMAND…` runs a command with a fresh server's URL in TOOLGATE_TEST_POSTGRES.
"""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rig.processes import PATIENCE, Command, wait_for

USER = "toolgate"
PASSWORD = "not-a-real-password"


def program(name: str) -> Path:
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    if not found:
        raise RuntimeError("PostgreSQL is not installed; run .ci/install")
    return found[-1]


class Postgres:
    """One server. It keeps its port and its data, so it can go down and come back.

    `settings` are those of postgresql.conf, and apply from the next start. `with Postgres() as server` starts it,
    and removes it afterwards. With `inside`, its folder is made there, which the account `postgres` must reach.
    """

    def __init__(self, settings: Mapping[str, str] | None = None, inside: Path | None = None) -> None:
        self.settings = {"shared_buffers": "32MB", **(settings or {})}
        self.folder = Path(tempfile.mkdtemp(prefix="toolgate-postgres-", dir=inside))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.popen: subprocess.Popen[bytes] | None = None
        self._names = (f"store{number}" for number in itertools.count(1))
        # PostgreSQL refuses to run as root.
        self._account = pwd.getpwnam("postgres") if os.geteuid() == 0 else None
        self._own(self.folder)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        options = ["--username=postgres", "--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8"]
        initdb: Command = [program("initdb"), self.data, "--no-sync", "--locale=C.UTF-8", *options]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._unprivileged())

    def __enter__(self) -> "Postgres":
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Returns once it takes connections."""
        place = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": self.folder}
        options = [f"--{name}={value}" for name, value in (place | self.settings).items()]
        with self.log.open("ab") as log:
            command: Command = [program("postgres"), "-D", self.data, *options]
            server = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **self._unprivileged())
        self.popen = server

        def is_ready() -> bool:
            if server.poll() is not None:
                raise RuntimeError(f"PostgreSQL exited with {server.returncode}:\n{self.output()}")
            probe: Command = [program("pg_isready"), "--quiet", *self._address()]
            return subprocess.run(probe, check=False).returncode == 0

        wait_for(is_ready, "PostgreSQL to take connections")

    def stop(self) -> None:
        """A fast shutdown: sessions are ended, and the data is left clean."""
        if self.popen and self.popen.poll() is None:
            self.thaw()
            self.popen.send_signal(signal.SIGINT)
            self.popen.wait(PATIENCE)

    def kill(self) -> None:
        """A crash: every process ends at once, and the next start replays the log."""
        if self.popen and self.popen.poll() is None:
            killed = self._signal_all(signal.SIGKILL)
            self.popen.wait(PATIENCE)
            wait_for(lambda: not any(map(is_running, killed)), "PostgreSQL's processes to end")

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """A hang: connections stay open and new ones are accepted, but nothing is answered until `thaw`."""
        self._signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_all(signal.SIGCONT)

    def fresh(self) -> str:
        """Makes an empty database, owned by a role with no other rights, and gives its URL."""
        name = next(self._names)
        if not self.sql(f"SELECT 1 FROM pg_roles WHERE rolname = '{USER}'"):
            self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        self.sql(f"CREATE DATABASE {name} OWNER {USER}")
        return f"postgres://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def sql(self, statements: str, database: str = "postgres") -> list[list[str]]:
        """Runs SQL as the superuser, and gives the rows. `database` is a name, or a URL from `fresh`."""
        name = database.rpartition("/")[2].partition("?")[0]
        plain = [
            "--no-psqlrc",
            "--quiet",
            "--tuples-only",
            "--no-align",
            "--field-separator=\x1f",
            "--record-separator-zero",
        ]
        command: Command = [program("psql"), *self._address(), *plain, f"--dbname={name}", f"--command={statements}"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
        if ended.returncode != 0:
            raise RuntimeError(f"{statements} failed: {ended.stderr}")
        return [row.split("\x1f") for row in ended.stdout.split("\0")[:-1]]

    def use_tls(self, certificate: Path, key: Path, client_authority: Path | None = None) -> None:
        """From the next start it offers TLS with these PEM files."""
        files = {"ssl_cert_file": certificate, "ssl_key_file": key, "ssl_ca_file": client_authority}
        for setting, file in files.items():
            if file:
                copy = Path(shutil.copy(file, self.folder / setting))
                copy.chmod(0o600)
                self._own(copy)
                self.settings[setting] = str(copy)
        self.settings["ssl"] = "on"

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def close(self) -> None:
        if self.popen and self.popen.poll() is None:
            # Unlike a kill, an immediate shutdown gives its shared memory back.
            self.thaw()
            self.popen.send_signal(signal.SIGQUIT)
            self.popen.wait(PATIENCE)
        shutil.rmtree(self.folder)

    def _signal_all(self, how: signal.Signals) -> list[int]:
        """Each child has a session of its own, so they are listed, while their parent can start no more."""
        assert self.popen
        parent = self.popen.pid
        os.kill(parent, signal.SIGSTOP)
        children = subprocess.run(["pgrep", "--parent", str(parent)], capture_output=True, check=False).stdout
        everyone = [*map(int, children.split()), parent]
        for process in everyone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, how)
        return everyone

    def _address(self) -> list[str]:
        return [f"--host={self.folder}", f"--port={self.port}", "--username=postgres"]

    def _own(self, path: Path) -> None:
        if self._account:
            os.chown(path, self._account.pw_uid, self._account.pw_gid)

    def _unprivileged(self) -> dict[str, Any]:
        account = self._account
        who = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
        return {"cwd": self.folder, "env": {"PATH": os.environ["PATH"]}, "stdin": subprocess.DEVNULL, **who}


def is_running(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


if __name__ == "__main__":
    with Postgres({"max_connections": "300", "fsync": "off"}) as postgres:
        url = postgres.fresh()
        postgres.sql(f"ALTER ROLE {USER} CREATEDB")
        status = subprocess.run(sys.argv[1:], env=os.environ | {"TOOLGATE_TEST_POSTGRES": url}, check=False).returncode
    sys.exit(status)
