"""deploy/kubernetes: a real API server admits it, and what that stores is then run as processes."""

import base64
import json

import httpx2

from rig.containers import Container
from rig.gateway import TOP
from rig.kubernetes import start_api_server
from rig.manual import commands
from rig.processes import PATIENCE, wait_for


def contents(source):
    decode = (lambda value: base64.b64decode(value).decode()) if source["kind"] == "Secret" else str
    return {key: decode(value) for key, value in source["data"].items()}


def mount(folder, files):
    """As the kubelet does: the files are in a hidden folder, behind links."""
    for path, text in files.items():
        (folder / "..1" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "..1" / path).write_text(text)
    (folder / "..data").symlink_to("..1")
    for name in {path.partition("/")[0] for path in files}:
        (folder / name).symlink_to(f"..data/{name}")


def pod(processes, objects, deployment, name):
    spec = objects["Deployment", deployment]["spec"]["template"]["spec"]
    [described] = spec["containers"]
    env = {}
    for source in described.get("envFrom", []):
        env |= contents(objects["Secret", source["secretRef"]["name"]])
    made = Container(processes, name, env, [service for kind, service in objects if kind == "Service"])
    for mounted in described.get("volumeMounts", []):
        [volume] = [volume for volume in spec["volumes"] if volume["name"] == mounted["name"]]
        made.add_folder(mounted["mountPath"], writable="emptyDir" in volume)
        if "secret" in volume:
            mount(made.path(mounted["mountPath"]), contents(objects["Secret", volume["secret"]["secretName"]]))
        elif "configMap" in volume:
            files = contents(objects["ConfigMap", volume["configMap"]["name"]])
            paths = {item["key"]: item["path"] for item in volume["configMap"]["items"]}
            assert paths.keys() == files.keys()
            mount(made.path(mounted["mountPath"]), {paths[key]: text for key, text in files.items()})
    return made, described


def test_the_manifests_are_admitted_and_their_pods_serve(processes, own_network, postgres):
    env = start_api_server(processes) | {"DATABASE_URL": postgres.fresh()}
    (processes.home / "deploy").symlink_to(TOP / "deploy")
    # An unknown field is an error, and a pod that the `restricted` profile would refuse is a warning.
    assert processes.run(["sh", "-ec", *commands("reference/deploying.md", "Kubernetes")], env).stderr == ""
    listing = ["kubectl", "-n", "toolgate", "get", "deployments,services,configmaps,secrets", "-o", "json"]
    items = json.loads(processes.run(listing, env).stdout)["items"]
    objects = {(item["kind"], item["metadata"]["name"]): item for item in items}
    for process in reversed(processes.started):
        process.popen.kill()

    notes, described = pod(processes, objects, "notes", "notes")
    notes.start(described["args"]).expect(f":{described['ports'][0]['containerPort']}/mcp")
    secrets = contents(objects["Secret", "toolgate"])
    http = httpx2.Client(timeout=PATIENCE, trust_env=False)
    bearer = lambda name: {"authorization": f"Bearer {secrets[name]}"}  # noqa: E731

    # The second pod replaces the first, and starts with an empty state folder.
    for name in ["first", "second"]:
        gateway, described = pod(processes, objects, "toolgate", name)
        url = {port["name"]: f"http://127.0.0.1:{port['containerPort']}" for port in described["ports"]}
        serving = gateway.start(described["args"])
        wait_for(gateway.is_healthy, "the pod to be ready")
        for probe in (described[f"{kind}Probe"]["httpGet"] for kind in ["startup", "readiness", "liveness"]):
            assert http.get(url[probe["port"]] + probe["path"]).status_code == 200
        agents = url[objects["Service", "toolgate"]["spec"]["ports"][0]["targetPort"]]
        for path, status in [("/team/plan.md", 200), ("/private/salaries.md", 403)]:
            call = {"server": "notes", "tool": "read_note", "arguments": {"path": path}}
            assert http.post(f"{agents}/v1/call", json=call, headers=bearer("TOOLGATE_KEY")).status_code == status
        assert http.get(f"{url['admin']}/metrics", headers=bearer("TOOLGATE_METRICS_TOKEN")).status_code == 200
        assert serving.stop() == 0

    assert gateway.run("toolgate", "audit", "export", "--event", "permitted").stdout.count("\n") == 2
    gateway.run("toolgate", "audit", "verify", "--public-key", "/var/lib/toolgate/checkpoint.pub")
