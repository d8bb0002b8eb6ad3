- name: the helpdesk checks ports at its own site
  agent: helpdesk-assistant
  steps:
    - { call: net/get_ports, arguments: { device: ams-sw1 }, expect: allow, policies: [assistants-read, helpdesk-checks-ports-in-ams] }
    - { call: net/get_ports, arguments: { device: fra-sw1 }, expect: deny, code: no_permit }
    - { call: net/get_access_list, arguments: { device: ams-sw1 }, expect: deny, code: no_permit }
    - { call: net/get_ports, arguments: { device: "ams-sw1,fra-sw1" }, expect: deny, code: invalid_arguments }

- name: security reads every site and changes nothing
  agent: audit-assistant
  steps:
    - { call: net/get_access_list, arguments: { device: fra-sw1 }, expect: allow }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 7, vlan: 120 }, expect: deny }

- name: netops moves access ports between user VLANs
  agent: change-assistant
  steps:
    - { call: net/get_ports, arguments: { device: fra-sw1 }, expect: allow }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 44, vlan: 100 }, expect: allow }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 7, vlan: 199 }, expect: allow }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 45, vlan: 120 }, expect: deny, code: no_permit }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 7, vlan: 99 }, expect: deny, code: no_permit }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 7, vlan: 200 }, expect: deny, code: no_permit }
    - { call: net/set_port_vlan, arguments: { device: fra-sw1, port: 7, vlan: "120; reload" }, expect: deny, code: invalid_arguments }

- name: an engineer's rights do not pass to an agent that lacks them
  agent: helpdesk-assistant
  user: netops-on-call
  steps:
    - { call: net/set_port_vlan, arguments: { device: ams-sw1, port: 7, vlan: 120 }, expect: deny, code: no_permit }

- name: an agent's rights do not pass to an engineer who lacks them
  agent: change-assistant
  user: helpdesk-ams
  steps:
    - { call: net/set_port_vlan, arguments: { device: ams-sw1, port: 7, vlan: 120 }, expect: deny, policies: [changes-need-a-netops-engineer] }
