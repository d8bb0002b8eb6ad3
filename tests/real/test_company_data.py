"""The example company-data, in front of real databases, an HTTP API and a command."""

import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from datetime import datetime

import pytest

from rig.clients import text
from rig.gateway import TOP
from rig.mariadb import MariaDb
from rig.postgres import USER, Postgres
from test_clock import Clock
from test_init import code, edit

EXAMPLE = TOP / "examples/company-data"
DATA = (EXAMPLE / "data.sql").read_text()
ENV = {f"{name}_KEY": f"key-of-{name}" for name in ["ANALYST", "SUPPORT", "BILLING", "RELEASE"]} | {
    "CRM_TOKEN": "token-of-the-crm",
    "DATABASE_URL": "sqlite:///:memory:",
}


@pytest.fixture
def company(own_network, project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("deployed.log"))
    with (project.folder / "toolgate.yaml").open("a") as config:
        config.write(f"state: {project.state}\n")
    return project


def use_dialect(company, dialect, schema):
    """What the README says to change for another database."""
    edit(company.folder / "toolgate.yaml", "sql: postgres, schema: public", f"sql: {dialect}, schema: {schema}")
    edit(company.folder / "policies/analysts.cedar", '::"public.', f'::"{schema}.')


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def database(request, company):
    """Its URL, and a function that queries it directly. The account has every right, so only the policies refuse."""
    if request.param == "postgres":
        with Postgres() as server:
            url = server.fresh()
            server.sql(f"SET ROLE {USER};\n{DATA}", url)
            yield url, lambda query: server.sql(query, url)
    elif request.param == "mariadb":
        use_dialect(company, "mysql", "company")
        with MariaDb() as server:
            url = server.fresh("company")
            server.sql(DATA, "company")
            yield url, lambda query: server.sql(query, "company")
    else:
        use_dialect(company, "sqlite", "main")
        file = company.processes.folder / "company.db"
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(DATA)
            yield f"sqlite://{file}", lambda query: connection.execute(query).fetchall()


READS = {
    "SELECT count(*) AS n FROM customers": [[2]],
    "SELECT name FROM customers WHERE country = 'NL' -- not salaries": [["Sample Garage"]],
    "SELECT c.name, sum(o.total) AS spent FROM customers c JOIN orders o ON o.customer_id = c.id "
    "GROUP BY c.name ORDER BY spent DESC": [["Example Bakery", 200], ["Sample Garage", 45]],
    "WITH large AS (SELECT * FROM orders WHERE total > 100) SELECT id FROM large": [[1]],
    "SELECT id, rank() OVER (ORDER BY total) AS place FROM orders WHERE customer_id = 1 ORDER BY id": [[1, 2], [2, 1]],
    "SELECT 'DROP TABLE salaries' AS words FROM orders LIMIT 1": [["DROP TABLE salaries"]],
}
CLOSED = [
    "SELECT * FROM salaries",
    "SELECT count(*) FROM /* orders */ salaries",
    "SELECT total FROM orders UNION SELECT amount FROM salaries",
    "SELECT id FROM orders WHERE total < (SELECT max(amount) FROM salaries)",
    "WITH orders AS (SELECT amount FROM salaries) SELECT * FROM orders",
    "SELECT * FROM customers",
    "SELECT c.* FROM orders o JOIN customers c ON o.customer_id = c.id",
    "SELECT substr(CARD_NUMBER, 1, 6) AS name FROM customers",
    "SELECT name FROM customers WHERE card_number LIKE '4%'",
    "SELECT name FROM customers ORDER BY card_number",
]
NOT_PERMITTED = [
    "SELECT terms FROM contracts",
    "INSERT INTO orders (id, total) VALUES (9, 1)",
    "UPDATE orders SET total = 0",
    "DELETE FROM orders",
    "CREATE TABLE copied AS SELECT id FROM orders",
    "SELECT id FROM orders; DROP TABLE orders",
]


