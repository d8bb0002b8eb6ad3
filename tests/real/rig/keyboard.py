"""A program on a terminal of its own, at which a test reads and types as a person would."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from rig.processes import PATIENCE, Command, Processes, wait_for

CONTROL_SEQUENCE = r"\x1b\[[0-9;?<>=]*[ -/]*[@-~]"


class Keyboard:
    def __init__(self, master: int, popen: subprocess.Popen[bytes]) -> None:
        self.master, self.popen = master, popen
        self.output = b""
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self) -> None:
        with contextlib.suppress(OSError):
            while more := os.read(self.master, 65536):
                self.output += more

    def text(self) -> str:
        """A program may move the cursor in place of printing a space, so each sequence counts as one."""
        return " ".join(re.sub(CONTROL_SEQUENCE, " ", self.output.decode(errors="replace")).split())

    def expect(self, words: str) -> None:
        """A word may be drawn in pieces, so spaces do not count."""
        wait_for(lambda: words.replace(" ", "") in self.text().replace(" ", ""), f"the terminal to show {words!r}")

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def wait(self) -> int:
        return self.popen.wait(PATIENCE)


@contextlib.contextmanager
def on_terminal(
    processes: Processes, command: Command, cwd: Path, env: Mapping[str, str] | None = None
) -> Iterator[Keyboard]:
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (40, 200))
    variables = processes.environment({"TERM": "xterm", **(env or {})})
    popen = subprocess.Popen(
        ["setsid", "--ctty", *command], env=variables, cwd=cwd, stdin=slave, stdout=slave, stderr=slave
    )
    os.close(slave)
    keyboard = Keyboard(master, popen)
    try:
        yield keyboard
    finally:
        if popen.poll() is None:
            os.killpg(popen.pid, signal.SIGKILL)
        popen.wait()
        keyboard.reader.join(5)
        os.close(master)
        print(f"--- the terminal of {command[0]}\n{keyboard.text()[-4000:]}")
