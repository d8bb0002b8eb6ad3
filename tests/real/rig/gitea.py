"""A real Gitea on loopback, with SQLite."""

import re
import socket
import ssl
from pathlib import Path

import httpx2

from rig.hosts import Certificates
from rig.processes import PATIENCE, Processes

BINARY = Path(__file__).resolve().parents[1] / ".gitea/bin/gitea"
USER = "bot"

SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
{tls}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    """It has one user, an administrator. `token` is theirs, and `api` calls it directly with another.

    With `tls` it speaks HTTPS, under the name `host`, which must lead to 127.0.0.1.
    """

    def __init__(self, processes: Processes, tls: Certificates | None = None, host: str = "127.0.0.1") -> None:
        self.processes = processes
        folder = processes.folder / "gitea"
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{port}"
        secured = f"PROTOCOL = https\nCERT_FILE = {tls.certificate}\nKEY_FILE = {tls.key}" if tls else ""
        (folder / "app.ini").write_text(SETTINGS.format(folder=folder, port=port, url=self.url, tls=secured))
        self.command: list[str | Path] = [BINARY, "--work-path", folder, "--config", folder / "app.ini"]
        processes.start([*self.command, "web"]).expect("Starting new Web server")
        account = ["--username", USER, "--email", "bot@example.com", "--random-password", "--admin"]
        processes.run([*self.command, "admin", "user", "create", *account, "--must-change-password=false"])
        self.token = self.new_token("first")
        headers = {"Authorization": f"token {self.new_token('own')}"}
        verify = ssl.create_default_context(cafile=tls.ca) if tls else True
        self.api = httpx2.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=PATIENCE, trust_env=False, verify=verify
        )

    def new_token(self, name: str) -> str:
        options = ["--username", USER, "--token-name", name, "--scopes", "all", "--raw"]
        printed = self.processes.run([*self.command, "admin", "user", "generate-access-token", *options]).stdout
        # On a busy machine, warnings about slow queries are printed around it.
        (token,) = re.findall(r"^[0-9a-f]{40}$", printed, re.MULTILINE)
        return str(token)

    def document(self) -> str:
        """The description of its API that it serves itself."""
        return self.api.get(f"{self.url}/swagger.v1.json").raise_for_status().text
