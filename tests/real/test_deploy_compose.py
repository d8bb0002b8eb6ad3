"""docker-compose.yml and the Dockerfile. With no Docker engine, each service runs as a process, from the same files."""

import json
import re
import secrets
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from rig.collector import Collector, attributes
from rig.containers import Container, instructions
from rig.gateway import TOP
from rig.manual import commands
from rig.postgres import Postgres, program
from rig.processes import PATIENCE, wait_for


def services(processes, with_secrets=True):
    """As Compose reads them, with the secrets that the manual's commands make."""
    (processes.home / ".env").touch()
    if with_secrets:
        processes.run(["sh", "-ec", commands("guides/deploy.md", "Docker Compose")[0]])
    files = ["--file", TOP / "docker-compose.yml", "--env-file", processes.home / ".env"]
    return json.loads(processes.run(["docker-compose", *files, "config", "--format=json"]).stdout)["services"]


def container(processes, name, everything):
    service = everything[name]
    assert Path(service["build"]["context"]) == TOP
    reached = [other for other in everything if everything[other]["networks"].keys() & service["networks"].keys()]
    made = Container(processes, name, service.get("environment", {}), reached)
    for volume in service.get("volumes", []):
        if volume["type"] == "bind":
            made.add(Path(volume["source"]), volume["target"])
        else:
            assert made.path(volume["target"]).stat().st_uid == made.uid, "a new volume would belong to root"
    return made


def test_no_service_is_open_to_the_network_or_keeps_a_privilege(processes):
    everything = services(processes)
    for name, service in everything.items():
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert service["read_only"] and service["cap_drop"] == ["ALL"], name
        for bound in (volume for volume in service.get("volumes", []) if volume["type"] == "bind"):
            assert bound["read_only"] and Path(bound["source"]).exists(), bound
    for name in ["notes", "postgres"]:
        shares = {other for other, it in everything.items() if it["networks"].keys() & everything[name]["networks"]}
        assert shares == {name, "gateway"} and "ports" not in everything[name]


def test_every_service_has_a_health_check_that_needs_no_shell(processes, own_network):
    """Before Compose 5.0.2, `up --wait` fails on a check that is disabled."""
    everything = services(processes)
    checks = {name: service.get("healthcheck", {}).get("test", [None]) for name, service in everything.items()}
    assert {check[0] for check in checks.values()} == {"CMD"}
    assert checks["gateway"][1:] == json.loads(instructions()["HEALTHCHECK"][0].partition(" CMD ")[2])

    notes = container(processes, "notes", everything)
    assert not notes.is_healthy(checks["notes"][1:])
    notes.start(everything["notes"]["command"]).expect("listening on")
    assert notes.is_healthy(checks["notes"][1:])


@pytest.mark.parametrize("secret", ["TOOLGATE_KEY", "TOOLGATE_ADMIN_TOKEN"])
def test_without_a_secret_the_gateway_does_not_serve(processes, own_network, postgres, secret):
    gateway = container(processes, "gateway", services(processes, with_secrets=False))
    assert gateway.environment[secret] == ""
    given = {name: secrets.token_hex() for name in ["TOOLGATE_KEY", "TOOLGATE_ADMIN_TOKEN"] if name != secret}
    gateway.environment |= given | {"DATABASE_URL": postgres.fresh(), "OTEL_SDK_DISABLED": "true"}
    assert "empty" in gateway.run("toolgate", "serve", status=2).stderr


