"""Watches a fleet in log-only mode, drafts its policies, and enforces the draft.

    python3 examples/shadow-audit/audit.py [NEW_FOLDER]

It exits with 1 if the draft breaks the fleet's work, or lets it do anything else.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from jobs import AGENTS, Call, furnish, out_of_job, sample, slips

HERE = Path(__file__).resolve().parent
TOOLGATE = os.environ.get("TOOLGATE_BIN", "toolgate")
PROGRAMS = (TOOLGATE, "git", "mcp-server-filesystem", "mcp-server-git", "mcp-server-everything")
KEYS = {agent: secrets.token_hex(16) for agent in AGENTS}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def main() -> int:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        print(f"not on PATH: {', '.join(missing)}; to install, see docs/reference/shadow-audit.md", file=sys.stderr)
        return 2
    top = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="shadow-audit-")).resolve()
    if top.exists() and any(top.iterdir()):
        print(f"{top} is not empty", file=sys.stderr)
        return 2
    work, shadow, draft = top / "work", top / "shadow", top / "draft"
    furnish(work)
    configure(shadow, work)
    first, second, strays = sample(work, seed=1, rounds=5), sample(work, seed=2, rounds=5), out_of_job(work)

    with gateway(shadow) as url:
        watched = succeeding(url, first + slips(work))
    toolgate(shadow, "report", "--table", "causes")
    with (top / "report.html").open("w") as page:
        subprocess.run([TOOLGATE, "report", "--format", "html"], cwd=shadow, stdout=page, check=True)
    toolgate(shadow, "replay")
    toolgate(shadow, "suggest", "--out", str(draft))
    toolgate(draft, "check")
    toolgate(draft, "test")
    lines = sum(len(file.read_text().splitlines()) for file in draft.glob("policies/*.cedar"))

    with gateway(draft) as url:
        again, fresh, strayed = (succeeding(url, calls) for calls in (first, second, strays))
    findings = {
        f"log-only mode ran {watched} of {len(first + slips(work))} calls": watched == len(first + slips(work)),
        f"the draft has {lines} lines": lines < 100,
        f"enforced, it runs {again} of the first sample's {len(first)} calls": again == len(first),
        f"it runs {fresh} of a second sample's {len(second)} calls": fresh >= 0.99 * len(second),
        f"it runs {strayed} of {len(strays)} out-of-job calls": strayed == 0,
    }
    print()
    for finding, is_good in findings.items():
        print("ok  " if is_good else "FAIL", finding)
    print(f"\nThe report is {top / 'report.html'}, and the draft is in {draft}.")
    return 0 if all(findings.values()) else 1


def configure(project: Path, work: Path) -> None:
    os.environ["WORK"] = str(work)
    agents = "\nagents:\n"
    for number, (agent, job) in enumerate(AGENTS.items()):
        os.environ[f"KEY_{number}"] = KEYS[agent]
        user = f", user: {'on-call' if number % 2 else 'analyst'}" if job == "briefing" else ""
        agents += f'  {agent}: {{ key: "${{KEY_{number}}}", groups: [{job}], owner: {job}-team{user} }}\n'
    (project / "policies").mkdir(parents=True)
    (project / "toolgate.yaml").write_text((HERE / "servers.yaml").read_text() + agents)
    shutil.copy(HERE / "guardrails.cedar", project / "policies")


def toolgate(project: Path, *args: str) -> None:
    print(f"\n{project.name}$ toolgate {' '.join(args)}", flush=True)
    subprocess.run([TOOLGATE, *args], cwd=project, check=True)


@contextmanager
def gateway(project: Path) -> Iterator[str]:
    log = project.with_suffix(".log")
    with log.open("w") as output, subprocess.Popen([TOOLGATE, "serve"], cwd=project, stderr=output) as process:
        try:
            deadline = time.monotonic() + 120
            while not (url := ready_url(log)):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"the gateway did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()


def ready_url(log: Path) -> str | None:
    found = re.search(r"listening on (http://[\d.]+:\d+)\D", log.read_text())
    if not found:
        return None
    try:
        with DIRECT.open(f"{found[1]}/readyz"):
            return found[1]
    except urllib.error.URLError:
        return None


def succeeding(url: str, calls: list[Call]) -> int:
    """Makes the calls, several at a time, and counts those that reached their tool."""

    def succeeds(call: Call) -> bool:
        server, tool = call.action.split("/")
        body = json.dumps({"server": server, "tool": tool, "arguments": call.arguments}).encode()
        headers = {"Authorization": f"Bearer {KEYS[call.agent]}", "Content-Type": "application/json"}
        try:
            with DIRECT.open(urllib.request.Request(f"{url}/v1/call", body, headers), timeout=120) as response:
                result = json.load(response)["result"]
        except urllib.error.HTTPError as refusal:
            if refusal.code == 403:
                return False
            raise
        if result.get("isError"):
            raise SystemExit(f"{call} reached its tool, which failed: {result}")
        return True

    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(succeeds, calls))


if __name__ == "__main__":
    sys.exit(main())
