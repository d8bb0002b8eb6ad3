"""Real MCP servers, as entries for a config's `servers`."""

import sys
from pathlib import Path

from rig.gateway import Json
from rig.network import is_loopback_only
from rig.processes import Processes


def filesystem(folder: Path) -> Json:
    return {"command": "mcp-server-filesystem", "args": [str(folder)]}


def git() -> Json:
    return {"command": "mcp-server-git", "args": []}


def dbhub(url: str) -> Json:
    """DBHub in front of one database: `postgres://…`, `mariadb://…` or `sqlite:///PATH`."""
    return {"command": "dbhub", "args": ["--transport", "stdio", "--dsn", url]}


def everything() -> Json:
    return {"command": "mcp-server-everything", "args": ["stdio"]}


def everything_over_http(processes: Processes, transport: str = "streamableHttp") -> Json:
    """It listens on a fixed port of every interface, so it needs the `own_network` fixture."""
    assert is_loopback_only()
    processes.start(["mcp-server-everything", transport]).expect("port 3001")
    return {"url": f"http://127.0.0.1:3001/{'sse' if transport == 'sse' else 'mcp'}"}


def reference(processes: Processes) -> Json:
    """Starts the Python SDK's conformance server, which speaks both eras over HTTP."""
    process = processes.start(["mcp-everything-server", "--port", "0"])
    return {"url": process.expect(r"Uvicorn running on (http://\S+) ")[1] + "/mcp"}


def reference_over_stdio() -> Json:
    return {"command": sys.executable, "args": ["-c", "from mcp_everything_server.server import mcp; mcp.run()"]}
