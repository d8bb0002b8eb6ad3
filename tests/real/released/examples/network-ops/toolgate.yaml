allow_writes: true

servers:
  net:
    command: python3
    args: [network_server.py]
    local: false # its arguments name devices, not this machine's files
    resources:
      # `ams-sw1` is Device::"ams-sw1", in Site::"ams".
      device: { type: Device, pattern: "[a-z]+-[a-z]+[0-9]+", parent: { type: Site, pattern: "^([a-z]+)-" } }
    tools:
      # The server takes any command. It counts as a read only because `only-show-commands` narrows it.
      run_command: { effect: read }

# Each key stands for one agent at work for one account. With `issuers`, a token names both.
agents:
  helpdesk-assistant: { key: "${HELPDESK_KEY}", groups: [assistants], user: helpdesk-ams }
  audit-assistant: { key: "${AUDIT_KEY}", groups: [assistants], user: security-analyst }
  change-assistant: { key: "${CHANGE_KEY}", groups: [assistants, change-assistants], user: netops-on-call }

users:
  helpdesk-ams: { groups: [helpdesk] }
  security-analyst: { groups: [security] }
  netops-on-call: { groups: [netops] }
