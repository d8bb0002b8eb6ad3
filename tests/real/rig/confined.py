"""A workspace for `toolgate run`, beside the home folder of one test. Use it under the `own_network` fixture."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rig.gateway import BINARY, Json
from rig.network import is_loopback_only
from rig.processes import Command, Process, Processes, wait_for


def until(condition: str) -> str:
    """A shell command that waits until `test` finds the condition true."""
    return f"until [ {condition} ]; do sleep 0.02; done"


class Workspace:
    def __init__(self, processes: Processes, name: str = "workspace") -> None:
        assert is_loopback_only(), "the sandbox is tested only under the `own_network` fixture"
        self.processes = processes
        self.home = processes.home
        self.folder = processes.folder / name
        self.folder.mkdir(exist_ok=True)

    def write(self, path: str, text: str) -> Path:
        """Writes a file in the workspace, or in the home folder when `path` starts with `~/`."""
        file = self.home / path[2:] if path.startswith("~/") else self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def names(self) -> list[str]:
        """What is at the workspace's root, in order."""
        return sorted(entry.name for entry in self.folder.iterdir())

    def configure(self, settings: Json | None = None, policies: str = "") -> Path:
        """Makes the coding project the user's own config, with more top-level settings and policies."""
        folder = self.home / ".config/toolgate"
        folder.mkdir(parents=True)
        self.processes.run([BINARY, "init", "--coding"], cwd=folder)
        config = folder / "toolgate.yaml"
        lines, is_replaced = [], False
        for line in config.read_text().splitlines():
            if line[:1].isalpha():
                is_replaced = line.split(":")[0] in (settings or {})
            lines += [] if is_replaced else [line]
        lines += [f"{key}: {json.dumps(value, default=os.fspath)}" for key, value in (settings or {}).items()]
        config.write_text("\n".join(lines) + "\n")
        (folder / "policies/more.cedar").write_text(policies)
        return config

    def toolgate(
        self, *args: str | Path, env: Mapping[str, str] | None = None, status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        """Runs a toolgate command in the workspace."""
        return self.processes.run([BINARY, *args], env, self.folder, status)

    def sh(
        self,
        script: str,
        options: Command = ("--allow-writes",),
        env: Mapping[str, str] | None = None,
        status: int | None = 0,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a shell script confined, to its end."""
        return self.toolgate("run", *options, "--", "sh", "-c", script, env=env, status=status)

    @staticmethod
    def script_of(commands: list[str]) -> str:
        """A script that tries each command, and prints those that succeed."""
        quoted = " ".join(map(shlex.quote, commands))
        return f'for each in {quoted}; do if sh -c "$each" >&2; then printf "%s\\n" "$each"; fi; done'

    def succeeding(self, commands: list[str]) -> list[str]:
        """Tries the commands in one session, and gives those that succeed."""
        ended = self.sh(self.script_of(commands))
        print(ended.stderr)
        return ended.stdout.splitlines()

    def start(
        self, script: str, options: Command = ("--allow-writes",), env: Mapping[str, str] | None = None
    ) -> Process:
        """Starts a shell script confined, in the background."""
        return self.processes.start([BINARY, "run", *options, "--", "sh", "-c", script], env, self.folder)

    def held(self) -> Json:
        """Waits until a call of the running session waits for a person, and gives its approval."""

        def probe() -> Json | None:
            listed = self.toolgate("approvals", "list", "--format", "json", status=None)
            return next(iter(json.loads(listed.stdout)["approvals"]), None) if listed.returncode == 0 else None

        return wait_for(probe, "a call to be held")

    def journal(self) -> list[Json]:
        """The records of the workspace's sessions."""
        return [json.loads(line) for line in self.toolgate("audit", "export").stdout.splitlines()]
