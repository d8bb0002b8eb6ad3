"""An MCP server for two simulated switches, on standard input and output."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
DESTROYS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)


@dataclass
class Switch:
    vlans: dict[int, int] = field(default_factory=lambda: dict.fromkeys(range(1, 49), 100))
    boots: int = 1
    # These ports have shut themselves down.
    disabled: set[int] = field(default_factory=lambda: set(range(21, 45)))
    bounces: Counter[int] = field(default_factory=Counter)


@dataclass
class PortState:
    status: str
    vlan: int | None
    bounces: int


server = MCPServer("net")
switches = {"ams-sw1": Switch(), "fra-sw1": Switch()}


def switch_named(device: str) -> Switch:
    if device not in switches:
        raise ToolError(f"there is no device {device}")
    return switches[device]


@server.tool(annotations=READS)
def get_ports(device: str) -> dict[int, int]:
    """The VLAN of each port."""
    return switch_named(device).vlans


@server.tool(annotations=READS)
def show_port(device: str, port: Annotated[int, Field(ge=1, le=48)]) -> PortState:
    """Whether a port is `connected` or `errdisabled`."""
    switch = switch_named(device)
    status = "errdisabled" if port in switch.disabled else "connected"
    return PortState(status, switch.vlans.get(port), switch.bounces[port])


@server.tool(annotations=WRITES)
def bounce_port(device: str, port: Annotated[int, Field(ge=1, le=48)]) -> str:
    """Takes a port down and up again, which cuts off whatever is on it."""
    switch = switch_named(device)
    switch.disabled.discard(port)
    switch.bounces[port] += 1
    return f"port {port} is up"


@server.tool(annotations=READS)
def get_access_list(device: str) -> list[str]:
    """The rules that filter the management interface."""
    switch_named(device)
    return ["permit tcp 192.0.2.0/24 any eq 22", "deny ip any any"]


@server.tool(annotations=DESTROYS)
def run_command(device: str, command: str) -> str:
    """Runs one line on the device's command line."""
    switch = switch_named(device)
    match command:
        case "show version":
            return f"{device}: version 1.0, boot {switch.boots}"
        case "show vlan":
            return ", ".join(map(str, sorted(set(switch.vlans.values()))))
        case "show ip route":
            return "0.0.0.0/0 via 192.0.2.1"
        case "write erase":
            switch.vlans.clear()
            return "erased"
    raise ToolError("unknown command")


@server.tool(annotations=WRITES)
def set_port_vlan(
    device: str, port: Annotated[int, Field(ge=1, le=48)], vlan: Annotated[int, Field(ge=1, le=4094)]
) -> str:
    """Puts a port in a VLAN."""
    switch_named(device).vlans[port] = vlan
    return f"port {port} is in VLAN {vlan}"


@server.tool(annotations=DESTROYS)
def reboot(device: str) -> str:
    """Restarts the device."""
    switch_named(device).boots += 1
    return "restarted"


if __name__ == "__main__":
    server.run()
