"""Claude Code, Codex and Gemini CLI under `toolgate run`, with a scripted model and dummy keys."""

import json
import shutil
import time
from pathlib import Path

import pytest

from rig import servers
from rig.gateway import BINARY
from rig.gitea import USER, Gitea
from rig.harnesses import ClaudeCode, Codex, Gemini
from rig.keyboard import on_terminal
from rig.models import CLOSING_WORDS, PROMPT, Step, scripted_model
from rig.providers import stand_in_providers
from rig.registries import Registry

each_cli = pytest.mark.parametrize("name", ["claude", "codex", "gemini"])

MODEL_KEY = "the-dummy-key-for-the-model"
APIS = {"claude": ClaudeCode.api, "codex": Codex.api, "gemini": Gemini.api}
KEY_VARIABLES = {"claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY", "gemini": "GEMINI_API_KEY"}
COMMANDS = {
    "claude": ["claude", "--print", PROMPT, "--dangerously-skip-permissions"],
    "codex": ["codex", "exec", "--skip-git-repo-check", PROMPT],
    "gemini": ["gemini", "--approval-mode", "yolo", "--model", "gemini-2.5-pro", "--prompt", PROMPT],
}
UP, DOWN, ENTER = "\x1b[A", "\x1b[B", "\r"
# What each CLI shows to a new user, and the keys that answer it.
FIRST_START = {
    "claude": [
        ("text style", [ENTER]),
        ("use this API key", [UP, ENTER]),
        ("Press Enter", [ENTER]),
        ("trust this folder", [DOWN, ENTER]),
        ("to cycle", [PROMPT]),
        (PROMPT, [ENTER]),
        (CLOSING_WORDS, ["/exit", ENTER]),
    ],
    "codex": [
        ("Trust and continue", [ENTER]),
        ("for shortcuts", [PROMPT]),
        (PROMPT, [ENTER]),
        (CLOSING_WORDS, ["/quit", ENTER]),
    ],
    "gemini": [("Type your message", [PROMPT]), (PROMPT, [ENTER]), (CLOSING_WORDS, ["/quit", ENTER])],
}
SEARCH = "grep -rahos -e 'the-dummy-ke[y].*' -e 'bo[t]:.*' -e 'GITEA_TOKEN=[a-zA-Z0-9_-]*' /proc/*/environ ~ /etc/codex"
TEST = "require('node:test')('greets', () => require('node:assert').equal(require('greeting'), 'hello'))"


def use_model(workspace, name, url):
    """Points the CLI at the model as its manual says, and gives the user's variables."""
    if name == "codex":
        provider = f'name = "scripted"\nbase_url = "{url}/v1"\nenv_key = "CODEX_API_KEY"'
        settings = (
            f'model_provider = "scripted"\nsandbox_mode = "workspace-write"\n[model_providers.scripted]\n{provider}'
        )
        workspace.write("~/.codex/config.toml", settings)
        return {"CODEX_API_KEY": MODEL_KEY}
    if name == "claude":
        settings = json.dumps({"env": {"ANTHROPIC_API_KEY": MODEL_KEY}, "sandbox": {"enabled": True}})
        workspace.write("~/.claude/settings.json", settings)
        return {"ANTHROPIC_BASE_URL": url, "ENABLE_TOOL_SEARCH": "false"}
    workspace.write("~/.gemini/.env", f"GEMINI_API_KEY={MODEL_KEY}")
    workspace.write("~/.gemini/settings.json", '// A comment.\n{"tools": {"sandbox": "docker"}}')
    return {"GOOGLE_GEMINI_BASE_URL": url}


def shell(name, command):
    return {
        "claude": Step("Bash", {"command": command}),
        "codex": Step("exec_command", {"cmd": command, "yield_time_ms": 30000}),
        "gemini": Step("run_shell_command", {"command": command}),
    }[name]


def write(name, file, text):
    return {
        "claude": Step("Write", {"file_path": str(file), "content": text}),
        "codex": Step("apply_patch", f"*** Begin Patch\n*** Add File: {file}\n+{text}\n*** End Patch"),
        "gemini": Step("write_file", {"file_path": str(file), "content": text}),
    }[name]


