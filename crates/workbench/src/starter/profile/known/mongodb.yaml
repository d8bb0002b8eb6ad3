name: MongoDB
commands: [mongodb-mcp-server]
server:
  external: false
  labels: [sensitive]
  resources:
    collection: &collection { type: Collection, template: "{database}.{value}", parent: &in { type: Database, pattern: '^([^.]+)\.' } }
groups:
  - tools: [find, count, collection-schema]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - tools: [collection-indexes, collection-storage-size, list-databases, list-connections, mongodb-logs]
    settings: { effect: read }
  - tools: [list-collections, db-stats]
    settings: { effect: read, resources: { database: Database } }
  - note: A pipeline can read further collections. A starter policy refuses the stages that write.
    tools: [aggregate, explain]
    settings:
      effect: read
      labels: [sensitive, untrusted]
      resources: &joined
        "$..['$lookup','$graphLookup'].from": &other { type: Collection, optional: true, template: "{database}.{value}", parent: *in }
        "$..['$unionWith'].coll": *other
        "$..[?@['$unionWith'] >= '']['$unionWith']": *other
  - tools: [aggregate-db]
    settings: { effect: read, labels: [sensitive, untrusted], resources: { database: Database, <<: *joined } }
  - note: Marked read-only by the server, but it saves a file.
    tools: [export]
    settings: { effect: write, labels: [sensitive, untrusted], resources: *joined }
  - note: Marked read-only by the server, but it reaches any host that the model names.
    tools: [connect]
    settings: { effect: irreversible, external: true }
  - tools: [disconnect, create-collection, create-index, insert-many]
    settings: { effect: write }
  - tools: [update-many, delete-many, drop-collection, drop-index]
    settings: { effect: irreversible }
  - tools: [rename-collection]
    settings: { effect: irreversible, resources: { newName: *collection } }
  - tools: [drop-database]
    settings: { effect: irreversible, resources: { database: Database } }
  - note: These ask MongoDB's own service, not your database.
    tools: [list-knowledge-sources, search-knowledge]
    settings: { effect: read, external: true, labels: [untrusted] }
rules:
  - id: pipelines-do-not-write
    reason: A pipeline may not use $out or $merge.
    tools: [aggregate, aggregate-db, explain, export]
    when: |-
      context.keys.containsAny(["pipeline.$out", "pipeline.$merge",
      "method.arguments.pipeline.$out", "method.arguments.pipeline.$merge",
      "exportTarget.arguments.pipeline.$out", "exportTarget.arguments.pipeline.$merge"])
    example: { connectionId: example, database: shop, collection: orders, pipeline: [{ $out: orders }] }