def test_analysts_read_some_tables_and_never_write(company, database):
    url, directly = database
    before = directly("SELECT * FROM orders")
    gateway = company.serve(env=ENV | {"DATABASE_URL": url})

    def query(sql, agent="ANALYST"):
        return gateway.call("db", "execute_sql", {"sql": sql}, f"key-of-{agent}")

    for sql, expected in READS.items():
        answer = query(sql)
        assert code(answer) == "ok", (sql, answer.text)
        (statement,) = json.loads(text(answer.json()["result"]))["data"]["statements"]
        # Drivers differ in which numbers they give as text.
        assert [list(map(str, row.values())) for row in statement["rows"]] == [list(map(str, row)) for row in expected]
    for sql in CLOSED:
        assert directly(sql), sql
        assert code(query(sql)) == "forbidden", sql
    for sql in NOT_PERMITTED:
        assert code(query(sql)) == "no_permit", sql
    assert code(query("SELECT name FROM customers", "SUPPORT")) == "no_permit"

    assert directly("SELECT * FROM orders") == before
    with pytest.raises((RuntimeError, sqlite3.OperationalError), match=r"not exist|doesn't exist|no such table"):
        directly("SELECT * FROM copied")


def test_support_sees_customers_masked_and_billing_sees_them_whole(company, processes):
    processes.start([sys.executable, EXAMPLE / "crm_api.py"], ENV).expect("listening")
    gateway = company.serve(env=ENV)
    personal = ["orders@bakery.example", "owner@bakery.example", "Musterweg", "4111111111111111", "5555 5555 5555 4444"]

    def customer(agent, number=1):
        return gateway.call("crm", "get_customer", {"id": number}, f"key-of-{agent}")

    masked = customer("SUPPORT").json()["result"]
    assert masked["structuredContent"] == {
        "name": "Example Bakery",
        "plan": "business",
        "email": "[masked]",
        "address": "[masked]",
        "card": "[masked]",
        "notes": [
            "Asked about invoice 2027000000000017.",
            "Wants copies at [masked], and will pay with [masked] from May.",
        ],
    }
    assert json.loads(text(masked)) == masked["structuredContent"]
    assert "Ask [masked]." in text(customer("SUPPORT", 2).json()["result"])
    whole = customer("BILLING").text
    assert [value for value in personal if value not in whole] == []
    assert code(customer("ANALYST")) == "no_permit"

    gateway.process.stop()
    recorded = json.dumps([record for record in company.journal() if record.get("agent") == "support-assistant"])
    assert "Wants copies at [masked]" in recorded
    assert [value for value in personal if value in recorded] == []


def test_deploys_keep_to_berlin_office_hours_across_both_changes_of_summer_time(company):
    is_open = {
        "2027-03-26T07:30": False,  # Friday, 08:30 in winter time
        "2027-03-26T08:30": True,
        "2027-03-26T15:30": True,
        "2027-03-27T11:00": False,
        "2027-03-28T11:00": False,
        "2027-03-29T06:30": False,  # Monday, 08:30 in summer time
        "2027-03-29T07:30": True,
        "2027-03-29T15:30": False,
        "2027-10-29T07:30": True,  # the last Friday in summer time
        "2027-10-29T15:30": False,
        "2027-11-01T07:30": False,
        "2027-11-01T15:30": True,
    }
    clock = Clock(company)

    def go_to(moment):
        clock.set(round(datetime.fromisoformat(f"{moment}Z").timestamp() - time.time()))

    go_to("2027-03-26T07:00")
    gateway = clock.serve(ENV)
    deployed = []
    for patch, (moment, expected) in enumerate(is_open.items()):
        go_to(moment)
        answer = gateway.call("release", "deploy", {"service": "shop", "version": f"1.0.{patch}"}, "key-of-RELEASE")
        assert code(answer) == ("ok" if expected else "forbidden"), moment
        deployed += [f"deployed shop 1.0.{patch}"] * expected
    assert (company.folder / "deployed.log").read_text().splitlines() == deployed

    gateway.process.stop()
    company.run("replay")
