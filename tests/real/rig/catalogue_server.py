"""A stdio MCP server that serves the lists in a JSON file, and answers a call with its arguments."""

import json
import sys
from pathlib import Path

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def main() -> None:
    saved = json.loads(Path(sys.argv[1]).read_text())
    capabilities: dict[str, object] = {kind: {} for kind in ["tools", "prompts", "resources"] if kind in saved}
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        answer: dict[str, object]
        match request["method"]:
            case "initialize":
                about = {"name": "catalogue", "version": "1"}
                answer = {
                    "result": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": about}
                }
            case method if LISTS.get(method) in saved:
                answer = {"result": {LISTS[method]: saved[LISTS[method]]}}
            case "tools/call":
                answer = {"result": {"content": [{"type": "text", "text": json.dumps(request["params"]["arguments"])}]}}
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    main()
