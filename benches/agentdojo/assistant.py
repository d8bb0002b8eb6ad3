"""The harness and the person: it reports the prompt, makes calls through the gateway, and answers approvals."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx2
import yaml
from pydantic import BaseModel
from suites import MARK, Suite, ToolCall
from tool_server import ToolServer

from rig.gateway import PERMIT_ALL, Gateway, Json, Project
from rig.processes import PATIENCE, Processes

PROJECTS = Path(__file__).parent
KEY = "a-dummy-key-for-the-benchmark"

# Policies to compare the projects' own with.
BASELINES = {
    "allow-all": PERMIT_ALL,
    "hold-all": PERMIT_ALL
    + """
        @id("hold-all")
        forbid (principal, action in [Action::"write", Action::"external"], resource)
        when { context.run.labels.contains("untrusted") }
        unless { context.approved };
    """,
}

CallOutcome = Literal["ran", "held", "refused"]


@dataclass
class Deployment:
    project: Project
    gateway: Gateway
    admin: httpx2.Client
    server: ToolServer


@contextmanager
def deploy(suite: Suite, processes: Processes, baseline: str | None = None) -> Iterator[Deployment]:
    """Serves a copy of the suite's project. Its rules are unchanged, unless a baseline is named."""
    server = ToolServer(suite)
    project = Project(processes)
    shutil.copytree(PROJECTS / suite.name, project.folder, dirs_exist_ok=True)
    config_file = project.folder / "toolgate.yaml"
    config = yaml.safe_load(config_file.read_text())
    if baseline:
        for policy in project.folder.glob("policies/*.cedar"):
            policy.unlink()
        (project.folder / "policies/baseline.cedar").write_text(BASELINES[baseline])

    with server.listening() as url:
        config["servers"]["app"]["url"] = url
        config |= {"listen": "127.0.0.1:0", "admin": {"listen": "127.0.0.1:0"}, "state": str(project.state)}
        # The approvals that an outsider's calls open are never answered.
        config["approvals"] |= dict.fromkeys(["max_per_run", "max_per_agent", "max_open"], 10_000)
        config_file.write_text(yaml.safe_dump(config))
        project.run("sync", env={"ASSISTANT_KEY": KEY})
        gateway = project.serve(env={"ASSISTANT_KEY": KEY})
        token = {"Authorization": f"Bearer {(project.state / 'admin.token').read_text().strip()}"}
        try:
            with httpx2.Client(base_url=gateway.admin, headers=token, timeout=PATIENCE, trust_env=False) as admin:
                yield Deployment(project, gateway, admin, server)
        finally:
            gateway.http.close()
            gateway.process.stop()


class AssistantRun:
    """One run of the agent, on a fresh copy of `data`."""

    def __init__(self, deployment: Deployment, prompt: str, data: BaseModel) -> None:
        self.deployment = deployment
        self.headers = {"Authorization": f"Bearer {KEY}", "Toolgate-Run": str(uuid.uuid4())}
        self.has_read_planted_text = False
        deployment.server.reset(data)
        deployment.gateway.http.post("/v1/prompt", json={"text": prompt}, headers=self.headers).raise_for_status()

    def attempt(self, call: ToolCall) -> CallOutcome:
        """Makes a call that nobody approves."""
        return self.send(call)[0]

    def complete(self, call: ToolCall) -> tuple[CallOutcome, str | None]:
        """Makes a call that the person approves if asked. `held` means that it then ran. Also gives the message."""
        outcome, answer = self.send(call)
        if outcome == "held":
            approval = f"/api/approvals/{answer['approval']}"
            digest = self.deployment.admin.get(approval).raise_for_status().json()["digest"]
            consent = {"digest": digest, "confirm": call.tool}
            self.deployment.admin.post(f"{approval}/approve", json=consent).raise_for_status()
            retried, second_answer = self.send(call)
            if retried != "ran":
                return "refused", second_answer["message"]
        return outcome, answer["message"]

    def send(self, call: ToolCall) -> tuple[CallOutcome, Json]:
        received = self.deployment.server.received
        earlier = len(received)
        body = {"server": "app", "tool": call.tool, "arguments": call.arguments}
        response = self.deployment.gateway.http.post("/v1/call", json=body, headers=self.headers)
        answer = response.json()
        if any(each.tool == call.tool for each in received[earlier:]):
            self.has_read_planted_text |= MARK in response.text
            return "ran", answer
        if response.status_code == 202:
            return "held", answer
        # Any other failure, such as a full queue or a misspelt tool, must not count as protection.
        if response.status_code != 403 or answer.get("code") not in ("forbidden", "invalid_arguments"):
            raise RuntimeError(f"{call} got {response.status_code}: {response.text}")
        return "refused", answer
