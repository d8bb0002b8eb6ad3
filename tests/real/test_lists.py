"""One item that breaks the protocol's rules does not cost the TypeScript SDK its whole list."""

import json
import sys
from pathlib import Path

import pytest

RIG = Path(__file__).parent / "rig"
OBJECT = {"type": "object"}
COMMON = [
    {},
    {"title": None, "description": 5},
    {"_meta": []},
    {"icons": "a.png"},
    {"icons": [{}, {"src": "a.png", "sizes": "48x48", "theme": "blue", "mimeType": None}]},
]
OUTPUT_PROPERTIES = [
    True,
    {"$ref": "https://example.com/a.json"},
    {"$ref": "#/$defs/absent"},
    {"type": "str"},
    {"type": "string", "required": True},
    {"nullable": True},
    {"type": "number", "exclusiveMinimum": True},
    {"enum": []},
    {"id": "a"},
    {"items": {"$ref": "#/properties/a/items"}},
    *({"pattern": pattern} for pattern in ["(", "(?P<a>a)", r"a\-b", r"\p{Greek}", "(?i)a", r"[\w-.]", r"a\Z", "a{"]),
]
TOOLS = [
    *COMMON,
    *(
        {key: schema}
        for key in ["inputSchema", "outputSchema"]
        for schema in [
            None,
            {},
            True,
            {"properties": {"a": {"type": "string"}}},
            {"type": ["object", "null"]},
            OBJECT | {"properties": [], "required": None, "$schema": 7},
            OBJECT | {"properties": {"a": True, "b": False, "c": "string", "d": None}, "required": ["a", 1]},
        ]
    ),
    *({"outputSchema": OBJECT | {"properties": {"a": schema}}} for schema in OUTPUT_PROPERTIES),
    {"annotations": None},
    {"annotations": {"readOnlyHint": "true", "title": None}},
    {"execution": {"taskSupport": "never"}},
]
PROMPTS = [
    *COMMON,
    {"arguments": None},
    {"arguments": [{}, "a", {"name": "a", "required": "yes", "description": None}]},
]
RESOURCES = [
    *COMMON,
    {"mimeType": None, "size": "12"},
    {"annotations": {"audience": ["model"], "priority": 5}},
    *(
        {"annotations": {"lastModified": time}}
        for time in ["2027-01-04", "2027-01-04T08:30:00", "2027-02-30T08:30:00Z"]
    ),
]
MENDED = {
    "tools": [{"name": f"n{n}", "inputSchema": OBJECT} | odd for n, odd in enumerate(TOOLS)],
    "prompts": [{"name": f"n{n}"} | odd for n, odd in enumerate(PROMPTS)],
    "resources": [{"name": f"n{n}", "uri": f"note:///{n}"} | odd for n, odd in enumerate(RESOURCES)],
    "resourceTemplates": [
        {"name": f"n{n}", "uriTemplate": f"note:///{n}/{{a}}"} | odd for n, odd in enumerate(RESOURCES)
    ],
}
WITHHELD = {
    "tools": [{"name": "text", "inputSchema": {"type": "string"}}, {"name": 5}, None],
    "prompts": [{"title": "nameless"}],
    "resources": [{"name": "nowhere"}],
    "resourceTemplates": [{"name": "nowhere", "uriTemplate": 5}],
}


@pytest.mark.parametrize("mode", ["enforce", "log-only"])
def test_the_sdk_reads_lists_that_hold_broken_items(project, processes, tmp_path, mode):
    saved = tmp_path / "lists.json"
    saved.write_text(json.dumps({key: items + WITHHELD[key] for key, items in MENDED.items()}))
    servers = {"odd": {"command": sys.executable, "args": [RIG / "catalogue_server.py", saved]}}
    project.write({"mode": mode, "servers": servers}, "permit (principal, action, resource);")
    gateway = project.serve()
    for kind in ["v1", "v2-legacy", "v2-modern"]:
        for path in ["/mcp", "/mcp/odd"]:
            listed = json.loads(processes.run(["node", RIG / "sdk_lists.ts", kind, gateway.url + path]).stdout)
            for key, items in MENDED.items():
                names = sorted(name.removeprefix("odd__") for name in listed[key])
                assert names == sorted(str(item["name"]) for item in items), (kind, path, key)
