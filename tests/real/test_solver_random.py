"""The solver's verdicts on small random projects, against `decide` on every call of a grid."""

import itertools
import json
import os
import random

import pytest

from rig.solver_projects import ALL, passes, report, write

SEEDS = range(int(os.environ.get("SOLVER_SEEDS", "24")))
REACH = {"deny": 0, "hold": 1, "allow": 2}

PATHS = ["/a", "/a/b", "/a/b/c.md", "/a/x.MD", "/ab", "/z/.env"]
CALLS = [
    *(("read", {"path": path} | more) for path in PATHS for more in [{}, {"save": True}]),
    *(("write", {"path": path, "text": "abc"}) for path in PATHS),
    *(("refund", {"amount": n, "currency": c}) for n in [-1, 50, 51, 2**63 - 1, 10**19] for c in ["EUR", "USD"]),
    *(("fetch", {"url": url}) for url in ["https://a.com/", "http://b.a.com/", "https://xa.com/", "http://10.0.0.1/"]),
    *(("search", repo | more) for repo in [{}, {"repo": "r"}, {"repo": "q"}] for more in [{}, {"limit": 99}]),
]
GRID = [
    {"agent": agent, "run": run, "steps": [{"call": f"s/{name}", "arguments": arguments, "approved": approved}]}
    for agent, run, approved, (name, arguments) in itertools.product(
        ["ann", "bob"], [{}, {"calls": 9, "labels": ["x"]}], [False, True], CALLS
    )
]

PRINCIPALS = ["principal"] * 4 + ['principal in Group::"staff"', "principal is User", 'principal == Agent::"bob"']
COMMON = [
    "context.approved",
    "context has user",
    'context.agent in Group::"guests"',
    "context.run.calls < 5",
    'context.run.labels.contains("x")',
    'action in Action::"write"',
    'resource in Path::"/a"',
    'resource in Path::"/a/b"',
    'resource == Path::"/a/b/c.md"',
    '(resource is Path && resource.extension == "md")',
    'resource in Host::"a.com"',
    'resource in Server::"s"',
    "(resource is Host && resource.private)",
    "(resource is Repo && resource.stars > 5)",
]
BY_ACTION = {
    "action": [],
    'action in Action::"read"': [],
    'action in Action::"write"': [],
    'action == Action::"s/read"': ["context.input has save", 'context.input.path like "/a*"'],
    'action == Action::"s/refund"': [
        "context.input.amount <= 50",
        "context.input.amount + 1 > 51",
        'context.input.currency == "EUR"',
    ],
    'action == Action::"s/search"': ["context.input.limit > 10", "context.input has repo"],
}
SETTINGS = {
    "allow_writes": [True, True, False],
    "agents.bob.groups": [["guests"], ["staff"], ["juniors"]],
    "users.una.groups": [["staff"], []],
    "servers.s.tools.read.write_if": [[], ["save"]],
    "servers.s.tools.write.effect": ["write", "read", "irreversible"],
    "servers.s.resources.path": ["Path", {"type": "Path", "recursive": False}],
    "servers.s.resources.repo": ["Repo", {"type": "Repo", "optional": True}],
    "servers.s.local": [False],
}


def condition(rng, atoms, depth=2):
    if depth == 0 or rng.random() < 0.4:
        return rng.choice(["{}", "!({})"]).format(rng.choice(atoms))
    return f"({condition(rng, atoms, depth - 1)} {rng.choice(['&&', '||'])} {condition(rng, atoms, depth - 1)})"


def rule(rng, effect):
    action = rng.choice(list(BY_ACTION))
    atoms = COMMON + BY_ACTION[action] * 4
    return f"{effect} ({rng.choice(PRINCIPALS)}, {action}, resource) when {{ {condition(rng, atoms)} }};"


def project(rng):
    return {
        "rules": [rule(rng, effect) for effect in ["permit"] * 4 + ["forbid"] * 2],
        "config": {key: rng.choice(values) for key, values in SETTINGS.items()},
        "stars": rng.choice([1, 9]),
    }


