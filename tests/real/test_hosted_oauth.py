"""`auth: oauth`, against the Python SDK's authorization server."""

import json
import secrets
import socket
import stat
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse

from rig.gateway import BINARY
from rig.processes import PATIENCE, wait_for

MACHINE_SECRET = "machine secret+1"
MACHINE_BASIC = "Basic bWFjaGluZTptYWNoaW5lK3NlY3JldCUyQjE="


class Issuer:
    """The SDK's authorization routes and a server in one. Unlike the SDK's example, it rotates refresh tokens."""

    def __init__(self, origin):
        self.origin, self.url = origin, f"{origin}/mcp"
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.person, self.lifetime, self.refreshes, self.runs, self.rejections = "operator", 3600, 0, 0, 0
        self.overrides, self.grants = {}, {}
        options = ClientRegistrationOptions(enabled=True, valid_scopes=["tools"], default_scopes=["tools"])
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=self.url,
            required_scopes=["tools"],
            client_registration_options=options,
            revocation_options=RevocationOptions(enabled=True),
            validate_token_resource=True,
        )
        server = MCPServer("hosted", auth_server_provider=self, auth=settings)

        @server.tool()
        async def whoami() -> str:
            self.runs += 1
            return f"{get_access_token().subject} {get_access_token().token}"

        self.routes = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive) if scope["type"] == "http" else None
        if request and request.url.path in self.overrides:
            return await JSONResponse(self.overrides[request.url.path])(scope, receive, send)
        # The SDK has no client credentials grant.
        if request and request.url.path == "/token" and request.headers.get("authorization") == MACHINE_BASIC:
            form = dict(await request.form())
            if form["grant_type"] in self.grants:
                return await self.grants[form["grant_type"]](form)(scope, receive, send)
            assert form["grant_type"] == "client_credentials"
            token = self.issue("machine", "machine", form["scope"].split(), form["resource"])
            return await JSONResponse(token.model_dump(exclude={"refresh_token"}))(scope, receive, send)
        await self.routes(scope, receive, send)

    def issue(self, client, person, scopes, resource):
        access, refresh = f"issued-{secrets.token_hex()}", f"issued-{secrets.token_hex()}"
        self.access[access] = AccessToken(
            token=access, client_id=client, scopes=scopes, resource=resource, subject=person
        )
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client, scopes=scopes, subject=person)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            subject=self.person,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        code = authorization_code
        return self.issue(client.client_id, code.subject, code.scopes, code.resource)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self.issue(client.client_id, refresh_token.subject, scopes, self.url)

    async def revoke_token(self, token):
        self.access.pop(token.token, None)

    async def load_access_token(self, token):
        self.rejections += token not in self.access
        return self.access.get(token)


@pytest.fixture
def issuer():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        issuer = Issuer(f"http://127.0.0.1:{listener.getsockname()[1]}")
        server = uvicorn.Server(uvicorn.Config(issuer, log_level="error", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        wait_for(lambda: server.started, "the issuer")
        yield issuer
        server.should_exit = True
        thread.join()


@pytest.fixture
def browser():
    with httpx2.Client(follow_redirects=True, trust_env=False, timeout=PATIENCE) as client:
        yield client


def configure(project, url, /, oauth=None, **more):
    project.write(
        {"allow_writes": True, "servers": {"hosted": {"url": url, "auth": "oauth", "oauth": oauth or {}}}} | more
    )


def begin(project, *args):
    login = project.processes.start([BINARY, "login", "hosted", *args], cwd=project.folder)
    return login, login.expect(r"(http://\S+/authorize\S+)\n")[1]


def sign_in(project, browser, *args):
    login, address = begin(project, *args)
    browser.get(address).raise_for_status()
    assert login.popen.wait(PATIENCE) == 0, login.output()


def whoami(gateway, key=None):
    answer = gateway.call("hosted", "whoami", {}, key)
    assert answer.status_code == 200, answer.text
    assert "issued-" not in answer.text
    return answer.json()["result"]["content"][0]["text"].split()[0]


def refusal(gateway, key=None):
    answer = gateway.call("hosted", "whoami", {}, key)
    assert answer.status_code == 502, answer.text
    return answer.json()["message"]


@pytest.mark.usefixtures("own_network")
@pytest.mark.parametrize("layout", ["streamable-http", "sse", "its-own-issuer"])
def test_the_sdk_examples_are_signed_in_to(project, processes, browser, layout):
    commands = [["mcp-simple-auth-as"], ["mcp-simple-auth-rs", "--oauth-strict", "--transport", layout]]
    if layout == "its-own-issuer":
        commands = [["mcp-simple-auth-legacy", "--port", "8001"]]
    for process in [processes.start(command) for command in commands]:
        process.expect("Uvicorn running")
    configure(project, f"http://localhost:8001/{'sse' if layout == 'sse' else 'mcp'}")

    login, address = begin(project)
    page = browser.get(address)
    form = {"username": "demo_user", "password": "demo_password", "state": page.url.params["state"]}
    browser.post(page.url.join("/login/callback"), data=form).raise_for_status()
    assert login.popen.wait(PATIENCE) == 0, login.output()
    assert "current_time" in project.serve().call("hosted", "get_time", {}).text


def test_signing_in_and_out_needs_no_restart_and_tokens_stay_private(project, processes, issuer, browser):
    configure(project, issuer.url)
    gateway = project.serve(env={"TOOLGATE_LOG": "trace"})
    assert "toolgate login hosted" in refusal(gateway)

    sign_in(project, browser)
    wait_for(lambda: gateway.call("hosted", "whoami", {}).is_success, "the sign-in to be used")
    assert whoami(gateway) == "operator"
    folder = processes.home / ".local/state/toolgate/oauth"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}

    assert json.loads(project.run("login", "hosted", "--logout", "--format", "json").stdout)["status"] == "signed_out"
    assert "toolgate login hosted" in refusal(gateway)
    gateway.process.stop()
    assert "issued-" not in "".join(process.output() for process in processes.started) + str(project.journal())


def test_a_rejected_token_is_refreshed_once_for_all_gateways_and_no_call_runs_twice(project, issuer, browser, tmp_path):
    configure(project, issuer.url)
    sign_in(project, browser)
    gateways = [project.serve(), project.serve("--state", tmp_path / "second")]
    for refreshes in (1, 2):
        issuer.access.clear()
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(whoami, gateways * 4)) == ["operator"] * 8
        assert (issuer.refreshes, issuer.runs) == (refreshes, 8 * refreshes)

    issuer.access.clear()
    issuer.refresh.clear()
    assert "invalid_grant" in refusal(gateways[0])


