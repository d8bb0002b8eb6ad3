name: Postgres MCP
commands: [postgres-mcp]
needs_command: true
dialect: postgres
server:
  local: false
  external: false
  labels: [sensitive]
groups:
  - note: A query's statements decide whether it is a read, a write or irreversible.
    tools: [execute_sql, explain_query]
    queries: [sql]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - note: With the method `llm`, these send queries to a model's provider.
    tools: [analyze_query_indexes]
    queries: [queries]
    settings: { effect: read, external: true }
  - tools: [analyze_workload_indexes]
    settings: { effect: read, external: true }
  - note: These show names, counts and the text of earlier queries, and no row.
    tools: [list_schemas, list_objects, get_object_details, analyze_db_health, get_top_queries]
    settings: { effect: read }
