- name: an agent in no group only reads
  agent: dashboard
  steps:
    - { call: home/list_devices, arguments: {}, expect: allow }
    - { call: home/get_state, arguments: { device: switch.freezer }, expect: allow, policies: [everyone-reads] }
    - { call: home/set_power, arguments: { device: light.hall, "on": true }, expect: deny, code: no_permit }

- name: the household changes what is on its allowlist
  agent: assistant
  steps:
    - { call: home/set_power, arguments: { device: light.hall, "on": true }, expect: allow, policies: [household-allowlist] }
    - { call: home/set_power, arguments: { device: switch.freezer, "on": false }, expect: deny, code: no_permit }

- name: an empty allowlist denies
  agent: guest-assistant
  steps:
    - { call: home/set_power, arguments: { device: light.hall, "on": true }, expect: deny, code: no_permit }

- name: bulk changes are refused, however they are spelled
  agent: assistant
  steps:
    - { call: home/set_power_many, arguments: { devices: [light.hall, light.kitchen], "on": true }, expect: deny, policies: [no-bulk-tool] }
    - { call: home/set_power, arguments: { device: all, "on": false }, expect: deny, code: invalid_arguments }
    - { call: home/set_power, arguments: { device: "light.hall,switch.freezer", "on": false }, expect: deny, code: invalid_arguments }

- name: a loop stops after five changes
  agent: assistant
  run: { writes: 4 }
  steps:
    - { call: home/set_power, arguments: { device: light.hall, "on": true }, expect: allow }
    - { call: home/set_power, arguments: { device: light.kitchen, "on": true }, expect: deny, policies: [no-bulk-by-loop] }
    - { call: home/get_state, arguments: { device: light.kitchen }, expect: allow }

- name: the thermostat stays in range
  agent: assistant
  steps:
    - { call: home/set_temperature, arguments: { device: climate.lounge, celsius: 16 }, expect: allow }
    - { call: home/set_temperature, arguments: { device: climate.lounge, celsius: 24 }, expect: allow }
    - { call: home/set_temperature, arguments: { device: climate.lounge, celsius: 15.9 }, expect: deny, code: forbidden }
    - { call: home/set_temperature, arguments: { device: climate.lounge, celsius: 24.1 }, expect: deny, code: forbidden }

- name: unlocking waits for a person
  agent: assistant
  steps:
    - { call: home/unlock, arguments: { device: lock.front_door }, expect: hold, policies: [unlocking-needs-a-person] }
    - { call: home/unlock, arguments: { device: lock.front_door }, approved: true, expect: allow }

- name: only a device that no automation uses is removed
  agent: assistant
  steps:
    - call: home/remove_device
      arguments: { device: light.hall }
      precheck: { automations: [lights at dusk] }
      approved: true
      expect: deny
      policies: [remove-only-what-is-unused]
    - { call: home/remove_device, arguments: { device: light.kitchen }, precheck: { isError: true }, expect: deny, code: precheck_failed }
    - { call: home/remove_device, arguments: { device: light.kitchen }, precheck: { automations: [] }, expect: hold }
    - call: home/remove_device
      arguments: { device: light.kitchen }
      precheck: { automations: [] }
      approved: true
      verify: { isError: true, content: [{ type: text, text: there is no device light.kitchen }] }
      expect: allow
      verified: match

- name: the thermostat is read back
  agent: assistant
  steps:
    - { call: home/set_temperature, arguments: { device: climate.lounge, celsius: 21 }, verify: { celsius: 21.0 }, expect: allow, verified: match }
    - { call: home/set_temperature, arguments: { device: climate.lounge, celsius: 21.3 }, verify: { celsius: 21.5 }, expect: allow, verified: mismatch }

- name: a retry acts once, even as the last change of a run
  agent: assistant
  run: { writes: 4 }
  steps:
    - { call: home/toggle, arguments: { device: light.hall }, idempotency_key: evening, expect: allow, repeat: false }
    - { call: home/toggle, arguments: { device: light.hall }, idempotency_key: evening, expect: allow, repeat: true }
    - { call: home/toggle, arguments: { device: light.kitchen }, idempotency_key: evening, expect: deny, code: idempotency_conflict }
