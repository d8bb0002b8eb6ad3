"""The journal against a receiver built on OpenTelemetry's own definitions."""

import datetime
import json
import os
import pty
import signal
import subprocess

import anyio
import mcp
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from rig import servers
from rig.collector import Collector, Tls, attributes
from rig.gateway import BINARY
from rig.processes import wait_for

both_protocols = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])

POLICY = """@id("reads") permit (principal, action == Action::"files/read_text_file", resource);"""
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def note(project, tmp_path):
    """A file that the real filesystem server may read. A copy of what the server is sent lands beside it."""
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "note").write_text("hello")
    server = servers.filesystem(folder)
    tapped = {
        "command": "sh",
        "args": ["-c", 'tee -a "$0" | "$@"', folder / "sent", server["command"], *server["args"]],
    }
    project.write({"servers": {"files": tapped}}, POLICY)
    return folder / "note"


def read(gateway, path):
    return gateway.call("files", "read_text_file", {"path": str(path)})


def assert_agree(project, collector, calls):
    def caught_up():
        journal = project.journal()
        ended = [record for record in journal if record["event"] in ("executed", "denied")]
        return len(ended) == calls and journal[-1]["seq"] <= len(collector.logs) and journal

    journal = wait_for(caught_up, "the collector to catch up")
    logs = list(collector.logs)
    assert [attributes(log.attributes)["toolgate.seq"] for log in logs] == list(range(1, len(logs) + 1))
    for record in journal:
        log = logs[record["seq"] - 1]
        if "call" not in record:
            assert (log.event_name, attributes(log.attributes)["toolgate.hash"]) == (
                f"toolgate.{record['event']}",
                record["hash"],
            )
            continue
        assert log.event_name == f"toolgate.tool.{record.pop('event')}"
        assert log.time_unix_nano // 10**6 == round(
            datetime.datetime.fromisoformat(record.pop("time")).timestamp() * 1e3
        )
        assert (log.trace_id.hex(), log.span_id.hex()) == (record.pop("trace_id"), record.pop("span_id"))
        assert log.severity_number > 0
        record.pop("arguments", None)
        if "causes" in record:
            record["causes"] = [cause["code"] for cause in record["causes"]]
        assert attributes(log.attributes) == {f"toolgate.{key}": value for key, value in record.items()}


@both_protocols
@pytest.mark.parametrize("secure", [False, True])
def test_journal_and_collector_agree(project, note, tmp_path, protocol, secure):
    with Collector(protocol, Tls.generate(tmp_path) if secure else None).running() as collector:
        settings = {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=collector%20key", "TOOLGATE_LOG": "trace"}
        settings["OTEL_EXPORTER_OTLP_COMPRESSION"] = "gzip" if secure else ""
        gateway = project.serve(env=collector.environment() | settings)
        assert read(gateway, note).status_code == 200
        assert read(gateway, note.with_name("missing")).json()["result"]["isError"]
        assert gateway.call("files", "write_file", {"path": str(note), "content": ""}).status_code == 403
        assert_agree(project, collector, calls=3)
        assert gateway.process.stop() == 0

    assert collector.resource["service.name"] == "toolgate"
    assert collector.headers["x-key"] == "collector key"
    assert "collector key" not in gateway.process.output()
    assert "collector%20key" not in gateway.process.output()
    executed = collector.metrics["toolgate.tool.executed"].sum.data_points
    assert {attributes(point.attributes)["outcome"]: point.as_int for point in executed} == {"ok": 1, "tool_error": 1}
    duration = collector.metrics["mcp.client.operation.duration"]
    assert (duration.unit, sum(point.count for point in duration.histogram.data_points)) == ("s", 2)
    plain = [span for span in collector.spans if span.name == "execute_tool read_text_file"]
    assert [(span.kind, span.status.code) for span in plain] == [
        (Span.SPAN_KIND_INTERNAL, Status.STATUS_CODE_UNSET),
        (Span.SPAN_KIND_INTERNAL, Status.STATUS_CODE_ERROR),
    ]


@both_protocols
def test_one_trace_from_caller_to_upstream(project, note, protocol):
    async def visit(url):
        async with mcp.Client(url) as client:
            await client.call_tool(
                "read_text_file", {"path": str(note)}, meta={"traceparent": f"00-{TRACE}-{CALLER}-01"}
            )

    def child_of(parent):
        return wait_for(lambda: next((s for s in collector.spans if s.parent_span_id == parent), None), "a span")

    with Collector(protocol).running() as collector:
        anyio.run(visit, project.serve(env=collector.environment()).mcp("files"))
        inbound = child_of(bytes.fromhex(CALLER))
        outbound = child_of(inbound.span_id)
        assert_agree(project, collector, calls=1)

    for span, kind in [(inbound, Span.SPAN_KIND_SERVER), (outbound, Span.SPAN_KIND_CLIENT)]:
        assert (span.name, span.kind, span.trace_id.hex()) == ("tools/call read_text_file", kind, TRACE)
        wanted = {"mcp.method.name": "tools/call", "gen_ai.tool.name": "read_text_file"}
        assert attributes(span.attributes).items() >= wanted.items()
    assert attributes(inbound.attributes).keys() >= {"jsonrpc.request.id", "mcp.protocol.version", "client.address"}
    assert {log.span_id for log in collector.logs if log.event_name.startswith("toolgate.tool.")} == {inbound.span_id}
    sent = [json.loads(line) for line in note.with_name("sent").read_text().splitlines()]
    [call] = [message for message in sent if message.get("method") == "tools/call"]
    assert call["params"]["_meta"]["traceparent"] == f"00-{TRACE}-{outbound.span_id.hex()}-01"


@both_protocols
@pytest.mark.usefixtures("own_network")
def test_events_outlast_an_outage_and_a_crash(project, note, protocol):
    collector = Collector(protocol)
    collector.port = 14317
    gateway = project.serve(env=collector.environment())
    read(gateway, note)
    wait_for(lambda: any(record["event"] == "executed" for record in project.journal()), "the call's end")
    gateway.process.stop(signal.SIGKILL)

    gateway = project.serve(env=collector.environment())
    read(gateway, note)
    gateway.process.expect("they wait in the journal")
    with collector.running():
        assert_agree(project, collector, calls=2)


@both_protocols
@pytest.mark.parametrize("how", ["refuses", "drops"])
def test_export_goes_on_past_a_record_that_the_collector_will_not_have(project, note, protocol, how):
    collector = Collector(protocol)
    setattr(collector, how, "toolgate.tool.permitted")
    with collector.running():
        read(project.serve(env=collector.environment()), note)
        wanted = {"toolgate.tool.requested", "toolgate.tool.executed", "toolgate.export_skipped"}
        wait_for(lambda: wanted <= {log.event_name for log in collector.logs}, "the other records")
    assert json.loads(project.run("audit", "export", "--event", "export_skipped").stdout)["records"] == 1


@pytest.mark.parametrize(("command", "shown"), [("export", "exporting: "), ("verify", "verifying: ")])
def test_audit_shows_progress_on_a_terminal_only(project, note, command, shown):
    gateway = project.serve()
    read(gateway, note)
    gateway.process.stop()
    # A journal that takes no record of a read gives the same output twice.
    (project.state / "journal.db").chmod(0o400)
    ours, theirs = pty.openpty()
    arguments = ["audit", command, "--state", project.state]
    on_terminal = subprocess.run([BINARY, *arguments], stdout=subprocess.PIPE, stderr=theirs, text=True, check=True)
    assert shown in os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    piped = project.run(*arguments)
    assert piped.stdout == on_terminal.stdout
    assert shown not in piped.stderr
