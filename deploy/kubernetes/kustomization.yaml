# Two replicas on a PostgreSQL of yours, in front of the example server.
# docs/reference/deploying.md makes the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: toolgate
resources: [namespace.yaml, gateway.yaml, notes.yaml]
images:
  - { name: toolgate, newName: registry.example.com/toolgate, newTag: 0.1.0 }
# The name ends in a hash of the files, so a change of rules is a rolling update, and broken rules never become ready.
configMapGenerator:
  - name: toolgate-project
    files: [toolgate.yaml, policies/notes.cedar, schemas/tools.lock.json]
