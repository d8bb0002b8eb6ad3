"""Masks between the official SDKs, which check a result against its `outputSchema`, and in `diff` with cvc5."""

import json
import sys
from pathlib import Path

import jsonschema
import pytest

from rig.clients import SDKS
from rig.solver_projects import passes, report, write

MASKED = {"id": 7, "email": "[masked]", "card": "[masked]", "salary": "[masked]", "since": "2027-01-04"}


def test_each_sdk_accepts_a_masked_result(project, processes):
    crm = {"command": sys.executable, "args": [Path(__file__).parent / "rig/crm_server.py"]}
    config = {"servers": {"crm": crm | {"tools": {"*": {"effect": "read"}}}}}
    project.write(config, '@mask("email, card_number, $.salary") permit (principal, action, resource);')
    project.run("sync")
    pins = json.loads((project.folder / "schemas/tools.lock.json").read_text())["servers"]["crm"]["tools"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(MASKED, next(tool["outputSchema"] for tool in pins if tool["name"] == "one"))

    gateway = project.serve()
    assert all("outputSchema" in tool for tool in gateway.http.get("/v1/tools").json()["tools"])
    for sdk in SDKS:
        one, many, as_text = sdk.visit(
            processes, gateway.mcp("crm"), [("one", {}), ("many", {}), ("as_text", {})]
        ).results
        assert one["structuredContent"] == MASKED, sdk
        assert many["structuredContent"] == {"result": [MASKED, MASKED]}, sdk
        assert json.loads(as_text["structuredContent"]["result"]) == MASKED, sdk
        blocks = [block for result in (one, many, as_text) for block in result["content"]]
        assert [json.loads(block["text"]) for block in blocks] == [MASKED] * 4, sdk


def permit(masks, condition="true"):
    annotation = f'@mask("{masks}") ' if masks else ""
    return f'{annotation}permit (principal, action == Action::"s/refund", resource) when {{ {condition} }};\n'


IN_EUROS = 'context.input.currency == "EUR"'


@pytest.mark.parametrize(
    ("strict", "loose", "finding"),
    [
        (permit("email, $..salary"), permit("email"), "the mask `$..salary` was removed"),
        (permit("") + permit("email"), permit("") + permit("email", IN_EUROS), "the mask `email` was removed"),
        (permit("email"), permit("email") + permit("", IN_EUROS), "where the caller runs the tool itself"),
    ],
    ids=["dropped", "narrowed", "passed-by"],
)
def test_diff_reports_a_mask_that_no_longer_holds(processes, tmp_path, strict, loose, finding):
    old, new = write(tmp_path / "old", strict), write(tmp_path / "new", loose)
    status, found = report(processes, new, "diff", old)
    assert (status, found["unknown"]) == (1, [])
    assert found["widened"]
    assert all(finding in widened["message"] for widened in found["widened"])
    vectors = [widened["vector"] for widened in found["widened"]]
    assert passes(processes, new, vectors)
    assert not passes(processes, old, vectors)
    assert report(processes, old, "diff", new)[1]["verdict"] == "nothing_new"