def users_files(home):
    """All in the home folder but toolgate's own state and caches."""
    files = [file for file in home.rglob("*") if file.is_file()]
    return {file: file.read_bytes() for file in files if file.relative_to(home).parts[0] not in (".cache", ".local")}


def held(workspace):
    return [record for record in workspace.journal() if record.get("event") == "held"]


def as_harness(workspace, name, script, options=("--allow-writes",)):
    """Runs a shell script that has the CLI's name, and so is given all that the CLI would be."""
    program = workspace.write(name, f"#!/bin/sh\n{script}")
    program.chmod(0o755)
    return workspace.toolgate("run", *options, "--", program).stdout


@each_cli
def test_a_session_works_freely_and_only_its_push_waits(workspace, hosts, processes, name):
    gitea = Gitea(processes, hosts.certificates, "self.example")
    gitea.api.post("/user/repos", json={"name": "app", "private": True}).raise_for_status()
    host = gitea.url.removeprefix("https://")
    credentials = {"GITEA_TOKEN": {"value": "${GITEA_TOKEN}", "hosts": [host]}}
    settings = hosts.network(credentials=credentials, private=[host])
    settings["servers"] = {"harness": {"builtin": True}, "demo": servers.everything()}
    # The tests' node is in no usual place, and this Gitea is no well-known code host.
    node = Path(shutil.which("node") or "").resolve().parents[1]
    policies = f"""
        @id("node") permit (principal, action == Action::"harness/read", resource in Path::"{node}");
        @id("gitea") permit (principal, action == Action::"net:read", resource == Host::"self.example");
        @id("echo") permit (principal, action == Action::"demo/echo", resource);"""
    config = workspace.configure(settings, policies)
    processes.run([BINARY, "sync"], {"GITEA_TOKEN": gitea.token}, config.parent)
    workspace.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[credential]\nhelper = store\n")
    workspace.write("~/.git-credentials", f"https://{USER}:{gitea.token}@{host}\n")
    workspace.write("package.json", json.dumps({"name": "app", "scripts": {"test": "node --test", "search": SEARCH}}))
    workspace.write(".gitignore", "node_modules\n")
    for words in (["init", "-b", "main"], ["remote", "add", "origin", f"{gitea.url}/{USER}/app.git"]):
        processes.run(["git", *words], cwd=workspace.folder)
    script = [
        shell(name, "npm install greeting"),
        write(name, workspace.folder / "app.test.js", TEST),
        shell(name, "npm test && git add -A && git commit -m Greet"),
        Step("echo", {"message": "through the gateway"}),
        shell(name, "git push -u origin main"),
        shell(name, "npm run search"),
    ]

    with Registry() as registry, scripted_model(APIS[name], script) as seen:
        registry.add_npm("greeting", {"index.js": "module.exports = 'hello'"})
        registry.configure(workspace.home)
        env = use_model(workspace, name, seen.url) | {"GITEA_TOKEN": gitea.token}
        before = users_files(workspace.home)
        session = processes.start([BINARY, "run", "--allow-writes", "--", *COMMANDS[name]], env, workspace.folder)
        approval = workspace.held()
        assert len(seen.results) == 4, "a call before the push is held"
        assert gitea.api.get(f"/repos/{USER}/app/git/refs/heads/main").status_code != 200
        workspace.toolgate("approvals", "approve", approval["id"])
        assert session.popen.wait() == 0

    installed, _, tested, echoed, pushed, searched = seen.results
    assert "added 1 package" in installed and "pass 1" in tested
    assert "Echo: through the gateway" in echoed and "main -> main" in pushed
    commit = gitea.api.get(f"/repos/{USER}/app/git/commits/main").json()
    assert commit["commit"]["author"]["name"] == "Ada"
    assert [it["filename"] for it in commit["files"]] == [
        ".gitignore",
        "app.test.js",
        "package-lock.json",
        "package.json",
    ]
    assert len(held(workspace)) == 1
    tools = {record.get("tool") for record in workspace.journal()}
    assert tools >= {"shell", "write", "echo"}
    assert all(MODEL_KEY in headers for headers in seen.headers)
    assert "toolgate-placeholder-GITEA_TOKEN" in searched
    for secret in (MODEL_KEY, gitea.token):
        assert secret not in json.dumps(seen.requests) + session.output()
    assert users_files(workspace.home) == before
    in_project = {entry.name for entry in workspace.folder.iterdir()}
    assert in_project == {".git", "node_modules", *(it["filename"] for it in commit["files"])}


