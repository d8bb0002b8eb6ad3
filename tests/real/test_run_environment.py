"""What any command gets under `toolgate run`: variables, git's settings, and its own installation."""

import json
import socket


def variables_inside(workspace, env, options=()):
    printed = workspace.toolgate("run", *options, "--", "env", "-0", env=env).stdout
    return dict(pair.split("=", 1) for pair in printed.split("\0") if pair)


def test_secrets_and_sockets_stay_outside(workspace, tmp_path):
    kept = {
        "TERM": "xterm-256color",
        "LC_TIME": "C",
        "GIT_AUTHOR_NAME": "Ada",
        "DATABASE_URL": "postgres://app@localhost/app",
        "TOKENIZERS_PARALLELISM": "false",
        "NVM_DIR": f"{workspace.home}/.nvm",
        "GOPATH": f"{workspace.home}/go",
        "PASSED_TOKEN": "is-passed-on",
    }
    dropped = {
        "AWS_SECRET_ACCESS_KEY": "a-dummy",
        "STRIPE_KEY": "a-dummy",
        "PGPASSWORD": "a-dummy",
        "HARMLESS_NAME": "ghp_" + "a1B2" * 9,
        "CACHE_URL": "redis://:a-dummy@localhost",
        "REMOTE": "https://a-dummy@code.example/app.git",
        "SSH_AUTH_SOCK": "/run/agent",
        "OTHER_AGENT": f"{tmp_path}/s",
        "GOCACHE": "/var/cache/go",
        "TOOLGATE_KEY": "a-dummy",
    }
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(dropped["OTHER_AGENT"])
        inside = variables_inside(workspace, kept | dropped, ["--env", "PASSED_TOKEN"])

    assert kept.items() <= inside.items() and not dropped.keys() & inside.keys()
    described = workspace.toolgate("run", "--dry-run", "--", "env", env=dropped).stdout
    assert "PGPASSWORD" in described and "a-dummy" not in described
    assert "is not set" in workspace.toolgate("run", "--env", "UNSET", "--", "env", status=None).stderr


def test_git_keeps_its_harmless_settings(workspace, processes):
    processes.run(["git", "init"], cwd=workspace.folder)
    processes.run(["git", "remote", "add", "origin", "git@code.example:team/app.git"], cwd=workspace.folder)
    workspace.write("~/work.gitconfig", "[user]\nemail = ada@work.example")
    workspace.write("~/.config/git/ignore", "*.swp")
    workspace.write("notes.swp", "")
    workspace.write(
        "~/.gitconfig",
        f"""[user]\nname = Ada \\"A.\\" L.\nemail = ada@home.example\n[commit]\ngpgsign = true
        [includeIf "gitdir:{workspace.folder}/"]\npath = ~/work.gitconfig\n[credential]\nhelper = a-dummy
        [http]\nextraHeader = Authorization: a-dummy\n[url "https://a-dummy@code.example/"]\ninsteadOf = code:""",
    )

    printed = workspace.sh(
        """git config --global core.pager cat && git add -A && git commit -q --allow-empty -m First &&
        git log --format='%an <%ae>' --name-only && git remote get-url origin && git config --list"""
    ).stdout

    assert printed.splitlines()[:2] == ['Ada "A." L. <ada@work.example>', "https://code.example/team/app.git"]
    assert "a-dummy" not in printed and "pager" not in (workspace.home / ".gitconfig").read_text()


def test_the_commands_installation_is_readable_and_no_more(workspace):
    workspace.write("~/tools/bin/greet", '#!/bin/sh\ncat "$HOME/tools/lib/greeting" "$HOME/tools/private"').chmod(0o755)
    workspace.write("~/tools/lib/greeting", "hello")
    workspace.write("~/tools/private", "not installed")
    # An earlier agent could have written both.
    workspace.write("planted", f"#!{workspace.home}/tools/private").chmod(0o755)
    (workspace.folder / "linked").symlink_to(workspace.home / "tools/bin/greet")

    path = {"PATH": f"{workspace.home}/tools/bin:{workspace.processes.environment()['PATH']}"}
    assert workspace.toolgate("run", "--", "greet", env=path, status=1).stdout == "hello"
    for command in ["./planted", "./linked"]:
        described = workspace.toolgate("run", "--dry-run", "--", command).stdout
        assert "~/tools/" not in described and f"{workspace.home}/tools/" not in described


def test_a_command_that_cannot_start_is_named(workspace):
    workspace.write("notes.txt", "")
    causes = {
        "no-such": "was not found",
        "ls -l": "one by one",
        "./gone": "not exist",
        "./notes.txt": "not an executable",
    }
    for command, cause in causes.items():
        ended = workspace.toolgate("run", "--", command, status=None)
        assert ended.returncode != 0 and f"`{command}`" in ended.stderr and cause in ended.stderr


def test_the_hook_needs_no_options(workspace):
    event = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": str(workspace.folder), "tool_name": "Bash"}
    for name, command in {"allowed": "ls", "refused": "cat ~/.ssh/id_rsa"}.items():
        workspace.write(name, json.dumps(event | {"tool_input": {"command": command}}))

    printed = workspace.sh("toolgate hook claude-code < allowed && toolgate hook claude-code < refused").stdout

    assert json.loads(printed)["hookSpecificOutput"]["permissionDecision"] == "deny"
