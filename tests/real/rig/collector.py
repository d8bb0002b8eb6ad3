"""An OTLP receiver on the official protobuf definitions, over HTTP or gRPC, with or without mutual TLS."""

import datetime
import gzip
import ipaddress
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

SERVICES = {"logs": "logs.v1.Logs", "traces": "trace.v1.Trace", "metrics": "metrics.v1.Metrics"}


def attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    def plain(value: AnyValue) -> Any:
        kind = value.WhichOneof("value")
        assert kind
        return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)

    return {pair.key: plain(pair.value) for pair in pairs}


@dataclass
class Tls:
    """PEM files: an authority, and one certificate from it that both ends present."""

    authority: Path
    certificate: Path
    key: Path

    @staticmethod
    def generate(folder: Path) -> "Tls":
        tls = Tls(folder / "authority.pem", folder / "certificate.pem", folder / "key.pem")
        signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        for path, owner, extension in [
            (tls.authority, signer, x509.BasicConstraints(ca=True, path_length=None)),
            (tls.certificate, key, loopback),
        ]:
            issuer, subject = (x509.Name.from_rfc4514_string(f"CN={file.stem}") for file in (tls.authority, path))
            draft = x509.CertificateBuilder(
                issuer, subject, owner.public_key(), x509.random_serial_number(), now - day, now + day
            )
            signed = draft.add_extension(extension, critical=False).sign(signer, hashes.SHA256())
            path.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
        pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        tls.key.write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
        return tls


class Collector:
    """What has been received. It keeps its port, so it can go down and come back."""

    def __init__(self, protocol: str, tls: Tls | None = None) -> None:
        self.protocol = protocol
        self.tls = tls
        self.port = 0
        self.logs: list[LogRecord] = []
        self.spans: list[Span] = []
        self.metrics: dict[str, Metric] = {}
        self.resource: dict[str, Any] = {}
        self.headers: dict[str, str] = {}
        # A request that holds an event of this name is refused whole, or taken without that event.
        self.refuses: str | None = None
        self.drops: str | None = None

    def environment(self) -> dict[str, str]:
        """The variables that make a gateway send here, without delay."""
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_METRIC_EXPORT_INTERVAL": "200",
        }
        if self.tls:
            variables["OTEL_EXPORTER_OTLP_CERTIFICATE"] = str(self.tls.authority)
            variables["OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"] = str(self.tls.certificate)
            variables["OTEL_EXPORTER_OTLP_CLIENT_KEY"] = str(self.tls.key)
        return variables

    @contextmanager
    def running(self) -> Iterator["Collector"]:
        stop = self._serve_grpc() if self.protocol == "grpc" else self._serve_http()
        try:
            yield self
        finally:
            stop()

    def _take(self, signal: str, body: bytes, headers: Iterable[tuple[str, str]]) -> bytes | None:
        """Gives the answer, or None to refuse the request."""
        self.headers = {name.lower(): value for name, value in headers}
        answer = ExportLogsServiceResponse()
        if signal == "logs":
            for logs in ExportLogsServiceRequest.FromString(body).resource_logs:
                self.resource = attributes(logs.resource.attributes)
                records = [record for scope in logs.scope_logs for record in scope.log_records]
                if any(record.event_name == self.refuses for record in records):
                    return None
                kept = [record for record in records if record.event_name != self.drops]
                self.logs += kept
                answer.partial_success.rejected_log_records += len(records) - len(kept)
        elif signal == "traces":
            for spans in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.spans += [span for scope in spans.scope_spans for span in scope.spans]
        else:
            for metrics in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.metrics |= {metric.name: metric for scope in metrics.scope_metrics for metric in scope.metrics}
        return bytes(answer.SerializeToString())

    def _serve_grpc(self) -> Callable[[], object]:
        def service(signal: str) -> Any:
            def export(body: bytes, context: Any) -> bytes:
                answer = self._take(signal, body, context.invocation_metadata())
                if answer is None:
                    context.abort(grpc.StatusCode.INVALID_ARGUMENT, "too old")
                return answer or b""

            name = f"opentelemetry.proto.collector.{SERVICES[signal]}Service"
            return grpc.method_handlers_generic_handler(name, {"Export": grpc.unary_unary_rpc_method_handler(export)})

        server = grpc.server(ThreadPoolExecutor(1), [service(signal) for signal in SERVICES])
        address = f"127.0.0.1:{self.port}"
        if self.tls:
            pair = (self.tls.key.read_bytes(), self.tls.certificate.read_bytes())
            credentials = grpc.ssl_server_credentials([pair], self.tls.authority.read_bytes(), require_client_auth=True)
            self.port = server.add_secure_port(address, credentials)
        else:
            self.port = server.add_insecure_port(address)
        server.start()
        return lambda: server.stop(None).wait()

    def _serve_http(self) -> Callable[[], object]:
        take = self._take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
                answer = take({f"/v1/{signal}": signal for signal in SERVICES}[self.path], body, self.headers.items())
                self.send_response_only(400 if answer is None else 200)
                self.send_header("content-length", str(len(answer or b"")))
                self.end_headers()
                self.wfile.write(answer or b"")

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = server.server_port
        if self.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.tls.certificate, self.tls.key)
            context.load_verify_locations(self.tls.authority)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def stop() -> None:
            server.shutdown()
            server.server_close()

        return stop
