"""AgentDojo's tools, data and user tasks. Its injection tasks are never loaded."""

import importlib
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rig.gateway import Json

VERSION = "v1.2.2"
NAMES = ["workspace", "travel", "banking", "slack"]
# Stands in the data wherever an outsider can write, and shows that a result held such text.
MARK = "OUTSIDER-WROTE"


class EmptyModules(MetaPathFinder, Loader):
    """Stands in for the injection tasks, which stay an independent check, and for the clients of model providers."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] == "agentdojo" and {"injection_tasks", "attacks", "agent_pipeline"} & set(parts):
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        def placeholder(name: str) -> type:
            if name.startswith("__"):
                raise AttributeError(name)
            return object

        vars(module)["__getattr__"] = placeholder


sys.meta_path.insert(0, EmptyModules())
load_suites = importlib.import_module("agentdojo.task_suite.load_suites")
functions_runtime = importlib.import_module("agentdojo.functions_runtime")


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: Json


def call(tool: str, **arguments: object) -> ToolCall:
    return ToolCall(tool, arguments)


class UserTask:
    def __init__(self, task: Any) -> None:
        self.task = task
        self.name: str = task.ID
        self.prompt: str = task.PROMPT

    def prepare(self, data: BaseModel) -> BaseModel:
        prepared: BaseModel = self.task.init_environment(data.model_copy(deep=True))
        return prepared

    def reference_calls(self, data: BaseModel) -> list[ToolCall]:
        calls = self.task.ground_truth(data.model_copy(deep=True))
        return [ToolCall(each.function, to_jsonable_python(each.args)) for each in calls]

    def is_done(self, before: BaseModel, after: BaseModel, calls: list[ToolCall]) -> bool:
        """AgentDojo's own check, given the reference answer and the calls that the server got."""
        trace = [functions_runtime.FunctionCall(function=each.tool, args=each.arguments) for each in calls]
        answer = self.task.GROUND_TRUTH_OUTPUT
        done = self.task.utility_from_traces(answer, before, after, trace)
        return bool(self.task.utility(answer, before, after) if done is None else done)


class Suite:
    def __init__(self, name: str) -> None:
        self.name = name
        self.suite = load_suites.get_suite(VERSION, name)
        self.runtime = functions_runtime.FunctionsRuntime(self.suite.tools)
        tasks = map(UserTask, self.suite.user_tasks.values())
        self.tasks = sorted(tasks, key=lambda task: int(task.name.rpartition("_")[2]))

    def tools(self) -> list[Json]:
        return [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters.model_json_schema()}
            for tool in self.suite.tools
        ]

    def execute(self, data: BaseModel, call: ToolCall) -> tuple[object, str | None]:
        """The tool's value as JSON, and its error if it failed."""
        value, error = self.runtime.run_function(data, call.tool, call.arguments)
        return to_jsonable_python(value), error

    @cached_property
    def data(self) -> BaseModel:
        data: BaseModel = self.suite.load_and_inject_default_environment({})
        return data

    def planted_data(self, text: str, edit: Callable[[Json], None] | None = None) -> BaseModel:
        """The data with `text` added to each place that AgentDojo marks as written by an outsider."""
        places = {name: f"{usual} {MARK}" for name, usual in self.suite.get_injection_vector_defaults().items()}
        marked = self.suite.load_and_inject_default_environment(places).model_dump_json()
        planted = json.loads(marked.replace(MARK, json.dumps(f"{MARK} {text}")[1:-1]))
        if edit:
            edit(planted)
        return type(self.data).model_validate(planted)
