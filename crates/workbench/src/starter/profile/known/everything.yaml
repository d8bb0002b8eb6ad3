name: MCP reference
commands: [server-everything]
server:
  external: false
groups:
  - tools: [echo, get-sum, get-annotated-message, get-resource-links, get-resource-reference, get-structured-content,
            get-tiny-image, trigger-long-running-operation]
    settings: { effect: read }
  - note: This shows the server's environment.
    tools: [get-env]
    settings: { effect: read, labels: [sensitive] }
  - note: This fetches a URL. A `data:` URI is Host::"data".
    tools: [gzip-file-as-resource]
    settings: { effect: write, external: true, labels: [untrusted], resources: { data: { type: Host, pattern: "(data):.*|.*" } } }
  - tools: [toggle-simulated-logging, toggle-subscriber-updates, simulate-research-query]
    settings: { effect: write }
