name: example notebook
commands: [toolgate example-server]
needs_command: true
server:
  local: false
  external: false
  resources: { path: Path }
groups:
  - tools: [list_notes, read_note]
    settings: { effect: read }
  - tools: [write_note]
    settings: { effect: write }
  - tools: [delete_note]
    settings: { effect: irreversible }
