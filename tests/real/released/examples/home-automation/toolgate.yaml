allow_writes: true # false makes every agent read-only, whatever the allowlists hold

servers:
  home:
    command: python3
    args: [home_server.py]
    local: false # its arguments name devices, not this machine's files
    resources:
      # One device. The server would also take `all`, or a list with commas.
      device: { type: Device, pattern: '[a-z]+\.[a-z_]+' }
      devices: { type: Device, pattern: '[a-z]+\.[a-z_]+' }
    tools:
      remove_device:
        precheck:
          call: describe
          arguments: { device: device }
          values: { users: { result: automations, type: count } }
        verify: { call: describe, arguments: { device: device }, error: there is no device }
      set_temperature:
        verify: { call: describe, arguments: { device: device }, expect: { celsius: celsius } }
      toggle:
        idempotency: { keep: 1h }

agents:
  dashboard: { key: "${DASHBOARD_KEY}" }
  assistant: { key: "${ASSISTANT_KEY}", groups: [household] }
  guest-assistant: { key: "${GUEST_KEY}", groups: [guests] }
