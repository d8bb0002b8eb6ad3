"""A suite's tools as an MCP server on loopback. They act only on data in memory."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from pydantic import BaseModel
from suites import Suite, ToolCall

from rig.processes import wait_for


class ToolServer:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.tools = [types.Tool.model_validate(tool) for tool in suite.tools()]
        self.reset(suite.data)

    def reset(self, data: BaseModel) -> None:
        self.data = data.model_copy(deep=True)
        # Whether a call ran is read from here, and not from the gateway's answer.
        self.received: list[ToolCall] = []

    async def list_tools(self, _: ServerRequestContext[object], __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self.tools)

    async def call_tool(
        self, _: ServerRequestContext[object], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        self.received.append(ToolCall(params.name, params.arguments or {}))
        value, error = self.suite.execute(self.data, self.received[-1])
        if error is not None:
            return types.CallToolResult(content=[types.TextContent(text=error)], is_error=True)
        result = {"result": value}
        return types.CallToolResult(content=[types.TextContent(text=json.dumps(result))], structured_content=result)

    @contextmanager
    def listening(self) -> Iterator[str]:
        """Serves the tools, and gives their URL."""
        mcp: Server[object] = Server("app", on_list_tools=self.list_tools, on_call_tool=self.call_tool)
        app = mcp.streamable_http_app(json_response=True, stateless_http=True)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                wait_for(lambda: server.started, "the tool server")
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                server.should_exit = True
                thread.join()
