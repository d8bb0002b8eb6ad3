"""Debian's MariaDB, with a data folder and a loopback port of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from rig.postgres import PASSWORD
from rig.processes import PATIENCE, Command, Process


class MariaDb:
    """One server. `with MariaDb() as server` starts it, and removes it afterwards."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="toolgate-mariadb-"))
        self.socket = self.folder / "socket"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self._process: Process | None = None

    def __enter__(self) -> "MariaDb":
        options = ["--no-defaults", f"--datadir={self.folder / 'data'}", "--innodb-log-file-size=4M"]
        options += ["--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if os.geteuid() == 0 else [])]
        try:
            install = ["mariadb-install-db", *options, "--skip-test-db", "--auth-root-authentication-method=normal"]
            subprocess.run(install, check=True, capture_output=True, timeout=PATIENCE)
            options += ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.socket}"]
            options += ["--character-set-server=utf8mb4", f"--secure-file-priv={self.folder}"]
            environment = {"PATH": os.environ["PATH"]}
            self._process = Process(["/usr/sbin/mariadbd", *options], environment, self.folder, self.folder / "log")
            self._process.expect("ready for connections")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.stop()
        shutil.rmtree(self.folder)

    def sql(self, statements: str, database: str = "mysql") -> list[list[str]]:
        """Runs SQL as the superuser, and gives the rows."""
        plain = ["--no-defaults", f"--socket={self.socket}", "--user=root", "--batch", "--skip-column-names"]
        command: Command = ["mariadb", *plain, f"--database={database}", f"--execute={statements}"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
        if ended.returncode != 0:
            raise RuntimeError(f"{statements} failed: {ended.stderr}")
        return [row.split("\t") for row in ended.stdout.splitlines()]

    def fresh(self, database: str) -> str:
        """Makes an empty database, and an account of the same name with all rights to it. Gives its URL."""
        account = f"{database}@'127.0.0.1'"
        self.sql(f"CREATE DATABASE {database}; GRANT ALL ON {database}.* TO {account} IDENTIFIED BY '{PASSWORD}'")
        return f"mariadb://{database}:{PASSWORD}@127.0.0.1:{self.port}/{database}"
