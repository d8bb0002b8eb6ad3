# `toolgate serve` fronts the example notebook with this file. docs/reference/config-keys.md lists every key.
listen: 127.0.0.1:8420
mode: enforce
allow_writes: true

servers:
  notes:
    command: toolgate
    args: [example-server]
    local: false # its paths name notes, not files on this machine
    resources: { path: Path }
