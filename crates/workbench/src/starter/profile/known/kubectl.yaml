name: kubectl
commands: [mcp-server-kubernetes]
server:
  external: false
  labels: [sensitive]
  resources:
    namespace: { type: Namespace, optional: true, pattern: "[a-z0-9-]+" }
groups:
  - tools: [ping, explain_resource, list_api_resources, kubectl_reconnect]
    settings: { effect: read, labels: [] }
  - note: Logs, events and annotations hold text from whoever can reach a workload.
    tools: [kubectl_logs]
    settings: { effect: read, labels: [sensitive, untrusted] }
  - note: kubectl ignores the namespace for many kinds. Namespace::"*" stands for a call that may reach beyond it.
    tools: [kubectl_get, kubectl_describe]
    settings:
      effect: read
      labels: [sensitive, untrusted]
      resources: &beyond
        # The kinds that are known to be in a namespace. For `events`, the server looks in all of them.
        ? "$[?@ == $.resourceType && ($.allNamespaces == true || !match(@, '(pod|deployment|replicaset|statefulset|daemonset|job|cronjob|service|configmap|secret|persistentvolumeclaim)s?|ingress(es)?|event|po|deploy|svc|cm|pvc'))]"
        : &maybe-any { type: Namespace, optional: true, template: "*" }
        manifest: *maybe-any
        filename: *maybe-any
  - tools: [kubectl_scale, kubectl_rollout, stop_port_forward]
    settings: { effect: write }
  - note: With `name`, this points later calls at another cluster.
    tools: [kubectl_context]
    settings: { effect: read, write_if: [name] }
  - note: These can run any image in the cluster, grant access, or read files of this machine.
    tools: [kubectl_apply, kubectl_create, kubectl_patch]
    settings: { effect: irreversible, resources: *beyond }
  - tools: [install_helm_chart, upgrade_helm_chart]
    settings: { effect: irreversible, external: true, resources: { chart: &any { type: Namespace, template: "*" } } }
  - note: These run the model's own command.
    tools: [exec_in_pod]
    settings: { effect: irreversible, external: true, labels: [sensitive, untrusted] }
  - tools: [kubectl_generic]
    settings: { effect: irreversible, external: true, labels: [sensitive, untrusted], resources: { command: *any } }
  - note: This opens a way into the cluster on which no call is judged.
    tools: [port_forward]
    settings: { effect: irreversible }
  - tools: [kubectl_delete]
    settings: { effect: irreversible, resources: *beyond }
  - tools: [uninstall_helm_chart, node_management, cleanup]
    settings: { effect: irreversible }
rules:
  - id: switching-clusters-needs-a-person
    reason: This changes the cluster for every later call, and for the user's own kubectl.
    tools: [kubectl_context]
    when: context.input.operation == "set" && !context.approved
    example: { operation: set, name: example }