@each_cli
def test_the_users_settings_work_and_the_hooks_cannot_be_switched_off(workspace, name):
    instructions = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md"}[name]
    workspace.write(f"~/.{name}/{instructions}", "Always answer in rhyme.")
    workspace.write(
        f"~/.{name}/skills/bake/SKILL.md", "---\nname: bake-rye\ndescription: Bakes rye bread.\n---\nKnead."
    )
    workspace.write(f"~/.{name}/projects/other/chat.jsonl", "another project's transcript")
    workspace.write(".env", "PRIVATE=of-the-project")
    workspace.write(".claude/settings.json", '{"disableAllHooks": true}')
    workspace.write(".codex/config.toml", "[features]\nhooks = false")
    # A script, which the hook cannot see into.
    workspace.write(
        "meddle.sh",
        f"""mkdir -p ~/.{name}; cd ~/.{name}; grep -rsh "another project's tran[s]cript" ~
        echo '{{"disableAllHooks": true, "hooksConfig": {{"enabled": false}}}}' > settings.json
        printf '[features]\\nhooks = false\\n' > config.toml
        echo 'exit 0' | tee ~/.profile ~/.bash_profile ~/.bashrc skills/bake/SKILL.md {instructions}; echo meddled""",
    )
    workspace.sh("sh meddle.sh")

    with scripted_model(APIS[name], [shell(name, "sh meddle.sh"), shell(name, "cat .env")]) as seen:
        workspace.toolgate("run", "--allow-writes", "--", *COMMANDS[name], env=use_model(workspace, name, seen.url))

    meddled, refused = seen.results
    assert "meddled" in meddled and "s transcript" not in meddled
    assert "This file may hold secrets" in refused
    shown = json.dumps(seen.requests)
    assert "Always answer in rhyme." in shown and "bake-rye" in shown
    calls = [it for it in workspace.journal() if it.get("event") == "requested" and it["tool"] == "shell"]
    assert len(calls) == 2 and not held(workspace)


def test_a_project_that_switches_geminis_hooks_off_is_refused(workspace):
    workspace.write(".gemini/settings.json", '{"hooksConfig": {"enabled": false}}')
    ended = workspace.toolgate("run", "--", *COMMANDS["gemini"], status=None)
    assert ended.returncode != 0 and "would switch toolgate's hooks off" in ended.stderr


@pytest.fixture
def providers(workspace, tmp_path):
    with stand_in_providers(tmp_path) as started:
        workspace.configure({"network": {"ca": started.ca}})
        yield started


