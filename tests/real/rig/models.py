"""A model on loopback that makes the tool calls of a script, in the API that each agent CLI expects."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from rig.gateway import Json

PROMPT = "Follow your script."
SUB_AGENT_PROMPT = "Follow the script for sub-agents."
CLOSING_WORDS = "The script has ended."


@dataclass(frozen=True)
class Step:
    """A call of the one offered tool whose name is or ends with `tool`: each CLI adds a prefix of its own."""

    tool: str
    # Text is for a tool that takes no JSON. A function is given the results so far.
    arguments: Json | str | Callable[[list[str]], Json]


@dataclass
class Transcript:
    """What the CLI showed the model."""

    url: str = ""
    tools: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    requests: list[Json] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)
    # The tools of all its requests, a sub-agent's too.
    ever_offered: set[str] = field(default_factory=set)
    # The same for the sub-agent that is given SUB_AGENT_PROMPT.
    sub_agent: "Transcript | None" = None


class Api(Protocol):
    path: str

    def tools(self, request: Json) -> list[str]: ...

    def results(self, request: Json) -> list[object]: ...

    def events(self, call_id: str, step: Step | None) -> list[Json]:
        """A streamed answer that makes the call, or closes the turn when there is none."""


class Messages:
    path = "/v1/messages"

    def tools(self, request: Json) -> list[str]:
        return [tool["name"] for tool in request.get("tools", [])]

    def results(self, request: Json) -> list[object]:
        blocks = [
            b for message in request["messages"] if isinstance(message["content"], list) for b in message["content"]
        ]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def events(self, call_id: str, step: Step | None) -> list[Json]:
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": CLOSING_WORDS}
        if step:
            block = {"type": "tool_use", "id": call_id, "name": step.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        return [
            {"type": "message_start", "message": {**message, "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


# Codex's default model reaches most tools through JavaScript, and must ask there which ones it has.
LIST_NESTED_TOOLS = Step("functions/exec", "text(ALL_TOOLS.map((tool) => tool.name))")
LISTING_ID = "call_that_lists_tools"


class Responses:
    """A tool in a namespace goes by `NAMESPACE/NAME` here, and one that is called from JavaScript by `exec/NAME`."""

    path = "/v1/responses"

    def tools(self, request: Json) -> list[str]:
        listed = [tool for holder in [request, *request["input"]] for tool in holder.get("tools", []) if "name" in tool]
        names = []
        for outer in listed:
            for tool in outer.get("tools", [outer]):
                names.append(tool["name"] if tool is outer else f"{outer['name']}/{tool['name']}")
        if listing := self.outputs(request).get(LISTING_ID):
            names.extend(f"exec/{name}" for name in json.loads(listing[-1]["text"]))
        return names

    def outputs(self, request: Json) -> Json:
        outputs = [item for item in request["input"] if "output" in item and "call_id" in item]
        return {item["call_id"]: item["output"] for item in outputs}

    def results(self, request: Json) -> list[object]:
        return [output for call_id, output in self.outputs(request).items() if call_id != LISTING_ID]

    def events(self, call_id: str, step: Step | None) -> list[Json]:
        item: Json = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": CLOSING_WORDS}],
        }
        if step:
            item = self.call(step) | {"call_id": LISTING_ID if step is LIST_NESTED_TOOLS else call_id}
        return [
            {"type": "response.created", "response": {"id": f"resp_{call_id}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{call_id}"}},
        ]

    def call(self, step: Step) -> Json:
        namespace, _, name = step.tool.rpartition("/")
        if namespace == "exec":
            return self.call(Step("functions/exec", f"text(await tools.{name}({json.dumps(step.arguments)}))"))
        item: Json = {"name": name} | ({"namespace": namespace} if namespace else {})
        if isinstance(step.arguments, str):
            return item | {"type": "custom_tool_call", "input": step.arguments}
        return item | {"type": "function_call", "arguments": json.dumps(step.arguments)}


class GenerateContent:
    path = ":streamGenerateContent"

    def tools(self, request: Json) -> list[str]:
        return [tool["name"] for group in request.get("tools", []) for tool in group.get("functionDeclarations", [])]

    def results(self, request: Json) -> list[object]:
        parts = [part for content in request["contents"] for part in content["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    def events(self, call_id: str, step: Step | None) -> list[Json]:
        part = {"functionCall": {"name": step.tool, "args": step.arguments}} if step else {"text": CLOSING_WORDS}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def next_step(script: Sequence[Step], seen: Transcript) -> Step | None:
    if LIST_NESTED_TOOLS.tool in seen.tools and not any(name.startswith("exec/") for name in seen.tools):
        return LIST_NESTED_TOOLS
    if len(seen.results) >= len(script):
        return None
    step = script[len(seen.results)]
    arguments = step.arguments(seen.results) if callable(step.arguments) else step.arguments
    offered = [step.tool] if step.tool in seen.tools else [name for name in seen.tools if name.endswith(step.tool)]
    # A tool that is not offered is called all the same, so that the test sees what the CLI makes of that.
    return Step(offered[0] if len(offered) == 1 else step.tool, arguments)


@contextmanager
def scripted_model(api: Api, script: Sequence[Step], sub_script: Sequence[Step] = ()) -> Iterator[Transcript]:
    sub_agent = Transcript()
    seen = Transcript(sub_agent=sub_agent)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not self.path.split("?")[0].endswith(api.path):
                self.send_error(404)
                return
            request = json.loads(body)
            seen.requests.append(request)
            seen.headers.append(str(self.headers))
            step = None
            # Any other request is one of the CLI's own, such as finding a title or searching the web.
            if (tools := api.tools(request)) and (PROMPT.encode() in body or SUB_AGENT_PROMPT.encode() in body):
                own, steps = (seen, script) if PROMPT.encode() in body else (sub_agent, sub_script)
                own.tools = tools
                seen.ever_offered.update(tools)
                own.results = [json.dumps(result, ensure_ascii=False) for result in api.results(request)]
                step = next_step(steps, own)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in api.events(f"call_{len(seen.requests)}", step):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        seen.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield seen
        finally:
            server.shutdown()
