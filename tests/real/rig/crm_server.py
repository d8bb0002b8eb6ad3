"""A stdio MCP server on the official Python SDK, which derives each tool's `outputSchema` from its types."""

from typing import Literal

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, Field

server = MCPServer("crm")


class Pay(BaseModel):
    cents: int
    currency: Literal["EUR", "USD"]


class Customer(BaseModel):
    id: int
    email: str = Field(pattern="^[^@]+@[^@]+$")
    card: int
    salary: Pay | None
    since: str


ANN = Customer(
    id=7, email="ann@example.com", card=4111111111111111, salary=Pay(cents=9135700, currency="EUR"), since="2027-01-04"
)


@server.tool()
def one() -> Customer:
    return ANN


@server.tool()
def many() -> list[Customer]:
    return [ANN, ANN]


@server.tool()
def as_text() -> str:
    return ANN.model_dump_json()


if __name__ == "__main__":
    server.run()