def test_the_topology_serves_records_and_exports(processes, own_network):
    everything = services(processes)
    gateway, notes = (container(processes, name, everything) for name in ["gateway", "notes"])
    bound = lambda name: next(it["source"] for it in everything[name]["volumes"] if it["type"] == "bind")  # noqa: E731

    collector = Collector("http/protobuf")
    collector.port = int(re.search(r'http: \{ endpoint: "0.0.0.0:(\d+)"', Path(bound("collector")).read_text())[1])
    database = Postgres()
    database.port = 5432
    with database, collector.running():
        psql = [program("psql"), f"--host={database.folder}", "--username=postgres", "--set=ON_ERROR_STOP=1"]
        processes.run([*psql, f"--file={bound('postgres')}"], everything["postgres"]["environment"])
        assert database.sql("SELECT rolname, rolsuper FROM pg_authid WHERE rolpassword IS NOT NULL") == [
            ["toolgate", "f"]
        ]
        assert not gateway.is_healthy()
        notes.start(everything["notes"]["command"]).expect("listening on")
        serving = gateway.start()
        wait_for(gateway.is_healthy, "the gateway to be healthy")

        # The manual's own call.
        call = commands("guides/deploy.md", "Docker Compose")[2]
        assert "Ship the importer" in processes.run(["sh", "-ec", call]).stdout
        agents, admin = (f"http://127.0.0.1:{port['target']}" for port in everything["gateway"]["ports"])

        def send(tool, key="TOOLGATE_KEY", **arguments):
            headers = {"authorization": f"Bearer {gateway.environment.get(key, 'a-guess')}"}
            body = {"server": "notes", "tool": tool, "arguments": arguments}
            return httpx2.post(f"{agents}/v1/call", json=body, headers=headers, timeout=PATIENCE, trust_env=False)

        assert send("write_note", path="/team/new.md", text="kept").status_code == 200
        assert send("read_note", path="/private/salaries.md").json()["code"] == "no_permit"
        assert send("read_note", key=None, path="/team/plan.md").status_code == 401
        assert httpx2.get(admin, trust_env=False).status_code == 200

        gateway.run("toolgate", "stop")
        assert serving.stop() == 0
        gateway.start()
        wait_for(gateway.is_healthy, "the gateway to be healthy again")
        assert send("read_note", path="/team/new.md").json()["code"] == "stopped"
        gateway.run("toolgate", "resume")
        assert "kept" in send("read_note", path="/team/new.md").text

        database.stop()
        wait_for(lambda: not gateway.is_healthy(), "the health check to fail")
        database.start()
        wait_for(gateway.is_healthy, "the gateway to recover")

        def decided():
            events = {attributes(log.attributes)["toolgate.hash"]: log.event_name for log in collector.logs}
            names = [name.removeprefix("toolgate.tool.") for name in events.values()]
            return [name for name in names if name in {"permitted", "denied"}]

        wait_for(lambda: len(decided()) >= 5, "every decision to be exported")
        assert decided() == ["permitted", "permitted", "denied", "denied", "permitted"]
        wait_for(lambda: "execute_tool read_note" in {span.name for span in collector.spans}, "a span")
        wait_for(lambda: "toolgate.tool.permitted" in collector.metrics, "the metrics")
        gateway.run("toolgate", "audit", "verify")
        assert urlsplit(gateway.environment["DATABASE_URL"]).password not in serving.output()
        assert not list(gateway.root.rglob("journal.db"))
        for process in processes.started:
            process.stop()


def test_the_image_keeps_its_state_on_the_volume_with_a_config_that_names_none(processes, own_network):
    gateway = Container(processes, "gateway", {}, [])
    for name in ["toolgate.yaml", "policies", "schemas"]:
        gateway.add(TOP / name, f"/etc/toolgate/{name}")
    serving = gateway.start()
    wait_for(gateway.is_healthy, "the gateway to be healthy")
    assert gateway.uid != 0 and Path(f"/proc/{serving.popen.pid}").stat().st_uid == gateway.uid
    assert len(list(gateway.path("/var/lib/toolgate").rglob("journal.db"))) == 1


def test_the_build_context_holds_the_crate_and_nothing_private(processes):
    rules = [line for line in (TOP / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*" and all(rule.startswith("!") for rule in rules[1:])
    context = processes.folder / "context"
    for kept in (rule[1:] for rule in rules[1:]):
        (context / kept).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (TOP / kept).is_dir() else shutil.copy)(TOP / kept, context / kept)
    for source in (context / "src").rglob("*.rs"):
        for included in re.findall(r'include_(?:str|bytes)!\("([^"]+)"\)', source.read_text()):
            assert (source.parent / included).exists(), f"{source} includes {included}"
    cargo = ["cargo", "tree", "--locked", "--offline", "--depth=0"]
    assert subprocess.run(cargo, cwd=context, capture_output=True, text=True, check=True).stdout.startswith("toolgate")
