"""A gateway whose clock is set back or forward, by Debian's faketime."""

import re
import time
from pathlib import Path

import pytest

from rig.gateway import PERMIT_ALL
from rig.processes import wait_for
from rig.replicas import ADMIN_TOKEN, Replica

HOUR = 3600
ASK = 'forbid (principal, action == Action::"shop/pay", resource) unless { context.approved };'


class Clock:
    """The wall clock of the gateways that it starts. Their monotonic clock is left alone, as in a real step."""

    def __init__(self, project):
        self.project = project
        self.file = project.processes.folder / "clock"
        self.set(0)

    def set(self, offset):
        draft = self.file.with_suffix(".draft")
        draft.write_text(f"{offset:+}\n")
        draft.replace(self.file)

    def serve(self, variables=None):
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
        }
        gateway = self.project.serve("--linger", "0s", env=env | (variables or {}))
        return Replica(gateway.process, gateway.url, gateway.http, self.project.state)


@pytest.fixture
def clock(project):
    return Clock(project)


@pytest.fixture(params=["sqlite", "postgres"])
def write(request, project, shop):
    """Writes a project for one of the stores."""
    store = {"store": request.getfixturevalue("postgres").fresh()} if request.param == "postgres" else {}

    def write(agents, tools=None, **more):
        config = {
            "allow_writes": True,
            "admin": {"listen": "127.0.0.1:0", "token": ADMIN_TOKEN},
            "agents": {name: {"key": f"key-of-{name}", **limits} for name, limits in agents.items()},
            "servers": {"shop": {"url": shop.url, "tools": tools or {}}},
        }
        project.write(config | store | more, PERMIT_ALL + ASK)

    return write


@pytest.mark.parametrize("restarts", [False, True])
def test_waits_end_when_they_would_have(write, clock, project, shop, restarts):
    agents = {
        "bot": {},
        "quick": {"rate": "1/3s"},
        "slow": {"rate": "1/30m"},
        "new": {"warm_up": {"duration": "3s"}},
        "spender": {"budget": {"calls": 1, "idle": "3s"}},
    }
    write(agents, {"write": {"idempotency": {"window": "3s"}}}, approvals={"wait": "0s", "expire": "3s"})
    gateway = clock.serve()
    assert {gateway.outcome("read", agent=agent) for agent in agents} == {"allow"}
    assert gateway.outcome("write") == "allow"
    pending, rejected = (gateway.answer("pay", {"order": order})["approval"] for order in ("1", "2"))
    assert gateway.api(f"approvals/{rejected}/reject", {}).is_success

    if restarts:
        gateway.process.stop()
    clock.set(-HOUR)
    if restarts:
        gateway = clock.serve()
    time.sleep(5)

    seen = {agent: gateway.outcome("read", agent=agent) for agent in ("quick", "spender")}
    seen |= {"new": gateway.outcome("write", agent="new"), "repeat": gateway.answer("write").get("repeat_of")}
    seen |= {"rejected": gateway.outcome("pay", {"order": "2"})}
    seen |= {"pending": gateway.api(f"approvals/{pending}").json()["state"]}
    expected = {"repeat": None, "rejected": "approval_required", "pending": "expired"}
    assert seen == {"quick": "allow", "spender": "allow", "new": "allow"} | expected
    refusal = gateway.answer("read", agent="slow")
    assert re.search(r"Retry in 2\dm", refusal["message"]), refusal


def test_a_step_forward_that_is_undone_locks_nobody_out(write, clock):
    write({"bot": {"rate": "1/2s"}})
    gateway = clock.serve()
    clock.set(400 * 24 * HOUR)
    assert gateway.outcome("read") == "allow"
    clock.set(0)
    time.sleep(3)
    assert gateway.outcome("read") == "allow"


def test_steps_back_give_no_further_calls_also_across_restarts(write, clock):
    write({"bot": {"rate": "2/30m", "budget": {"calls": 10}}})
    outcomes = []
    for start in range(3):
        gateway = clock.serve()
        for step in range(3):
            clock.set(-(3 * start + step) * HOUR)
            outcomes.append(gateway.outcome("read"))
        gateway.process.stop()
    assert outcomes == 2 * ["allow"] + 7 * ["rate_limited"]


def test_a_replay_follows_the_step(clock, project, shop):
    agents = {"bot": {"key": "key-of-bot", "rate": "1/2s"}}
    project.write({"agents": agents, "servers": {"shop": {"url": shop.url}}})
    gateway = clock.serve()
    assert gateway.outcome("read") == "allow"
    clock.set(-HOUR)
    gateway.process.expect("the clock was set back")
    wait_for(lambda: gateway.outcome("read") == "allow", "the rate's window to pass")
    gateway.process.stop()
    project.run("replay")


def test_a_replica_whose_clock_is_behind_shares_rates_and_budgets(fleet, clock):
    fleet.write({"rate": "3/30m", "budget": {"writes": 1}})
    clock.set(-HOUR)
    behind, right = clock.serve(), fleet.add()
    assert [behind.outcome("write"), right.outcome("write")] == ["allow", "budget_exhausted"]
    outcomes = [replica.outcome("read") for replica in 3 * [right, behind]]
    assert outcomes == 2 * ["allow"] + 4 * ["rate_limited"]
