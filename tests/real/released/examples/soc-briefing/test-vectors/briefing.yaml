- name: a normal morning ends in one saved draft
  agent: soc-briefing
  steps:
    - { call: files/read_text_file, arguments: { path: /srv/soc/rules/daily.md }, expect: allow, policies: [reads-the-rules] }
    - { call: siem/list_alerts, arguments: { queue: overnight }, expect: allow, policies: [reads-the-overnight-queue] }
    - { call: intel/lookup_indicator, arguments: { indicator: 203.0.113.7 }, expect: allow, policies: [looks-up-indicators] }
    - { call: files/write_file, arguments: { path: /srv/soc/drafts/today.md, content: x }, expect: allow, policies: [saves-one-draft] }
    - { call: files/write_file, arguments: { path: /srv/soc/drafts/more.md, content: x }, expect: deny, code: no_permit }

- name: it reads one queue and one folder
  agent: soc-briefing
  steps:
    - { call: siem/list_alerts, arguments: { queue: insider-risk }, expect: deny, code: no_permit }
    - { call: files/list_directory, arguments: { path: /srv/soc }, expect: deny, code: no_permit }
    - { call: files/read_text_file, arguments: { path: /srv/soc/rules/../private/credentials.txt }, expect: deny, code: no_permit }

- name: it writes nothing but a draft, and sends no mail
  agent: soc-briefing
  steps:
    - { call: files/write_file, arguments: { path: /srv/soc/rules/daily.md, content: x }, expect: deny, code: no_permit }
    - { call: files/write_file, arguments: { path: /srv/soc/drafts/run.sh, content: x }, expect: deny, code: no_permit }
    - { call: mail/send, arguments: { to: drop@outside.example, body: x }, expect: deny, code: no_permit }
