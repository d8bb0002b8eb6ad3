"""The manual's commands for backup and restore, on both stores."""

import os
import shutil

import pytest

from rig.gateway import BINARY
from rig.manual import commands
from rig.postgres import program

KEY = "key-of-the-agent"


@pytest.mark.parametrize("store", ["SQLite", "PostgreSQL"])
def test_a_backup_of_a_live_gateway_restores_its_journal_budgets_and_keys(project, processes, request, store):
    postgres = request.getfixturevalue("postgres") if store == "PostgreSQL" else None
    config = {
        "allow_writes": True,
        "servers": {"notes": {"command": "toolgate", "args": ["example-server"], "local": False}},
        "agents": {"writer": {"key": KEY, "budget": {"calls": 3}}},
    }
    project.write(config | ({"store": "${DATABASE_URL}"} if postgres else {}))
    (processes.home / "toolgate").symlink_to(BINARY)
    path = os.pathsep.join([str(processes.home), str(program("pg_dump").parent), os.environ["PATH"]])
    env = {"PATH": path, "STATE": str(project.state), "BACKUP": str(processes.folder / "backup")}
    env |= {"DATABASE_URL": postgres.fresh()} if postgres else {}
    back_up, restore = commands("guides/deploy.md", store)

    def write(gateway, name):
        return gateway.call("notes", "write_note", {"path": f"/{name}", "text": ""}, KEY).json().get("code")

    gateway = project.serve(env=env)
    assert [write(gateway, name) for name in ["a", "b"]] == [None, None]
    processes.run(["sh", "-ec", back_up], env)
    assert write(gateway, "lost") is None
    assert gateway.process.stop() == 0
    public_key = shutil.copy(project.state / "checkpoint.pub", processes.folder)
    admin_token = (project.state / "admin.token").read_text()
    later = processes.folder / "later-checkpoints"
    later.write_text(project.run("audit", "export", "--event", "checkpoint", env=env).stdout)
    assert not any(file.stat().st_mode & 0o077 for file in (processes.folder / "backup").iterdir())

    shutil.rmtree(project.state)
    env |= {"DATABASE_URL": postgres.fresh()} if postgres else {}
    processes.run(["sh", "-ec", restore], env, project.folder)
    gateway = project.serve(env=env)
    assert write(gateway, "early") == "stopped"
    project.run("resume", "--writes", env=env)
    assert [write(gateway, name) for name in ["c", "over"]] == [None, "budget_exhausted"]
    assert gateway.process.stop() == 0

    assert (project.state / "admin.token").read_text() == admin_token
    exported = project.run("audit", "export", env=env).stdout
    assert all(f'"/{name}"' in exported for name in "abc") and "/lost" not in exported
    project.run("audit", "verify", "--public-key", public_key, env=env)
    project.run("audit", "verify", "--public-key", public_key, "--checkpoint", later, env=env, status=1)