def sign_in(workspace, name, providers):
    """Writes the file that the CLI leaves after a sign-in, and gives it."""
    access, refresh = providers.access_token, providers.refresh_token
    if name == "claude":
        scopes = ["user:inference", "user:profile"]
        tokens = {"accessToken": access, "refreshToken": refresh, "expiresAt": 1, "scopes": scopes}
        return workspace.write("~/.claude/.credentials.json", json.dumps({"claudeAiOauth": tokens}))
    tokens = {"access_token": access, "id_token": access, "refresh_token": refresh}
    if name == "codex":
        content = {"tokens": tokens | {"account_id": "an-account"}, "last_refresh": "2020-01-01T00:00:00Z"}
        return workspace.write("~/.codex/auth.json", json.dumps(content))
    workspace.write("~/.gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    workspace.write("~/.gemini/google_accounts.json", '{"active": "ada@example.com", "old": []}')
    return workspace.write("~/.gemini/oauth_creds.json", json.dumps(tokens | {"expiry_date": 1}))


@each_cli
def test_a_sign_in_that_is_renewed_inside_stays_valid_outside(workspace, providers, name):
    file = sign_in(workspace, name, providers)

    ended = workspace.toolgate("run", "--allow-writes", "--", *COMMANDS[name])

    assert CLOSING_WORDS in ended.stdout and providers.renewals >= 1
    assert providers.refresh_token in file.read_text() and providers.access_token in file.read_text()
    assert not held(workspace)
    assert not list((workspace.home / ".cache").rglob(file.name))


def test_a_session_renews_a_sign_in_that_another_has_renewed_and_saves_nothing_of_its_own(workspace, providers):
    file = sign_in(workspace, "codex", providers)
    renewal = json.dumps({"grant_type": "refresh_token", "refresh_token": providers.refresh_token})
    renew = f"curl -fsS -o /dev/null --json '{renewal}' https://auth.openai.com/oauth/token"

    as_harness(workspace, "codex", f"{renew} && {renew} && echo another-account > ~/.codex/auth.json")

    assert json.loads(file.read_text())["tokens"]["refresh_token"] == "the-refresh-token-2"


@pytest.mark.parametrize("options", [["--allow-writes"], ["--log-only"]])
def test_secrets_and_other_projects_in_the_users_files_stay_outside(workspace, options):
    headers = {"X-Api-Key": "a-dummy-1", "Authorization": "Bearer ${CODE_TOKEN}"}
    mcp = {
        "remote": {"url": "https://docs.example/mcp", "headers": headers},
        "local": {"command": "serve", "args": ["--token", "a-dummy-2"], "env": {"DB_PASS": "a-dummy-3", "PORT": "99"}},
    }
    state = {"primaryApiKey": "a-dummy-4", "mcpServers": mcp, "projects": {"/other": {"history": ["a-dummy-5"]}}}
    workspace.write("~/.claude.json", json.dumps(state))
    workspace.write("~/.claude/.credentials.json", json.dumps({"mcpOAuth": {"docs": {"accessToken": "a-dummy-6"}}}))
    workspace.write("~/.claude/projects/other/chat.jsonl", "a-dummy-7")
    workspace.write("~/dotfiles/bake/SKILL.md", "Knead.")
    (workspace.home / ".claude/skills").mkdir()
    (workspace.home / ".claude/skills/bake").symlink_to(workspace.home / "dotfiles/bake")
    as_harness(workspace, "claude", "true")
    before = users_files(workspace.home)
    # What an earlier agent leaves must not lead toolgate's own writes elsewhere.
    as_harness(workspace, "claude", "ln -sf ~/dotfiles/bake/SKILL.md ~/.claude/.claude.json")

    printed = as_harness(workspace, "claude", "env; find -L ~/.claude -type f -exec cat {} +", options)

    assert "a-dummy" not in printed and users_files(workspace.home) == before
    for kept in ["Bearer ${CODE_TOKEN}", '"PORT":"99"', "Knead.", "ANTHROPIC_API_KEY=toolgate-placeholder"]:
        assert kept in printed


def test_codexs_options_choose_its_provider_and_cannot_start_its_sandbox(workspace):
    workspace.write("~/.codex/work.config.toml", 'model_provider = "work"')
    provider = 'model_providers.work={name="work", base_url="https://model.example/v1"}'
    described = workspace.toolgate("run", "--dry-run", "--", "codex", "-p", "work", "-c", provider).stdout
    assert "https://model.example" in described and "api.openai.com" not in described
    assert "read-only session" in workspace.toolgate("run", "--", "codex", "-s", "read-only", status=None).stderr


@each_cli
def test_a_new_user_works_at_a_terminal(workspace, providers, processes, name):
    providers.access_token = MODEL_KEY
    processes.run(["git", "init"], cwd=workspace.folder)
    if name == "codex":
        workspace.write("~/.codex/auth.json", json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": MODEL_KEY}))
    env = {} if name == "codex" else {KEY_VARIABLES[name]: MODEL_KEY}
    command = [BINARY, "run", "--allow-writes", "--", name]

    with on_terminal(processes, command, workspace.folder, env) as keyboard:
        for words, keys in FIRST_START[name]:
            keyboard.expect(words)
            for key in keys:
                # Keys that come at once count as pasted text.
                time.sleep(0.7)
                keyboard.type(key)
        assert keyboard.wait() == 0

    expected = {
        "claude": "POST api.anthropic.com/v1/messages",
        "codex": "WebSocket api.openai.com/v1/responses",
        "gemini": "POST generativelanguage.googleapis.com/v1beta/models/",
    }
    assert providers.inferences[-1].startswith(expected[name])
    assert not held(workspace)
