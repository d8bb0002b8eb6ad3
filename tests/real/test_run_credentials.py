"""`toolgate run`: the agent uses credentials that it never sees, and git's pushes are writes."""

import base64
import json
import os

from rig.gitea import USER, Gitea
from rig.hosts import permit, requests_in

REAL = "the-real-value-of-the-token"
CREDENTIALS = {"CODE_TOKEN": {"value": "${CODE_TOKEN}", "hosts": ["code.example"]}}
ENV = {"CODE_TOKEN": REAL}
BOTH_HOSTS = permit("read write", "code.example", "docs.example")
GIT_USER = "[user]\nname = Agent\nemail = agent@example.com\n"


def test_a_placeholder_becomes_the_real_value_only_where_it_should(workspace, hosts):
    workspace.configure(hosts.network(credentials=CREDENTIALS), BOTH_HOSTS)

    ran = workspace.sh(
        """
        bearer="Authorization: Bearer $CODE_TOKEN"
        curl -sS -i -H "$bearer" https://code.example/echo
        curl -sS -u "me:$CODE_TOKEN" https://code.example/echo
        curl -sS --compressed -H "$bearer" https://code.example/gzip
        curl -sS -H "X-Note: $CODE_TOKEN" -d "$CODE_TOKEN" "https://code.example/?note=$CODE_TOKEN"
        curl -sS -H "$bearer" https://docs.example/
        curl -sS -H "$bearer" http://code.example/
        env; cat /proc/*/environ /run/toolgate/ca/*; true
        """,
        env=ENV,
    )

    basic = base64.b64encode(f"me:{REAL}".encode()).decode()
    bearer, with_user, compressed, elsewhere, other_host = hosts.received
    assert [it.headers["authorization"] for it in (bearer, with_user, compressed)] == [
        f"Bearer {REAL}",
        f"Basic {basic}",
        f"Bearer {REAL}",
    ]
    assert REAL not in f"{elsewhere} {other_host}"
    assert "put in only over TLS" in ran.stdout
    assert ran.stdout.count(f"Bearer {'*' * len(REAL)}") == 3
    for text in [ran.stdout, ran.stderr, str(workspace.journal())]:
        assert REAL not in text and basic[4:-4] not in text
    assert "PRIVATE KEY" not in ran.stdout and "session=1" not in ran.stdout


def test_a_host_that_cannot_be_verified_gets_nothing(workspace, hosts):
    workspace.configure({"network": {"credentials": CREDENTIALS}}, BOTH_HOSTS)
    ran = workspace.sh('curl -sS -k -H "Authorization: Bearer $CODE_TOKEN" https://code.example/', env=ENV)
    assert "`network.ca`" in ran.stdout
    assert hosts.received == []


def test_another_credential_is_refused_at_a_host_that_has_the_sessions_own(workspace, hosts):
    workspace.configure(hosts.network(credentials=CREDENTIALS), BOTH_HOSTS)

    ran = workspace.sh(
        """for host in code.example docs.example; do
            curl -sS -H 'Authorization: Bearer another' https://$host/
            curl -sS -u "$CODE_TOKEN:another" https://$host/
            curl -sS -b session=another https://$host/
            curl -sS https://$host/?access_token=another
        done""",
        env=ENV,
    )

    assert ran.stdout.count("is not this session's own") == 4
    assert [it.headers["host"] for it in hosts.received] == ["docs.example"] * 4


def test_the_provider_gets_the_users_key_or_sign_in_and_no_other(workspace, hosts):
    workspace.configure(hosts.network() | {"approvals": {"wait": "0s"}})
    workspace.write("~/.claude/.credentials.json", json.dumps({"claudeAiOauth": {"accessToken": "own-sign-in-token"}}))
    # A script under the harness's name gets its provider.
    harness = workspace.write(
        "~/.local/bin/claude",
        """#!/bin/sh
        ask() { curl -sS -H "$1" -d '{}' "https://model.example$2"; }
        ask "x-api-key: $ANTHROPIC_API_KEY" /v1/messages
        ask "Authorization: Bearer own-sign-in-token" /v1/messages
        ask "x-api-key: another" /v1/messages
        ask "x-api-key: $ANTHROPIC_API_KEY" /v1/files
        env""",
    )
    harness.chmod(0o755)

    env = {"ANTHROPIC_API_KEY": REAL, "ANTHROPIC_BASE_URL": "https://model.example"}
    ran = workspace.toolgate("run", "--allow-writes", "--", harness, env=env)

    with_key, signed_in = hosts.received
    assert (with_key.headers["x-api-key"], signed_in.headers["authorization"]) == (REAL, "Bearer own-sign-in-token")
    assert REAL not in ran.stdout
    assert requests_in(workspace.journal()) == [
        *["net:read POST model.example/v1/messages: permitted ok"] * 2,
        "net:read POST model.example/v1/messages: forbidden",
        "net:write POST model.example/v1/files: held approval_closed",
    ]


