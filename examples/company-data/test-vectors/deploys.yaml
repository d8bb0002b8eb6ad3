# Berlin's clocks go forward on Sunday, 28 March 2027, so the same hours in UTC are judged differently afterwards.

- name: in winter, the office is open from 08:00 to 16:00 UTC
  agent: release-bot
  now: 2027-03-26T07:59:00Z
  steps:
    - { call: release/deploy, arguments: &shop { service: shop, version: 1.4.0 }, expect: deny, policies: [office-hours] }
    - { call: release/deploy, arguments: *shop, after: 1m, expect: allow }
    - { call: release/deploy, arguments: *shop, after: 479m, expect: allow }
    - { call: release/deploy, arguments: *shop, after: 1m, expect: deny }

- name: in summer, it is open from 07:00 to 15:00 UTC
  agent: release-bot
  now: 2027-03-29T06:59:00Z
  steps:
    - { call: release/deploy, arguments: *shop, expect: deny }
    - { call: release/deploy, arguments: *shop, after: 1m, expect: allow }
    - { call: release/deploy, arguments: *shop, after: 479m, expect: allow }
    - { call: release/deploy, arguments: *shop, after: 1m, expect: deny }

- name: nothing is deployed at the weekend
  agent: release-bot
  now: 2027-03-27T11:00:00Z
  steps:
    - { call: release/deploy, arguments: *shop, expect: deny }
    - { call: release/deploy, arguments: *shop, after: 1d, expect: deny }
    - { call: release/deploy, arguments: *shop, after: 1d, expect: allow }

- name: only releasers deploy
  agent: analyst-assistant
  now: 2027-03-29T11:00:00Z
  steps:
    - { call: release/deploy, arguments: *shop, expect: deny, code: no_permit }
