"""`toolgate-tools`: keeps a server's `declare` in the config the same as the tools in an agent's code."""

import argparse
import difflib
import importlib
import json
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

import yaml

from toolgate_client.call import Json

# The adapter for each package that an agent's class can come from.
_ADAPTERS = {"langgraph": "langchain", "agents": "openai_agents", "pydantic_ai": "pydantic_ai"}


class _DeclareError(Exception):
    pass


def main() -> int:
    parser = argparse.ArgumentParser(prog="toolgate-tools", description="Declares an agent's tools in the config.")
    parser.add_argument("action", choices=["write", "check"], help="`check` exits with 1 if the config differs")
    parser.add_argument("server", help="the server's name in the config")
    parser.add_argument("agents", nargs="+", metavar="MODULE:AGENT", help="an agent to import, such as shop:agent")
    parser.add_argument("--config", type=Path, default=Path("toolgate.yaml"), help="default: toolgate.yaml")
    options = parser.parse_args()
    sys.path.insert(0, str(Path.cwd()))
    try:
        return _run(options.action, options.server, options.agents, options.config)
    except (_DeclareError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except (UnicodeError, yaml.YAMLError) as error:
        # The parser's own text would quote a line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f"{options.config}:{mark.line + 1}" if mark else options.config
        print(f"error: {place}: {getattr(error, 'problem', 'it is not YAML in UTF-8')}", file=sys.stderr)
    return 2


def _run(action: str, server: str, agents: list[str], file: Path) -> int:
    saved = file.read_bytes().decode()
    text = saved.removeprefix("\ufeff").replace("\r\n", "\n")
    config = _load(text)
    match config:
        case {"servers": dict(servers)} if isinstance(servers.get(server), dict) and servers[server]:
            declared = servers[server].get("declare") or {}
        case _:
            raise _DeclareError(f"{file} has no server `{server}`: add `{server}: {{ declare: {{}} }}` under `servers`")
    tools = _tools_of(agents)
    before, after = (_dump(_load(json.dumps(each, default=str)), sort=True).splitlines() for each in (declared, tools))
    if before == after:
        print(f"{file} declares the {len(tools)} tools of the code")
        return 0
    print("\n".join(difflib.unified_diff(before, after, str(file), "code", lineterm="", n=5)))
    if action == "check":
        print(f"{file} differs from the code: run `toolgate-tools write`, and review the change", file=sys.stderr)
        return 1
    written = _with_declare(text, server, tools)
    config["servers"][server] = config["servers"][server] | {"declare": tools}
    try:
        is_intact = _load(written) == config
    except yaml.YAMLError:
        is_intact = False
    if not is_intact:
        raise _DeclareError(f"{file} was left as it is: write the server `{server}` without anchors and aliases")
    if "\r\n" in saved:
        written = written.replace("\n", "\r\n")
    file.write_bytes(written.encode("utf-8-sig" if saved.startswith("\ufeff") else "utf-8"))
    return 0


def _tools_of(agents: list[str]) -> Json:
    tools: Json = {}
    for place in agents:
        try:
            agent = pkgutil.resolve_name(place)
            packages = [kind.__module__.partition(".")[0] for kind in type(agent).__mro__]
            adapter = next((_ADAPTERS[package] for package in packages if package in _ADAPTERS), None)
            if adapter is None:
                raise TypeError("it is no agent of LangChain, the OpenAI Agents SDK or Pydantic AI")
            found = list(importlib.import_module(f"toolgate_client.{adapter}").declarations(agent))
        except Exception as error:
            raise _DeclareError(f"cannot list the tools of `{place}`: {error!r}") from error
        for name, description, schema in found:
            tool = ({"description": description} if description else {}) | {"schema": schema}
            if tools.setdefault(name, tool) != tool:
                raise _DeclareError(f"two different tools are named `{name}`")
    if not tools:
        raise _DeclareError("the code has no tools")
    plain: Json = json.loads(json.dumps(dict(sorted(tools.items()))))
    return plain


def _with_declare(text: str, server: str, tools: Json) -> str:
    """Changes only the text of `declare`, so that the file keeps its comments and its layout."""
    settings: Any = yaml.compose(text, yaml.SafeLoader)
    for name in ("servers", server):
        settings = next((value for key, value in settings.value if key.value == name), None)
        if settings is None:
            return text
    key, old = next(((key, value) for key, value in settings.value if key.value == "declare"), (None, None))
    start: yaml.Mark = (key or settings.value[0][0]).start_mark
    line_break = "\n" + " " * start.column
    new = f'"declare": {json.dumps(tools, indent=2)}' if settings.flow_style else _dump({"declare": tools}).rstrip()
    new = new.replace("\n", line_break)
    if old is None:
        return text[: start.index] + new + ("," if settings.flow_style else "") + line_break + text[start.index :]
    # A block's own end lies after the comments that follow it.
    while isinstance(old, yaml.CollectionNode) and not old.flow_style:
        old = old.value[-1][1] if isinstance(old, yaml.MappingNode) else old.value[-1]
    return text[: start.index] + new + text[len(text[: old.end_mark.index].rstrip()) :]


def _load(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return yaml.safe_load(text)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave `1e3` bare, which the gateway's newer YAML reads as a number.
        is_plain = re.fullmatch(r"[A-Za-z_$][ -~]*", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def _dump(value: object, sort: bool = False) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=sort, allow_unicode=True, width=sys.maxsize)
