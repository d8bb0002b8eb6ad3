"""`context.local` in `diff` and `prove`, with the real cvc5. Python's own zone rules are the reference."""

import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from rig.solver_projects import TEXT, passes, report, tool, write

DAY, DATE, HOUR, MINUTE = (f"context.local.{name}" for name in ["weekday", "date", "hour", "minute"])
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
OFFICE = f'!["sat", "sun"].contains({DAY}) && {HOUR} >= 9 && {HOUR} < 17'
UTC_HOURS = 'context.now.toTime() >= duration("{}h") && context.now.toTime() < duration("{}h")'
DATES = ", ".join(f'datetime("2027-01-0{day}")' for day in range(4, 9))
TABLE = f"[{DATES}].contains(context.now.toDate())"
BERLIN = "Europe/Berlin"


def project(condition, zone=BERLIN, **more):
    return {
        "policies": f"permit (principal, action, resource) when {{ {condition} }};",
        "config": {"timezone": zone, "agents.bob": None},
        "tools": [tool("deploy", "write", {"day": TEXT})],
        **more,
    }


def pair(old, new, zone=BERLIN):
    return project(old, zone), project(new, zone)


def window(start, end):
    return f'context.now >= datetime("{start}") && context.now < datetime("{end}")'


# The second permits more than the first, and the first nothing that the second does not.
WIDER = {
    "an hour": pair(OFFICE, OFFICE.replace("17", "18")),
    "a weekday": pair(OFFICE, OFFICE.replace('"sat", ', "")),
    "a minute": pair(f"{HOUR} * 60 + {MINUTE} < 510", f"{HOUR} * 60 + {MINUTE} <= 510", "Asia/Kathmandu"),
    "a holiday": pair(f'{OFFICE} && {DATE} != "2027-12-24"', OFFICE),
    "a yearly holiday": pair(f'{OFFICE} && !({DATE} like "*-12-25")', OFFICE),
    "months": pair(f'{DATE} like "*-01-*"', f'!({DATE} like "*-12-*")'),
    "a rare day": pair("false", f'{DATE} like "*-02-29" && {DAY} == "sun" && {HOUR} == 0'),
    "a far year": pair("false", f'{DATE} like "2345-06-*"'),
    "the hour that comes twice": pair("false", f'{DATE} == "2027-10-31" && {HOUR} == 2'),
    "an argument that is the date": pair("false", f"context has input.day && context.input.day == {DATE}"),
    "summer time": pair(UTC_HOURS.format(8, 15), f"{HOUR} >= 9 && {HOUR} < 17"),
    "a fixed offset": pair(
        UTC_HOURS.format(9, 17).replace("now", 'now.offset(duration("1h"))') + f" && {HOUR} > 8", f"{HOUR} > 8"
    ),
    "a table of dates that ends": pair(TABLE, f'!["sat", "sun"].contains({DAY})', "UTC"),
    "a short window": pair("false", f'{window("2027-01-04", "2027-01-06")} && {DAY} == "wed"'),
}
SAME = {
    "the other weekdays": pair(f'!["sat", "sun"].contains({DAY})', f"{json.dumps(WEEKDAYS[:5])}.contains({DAY})"),
    "a holiday on a Saturday": pair(f'{OFFICE} && {DATE} != "2027-12-25"', OFFICE),
    "the hour that is skipped": pair("false", f'{DATE} == "2027-03-28" && {HOUR} == 2'),
    "a pattern or its dates": pair(f'["2027-01-30", "2027-01-31"].contains({DATE})', f'{DATE} like "2027-01-3*"'),
    "a window without that day": pair("false", f'{window("2027-01-04", "2027-01-06")} && {DAY} == "fri"'),
    "from now to local": pair(UTC_HOURS.format(9, 17), f"{HOUR} >= 9 && {HOUR} < 17", "UTC"),
    "a zone with the same rules": (project(OFFICE), project(OFFICE, "Europe/Paris")),
    "a zone and the hours moved alike": (project(f"{HOUR} == 9"), project(f"{HOUR} == 8", "Europe/London")),
    "a zone that no rule reads": (project("true"), project("true", "Asia/Tokyo")),
}
OTHER_ZONES = {
    "another offset": (OFFICE, BERLIN, "America/New_York"),
    "only in summer": (OFFICE, "UTC", "Europe/London"),
    "the same hour on another day": (f'{DAY} == "mon"', "Pacific/Honolulu", "Pacific/Kiritimati"),
    "a date": (f'{DATE} == "2027-06-01"', "UTC", BERLIN),
    "a pattern": (f'{DATE} like "*-12-25"', BERLIN, "UTC"),
}
CHANGED_ZONES = {name: (project(test, old), project(test, new)) for name, (test, old, new) in OTHER_ZONES.items()} | {
    "only between two zones' changes": (project(f"{HOUR} == 9", "America/New_York"), project(f"{HOUR} == 15"))
}