def mutant(rng, base):
    other, position = project(rng), rng.randrange(len(base["rules"]))
    key = rng.choice(list(SETTINGS))
    kept = base["rules"][:position] + base["rules"][position + 1 :]
    return base | rng.choice(
        [
            {"rules": kept},
            {"rules": [*kept, other["rules"][position]]},
            {"rules": [*base["rules"], other["rules"][position]]},
            {"config": base["config"] | {key: SETTINGS[key][-1]}},
            {"stars": 10 - base["stars"]},
        ]
    )


def saved(folder, described, **files):
    entities = [
        {"uid": {"type": "Repo", "id": "r"}, "attrs": {"stars": described["stars"]}},
        {"uid": {"type": "Group", "id": "juniors"}, "parents": [{"type": "Group", "id": "staff"}]},
    ]
    own = {"policies/entities.json": json.dumps(entities), "schemas/own.cedarschema": "entity Repo { stars: Long };"}
    return write(folder, "\n".join(described["rules"]), described["config"], files=own | files)


def decisions(processes, config):
    """The real decision and code for each call of the grid."""
    cases = [
        case | {"name": str(number), "steps": [case["steps"][0] | {"expect": "allow"}]}
        for number, case in enumerate(GRID)
    ]
    (config.parent / "test-vectors").mkdir()
    (config.parent / "test-vectors/grid.json").write_text(json.dumps(cases))
    outcomes = report(processes, config, "test")[1]["cases"]
    (config.parent / "test-vectors/grid.json").unlink()
    assert [outcome["name"] for outcome in outcomes] == [case["name"] for case in cases]
    return [outcome["failure"]["got"] if outcome["failure"] else "allow" for outcome in outcomes]


@pytest.mark.parametrize("seed", SEEDS)
def test_diff_finds_every_action_and_agent_that_brute_force_finds(processes, tmp_path, seed):
    rng = random.Random(seed)
    first = project(rng)
    configs = [saved(tmp_path / "first", first), saved(tmp_path / "second", mutant(rng, first))]
    sides = [(config, [REACH[got.split()[0]] for got in decisions(processes, config)]) for config in configs]
    for (old, before), (new, after) in [sides, reversed(sides)]:
        wider = [case for case, was, now in zip(GRID, before, after, strict=True) if now > was]
        found = report(processes, new, "diff", old)[1]
        print(f"brute force: {len(wider)} calls; solver: {found['verdict']}, {len(found['unknown'])} unknown")
        said = [(finding["subject"], finding["message"]) for finding in found["widened"] + found["unknown"]]
        for case in wider:
            assert any(a == case["steps"][0]["call"] and f"agent {case['agent']}," in b for a, b in said), case
        if vectors := [finding["vector"] for finding in found["widened"]]:
            assert passes(processes, new, vectors)
            assert not passes(processes, old, vectors[:1])


@pytest.mark.parametrize("seed", SEEDS)
def test_prove_proves_nothing_that_brute_force_refutes(processes, tmp_path, seed):
    rng = random.Random(seed)
    described = project(rng)
    invariant = rng.choice([rule(rng, "forbid"), rule(rng, "forbid"), described["rules"][-1]])
    config = saved(tmp_path / "project", described, **{"invariants/a.cedar": invariant})
    guard = saved(tmp_path / "guard", described | {"rules": [ALL, invariant]})
    pairs = zip(decisions(processes, config), decisions(processes, guard), strict=True)
    refuted = [got for allowed, got in pairs if allowed == "allow" != got and "invalid_arguments" not in got]
    verdict = report(processes, config, "prove")[1]["verdict"]
    print(f"brute force: {len(refuted)} calls; solver: {verdict}")
    assert verdict != "proved" or not refuted
    assert verdict == "proved" or invariant not in described["rules"]
