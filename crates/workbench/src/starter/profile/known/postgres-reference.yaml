name: PostgreSQL reference
commands: ["@modelcontextprotocol/server-postgres", mcp-server-postgres, mcp/postgres]
needs_command: true
dialect: postgres
server:
  local: false
  external: false
  labels: [sensitive, untrusted]
groups:
  - note: The server's read-only transaction ends at a COMMIT in the query, so the statements decide the effect.
    tools: [query]
    queries: [sql]
    settings: { effect: read }
