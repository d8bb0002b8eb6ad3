"""Asks toolgate before each tool call, and reports how the call went."""

import json
from collections.abc import Callable

from toolgate_client import Client, Refused

TOOLS: dict[str, Callable[..., object]] = {
    "find_order": lambda customer: {"order": "A-7"},
    "refund": lambda order: {"refunded": order},
}
gate = Client("shop")


def use(tool: str, arguments: dict[str, object]) -> object:
    """Gives what the model is to see."""
    try:
        with gate.call(tool, arguments) as call:
            call.result = TOOLS[tool](**call.arguments)
    except Refused as refusal:
        return {"error": refusal.message}
    return call.result


print(json.dumps(use("refund", {"order": "A-7"})))
print(json.dumps(use("find_order", {"customer": "c-1"})))
print(json.dumps(use("refund", {"order": "A-7"})))
