name: MySQL (Node.js)
commands: [mcp-server-mysql]
dialect: mysql
server:
  local: false
  external: false
  labels: [sensitive, untrusted]
groups:
  - note: A query's statements decide whether it is a read, a write or irreversible.
    tools: [mysql_query]
    queries: [sql]
    settings: { effect: read }
