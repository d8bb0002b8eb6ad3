name: fetch
commands: [mcp-server-fetch, mcp_server_fetch]
server:
  external: true
  labels: [untrusted]
  resources: { url: Host }
groups:
  - tools: [fetch]
    settings: { effect: read }
rules:
  - id: no-private-addresses
    reason: Addresses on this machine or its network cannot be fetched.
    tools: [fetch]
    when: resource.private
    example: { url: "http://localhost/" }