@pytest.fixture
def diff(processes, tmp_path):
    def compare(old, new):
        configs = write(tmp_path / "old", **old), write(tmp_path / "new", **new)
        return report(processes, configs[1], "diff", configs[0])[1]

    return compare


@pytest.mark.parametrize(("old", "new"), (WIDER | CHANGED_ZONES).values(), ids=WIDER | CHANGED_ZONES)
def test_a_widening_comes_with_a_time_at_which_it_replays(diff, processes, tmp_path, old, new):
    found = diff(old, new)
    assert (found["verdict"], found["unknown"]) == ("widened", []), found
    vectors = [finding["vector"] for finding in found["widened"]]
    assert passes(processes, tmp_path / "new/toolgate.yaml", vectors)
    assert not passes(processes, tmp_path / "old/toolgate.yaml", vectors[:1])


NOTHING_NEW = SAME | {f"without {name}": (new, old) for name, (old, new) in WIDER.items()}


@pytest.mark.parametrize(("old", "new"), NOTHING_NEW.values(), ids=NOTHING_NEW)
def test_what_permits_no_further_time_is_nothing_new(diff, old, new):
    found = diff(old, new)
    assert found["verdict"] == "nothing_new", found


def test_invariants_on_the_local_time_are_proved_or_broken_at_a_real_time(processes, tmp_path):
    invariants = {
        "no-sundays": f'{DAY} == "sun"',
        "not-before-seven-in-utc": 'context.now.toTime() < duration("7h")',
        "not-before-eight-in-utc": 'context.now.toTime() < duration("8h")',
    }
    text = "".join(
        f'@id("{id}") forbid (principal, action, resource) when {{ {it} }};' for id, it in invariants.items()
    )
    _, found = report(processes, write(tmp_path, **project(OFFICE, files={"invariants/a.cedar": text})), "prove")
    assert [proof["status"] for proof in found["invariants"]] == ["proved", "proved", "broken"]
    local = datetime.fromisoformat(found["invariants"][2]["counterexample"]["vector"]["now"]).astimezone(
        ZoneInfo(BERLIN)
    )
    assert (local.hour, local.dst()) == (9, timedelta(hours=1))


def at(instant, zone):
    """The condition that holds in the minute of this instant."""
    local = instant.astimezone(ZoneInfo(zone))
    tests = {DAY: WEEKDAYS[local.weekday()], DATE: local.date().isoformat(), HOUR: local.hour, MINUTE: local.minute}
    return " && ".join(f"{member} == {json.dumps(value)}" for member, value in tests.items())


@pytest.mark.parametrize("seed", range(4))
def test_the_model_leaves_out_no_real_time(diff, seed):
    """Only one minute tells the versions apart, so a false fact about the calendar would hide it."""
    rng = random.Random(seed)
    zones = [BERLIN, "America/St_Johns", "Australia/Lord_Howe", "Pacific/Kiritimati", "Pacific/Pago_Pago", "UTC"]
    old_zone, new_zone = zones[seed], rng.choice(zones)
    near_a_change = rng.choice([(2027, 3, 14), (2027, 3, 28), (2027, 4, 3), (2027, 10, 2), (2027, 11, 7)])
    instant = datetime(*near_a_change, tzinfo=UTC) + timedelta(minutes=rng.randrange(24 * 60))
    found = diff(project(f"!({at(instant, old_zone)})", old_zone), project(at(instant, new_zone), new_zone))
    local = datetime.fromisoformat(found["widened"][0]["vector"]["now"])
    assert [at(local, zone) for zone in (old_zone, new_zone)] == [at(instant, zone) for zone in (old_zone, new_zone)]
