name: AWS documentation
commands: [aws-documentation-mcp-server]
server:
  external: true
  labels: [untrusted]
  resources: { url: Host }
groups:
  - note: The server gives no hints, so these would count as irreversible.
    tools: [read_documentation, read_sections, search_table, search_documentation, recommend]
    settings: { effect: read }
