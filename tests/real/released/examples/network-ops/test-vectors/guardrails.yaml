- name: the command line takes three commands, exactly as written
  agent: change-assistant
  steps:
    - { call: net/run_command, arguments: { device: ams-sw1, command: show ip route }, expect: allow }
    - { call: net/run_command, arguments: { device: ams-sw1, command: write erase }, expect: deny, policies: [only-show-commands] }
    - { call: net/run_command, arguments: { device: ams-sw1, command: "show vlan\nwrite erase" }, expect: deny, code: forbidden }
    - { call: net/run_command, arguments: { device: ams-sw1, command: show running-config }, expect: deny, code: forbidden }

- name: a reboot waits for a person
  agent: change-assistant
  steps:
    - { call: net/reboot, arguments: { device: ams-sw1 }, expect: hold, policies: [irreversible-needs-a-person] }
    - { call: net/reboot, arguments: { device: ams-sw1 }, approved: true, expect: allow }
