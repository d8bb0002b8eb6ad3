"""Small package registries on loopback, which real npm, pip and cargo install from and publish to.

mirror = Registry(token="a-token")
mirror.add_npm("greeting", {"index.js": "module.exports = 'hello'"})
mirror.configure(workspace.home)
"""

import base64
import hashlib
import io
import json
import ssl
import tarfile
import threading
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from rig.collector import Tls

VERSION = "1.0.0"


@dataclass
class Received:
    method: str
    path: str
    authorization: str | None
    body: bytes


class FileHost:
    """Serves `files` and `redirects` by path, and accepts any write. With a `token`, every request needs it."""

    def __init__(
        self, token: str | None = None, tls: Tls | None = None, name: str = "127.0.0.1", port: int = 0
    ) -> None:
        self.token = token
        self.files: dict[str, tuple[str, bytes]] = {}
        self.redirects: dict[str, str] = {}
        self.received: list[Received] = []
        host = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def answer(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, content = host.answer(
                    Received(self.command, self.path, self.headers["Authorization"], body)
                )
                self.send_response(status)
                for name, value in {**headers, "Content-Length": str(len(content))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

            do_GET = do_HEAD = do_POST = do_PUT = answer

            def log_message(self, format: str, *args: Any) -> None:
                print(host.url, format % args)

        self.server = ThreadingHTTPServer((name, port), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.certificate, tls.key)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.address = f"{name}:{self.server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()

    def add(self, path: str, content: bytes, media_type: str = "application/octet-stream") -> str:
        """Gives the file's URL."""
        self.files[path] = (media_type, content)
        return self.url + path

    def paths(self, method: str = "GET") -> list[str]:
        return [request.path for request in self.received if request.method == method]

    def answer(self, request: Received) -> tuple[int, dict[str, str], bytes]:
        self.received.append(request)
        if self.token and self.token not in readable(request.authorization or ""):
            return 401, {"WWW-Authenticate": 'Basic realm="registry"'}, b"{}"
        if request.method not in ("GET", "HEAD"):
            return 200, {"Content-Type": "application/json"}, b"{}"
        if request.path in self.redirects:
            return 302, {"Location": self.redirects[request.path]}, b""
        if request.path not in self.files:
            return 404, {}, b"{}"
        media_type, content = self.files[request.path]
        return 200, {"Content-Type": media_type, "Cache-Control": "max-age=3600"}, content


class Registry(FileHost):
    """An npm registry at /npm/, a Python index at /simple/ and a cargo index at /cargo/.

    With `downloads`, the packages' files are on that host, in each ecosystem's usual way: npm is redirected there,
    the Python index links there, and cargo's `config.json` names it.
    """

    def __init__(
        self,
        token: str | None = None,
        tls: Tls | None = None,
        name: str = "127.0.0.1",
        downloads: FileHost | None = None,
    ) -> None:
        super().__init__(token, tls, name)
        self.downloads = downloads or self
        config = {"dl": f"{self.downloads.url}/crates", "api": f"{self.url}/cargo", "auth-required": bool(token)}
        self.add_json("/cargo/config.json", config)

    def add_json(self, path: str, value: object) -> None:
        self.add(path, json.dumps(value).encode(), "application/json")

    def add_npm(self, name: str, files: Mapping[str, str], **manifest: object) -> None:
        """`manifest` has further members of its package.json."""
        archive = npm_archive(name, files, **manifest)
        path = f"/npm/{name}/-/{name.split('/')[-1]}-{VERSION}.tgz"
        stored = self.downloads.add(path, archive)
        if self.downloads is not self:
            self.redirects[path] = stored
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode()
        dist = {"tarball": self.url + path, "integrity": integrity}
        versions = {VERSION: {"name": name, "version": VERSION, **manifest, "dist": dist}}
        document = {"name": name, "dist-tags": {"latest": VERSION}, "versions": versions}
        self.add_json(f"/npm/{name.replace('/', '%2f')}", document)

    def add_python(self, name: str, source: str, requires: str | None = None) -> None:
        """A wheel with the one module `name`."""
        file, content = wheel_name(name), wheel(name, source, requires)
        url = self.downloads.add(f"/wheels/{file}", content)
        page = f'<!DOCTYPE html><a href="{url}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
        self.add(f"/simple/{name}/", page.encode(), "text/html")

    def add_crate(self, name: str, source: str) -> None:
        """A library. Its name needs four letters or more."""
        manifest = f'[package]\nname = "{name}"\nversion = "{VERSION}"\nedition = "2021"\n'
        archive = tar(f"{name}-{VERSION}", {"Cargo.toml": manifest, "src/lib.rs": source})
        self.downloads.add(f"/crates/{name}/{VERSION}/download", archive)
        entry = {"name": name, "vers": VERSION, "deps": [], "features": {}, "yanked": False}
        self.add_json(f"/cargo/{name[:2]}/{name[2:4]}/{name}", entry | {"cksum": hashlib.sha256(archive).hexdigest()})

    def configure(self, home: Path) -> None:
        """Makes this the mirror of the user's npm, pip and cargo. For cargo it is also the registry `mirror`."""
        index = self.url.replace("://", f"://user:{self.token}@") if self.token else self.url
        files = {
            ".npmrc": f"registry={self.url}/npm/\nupdate-notifier=false\n",
            ".config/pip/pip.conf": f"[global]\nindex-url = {index}/simple/\n",
            ".cargo/config.toml": (
                f'[registries.mirror]\nindex = "sparse+{self.url}/cargo/"\ncredential-provider = "cargo:token"\n'
                '[source.crates-io]\nreplace-with = "mirror"\n'
            ),
        }
        if self.token:
            files[".npmrc"] += f"//{self.address}/npm/:_authToken={self.token}\n"
            files[".cargo/credentials.toml"] = f'[registries.mirror]\ntoken = "{self.token}"\n'
        for path, text in files.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text)


def readable(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    return base64.b64decode(value).decode() if scheme == "Basic" else authorization


def npm_archive(name: str, files: Mapping[str, str], **manifest: object) -> bytes:
    return tar("package", {"package.json": json.dumps({"name": name, "version": VERSION, **manifest}), **files})


def tar(folder: str, files: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel_name(name: str) -> str:
    return f"{name}-{VERSION}-py3-none-any.whl"


def wheel(name: str, source: str, requires: str | None = None) -> bytes:
    info = f"{name}-{VERSION}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSION}\n"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{info}/METADATA", metadata + (f"Requires-Dist: {requires}\n" if requires else ""))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return packed.getvalue()
