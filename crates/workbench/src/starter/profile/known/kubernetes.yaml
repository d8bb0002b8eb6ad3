name: Kubernetes
commands: [kubernetes-mcp-server, kubernetes_mcp_server]
server:
  external: false
  labels: [sensitive]
  resources:
    # Without a namespace, a call reaches the default one or all of them, and is judged on the server.
    namespace: &namespace { type: Namespace, optional: true, pattern: "[a-z0-9-]+" }
groups:
  - tools: [configuration_contexts_list, configuration_view, namespaces_list, projects_list, nodes_stats_summary,
            nodes_top, pods_top]
    settings: { effect: read }
  - note: Logs, events and annotations hold text from whoever can reach a workload.
    tools: [events_list, nodes_log, pods_get, pods_list, pods_list_in_namespace, pods_log, resources_get, resources_list]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - note: Namespace::"*" stands for a call that can reach beyond the namespace that it names.
    tools: [helm_list]
    settings:
      effect: read
      resources: { "$[?$.all_namespaces == true && @ == $.namespace]": { type: Namespace, optional: true, template: "*" } }
  - tools: [resources_create_or_update]
    settings: { effect: irreversible, resources: { resource: &any { type: Namespace, template: "*" } } }
  - tools: [helm_install]
    settings: { effect: irreversible, external: true, resources: { chart: *any } }
  - note: Without `scale`, this only shows the number of replicas.
    tools: [resources_scale]
    settings: { effect: read, write_if: [scale] }
  - note: These run the model's own command or image in the cluster.
    tools: [pods_exec, pods_run]
    settings: { effect: irreversible, external: true, labels: [sensitive, untrusted] }
  - tools: [pods_delete, resources_delete, helm_uninstall]
    settings: { effect: irreversible }
rules:
  - id: secrets-need-a-person
    reason: A Secret holds credentials.
    tools: [resources_get, resources_list]
    # The server knows a kind under these three spellings.
    when: '["Secret", "secret", "SecretList"].contains(context.input.kind) && !context.approved'
    example: { apiVersion: v1, kind: Secret, name: example }
  - id: kubeconfig-needs-a-person
    reason: The kubeconfig holds the credentials for the cluster.
    tools: [configuration_view]
    when: "!context.approved"
    example: {}
