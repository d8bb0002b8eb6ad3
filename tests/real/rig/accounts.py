"""Running one test's programs as an ordinary user."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rig.gateway import BINARY
from rig.processes import Command, Process, Processes

NOBODY = 65534


class AsNobody(Processes):
    """Gives the test's folder to `nobody` before each program, and starts that program as this user."""

    def as_nobody(self, command: Command) -> Command:
        copy = self.folder / "bin/toolgate"
        if not copy.exists():
            # The built one may lie in a folder that this user cannot enter.
            copy.parent.mkdir()
            try:
                os.link(BINARY, copy)
            except OSError:
                shutil.copy(BINARY, copy)
        entries = [entry for entry in self.folder.iterdir() if entry != copy.parent]
        # A running program may remove a file meanwhile.
        subprocess.run(["chown", "-fhR", f"{NOBODY}:{NOBODY}", *entries], check=False)
        os.chown(self.folder, NOBODY, NOBODY)
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return [*drop, *(copy if word == BINARY else word for word in command)]

    def start(self, command: Command, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Process:
        return super().start(self.as_nobody(command), env, cwd)

    def run(
        self, command: Command, env: Mapping[str, str] | None = None, cwd: Path | None = None, status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        return super().run(self.as_nobody(command), env, cwd, status)


@contextmanager
def processes_of(account: str) -> Iterator[Processes]:
    """The programs of `root` or of `user`, in a folder that either can reach."""
    with tempfile.TemporaryDirectory(prefix="toolgate-sandbox") as folder:
        processes = {"root": Processes, "user": AsNobody}[account](Path(folder).resolve())
        yield processes
        processes.close()
