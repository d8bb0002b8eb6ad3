name: Context7
commands: [context7-mcp, mcp.context7.com]
server:
  external: true
  labels: [untrusted]
groups:
  - tools: [resolve-library-id, query-docs]
    settings: { effect: read }
