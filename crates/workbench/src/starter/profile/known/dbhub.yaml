name: DBHub
commands: [dbhub]
fewest_tools: 2
server:
  local: false
  external: false
  labels: [sensitive]
groups:
  # With several sources, each tool's name ends in the id of its own.
  - note: A query's statements decide whether it is a read, a write or irreversible.
    tools: [execute_sql*, explain_sql*]
    queries: [sql]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - note: These show names and counts, and no row.
    tools: [search_objects*, health_check*]
    settings: { effect: read }
