"""Grants on two replicas, in the console, and before the solver."""

import time
from datetime import datetime

import pytest

from rig.browser import ENTER
from rig.solver_projects import passes, report, write
from test_console import browser, site  # noqa: F401

ON_CALL = 'forbid (principal is User, action == Action::"shop/pay", resource) unless { principal in Group::"on-call" };'
GRANTABLE = {"on-call": {"operators": ["admin"]}}


def test_a_grant_ends_on_time_on_both_replicas_across_a_restart(fleet):
    fleet.write({"user": "ann"}, policies=ON_CALL, grantable=GRANTABLE)
    one, other = fleet.pair()
    assert [one.outcome("pay"), other.outcome("pay")] == ["forbidden"] * 2
    grant = fleet.command("grant", "--user", "ann", "--group", "on-call", "--for", "10s", "--reason", "INC-7")
    expires = datetime.fromisoformat(grant["granted"]["expires"]).timestamp()
    assert [one.outcome("pay"), other.outcome("pay")] == ["allow"] * 2
    other.process.stop()
    replicas = [one, fleet.add()]
    seen = set()
    while time.time() < expires + 0.5:
        for number, replica in enumerate(replicas):
            before, outcome = time.time(), replica.outcome("pay")
            assert before < expires if outcome == "allow" else time.time() >= expires
            seen.add((number, outcome))
        time.sleep(0.02)
    assert seen == {(number, outcome) for number in (0, 1) for outcome in ("allow", "forbidden")}
    fleet.records("grant_expired", 1)
    assert [replica.api("grants").json()["grants"] for replica in replicas] == [[], []]
    time.sleep(1.2)
    assert len(fleet.records("grant_expired", 1)) == 1
    fleet.project.run("replay")


def test_the_very_next_call_on_another_replica_sees_a_grant_a_revocation_and_a_stop(fleet):
    fleet.write({"user": "ann"}, policies=ON_CALL, grantable=GRANTABLE)
    one, other = fleet.pair()
    for _ in range(15):
        assert one.api("grants", {"user": "ann", "group": "on-call", "for": "1h", "reason": "INC-7"}).is_success
        assert other.outcome("pay") == "allow"
        assert other.api("grants/revoke", {"user": "ann"}).is_success
        assert one.outcome("pay") == "forbidden"
        one, other = other, one
    assert one.api("stop", {"user": "ann"}).json()["recorded"]
    assert [other.outcome("read"), other.outcome("read", agent="other")] == ["stopped", "allow"]
    assert len(fleet.records("requested", 32)) == 32


def test_an_operator_grants_and_revokes_in_the_console(site, browser):  # noqa: F811
    site.config["grantable"] = {"on-call": {"operators": ["ada"]}}
    site.serve()
    site.enter(page="grants")
    browser.find(".empty", "No grant is in force")
    browser.type("name", "bob")
    browser.type("reason", "<b>INC-7</b>" + ENTER)
    browser.find("td", "<b>INC-7</b>")
    browser.click("td button", "Revoke")
    browser.click("dialog button", "Revoke")
    browser.find(".empty", "No grant is in force")
    changes = [record for record in site.project.journal() if record["event"].startswith("grant")]
    assert [(it["event"], it["by"]) for it in changes] == [("granted", "ada"), ("grant_revoked", "ada")]


REFUNDS = 'permit (principal in Group::"on-call", action == Action::"s/refund", resource);'
TOKENS = {"issuers": [{"issuer": "https://id.example.com", "audience": "gate"}]}


def grantable(**settings):
    return {"grantable.on-call": {"operators": ["admin"], **settings}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, grantable()),
        (grantable(agents=["bob"]), grantable(agents=["ann", "bob"])),
        (grantable(agents=["bob"]), grantable(agents=["bob"], users=["una"])),
        (TOKENS, TOKENS | grantable(agents=["ann"])),
    ],
)
def test_a_group_that_more_can_be_granted_is_a_widening(processes, tmp_path, old, new):
    old, new = write(tmp_path / "old", REFUNDS, old), write(tmp_path / "new", REFUNDS, new)
    found = report(processes, new, "diff", old)[1]
    vectors = [finding["vector"] for finding in found["widened"]]
    assert vectors and not found["unknown"] and all(vector["grants"] for vector in vectors), found
    assert passes(processes, new, vectors)
    assert report(processes, old, "diff", new)[1]["verdict"] == "nothing_new"


def test_more_operators_longer_grants_and_lost_alerts_are_widenings(processes, tmp_path):
    alerts = {"alerts": [{"on": ["forbidden"], "url": "${ALERT_URL}"}], "operators.olga": {}}
    old = write(tmp_path / "old", REFUNDS, grantable(max="1h") | alerts)
    new = write(tmp_path / "new", REFUNDS, grantable(operators=["admin", "olga"]) | alerts | {"alerts": []})
    widened = {finding["subject"] for finding in report(processes, new, "diff", old)[1]["widened"]}
    assert widened == {"grantable.on-call.operators", "grantable.on-call.max", "alerts"}
    assert report(processes, old, "diff", new)[1]["verdict"] == "nothing_new"


@pytest.mark.parametrize(
    ("config", "verdict"), [({}, "proved"), (grantable(), "broken"), (grantable(users=["una"]), "proved")]
)
def test_an_invariant_must_hold_for_whoever_can_be_granted_the_group(processes, tmp_path, config, verdict):
    files = {"invariants/a.cedar": 'forbid (principal == Agent::"ann", action == Action::"s/refund", resource);'}
    assert report(processes, write(tmp_path / "p", REFUNDS, config, files=files), "prove")[1]["verdict"] == verdict
