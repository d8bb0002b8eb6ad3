"""Stores and examples of toolgate 0.1.0, and the project that the stores belong to."""

import json
import shutil
import subprocess
from pathlib import Path

from rig.gateway import BINARY, Json, Project
from rig.processes import PATIENCE
from rig.replicas import Replica, Shop

FOLDER = Path(__file__).parent
EDIT = ("Write", {"file_path": "/srv/app/notes.md", "content": "a note"})
COMMAND = ("Bash", {"command": "make"})


def copy_project(project: Project, store: str | None) -> None:
    """`store` is the URL of a database, or None for SQLite."""
    shutil.copytree(FOLDER / "project", project.folder, dirs_exist_ok=True)
    if store:
        with (project.folder / "toolgate.yaml").open("a") as config:
            config.write(f"store: {store}\n")


def serve(project: Project, shop: Shop) -> Replica:
    gateway = project.serve("--linger", "0s", env={"SHOP_URL": shop.url})
    return Replica(gateway.process, gateway.url, gateway.http, project.state)


def use_file(gateway: Replica, tool: str, path: str, run: str) -> str:
    body = {"server": "files", "tool": tool, "arguments": {"path": path}}
    return str(gateway.post("/v1/call", body, run=run).json()["decision"])


def pay_with_key(gateway: Replica) -> Json:
    headers = {"Authorization": "Bearer key-of-bot", "Toolgate-Run": "payer", "Idempotency-Key": "order-7"}
    body = {"server": "shop", "tool": "pay", "arguments": {"order": "7"}}
    answer: Json = gateway.http.post("/v1/call", json=body, headers=headers).json()
    return answer


def hook(project: Project, gateway: Replica, tool: str, arguments: Json) -> str:
    """What Claude Code's hook prints before a call, which is nothing when it may run."""
    event = {"session_id": "session", "cwd": "/srv/app", "hook_event_name": "PreToolUse"}
    ended = subprocess.run(
        [BINARY, "hook", "claude-code", "--url", gateway.url],
        input=json.dumps(event | {"tool_name": tool, "tool_input": arguments}),
        env=project.processes.environment({"TOOLGATE_KEY": "key-of-coder", "HOME": "/home/ann"}),
        cwd=project.processes.home,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    return ended.stdout
