"""The dashboard and the alerts, against a Prometheus that scrapes a real gateway."""

import json
import re
import shutil

import httpx2

from rig.collector import Collector
from rig.gateway import TOP
from rig.processes import wait_for

FOLDER = TOP / "deploy/monitoring"
POLICY = '@id("reads") permit (principal, action in Action::"read", resource);'


def test_each_alert_fires_on_its_fault_and_not_otherwise(processes):
    processes.run(["promtool", "test", "rules", "alerts.test.yaml"], cwd=FOLDER)
    alerts = re.findall(r"- alert: (\w+)", (FOLDER / "alerts.yaml").read_text())
    for page in [FOLDER / "alerts.test.yaml", TOP / "docs/reference/deploying.md"]:
        assert set(re.findall(r"Toolgate[A-Z]\w+", page.read_text())) == set(alerts), page


def test_every_panel_has_data_and_every_alert_reads_real_series(project, processes, own_network):
    notes = {"command": "toolgate", "args": ["example-server"]}
    config = {
        "admin": {"listen": "127.0.0.1:8421"},
        "allow_writes": True,
        "approvals": {"wait": "10ms"},
        "operators": {"prometheus": {"token": "token-of-a-viewer", "role": "viewer"}},
        "servers": {"notes": notes, "watched": notes | {"mode": "log-only"}},
    }
    hold = '@id("held") permit (principal, action == Action::"notes/delete_note", resource) when { context.approved };'
    project.write(config, POLICY + hold)
    settings = shutil.copytree(FOLDER, processes.folder / "monitoring")
    (settings / "toolgate.token").write_text("token-of-a-viewer\n")
    with (settings / "prometheus.yaml").open("a") as file:
        file.write("global: { scrape_interval: 500ms, evaluation_interval: 500ms }\n")

    with Collector("http/protobuf").running() as collector:
        gateway = project.serve(env=collector.environment())
        assert gateway.call("notes", "read_note", {"path": "/team/plan.md"}).status_code == 200
        assert gateway.call("notes", "delete_note", {"path": "/a"}).status_code == 202
        assert gateway.call("notes", "write_note", {"path": "/a", "text": ""}).status_code == 403
        assert gateway.call("watched", "write_note", {"path": "/a", "text": ""}).status_code == 200
        meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
        params = {"name": "read_note", "arguments": {"path": "/team/plan.md"}}
        params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "read_note"}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        assert "Ship the importer" in gateway.http.post("/mcp/notes", json=request, headers=headers).text

        place = [f"--storage.tsdb.path={processes.folder}/data", "--web.listen-address=127.0.0.1:9090"]
        processes.start(["prometheus", f"--config.file={settings}/prometheus.yaml", *place]).expect("is ready")
        api = httpx2.Client(base_url="http://127.0.0.1:9090/api/v1", trust_env=False)

        def series(query):
            answer = api.get("/query", params={"query": query}).json()
            assert answer["status"] == "success", (query, answer)
            return answer["data"]["result"]

        wait_for(lambda: series('count_over_time(toolgate_journal_seq{job="toolgate"}[1m]) > 2'), "three scrapes")
        panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
        for target in (target for panel in panels for target in panel["targets"]):
            found = series(target["expr"].replace("$job", "toolgate").replace("$__rate_interval", "5m"))
            labels = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
            assert found and labels <= found[0]["metric"].keys(), target

        [group] = api.get("/rules").json()["data"]["groups"]
        for rule in group["rules"]:
            assert rule["health"] != "err", rule
            names = re.findall(r"\b(?:toolgate_\w+|up)\b", rule["query"])
            found = [series(name) for name in names]
            assert found and all(found), rule["query"]
            grouped = re.findall(r"by \(([^)]*)\)", rule["query"]) + re.findall(r"(\w+)=~?\"", rule["query"])
            known = {label for each in found for one in each for label in one["metric"]}
            assert set(re.findall(r"\w+", " ".join(grouped))) <= known, rule["query"]
