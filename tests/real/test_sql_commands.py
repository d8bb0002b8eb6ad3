"""The offline commands on a SQL binding, with the real cvc5 and with DBHub in front of SQLite."""

import json
import sqlite3
from contextlib import closing

import pytest

from rig import servers
from rig.solver_projects import ALL, TEXT, passes, report, tool, write

TOOLS = [tool("query", "irreversible", {"sql": TEXT})]
BOUND = {"servers.s.resources": {"sql": {"sql": "postgres"}}}


def rule(effect, scope="", rest="", action="action"):
    return f"{effect} (principal, {action}, resource {scope}) {rest};\n"


READS = rule("permit", 'in Schema::"public"', 'when { context.access == "select" }')
ORDERS = rule("permit", 'in Table::"public.orders"', 'when { context.access == "select" }')
NO_PAY = rule("forbid", 'in Table::"public.salaries"')
NO_MAIL = rule("forbid", '== Column::"public.customers.email"')
NO_WRITES = rule("forbid", action='action in Action::"write"')
INSERTS = rule("permit", 'in Table::"public.log"', 'when { context.access == "insert" }')

PROOFS = {
    "a table is closed": (READS + NO_PAY, NO_PAY, "proved"),
    "a table is not permitted": (ORDERS, NO_PAY, "proved"),
    "a table closes its columns": (READS + rule("forbid", '== Table::"public.salaries"'), NO_PAY, "proved"),
    "a column is closed": (READS + NO_MAIL, NO_MAIL, "proved"),
    "selecting never writes": (READS, NO_WRITES, "proved"),
    "inserting destroys nothing": (
        READS + INSERTS,
        rule("forbid", action='action in Action::"irreversible"'),
        "proved",
    ),
    "a table is open": (READS, NO_PAY, "broken"),
    "a column is open": (READS + NO_PAY, NO_MAIL, "broken"),
    "an insert writes": (READS + INSERTS, NO_WRITES, "broken"),
    "a function writes": (READS + rule("permit", '== Function::"pg_sleep"'), NO_WRITES, "broken"),
    "a delete": (ALL, rule("forbid", rest='when { context.access == "delete" }'), "broken"),
    "another spelling": (ORDERS + rule("forbid", 'in Table::"public.Salaries"'), NO_PAY, "unknown"),
}
WIDER = {
    "a lost column": (READS + NO_MAIL, READS),
    "a whole schema": (ORDERS, READS),
    "a further access": (READS, READS + INSERTS),
}


@pytest.mark.parametrize(("policies", "invariant", "verdict"), PROOFS.values(), ids=PROOFS)
def test_an_invariant_on_tables_is_proved_or_broken_by_a_query(processes, tmp_path, policies, invariant, verdict):
    config = write(tmp_path, policies, BOUND, TOOLS, {"invariants/a.cedar": invariant})
    found = report(processes, config, "prove")[1]
    assert found["verdict"] == verdict, found


@pytest.mark.parametrize(("narrow", "wide"), WIDER.values(), ids=WIDER)
def test_a_widening_comes_with_a_query(processes, tmp_path, narrow, wide):
    old, new = write(tmp_path / "old", narrow, BOUND, TOOLS), write(tmp_path / "new", wide, BOUND, TOOLS)
    assert report(processes, old, "diff", new)[1]["verdict"] == "nothing_new"
    found = report(processes, new, "diff", old)[1]
    assert found["verdict"] == "widened", found
    vectors = [finding["vector"] for finding in found["widened"]]
    assert vectors and passes(processes, new, vectors) and not passes(processes, old, vectors)


def test_check_is_content_and_explain_shows_each_use(processes, tmp_path):
    config = write(tmp_path, READS + NO_MAIL, BOUND, TOOLS)
    assert report(processes, config, "check")[0] == 0
    arguments = json.dumps({"sql": "INSERT INTO log (line) SELECT c FROM customers c"})
    text = json.dumps(report(processes, config, "explain", "s/query", arguments, "--agent", "ann")[1])
    assert '"access": "insert"' in text
    assert "public.log.line" in text
    assert "It takes every column" in text


@pytest.mark.parametrize("is_bound", [True, False])
def test_a_draft_names_tables_and_never_leaves_a_query_open(project, tmp_path, is_bound):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(
            "CREATE TABLE orders (a, b); CREATE TABLE items (a); CREATE TABLE log (a); CREATE TABLE pay (a)"
        )
    server = servers.dbhub(f"sqlite:///{tmp_path}/shop.db")
    server |= {"tools": {"execute_sql": {"resources": {"sql": {"sql": "sqlite"}}}}} if is_bound else {}
    config = {"mode": "log-only", "allow_writes": True, "servers": {"db": server}, "agents": {"a": {"key": "key-of-a"}}}
    project.write(config)
    project.run("sync")

    def is_run(gateway, query):
        return gateway.call("db", "execute_sql", {"sql": query}, "key-of-a").is_success

    gateway = project.serve()
    usual = ["SELECT a FROM orders", "SELECT * FROM items", "INSERT INTO log SELECT a FROM orders"]
    assert all(is_run(gateway, query) for query in usual * 5)
    gateway.process.stop()
    project.run("suggest", "--out", "../drafted")
    drafted = ["--config", "../drafted/toolgate.yaml"]
    review = (tmp_path / "drafted/REVIEW.md").read_text()
    assert ("sql: postgres" in review) != is_bound, review
    if is_bound:
        for command in ("check", "test", "replay"):
            project.run(command, *drafted)

    gateway = project.serve(*drafted)
    assert [is_run(gateway, query) for query in [*usual, "SELECT b FROM orders"]] == [is_bound] * 4
    others = [
        "DROP TABLE orders",
        "SELECT a FROM pay",
        "DELETE FROM log",
        "INSERT INTO orders (a) VALUES (1)",
        "SELECT a FROM log",
    ]
    assert [query for query in others if is_run(gateway, query)] == []
