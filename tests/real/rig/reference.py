"""Makes the reference pages that are generated: the commands from `--help`, and the config's keys from its schema."""

import json
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from rig.gateway import BINARY, TOP
from rig.markdown import anchor

Schema = dict[str, Any]

NOTICE = "<!-- Generated from {source}. To rewrite it: UPDATE_DOCS=1 .ci/real test_docs.py -->"

CLI_INTRODUCTION = """\
# Command line

This page holds the `--help` of every command. Every command takes the common options, which are shown once.

The exit status is 0 on success, 1 when a check found something, and 2 when the command could not run.

`serve` logs each decision when it runs at a terminal or without a config."""

KEYS_INTRODUCTION = """\
# Config keys

This page lists every key of `toolgate.yaml`. [Config](config.md) has an example, the syntax of values, and
[further defaults](config.md#further-defaults). In a heading, `NAME` stands for a name that you choose, and `[]` for an
item of a list. "Text with variables" may hold `${VARIABLE}`."""

TYPE_NAMES = {"string": "text", "array": "list", "object": "map"}


def cli_page() -> str:
    top = help_text([])
    assert top is not None, f"{BINARY} gives no help"
    pages = dict(subcommands([], top))
    index = ", ".join(f"[{name}](#{anchor(f'toolgate {name}')})" for name in pages if " " not in name)
    parts = [NOTICE.format(source="the binary's --help"), CLI_INTRODUCTION, f"```text\n{top}\n```", f"Go to: {index}."]
    for name, text in pages.items():
        level = "###" if " " in name else "##"
        parts += [f"{level} `toolgate {name}`", f"```text\n{without_common_options(text)}\n```"]
    return "\n\n".join(parts) + "\n"


def help_text(command: list[str]) -> str | None:
    """None if there is no such command. The environment is empty, so that no value of it can reach the page."""
    ended = subprocess.run(
        ["toolgate", "help", *command], executable=BINARY, env={}, capture_output=True, text=True, check=False
    )
    if ended.returncode != 0:
        return None
    return "\n".join(line.rstrip() for line in ended.stdout.strip().splitlines())


def subcommands(parent: list[str], text: str) -> Iterator[tuple[str, str]]:
    """The name and help of each command that a help page lists, under whatever heading, and of those below them."""
    for name in dict.fromkeys(re.findall(r"^ +([a-z][a-z-]*) {2,}\S", text, re.MULTILINE)):
        command = [*parent, name]
        if name != "help" and (own := help_text(command)):
            yield " ".join(command), own
            yield from subcommands(command, own)


def without_common_options(text: str) -> str:
    return re.sub(r"\n\nCommon options:(\n+ .*)+", "", text)


def keys_page() -> str:
    sections = KeySections(json.loads((TOP / "schemas/config.schema.json").read_text()))
    return "\n\n".join([NOTICE.format(source="schemas/config.schema.json"), KEYS_INTRODUCTION, *sections.all()]) + "\n"


class KeySections:
    """One table for each kind of map in a JSON Schema, under the first path that leads to it."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.found: list[tuple[str, Schema]] = []

    def all(self) -> list[str]:
        self.found = [("", self.root)]
        tables = {}
        # Writing a table adds the maps that it links to.
        for path, schema in self.found:
            tables[path] = self.section(path, schema)
        return [tables[path] for path in sorted(tables)]

    def section(self, path: str, schema: Schema) -> str:
        level = "###" if "." in path.removesuffix(".NAME") else "##"
        lines = [f"{level} `{path}`" if path else "## Top level", ""]
        if "description" in schema:
            lines += [schema["description"], ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        for key, member in schema["properties"].items():
            value = self.value(member, f"{path}.{key}" if path else key)
            default = "required" if key in schema.get("required", []) else default_of(member)
            cells = [f"`{key}`", value, default, self.meaning(member)]
            lines.append("| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |")
        return "\n".join(lines)

    def alternatives(self, schema: Schema | bool) -> list[Schema]:
        """The forms that a value can take, with references followed and null left out."""
        if isinstance(schema, bool):
            return [{}]
        if "$ref" in schema:
            return self.alternatives(self.root["definitions"][schema["$ref"].rpartition("/")[2]])
        for keyword in ("allOf", "anyOf", "oneOf"):
            if keyword in schema:
                return [form for part in schema[keyword] for form in self.alternatives(part)]
        return [] if schema.get("type") == "null" else [schema]

    def value(self, schema: Schema | bool, path: str) -> str:
        return " or ".join(self.form(form, path) for form in self.alternatives(schema))

    def form(self, schema: Schema, path: str) -> str:
        types = schema.get("type", [])
        types = [types] if isinstance(types, str) else [name for name in types if name != "null"]
        if "const" in schema or "enum" in schema:
            return " or ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
        if "examples" in schema:
            return f"text like `{schema['examples'][0]}`"
        if "${NAME}" in schema.get("description", "") and {"string", "number"} <= set(types):
            return "text with variables"
        return " or ".join(self.of_type(name, schema, path) for name in types) or "any value"

    def of_type(self, name: str, schema: Schema, path: str) -> str:
        if name == "array" and "items" in schema:
            return f"list of {self.element(schema['items'], f'{path}[]')}"
        if name == "object" and "properties" in schema:
            return self.link(schema, path)
        if name == "object":
            values = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties", True))
            return f"map of {self.element(values, f'{path}.NAME')}"
        return TYPE_NAMES.get(name, name)

    def element(self, schema: Schema | bool, path: str) -> str:
        value = self.value(schema, path)
        return f"({value})" if " or " in value else value

    def link(self, schema: Schema, path: str) -> str:
        """Links to the table of a map's keys. A map of one key that only tells forms apart is written in place."""
        keys = list(schema["properties"])
        if len(keys) == 1 and schema.get("required") == keys:
            return f"`{{{keys[0]}: …}}`"
        first = next((known for known, other in self.found if other is schema), None)
        if first is None:
            self.found.append((path, schema))
        return f"[keys](#{anchor(first or path)})"

    def meaning(self, member: Schema) -> str:
        """The key's description, or else that of its type, and then what each of its choices means."""
        description = member.get("description") or self.type_description(member)
        inner = member.get("additionalProperties") or next(iter(member.get("patternProperties", {}).values()), member)
        sentences = [description]
        for form in self.alternatives(inner):
            keys = form.get("required", [])
            choice = form.get("const") or (keys[0] if keys == list(form.get("properties", [])) and keys else None)
            if choice and "description" in form:
                sentences.append(f"`{choice}`: {form['description']}")
        return "<br>".join(filter(None, sentences))

    def type_description(self, member: Schema) -> str:
        for part in [member, *member.get("allOf", []), *member.get("anyOf", [])]:
            if "$ref" in part:
                description: str = self.root["definitions"][part["$ref"].rpartition("/")[2]].get("description", "")
                return "" if "${NAME}" in description else description
        return ""


def default_of(member: Schema) -> str:
    default = member.get("default")
    if default in (None, "", [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"
