# yaml-language-server: $schema=../schemas/vectors.schema.json

- name: the team's notes can be read and added to
  steps:
    - { call: notes/list_notes, arguments: { path: /team }, expect: allow, policies: [team-notes] }
    - { call: notes/read_note, arguments: { path: /team/plan.md }, expect: allow }
    - { call: notes/write_note, arguments: { path: /team/plan.md, text: Ship on Monday. }, expect: allow }

- name: nothing outside the team's folder can be reached
  steps:
    - { call: notes/read_note, arguments: { path: /private/salaries.md }, expect: deny, code: no_permit }
    - { call: notes/read_note, arguments: { path: /team/../private/salaries.md }, expect: deny, code: no_permit }
    - { call: notes/read_note, arguments: { path: /team-b/plan.md }, expect: deny, code: no_permit }
    - { call: notes/list_notes, arguments: { path: / }, expect: deny, code: no_permit }

- name: the on-call rota can be read and never changed
  steps:
    - { call: notes/read_note, arguments: { path: /team/on-call.md }, expect: allow }
    - call: notes/write_note
      arguments: { path: /team/on-call.md, text: Nobody. }
      expect: deny
      policies: [on-call-is-read-only]
    - { call: notes/delete_note, arguments: { path: /team/on-call.md }, approved: true, expect: deny, code: forbidden }

- name: deleting waits for a person
  steps:
    - { call: notes/delete_note, arguments: { path: /team/plan.md }, expect: hold, policies: [deleting-needs-a-person] }
    - { call: notes/delete_note, arguments: { path: /team/plan.md }, approved: true, expect: allow }