def test_gits_second_try_with_a_credential_needs_no_second_approval(workspace, hosts):
    workspace.configure(hosts.network(credentials=CREDENTIALS))
    session = workspace.start("git ls-remote https://code.example/private; echo ended", env=ENV)
    workspace.toolgate("approvals", "approve", workspace.held()["id"])
    session.expect("ended")
    basic = base64.b64encode(f"x-access-token:{REAL}".encode()).decode()
    assert [it.headers.get("authorization") for it in hosts.received] == [None, f"Basic {basic}"]


def test_a_fetch_is_a_read_and_a_push_is_one_write_with_its_refs(workspace, hosts, processes):
    gitea = Gitea(processes, hosts.certificates, "self.example")
    gitea.api.post("/user/repos", json={"name": "app", "private": True, "auto_init": True}).raise_for_status()
    host = gitea.url.removeprefix("https://")
    credentials = {"GITEA_TOKEN": {"value": "${GITEA_TOKEN}", "hosts": [host]}}
    rules = """@id("not-main") @reason("Open a pull request.")
        forbid (principal, action == Action::"net:write", resource)
        when { context.input.refs.contains("refs/heads/main") };
        @id("not-closed") @reason("That repository is closed.")
        forbid (principal, action == Action::"net:read", resource)
        when { context.input.path like "/bot/closed*" };"""
    workspace.configure(hosts.network(credentials=credentials, private=[host]), permit("read", "self.example") + rules)
    workspace.write("~/.gitconfig", GIT_USER)
    # Git sends a push of this size in chunks, after an empty one.
    (workspace.folder / "large.bin").write_bytes(os.urandom(3 << 20))

    session = workspace.start(
        f"""git clone -q {gitea.url}/{USER}/app.git /tmp/app && cp large.bin /tmp/app && cd /tmp/app || exit
        git clone -q {gitea.url}/{USER}/closed.git /tmp/closed
        git commit -q --allow-empty -m Small && git push origin main
        git push -q origin HEAD:small && echo pushed small
        git add . && git commit -q -m Large && git tag v1 && git push origin main
        git push -q origin HEAD:large v1 && echo pushed large; env""",
        env={"GITEA_TOKEN": gitea.token},
    )
    for branch in ["small", "large"]:
        approval = workspace.held()
        assert gitea.api.get(f"/repos/{USER}/app/git/refs/heads/{branch}").status_code == 404
        workspace.toolgate("approvals", "approve", approval["id"])
        session.expect(f"pushed {branch}")
        assert gitea.api.get(f"/repos/{USER}/app/git/refs/heads/{branch}").status_code == 200

    assert session.popen.wait() == 0
    output, journal = session.output(), workspace.journal()
    assert gitea.token not in output + str(journal)
    writes = [it for it in journal if it.get("event") == "requested" and it["tool"] == "net:write"]
    main = ["refs/heads/main"]
    assert [it["arguments"]["refs"] for it in writes] == [
        *[main, ["refs/heads/small"]],
        *[main, ["refs/heads/large", "refs/tags/v1"]],
    ]
    assert sum(it.get("event") == "held" for it in journal) == 2
    rejections = [line for line in output.splitlines() if "[remote rejected]" in line]
    for line, write in zip(rejections, writes[::2], strict=True):
        assert write["call"] in line and "Open a pull request." in line
    assert any(line.startswith("remote: toolgate") and "is closed." in line for line in output.splitlines())
