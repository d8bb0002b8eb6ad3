"""Makes the stores in this folder with the binary that TOOLGATE_BIN names."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from released import COMMAND, EDIT, FOLDER, copy_project, hook, pay_with_key, serve, use_file
from rig.gateway import Json, Project
from rig.postgres import Postgres, program
from rig.processes import Processes
from rig.replicas import Shop


def fill(project: Project, store: str | None) -> Json:
    """Leaves one of each kind of state in the store, and gives the ids that the tests need."""
    copy_project(project, store)
    shop = Shop()
    gateway = serve(project, shop)
    allowed = [
        *(gateway.outcome("read", agent=agent) for agent in 2 * ["spender", "hasty"]),
        *(gateway.outcome("read", agent=agent) for agent in ["repeater", "assistant", "newcomer"]),
        gateway.outcome("read", agent="starter", run="first"),
        gateway.outcome("browse", run="browser"),
        use_file(gateway, "write", "/shared/notes", "browser"),
        gateway.outcome("find", {"order": "7"}, run="payer"),
    ]
    assert set(allowed) == {"allow"}, allowed
    ids = {"paid": pay_with_key(gateway)["call"]}
    for state in ("pending", "approved", "rejected"):
        ids[state] = gateway.answer("pay", {"order": state}, run="asker")["approval"]
    project.run("approvals", "approve", ids["approved"])
    project.run("approvals", "reject", ids["rejected"])
    for name, call in [("edit", EDIT), ("command", COMMAND)]:
        assert "approval" in hook(project, gateway, *call)
        ids[name] = gateway.api("approvals").json()["approvals"][0]["id"]
    project.run("stop", "--agent", "halted", "--reason", "an incident")
    assert gateway.process.stop() == 0
    shop.close()
    assert len(set(ids.values())) == len(ids), ids
    return ids


def make_sqlite(project: Project) -> Json:
    ids = fill(project, None)
    shutil.copy(project.state / "journal.db", FOLDER / "journal.db")
    return ids | {"public_key": (project.state / "checkpoint.pub").read_text()}


def make_postgres(project: Project) -> Json:
    with Postgres() as postgres:
        store = postgres.fresh()
        ids = fill(project, store)
        dump = subprocess.check_output([program("pg_dump"), "--no-owner", store], text=True)
    # Only the newest versions of psql know these two commands.
    lines = [line for line in dump.splitlines(keepends=True) if not line.startswith(("\\restrict", "\\unrestrict"))]
    (FOLDER / "postgres.sql").write_text("".join(lines))
    return ids | {"public_key": (project.state / "checkpoint.pub").read_text()}


made = {}
for name, make in [("sqlite", make_sqlite), ("postgres", make_postgres)]:
    with tempfile.TemporaryDirectory() as folder:
        processes = Processes(Path(folder))
        try:
            made[name] = make(Project(processes))
        finally:
            processes.close()
(FOLDER / "ids.json").write_text(json.dumps(made, indent=2) + "\n")