def test_an_expired_token_is_refreshed_before_it_is_sent(project, issuer, browser):
    configure(project, issuer.url)
    issuer.lifetime = 1
    sign_in(project, browser)
    issuer.lifetime = 3600
    time.sleep(1.1)
    issuer.access.clear()
    assert whoami(project.serve()) == "operator"
    assert (issuer.refreshes, issuer.rejections) == (1, 0)


@pytest.mark.parametrize("per_user", [False, True])
def test_a_users_sign_in_serves_that_user_alone(project, issuer, browser, per_user):
    agents = {name: {"key": f"key-of-{name}-0123456789", "user": name} for name in ("alice", "bob")}
    configure(project, issuer.url, {"per_user": per_user}, agents=agents)
    sign_in(project, browser)
    issuer.person = "alice"
    sign_in(project, browser, "--user", "alice")
    gateway = project.serve()
    assert whoami(gateway, agents["alice"]["key"]) == "alice"
    if per_user:
        assert "toolgate login hosted --user 'bob'" in refusal(gateway, agents["bob"]["key"])
    else:
        assert whoami(gateway, agents["bob"]["key"]) == "operator"


def test_client_credentials_need_no_person_and_no_file(project, processes, issuer):
    client = {"client_id": "machine", "client_secret": "${SECRET}", "issuer": issuer.origin}
    configure(project, issuer.url, {"grant": "client_credentials"} | client)
    gateway = project.serve(env={"SECRET": MACHINE_SECRET})
    assert whoami(gateway) == "machine"
    issuer.access.clear()
    assert whoami(gateway) == "machine"
    assert not (processes.home / ".local/state/toolgate/oauth").exists()
    assert "invalid_client" in project.run("login", "hosted", env={"SECRET": "wrong secret"}, status=2).stderr


def test_a_token_is_not_sent_to_a_changed_address(project, issuer, browser):
    configure(project, issuer.url)
    sign_in(project, browser)
    configure(project, issuer.url + "?tenant=other")
    assert "there is none" in refusal(project.serve())


def test_only_the_answer_to_this_sign_in_is_taken(project, issuer, browser):
    configure(project, issuer.url)
    for answer, cause in [
        ({"error": "access_denied"}, "refused"),
        ({"iss": "https://other.example"}, "another issuer"),
    ]:
        login, address = begin(project)
        asked = {name: value for name, [value] in parse_qs(urlsplit(address).query).items()}
        assert browser.get(asked["redirect_uri"], params={"code": "x", "state": "guessed"}).status_code == 400
        browser.get(asked["redirect_uri"], params={"code": "x", "state": asked["state"]} | answer)
        assert login.popen.wait(PATIENCE) == 2
        assert cause in login.output()


def test_the_last_address_can_be_pasted_from_another_machine(project, processes, issuer, browser):
    configure(project, issuer.url)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [BINARY, "login", "hosted"], cwd=project.folder, env=processes.environment(), **pipes
    ) as login:
        address = next(line.strip() for line in login.stderr if "/authorize" in line)
        ended_at = browser.get(address, follow_redirects=False).headers["location"]
        assert login.communicate(f"{ended_at}\n", PATIENCE)[0] == "Signed in to hosted.\n"


@pytest.mark.parametrize(
    ("document", "change", "cause"),
    [
        ("oauth-protected-resource/mcp", {"resource": "https://bank.example/mcp"}, "claims to be"),
        ("oauth-authorization-server", {"issuer": "https://other.example"}, "metadata is that of"),
        ("oauth-authorization-server", {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ("oauth-authorization-server", {"token_endpoint": "http://tokens.invalid/"}, "must use HTTPS"),
        ("oauth-authorization-server", {"authorization_endpoint": "file:///bin/sh"}, "must use HTTPS"),
        ("oauth-authorization-server", {"registration_endpoint": None}, "set `oauth.client_id`"),
    ],
)
def test_metadata_that_is_unsafe_or_lacking_is_refused(project, issuer, browser, document, change, cause):
    path = f"/.well-known/{document}"
    issuer.overrides[path] = browser.get(issuer.origin + path).json() | change
    configure(project, issuer.url)
    assert cause in project.run("login", "hosted", status=2).stderr
    assert not issuer.clients
