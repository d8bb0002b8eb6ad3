"""A stand-in for the three model providers under their own names, with a sign-in whose refresh token works once."""

import base64
import json
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from rig.gateway import Json
from rig.hosts import Certificates, named_hosts, websocket_accept
from rig.models import GenerateContent, Messages, Responses

HOSTS = """api.anthropic.com platform.claude.com api.openai.com auth.openai.com chatgpt.com
    generativelanguage.googleapis.com cloudcode-pa.googleapis.com oauth2.googleapis.com"""
NAMES = dict.fromkeys(HOSTS.split(), "127.0.0.1")


def jwt(number: int, lifetime: int) -> str:
    account = {"chatgpt_account_id": "an-account", "chatgpt_plan_type": "plus"}
    claims = {"jti": number, "exp": int(time.time()) + lifetime, "https://api.openai.com/auth": account}
    parts = [json.dumps({"alg": "none"}), json.dumps(claims), "a dummy signature"]
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


class Providers(ThreadingHTTPServer):
    """Its model says the closing words to whoever sends `access_token`. The first one has expired."""

    def __init__(self, certificates: Certificates) -> None:
        super().__init__(("127.0.0.1", 443), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.certificate, certificates.key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.ca = certificates.ca
        self.renewals = 0
        self.access_token, self.refresh_token = jwt(0, -3600), "the-refresh-token-0"
        # The method and URL of each answer of the model.
        self.inferences: list[str] = []

    def renew(self) -> Json:
        self.renewals += 1
        self.access_token, self.refresh_token = jwt(self.renewals, 86400), f"the-refresh-token-{self.renewals}"
        tokens = {"access_token": self.access_token, "id_token": self.access_token, "refresh_token": self.refresh_token}
        return tokens | {"expires_in": 86400, "token_type": "Bearer", "scope": "user:inference user:profile"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Providers

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.split("?")[0]
        if path.endswith("/token"):
            fields = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
            is_valid = fields["refresh_token"] == self.server.refresh_token
            self.answer(200 if is_valid else 400, self.server.renew() if is_valid else {"error": "invalid_grant"})
        elif path.endswith("/hello"):
            self.answer(200, {})
        elif self.server.access_token not in str(self.headers):
            self.answer(401, {"error": {"message": "the stand-in does not know this credential"}})
        elif self.headers["Upgrade"]:
            self.serve_websocket()
        elif path == "/tokeninfo":
            self.answer(200, {"scope": "email", "expires_in": 86400})
        elif path.endswith("/accounts/check"):
            account = {"id": "an-account", "workspace_backend_origin": "https://chatgpt.com"}
            self.answer(200, {"accounts": [account | {"account_routing_override": "NO_CONSTRAINT"}]})
        elif path.endswith(":loadCodeAssist"):
            self.answer(200, {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "a-project"})
        elif apis := [api for api in (Messages(), GenerateContent()) if path.endswith(api.path)]:
            self.server.inferences.append(f"POST {self.headers['Host']}{path}")
            events = [{"response": it} if "v1internal" in path else it for it in apis[0].events("call", None)]
            named = [
                (f"event: {it['type']}\n" if "type" in it else "") + f"data: {json.dumps(it)}\n\n" for it in events
            ]
            self.answer(200, "".join(named))
        else:
            self.answer(200 if self.command == "POST" else 404, {})

    do_GET = do_HEAD = do_POST = serve

    def answer(self, status: int, content: Json | str) -> None:
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(content, str) else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def serve_websocket(self) -> None:
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", websocket_accept(self.headers["Sec-WebSocket-Key"]))
        self.end_headers()
        self.close_connection = True
        # Each text frame is a request.
        while (start := self.rfile.read(2))[:1] == b"\x81":
            length = start[1] & 0x7F
            if length >= 126:
                length = int.from_bytes(self.rfile.read(2 if length == 126 else 8))
            self.rfile.read(4 + length)
            self.server.inferences.append(f"WebSocket {self.headers['Host']}{self.path}")
            for event in Responses().events("call", None):
                text = json.dumps(event).encode()
                size = bytes([len(text)]) if len(text) < 126 else b"\x7e" + len(text).to_bytes(2)
                self.wfile.write(b"\x81" + size + text)


@contextmanager
def stand_in_providers(folder: Path) -> Iterator[Providers]:
    """Use it under the `own_network` fixture."""
    with named_hosts(folder, NAMES), Providers(Certificates(folder, NAMES)) as providers:
        threading.Thread(target=providers.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield providers
        finally:
            providers.shutdown()
