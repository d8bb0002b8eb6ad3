name: memory
commands: [server-memory]
server:
  external: false
groups:
  - note: What one run stored, from whatever source, another reads back.
    tools: [read_graph, search_nodes]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - tools: [open_nodes]
    settings: { effect: read, labels: [sensitive, untrusted], resources: { names: Memory } }
  - tools: [create_entities]
    settings: { effect: write, resources: { "$.entities[*].name": Memory } }
  - tools: [create_relations]
    settings: { effect: write, resources: { "$.relations[*]['from','to']": Memory } }
  - tools: [add_observations]
    settings: { effect: write, resources: { "$.observations[*].entityName": Memory } }
  - tools: [delete_entities]
    settings: { effect: irreversible, resources: { entityNames: Memory } }
  - tools: [delete_relations]
    settings: { effect: irreversible, resources: { "$.relations[*]['from','to']": Memory } }
  - tools: [delete_observations]
    settings: { effect: irreversible, resources: { "$.deletions[*].entityName": Memory } }
