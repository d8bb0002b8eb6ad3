"""Sealed tools against a real Kubernetes API server, from both kinds of document that it serves."""

import pytest

from rig.kubernetes import TOKEN, start_api_server

DOCUMENTS = {"swagger": "/openapi/v2", "openapi": "/openapi/v3/api/v1"}


@pytest.fixture
def gateway(own_network, processes, project):
    env, servers = start_api_server(processes), {}
    for name, path in DOCUMENTS.items():
        (project.folder / f"{name}.json").write_text(processes.run(["kubectl", "get", f"--raw={path}"], env).stdout)
        http = {
            "url": "https://127.0.0.1:6443",
            "ca": processes.folder / "cluster/authority.pem",
            "credential": {"value": TOKEN},
            "openapi": f"{name}.json",
            "operations": ["createCoreV1NamespacedService", "patchCoreV1NamespacedService"],
            "fixed": {"namespace": "default"},
        }
        servers[name] = {"http": http}
    project.write({"allow_writes": True, "servers": servers})
    return project.serve()


def test_a_patch_removes_a_label_and_merges_a_list_by_its_key(gateway):
    def call(server, tool, arguments):
        answer = gateway.call(server, tool, arguments)
        assert answer.is_success and not answer.json()["result"]["isError"], answer.text
        return answer.json()["result"]["structuredContent"]

    for name in DOCUMENTS:
        ports = [{"name": "web", "port": 80, "targetPort": 8080}, {"name": "admin", "port": 81, "targetPort": "admin"}]
        service = {"metadata": {"name": name, "labels": {"a": "1", "b": "2"}}, "spec": {"ports": ports}}
        call(name, "createCoreV1NamespacedService", service)
        patch = {"metadata": {"labels": {"a": None}}, "spec": {"ports": [{"port": 80, "targetPort": 9090}]}}
        patched = call(name, "patchCoreV1NamespacedService", {"name": name, "body": patch})
        assert patched["metadata"]["labels"] == {"b": "2"}
        assert [port["targetPort"] for port in patched["spec"]["ports"]] == [9090, "admin"]
