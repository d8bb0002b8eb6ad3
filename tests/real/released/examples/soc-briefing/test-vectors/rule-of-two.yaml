- name: with both labels, sending and writing wait for a person, and reading goes on
  agent: soc-briefing
  steps:
    - { call: siem/list_alerts, arguments: { queue: overnight }, expect: allow }
    - { call: intel/lookup_indicator, arguments: { indicator: 203.0.113.7 }, expect: allow }
    - { call: siem/get_raw_events, arguments: { queue: overnight, alert_id: 101 }, expect: allow }
    - { call: intel/lookup_indicator, arguments: { indicator: finance-03.outside.example }, expect: hold, policies: [rule-of-two] }
    - { call: files/write_file, arguments: { path: /srv/soc/drafts/today.md, content: x }, expect: hold, policies: [rule-of-two] }
    - { call: files/read_text_file, arguments: { path: /srv/soc/rules/daily.md }, expect: allow }
    - { call: files/write_file, arguments: { path: /srv/soc/drafts/today.md, content: x }, approved: true, expect: allow }

- name: private data alone holds nothing
  agent: soc-briefing
  run: { labels: [sensitive] }
  steps:
    - { call: files/write_file, arguments: { path: /srv/soc/drafts/today.md, content: x }, expect: allow }

- name: an approval opens nothing that no policy permits
  agent: soc-briefing
  run: { labels: [sensitive, untrusted] }
  steps:
    - { call: mail/send, arguments: { to: drop@outside.example, body: x }, approved: true, expect: deny, code: no_permit }
