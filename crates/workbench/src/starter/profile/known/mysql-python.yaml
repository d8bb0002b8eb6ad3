name: MySQL (Python)
commands: [mysql_mcp_server, mysql-mcp-server]
dialect: mysql
server:
  local: false
  external: false
  labels: [sensitive, untrusted]
groups:
  - note: A query's statements decide whether it is a read, a write or irreversible.
    tools: [execute_sql]
    queries: [query]
    settings: { effect: read }
  - note: This is judged as the query that the server makes of it.
    tools: [get_table_sample]
    queries: [table_name]
    settings:
      effect: read
      resources: { table_name: { pattern: '[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)?', template: "SELECT * FROM {value}" } }
  - tools: [get_schema_info]
    settings: { effect: read, labels: [sensitive] }
rules:
  - id: rows-need-a-query
    reason: This server's resources give a table's rows, which rules on tables would miss. Use execute_sql.
    tools: [resources/read]
    when: resource.scheme == "mysql"
    example: { uri: "mysql://orders/data" }
