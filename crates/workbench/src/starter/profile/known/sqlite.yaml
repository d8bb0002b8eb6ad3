name: SQLite
commands: [mcp-server-sqlite, mcp/sqlite]
needs_command: true
dialect: sqlite
server:
  local: false
  external: false
  labels: [sensitive]
groups:
  - note: A query's statements decide whether it is a read, a write or irreversible, whichever tool it is given to.
    tools: [read_query, write_query, create_table]
    queries: [query]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - tools: [list_tables, describe_table]
    settings: { effect: read }
  - tools: [append_insight]
    settings: { effect: write }
